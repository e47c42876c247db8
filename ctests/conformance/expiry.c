/* TTLs, and what sc_info and sc_touch make of them. */

#include "suite.h"

static void an_expired_entry_is_a_miss_and_then_gone(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "brief", "v", BRIEF_MS));
    CHECK_OK(put(cache, "long", "v", HOUR_MS));
    CHECK_OK(put(cache, "forever", "v", SC_TTL_NONE));
    pass_time(BRIEF_MS);
    CHECK_STATUS(read_status(cache, "brief"), expired_status());
    CHECK_STATUS(read_status(cache, "brief"), SC_NOT_FOUND);
    CHECK(holds(cache, "long", "v"));
    CHECK(holds(cache, "forever", "v"));
    sc_close(cache);
}

static void outside_reads_an_expired_entry_is_absent(void) {
    sc_cache *cache = open_empty();
    sc_entry_info info = {.size = sizeof info};
    CHECK_OK(put(cache, "k", "v", BRIEF_MS));
    pass_time(BRIEF_MS);
    CHECK_STATUS(sc_has(cache, TEXT("k")), SC_NOT_FOUND);
    CHECK_STATUS(sc_info(cache, TEXT("k"), &info), SC_NOT_FOUND);
    CHECK_STATUS(sc_delete(cache, TEXT("k")), SC_NOT_FOUND);
    sc_close(cache);
}

static void a_write_replaces_the_ttl(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "k", "old", HOUR_MS));
    CHECK_OK(put(cache, "k", "new", SC_TTL_NONE));
    CHECK(has_remaining(cache, "k", SC_TTL_NONE));
    CHECK_EQ(info_of(cache, "k").expires_at_ms, 0);
    CHECK_OK(put(cache, "k", "newer", BRIEF_MS));
    pass_time(BRIEF_MS);
    CHECK_STATUS(read_status(cache, "k"), expired_status());
    sc_close(cache);
}

static void the_default_ttl_is_the_handles(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "k", "v", SC_TTL_DEFAULT));
    CHECK(has_remaining(cache, "k", SC_TTL_NONE));
    sc_close(cache);

    sc_options options = test_options();
    options.default_ttl_ms = HOUR_MS;
    cache = open_with(&options);
    sc_cache *derived = in_namespace(cache, "derived");
    CHECK_OK(put(derived, "default", "v", SC_TTL_DEFAULT));
    CHECK_OK(put(derived, "none", "v", SC_TTL_NONE));
    CHECK(has_remaining(derived, "default", HOUR_MS));
    CHECK(has_remaining(derived, "none", SC_TTL_NONE));
    sc_close(derived);
    sc_close(cache);
}

static void a_negative_ttl_writes_nothing(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "k", "kept", SC_TTL_NONE));
    CHECK_STATUS(put(cache, "k", "v", -1), SC_INVALID_TTL);
    CHECK_STATUS(put(cache, "k", "v", INT64_MIN + 1), SC_INVALID_TTL);
    CHECK_STATUS(sc_touch(cache, TEXT("k"), -1), SC_INVALID_TTL);
    CHECK(holds(cache, "k", "kept"));
    sc_close(cache);
}

static void a_huge_ttl_saturates(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "k", "v", INT64_MAX));
    pass_time(BRIEF_MS);
    CHECK(holds(cache, "k", "v"));
    CHECK(info_of(cache, "k").remaining_ms > 1000LL * 365 * 24 * HOUR_MS);
    sc_close(cache);
}

static void info_describes_an_entry(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "k", "hello", HOUR_MS));
    sc_entry_info info = info_of(cache, "k");
    CHECK_EQ(info.value_len, 5);
    CHECK_EQ(info.flags, 0);
    CHECK_EQ(info.created_at_ms, can.keeps_header ? START_MS : 0);
    CHECK(can.injected_clock ? info.expires_at_ms == START_MS + HOUR_MS : info.expires_at_ms > 0);
    CHECK(has_remaining(cache, "k", HOUR_MS));
    sc_close(cache);
}

static void touch_gives_a_live_entry_a_new_ttl(void) {
    sc_cache *cache = open_empty();
    CHECK_STATUS(sc_touch(cache, TEXT("k"), HOUR_MS), SC_NOT_FOUND);
    CHECK_STATUS(sc_touch(cache, TEXT("k"), SC_TTL_NONE), SC_NOT_FOUND);
    CHECK_OK(put(cache, "k", "v", HOUR_MS));
    pass_time(BRIEF_MS);
    CHECK_OK(sc_touch(cache, TEXT("k"), 2 * HOUR_MS));
    CHECK(has_remaining(cache, "k", 2 * HOUR_MS));
    CHECK_OK(sc_touch(cache, TEXT("k"), SC_TTL_NONE));
    CHECK_OK(sc_touch(cache, TEXT("k"), SC_TTL_NONE));
    CHECK(has_remaining(cache, "k", SC_TTL_NONE));
    CHECK(holds(cache, "k", "v"));
    CHECK_OK(sc_touch(cache, TEXT("k"), BRIEF_MS));
    pass_time(BRIEF_MS);
    CHECK_STATUS(sc_touch(cache, TEXT("k"), HOUR_MS), SC_NOT_FOUND);
    CHECK(read_status(cache, "k") > 0);
    sc_close(cache);
}

static void touch_is_unsupported(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "k", "v", SC_TTL_NONE));
    CHECK_STATUS(sc_touch(cache, TEXT("k"), HOUR_MS), SC_UNSUPPORTED);
    sc_close(cache);
}

static void an_entry_expires_at_its_exact_millisecond(void) {
    const int64_t ttls[] = {1, 2, 999, 1000, 1001, HOUR_MS, 400LL * 24 * HOUR_MS};
    sc_cache *cache = open_empty();
    for (size_t i = 0; i < COUNT(ttls); i++) {
        CHECK_OK(put(cache, "k", "v", ttls[i]));
        pass_time(ttls[i] - 1);
        CHECK(holds(cache, "k", "v"));
        CHECK(has_remaining(cache, "k", 1));
        pass_time(1);
        CHECK_STATUS(read_status(cache, "k"), expired_status());
    }
    sc_close(cache);
}

static void a_clock_that_jumped_and_came_back_leaves_nothing_immortal(void) {
    sc_cache *cache = open_empty();
    now_ms = START_MS + HOUR_MS;
    CHECK_OK(put(cache, "an hour ahead", "v", 1000));
    now_ms += 1;
    CHECK_OK(put(cache, "further ahead", "v", 1000));
    CHECK_OK(put(cache, "forever", "v", SC_TTL_NONE));
    now_ms = START_MS;
    CHECK(holds(cache, "an hour ahead", "v"));
    CHECK_STATUS(read_status(cache, "further ahead"), expired_status());
    CHECK(holds(cache, "forever", "v"));
    sc_close(cache);
}

void run_expiry_tests(void) {
    RUN(an_expired_entry_is_a_miss_and_then_gone);
    RUN(outside_reads_an_expired_entry_is_absent);
    RUN(a_write_replaces_the_ttl);
    RUN(the_default_ttl_is_the_handles);
    RUN(a_negative_ttl_writes_nothing);
    RUN(a_huge_ttl_saturates);
    RUN(info_describes_an_entry);
    if (can.touch) {
        RUN(touch_gives_a_live_entry_a_new_ttl);
    } else {
        RUN(touch_is_unsupported);
    }
    if (can.injected_clock) {
        RUN(an_entry_expires_at_its_exact_millisecond);
        RUN(a_clock_that_jumped_and_came_back_leaves_nothing_immortal);
    }
}
