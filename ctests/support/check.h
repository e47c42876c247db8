/* Assertions for C and C++ tests. A failure says what and where, and ends the process. */

#ifndef SC_TEST_CHECK_H
#define SC_TEST_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <storagecache.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
#define CHECK_EQ(actual, expected)                                                                 \
    check_equal((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)
#define CHECK_STATUS(call, expected) check_status((call), (expected), #call, __FILE__, __LINE__)
#define CHECK_OK(call) check_status((call), SC_OK, #call, __FILE__, __LINE__)

__attribute__((noreturn)) static inline void check_failed(const char *what, const char *file,
                                                          int line) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    _Exit(EXIT_FAILURE);
}

static inline void check_equal(long long actual, long long expected, const char *what,
                               const char *file, int line) {
    if (actual != expected) {
        fprintf(stderr, "got %lld, expected %lld\n", actual, expected);
        check_failed(what, file, line);
    }
}

static inline void check_status(sc_status actual, sc_status expected, const char *what,
                                const char *file, int line) {
    if (actual != expected) {
        fprintf(stderr, "got %s, expected %s (last error: %s)\n", sc_status_name(actual),
                sc_status_name(expected), sc_last_error());
        check_failed(what, file, line);
    }
}

#endif
