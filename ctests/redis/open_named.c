/* Runs the conformance suite through a table with only the required named operations, over one
 * connection that is not thread-safe. */

#include "servers.h"

#include <stdarg.h>

typedef struct client {
    int port;
    redisContext *connection;
} client;

static sc_status pass_on(redisReply *answer, sc_redis_reply *reply) {
    if (!answer) {
        return SC_TIMEOUT;
    }
    sc_hiredis_reply(reply, answer);
    freeReplyObject(answer);
    return SC_OK;
}

static sc_status ask(client *self, sc_redis_reply *reply, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    redisReply *answer = redisvCommand(self->connection, format, arguments);
    va_end(arguments);
    return pass_on(answer, reply);
}

static sc_status ask_about(client *self, sc_redis_reply *reply, const char *name,
                           const uint8_t *const *keys, const size_t *key_lens, size_t count) {
    const char **argv = calloc(count + 1, sizeof *argv);
    size_t *lens = calloc(count + 1, sizeof *lens);
    CHECK(count > 0 && argv && lens);
    argv[0] = name;
    lens[0] = strlen(name);
    memcpy(argv + 1, keys, count * sizeof *keys);
    memcpy(lens + 1, key_lens, count * sizeof *key_lens);
    redisReply *answer = redisCommandArgv(self->connection, (int)count + 1, argv, lens);
    free(argv);
    free(lens);
    return pass_on(answer, reply);
}

static sc_status set(void *ctx, const uint8_t *key, size_t key_len, const uint8_t *value,
                     size_t value_len, int64_t ttl_ms, sc_redis_reply *reply) {
    return ask(ctx, reply, ttl_ms ? "SET %b %b PX %lld" : "SET %b %b", key, key_len, value,
               value_len, (long long)ttl_ms);
}

static sc_status get(void *ctx, const uint8_t *key, size_t key_len, sc_redis_reply *reply) {
    return ask(ctx, reply, "GET %b", key, key_len);
}

static sc_status del(void *ctx, const uint8_t *const *keys, const size_t *key_lens, size_t count,
                     sc_redis_reply *reply) {
    return ask_about(ctx, reply, "DEL", keys, key_lens, count);
}

static sc_status exists(void *ctx, const uint8_t *const *keys, const size_t *key_lens, size_t count,
                        sc_redis_reply *reply) {
    return ask_about(ctx, reply, "EXISTS", keys, key_lens, count);
}

static sc_status ttl(void *ctx, const uint8_t *key, size_t key_len, sc_redis_reply *reply) {
    return ask(ctx, reply, "PTTL %b", key, key_len);
}

static sc_status expire(void *ctx, const uint8_t *key, size_t key_len, int64_t ttl_ms,
                        sc_redis_reply *reply) {
    return ask(ctx, reply, ttl_ms ? "PEXPIRE %b %lld" : "PERSIST %b", key, key_len,
               (long long)ttl_ms);
}

static sc_status scan(void *ctx, const uint8_t *cursor, size_t cursor_len, const uint8_t *pattern,
                      size_t pattern_len, uint64_t count, sc_redis_reply *reply) {
    return ask(ctx, reply, "SCAN %b MATCH %b COUNT %d", cursor, cursor_len, pattern, pattern_len,
               (int)count);
}

static void reconnect(void *ctx) {
    client *self = ctx;
    redisFree(self->connection);
    self->connection = redisConnect("127.0.0.1", self->port);
}

static void release(void *ctx) {
    redisFree(((client *)ctx)->connection);
    free(ctx);
}

capabilities backend_capabilities(void) {
    return redis_capabilities(false);
}

sc_status backend_open(const sc_options *options, sc_cache **out) {
    client *self = calloc(1, sizeof *self);
    CHECK(self != NULL);
    self->port = empty_the_servers();
    reconnect(self);
    const sc_redis_like table = {.size = sizeof table,
                                 .ctx = self,
                                 .release = release,
                                 .set = set,
                                 .get = get,
                                 .del = del,
                                 .exists = exists,
                                 .ttl = ttl,
                                 .expire = expire,
                                 .scan = scan,
                                 .after_fork = reconnect};
    return sc_open_redis(&table, options, out);
}
