/* Memoises a slow call. Eight threads ask at once and it runs once; in a second run, not at all. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <storagecache.h>
#include <string.h>
#include <time.h>

enum { THREADS = 8, MINUTE_MS = 60 * 1000 };

static atomic_int slow_calls;

/* Stands for a request to another service. To fail, call sc_reply_error and return an error. */
static sc_status fetch_forecast(void *city, sc_reply *reply) {
    slow_calls++;
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    char forecast[128];
    snprintf(forecast, sizeof forecast, "%s: sunny", (const char *)city);
    return sc_reply_value(reply, forecast, strlen(forecast));
}

static void *print_forecast(void *cache) {
    char city[] = "Lisbon";
    /* Fresh for ten minutes. For an hour after that, one caller refreshes it and nobody waits. */
    sc_wrap_options options = {.size = sizeof options, .stale_ms = 60 * MINUTE_MS};
    sc_value value;
    if (sc_wrap(cache, city, strlen(city), 10 * MINUTE_MS, &options, fetch_forecast, city,
                &value) == SC_OK) {
        printf("%.*s\n", (int)value.len, (const char *)value.data);
    } else {
        fprintf(stderr, "%s\n", sc_last_error());
    }
    sc_value_release(&value);
    return NULL;
}

int main(int argc, char **argv) {
    sc_cache *cache = NULL;
    if (sc_open(argc > 1 ? argv[1] : "forecasts.sc", NULL, &cache) != SC_OK) {
        fprintf(stderr, "%s\n", sc_last_error());
        return EXIT_FAILURE;
    }
    pthread_t threads[THREADS];
    int started = 0;
    while (started < THREADS && !pthread_create(&threads[started], NULL, print_forecast, cache)) {
        started++;
    }
    for (int i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
    printf("callers: %d, slow calls: %d\n", started, slow_calls);
    sc_close(cache);
    return EXIT_SUCCESS;
}
