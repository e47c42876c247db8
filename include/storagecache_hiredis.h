/*
 * storagecache over hiredis 0.14 or 1.x. Header-only: link with -lstoragecache -lhiredis.
 *
 *     sc_cache *cache;
 *     if (sc_open_hiredis("127.0.0.1", 6379, NULL, &cache) != SC_OK)
 *         puts(sc_last_error());
 *
 * Threads use connections of their own, and so does the child of a fork. A connection that failed
 * is replaced at the next call; no command is sent twice. Each wait is limited by
 * sc_options.timeout_ms. A node of a cluster is refused: sc_open takes a cluster's URL.
 */

#ifndef STORAGECACHE_HIREDIS_H
#define STORAGECACHE_HIREDIS_H

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <hiredis/hiredis.h>

#include "storagecache.h"

/**
 * Makes a blocking connection that is ready for use: with TLS, AUTH and SELECT done, and within
 * `timeout`. The adapter frees it. A failure is NULL, or a context whose `err` is set. Threads may
 * call it at once.
 */
typedef redisContext *(*sc_hiredis_connect)(void *ctx, struct timeval timeout);

/* Names that end in an underscore are private. */

enum { SC_HIREDIS_IDLE_ = 64, SC_HIREDIS_DEFAULT_TIMEOUT_MS_ = 5000 };

typedef struct sc_hiredis_ {
    sc_hiredis_connect connect;
    void *ctx;
    void (*release)(void *ctx);
    int64_t timeout_ms;
    /* Taken and put back atomically, because a fork could leave a lock held. */
    redisContext *idle[SC_HIREDIS_IDLE_];
} sc_hiredis_;

static inline int64_t sc_hiredis_now_ms_(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return (int64_t)now.tv_sec * 1000 + now.tv_usec / 1000;
}

/* Reports a failure, and frees the connection: hiredis cannot use it after any error. */
static inline sc_status sc_hiredis_fail_(redisContext *connection, sc_status status,
                                         const char *what, sc_redis_reply *reply) {
    char message[256];
    const int has_cause = connection && connection->err;
    (void)snprintf(message, sizeof message, "%s%s%s", what, has_cause ? ": " : "",
                   has_cause ? connection->errstr : "");
    sc_redis_reply_error(reply, message);
    redisFree(connection);
    return status;
}

/* The next reply, or NULL. Unlike redisGetReply, it gives up even if signals keep waking it. */
static inline redisReply *sc_hiredis_receive_(redisContext *connection, int64_t deadline_ms) {
    void *answer = NULL;
    int sent = 0;
    while (redisGetReplyFromReader(connection, &answer) == REDIS_OK && !answer &&
           sc_hiredis_now_ms_() <= deadline_ms) {
        if (redisBufferWrite(connection, &sent) != REDIS_OK ||
            (sent && redisBufferRead(connection) != REDIS_OK)) {
            break;
        }
    }
    return (redisReply *)answer;
}

/* Judges a server by its answer to HELLO, which a proxy may not know. NULL: it will do. */
static inline const char *sc_hiredis_objection_(const redisReply *hello) {
    if (hello->type == REDIS_REPLY_ERROR && strncmp(hello->str, "NOAUTH", 6) == 0) {
        return "NOAUTH the connection to Redis is not logged in";
    }
    for (size_t i = 0; hello->type == REDIS_REPLY_ARRAY && i < hello->elements; i++) {
        const redisReply *fact = hello->element[i];
        if (fact->type == REDIS_REPLY_STRING && strcmp(fact->str, "cluster") == 0) {
            return "the server is one node of a cluster; give sc_open a redis+cluster:// URL";
        }
    }
    return NULL;
}

static inline sc_status sc_hiredis_connect_(sc_hiredis_ *self, int64_t deadline_ms,
                                            sc_redis_reply *reply, redisContext **out) {
    struct timeval timeout;
    timeout.tv_sec = (time_t)(self->timeout_ms / 1000);
    timeout.tv_usec = (int)(self->timeout_ms % 1000 * 1000);
    redisContext *connection = self->connect(self->ctx, timeout);
    if (!connection || connection->err || redisSetTimeout(connection, timeout) != REDIS_OK) {
        return sc_hiredis_fail_(connection, SC_UNAVAILABLE, "cannot connect to Redis", reply);
    }
#ifdef SO_NOSIGPIPE
    /* On Linux the library blocks the signal around each callback instead. */
    const int on = 1;
    setsockopt(connection->fd, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
#endif
    redisAppendCommand(connection, "HELLO 2");
    redisReply *hello = sc_hiredis_receive_(connection, deadline_ms);
    if (!hello) {
        return sc_hiredis_fail_(connection, SC_UNAVAILABLE, "no greeting from Redis", reply);
    }
    const char *objection = sc_hiredis_objection_(hello);
    freeReplyObject(hello);
    if (objection) {
        return sc_hiredis_fail_(connection, SC_COMMAND_FAILED, objection, reply);
    }
    *out = connection;
    return SC_OK;
}

/* An idle connection that the server has not closed, or NULL. */
static inline redisContext *sc_hiredis_take_(sc_hiredis_ *self) {
    for (int i = 0; i < SC_HIREDIS_IDLE_; i++) {
        redisContext *connection = __atomic_exchange_n(&self->idle[i], NULL, __ATOMIC_ACQUIRE);
        if (connection) {
            struct pollfd events = {connection->fd, POLLIN, 0};
            if (poll(&events, 1, 0) == 0) {
                return connection;
            }
            redisFree(connection);
        }
    }
    return NULL;
}

static inline void sc_hiredis_put_back_(sc_hiredis_ *self, redisContext *connection) {
    for (int i = 0; connection && i < SC_HIREDIS_IDLE_; i++) {
        connection = __atomic_exchange_n(&self->idle[i], connection, __ATOMIC_ACQ_REL);
    }
    redisFree(connection);
}

/**
 * Answers a callback with a reply from hiredis, for a host that fills an sc_redis_like itself.
 * The caller still frees `answer`.
 */
/* NOLINTNEXTLINE(misc-no-recursion): replies nest, a few levels at most. */
static inline void sc_hiredis_reply(sc_redis_reply *reply, const redisReply *answer) {
    switch (answer->type) {
    case REDIS_REPLY_STRING:
    case REDIS_REPLY_STATUS:
        sc_redis_reply_string(reply, answer->str, answer->len);
        break;
    case REDIS_REPLY_INTEGER:
        sc_redis_reply_integer(reply, answer->integer);
        break;
    case REDIS_REPLY_NIL:
        sc_redis_reply_nil(reply);
        break;
    case REDIS_REPLY_ARRAY:
        sc_redis_reply_array(reply, answer->elements);
        for (size_t i = 0; i < answer->elements; i++) {
            sc_hiredis_reply(reply, answer->element[i]);
        }
        break;
    case REDIS_REPLY_ERROR:
        sc_redis_reply_error(reply, answer->str);
        break;
    default:
        sc_redis_reply_error(reply, "the reply is of a type that RESP2 lacks");
    }
}

static inline sc_status sc_hiredis_pipeline_(void *ctx, const sc_redis_command *commands,
                                             size_t count, sc_redis_reply *reply) {
    sc_hiredis_ *self = (sc_hiredis_ *)ctx;
    const int64_t deadline_ms = sc_hiredis_now_ms_() + self->timeout_ms;
    redisContext *connection = sc_hiredis_take_(self);
    if (!connection) {
        const sc_status status = sc_hiredis_connect_(self, deadline_ms, reply, &connection);
        if (status != SC_OK) {
            return status;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (redisAppendCommandArgv(connection, (int)commands[i].argc,
                                   (const char **)commands[i].argv,
                                   commands[i].argv_len) != REDIS_OK) {
            return sc_hiredis_fail_(connection, SC_FULL, "cannot queue a command", reply);
        }
    }
    int is_demoted = 0;
    for (size_t i = 0; i < count; i++) {
        redisReply *answer = sc_hiredis_receive_(connection, deadline_ms);
        if (!answer) {
            const sc_status status = connection->err == REDIS_ERR_OOM ? SC_FULL : SC_TIMEOUT;
            return sc_hiredis_fail_(connection, status, "no answer from Redis", reply);
        }
        is_demoted |= answer->type == REDIS_REPLY_ERROR && !strncmp(answer->str, "READONLY", 8);
        sc_hiredis_reply(reply, answer);
        freeReplyObject(answer);
    }
    if (is_demoted) {
        /* After a failover, a new connection may lead to the new primary. */
        redisFree(connection);
    } else {
        sc_hiredis_put_back_(self, connection);
    }
    return SC_OK;
}

static inline sc_status sc_hiredis_check_(void *ctx, sc_redis_reply *reply) {
    if (!ctx) {
        return sc_hiredis_fail_(NULL, SC_FULL, "no memory for the hiredis adapter", reply);
    }
    if (!((sc_hiredis_ *)ctx)->connect) {
        return sc_hiredis_fail_(NULL, SC_INVALID_ARGUMENT, "no server to connect to", reply);
    }
    return sc_hiredis_pipeline_(ctx, NULL, 0, reply);
}

/* Closing says nothing to the server, so a parent's copy of a socket stays usable. */
static inline void sc_hiredis_disconnect_(void *ctx) {
    sc_hiredis_ *self = (sc_hiredis_ *)ctx;
    for (int i = 0; i < SC_HIREDIS_IDLE_; i++) {
        redisFree(self->idle[i]);
        self->idle[i] = NULL;
    }
}

static inline void sc_hiredis_release_(void *ctx) {
    sc_hiredis_ *self = (sc_hiredis_ *)ctx;
    if (self) {
        sc_hiredis_disconnect_(self);
        if (self->release) {
            self->release(self->ctx);
        }
        free(self);
    }
}

static inline int64_t sc_hiredis_timeout_ms_(const sc_options *options) {
    if (!options || options->size <= offsetof(sc_options, timeout_ms) || !options->timeout_ms) {
        return SC_HIREDIS_DEFAULT_TIMEOUT_MS_;
    }
    return options->timeout_ms < INT32_MAX ? (int64_t)options->timeout_ms : INT32_MAX;
}

/**
 * Opens a cache over the connections that `make_connection` makes, and makes the first. `release`,
 * which may be NULL, gets `ctx` when the last handle closes or before a failing open returns.
 *
 * Errors: SC_UNAVAILABLE, SC_COMMAND_FAILED (not logged in, or a node of a cluster), and those of
 * sc_open_redis.
 */
static inline sc_status sc_open_hiredis_with(sc_hiredis_connect make_connection, void *ctx,
                                             void (*release)(void *ctx), const sc_options *options,
                                             sc_cache **out) {
    sc_hiredis_ *self = (sc_hiredis_ *)calloc(1, sizeof *self);
    if (self) {
        self->connect = make_connection;
        self->ctx = ctx;
        self->release = release;
        self->timeout_ms = sc_hiredis_timeout_ms_(options);
    } else if (release) {
        release(ctx);
    }
    sc_redis_like table;
    memset(&table, 0, sizeof table);
    table.size = sizeof table;
    table.ctx = self;
    table.release = sc_hiredis_release_;
    table.pipeline = sc_hiredis_pipeline_;
    table.check = sc_hiredis_check_;
    table.after_fork = sc_hiredis_disconnect_;
    table.thread_safe = 1;
    return sc_open_redis(&table, options, out);
}

/* `address` is the port, then the host's name. */
static inline redisContext *sc_hiredis_connect_tcp_(void *address, struct timeval timeout) {
    const int *port = (const int *)address;
    return port ? redisConnectWithTimeout((const char *)(port + 1), *port, timeout) : NULL;
}

/** sc_open_hiredis_with, for database 0 of a server that needs no password. `host` is copied. */
static inline sc_status sc_open_hiredis(const char *host, int port, const sc_options *options,
                                        sc_cache **out) {
    if (!host || port < 1 || port > UINT16_MAX) {
        return sc_open_hiredis_with(NULL, NULL, NULL, options, out);
    }
    const size_t host_size = strlen(host) + 1;
    int *address = (int *)malloc(sizeof port + host_size);
    if (address) {
        *address = port;
        memcpy(address + 1, host, host_size);
    }
    return sc_open_hiredis_with(sc_hiredis_connect_tcp_, address, free, options, out);
}

#endif /* STORAGECACHE_HIREDIS_H */
