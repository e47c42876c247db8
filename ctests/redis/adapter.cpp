// The hiredis adapter in C++, with arguments that name no server.

#include "../support/check.h"

#include <storagecache_hiredis.h>

int main() {
    sc_cache *cache = nullptr;
    CHECK_STATUS(sc_open_hiredis(nullptr, 1, nullptr, &cache), SC_INVALID_ARGUMENT);
    CHECK_STATUS(sc_open_hiredis("127.0.0.1", 0, nullptr, &cache), SC_INVALID_ARGUMENT);

    int releases = 0;
    const auto fail = [](void *, timeval) -> redisContext * { return nullptr; };
    const auto release = [](void *ctx) { ++*static_cast<int *>(ctx); };
    CHECK_STATUS(sc_open_hiredis_with(fail, &releases, release, nullptr, &cache), SC_UNAVAILABLE);
    CHECK(releases == 1 && cache == nullptr);
}
