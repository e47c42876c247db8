#include <stdio.h>
#include <storagecache.h>

int main(void) {
    sc_cache *cache; /* or "memory:", or "redis://host" */
    if (sc_open("app.sc", NULL, &cache) != SC_OK) {
        fprintf(stderr, "%s\n", sc_last_error());
        return 1;
    }
    sc_write_ttl(cache, "user:42", 7, "hello", 5, 60 * 1000); /* for a minute */

    sc_value value;
    sc_status status = sc_read_ttl(cache, "user:42", 7, &value);
    if (status == SC_OK) { /* above 0: a miss; below 0: an error */
        printf("hit: %.*s\n", (int)value.len, (const char *)value.data);
    }
    sc_value_release(&value);
    sc_close(cache);
    return status < 0;
}
