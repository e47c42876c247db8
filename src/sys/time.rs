//! The system's wall clock.

/// Milliseconds since the Unix epoch.
#[inline]
pub fn now_ms() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable, and with a valid clock the call cannot fail.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME, &mut time) };
    time.tv_sec.max(0) as u64 * 1000 + u64::from(time.tv_nsec as u32 / 1_000_000)
}

/// Like [`now_ms`], many times cheaper and up to a second and a kernel tick behind.
#[inline]
pub fn coarse_now_ms() -> u64 {
    // SAFETY: it accepts NULL.
    unsafe { libc::time(std::ptr::null_mut()) }.max(0) as u64 * 1000
}
