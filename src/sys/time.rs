//! The system's wall clock.

#[cfg(target_os = "linux")]
const COARSE: libc::clockid_t = libc::CLOCK_REALTIME_COARSE;
#[cfg(not(target_os = "linux"))]
const COARSE: libc::clockid_t = libc::CLOCK_REALTIME;

/// Milliseconds since the Unix epoch.
#[inline]
pub fn now_ms() -> u64 {
    read(libc::CLOCK_REALTIME)
}

/// Like [`now_ms`], several times cheaper and up to a kernel tick behind.
#[inline]
pub fn coarse_now_ms() -> u64 {
    read(COARSE)
}

#[inline]
fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable, and with a valid clock the call cannot fail.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec.max(0) as u64 * 1000 + u64::from(time.tv_nsec as u32 / 1_000_000)
}
