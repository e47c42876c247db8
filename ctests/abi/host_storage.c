/* What is particular to a cache over the host's blob store. */

#include "../support/blob_table.h"
#include "../support/support.h"

static sc_cache *open_over(const sc_storage *storage) {
    sc_options options = test_options();
    options.ns = "n";
    sc_cache *cache = NULL;
    CHECK_OK(sc_open_storage(storage, &options, &cache));
    return cache;
}

static void plant(const sc_storage *storage, const char *key, const uint8_t *blob, size_t len) {
    CHECK_OK(storage->set(storage->ctx, (const uint8_t *)key, strlen(key), blob, len, NULL));
}

static void a_short_blob_is_corrupt_until_it_is_written_or_deleted(void) {
    const uint8_t zeros[SC_HEADER_SIZE] = {0};
    sc_storage storage = new_blob_table();
    sc_cache *cache = open_over(&storage);
    plant(&storage, "n:whole", zeros, SC_HEADER_SIZE);
    for (size_t len = 0; len < SC_HEADER_SIZE; len++) {
        plant(&storage, "n:a", zeros, len);
        plant(&storage, "n:b", zeros, len);
        CHECK_STATUS(read_status(cache, "a"), SC_ENTRY_CORRUPT);
        CHECK_STATUS(sc_has(cache, TEXT("a")), SC_ENTRY_CORRUPT);
        CHECK(holds(cache, "whole", ""));
        CHECK_OK(put(cache, "a", "healed", SC_TTL_NONE));
        CHECK(holds(cache, "a", "healed"));
        CHECK(sc_delete(cache, TEXT("b")) >= 0);
        CHECK_STATUS(read_status(cache, "b"), SC_NOT_FOUND);
    }
    sc_close(cache);
}

static void another_writers_blob_is_read_and_evicted_when_it_expires(void) {
    sc_storage storage = new_blob_table();
    sc_cache *cache = open_over(&storage);
    uint8_t blob[] = {[SC_HEADER_SIZE] = 'v'};
    CHECK_OK(sc_header_encode(&(sc_header){5, START_MS + 1, SC_FLAG_HAS_METADATA, 9}, blob));
    plant(&storage, "n:k", blob, sizeof blob);
    CHECK(holds(cache, "k", "v"));
    CHECK_EQ(info_of(cache, "k").flags, SC_FLAG_HAS_METADATA);
    now_ms += 1;
    CHECK_STATUS(read_status(cache, "k"), SC_EXPIRED);
    CHECK(!stored_blob(&storage, "n:k").data);
    sc_close(cache);
}

static void keys_are_spelled_with_their_namespace(void) {
    const char *spellings[][2] = {{"", "a:k"}, {"n", "n:a:k"}, {"%:{}*", "%25%3A%7B%7D*:a:k"}};
    sc_storage storage = new_blob_table();
    sc_cache *cache = open_over(&storage);
    for (size_t i = 0; i < COUNT(spellings); i++) {
        sc_cache *handle = in_namespace(cache, spellings[i][0]);
        CHECK_OK(put(handle, "a:k", "v", SC_TTL_NONE));
        CHECK(stored_blob(&storage, spellings[i][1]).data);
        sc_close(handle);
    }
    sc_close(cache);
}

static sc_status refuse(void *ctx, const uint8_t *key, size_t key_len, sc_reply *reply) {
    (void)ctx, (void)key, (void)key_len;
    CHECK_OK(sc_reply_error(reply, "the tape snapped"));
    return SC_TIMEOUT;
}

static sc_status refuse_set(void *ctx, const uint8_t *key, size_t key_len, const uint8_t *blob,
                            size_t blob_len, sc_reply *reply) {
    (void)blob, (void)blob_len;
    return refuse(ctx, key, key_len, reply);
}

static sc_storage broken_storage(int *releases) {
    return (sc_storage){.size = sizeof(sc_storage),
                        .ctx = releases,
                        .release = count_call,
                        .get = refuse,
                        .set = refuse_set,
                        .del = refuse,
                        .list = refuse};
}

static void the_hosts_failure_is_an_error_and_never_a_miss(void) {
    int releases = 0;
    sc_storage storage = broken_storage(&releases);
    sc_cache *cache = open_over(&storage);
    CHECK_STATUS(read_status(cache, "k"), SC_TIMEOUT);
    CHECK(last_error_has("the tape snapped"));
    CHECK_STATUS(put(cache, "k", "v", SC_TTL_NONE), SC_TIMEOUT);
    CHECK_STATUS(sc_has(cache, TEXT("k")), SC_TIMEOUT);
    CHECK_STATUS(sc_delete(cache, TEXT("k")), SC_TIMEOUT);
    CHECK_STATUS(sc_clear(cache), SC_TIMEOUT);
    CHECK_EQ(stats_of(cache).misses, 0);
    sc_close(cache);
}

static void the_context_is_released_once_however_the_open_ends(void) {
    int releases = 0;
    sc_storage storage = broken_storage(&releases);
    sc_cache *cache = open_over(&storage);
    sc_cache *derived = in_namespace(cache, "derived");
    sc_close(cache);
    CHECK_EQ(releases, 0);
    sc_close(derived);
    CHECK_EQ(releases, 1);

    sc_options options = {.size = sizeof options, .codec = 9};
    CHECK_STATUS(sc_open_storage(&storage, &options, &cache), SC_INVALID_ARGUMENT);
    CHECK_EQ(releases, 2);
    CHECK_STATUS(sc_open_storage(&storage, NULL, NULL), SC_INVALID_ARGUMENT);
    CHECK_EQ(releases, 3);
    storage.list = NULL;
    CHECK_STATUS(sc_open_storage(&storage, NULL, &cache), SC_INVALID_ARGUMENT);
    CHECK(last_error_has("list"));
    CHECK_EQ(releases, 4);
}

int main(void) {
    RUN(a_short_blob_is_corrupt_until_it_is_written_or_deleted);
    RUN(another_writers_blob_is_read_and_evicted_when_it_expires);
    RUN(keys_are_spelled_with_their_namespace);
    RUN(the_hosts_failure_is_an_error_and_never_a_miss);
    RUN(the_context_is_released_once_however_the_open_ends);
    return test_result();
}
