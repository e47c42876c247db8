/* A hit, an expiry, a namespace clear, and a second process on the same store. */

#include <stdio.h>
#include <stdlib.h>
#include <storagecache.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static sc_status check(sc_status status) {
    if (status < 0) {
        fprintf(stderr, "%s: %s\n", sc_status_name(status), sc_last_error());
        exit(EXIT_FAILURE);
    }
    return status;
}

static void put(sc_cache *cache, const char *key, const char *value, int64_t ttl_ms) {
    check(sc_write_ttl(cache, key, strlen(key), value, strlen(value), ttl_ms));
    printf("  write %s = %s, for %lld ms\n", key, value, (long long)ttl_ms);
}

static void get(sc_cache *cache, const char *key) {
    sc_value value;
    sc_status status = check(sc_read_ttl(cache, key, strlen(key), &value));
    if (status > 0) {
        printf("  read  %s: miss (%s)\n", key, sc_status_name(status));
    } else {
        printf("  read  %s: %.*s\n", key, (int)value.len, (const char *)value.data);
    }
    sc_value_release(&value);
}

static sc_cache *open_users(const char *path) {
    sc_options options = {.size = sizeof options, .ns = "users"};
    sc_cache *users = NULL;
    check(sc_open(path, &options, &users));
    return users;
}

static void run_second_process(const char *path) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        /* The inherited handles would work too. This opens the store as any program would. */
        sc_cache *users = open_users(path);
        get(users, "alice");
        put(users, "bob", "guest", 600000);
        sc_close(users);
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
        fputs("the second process failed\n", stderr);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    const char *path = argc > 1 ? argv[1] : "demo.sc";
    sc_cache *users = open_users(path);
    sc_cache *pages = NULL;
    check(sc_namespace(users, "pages", &pages));

    puts("A hit");
    put(users, "alice", "admin", 600000);
    get(users, "alice");

    puts("An expiry");
    put(users, "code", "493817", 100);
    puts("  sleep 150 ms");
    nanosleep(&(struct timespec){.tv_nsec = 150000000}, NULL);
    get(users, "code");

    puts("A namespace clear");
    put(pages, "/home", "<h1>Home</h1>", 600000);
    check(sc_clear_ns(users, "pages"));
    puts("  clear the namespace \"pages\"");
    get(pages, "/home");
    get(users, "alice");

    puts("A second process");
    run_second_process(path);
    puts("The first process again");
    get(users, "bob");

    sc_close(pages);
    sc_close(users);
    return EXIT_SUCCESS;
}
