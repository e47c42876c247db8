package storagecache

// #include "shim.h"
import "C"

import "math"

// RawEntries are the embedded store's opaque bytes. They ignore namespaces and never expire, and
// neither eviction nor [Cache.Clear] removes them.
type RawEntries struct{ cache *Cache }

// RawEntries gives the store's raw key space.
func (c *Cache) RawEntries() RawEntries { return RawEntries{c} }

// Set stores a raw entry.
func (r RawEntries) Set(key string, value []byte) error {
	_, err := r.cache.write(C.SCGO_WRITE_RAW, key, value, NoExpiry)
	return err
}

// Get reads a raw entry.
func (r RawEntries) Get(key string) (value []byte, found bool, err error) {
	return r.cache.read(C.SCGO_READ_RAW, key)
}

// Delete deletes a raw entry, and says whether there was one.
func (r RawEntries) Delete(key string) (deleted bool, err error) {
	return r.cache.onKey(C.SCGO_DELETE_RAW, key)
}

// TypedEntries are the embedded store's entries that Rust reads with read_with_ttl. They ignore
// namespaces. Their TTL is in whole seconds, and 0 expires at once. To cache Go's own types, use
// [Typed] instead.
type TypedEntries struct{ cache *Cache }

// TypedEntries gives the store's typed key space.
func (c *Cache) TypedEntries() TypedEntries { return TypedEntries{c} }

// SetBytes stores a Vec<u8>.
func (t TypedEntries) SetBytes(key string, value []byte, ttlSeconds uint64) error {
	return t.write(C.SCGO_WRITE_BYTES, key, value, ttlSeconds)
}

// GetBytes reads a Vec<u8>.
func (t TypedEntries) GetBytes(key string) (value []byte, found bool, err error) {
	return t.cache.read(C.SCGO_READ_BYTES, key)
}

// SetOptionalBytes stores an Option<Vec<u8>>, where nil is None.
func (t TypedEntries) SetOptionalBytes(key string, value []byte, ttlSeconds uint64) error {
	return t.write(C.SCGO_WRITE_OPTIONAL, key, value, ttlSeconds)
}

// GetOptionalBytes reads an Option<Vec<u8>>. A cached None is found, and nil.
func (t TypedEntries) GetOptionalBytes(key string) (value []byte, found bool, err error) {
	return t.cache.read(C.SCGO_READ_OPTIONAL, key)
}

// SetString stores a String, which must be UTF-8.
func (t TypedEntries) SetString(key, value string, ttlSeconds uint64) error {
	return t.write(C.SCGO_WRITE_STRING, key, []byte(value), ttlSeconds)
}

// GetString reads a String.
func (t TypedEntries) GetString(key string) (value string, found bool, err error) {
	bytes, found, err := t.cache.read(C.SCGO_READ_STRING, key)
	return string(bytes), found, err
}

// SetInt64 stores an i64.
func (t TypedEntries) SetInt64(key string, value int64, ttlSeconds uint64) error {
	_, err := t.cache.ask(func(handle *C.sc_cache) C.scgo_result {
		return C.scgo_write_i64(handle, stringData(key), C.size_t(len(key)), C.int64_t(value), C.uint64_t(ttlSeconds))
	})
	return err
}

// GetInt64 reads an i64.
func (t TypedEntries) GetInt64(key string) (value int64, found bool, err error) {
	return t.cache.askNumber(func(handle *C.sc_cache) C.scgo_result {
		return C.scgo_read_i64(handle, stringData(key), C.size_t(len(key)))
	})
}

// SetFloat64 stores an f64.
func (t TypedEntries) SetFloat64(key string, value float64, ttlSeconds uint64) error {
	_, err := t.cache.ask(func(handle *C.sc_cache) C.scgo_result {
		return C.scgo_write_f64(handle, stringData(key), C.size_t(len(key)), C.double(value), C.uint64_t(ttlSeconds))
	})
	return err
}

// GetFloat64 reads an f64.
func (t TypedEntries) GetFloat64(key string) (value float64, found bool, err error) {
	bits, found, err := t.cache.askNumber(func(handle *C.sc_cache) C.scgo_result {
		return C.scgo_read_f64(handle, stringData(key), C.size_t(len(key)))
	})
	return math.Float64frombits(uint64(bits)), found, err
}

// Delete deletes a typed entry, and says whether a live one went.
func (t TypedEntries) Delete(key string) (deleted bool, err error) {
	return t.cache.onKey(C.SCGO_DELETE_TYPED, key)
}

func (t TypedEntries) write(op C.scgo_typed_write_op, key string, value []byte, ttlSeconds uint64) error {
	_, err := t.cache.ask(func(handle *C.sc_cache) C.scgo_result {
		return C.scgo_typed_write(handle, op, stringData(key), C.size_t(len(key)),
			sliceData(value), C.size_t(len(value)), C.uint64_t(ttlSeconds))
	})
	return err
}
