//! A user of the store whose values prove where they belong.

use super::{Name, Op, Space};
use crate::store::layout::control;
use crate::{Cache, Clock, DataStore, Options, Result, Ttl};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Duration;

/// A typed payload's expiry, and the version.
const PREAMBLE: usize = 16;

/// A clock that stands still, so that a run can be repeated, and patience for a loaded machine.
pub fn options(cap: u64) -> Options {
    Options {
        max_bytes: Some(cap),
        clock: Clock::new(|| 1_000_000),
        timeout: Duration::from_secs(60),
        ..Options::default()
    }
}

pub struct Client {
    pub plain: Cache,
    named: Vec<Cache>,
}

impl Client {
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        let plain = Cache::open(path, options)?;
        let named = (0..Space::NAMESPACES).map(|number| plain.namespace([b'a' + number]));
        Ok(Self { named: named.collect::<Result<_>>()?, plain })
    }

    pub fn store(&self) -> &DataStore {
        self.plain.store().unwrap()
    }

    pub fn word(&self, offset: usize) -> u64 {
        self.store().map.load(offset)
    }

    fn cache(&self, space: Space) -> &Cache {
        if let Space::Named(number) = space { &self.named[number as usize] } else { &self.plain }
    }

    pub fn apply(&self, op: Op) -> Result<()> {
        let store = self.store();
        match op {
            Op::Write(name, version, len) => {
                let (key, value) = (key(name.1), value(name, version, len));
                match name.0 {
                    Space::Raw => store.write(&key, &value),
                    Space::Typed => store.write_typed_payload(&key, &value),
                    space => self.cache(space).write(&key, &value, Ttl::NONE),
                }
            }
            Op::Read(name) => self.read(name).map(drop),
            Op::Delete(Name(Space::Raw, number)) => store.delete(&key(number)).map(drop),
            Op::Delete(Name(Space::Typed, number)) => store.delete_typed(&key(number)).map(drop),
            Op::Delete(Name(space, number)) => self.cache(space).delete(&key(number)).map(drop),
            Op::Expire(number) => store.write_typed_payload(&key(number), &[0; 900]),
            Op::Clear(space) => self.cache(space).clear(),
            Op::Compact => store.compact(|_, _| {}),
            Op::Sync => store.sync(),
            Op::Rebuild => {
                store.with_writer(|writer| Ok(writer.damage("nothing")))?;
                store.with_writer(|_| Ok(()))
            }
        }
    }

    /// The version under a name. Panics at a torn value, or another name's.
    pub fn read(&self, name: Name) -> Result<Option<u64>> {
        let key = key(name.1);
        let found = match name.0 {
            Space::Raw => self.store().read(&key)?,
            Space::Typed => self.store().read_typed_payload(&key)?.hit(),
            space => self.cache(space).read(&key)?.hit(),
        };
        Ok(found.map(|found| {
            let version = u64::from_le_bytes(found.as_chunks().0[1]);
            assert!(found == value(name, version, found.len() - PREAMBLE), "{name:?} is wrong");
            version
        }))
    }

    /// Panics unless the log and all derived data agree.
    pub fn assert_sound(&self) {
        let report = self.store().verify(|_, _| {}).unwrap();
        assert!(report.is_clean(), "{report:?}");
    }

    /// Gives a check that no rebuild has happened since. One would hide a fault in recovery.
    pub fn watch_for_rebuilds(&self) -> impl Fn(&Self) + use<> {
        let serial = self.word(control::SERIAL);
        move |client| {
            let drawn_anew = client.word(control::SERIAL).wrapping_sub(serial) > 1 << 32;
            assert!(!drawn_anew && client.word(control::DAMAGED) == 0, "an unasked rebuild");
        }
    }
}

fn key(number: u32) -> Vec<u8> {
    format!("{number:0width$}", width = number as usize % 30).into_bytes()
}

fn value(name: Name, version: u64, len: usize) -> Vec<u8> {
    let mut seed = DefaultHasher::new();
    (name, version, len).hash(&mut seed);
    let mut value = vec![0xff; PREAMBLE + len];
    value[8..PREAMBLE].copy_from_slice(&version.to_le_bytes());
    fastrand::Rng::with_seed(seed.finish()).fill(&mut value[PREAMBLE..]);
    value
}
