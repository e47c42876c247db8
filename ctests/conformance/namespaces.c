/* Namespaces and clearing. */

#include "suite.h"

static void namespaces_stay_apart_whatever_their_names(void) {
    const char *names[] = {"*",   "a*", "a?",  "[a]",   "\\a", "a",  "ab",   "a:",
                           "a:b", "A",  "{a}", "a%3Ab", "%",   "a ", "\xFF", "a\r\n"};
    sc_cache *cache = open_empty();
    sc_cache *handles[COUNT(names)];
    for (size_t i = 0; i < COUNT(names); i++) {
        handles[i] = in_namespace(cache, names[i]);
        CHECK_OK(put(handles[i], "c", names[i], SC_TTL_NONE));
        CHECK_OK(put(handles[i], "b:c", names[i], SC_TTL_NONE));
    }
    for (size_t cleared = 0; cleared < COUNT(names); cleared++) {
        for (size_t i = cleared; i < COUNT(names); i++) {
            CHECK(holds(handles[i], "c", names[i]));
            CHECK(holds(handles[i], "b:c", names[i]));
        }
        CHECK_OK(sc_clear_ns(cache, names[cleared]));
        CHECK_STATUS(read_status(handles[cleared], "c"), SC_NOT_FOUND);
        CHECK_STATUS(read_status(handles[cleared], "b:c"), SC_NOT_FOUND);
        sc_close(handles[cleared]);
    }
    sc_close(cache);
}

static void names_are_flat(void) {
    sc_cache *cache = open_empty();
    sc_cache *other = in_namespace(cache, "other");
    sc_cache *back = in_namespace(other, "test");
    sc_cache *null_name = in_namespace(cache, NULL);
    sc_cache *empty_name = in_namespace(other, "");
    CHECK_OK(put(cache, "k", "named", SC_TTL_NONE));
    CHECK_OK(put(null_name, "k", "unnamed", SC_TTL_NONE));
    CHECK(holds(back, "k", "named"));
    CHECK(holds(empty_name, "k", "unnamed"));
    CHECK_STATUS(read_status(other, "k"), SC_NOT_FOUND);
    sc_close(cache);
    sc_close(other);
    sc_close(back);
    sc_close(null_name);
    sc_close(empty_name);
}

static void a_cleared_namespace_is_empty_for_every_handle_and_usable(void) {
    enum { KEYS = 2500 };
    sc_cache *cache = open_empty();
    sc_cache *twin = in_namespace(cache, "test");
    CHECK_OK(sc_clear(cache));
    for (long i = 0; i < KEYS; i++) {
        CHECK_OK(put(twin, numbered("k", i), "old", i % 2 ? HOUR_MS : SC_TTL_NONE));
    }
    CHECK_OK(sc_clear(cache));
    CHECK_OK(put(twin, "k0", "new", SC_TTL_NONE));
    CHECK(holds(cache, "k0", "new"));
    for (long i = 1; i < KEYS; i++) {
        CHECK_STATUS(read_status(twin, numbered("k", i)), SC_NOT_FOUND);
    }
    CHECK_STATUS(sc_delete(twin, TEXT("k1")), SC_NOT_FOUND);
    sc_close(twin);
    sc_close(cache);
}

static void a_clear_without_a_namespace_takes_everything_or_nothing(void) {
    sc_cache *cache = open_empty();
    sc_cache *root = in_namespace(cache, NULL);
    CHECK_OK(put(cache, "k", "v", SC_TTL_NONE));
    CHECK_OK(put(root, "k", "v", SC_TTL_NONE));
    CHECK_STATUS(sc_clear(root), can.clears_everything ? SC_OK : SC_COMMAND_FAILED);
    CHECK_STATUS(read_status(cache, "k"), can.clears_everything ? SC_NOT_FOUND : SC_OK);
    CHECK_STATUS(read_status(root, "k"), can.clears_everything ? SC_NOT_FOUND : SC_OK);
    sc_close(root);
    sc_close(cache);
}

static void a_name_to_clear_has_from_1_to_255_bytes(void) {
    sc_cache *cache = open_empty();
    char name[257] = {0};
    memset(name, ':', 255);
    sc_cache *longest = in_namespace(cache, name);
    CHECK_OK(put(longest, "k", "v", SC_TTL_NONE));
    CHECK_STATUS(sc_clear_ns(longest, NULL), SC_INVALID_ARGUMENT);
    CHECK_STATUS(sc_clear_ns(longest, ""), SC_INVALID_ARGUMENT);

    name[255] = ':';
    sc_cache *refused = cache;
    CHECK_STATUS(sc_namespace(cache, name, &refused), SC_TOO_LARGE);
    CHECK(!refused);
    CHECK_STATUS(sc_clear_ns(cache, name), SC_TOO_LARGE);
    CHECK(holds(longest, "k", "v"));

    name[255] = '\0';
    CHECK_OK(sc_clear_ns(cache, name));
    CHECK_STATUS(read_status(longest, "k"), SC_NOT_FOUND);
    sc_close(longest);
    sc_close(cache);
}

void run_namespace_tests(void) {
    RUN(namespaces_stay_apart_whatever_their_names);
    RUN(names_are_flat);
    RUN(a_cleared_namespace_is_empty_for_every_handle_and_usable);
    RUN(a_clear_without_a_namespace_takes_everything_or_nothing);
    RUN(a_name_to_clear_has_from_1_to_255_bytes);
}
