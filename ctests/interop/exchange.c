/* Reads what tests/typed.rs wrote to the store named by the argument, and writes in return. */

#include "../support/support.h"

#include <math.h>

static void read_typed_entries(sc_cache *cache) {
    sc_value value;
    int64_t integer = 0;
    double real = 0;
    CHECK_OK(sc_typed_read_bytes(cache, TEXT("rust bytes"), &value));
    CHECK(consume(&value, "\x00\x01\xFF", 3));
    CHECK_OK(sc_typed_read_string(cache, TEXT("rust string"), &value));
    CHECK(consume(&value, TEXT("caf\xC3\xA9")));
    CHECK_OK(sc_typed_read_i64(cache, TEXT("rust i64"), &integer));
    CHECK_EQ(integer, INT64_MIN);
    CHECK_OK(sc_typed_read_f64(cache, TEXT("rust f64"), &real));
    CHECK(real == -2.5);
    CHECK_OK(sc_typed_read_optional_bytes(cache, TEXT("rust some"), &value));
    CHECK(consume(&value, TEXT("some")));
    CHECK_OK(sc_typed_read_optional_bytes(cache, TEXT("rust empty"), &value));
    CHECK(consume(&value, TEXT("")));
    CHECK_OK(sc_typed_read_optional_bytes(cache, TEXT("rust none"), &value));
    CHECK(is_zeroed(&value));
}

static void refuse_bad_payloads(sc_cache *cache) {
    const char *keys[] = {"short", "undecodable"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        sc_value value;
        int64_t integer = 0;
        double real = 0;
        CHECK_STATUS(sc_typed_read_bytes(cache, TEXT(keys[i]), &value), SC_INVALID_DATA);
        CHECK_STATUS(sc_typed_read_string(cache, TEXT(keys[i]), &value), SC_INVALID_DATA);
        CHECK_STATUS(sc_typed_read_optional_bytes(cache, TEXT(keys[i]), &value), SC_INVALID_DATA);
        CHECK_STATUS(sc_typed_read_i64(cache, TEXT(keys[i]), &integer), SC_INVALID_DATA);
        CHECK_STATUS(sc_typed_read_f64(cache, TEXT(keys[i]), &real), SC_INVALID_DATA);
    }
}

static void write_typed_entries(sc_cache *cache) {
    CHECK_OK(sc_typed_write_bytes(cache, TEXT("c bytes"), "\xFE\x00", 2, 60));
    CHECK_OK(sc_typed_write_string(cache, TEXT("c string"), TEXT("\xE2\x82\xAC"), 60));
    CHECK_OK(sc_typed_write_i64(cache, TEXT("c i64"), -42, 60));
    CHECK_OK(sc_typed_write_f64(cache, TEXT("c f64"), INFINITY, 60));
    CHECK_OK(sc_typed_write_optional_bytes(cache, TEXT("c some"), TEXT("x"), 60));
    CHECK_OK(sc_typed_write_optional_bytes(cache, TEXT("c empty"), TEXT(""), 60));
    CHECK_OK(sc_typed_write_optional_bytes(cache, TEXT("c none"), NULL, 0, 60));
}

static void exchange_cache_and_raw_entries(sc_cache *cache) {
    sc_value value;
    CHECK(holds(cache, "k", "cached by Rust"));
    CHECK_EQ(info_of(cache, "k").remaining_ms, 1500);
    CHECK_OK(sc_raw_read(cache, TEXT("k"), &value));
    CHECK(consume(&value, TEXT("raw from Rust")));
    CHECK_OK(put(cache, "k", "cached by C", 2500));
    CHECK_OK(sc_raw_write(cache, TEXT("k"), TEXT("raw from C")));
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    sc_options options = test_options();
    options.ns = "shared";
    sc_cache *cache = open_at(argv[1], &options);
    read_typed_entries(cache);
    refuse_bad_payloads(cache);
    write_typed_entries(cache);
    exchange_cache_and_raw_entries(cache);
    sc_close(cache);
    return EXIT_SUCCESS;
}
