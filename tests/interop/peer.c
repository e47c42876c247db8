// The C peer. README.md says what it does.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <storagecache.h>
#include <string.h>

static sc_status check(sc_status status) {
    if (status < 0) {
        fprintf(stderr, "%s\n", sc_last_error());
        exit(1);
    }
    return status;
}

static void print_text(sc_status status, sc_value *value) {
    if (check(status) == SC_OK) {
        printf(" %.*s", (int)value->len, (const char *)value->data);
    } else {
        printf(" -");
    }
    sc_value_release(value);
}

static void report(sc_cache *cache, const char *writer) {
    char key[32];
    size_t key_len = (size_t)snprintf(key, sizeof key, "%.16s%c\xff", writer, 0);
    sc_value value;
    sc_entry_info info = {.size = sizeof info};
    check(sc_read_ttl(cache, key, key_len, &value));
    check(sc_info(cache, key, key_len, &info));
    printf("%s ", writer);
    for (size_t i = 0; i < value.len; i++) {
        printf("%02x", value.data[i]);
    }
    sc_value_release(&value);
    printf(" %" PRIu64, info.expires_at_ms - info.created_at_ms);
    print_text(sc_raw_read(cache, writer, strlen(writer), &value), &value);
    print_text(sc_typed_read_string(cache, writer, strlen(writer), &value), &value);
    printf("\n");
}

int main(int argc, char **argv) {
    sc_options options = {.size = sizeof options, .ns = "interop"};
    sc_cache *cache = NULL;
    int64_t peers = 0;
    check(sc_open(argv[1], &options, &cache));
    check(sc_write_ttl(cache, "c\0\377", 3, "\0\377c", 3, 3600000));
    check(sc_raw_write(cache, "c", 1, "raw-c", 5));
    check(sc_typed_write_string(cache, "c", 1, "é-c", strlen("é-c"), 3600));
    check(sc_incr(cache, "peers", 5, 1, SC_TTL_NONE, &peers));
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    for (int i = 2; i < argc; i++) {
        report(cache, argv[i]);
    }
    sc_close(cache);
    return 0;
}
