/* Many keys in one call. */

#include "suite.h"

static void each_key_of_a_batch_has_its_own_outcome(void) {
    sc_cache *cache = open_empty();
    const sc_write writes[] = {{{TEXT("a")}, {TEXT("first")}, HOUR_MS},
                               {{TEXT("brief")}, {TEXT("v")}, BRIEF_MS},
                               {{NULL, 0}, {NULL, 0}, SC_TTL_NONE},
                               {{TEXT("a")}, {TEXT("last")}, SC_TTL_NONE}};
    const sc_bytes keys[] = {{TEXT("a")}, {TEXT("brief")}, {TEXT("no")}, {NULL, 0}, {TEXT("a")}};
    const sc_status read[] = {SC_OK, expired_status(), SC_NOT_FOUND, SC_OK, SC_OK};
    const sc_status deleted[] = {SC_OK, SC_NOT_FOUND, SC_NOT_FOUND, SC_OK, SC_NOT_FOUND};
    sc_status statuses[COUNT(keys)];
    sc_value values[COUNT(keys)];

    CHECK_OK(sc_write_many(cache, writes, COUNT(writes), statuses));
    pass_time(BRIEF_MS);
    CHECK_OK(sc_read_many(cache, keys, COUNT(keys), values, statuses));
    for (size_t i = 0; i < COUNT(keys); i++) {
        CHECK_STATUS(statuses[i], read[i]);
    }
    CHECK_OK(sc_delete_many(cache, keys, COUNT(keys), statuses));
    for (size_t i = 0; i < COUNT(keys); i++) {
        CHECK_STATUS(statuses[i], deleted[i]);
    }
    sc_close(cache);
    CHECK(consume(&values[4], TEXT("last")));
    CHECK(is_zeroed(&values[1]) && is_zeroed(&values[2]));
    CHECK(consume(&values[3], TEXT("")));
    CHECK(consume(&values[0], TEXT("last")));
}

static void a_bad_item_fails_alone(void) {
    sc_cache *cache = open_empty();
    uint8_t *long_key = patterned(MAX_KEY_LEN + 1, 1);
    const sc_bytes keys[] = {{TEXT("bad ttl")}, {long_key, MAX_KEY_LEN + 1}, {TEXT("good")}};
    const sc_write writes[] = {
        {keys[0], {TEXT("v")}, -1}, {keys[1], {TEXT("v")}, 0}, {keys[2], {TEXT("v")}, 0}};
    sc_status statuses[3];
    sc_value values[3];

    CHECK_STATUS(sc_write_many(cache, writes, 3, statuses), SC_INVALID_TTL);
    CHECK(statuses[0] == SC_INVALID_TTL && statuses[1] == SC_TOO_LARGE && statuses[2] == SC_OK);
    CHECK_STATUS(sc_read_many(cache, keys, 3, values, statuses), SC_TOO_LARGE);
    CHECK(statuses[0] == SC_NOT_FOUND && statuses[1] == SC_TOO_LARGE && statuses[2] == SC_OK);
    CHECK(is_zeroed(&values[1]) && consume(&values[2], TEXT("v")));
    CHECK_STATUS(sc_delete_many(cache, keys, 3, statuses), SC_TOO_LARGE);
    CHECK(statuses[0] == SC_NOT_FOUND && statuses[1] == SC_TOO_LARGE && statuses[2] == SC_OK);
    free(long_key);
    sc_close(cache);
}

static void a_batch_may_be_empty(void) {
    sc_cache *cache = open_empty();
    CHECK_OK(sc_write_many(cache, NULL, 0, NULL));
    CHECK_OK(sc_read_many(cache, NULL, 0, NULL, NULL));
    CHECK_OK(sc_delete_many(cache, NULL, 0, NULL));
    sc_close(cache);
}

static void a_long_batch_keeps_its_order(void) {
    enum { KEYS = 1500 };
    static uint32_t numbers[KEYS];
    static sc_bytes keys[KEYS];
    static sc_write writes[KEYS];
    static sc_value values[KEYS];
    static sc_status statuses[KEYS];
    sc_cache *cache = open_empty();
    uint8_t *bytes = patterned(2 * KEYS, 1);
    for (uint32_t i = 0; i < KEYS; i++) {
        numbers[i] = i;
        keys[i] = (sc_bytes){&numbers[i], sizeof numbers[i]};
        writes[i] = (sc_write){keys[i], {bytes + i, i}, HOUR_MS};
    }
    CHECK_OK(sc_write_many(cache, writes, KEYS, statuses));
    CHECK_OK(sc_delete_many(cache, keys, KEYS / 3, statuses));
    CHECK_OK(sc_read_many(cache, keys, KEYS, values, statuses));
    for (size_t i = 0; i < KEYS; i++) {
        CHECK_STATUS(statuses[i], i < KEYS / 3 ? SC_NOT_FOUND : SC_OK);
        CHECK(i < KEYS / 3 || consume(&values[i], bytes + i, i));
    }
    free(bytes);
    sc_close(cache);
}

void run_batch_tests(void) {
    RUN(each_key_of_a_batch_has_its_own_outcome);
    RUN(a_bad_item_fails_alone);
    RUN(a_batch_may_be_empty);
    RUN(a_long_batch_keeps_its_order);
}
