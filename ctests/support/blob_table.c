#include "blob_table.h"
#include "support.h"

typedef struct row {
    struct row *next;
    size_t key_len, blob_len;
    /* The key, then the blob. */
    uint8_t bytes[];
} row;

/* The link that points at the key's row, or else the last one. */
static row **find(row **link, const void *key, size_t key_len) {
    while (*link && ((*link)->key_len != key_len || memcmp((*link)->bytes, key, key_len) != 0)) {
        link = &(*link)->next;
    }
    return link;
}

static void unlink_row(row **link) {
    row *gone = *link;
    *link = gone->next;
    free(gone);
}

static sc_status get(void *ctx, const uint8_t *key, size_t key_len, sc_reply *reply) {
    const row *found = *find(ctx, key, key_len);
    return found ? sc_reply_value(reply, found->bytes + key_len, found->blob_len) : SC_NOT_FOUND;
}

static sc_status del(void *ctx, const uint8_t *key, size_t key_len, sc_reply *reply) {
    (void)reply;
    row **link = find(ctx, key, key_len);
    if (!*link) {
        return SC_NOT_FOUND;
    }
    unlink_row(link);
    return SC_OK;
}

static sc_status set(void *ctx, const uint8_t *key, size_t key_len, const uint8_t *blob,
                     size_t blob_len, sc_reply *reply) {
    row **first = ctx;
    row *added = malloc(sizeof *added + key_len + blob_len);
    CHECK(added);
    del(ctx, key, key_len, reply);
    *added = (row){*first, key_len, blob_len};
    memcpy(added->bytes, key, key_len);
    memcpy(added->bytes + key_len, blob, blob_len);
    *first = added;
    return SC_OK;
}

static sc_status list(void *ctx, const uint8_t *prefix, size_t prefix_len, sc_reply *reply) {
    for (const row *at = *(row **)ctx; at; at = at->next) {
        if (at->key_len >= prefix_len && memcmp(at->bytes, prefix, prefix_len) == 0) {
            CHECK_OK(sc_reply_value(reply, at->bytes, at->key_len));
        }
    }
    return SC_OK;
}

static void release(void *ctx) {
    row **first = ctx;
    while (*first) {
        unlink_row(first);
    }
    free(ctx);
}

sc_storage new_blob_table(void) {
    void *first = calloc(1, sizeof(row *));
    CHECK(first);
    return (sc_storage){.size = sizeof(sc_storage),
                        .ctx = first,
                        .release = release,
                        .get = get,
                        .set = set,
                        .del = del,
                        .list = list};
}

sc_bytes stored_blob(const sc_storage *storage, const char *key) {
    const row *found = *find(storage->ctx, TEXT(key));
    return found ? (sc_bytes){found->bytes + found->key_len, found->blob_len} : (sc_bytes){0};
}
