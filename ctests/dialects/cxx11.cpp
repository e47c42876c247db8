// The header needs nothing before it and nothing past C++11, and its functions have C linkage.

#include <storagecache.h>

int main() {
    sc_options options{};
    options.size = sizeof options;
    options.clock = [](void * /*ctx*/) -> uint64_t { return 1; };
    sc_cache *cache = nullptr;
    sc_status status = sc_open("memory:", &options, &cache);
    if (status == SC_OK) {
        status = sc_write_ttl(cache, "k", 1, "v", 1, SC_TTL_DEFAULT);
    }
    sc_close(cache);
    return status == SC_OK ? 0 : 1;
}
