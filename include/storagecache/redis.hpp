// A Redis client of the host's, as a back end.

#ifndef STORAGECACHE_REDIS_HPP
#define STORAGECACHE_REDIS_HPP

#include "error.hpp"

#include <cstdint>
#include <string_view>

namespace storagecache {

/// Takes the server's replies, in order. Each is copied.
class RedisReplies {
public:
    explicit RedisReplies(sc_redis_reply *reply) noexcept : reply_(reply) {}

    /// A bulk string, or a status such as "OK".
    void string(std::string_view text) {
        detail::check(sc_redis_reply_string(reply_, text.data(), text.size()));
    }
    void integer(std::int64_t number) { detail::check(sc_redis_reply_integer(reply_, number)); }
    void nil() { detail::check(sc_redis_reply_nil(reply_)); }
    /// Its items are the next `count` replies.
    void array(std::size_t count) { detail::check(sc_redis_reply_array(reply_, count)); }
    /// The server's refusal, as it sent it.
    void error(const std::string &text) {
        detail::check(sc_redis_reply_error(reply_, text.c_str()));
    }

private:
    sc_redis_reply *reply_;
};

/// A command's name, then its arguments.
using RedisCommand = std::vector<std::string_view>;

/// What Cache::open_redis runs over. No method may use the cache that called it.
class RedisClient {
public:
    virtual ~RedisClient() = default;

    /// Sends the commands once, in order and on one connection, and passes on a reply to each.
    /// Throw an Error with SC_UNAVAILABLE if nothing was sent. An exception of another type is
    /// SC_TIMEOUT, since the outcome is unknown.
    virtual void pipeline(const std::vector<RedisCommand> &commands, RedisReplies &replies) = 0;
    /// Drops inherited connections in the child of a fork.
    virtual void after_fork() noexcept = 0;
    /// Whether threads may run `pipeline` at once. Otherwise they take turns.
    [[nodiscard]] virtual bool thread_safe() const noexcept { return false; }
    /// Whether the client routes each command to its node of a cluster, and SCAN covers them all.
    [[nodiscard]] virtual bool cluster() const noexcept { return false; }
};

namespace detail {

inline sc_status run_pipeline(void *ctx, const sc_redis_command *raw, std::size_t count,
                              sc_redis_reply *reply) noexcept {
    return answer(reply, sc_redis_reply_error, SC_TIMEOUT, [&] {
        std::vector<RedisCommand> commands(count);
        for (std::size_t i = 0; i < count; i++) {
            for (std::size_t word = 0; word < raw[i].argc; word++) {
                commands[i].emplace_back(raw[i].argv[word], raw[i].argv_len[word]);
            }
        }
        RedisReplies replies(reply);
        static_cast<RedisClient *>(ctx)->pipeline(commands, replies);
        return SC_OK;
    });
}

/// The result owns the client: it must reach sc_open_redis.
inline sc_redis_like to_c(std::unique_ptr<RedisClient> owned) noexcept {
    sc_redis_like table{};
    table.size = sizeof table;
    table.thread_safe = owned->thread_safe();
    table.cluster = owned->cluster();
    table.ctx = owned.release();
    table.release = destroy<RedisClient>;
    table.pipeline = run_pipeline;
    table.after_fork = [](void *ctx) { static_cast<RedisClient *>(ctx)->after_fork(); };
    return table;
}

} // namespace detail
} // namespace storagecache

#endif
