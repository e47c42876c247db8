#include <stdio.h>
#include <storagecache.h>

int main(void) {
    sc_cache *cache;
    if (sc_open("app.sc", NULL, &cache) != SC_OK) {
        fprintf(stderr, "%s\n", sc_last_error());
        return 1;
    }
    sc_value value = {0};
    sc_status status = sc_write_ttl(cache, "user:42", 7, "Ada", 3, 60 * 1000); /* for a minute */
    if (status == SC_OK) {
        status = sc_read_ttl(cache, "user:42", 7, &value);
    }
    if (status == SC_OK) {
        printf("hit: %.*s\n", (int)value.len, (const char *)value.data);
    } else if (status > 0) {
        puts("miss");
    } else {
        fprintf(stderr, "%s\n", sc_last_error());
    }
    sc_value_release(&value);
    sc_close(cache);
    return status < 0;
}
