/* Locations, options, and structs from older and newer headers. */

#include "../support/support.h"

#include <time.h>
#include <unistd.h>

/* Also checks that the failure left no handle and no file. */
static sc_status open_error(const char *location, const sc_options *options) {
    sc_cache *cache = (sc_cache *)&cache;
    sc_status status = sc_open(location, options, &cache);
    CHECK(!cache);
    CHECK(access(location, F_OK) != 0);
    return status;
}

static void what_is_not_a_path_never_becomes_a_file(void) {
    const char *locations[] = {"", "localhost:6379", "127.0.0.1:1", "ftp://me:secret@localhost/"};
    for (size_t i = 0; i < COUNT(locations); i++) {
        CHECK_STATUS(open_error(locations[i], NULL), SC_INVALID_ARGUMENT);
        CHECK(!strstr(sc_last_error(), "secret"));
    }
    sc_close(open_at("./localhost:6379", NULL));
    CHECK_EQ(access("localhost:6379", F_OK), 0);
}

static void each_memory_cache_is_its_own(void) {
    sc_cache *first = open_at("memory:", NULL);
    sc_cache *second = open_at("memory:", NULL);
    CHECK_OK(put(first, "k", "v", SC_TTL_NONE));
    CHECK_STATUS(read_status(second, "k"), SC_NOT_FOUND);
    CHECK(access("memory:", F_OK) != 0);
    sc_close(first);
    sc_close(second);
}

static void a_bad_option_creates_nothing_and_releases_each_context_once(void) {
    char long_name[257] = {0};
    memset(long_name, 'n', 256);
    const struct {
        sc_options options;
        sc_status status;
        const char *cause;
    } cases[] = {
        {{.codec = 2}, SC_INVALID_ARGUMENT, "codec"},
        {{.eviction = 3}, SC_INVALID_ARGUMENT, "eviction"},
        {{.durability = 2}, SC_INVALID_ARGUMENT, "durability"},
        {{.must_exist = 2}, SC_INVALID_ARGUMENT, "must_exist"},
        {{.file_mode = 644}, SC_INVALID_ARGUMENT, "mode"},
        {{.max_bytes = MIB - 1}, SC_INVALID_ARGUMENT, "cap"},
        {{.max_bytes = MIB * MIB + 1}, SC_INVALID_ARGUMENT, "cap"},
        {{.default_ttl_ms = -1}, SC_INVALID_TTL, "TTL"},
        {{.ns = long_name}, SC_TOO_LARGE, "namespace"},
        {{.must_exist = 1}, SC_IO, "store.sc"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        int releases[2] = {0, 0};
        sc_options options = cases[i].options;
        options.size = sizeof options;
        options.clock = test_options().clock;
        options.clock_ctx = &releases[0];
        options.event_ctx = &releases[1];
        options.clock_release = options.event_release = count_call;
        CHECK_STATUS(open_error("store.sc", &options), cases[i].status);
        CHECK(last_error_has(cases[i].cause));
        CHECK(releases[0] == 1 && releases[1] == 1);
    }
}

static void options_from_an_older_header_work(void) {
    size_t first_size = offsetof(sc_options, clock_ctx) + sizeof(void *);
    sc_options options = test_options();
    options.default_ttl_ms = 5;
    memset((char *)&options + first_size, 0xFF, sizeof options - first_size);
    options.size = first_size;
    sc_cache *cache = open_at("memory:", &options);
    CHECK_OK(put(cache, "k", "v", SC_TTL_DEFAULT));
    CHECK_EQ(info_of(cache, "k").expires_at_ms, START_MS + 5);
    sc_close(cache);

    options.size = first_size - sizeof(void *);
    CHECK_STATUS(open_error("store.sc", &options), SC_INVALID_ARGUMENT);
    options.size = 0;
    CHECK_STATUS(open_error("store.sc", &options), SC_INVALID_ARGUMENT);
    CHECK(last_error_has("size"));
}

static void options_from_a_newer_header_work_unless_they_ask_for_more(void) {
    struct {
        sc_options known;
        uint64_t unknown;
    } newer = {{.size = sizeof newer}, 0};
    sc_close(open_at("memory:", &newer.known));
    newer.unknown = 1;
    CHECK_STATUS(open_error("store.sc", &newer.known), SC_INVALID_ARGUMENT);
}

static sc_status load_nothing(void *ctx, sc_reply *reply) {
    (void)ctx;
    return sc_reply_value(reply, NULL, 0);
}

static void other_structs_need_their_size_too(void) {
    sc_cache *cache = open_at("memory:", NULL);
    sc_value value;
    CHECK_OK(put(cache, "k", "v", SC_TTL_NONE));
    CHECK_STATUS(sc_info(cache, TEXT("k"), &(sc_entry_info){0}), SC_INVALID_ARGUMENT);
    CHECK_STATUS(sc_stats(cache, &(sc_cache_stats){0}), SC_INVALID_ARGUMENT);
    CHECK_STATUS(sc_verify(cache, &(sc_verify_report){0}), SC_INVALID_ARGUMENT);
    CHECK_STATUS(sc_wrap(cache, TEXT("k"), 0, &(sc_wrap_options){0}, load_nothing, NULL, &value),
                 SC_INVALID_ARGUMENT);

    struct {
        sc_cache_stats known;
        uint64_t unknown, outside;
    } newer = {{.size = sizeof(sc_cache_stats) + sizeof(uint64_t)}, 0, 7};
    CHECK_OK(sc_stats(cache, &newer.known));
    CHECK(newer.known.entries == 1 && newer.unknown == 0 && newer.outside == 7);
    sc_close(cache);
}

static uint64_t reentrant_clock(void *ctx) {
    static bool inside;
    sc_cache *cache = *(sc_cache **)ctx;
    if (cache && !inside) {
        inside = true;
        CHECK_OK(put(cache, "from the clock", "v", SC_TTL_NONE));
        inside = false;
    }
    return now_ms;
}

static void the_clock_may_call_back_in(void) {
    sc_cache *cache = NULL;
    sc_options options = {.size = sizeof options, .clock = reentrant_clock, .clock_ctx = &cache};
    cache = open_at("store.sc", &options);
    sc_value value;
    int64_t sum = 0;
    CHECK_OK(put(cache, "k", "1", 10));
    CHECK_OK(sc_incr(cache, TEXT("k"), 1, 10, &sum));
    CHECK_OK(sc_touch(cache, TEXT("k"), 10));
    CHECK_OK(sc_take(cache, TEXT("k"), &value));
    CHECK(consume(&value, TEXT("2")));
    CHECK_OK(sc_wrap(cache, TEXT("k"), 10, NULL, load_nothing, NULL, &value));
    CHECK(consume(&value, TEXT("")));
    CHECK_OK(sc_replace(cache, TEXT("k"), TEXT("v"), 10));
    CHECK_OK(sc_delete(cache, TEXT("k")));
    CHECK_OK(sc_add(cache, TEXT("k"), TEXT("v"), 10));
    now_ms += 10;
    CHECK_STATUS(read_status(cache, "k"), SC_EXPIRED);
    CHECK_OK(sc_compact(cache));
    CHECK_OK(sc_verify(cache, &(sc_verify_report){.size = sizeof(sc_verify_report)}));
    CHECK(holds(cache, "from the clock", "v"));
    sc_close(cache);
}

static void without_a_clock_the_systems_decides(void) {
    sc_cache *cache = NULL;
    CHECK_OK(sc_open("memory:", NULL, &cache));
    CHECK_OK(put(cache, "brief", "v", 1));
    CHECK_OK(put(cache, "long", "v", HOUR_MS));
    sleep_ms(2);
    CHECK_STATUS(read_status(cache, "brief"), SC_EXPIRED);
    CHECK(llabs((long long)info_of(cache, "long").created_at_ms / 1000 - time(NULL)) < 600);
    sc_close(cache);
}

int main(void) {
    RUN(what_is_not_a_path_never_becomes_a_file);
    RUN(each_memory_cache_is_its_own);
    RUN(a_bad_option_creates_nothing_and_releases_each_context_once);
    RUN(options_from_an_older_header_work);
    RUN(options_from_a_newer_header_work_unless_they_ask_for_more);
    RUN(other_structs_need_their_size_too);
    RUN(the_clock_may_call_back_in);
    RUN(without_a_clock_the_systems_decides);
    return test_result();
}
