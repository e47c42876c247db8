// A blob store of the host's, as a back end.

#ifndef STORAGECACHE_STORAGE_HPP
#define STORAGECACHE_STORAGE_HPP

#include "error.hpp"
#include "value.hpp"

namespace storagecache {

/// What Cache::open_storage runs over. An exception fails the operation: an Error with its own
/// status, any other with SC_COMMAND_FAILED. No method may use the cache that called it.
class Storage {
public:
    virtual ~Storage() = default;

    virtual std::optional<std::string> get(std::string_view key) = 0;
    /// Stores a copy of the blob, in one step.
    virtual void set(std::string_view key, std::string_view blob) = 0;
    virtual void remove(std::string_view key) = 0;
    /// The keys that start with `prefix`.
    virtual std::vector<std::string> list(std::string_view prefix) = 0;
    /// Whether threads may run these methods at once. Otherwise they take turns.
    [[nodiscard]] virtual bool thread_safe() const noexcept { return false; }
};

namespace detail {

template <class Body>
sc_status ask_storage(void *ctx, sc_reply *reply, const Body &body) noexcept {
    return answer(reply, sc_reply_error, SC_COMMAND_FAILED,
                  [&] { return body(*static_cast<Storage *>(ctx)); });
}

/// The result owns the storage: it must reach sc_open_storage.
inline sc_storage to_c(std::unique_ptr<Storage> owned) noexcept {
    using Bytes = const std::uint8_t *;
    sc_storage table{};
    table.size = sizeof table;
    table.thread_safe = owned->thread_safe();
    table.ctx = owned.release();
    table.release = destroy<Storage>;
    table.get = [](void *ctx, Bytes key, std::size_t key_len, sc_reply *reply) {
        return ask_storage(ctx, reply, [&](Storage &storage) {
            const auto blob = storage.get(view(key, key_len));
            return blob ? sc_reply_value(reply, blob->data(), blob->size()) : SC_NOT_FOUND;
        });
    };
    table.set = [](void *ctx, Bytes key, std::size_t key_len, Bytes blob, std::size_t blob_len,
                   sc_reply *reply) {
        return ask_storage(ctx, reply, [&](Storage &storage) {
            storage.set(view(key, key_len), view(blob, blob_len));
            return SC_OK;
        });
    };
    table.del = [](void *ctx, Bytes key, std::size_t key_len, sc_reply *reply) {
        return ask_storage(ctx, reply, [&](Storage &storage) {
            storage.remove(view(key, key_len));
            return SC_OK;
        });
    };
    table.list = [](void *ctx, Bytes prefix, std::size_t prefix_len, sc_reply *reply) {
        return ask_storage(ctx, reply, [&](Storage &storage) {
            for (const std::string &key : storage.list(view(prefix, prefix_len))) {
                check(sc_reply_value(reply, key.data(), key.size()));
            }
            return SC_OK;
        });
    };
    return table;
}

} // namespace detail
} // namespace storagecache

#endif
