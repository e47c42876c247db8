//! Namespaces. Each is a record that holds an id, and its entries are keyed by that id, so killing
//! the one record clears them all.
//!
//! An id is 24 bits of the name's hash above 40 bits of a counter. The record is placed by those
//! 24 bits, so it can be found by name or by id. It counts its members, and goes with the last.

use super::DataStore;
use super::entry::{Key, Space};
use super::hash::mix;
use super::index::{Slot, tag};
use super::layout::control::{ENTRIES, EPOCH_STRIPES, EPOCHS, ORPHAN_BYTES};
use super::lock::Writer;
use super::log::{Form, Front, Record, Stream};
use super::probe::{Attempt, Effort};
use super::write::Membership;
use crate::error::Result;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SERIAL_BITS: u32 = 40;
/// The offsets, in a namespace's record, of its count of entries and of its members' bytes.
const MEMBER_ENTRIES: usize = 24;
const MEMBER_BYTES: usize = 32;

/// A namespace's name, and what this process last learned of its record.
pub struct Namespace {
    name: Vec<u8>,
    digest: u64,
    id: AtomicU64,
    record_at: AtomicU64,
    /// Ties the two above to each other and to an epoch, so that threads need no lock for them.
    stamp: AtomicU64,
}

/// A namespace that exists.
#[derive(Clone, Copy)]
pub(super) struct Resolved {
    pub id: u64,
    pub record_at: usize,
}

impl Namespace {
    /// Good enough for a prefetch.
    #[inline(always)]
    pub(super) fn last_id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    pub(super) fn record_form(&self) -> Form {
        Form::new(Space::Namespace, true, self.name.len(), 0)
    }
}

/// Ids and digests agree in the bits that this uses.
fn epoch_at(id: u64) -> usize {
    EPOCHS + (id >> SERIAL_BITS) as usize % EPOCH_STRIPES * 8
}

impl DataStore {
    pub(crate) fn namespace(&self, name: &[u8]) -> Namespace {
        let [id, record_at, stamp] = [0; 3].map(AtomicU64::new);
        Namespace { name: name.to_vec(), digest: self.hasher.digest(name), id, record_at, stamp }
    }

    fn namespace_placement(&self, id: u64) -> u64 {
        self.hasher.placement(Space::Namespace.hash(0, id >> SERIAL_BITS))
    }

    /// The hash that places a record, given the hash of its key.
    #[inline(always)]
    pub(super) fn placement_of(&self, record: &Record, hash: u64) -> u64 {
        match record.form().space() {
            Space::Namespace => self.namespace_placement(self.scope_of(record)),
            _ => self.hasher.placement(hash),
        }
    }

    /// The same, from the key in the record. `key` is scratch space.
    #[inline(always)]
    pub(super) fn placement_by_key(&self, record: &Record, key: &mut Vec<u8>) -> Option<u64> {
        key.resize(record.form().key_len(), 0);
        self.body(record).read(key)?;
        let hash = record.form().space().hash(self.scope_of(record), self.hasher.digest(key));
        Some(self.placement_of(record, hash))
    }

    /// The scope of a key, or `None` if its namespace does not exist.
    #[inline(always)]
    pub(super) fn scope(&self, key: &Key<'_>) -> Result<Option<u64>> {
        match key.namespace {
            None => Ok(Some(key.space.default_scope())),
            Some(namespace) => Ok(self.resolve(namespace)?.map(|resolved| resolved.id)),
        }
    }

    #[inline(always)]
    pub(super) fn resolve(&self, namespace: &Namespace) -> Result<Option<Resolved>> {
        let epoch = self.map.load(epoch_at(namespace.digest));
        let (id, record_at) = (namespace.id.load(Relaxed), namespace.record_at.load(Relaxed));
        if namespace.stamp.load(Relaxed) == mix(id, record_at) ^ epoch {
            return Ok(Some(Resolved { id, record_at: record_at as usize }));
        }
        self.look_up_namespace(namespace, epoch)
    }

    #[inline(never)]
    fn look_up_namespace(&self, namespace: &Namespace, epoch: u64) -> Result<Option<Resolved>> {
        let placement = self.namespace_placement(namespace.digest);
        let resolved = loop {
            let attempt = self.probe(placement, Effort::Thorough, |record, _| {
                let id = self.scope_of(record);
                let key = Key {
                    space: Space::Namespace,
                    namespace: None,
                    bytes: &namespace.name,
                    digest: namespace.digest,
                };
                let Some((front, _)) = self.match_key(record, &key, id, Effort::Thorough)? else {
                    return Some(None);
                };
                record
                    .checksum_matches(front.sum, self.hasher.value_sum(&[]))
                    .then_some(Some(Resolved { id, record_at: record.at }))
            })?;
            match attempt {
                Attempt::Found(resolved) => break resolved,
                Attempt::Absent => return Ok(None),
                Attempt::Damaged => return Err(self.damage("a namespace")),
                Attempt::Stale => {}
            }
        };
        if epoch.is_multiple_of(2) {
            namespace.id.store(resolved.id, Relaxed);
            namespace.record_at.store(resolved.record_at as u64, Relaxed);
            namespace.stamp.store(mix(resolved.id, resolved.record_at as u64) ^ epoch, Relaxed);
        }
        Ok(Some(resolved))
    }
}

impl Writer<'_> {
    /// Clears a namespace, in the same time whatever it holds.
    pub fn clear_namespace(self, namespace: &Namespace) -> Result<()> {
        match self.resolve(namespace)? {
            Some(resolved) => self.remove_namespace(resolved.record_at),
            None => Ok(()),
        }
    }

    /// The caller has made room.
    #[cold]
    pub(super) fn create_namespace(self, namespace: &Namespace) -> Result<Resolved> {
        let serial = self.next_serial() % (1 << SERIAL_BITS);
        let id = (namespace.digest >> SERIAL_BITS << SERIAL_BITS | serial).max(1);
        let form = namespace.record_form();
        let front = Front::new(form, Space::Namespace.hash(id, namespace.digest), &[0; 32]);
        let mut record = Record::unplaced(form, front.sum, self.hasher.value_sum(&[]));
        let placement = self.namespace_placement(id);
        let place = self.find_slot(self.shard_for(placement)?, tag(placement), |_| Ok(false))?;
        let stream = Stream::Probation;
        self.append(stream, &mut record, id, None, |body| body.write(&namespace.name))?;
        self.reset_members(&record);
        self.occupy(stream, &record, &front.header)?;
        self.count_in(&record, None);
        self.commit(place.at, Slot::new(tag(placement), record.at, false).0, None);
        Ok(Resolved { id, record_at: record.at })
    }

    pub(super) fn reset_members(self, record: &Record) {
        self.map.store(record.at + MEMBER_ENTRIES, 0);
        self.map.store(record.at + MEMBER_BYTES, 0);
    }

    pub(super) fn copy_members(self, from: &Record, to: &Record) {
        self.map.copy(from.at + MEMBER_ENTRIES, to.at + MEMBER_ENTRIES, 16);
    }

    pub(super) fn has_members(self, namespace_at: usize) -> bool {
        self.map.load(namespace_at + MEMBER_BYTES) != 0
    }

    /// A figure whose sum over all records is 0 if every namespace has counted its members rightly.
    pub(super) fn imbalance(self, record: &Record, membership: Membership) -> u64 {
        let weigh = |namespace_at: usize, entries: u64, bytes: u64| {
            let weight = |offset: usize| mix((namespace_at + offset) as u64, 0) | 1;
            entries
                .wrapping_mul(weight(MEMBER_ENTRIES))
                .wrapping_add(bytes.wrapping_mul(weight(MEMBER_BYTES)))
        };
        match (membership, record.form().space()) {
            (Membership::Member(at), space) => {
                weigh(at, (space == Space::Cache).into(), record.form().size() as u64)
            }
            (_, Space::Namespace) => {
                let counts =
                    [MEMBER_ENTRIES, MEMBER_BYTES].map(|count| self.map.load(record.at + count));
                weigh(record.at, counts[0], counts[1]).wrapping_neg()
            }
            _ => 0,
        }
    }

    #[cold]
    pub(super) fn remove_namespace(self, record_at: usize) -> Result<()> {
        let record = self.sealed_record_at(record_at)?;
        let place = self.slot_of(&record, self.namespace_placement(self.scope_of(&record)))?;
        let place = place.ok_or_else(|| self.damage("the index"))?;
        self.decrease(ENTRIES, self.map.load(record_at + MEMBER_ENTRIES) as usize)?;
        self.increase(ORPHAN_BYTES, self.map.load(record_at + MEMBER_BYTES) as usize);
        self.count_out(&record, Membership::None)?;
        self.vacate(&record)?;
        self.unsettling(&record, || self.commit_removal(place, &record));
        Ok(())
    }

    /// Runs a commit that moves or removes a namespace's record, while no handle may remember it.
    pub(super) fn unsettling(self, record: &Record, commit: impl FnOnce()) {
        let epoch_at = epoch_at(self.scope_of(record));
        let odd = self.map.load(epoch_at) | 1;
        self.map.store(epoch_at, odd);
        commit();
        self.map.store(epoch_at, odd.wrapping_add(1));
    }

    /// Makes every handle look its namespace up again.
    pub(super) fn settle_epochs(self) {
        for at in (0..EPOCH_STRIPES).map(|stripe| EPOCHS + stripe * 8) {
            self.map.store(at, (self.map.load(at) | 1).wrapping_add(1));
        }
    }

    /// The offset of the record of the namespace with this id, unless that was cleared.
    pub(super) fn namespace_with_id(self, id: u64) -> Result<Option<usize>> {
        let placement = self.namespace_placement(id);
        let place = self.find_slot(self.shard_for(placement)?, tag(placement), |slot| {
            let record = self.sealed_record_at(slot.record_at())?;
            Ok(record.form().is_in(Space::Namespace) && self.scope_of(&record) == id)
        })?;
        Ok((place.slot != Slot::EMPTY).then(|| place.slot.record_at()))
    }

    #[inline(always)]
    pub(super) fn join(self, namespace_at: usize, member: &Record) {
        self.increase(namespace_at + MEMBER_BYTES, member.form().size());
        self.increase(
            namespace_at + MEMBER_ENTRIES,
            usize::from(member.form().is_in(Space::Cache)),
        );
    }

    #[inline(always)]
    pub(super) fn leave(self, namespace_at: usize, member: &Record) -> Result<()> {
        self.decrease(namespace_at + MEMBER_BYTES, member.form().size())?;
        self.decrease(namespace_at + MEMBER_ENTRIES, usize::from(member.form().is_in(Space::Cache)))
            .map(drop)
    }
}
