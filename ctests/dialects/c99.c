/* The header needs nothing before it, and nothing past C99. */

#include <storagecache.h>

int main(void) {
    sc_cache *cache = NULL;
    sc_status status = sc_open("memory:", NULL, &cache);
    if (status == SC_OK) {
        status = sc_write_ttl(cache, "k", 1, "v", 1, SC_TTL_DEFAULT);
    }
    sc_close(cache);
    return status != SC_OK;
}
