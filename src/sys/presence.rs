//! Who has a file open, and who is still alive, as told by the kernel's byte-range locks.
//!
//! Locks that belong to an open file description end exactly when their last holder does, in any
//! PID namespace, and no stray `close` drops them.

use super::file::{self, checked};
use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

/// Held alone while opening.
const DOOR: u64 = 0;
/// Shared by everyone who has the file open.
const USERS: u64 = 1;
/// Tokens are random offsets from here to twice this.
const FIRST_TOKEN: u64 = 1 << 61;
const NO_DESCRIPTOR: RawFd = -1;

/// This process's locks on one file.
pub struct Presence(Arc<Inner>);

struct Inner {
    /// The mapped description, which children of a `fork` share.
    file: File,
    identity: Option<(u64, u64)>,
    /// A description that no other process has. A child gets a new one, if it may open the file.
    own: AtomicI32,
    /// 0 until this process first needs it.
    token: AtomicU64,
}

impl Presence {
    /// `path` must name `file`.
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        static WATCH_FORKS: Once = Once::new();
        // SAFETY: the handlers are sound at any time, and the library is never unloaded.
        WATCH_FORKS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child));
        });
        let mut registry = registry();
        let own = file::open(path, None)?;
        let identity = identity(file.as_raw_fd());
        if identity != self::identity(own.as_raw_fd()) {
            return Err(io::Error::other("the file was replaced while it was being opened"));
        }
        let own = AtomicI32::new(own.into_raw_fd());
        let inner = Arc::new(Inner { file, identity, own, token: AtomicU64::new(0) });
        registry.push(inner.clone());
        Ok(Self(inner))
    }

    pub fn file(&self) -> &File {
        &self.0.file
    }

    /// Starts opening, unless someone else is. Dropping the presence ends it too.
    pub fn try_enter_door(&self) -> io::Result<bool> {
        match lock(self.0.own.load(Relaxed), libc::F_OFD_SETLK, libc::F_WRLCK as _, DOOR) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
                Ok(false)
            }
            outcome => outcome.map(|_| true),
        }
    }

    /// Whether nobody else has the file open. Stays true for as long as the door is held.
    pub fn is_alone(&self) -> io::Result<bool> {
        Ok(!self.is_locked(USERS)?)
    }

    /// Becomes one of the file's users, and lets the next one open.
    pub fn join_and_leave_door(&self) -> io::Result<()> {
        lock(self.0.file.as_raw_fd(), libc::F_OFD_SETLK, libc::F_RDLCK as _, USERS)?;
        lock(self.0.own.load(Relaxed), libc::F_OFD_SETLK, libc::F_UNLCK as _, DOOR).map(drop)
    }

    /// A number that names this process, and that `is_alive` knows for as long as it lives.
    #[inline(always)]
    pub fn token(&self) -> io::Result<u64> {
        match self.0.token.load(Acquire) {
            token if token != 0 && self.0.own.load(Relaxed) != NO_DESCRIPTOR => Ok(token),
            token => self.claim(token),
        }
    }

    #[cold]
    fn claim(&self, known: u64) -> io::Result<u64> {
        let token = match known {
            0 => FIRST_TOKEN | (super::random()? % FIRST_TOKEN),
            _ => known,
        };
        match self.0.own.load(Relaxed) {
            // A child that may not open the file again uses a lock that belongs to the process.
            // Closing any descriptor of the file drops those, so it is taken anew each time.
            NO_DESCRIPTOR => {
                lock(self.0.file.as_raw_fd(), libc::F_SETLK, libc::F_WRLCK as _, token)
            }
            own => lock(own, libc::F_OFD_SETLK, libc::F_WRLCK as _, token),
        }?;
        Ok(self.0.token.compare_exchange(known, token, AcqRel, Acquire).err().unwrap_or(token))
    }

    pub fn is_alive(&self, token: u64) -> io::Result<bool> {
        let is_token = (FIRST_TOKEN..2 * FIRST_TOKEN).contains(&token);
        Ok(is_token && (token == self.0.token.load(Acquire) || self.is_locked(token)?))
    }

    fn is_locked(&self, byte: u64) -> io::Result<bool> {
        let found = lock(self.0.file.as_raw_fd(), libc::F_OFD_GETLK, libc::F_WRLCK as _, byte)?;
        Ok(found != libc::F_UNLCK as libc::c_short)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let mut registry = registry();
        registry.retain(|inner| !Arc::ptr_eq(inner, &self.0));
        registry.shrink_to_fit();
        self.0.close_own();
    }
}

impl Inner {
    fn close_own(&self) {
        let own = self.own.swap(NO_DESCRIPTOR, Relaxed);
        // A daemon may have closed every descriptor, and the number may be someone else's by now.
        if own != NO_DESCRIPTOR && identity(own) == self.identity {
            // SAFETY: the descriptor is ours, and was forgotten just above.
            unsafe { libc::close(own) };
        }
    }

    /// Left shared, the parent's description would keep a dead parent looking alive.
    fn replace_own(&self) {
        self.token.store(0, Relaxed);
        self.close_own();
        let mut path = [0u8; 1024];
        if identity(self.file.as_raw_fd()) == self.identity && current_path(&self.file, &mut path) {
            // SAFETY: `path` ends in NUL, and `opened` is closed once.
            unsafe {
                let opened = libc::open(path.as_ptr().cast(), libc::O_RDWR | libc::O_CLOEXEC);
                if opened >= 0 {
                    if identity(opened) == self.identity {
                        let above_streams = libc::fcntl(opened, libc::F_DUPFD_CLOEXEC, 3);
                        self.own.store(above_streams, Relaxed);
                    }
                    libc::close(opened);
                }
            }
        }
    }
}

/// Allocates nothing, since it runs in a fork handler.
#[cfg(target_os = "linux")]
fn current_path(file: &File, mut path: &mut [u8]) -> bool {
    use io::Write;
    write!(path, "/proc/self/fd/{}", file.as_raw_fd()).is_ok()
}

#[cfg(target_os = "macos")]
fn current_path(file: &File, path: &mut [u8; libc::PATH_MAX as usize]) -> bool {
    // SAFETY: F_GETPATH writes at most PATH_MAX bytes.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETPATH, path.as_mut_ptr()) == 0 }
}

fn identity(descriptor: RawFd) -> Option<(u64, u64)> {
    // SAFETY: zero bytes are a valid `stat`, which the call may write.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(descriptor, &mut status) == 0).then_some((status.st_dev as _, status.st_ino))
    }
}

/// Runs a lock command on one byte, and gives the lock type that it leaves in the request.
fn lock(
    descriptor: RawFd,
    command: i32,
    kind: libc::c_short,
    byte: u64,
) -> io::Result<libc::c_short> {
    // SAFETY: zero bytes are a valid `flock`, which the call may read and write.
    unsafe {
        let mut request: libc::flock = std::mem::zeroed();
        (request.l_type, request.l_start, request.l_len) = (kind, byte as _, 1);
        checked("fcntl", || libc::fcntl(descriptor, command, &mut request))?;
        Ok(request.l_type)
    }
}

type Registry = MutexGuard<'static, Vec<Arc<Inner>>>;

fn registry() -> Registry {
    static REGISTRY: Mutex<Vec<Arc<Inner>>> = Mutex::new(Vec::new());
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    static HELD_ACROSS_FORK: RefCell<Option<Registry>> = const { RefCell::new(None) };
}

extern "C" fn before_fork() {
    let _ = HELD_ACROSS_FORK.try_with(|held| held.replace(Some(registry())));
}

extern "C" fn after_fork() {
    let _ = HELD_ACROSS_FORK.try_with(RefCell::take);
}

extern "C" fn in_child() {
    if let Ok(Some(registry)) = HELD_ACROSS_FORK.try_with(RefCell::take) {
        registry.iter().for_each(|inner| inner.replace_own());
    }
}
