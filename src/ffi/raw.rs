//! Raw entries.

use super::boundary::{bytes, with_key};
use super::handle::sc_cache;
use super::status::{SC_OK, found_status, sc_status};
use super::value::{hand_over, sc_value};
use std::ffi::c_void;

/// Stores a raw entry: opaque bytes that ignore namespaces, never expire, and that neither
/// eviction nor `sc_clear` removes. It never meets a cache or typed entry with the same key.
///
/// Errors: SC_TOO_LARGE, SC_FULL, SC_UNSUPPORTED (not the embedded store), back-end errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sc_raw_write(
    cache: *mut sc_cache,
    key: *const c_void,
    key_len: usize,
    value: *const c_void,
    value_len: usize,
) -> sc_status {
    // SAFETY: the caller's pointers are as the header describes.
    unsafe {
        with_key(cache, key, key_len, |cache, key| {
            cache.store()?.write(key, bytes(value, value_len, "value")?).map(|()| SC_OK)
        })
    }
}

/// Reads a raw entry, which the caller releases, else returns SC_NOT_FOUND and zeroes `*out`.
///
/// Errors: SC_ENTRY_CORRUPT, SC_FULL (memory), SC_UNSUPPORTED, back-end errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sc_raw_read(
    cache: *mut sc_cache,
    key: *const c_void,
    key_len: usize,
    out: *mut sc_value,
) -> sc_status {
    // SAFETY: the caller's pointers are as the header describes.
    unsafe {
        hand_over(cache, key, key_len, out, |cache, key| Ok(cache.store()?.read(key)?.into()))
    }
}

/// Deletes a raw entry: SC_OK if there was one, else SC_NOT_FOUND.
///
/// Errors: SC_UNSUPPORTED, back-end errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sc_raw_delete(
    cache: *mut sc_cache,
    key: *const c_void,
    key_len: usize,
) -> sc_status {
    // SAFETY: the caller's pointers are as the header describes.
    unsafe {
        with_key(cache, key, key_len, |cache, key| cache.store()?.delete(key).map(found_status))
    }
}
