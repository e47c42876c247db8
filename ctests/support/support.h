/* What the C tests share: a runner, a clock, processes, threads, and text keys and values. */

#ifndef SC_TEST_SUPPORT_H
#define SC_TEST_SUPPORT_H

#include "check.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define HOUR_MS 3600000
#define MAX_KEY_LEN 65535
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* A string as the pointer and the length that the ABI takes. */
#define TEXT(string) (string), strlen(string)

/* Runs a test in a process and an empty working directory of its own. If SC_TEST_FILTER is set,
 * only tests whose names contain it run. */
#define RUN(test) run_test(#test, test)
void run_test(const char *name, void (*test)(void));
/* What `main` returns. */
int test_result(void);

#define START_MS 1700000000000ULL
/* The time on the clock of `test_options`. It starts at START_MS. */
extern _Atomic uint64_t now_ms;
/* Default options, but for that clock. */
sc_options test_options(void);
sc_cache *open_at(const char *location, const sc_options *options);
sc_cache *in_namespace(sc_cache *cache, const char *ns);
sc_cache_stats stats_of(sc_cache *cache);
sc_entry_info info_of(sc_cache *cache, const char *key);

sc_status put(sc_cache *cache, const char *key, const char *value, int64_t ttl_ms);
sc_status read_status(sc_cache *cache, const char *key);
bool holds(sc_cache *cache, const char *key, const char *expected);
bool holds_bytes(sc_cache *cache, const void *key, size_t key_len, const void *expected,
                 size_t len);
/* Compares, and releases the value. */
bool consume(sc_value *value, const void *expected, size_t len);
bool is_zeroed(const sc_value *value);
/* A value that nothing owns, to see that a call zeroes its output. */
sc_value garbage_value(void);
bool last_error_has(const char *part);

/* `prefix` and `number`, valid until this thread's fourth next call. */
const char *numbered(const char *prefix, long number);
/* Bytes that depend on `seed` and on their position. The caller frees them. */
uint8_t *patterned(size_t len, uint32_t seed);
/* Counts calls in the int at `ctx`: a release callback. */
void count_call(void *ctx);

/* A whole file. The caller frees it. */
uint8_t *read_file(const char *path, size_t *len);
void write_file(const char *path, const void *bytes, size_t len);
/* Where the bytes first stand in the file, or -1. */
long find_in_file(const char *path, const void *bytes, size_t len);

/* Zeroed memory that the children of later forks share. */
void *shared_memory(size_t len);
/* Runs `body` in a child process, which dies with its parent. */
pid_t spawn(void (*body)(void *ctx), void *ctx);
bool succeeded(pid_t child);
/* Kills the child, which must still be running, and waits for it. */
void kill_child(pid_t child);
/* Run `body` that many times at once, and wait for all. */
void in_processes(int count, void (*body)(void *ctx), void *ctx);
void in_threads(int count, void (*body)(void *ctx), void *ctx);
void sleep_ms(long millis);
void await_at_least(atomic_long *counter, long value);

#endif
