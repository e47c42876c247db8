/* The life of a handle: callbacks' contexts, threads and fork. */

#include "suite.h"

static void check_releases(sc_options options) {
    int clock_releases = 0;
    int event_releases = 0;
    options.clock_ctx = &clock_releases;
    options.clock_release = count_call;
    options.event_ctx = &event_releases;
    options.event_release = count_call;
    sc_cache *first = open_with(&options);
    sc_cache *second = in_namespace(first, "second");
    sc_close(first);
    CHECK_OK(put(second, "k", "v", HOUR_MS));
    CHECK(holds(second, "k", "v"));
    CHECK_EQ(clock_releases + event_releases, 0);
    sc_close(second);
    CHECK_EQ(clock_releases, 1);
    CHECK_EQ(event_releases, 1);
}

static void ignore_event(void *ctx, const sc_event *event) {
    (void)ctx, (void)event;
}

static void contexts_are_released_once_with_the_last_handle(void) {
    sc_options options = test_options();
    options.on_event = ignore_event;
    check_releases(options);
}

static void so_are_contexts_without_their_callbacks(void) {
    check_releases((sc_options){.size = sizeof(sc_options)});
}

static void use_own_keys(void *cache) {
    static atomic_long threads;
    char key[32];
    snprintf(key, sizeof key, "thread%ld", threads++);
    for (long i = 0; i < 200; i++) {
        CHECK_OK(put(cache, key, numbered(key, i), HOUR_MS));
        CHECK(holds(cache, key, numbered(key, i)));
        CHECK_OK(sc_delete(cache, TEXT(key)));
    }
}

static void threads_share_a_handle(void) {
    sc_cache *cache = open_empty();
    in_threads(8, use_own_keys, cache);
    sc_close(cache);
}

static void read_write_and_close(void *cache) {
    CHECK(holds(cache, "k", "parent's"));
    CHECK_OK(put(cache, "k", "child's", SC_TTL_NONE));
    CHECK(holds(cache, "k", "child's"));
    sc_close(cache);
}

static void a_handle_works_on_both_sides_of_a_fork(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(put(cache, "k", "parent's", SC_TTL_NONE));
    CHECK(succeeded(spawn(read_write_and_close, cache)));
    CHECK(holds(cache, "k", can.shared_across_fork ? "child's" : "parent's"));
    CHECK_OK(sc_delete(cache, TEXT("k")));
    sc_close(cache);
}

void run_handle_tests(void) {
    RUN(contexts_are_released_once_with_the_last_handle);
    RUN(so_are_contexts_without_their_callbacks);
    RUN(threads_share_a_handle);
    RUN(a_handle_works_on_both_sides_of_a_fork);
}
