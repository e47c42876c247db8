//! The store's file: opening, allocating, syncing and identifying it.

use super::faults::{Point, reach};
use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Turns a system call's -1 into its error.
pub(super) fn checked<T: PartialOrd + Default>(
    name: &'static str,
    call: impl FnOnce() -> T,
) -> io::Result<T> {
    reach(Point::Call(name))?;
    let result = call();
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Opens for reading and writing, close-on-exec. With a mode, creates the file if it is absent.
pub fn open(path: &Path, create_mode: Option<u32>) -> io::Result<File> {
    reach(Point::Call("open"))?;
    let mut options = OpenOptions::new();
    options.read(true).write(true).custom_flags(libc::O_NOCTTY);
    let file = match (options.open(path), create_mode) {
        (Err(error), Some(mode)) if error.kind() == io::ErrorKind::NotFound => {
            let file = options.create(true).mode(mode).open(path)?;
            // The umask has had its say. If another user won the race, the mode is theirs to set.
            let _ = file.set_permissions(Permissions::from_mode(mode));
            file
        }
        (file, _) => file?,
    };
    // In a host that closed its standard streams, a stray `printf` must not land in the store.
    if file.as_raw_fd() <= libc::STDERR_FILENO { file.try_clone() } else { Ok(file) }
}

pub fn metadata(file: &File) -> io::Result<Metadata> {
    reach(Point::Call("fstat"))?;
    file.metadata()
}

/// Fills `buffer`, with zeros where the file has ended.
pub fn read_at(file: &File, buffer: &mut [u8], offset: usize) -> io::Result<()> {
    reach(Point::Call("pread"))?;
    let count = file.read_at(buffer, offset as u64)?;
    buffer[count..].fill(0);
    Ok(())
}

pub fn write_at(file: &File, bytes: &[u8], offset: usize) -> io::Result<()> {
    check_size_limit(offset + bytes.len())?;
    reach(Point::Call("pwrite"))?;
    file.write_all_at(bytes, offset as u64)
}

/// Allocates a range by writing zeros, at most `piece` bytes a call.
///
/// Unlike `fallocate`, this works on every file system and leaves the pages in the page cache, in
/// folios as large as the pieces, which makes the first store to each far cheaper.
pub fn write_zeros(file: &File, mut offset: usize, end: usize, piece: usize) -> io::Result<()> {
    static ZEROS: [u8; 16 << 10] = [0; 16 << 10];
    check_size_limit(end)?;
    while offset < end {
        let len = piece.min(end - offset);
        let slices: Vec<IoSlice<'_>> = (0..len)
            .step_by(ZEROS.len())
            .map(|start| IoSlice::new(&ZEROS[..ZEROS.len().min(len - start)]))
            .collect();
        // SAFETY: `IoSlice` has the layout of `iovec`, and the slices outlive the call.
        let written = checked("pwritev", || unsafe {
            libc::pwritev(file.as_raw_fd(), slices.as_ptr().cast(), slices.len() as _, offset as _)
        });
        match written {
            Ok(0) => return Err(io::ErrorKind::StorageFull.into()),
            Ok(count) => offset += count as usize,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Writing past the process's limit would raise SIGXFSZ, which kills the host.
fn check_size_limit(end: usize) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is writable.
    checked("getrlimit", || unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) })?;
    if end as u64 > limit.rlim_cur {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(())
}

/// Allocates the holes that a sparse copy has, since a store to one could raise SIGBUS.
#[cfg(target_os = "linux")]
pub fn fill_holes(file: &File, len: usize) -> io::Result<()> {
    // SAFETY: the call takes only integers.
    let filled =
        checked("fallocate", || unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, len as _) });
    ignore_unsupported(filled)
}

/// APFS copies on write, so no allocation made now would last.
#[cfg(target_os = "macos")]
pub fn fill_holes(_file: &File, _len: usize) -> io::Result<()> {
    Ok(())
}

/// Frees a range's blocks and keeps the length, so that a slow reader's load cannot fault.
pub fn punch_hole(file: &File, offset: usize, len: usize) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes only integers.
    let punched = checked("fallocate", || unsafe {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        libc::fallocate(file.as_raw_fd(), mode, offset as _, len as _)
    });
    #[cfg(target_os = "macos")]
    // SAFETY: the argument is the struct that F_PUNCHHOLE reads.
    let punched = checked("fcntl", || unsafe {
        let hole = libc::fpunchhole_t {
            fp_flags: 0,
            reserved: 0,
            fp_offset: offset as _,
            fp_length: len as _,
        };
        libc::fcntl(file.as_raw_fd(), libc::F_PUNCHHOLE, &hole)
    });
    ignore_unsupported(punched)
}

fn ignore_unsupported(outcome: io::Result<i32>) -> io::Result<()> {
    match outcome {
        Err(error) if error.raw_os_error() != Some(libc::ENOTSUP) => Err(error),
        _ => Ok(()),
    }
}

pub fn truncate(file: &File, len: usize) -> io::Result<()> {
    reach(Point::Call("ftruncate"))?;
    file.set_len(len as u64)
}

/// Writes the file's dirty pages and its length to the disk.
pub fn sync(file: &File) -> io::Result<()> {
    reach(Point::Call("fdatasync"))?;
    file.sync_data()
}

/// Makes a new file's name durable. A directory that cannot be read cannot be synced either.
pub fn sync_name(path: &Path) {
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let _ =
        File::open(directory.unwrap_or(Path::new("."))).and_then(|directory| directory.sync_all());
}

/// Text that differs after each boot, unless the system hides it.
#[cfg(target_os = "linux")]
pub fn boot_id() -> io::Result<[u8; 36]> {
    let mut id = [0; 36];
    File::open("/proc/sys/kernel/random/boot_id")?.read_exact_at(&mut id, 0)?;
    Ok(id)
}

/// Text that differs after each boot, unless the system hides it.
#[cfg(target_os = "macos")]
pub fn boot_id() -> io::Result<[u8; 37]> {
    let mut id = [0; 37];
    let (name, mut len) = (c"kern.bootsessionuuid", id.len());
    // SAFETY: `id` has room for `len` bytes.
    checked("sysctl", || unsafe {
        libc::sysctlbyname(name.as_ptr(), id.as_mut_ptr().cast(), &mut len, std::ptr::null_mut(), 0)
    })?;
    Ok(id)
}
