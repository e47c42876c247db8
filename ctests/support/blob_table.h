/* A host's blob store. It has no lock of its own, so it relies on the library's. */

#ifndef SC_TEST_BLOB_TABLE_H
#define SC_TEST_BLOB_TABLE_H

#include <storagecache.h>

/* An empty store, which its `release` frees. Its `set` and `del` accept a NULL reply. */
sc_storage new_blob_table(void);

/* The blob under a text key; `data` is NULL if there is none. */
sc_bytes stored_blob(const sc_storage *storage, const char *key);

#endif
