//! Whether a file's derived data can be trusted: the stamp of boot and file, and the checksum that
//! a close leaves.

use super::DataStore;
use super::hash;
use super::layout::SEGMENT;
use super::layout::control::{self, BOOT, DAMAGED, FILE, LOCK, RESTING, SEGMENTS};
use super::medium::Medium;
use crate::error::{Result, fail};
use crate::sys::file;
use rapidhash::v3::rapidhash_v3;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

/// The superblock's segment and the first table.
const FIXED_START: usize = 2;
/// Stands for the boot in a stamp made where the system hides it.
const UNKNOWN_BOOT: u64 = 1;

impl DataStore {
    /// As the only user, trusts the derived data if it is from this boot and this very file.
    pub(super) fn take_over(&self, metadata: &Metadata, eviction: bool) -> Result<()> {
        let (boot, identity) = (boot(), identity(metadata));
        let len = metadata.len() as usize;
        const { assert!(FILE == BOOT + 8) };
        if boot != UNKNOWN_BOOT && self.peek(BOOT)? == [boot, identity] {
            let resting = self.map.load(RESTING);
            if self.could_have_segments(self.map.load(SEGMENTS), len)
                && (resting == 0 || resting == self.control_checksum())
            {
                if self.shape().is_closed() {
                    self.damage("the index");
                }
                if self.map.load(LOCK) != 0 || self.has_unfinished_work() {
                    self.map.store(RESTING, 0);
                    self.map.store(control::INTERRUPTED, 1);
                    self.map.store(LOCK, 0);
                }
                return Ok(());
            }
            self.mended.fetch_add(1, Relaxed);
        }
        if len < FIXED_START * SEGMENT {
            self.allocate_bytes(len, FIXED_START * SEGMENT)?;
        }
        if let Medium::File(presence) = &self.medium {
            file::fill_holes(presence.file(), FIXED_START * SEGMENT)?;
        }
        self.map.store(BOOT, 0);
        self.map.zero(control::START, control::END - control::START);
        self.map.store(DAMAGED, 1);
        self.set_eviction(eviction)?;
        self.map.store(FILE, identity);
        self.map.store(BOOT, boot);
        Ok(())
    }

    pub(super) fn join(&self, metadata: &Metadata) -> Result<()> {
        // The file may have grown since it was measured, but never before the count does.
        let backed = metadata.len() >= (FIXED_START * SEGMENT) as u64 && {
            let segments = self.segments();
            segments * SEGMENT <= self.backed_len()?
        };
        if !backed {
            return fail!(InvalidData, "the store was cut short while it was in use");
        }
        let boots = [self.map.load(BOOT), boot()];
        if boots[0] != boots[1] && !boots.contains(&UNKNOWN_BOOT) {
            return fail!(Io, "the store is in use on another machine, and only one may share it");
        }
        Ok(())
    }

    /// Vets a count of segments from the file. Every other bounds check rests on it.
    pub(super) fn could_have_segments(&self, count: u64, file_len: usize) -> bool {
        (FIXED_START as u64..=(file_len.min(self.map.len()) / SEGMENT) as u64).contains(&count)
    }

    fn control_checksum(&self) -> u64 {
        let mut words = [0; control::JOURNAL - control::CHECKED];
        self.map.read(control::CHECKED, &mut words);
        hash::unkeyed(&words).max(1)
    }

    /// How many faults opening repaired, the first time it is asked.
    pub(super) fn take_mended(&self) -> u64 {
        self.mended.swap(0, Relaxed)
    }
}

impl Drop for DataStore {
    /// Leaves a checksum, so that damage to the control page of a closed store is noticed.
    fn drop(&mut self) {
        if self.opened
            && self.map.load(RESTING) == 0
            && let Some(writer) = self.try_lock()
        {
            writer.map.store(RESTING, writer.control_checksum());
        }
    }
}

fn boot() -> u64 {
    static BOOT: OnceLock<u64> = OnceLock::new();
    match BOOT.get() {
        Some(&boot) => boot,
        None => {
            file::boot_id().map_or(UNKNOWN_BOOT, |id| *BOOT.get_or_init(|| rapidhash_v3(&id) | 2))
        }
    }
}

/// The creation time tells a file from an earlier one that had its inode number.
fn identity(metadata: &Metadata) -> u64 {
    let created =
        metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let words = [metadata.dev(), metadata.ino(), created.unwrap_or_default().as_nanos() as u64];
    rapidhash_v3(words.map(u64::to_le_bytes).as_flattened())
}
