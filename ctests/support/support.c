#define _GNU_SOURCE
#include "support.h"

#include <ftw.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif
#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#endif

/* A hang becomes a failure. Long enough for Valgrind on a busy machine. */
enum { DEADLINE_SECONDS = 600, MAX_PARALLEL = 64 };

_Atomic uint64_t now_ms = START_MS;
static int failures;

static pid_t fork_bound_child(void) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(DEADLINE_SECONDS);
#ifdef __linux__
        prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    }
    return child;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void run_test(const char *name, void (*test)(void)) {
    const char *filter = getenv("SC_TEST_FILTER");
    if (filter && !strstr(name, filter)) {
        return;
    }
    const char *parent = getenv("TMPDIR");
    char directory[4096];
    snprintf(directory, sizeof directory, "%s/storagecache-XXXXXX", parent ? parent : "/tmp");
    CHECK(mkdtemp(directory));
    pid_t child = fork_bound_child();
    if (child == 0) {
        CHECK_EQ(chdir(directory), 0);
        test();
        /* `exit`, so that a leak checker has its say. */
        exit(EXIT_SUCCESS);
    }
    bool passed = succeeded(child);
    failures += !passed;
    printf("%s %s\n", passed ? "ok    " : "FAILED", name);
    CHECK_EQ(nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

int test_result(void) {
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static uint64_t test_clock(void *ctx) {
    (void)ctx;
    return now_ms;
}

sc_options test_options(void) {
    return (sc_options){.size = sizeof(sc_options), .clock = test_clock};
}

sc_cache *open_at(const char *location, const sc_options *options) {
    sc_options defaults = test_options();
    sc_cache *cache = NULL;
    CHECK_OK(sc_open(location, options ? options : &defaults, &cache));
    return cache;
}

sc_cache *in_namespace(sc_cache *cache, const char *ns) {
    sc_cache *handle = NULL;
    CHECK_OK(sc_namespace(cache, ns, &handle));
    return handle;
}

sc_cache_stats stats_of(sc_cache *cache) {
    sc_cache_stats stats = {.size = sizeof stats};
    CHECK_OK(sc_stats(cache, &stats));
    return stats;
}

sc_entry_info info_of(sc_cache *cache, const char *key) {
    sc_entry_info info = {.size = sizeof info};
    CHECK_OK(sc_info(cache, TEXT(key), &info));
    return info;
}

sc_status put(sc_cache *cache, const char *key, const char *value, int64_t ttl_ms) {
    return sc_write_ttl(cache, TEXT(key), TEXT(value), ttl_ms);
}

sc_status read_status(sc_cache *cache, const char *key) {
    sc_value value = garbage_value();
    sc_status status = sc_read_ttl(cache, TEXT(key), &value);
    CHECK(status == SC_OK || is_zeroed(&value));
    sc_value_release(&value);
    return status;
}

bool holds(sc_cache *cache, const char *key, const char *expected) {
    return holds_bytes(cache, TEXT(key), TEXT(expected));
}

bool holds_bytes(sc_cache *cache, const void *key, size_t key_len, const void *expected,
                 size_t len) {
    sc_value value;
    sc_status status = sc_read_ttl(cache, key, key_len, &value);
    if (status != SC_OK) {
        fprintf(stderr, "the read gave %s (%s)\n", sc_status_name(status), sc_last_error());
        return false;
    }
    return consume(&value, expected, len);
}

bool consume(sc_value *value, const void *expected, size_t len) {
    bool equal = value->data && value->len == len && memcmp(value->data, expected, len) == 0;
    sc_value_release(value);
    return equal;
}

bool is_zeroed(const sc_value *value) {
    return !value->data && !value->len && !value->owner;
}

sc_value garbage_value(void) {
    sc_value value;
    memset(&value, 0xA5, sizeof value);
    return value;
}

bool last_error_has(const char *part) {
    bool found = strstr(sc_last_error(), part) != NULL;
    if (!found) {
        fprintf(stderr, "the last error is: %s\n", sc_last_error());
    }
    return found;
}

const char *numbered(const char *prefix, long number) {
    static _Thread_local char texts[4][64];
    static _Thread_local size_t next;
    char *text = texts[next++ % COUNT(texts)];
    snprintf(text, sizeof texts[0], "%s%ld", prefix, number);
    return text;
}

uint8_t *patterned(size_t len, uint32_t seed) {
    uint8_t *bytes = malloc(len + 1);
    CHECK(bytes);
    for (size_t i = 0; i < len; i++) {
        seed = seed * 1664525U + 1013904223U;
        bytes[i] = (uint8_t)(seed >> 24U);
    }
    return bytes;
}

void count_call(void *ctx) {
    ++*(int *)ctx;
}

uint8_t *read_file(const char *path, size_t *len) {
    FILE *file = fopen(path, "rb");
    CHECK(file && fseek(file, 0, SEEK_END) == 0);
    *len = (size_t)ftell(file);
    uint8_t *bytes = malloc(*len + 1);
    CHECK(bytes && fseek(file, 0, SEEK_SET) == 0 && fread(bytes, 1, *len, file) == *len);
    fclose(file);
    return bytes;
}

void write_file(const char *path, const void *bytes, size_t len) {
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(bytes, 1, len, file) == len && fclose(file) == 0);
}

long find_in_file(const char *path, const void *bytes, size_t len) {
    size_t file_len = 0;
    uint8_t *contents = read_file(path, &file_len);
    const uint8_t *found = memmem(contents, file_len, bytes, len);
    long offset = found ? found - contents : -1;
    free(contents);
    return offset;
}

void *shared_memory(size_t len) {
    void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

pid_t spawn(void (*body)(void *ctx), void *ctx) {
    pid_t child = fork_bound_child();
    if (child == 0) {
#ifdef VALGRIND_CLO_CHANGE
        /* It exits with its parent's handles open, whose whole caps a leak check would scan. */
        VALGRIND_CLO_CHANGE("--leak-check=no");
#endif
        body(ctx);
        _Exit(EXIT_SUCCESS);
    }
    return child;
}

bool succeeded(pid_t child) {
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status)) {
        fprintf(stderr, "a child died of signal %d\n", WTERMSIG(status));
    }
    return status == 0;
}

void kill_child(pid_t child) {
    int status = 0;
    CHECK_EQ(kill(child, SIGKILL), 0);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

void in_processes(int count, void (*body)(void *ctx), void *ctx) {
    pid_t children[MAX_PARALLEL];
    CHECK(count <= MAX_PARALLEL);
    for (int i = 0; i < count; i++) {
        children[i] = spawn(body, ctx);
    }
    for (int i = 0; i < count; i++) {
        CHECK(succeeded(children[i]));
    }
}

typedef struct job {
    void (*body)(void *ctx);
    void *ctx;
} job;

static void *run_job(void *argument) {
    const job *work = argument;
    work->body(work->ctx);
    return NULL;
}

void in_threads(int count, void (*body)(void *ctx), void *ctx) {
    pthread_t threads[MAX_PARALLEL];
    job work = {body, ctx};
    CHECK(count <= MAX_PARALLEL);
    for (int i = 0; i < count; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, run_job, &work), 0);
    }
    for (int i = 0; i < count; i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
}

void sleep_ms(long millis) {
    struct timespec left = {millis / 1000, millis % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0) {
    }
}

void await_at_least(atomic_long *counter, long value) {
    while (*counter < value) {
        sleep_ms(1);
    }
}
