/* Operations that look and change in one step. */

#include "suite.h"

static int64_t incr(sc_cache *cache, const char *key, int64_t delta, int64_t ttl_ms) {
    int64_t sum = 0;
    CHECK_OK(sc_incr(cache, TEXT(key), delta, ttl_ms, &sum));
    return sum;
}

static void add_needs_absence_and_replace_presence(void) {
    sc_cache *cache = open_empty();
    CHECK_STATUS(sc_replace(cache, TEXT("k"), TEXT("v"), SC_TTL_NONE), SC_NOT_FOUND);
    CHECK_STATUS(sc_add(cache, TEXT("k"), TEXT("v"), -1), SC_INVALID_TTL);
    CHECK_OK(sc_add(cache, TEXT("k"), TEXT("added"), HOUR_MS));
    CHECK_STATUS(sc_add(cache, TEXT("k"), TEXT("v"), SC_TTL_NONE), SC_EXISTS);
    CHECK(holds(cache, "k", "added"));
    CHECK(has_remaining(cache, "k", HOUR_MS));
    CHECK_OK(sc_replace(cache, TEXT("k"), TEXT("replaced"), SC_TTL_NONE));
    CHECK(holds(cache, "k", "replaced"));
    CHECK(has_remaining(cache, "k", SC_TTL_NONE));
    sc_close(cache);
}

static void take_reads_and_deletes(void) {
    sc_cache *cache = open_empty();
    sc_value value;
    CHECK_OK(put(cache, "k", "v", HOUR_MS));
    CHECK_OK(put(cache, "empty", "", HOUR_MS));
    CHECK_OK(sc_take(cache, TEXT("k"), &value));
    CHECK(consume(&value, TEXT("v")));
    CHECK_OK(sc_take(cache, TEXT("empty"), &value));
    CHECK(consume(&value, TEXT("")));
    value = garbage_value();
    CHECK_STATUS(sc_take(cache, TEXT("k"), &value), SC_NOT_FOUND);
    CHECK(is_zeroed(&value));
    sc_close(cache);
}

static void check_that_old_entries_are_absent(sc_cache *cache) {
    sc_value value;
    CHECK_OK(sc_add(cache, TEXT("k0"), TEXT("new"), SC_TTL_NONE));
    CHECK_STATUS(sc_replace(cache, TEXT("k1"), TEXT("new"), SC_TTL_NONE), SC_NOT_FOUND);
    CHECK_STATUS(sc_take(cache, TEXT("k2"), &value), SC_NOT_FOUND);
    CHECK_EQ(incr(cache, "k3", 1, HOUR_MS), 1);
    CHECK(has_remaining(cache, "k3", HOUR_MS));
}

static void expired_and_cleared_entries_count_as_absent(void) {
    sc_cache *cache = open_empty();
    for (long i = 0; i < 4; i++) {
        CHECK_OK(put(cache, numbered("k", i), "41", BRIEF_MS));
    }
    pass_time(BRIEF_MS);
    check_that_old_entries_are_absent(cache);
    for (long i = 0; i < 4; i++) {
        CHECK_OK(put(cache, numbered("k", i), "41", SC_TTL_NONE));
    }
    CHECK_OK(sc_clear(cache));
    check_that_old_entries_are_absent(cache);
    sc_close(cache);
}

static void a_counter_is_decimal_text_that_keeps_its_first_ttl(void) {
    sc_cache *cache = open_empty();
    CHECK_EQ(incr(cache, "n", 5, HOUR_MS), 5);
    pass_time(BRIEF_MS);
    CHECK_EQ(incr(cache, "n", -17, 2 * HOUR_MS), -12);
    CHECK_EQ(incr(cache, "n", 0, SC_TTL_NONE), -12);
    CHECK(holds(cache, "n", "-12"));
    CHECK(has_remaining(cache, "n", HOUR_MS - BRIEF_MS));
    CHECK_OK(put(cache, "written", "0", SC_TTL_NONE));
    CHECK_EQ(incr(cache, "written", 1, HOUR_MS), 1);
    CHECK(has_remaining(cache, "written", SC_TTL_NONE));
    sc_close(cache);
}

static void incr_refuses_overflow_and_what_is_not_a_number(void) {
    const char *texts[] = {"", "x", "1.0", " 1", "1 ", "+1", "01", "-0", "9223372036854775808"};
    sc_cache *cache = open_empty();
    int64_t sum = 0;
    for (size_t i = 0; i < COUNT(texts); i++) {
        CHECK_OK(put(cache, "k", texts[i], SC_TTL_NONE));
        CHECK_STATUS(sc_incr(cache, TEXT("k"), 1, SC_TTL_NONE, &sum), SC_INVALID_DATA);
        CHECK(holds(cache, "k", texts[i]));
    }
    CHECK_EQ(incr(cache, "high", INT64_MAX, SC_TTL_NONE), INT64_MAX);
    CHECK_EQ(incr(cache, "low", INT64_MIN, SC_TTL_NONE), INT64_MIN);
    CHECK_STATUS(sc_incr(cache, TEXT("high"), 1, SC_TTL_NONE, &sum), SC_INVALID_DATA);
    CHECK_STATUS(sc_incr(cache, TEXT("low"), -1, SC_TTL_NONE, &sum), SC_INVALID_DATA);
    CHECK_STATUS(sc_incr(cache, TEXT("high"), -1, -1, &sum), SC_INVALID_TTL);
    CHECK(holds(cache, "high", "9223372036854775807"));
    CHECK(holds(cache, "low", "-9223372036854775808"));
    sc_close(cache);
}

enum { ROUNDS = 100 };

typedef struct contest {
    sc_cache *cache;
    atomic_long arrived, sum_of_counts, added, taken;
} contest;

static void compete(void *ctx) {
    contest *shared = ctx;
    shared->arrived++;
    await_at_least(&shared->arrived, crowd_size());
    for (long i = 0; i < ROUNDS; i++) {
        shared->sum_of_counts += incr(shared->cache, "count", 1, HOUR_MS);

        sc_status added = sc_add(shared->cache, TEXT(numbered("add", i)), TEXT("v"), HOUR_MS);
        CHECK(added == SC_OK || added == SC_EXISTS);
        shared->added += added == SC_OK;

        sc_value value;
        sc_status taken = sc_take(shared->cache, TEXT(numbered("take", i)), &value);
        CHECK(taken == SC_NOT_FOUND || consume(&value, TEXT("prize")));
        shared->taken += taken == SC_OK;
    }
}

static void a_crowd_loses_no_count_and_adds_and_takes_each_key_once(void) {
    contest *shared = shared_memory(sizeof *shared);
    shared->cache = open_empty();
    for (long i = 0; i < ROUNDS; i++) {
        CHECK_OK(put(shared->cache, numbered("take", i), "prize", HOUR_MS));
    }
    in_crowd(compete, shared);
    long total = crowd_size() * ROUNDS;
    CHECK(holds(shared->cache, "count", numbered("", total)));
    CHECK_EQ(shared->sum_of_counts, total * (total + 1) / 2);
    CHECK_EQ(shared->added, ROUNDS);
    CHECK_EQ(shared->taken, ROUNDS);
    sc_close(shared->cache);
}

static void atomic_operations_are_unsupported(void) {
    sc_cache *cache = open_empty();
    sc_value value;
    int64_t sum = 0;
    CHECK_OK(put(cache, "k", "1", SC_TTL_NONE));
    CHECK_STATUS(sc_add(cache, TEXT("new"), TEXT("v"), SC_TTL_NONE), SC_UNSUPPORTED);
    CHECK_STATUS(sc_replace(cache, TEXT("k"), TEXT("v"), SC_TTL_NONE), SC_UNSUPPORTED);
    CHECK_STATUS(sc_take(cache, TEXT("k"), &value), SC_UNSUPPORTED);
    CHECK_STATUS(sc_incr(cache, TEXT("k"), 1, SC_TTL_NONE, &sum), SC_UNSUPPORTED);
    CHECK(holds(cache, "k", "1"));
    sc_close(cache);
}

void run_atomic_tests(void) {
    if (!can.atomic) {
        RUN(atomic_operations_are_unsupported);
        return;
    }
    RUN(add_needs_absence_and_replace_presence);
    RUN(take_reads_and_deletes);
    RUN(expired_and_cleared_entries_count_as_absent);
    RUN(a_counter_is_decimal_text_that_keeps_its_first_ttl);
    RUN(incr_refuses_overflow_and_what_is_not_a_number);
    RUN(a_crowd_loses_no_count_and_adds_and_takes_each_key_once);
}
