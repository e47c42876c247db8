// simd-r-drive-extensions, through the functions of simd-r-drive/lib.rs.
#include "store.hpp"

extern "C" {
void *srd_open(const char *path);
void srd_close(void *store);
bool srd_write(void *store, const char *key, const char *value, size_t value_len,
               uint64_t ttl_secs);
bool srd_read(void *store, const char *key);
bool srd_delete(void *store, const char *key);
}

namespace {

class SimdRDrive : public Store {
public:
    explicit SimdRDrive(const std::string &directory)
        : store_(srd_open((directory + "/store").c_str())) {}
    ~SimdRDrive() override { srd_close(store_); }

    void write(const char *key, std::string_view value, int64_t ttl_ms) override {
        const auto ttl_secs = static_cast<uint64_t>((ttl_ms + 999) / 1000);
        require(srd_write(store_, key, value.data(), value.size(), ttl_secs), "write_with_ttl");
    }

    // Decoding already copies the value out.
    bool read(const char *key, char * /*out*/) override { return srd_read(store_, key); }

    void remove(const char *key) override {
        require(srd_delete(store_, key), "simd-r-drive delete");
    }

private:
    void *store_;
};

} // namespace

std::unique_ptr<Store> open_simd_r_drive(const std::string &directory, Dataset /*dataset*/) {
    return std::make_unique<SimdRDrive>(directory);
}
