//! Get or compute.

use super::boundary::{Growable, choice, read_struct, required};
use super::handle::sc_cache;
use super::options::duration;
use super::reply::sc_reply;
use super::status::sc_status;
use super::value::{hand_over, sc_value};
use crate::cache::WrapOptions;
use crate::error::fail;
use crate::outcome::Lookup;
use crate::ttl::Ttl;
use std::ffi::c_void;
use std::time::Duration;

/// How `sc_wrap` serves stale values and waits. Zero in a field means its default.
#[repr(C)]
pub struct sc_wrap_options {
    /// sizeof(sc_wrap_options)
    pub size: usize,
    /// The entry is stored for its TTL plus this window. Once no more than the window remains, one
    /// caller refreshes it while the rest get the stale value, as does that caller if it fails.
    pub stale_ms: u64,
    /// How long a loader may run before another caller may take over. 0: 30 seconds.
    pub lease_ms: u64,
    /// How long to wait for another caller's loader. 0: until it ends or loses its lease.
    pub wait_ms: u64,
    /// Asked while waiting, with the loader's `ctx`; non-zero ends the wait. May be NULL.
    pub cancelled: Option<unsafe extern "C" fn(ctx: *mut c_void) -> i32>,
    /// 1: run the loader even if the entry is fresh.
    pub force: u32,
    /// Zero.
    pub reserved: u32,
}

// SAFETY: it starts with its size, and every field may be zero.
unsafe impl Growable for sc_wrap_options {
    const NAME: &str = "sc_wrap_options";
}

/// Reads a value, or computes it with `load` and stores it for `ttl_ms`. The caller releases
/// `*out`, which any outcome but SC_OK leaves zeroed. `options` may be NULL.
///
/// Of all threads and processes that miss at once, one loads and the rest wait for its result.
/// `load` runs on the calling thread, and `ctx` is not kept after this call. It passes the value to
/// `sc_reply_value` and returns SC_OK, or returns an error status, which is passed on and not
/// cached. A write, delete or clear during the load wins: the caller gets the loaded value, but it
/// is not stored.
///
/// Errors: the loader's, SC_TIMEOUT, SC_CANCELLED, SC_UNSUPPORTED, and those of `sc_read_ttl` and
/// `sc_write_ttl`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sc_wrap(
    cache: *mut sc_cache,
    key: *const c_void,
    key_len: usize,
    ttl_ms: i64,
    options: *const sc_wrap_options,
    load: Option<unsafe extern "C" fn(ctx: *mut c_void, reply: *mut sc_reply) -> sc_status>,
    ctx: *mut c_void,
    out: *mut sc_value,
) -> sc_status {
    // SAFETY: the caller's pointers and callbacks are as the header describes.
    unsafe {
        hand_over(cache, key, key_len, out, |cache, key| {
            let (given, load) = (read_struct(options)?, required(load, "load")?);
            let cancelled = || given.cancelled.is_some_and(|cancelled| cancelled(ctx) != 0);
            let options = WrapOptions {
                ttl: Ttl::from_millis(ttl_ms),
                stale: Duration::from_millis(given.stale_ms),
                lease: duration(given.lease_ms).unwrap_or(WrapOptions::default().lease),
                wait: duration(given.wait_ms),
                force: choice(given.force, &[false, true], "force")?,
                cancelled: Some(&cancelled),
            };
            let value = cache.wrap(key, &options, || {
                let loaded = sc_reply::collect_one("loader", |reply| load(ctx, reply))?;
                loaded.map_or_else(|| fail!(CommandFailed, "the loader found no value"), Ok)
            });
            value.map(Lookup::Hit)
        })
    }
}
