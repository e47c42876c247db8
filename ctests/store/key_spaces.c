/* Cache, typed and raw entries in one store. */

#include "../support/support.h"

static bool raw_holds(sc_cache *cache, const char *key, const char *expected) {
    sc_value value;
    CHECK(sc_raw_read(cache, TEXT(key), &value) >= 0);
    return consume(&value, TEXT(expected));
}

static bool typed_holds(sc_cache *cache, const char *expected) {
    sc_value value;
    CHECK(sc_typed_read_string(cache, TEXT("k"), &value) >= 0);
    return consume(&value, TEXT(expected));
}

static void write_all_three(sc_cache *cache) {
    CHECK_OK(put(cache, "k", "cache", SC_TTL_NONE));
    CHECK_OK(sc_typed_write_string(cache, TEXT("k"), TEXT("typed"), 60));
    CHECK_OK(sc_raw_write(cache, TEXT("k"), TEXT("raw")));
}

static void one_key_names_three_entries(void) {
    sc_cache *cache = open_at("store.sc", NULL);
    write_all_three(cache);
    CHECK_EQ(stats_of(cache).entries, 3);
    CHECK_OK(sc_delete(cache, TEXT("k")));
    CHECK(typed_holds(cache, "typed") && raw_holds(cache, "k", "raw"));

    write_all_three(cache);
    CHECK_OK(sc_typed_delete(cache, TEXT("k")));
    CHECK_STATUS(sc_typed_delete(cache, TEXT("k")), SC_NOT_FOUND);
    CHECK(holds(cache, "k", "cache") && raw_holds(cache, "k", "raw"));

    write_all_three(cache);
    CHECK_OK(sc_raw_delete(cache, TEXT("k")));
    CHECK_STATUS(sc_raw_delete(cache, TEXT("k")), SC_NOT_FOUND);
    CHECK(holds(cache, "k", "cache") && typed_holds(cache, "typed"));

    /* Not even a key that spells the typed prefix reaches a typed entry. */
    CHECK_OK(sc_raw_write(cache, TEXT("\xF7ttl\xFDk"), TEXT("raw")));
    CHECK_OK(put(cache, "\xF7ttl\xFDk", "cache", SC_TTL_NONE));
    CHECK(typed_holds(cache, "typed"));
    sc_close(cache);
}

static void typed_and_raw_entries_ignore_namespaces_and_raw_ones_outlive_all(void) {
    sc_cache *root = open_at("store.sc", NULL);
    sc_cache *named = in_namespace(root, "n");
    write_all_three(named);
    CHECK_OK(sc_clear(named));
    CHECK(typed_holds(root, "typed") && raw_holds(root, "k", "raw"));
    CHECK_OK(sc_clear(root));
    CHECK(!typed_holds(named, "typed"));
    now_ms = UINT64_MAX;
    CHECK_OK(sc_compact(root));
    CHECK(raw_holds(named, "k", "raw"));
    sc_close(named);
    sc_close(root);
}

static void a_typed_ttl_is_in_whole_seconds(void) {
    sc_cache *cache = open_at("store.sc", NULL);
    int64_t number = 0;
    now_ms = START_MS + 400;
    CHECK_OK(sc_typed_write_i64(cache, TEXT("none"), 1, 0));
    CHECK_OK(sc_typed_write_i64(cache, TEXT("two"), 2, 2));
    CHECK_OK(sc_typed_write_i64(cache, TEXT("most"), 3, UINT64_MAX));
    CHECK_STATUS(sc_typed_read_i64(cache, TEXT("none"), &number), SC_EXPIRED);
    now_ms = START_MS + 1999;
    CHECK_OK(sc_typed_read_i64(cache, TEXT("two"), &number));
    now_ms += 1;
    CHECK_STATUS(sc_typed_read_i64(cache, TEXT("two"), &number), SC_EXPIRED);
    CHECK_STATUS(sc_typed_read_i64(cache, TEXT("two"), &number), SC_NOT_FOUND);
    CHECK_OK(sc_typed_read_i64(cache, TEXT("most"), &number));
    CHECK_EQ(number, 3);
    sc_close(cache);
}

static void a_typed_value_of_another_type_is_invalid_data(void) {
    sc_cache *cache = open_at("store.sc", NULL);
    sc_value value = garbage_value();
    double real = 0;
    CHECK_STATUS(sc_typed_write_string(cache, TEXT("k"), TEXT("\xFF"), 60), SC_INVALID_DATA);
    CHECK_OK(sc_typed_write_bytes(cache, TEXT("k"), TEXT("\xFF"), 60));
    CHECK_STATUS(sc_typed_read_f64(cache, TEXT("k"), &real), SC_INVALID_DATA);
    CHECK_STATUS(sc_typed_read_string(cache, TEXT("k"), &value), SC_INVALID_DATA);
    CHECK(is_zeroed(&value));
    sc_close(cache);
}

static void the_json_codec_refuses_what_another_handle_wrote_and_leaves_it(void) {
    sc_options options = test_options();
    options.codec = SC_CODEC_JSON;
    sc_cache *json = open_at("store.sc", &options);
    sc_cache *plain = open_at("store.sc", NULL);
    sc_value value;
    CHECK_OK(put(plain, "k", "{", SC_TTL_NONE));
    CHECK_STATUS(read_status(json, "k"), SC_INVALID_DATA);
    CHECK_STATUS(sc_take(json, TEXT("k"), &value), SC_INVALID_DATA);
    CHECK(holds(plain, "k", "{"));
    CHECK_OK(sc_raw_write(json, TEXT("k"), TEXT("{")));
    sc_close(json);
    sc_close(plain);
}

int main(void) {
    RUN(one_key_names_three_entries);
    RUN(typed_and_raw_entries_ignore_namespaces_and_raw_ones_outlive_all);
    RUN(a_typed_ttl_is_in_whole_seconds);
    RUN(a_typed_value_of_another_type_is_invalid_data);
    RUN(the_json_codec_refuses_what_another_handle_wrote_and_leaves_it);
    return test_result();
}
