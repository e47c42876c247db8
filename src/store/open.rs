//! Opening and closing: creating the file, deciding whether its derived data can be trusted, and
//! applying the settings that belong to the store.

use super::DataStore;
use super::hash::{self, Hasher};
use super::layout::control::{self, BOOT, DAMAGED, EVICTION, FILE, LOCK, RESTING, SEGMENTS};
use super::layout::{SEGMENT, segments_within};
use super::lock::Waiting;
use super::mapping::Mapping;
use super::medium::Medium;
use super::superblock::Superblock;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::limits::{DEFAULT_CAP, MAX_CAP, MIN_CAP};
use crate::options::{Durability, Options};
use crate::sys::presence::Presence;
use crate::sys::{self, file};
use rapidhash::v3::rapidhash_v3;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The superblock's segment and the first table.
const FIXED_START: usize = 2;
/// Stands for the boot in a stamp made where the system hides it.
const UNKNOWN_BOOT: u64 = 1;

impl DataStore {
    /// Opens the store at `path` with default options, creating it when absent.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Options::default())
    }

    /// Opens the store at `path`. Namespace, codec, TTL and listener options are a cache's, and
    /// are ignored here.
    pub fn open_with(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = path.as_ref();
        Self::open_file(path, options).map_err(|error| error.during(format_args!("open {path:?}")))
    }

    /// A store in this process's own memory.
    pub fn in_memory(options: &Options) -> Result<Self> {
        let settings = new_settings(options)?;
        let map = Mapping::private(settings.cap as usize)
            .map_err(|error| no_address_space(error, settings.cap))?;
        let store = Self::assemble(map, Medium::Memory, &settings, options);
        store.map.store(DAMAGED, 1);
        store.set_eviction(settings.eviction)?;
        Ok(store)
    }

    fn assemble(map: Mapping, medium: Medium, settings: &Superblock, options: &Options) -> Self {
        if options.durability == Durability::OnSync {
            map.prefer_huge_pages();
        }
        Self {
            map,
            medium,
            hasher: Hasher::new(settings.seed),
            cap: settings.cap,
            clock: options.clock.clone(),
            timeout: options.timeout,
            durability: options.durability,
            mended: Box::default(),
            opened: false,
        }
    }

    fn open_file(path: &Path, options: &Options) -> Result<Self> {
        check_options(options)?;
        let presence = Presence::new(
            file::open(path, (!options.must_exist).then_some(options.file_mode))?,
            path,
        )?;
        enter_door(&presence, options)?;
        let mut metadata = file::metadata(presence.file())?;
        if !metadata.is_file() {
            return fail!(InvalidData, "it is not a regular file");
        }
        let (stored, mended) = match Superblock::load(presence.file(), metadata.len())? {
            Some(loaded) => loaded,
            None if options.must_exist => return fail!(InvalidData, "the file is empty"),
            None => {
                let settings = new_settings(options)?;
                settings.create(presence.file())?;
                file::sync_name(path);
                (settings, false)
            }
        };
        if mended || metadata.len() == 0 {
            metadata = file::metadata(presence.file())?;
        }
        let wanted = Superblock {
            wanted_cap: options.max_bytes.unwrap_or(stored.wanted_cap),
            eviction: options.eviction.unwrap_or(stored.eviction),
            ..stored
        };
        let alone = presence.is_alone()?;
        let reach = if alone { stored.cap.max(wanted.wanted_cap) } else { stored.cap };
        let map = Mapping::shared(presence.file(), reach as usize)
            .map_err(|error| no_address_space(error, reach))?;
        let mut store = Self::assemble(map, Medium::File(presence), &stored, options);
        *store.mended = AtomicU64::new(mended.into());

        if alone {
            store.cap = reach;
            store.take_over(&metadata, stored.eviction)?;
        } else {
            store.join(&metadata)?;
        }
        let settled = store.apply_settings(stored, wanted, alone, options.max_bytes.is_some())?;
        let Medium::File(presence) = &store.medium else { return Ok(store) };
        if alone {
            store.trim(presence.file(), &metadata, settled.cap < stored.cap)?;
        }
        if settled != stored {
            settled.save(presence.file())?;
        }
        presence.join_and_leave_door()?;
        store.opened = true;
        Ok(store)
    }

    /// Cuts off what a compaction or a smaller cap left past the last segment.
    fn trim(&self, file: &File, metadata: &Metadata, shrunk: bool) -> Result<()> {
        let len = self.segments() * SEGMENT;
        if shrunk || metadata.len() > len as u64 {
            file::truncate(file, len)?;
        }
        if shrunk {
            // The smaller cap must not reach the disk before the entries that moved to fit it.
            self.flush()?;
        }
        Ok(())
    }

    /// As the only user, trusts the derived data if it is from this boot and this very file.
    fn take_over(&self, metadata: &Metadata, eviction: bool) -> Result<()> {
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

    fn join(&self, metadata: &Metadata) -> Result<()> {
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

    fn set_eviction(&self, eviction: bool) -> Result<()> {
        self.with_writer(|writer| {
            writer.map.store(EVICTION, eviction.into());
            Ok(())
        })
    }

    /// Gives the settings to store. Other users' mappings end at the old cap, so a new one waits
    /// until there are none.
    fn apply_settings(
        &mut self,
        stored: Superblock,
        wanted: Superblock,
        alone: bool,
        cap_asked: bool,
    ) -> Result<Superblock> {
        let eviction_before = self.map.load(EVICTION) != 0;
        if eviction_before != wanted.eviction {
            self.set_eviction(wanted.eviction)?;
        }
        self.cap = wanted.wanted_cap;
        let fitted = match alone {
            true if self.segments() > segments_within(self.cap) => self.shrink_to_cap(),
            false if cap_asked && self.cap < stored.cap => self.check_fits_beside_raw(0),
            _ => Ok(()),
        };
        let settled = match fitted {
            Ok(()) if alone => Superblock { cap: wanted.wanted_cap, ..wanted },
            Ok(()) => wanted,
            // An earlier request that no longer fits must not lock everyone out.
            Err(error) if error.kind() == ErrorKind::Full && !cap_asked => {
                Superblock { wanted_cap: stored.cap, ..wanted }
            }
            Err(error) => {
                self.set_eviction(eviction_before)?;
                return Err(error);
            }
        };
        self.cap = settled.cap;
        Ok(settled)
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

fn check_options(options: &Options) -> Result<()> {
    if let Some(cap) = options.max_bytes.filter(|cap| !(MIN_CAP..=MAX_CAP).contains(cap)) {
        return fail!(InvalidArgument, "a cap of {cap} bytes is outside 1 MiB to 1 TiB");
    }
    if options.file_mode > 0o777 || options.file_mode & 0o600 != 0o600 {
        return fail!(
            InvalidArgument,
            "the file mode 0{:o} is not permission bits that let the owner read and write",
            options.file_mode
        );
    }
    Ok(())
}

fn new_settings(options: &Options) -> Result<Superblock> {
    check_options(options)?;
    let cap = options.max_bytes.unwrap_or(DEFAULT_CAP);
    Ok(Superblock {
        seed: sys::random()?,
        cap,
        wanted_cap: cap,
        eviction: options.eviction.unwrap_or(true),
    })
}

fn no_address_space(error: std::io::Error, cap: u64) -> Error {
    Error::from(error).during(format_args!("map {cap} bytes, the size of the cap"))
}

/// Waits for another process to finish opening, however long its rebuild takes.
fn enter_door(presence: &Presence, options: &Options) -> Result<()> {
    let mut waiting = Waiting::new(options.timeout);
    while !presence.try_enter_door()? {
        let mut progress = [0; 8];
        file::read_at(presence.file(), &mut progress, control::PROGRESS)?;
        waiting.pause(u64::from_ne_bytes(progress))?;
    }
    Ok(())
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
