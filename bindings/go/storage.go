package storagecache

// #include "shim.h"
import "C"

// Storage is a blob store of your own to run a cache over. Its methods must be safe for concurrent
// use, and must not use the cache that called them.
//
// An error of theirs comes back as [ErrCommandFailed], or as the [Code] that it wraps, and
// errors.Is finds the original as well.
type Storage interface {
	// Get returns the key's blob, and whether there is one.
	Get(key string) (blob []byte, found bool, err error)
	// Set stores the blob in one step, and may keep it.
	Set(key string, blob []byte) error
	// Delete removes the key, if it is there.
	Delete(key string) error
	// List returns the keys that start with prefix.
	List(prefix string) ([]string, error)
}

// OpenStorage opens a cache over storage. options may be nil. Add, Replace, Touch, Take, Incr and
// Wrap need atomicity that a Storage cannot give, and fail with [ErrUnsupported].
func OpenStorage(storage Storage, options *Options) (*Cache, error) {
	if storage == nil {
		return nil, invalidArgument("the storage is nil")
	}
	return open("", storage, options)
}

func serve(storage Storage, call *C.scgo_callback, key string, blob []byte) (C.sc_status, error) {
	switch call.kind {
	case C.SCGO_STORAGE_SET:
		return C.SC_OK, storage.Set(key, clone(blob))
	case C.SCGO_STORAGE_DELETE:
		return C.SC_OK, storage.Delete(key)
	case C.SCGO_STORAGE_GET:
		stored, found, err := storage.Get(key)
		if err != nil || !found {
			return C.SC_NOT_FOUND, err
		}
		return replyValue(call.reply, stored), nil
	}
	keys, err := storage.List(key)
	for _, key := range keys {
		if status := replyValue(call.reply, []byte(key)); status != C.SC_OK {
			return status, err
		}
	}
	return C.SC_OK, err
}
