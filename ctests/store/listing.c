/* sc_keys beside writers that grow and shrink the index. */

#include "../support/support.h"

enum { STEADY = 3000, TRANSIENT = 40000 };

typedef struct listing {
    sc_cache *cache;
    /* Runs at each visit, with the number of visits before it. May be NULL. */
    void (*meanwhile)(sc_cache *cache, long visit);
    long visits;
    int seen[STEADY];
} listing;

static int32_t count_visit(void *ctx, const uint8_t *key, size_t key_len) {
    listing *self = ctx;
    uint32_t number = 0;
    CHECK_EQ(key_len, 1 + sizeof number);
    memcpy(&number, key + 1, sizeof number);
    CHECK(key[0] == 's' && number < STEADY);
    self->seen[number]++;
    if (self->meanwhile) {
        self->meanwhile(self->cache, self->visits++);
    }
    return 0;
}

static void check_each_steady_key_is_visited_once(listing self) {
    CHECK_OK(sc_keys(self.cache, TEXT("s"), count_visit, &self));
    for (size_t i = 0; i < STEADY; i++) {
        CHECK_EQ(self.seen[i], 1);
    }
}

static void write_steady_keys(sc_cache *cache) {
    for (uint32_t number = 0; number < STEADY; number++) {
        uint8_t key[1 + sizeof number] = {'s'};
        memcpy(key + 1, &number, sizeof number);
        CHECK_OK(sc_write_ttl(cache, key, sizeof key, TEXT("v"), SC_TTL_NONE));
    }
}

static sc_cache *open_with_steady_keys(void) {
    sc_options options = test_options();
    options.ns = "n";
    sc_cache *cache = open_at("store.sc", &options);
    write_steady_keys(cache);
    return cache;
}

static void grow(sc_cache *cache) {
    for (long i = 0; i < TRANSIENT; i++) {
        CHECK_OK(put(cache, numbered("t", i), "v", SC_TTL_NONE));
    }
}

/* Also rewrites the steady keys, which stay live throughout. */
static void shrink(sc_cache *cache) {
    uint64_t bytes_before = stats_of(cache).bytes;
    for (long i = 0; i < TRANSIENT; i++) {
        CHECK_OK(sc_delete(cache, TEXT(numbered("t", i))));
    }
    write_steady_keys(cache);
    CHECK_OK(sc_compact(cache));
    /* The records alone are a thirteenth. More is left if the index has not shrunk. */
    CHECK(stats_of(cache).bytes < bytes_before / 8);
}

static void grow_and_shrink_in_turns(sc_cache *cache, long visit) {
    if (visit % 700 == 1) {
        grow(cache);
    } else if (visit % 700 == 151) {
        shrink(cache);
    }
}

static void the_visitor_itself_grows_and_shrinks_the_index(void) {
    sc_cache *cache = open_with_steady_keys();
    check_each_steady_key_is_visited_once(
        (listing){.cache = cache, .meanwhile = grow_and_shrink_in_turns});
    sc_close(cache);
}

static atomic_long *writer_done;

static void grow_and_shrink(void *cache) {
    for (int round = 0; round < 5; round++) {
        grow(cache);
        shrink(cache);
    }
    *writer_done = 1;
}

static void another_process_grows_and_shrinks_the_index(void) {
    sc_cache *cache = open_with_steady_keys();
    writer_done = shared_memory(sizeof *writer_done);
    pid_t writer = spawn(grow_and_shrink, cache);
    for (int round = 0; round < 5000 && !*writer_done; round++) {
        check_each_steady_key_is_visited_once((listing){.cache = cache});
    }
    CHECK(succeeded(writer));
    sc_close(cache);
}

int main(void) {
    RUN(the_visitor_itself_grows_and_shrinks_the_index);
    RUN(another_process_grows_and_shrinks_the_index);
    return test_result();
}
