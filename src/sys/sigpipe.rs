//! Keeping a host's Redis client from killing the process by writing to a closed socket.

/// Runs `call` with SIGPIPE blocked on this thread, and discards the one it may raise. Handlers
/// are left alone, and so is a thread that blocks the signal itself.
#[cfg(target_os = "linux")]
pub fn suppressed<T>(call: impl FnOnce() -> T) -> T {
    use std::{mem, ptr};
    // SAFETY: zero bytes are a valid signal set, and every pointer is to a local or may be NULL.
    unsafe {
        let (mut pipe, mut before): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
        libc::sigaddset(&mut pipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut before);
        let outcome = call();
        if libc::sigismember(&before, libc::SIGPIPE) == 0 {
            libc::sigtimedwait(&pipe, ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &pipe, ptr::null_mut());
        }
        outcome
    }
}

/// macOS sends the signal to the whole process, so only `SO_NOSIGPIPE` on the socket helps.
#[cfg(not(target_os = "linux"))]
pub fn suppressed<T>(call: impl FnOnce() -> T) -> T {
    call()
}
