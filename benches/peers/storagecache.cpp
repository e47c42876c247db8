// storagecache through its C ABI and its shared library.
#include "store.hpp"

#include <array>
#include <storagecache.h>

namespace {

class Storagecache : public Store {
public:
    Storagecache(const std::string &directory, uint64_t cap) {
        sc_options options{};
        options.size = sizeof options;
        options.max_bytes = cap;
        require(sc_open((directory + "/store").c_str(), &options, &cache_) == SC_OK, "sc_open");
    }
    ~Storagecache() override { sc_close(cache_); }

    void write(const char *key, std::string_view value, int64_t ttl_ms) override {
        require(sc_write_ttl(cache_, key, kKeyLen, value.data(), value.size(), ttl_ms) == SC_OK,
                "sc_write_ttl");
    }

    bool read(const char *key, char *out) override {
        size_t len = 0;
        return sc_read_into(cache_, key, kKeyLen, out, size_t{1} << 20, &len) == SC_OK;
    }

    void remove(const char *key) override {
        require(sc_delete(cache_, key, kKeyLen) == SC_OK, "sc_delete");
    }

    size_t read_batch(const char *keys, char * /*out*/) override {
        for (size_t i = 0; i < kBatch; i++) {
            keys_[i] = {keys + i * kKeyLen, kKeyLen};
        }
        sc_read_many(cache_, keys_.data(), kBatch, values_.data(), statuses_.data());
        size_t hits = 0;
        for (size_t i = 0; i < kBatch; i++) {
            hits += statuses_[i] == SC_OK ? 1 : 0;
            sc_value_release(&values_[i]);
        }
        return hits;
    }

private:
    sc_cache *cache_ = nullptr;
    std::array<sc_bytes, kBatch> keys_{};
    std::array<sc_value, kBatch> values_{};
    std::array<sc_status, kBatch> statuses_{};
};

} // namespace

std::unique_ptr<Store> open_storagecache_capped(const std::string &directory, uint64_t cap) {
    return std::make_unique<Storagecache>(directory, cap);
}

// Default options, but for a cap that can hold ten million entries.
std::unique_ptr<Store> open_storagecache(const std::string &directory, Dataset dataset) {
    return open_storagecache_capped(directory, dataset.entries > 1'000'000 ? uint64_t{4} << 30 : 0);
}
