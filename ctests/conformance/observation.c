/* Events and stats. */

#include "suite.h"

static char heard[512];

static void note_event(void *ctx, const sc_event *event) {
    static const char *const kinds[] = {
        [SC_EVENT_HIT] = "hit",       [SC_EVENT_MISS] = "miss",   [SC_EVENT_SET] = "set",
        [SC_EVENT_DELETE] = "delete", [SC_EVENT_CLEAR] = "clear", [SC_EVENT_EXPIRE] = "expire"};
    CHECK(ctx == heard);
    CHECK_EQ(event->size, sizeof *event);
    size_t used = strlen(heard);
    snprintf(heard + used, sizeof heard - used, "%s %.*s/%.*s;", kinds[event->kind],
             (int)event->ns_len, (const char *)event->ns, (int)event->key_len,
             (const char *)event->key);
}

/* Compares the events since the last call. */
static bool just_heard(const char *expected) {
    bool equal = strcmp(heard, expected) == 0;
    if (!equal) {
        fprintf(stderr, "heard: %s\n", heard);
    }
    heard[0] = '\0';
    return equal;
}

static sc_cache *open_listening(void) {
    sc_options options = test_options();
    options.ns = "n";
    options.on_event = note_event;
    options.event_ctx = heard;
    return open_with(&options);
}

static void each_hit_miss_and_change_is_announced(void) {
    sc_cache *cache = open_listening();
    CHECK_OK(put(cache, "k", "v", HOUR_MS));
    CHECK_OK(read_status(cache, "k"));
    CHECK_OK(sc_delete(cache, TEXT("k")));
    CHECK_STATUS(read_status(cache, "k"), SC_NOT_FOUND);
    CHECK(just_heard("set n/k;hit n/k;delete n/k;miss n/k;"));

    CHECK_OK(put(cache, "k", "v", BRIEF_MS));
    pass_time(BRIEF_MS);
    CHECK_STATUS(read_status(cache, "k"), expired_status());
    CHECK(just_heard(can.reports_expired ? "set n/k;expire n/k;miss n/k;" : "set n/k;miss n/k;"));

    CHECK_OK(sc_clear(cache));
    CHECK_OK(sc_clear_ns(cache, "other"));
    CHECK(just_heard("clear n/;clear other/;"));

    CHECK_STATUS(sc_delete(cache, TEXT("k")), SC_NOT_FOUND);
    CHECK_STATUS(put(cache, "k", "v", -1), SC_INVALID_TTL);
    CHECK(just_heard(""));
    sc_close(cache);
}

static void batches_announce_each_key(void) {
    sc_cache *cache = open_listening();
    const sc_bytes keys[] = {{TEXT("a")}, {TEXT("b")}};
    const sc_write write = {keys[0], {TEXT("v")}, HOUR_MS};
    sc_status statuses[2];
    sc_value values[2];
    CHECK_OK(sc_write_many(cache, &write, 1, statuses));
    CHECK_OK(sc_read_many(cache, keys, 2, values, statuses));
    CHECK_OK(sc_delete_many(cache, keys, 2, statuses));
    CHECK(just_heard("set n/a;hit n/a;miss n/b;delete n/a;"));
    sc_value_release(&values[0]);
    sc_close(cache);
}

static void atomic_operations_announce_what_they_did(void) {
    sc_cache *cache = open_listening();
    sc_value value;
    int64_t sum = 0;
    CHECK_STATUS(sc_replace(cache, TEXT("k"), TEXT("1"), 0), SC_NOT_FOUND);
    CHECK_OK(sc_add(cache, TEXT("k"), TEXT("1"), 0));
    CHECK_STATUS(sc_add(cache, TEXT("k"), TEXT("1"), 0), SC_EXISTS);
    CHECK_OK(sc_incr(cache, TEXT("k"), 1, 0, &sum));
    CHECK_OK(sc_take(cache, TEXT("k"), &value));
    CHECK(just_heard("set n/k;set n/k;hit n/k;delete n/k;"));
    sc_value_release(&value);
    sc_close(cache);
}

static void write_on_miss(void *ctx, const sc_event *event) {
    sc_cache *cache = *(sc_cache **)ctx;
    if (event->kind == SC_EVENT_MISS) {
        CHECK_OK(sc_write_ttl(cache, event->key, event->key_len, TEXT("filled"), SC_TTL_NONE));
    }
    CHECK_STATUS(put(cache, "k", "v", -1), SC_INVALID_TTL);
}

static void a_listener_may_call_back_in_and_fail(void) {
    sc_cache *cache = NULL;
    sc_options options = test_options();
    options.on_event = write_on_miss;
    options.event_ctx = &cache;
    cache = open_with(&options);
    CHECK_STATUS(read_status(cache, "k"), SC_NOT_FOUND);
    CHECK(holds(cache, "k", "filled"));
    sc_close(cache);
}

static void stats_count_reads_across_derived_handles(void) {
    sc_cache *cache = open_empty();
    sc_cache *derived = in_namespace(cache, "derived");
    CHECK_OK(put(cache, "k", "v", HOUR_MS));
    CHECK_OK(put(cache, "brief", "v", BRIEF_MS));
    pass_time(BRIEF_MS);
    CHECK_OK(read_status(cache, "k"));
    CHECK_STATUS(read_status(derived, "k"), SC_NOT_FOUND);
    CHECK_STATUS(read_status(cache, "brief"), expired_status());
    sc_cache_stats stats = stats_of(derived);
    CHECK_EQ(stats.hits, 1);
    CHECK_EQ(stats.misses, 2);
    CHECK_EQ(stats.expirations, can.reports_expired);
    CHECK_EQ(stats.evictions, 0);
    CHECK_EQ(stats.entries, can.counts_entries);
    CHECK_EQ(stats.max_bytes, can.embedded ? 1024 * MIB : 0);
    sc_close(derived);
    sc_close(cache);
}

static void read_often(void *cache) {
    for (int i = 0; i < 200; i++) {
        CHECK(holds(cache, "k", "v"));
    }
}

static void stats_lose_no_threads_reads(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "k", "v", HOUR_MS));
    in_threads(40, read_often, cache);
    CHECK_EQ(stats_of(cache).hits, 40 * 200);
    sc_close(cache);
}

void run_observation_tests(void) {
    RUN(each_hit_miss_and_change_is_announced);
    RUN(batches_announce_each_key);
    if (can.atomic) {
        RUN(atomic_operations_announce_what_they_did);
    }
    RUN(a_listener_may_call_back_in_and_fail);
    RUN(stats_count_reads_across_derived_handles);
    RUN(stats_lose_no_threads_reads);
}
