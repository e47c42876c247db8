/* Listing keys. */

#include "suite.h"

static const char *const NAMES[] = {"", "a", "ab", "a*", "a[b]", "b", "\\"};

/* Sets the key's bit, by its place in NAMES. */
static int32_t mark(void *ctx, const uint8_t *key, size_t key_len) {
    unsigned *seen = ctx;
    for (size_t i = 0; i < COUNT(NAMES); i++) {
        if (strlen(NAMES[i]) == key_len && memcmp(NAMES[i], key, key_len) == 0) {
            CHECK(can.repeats_keys || !(*seen & 1U << i));
            *seen |= 1U << i;
            return 0;
        }
    }
    check_failed("only live keys of the namespace are visited", __FILE__, __LINE__);
}

static unsigned listed(sc_cache *cache, const char *prefix) {
    unsigned seen = 0;
    CHECK_OK(sc_keys(cache, TEXT(prefix), mark, &seen));
    return seen;
}

static sc_cache *open_with_names(void) {
    sc_cache *cache = open_empty();
    for (size_t i = 0; i < COUNT(NAMES); i++) {
        CHECK_OK(put(cache, NAMES[i], "v", HOUR_MS));
    }
    return cache;
}

static void a_prefix_is_plain_bytes(void) {
    sc_cache *cache = open_with_names();
    CHECK_EQ(listed(cache, ""), 0x7F);
    CHECK_EQ(listed(cache, "a"), 0x1E);
    CHECK_EQ(listed(cache, "a*"), 0x08);
    CHECK_EQ(listed(cache, "a[b]"), 0x10);
    CHECK_EQ(listed(cache, "\\"), 0x40);
    CHECK_EQ(listed(cache, "?"), 0);
    sc_close(cache);
}

static void only_live_keys_of_the_namespace_are_listed(void) {
    sc_cache *cache = open_with_names();
    sc_cache *other = in_namespace(cache, "test:a");
    CHECK_EQ(listed(other, ""), 0);
    CHECK_OK(put(other, "foreign", "v", SC_TTL_NONE));
    CHECK_OK(put(cache, "expired", "v", BRIEF_MS));
    CHECK_OK(sc_delete(cache, TEXT("a")));
    pass_time(BRIEF_MS);
    CHECK_EQ(listed(cache, ""), 0x7D);
    CHECK_OK(sc_clear(cache));
    CHECK_OK(put(cache, "b", "v", SC_TTL_NONE));
    CHECK_EQ(listed(cache, ""), 0x20);
    sc_close(other);
    sc_close(cache);
}

static int32_t stop_at_third(void *ctx, const uint8_t *key, size_t key_len) {
    (void)key, (void)key_len;
    return ++*(int *)ctx == 3;
}

static void a_visitor_may_stop(void) {
    sc_cache *cache = open_with_names();
    int visits = 0;
    CHECK_OK(sc_keys(cache, NULL, 0, stop_at_third, &visits));
    CHECK_EQ(visits, 3);
    sc_close(cache);
}

static int32_t delete_key(void *cache, const uint8_t *key, size_t key_len) {
    sc_status status = sc_delete(cache, key, key_len);
    CHECK(status == SC_OK || (can.repeats_keys && status == SC_NOT_FOUND));
    return 0;
}

static void a_visitor_may_delete_what_it_visits(void) {
    sc_cache *cache = open_with_names();
    for (long i = 0; i < 2500; i++) {
        CHECK_OK(put(cache, numbered("doomed", i), "v", SC_TTL_NONE));
    }
    CHECK_OK(sc_keys(cache, TEXT("doomed"), delete_key, cache));
    CHECK_EQ(listed(cache, ""), 0x7F);
    sc_close(cache);
}

void run_keys_tests(void) {
    RUN(a_prefix_is_plain_bytes);
    RUN(only_live_keys_of_the_namespace_are_listed);
    RUN(a_visitor_may_stop);
    RUN(a_visitor_may_delete_what_it_visits);
}
