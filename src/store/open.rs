//! Opening: creating the file, and applying the settings that belong to the store.

use super::DataStore;
use super::hash::Hasher;
use super::layout::control::{self, DAMAGED, EVICTION, INTERRUPTED};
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
use std::fs::{File, Metadata};
use std::path::Path;
use std::sync::atomic::AtomicU64;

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
        // Recovery may yet undo the step that dropped a segment, or find that the count is wrong.
        let is_settled = self.map.load(INTERRUPTED) | self.map.load(DAMAGED) == 0;
        if shrunk || (is_settled && metadata.len() > len as u64) {
            file::truncate(file, len)?;
        }
        if shrunk {
            // The smaller cap must not reach the disk before the entries that moved to fit it.
            self.flush()?;
        }
        Ok(())
    }

    pub(super) fn set_eviction(&self, eviction: bool) -> Result<()> {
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
