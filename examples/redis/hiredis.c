/*
 * A cache on Redis, through hiredis.
 *
 *     cc hiredis.c $(pkg-config --cflags --libs storagecache hiredis) -o hiredis
 *     ./hiredis 127.0.0.1 6379
 */

#include <stdio.h>
#include <stdlib.h>

#include <storagecache_hiredis.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        (void)fprintf(stderr, "usage: %s HOST PORT\n", argv[0]);
        return 2;
    }
    const sc_options options = {.size = sizeof options, .ns = "users"};
    sc_cache *cache = NULL;
    sc_value name = {0};

    /* Only this call knows of Redis. */
    sc_status status = sc_open_hiredis(argv[1], (int)strtol(argv[2], NULL, 10), &options, &cache);
    if (status == SC_OK) {
        status = sc_write_ttl(cache, "42", 2, "Ada", 3, 600000);
    }
    if (status == SC_OK) {
        status = sc_read_ttl(cache, "42", 2, &name);
    }

    if (status == SC_OK) {
        printf("users:42 is %.*s\n", (int)name.len, (const char *)name.data);
    } else if (status > 0) {
        puts("users:42 is not cached");
    } else {
        (void)fprintf(stderr, "%s\n", sc_last_error());
    }
    sc_value_release(&name);
    sc_close(cache);
    return status < 0;
}
