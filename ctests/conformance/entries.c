/* Writing, reading and deleting; limits; codecs. */

#include "suite.h"

static void an_entry_is_written_replaced_and_deleted(void) {
    sc_cache *cache = open_empty();
    CHECK_STATUS(read_status(cache, "k"), SC_NOT_FOUND);
    CHECK_STATUS(sc_has(cache, TEXT("k")), SC_NOT_FOUND);
    CHECK_OK(put(cache, "k", "first", SC_TTL_NONE));
    CHECK(holds(cache, "k", "first"));
    CHECK_OK(put(cache, "k", "2nd", HOUR_MS));
    CHECK(holds(cache, "k", "2nd"));
    CHECK_OK(sc_has(cache, TEXT("k")));
    CHECK_OK(sc_sync(cache));
    CHECK_OK(sc_delete(cache, TEXT("k")));
    CHECK_STATUS(sc_delete(cache, TEXT("k")), SC_NOT_FOUND);
    CHECK_STATUS(read_status(cache, "k"), SC_NOT_FOUND);
    sc_close(cache);
}

static void keys_and_values_may_be_empty(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(sc_write_ttl(cache, NULL, 0, TEXT("of the empty key"), SC_TTL_NONE));
    CHECK_OK(sc_write_ttl(cache, TEXT("k"), NULL, 0, SC_TTL_NONE));
    CHECK(holds(cache, "", "of the empty key"));
    CHECK(holds(cache, "k", ""));
    size_t len = 1;
    CHECK_OK(sc_read_into(cache, TEXT("k"), NULL, 0, &len));
    CHECK_EQ(len, 0);
    CHECK_OK(sc_delete(cache, NULL, 0));
    CHECK_OK(sc_delete(cache, TEXT("k")));
    sc_close(cache);
}

static void keys_and_values_are_binary(void) {
    sc_cache *cache = open_empty();
    uint8_t bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)i;
    }
    /* Each key starts with NUL, and is a prefix of the next. */
    for (size_t len = 1; len <= sizeof bytes; len++) {
        CHECK_OK(sc_write_ttl(cache, bytes, len, bytes + len - 1, 257 - len, SC_TTL_NONE));
    }
    for (size_t len = 1; len <= sizeof bytes; len++) {
        CHECK(holds_bytes(cache, bytes, len, bytes + len - 1, 257 - len));
    }
    sc_close(cache);
}

static void values_of_every_magnitude_come_back(void) {
    sc_cache *cache = open_empty();
    uint8_t *bytes = patterned(2 * MIB + 1, 1);
    for (size_t power = 1; power <= 2 * MIB; power *= 2) {
        for (size_t len = power - 1; len <= power + 1; len++) {
            CHECK_OK(sc_write_ttl(cache, TEXT("k"), bytes, len, HOUR_MS));
            CHECK(holds_bytes(cache, TEXT("k"), bytes, len));
            CHECK_EQ(info_of(cache, "k").value_len, len);
        }
    }
    free(bytes);
    sc_close(cache);
}

static void the_longest_key_works_and_a_longer_one_is_refused(void) {
    sc_cache *cache = open_empty();
    uint8_t *key = patterned(MAX_KEY_LEN + 1, 2);
    CHECK_OK(sc_write_ttl(cache, key, MAX_KEY_LEN, TEXT("v"), SC_TTL_NONE));
    CHECK(holds_bytes(cache, key, MAX_KEY_LEN, TEXT("v")));
    sc_value value;
    CHECK_STATUS(sc_write_ttl(cache, key, MAX_KEY_LEN + 1, TEXT("v"), 0), SC_TOO_LARGE);
    CHECK_STATUS(sc_read_ttl(cache, key, MAX_KEY_LEN + 1, &value), SC_TOO_LARGE);
    CHECK_STATUS(sc_has(cache, key, MAX_KEY_LEN + 1), SC_TOO_LARGE);
    CHECK_STATUS(sc_delete(cache, key, MAX_KEY_LEN + 1), SC_TOO_LARGE);
    key[MAX_KEY_LEN - 1] ^= 1U;
    CHECK_STATUS(sc_read_ttl(cache, key, MAX_KEY_LEN, &value), SC_NOT_FOUND);
    free(key);
    sc_close(cache);
}

static void a_value_past_the_limit_leaves_its_key_unchanged(void) {
    sc_cache *cache = open_empty();
    size_t len = 512 * MIB + 1;
    CHECK_OK(put(cache, "k", "kept", SC_TTL_NONE));
    CHECK_STATUS(sc_write_ttl(cache, TEXT("k"), shared_memory(len), len, 0), SC_TOO_LARGE);
    CHECK(holds(cache, "k", "kept"));
    sc_close(cache);
}

static void read_into_says_how_much_room_it_needs(void) {
    sc_cache *cache = open_empty();
    char buffer[] = "........";
    size_t len = 99;
    CHECK_STATUS(sc_read_into(cache, TEXT("k"), buffer, 8, &len), SC_NOT_FOUND);
    CHECK_EQ(len, 0);
    CHECK_OK(put(cache, "k", "hello", SC_TTL_NONE));
    CHECK_STATUS(sc_read_into(cache, TEXT("k"), NULL, 0, &len), SC_BUFFER_TOO_SMALL);
    CHECK_EQ(len, 5);
    CHECK_STATUS(sc_read_into(cache, TEXT("k"), buffer, 4, &len), SC_BUFFER_TOO_SMALL);
    CHECK_EQ(len, 5);
    CHECK_EQ(buffer[4], '.');
    CHECK_OK(sc_read_into(cache, TEXT("k"), buffer, 5, &len));
    CHECK_EQ(len, 5);
    CHECK(strcmp(buffer, "hello...") == 0);
    sc_close(cache);
}

static void consume_original(void *value) {
    CHECK(consume(value, TEXT("original")));
}

static void a_value_outlives_its_entry_and_its_handle(void) {
    sc_cache *cache = open_empty();
    sc_value value;
    CHECK_OK(put(cache, "k", "original", SC_TTL_NONE));
    CHECK_OK(sc_read_ttl(cache, TEXT("k"), &value));
    CHECK_OK(put(cache, "k", "replaced", SC_TTL_NONE));
    CHECK_OK(sc_clear(cache));
    sc_close(cache);
    in_threads(1, consume_original, &value);
    CHECK(is_zeroed(&value));
    sc_value_release(&value);
}

static sc_cache *open_json(void) {
    sc_options options = test_options();
    options.codec = SC_CODEC_JSON;
    return open_with(&options);
}

static void the_json_codec_keeps_well_formed_text_as_it_is(void) {
    const char *texts[] = {"null", "-1.5e3", "\"\xC3\xA9\"", " { \"a\" : [1, true] }\n"};
    sc_cache *cache = open_json();
    for (size_t i = 0; i < COUNT(texts); i++) {
        CHECK_OK(put(cache, "k", texts[i], SC_TTL_NONE));
        CHECK(holds(cache, "k", texts[i]));
    }
    if (can.keeps_header) {
        CHECK_EQ(info_of(cache, "k").flags, SC_FLAG_CODEC_JSON);
    }
    sc_close(cache);
}

static void the_json_codec_refuses_anything_else(void) {
    const char *texts[] = {"", "{", "[1,]", "{a:1}", "1 2", "NaN", "'a'", "\"\xFF\""};
    sc_cache *cache = open_json();
    sc_cache *derived = in_namespace(cache, "derived");
    CHECK_OK(put(cache, "k", "1", SC_TTL_NONE));
    for (size_t i = 0; i < COUNT(texts); i++) {
        CHECK_STATUS(put(cache, "k", texts[i], SC_TTL_NONE), SC_INVALID_DATA);
        CHECK_STATUS(put(derived, "k", texts[i], SC_TTL_NONE), SC_INVALID_DATA);
    }
    CHECK(holds(cache, "k", "1"));
    sc_close(derived);
    sc_close(cache);
}

static void only_the_embedded_store_has_other_key_spaces_and_maintenance(void) {
    sc_cache *cache = open_empty();
    sc_status expected = can.embedded ? SC_OK : SC_UNSUPPORTED;
    sc_verify_report report = {.size = sizeof report};
    sc_value value;
    int64_t number = 0;
    CHECK_STATUS(sc_raw_write(cache, TEXT("k"), TEXT("v")), expected);
    CHECK_STATUS(sc_typed_write_i64(cache, TEXT("k"), 1, 60), expected);
    CHECK_STATUS(sc_compact(cache), expected);
    CHECK_STATUS(sc_verify(cache, &report), expected);
    CHECK_STATUS(sc_raw_read(cache, TEXT("k"), &value), expected);
    CHECK_STATUS(sc_typed_read_i64(cache, TEXT("k"), &number), expected);
    CHECK_STATUS(sc_raw_delete(cache, TEXT("k")), expected);
    CHECK_STATUS(sc_typed_delete(cache, TEXT("k")), expected);
    sc_value_release(&value);
    sc_close(cache);
}

void run_entry_tests(void) {
    RUN(an_entry_is_written_replaced_and_deleted);
    RUN(keys_and_values_may_be_empty);
    RUN(keys_and_values_are_binary);
    RUN(values_of_every_magnitude_come_back);
    RUN(the_longest_key_works_and_a_longer_one_is_refused);
    RUN(a_value_past_the_limit_leaves_its_key_unchanged);
    RUN(read_into_says_how_much_room_it_needs);
    RUN(a_value_outlives_its_entry_and_its_handle);
    RUN(the_json_codec_keeps_well_formed_text_as_it_is);
    RUN(the_json_codec_refuses_anything_else);
    RUN(only_the_embedded_store_has_other_key_spaces_and_maintenance);
}
