//! Putting and removing entries, under the lock.

use super::entry::{Key, Payload, Space};
use super::index::{Place, Shard, Slot, tag};
use super::layout::control::{
    ENTRIES, EVER_SYNCED, EVICTIONS, LEASES, ORPHAN_BYTES, RAW_ENTRIES, SLOTS_USED,
};
use super::lock::Writer;
use super::log::{Form, Front, Record, Stream};
use super::probe::Effort;
use crate::error::{Result, fail};
use crate::format::header::EntryHeader;
use crate::options::Durability;
use crate::sys::output::Output;

/// Summing and copying a value this long each take the time of a fetch from memory.
const LONG_COPY: usize = 1024;

/// Which namespace counts a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Membership {
    None,
    /// The offset of the namespace's record.
    Member(usize),
    /// Its namespace was cleared.
    Orphan,
}

/// An indexed record, good until the writer next changes anything.
#[derive(Clone, Copy)]
pub struct Located {
    pub(super) record: Record,
    pub(super) place: Place,
    pub(super) front: Front,
    pub(super) membership: Membership,
}

impl Located {
    pub fn header(&self) -> &EntryHeader {
        &self.front.header
    }
}

impl Writer<'_> {
    /// The entry under a key, expired or not.
    pub fn locate(self, key: &Key<'_>) -> Result<Option<Located>> {
        let (scope, membership) = match key.namespace {
            None => (key.space.default_scope(), Membership::None),
            Some(namespace) => match self.resolve(namespace)? {
                Some(resolved) => (resolved.id, Membership::Member(resolved.record_at)),
                None => return Ok(None),
            },
        };
        let (place, found) = self.find_key(key, scope)?;
        Ok(found.map(|(record, front)| Located { record, place, front, membership }))
    }

    #[inline(always)]
    fn find_key(self, key: &Key<'_>, scope: u64) -> Result<(Place, Option<(Record, Front)>)> {
        let placement = self.hasher.placement(key.space.hash(scope, key.digest));
        let mut found = None;
        let place = self.find_slot(
            self.shard_for(placement)?,
            tag(placement),
            #[inline(always)]
            |slot| {
                self.map.prefetch(slot.record_at() + 64);
                let record = self.sealed_record_at(slot.record_at())?;
                let matched = self
                    .match_key(&record, key, scope, Effort::Thorough)
                    .ok_or_else(|| self.damage("a record"))?;
                found = matched.map(|(front, _)| (record, front));
                Ok(found.is_some())
            },
        )?;
        Ok((place, found))
    }

    /// Copies an entry's value out. It counts as a use.
    pub fn read_value(self, located: &Located, out: &mut Output<'_>) -> Result<()> {
        let (record, form) = (&located.record, located.record.form());
        let mut body = self.body(record);
        out.begin(form.value_len())?;
        let sum = body
            .pieces(form.body_len() - form.value_len(), |_, _| {})
            .and_then(|()| body.read_value(form.value_len(), out));
        if !sum.is_some_and(|sum| record.checksum_matches(located.front.sum, sum)) {
            return fail!(EntryCorrupt, "the entry fails its checksum");
        }
        self.note_use(located.place);
        Ok(())
    }

    /// Whether any lease exists, in any namespace.
    #[inline(always)]
    pub fn has_leases(self) -> bool {
        self.map.load(LEASES) != 0
    }

    /// Stores an entry, replacing any under its key. `now_ms` says what may be reclaimed for it.
    #[inline(never)]
    pub fn put(self, key: &Key<'_>, payload: &Payload<'_>, now_ms: u64) -> Result<()> {
        // The compiler turns what this test tells it into a much shorter copy of the code.
        if key.space == Space::Cache && key.bytes.len() < 1024 && payload.value.len() < 8192 {
            self.put_inline(&key.in_space(Space::Cache), payload, now_ms)
        } else {
            self.put_any(key, payload, now_ms)
        }
    }

    #[inline(never)]
    fn put_any(self, key: &Key<'_>, payload: &Payload<'_>, now_ms: u64) -> Result<()> {
        self.put_inline(key, payload, now_ms)
    }

    #[inline(always)]
    fn put_inline(self, key: &Key<'_>, payload: &Payload<'_>, now_ms: u64) -> Result<()> {
        let stream = if key.space == Space::Raw { Stream::Raw } else { Stream::Probation };
        let scoped = key.namespace.is_some() || key.space.default_scope() != 0;
        let form = Form::new(key.space, scoped, key.bytes.len(), payload.value.len());
        self.make_room(stream, form, key.namespace, now_ms)?;

        let (scope, namespace_at) = match key.namespace {
            None => (key.space.default_scope(), None),
            Some(namespace) => {
                let resolved = self
                    .resolve(namespace)?
                    .map_or_else(|| self.create_namespace(namespace), Ok)?;
                (resolved.id, Some(resolved.record_at))
            }
        };
        if payload.value.len() > LONG_COPY {
            self.prefetch_record(key, false);
        }
        let hash = key.space.hash(scope, key.digest);
        let header =
            if key.space.has_header() { payload.header.encode() } else { [0; EntryHeader::LEN] };
        let mut record = Record::unplaced(form, Front::new(form, hash, &header).sum, payload.sum);
        self.append(
            stream,
            &mut record,
            scope,
            None,
            #[inline(always)]
            |body| {
                body.write(key.bytes)?;
                if key.space.has_header() {
                    body.write(&header)?;
                }
                body.write(payload.value)
            },
        )?;
        self.occupy(stream, &record, &payload.header)?;

        // Only now, when the fetch of the slot or the old record has had the most time.
        let (place, old) = self.find_key(key, scope)?;
        let placement = self.hasher.placement(hash);
        let Some((old, _)) = old else {
            self.count_in(&record, namespace_at);
            let used = self.map.load(EVICTIONS) != 0
                && self.is_returning(Shard::containing(place.at), placement, form.size());
            self.commit(place.at, Slot::new(tag(placement), record.at, used).0, None);
            return Ok(());
        };
        if stream == Stream::Raw && self.durability == Durability::EveryWrite {
            // The old value may not die on the disk before the new one is there.
            self.map.store(EVER_SYNCED, 1);
            self.flush()?;
        }
        if let Some(namespace_at) = namespace_at.filter(|_| form.size() != old.form().size()) {
            self.join(namespace_at, &record);
            self.leave(namespace_at, &old)?;
        }
        self.vacate(&old)?;
        self.loosen_chain(&old);
        self.commit(
            place.at,
            Slot::new(tag(placement), record.at, place.slot.is_used()).0,
            Some(&old),
        );
        if old.form().has_chain() {
            self.afterwards(self.free_loose_chain());
        }
        Ok(())
    }

    /// Removes the entry under a key, expired or not, and gives its header.
    pub fn delete(self, key: &Key<'_>) -> Result<Option<EntryHeader>> {
        let Some(located) = self.locate(key)? else { return Ok(None) };
        self.remove(&located).map(|()| Some(located.front.header))
    }

    /// Removes an entry, and lets the index shrink.
    #[inline(always)]
    pub fn remove(self, located: &Located) -> Result<()> {
        self.unlink(located)?;
        if self.index_is_sparse() {
            self.afterwards(self.merge_shards());
        }
        Ok(())
    }

    /// Removes any record but a namespace's, and its namespace if that is now empty.
    pub(super) fn unlink(self, located: &Located) -> Result<()> {
        let record = &located.record;
        self.count_out(record, located.membership)?;
        self.vacate(record)?;
        self.loosen_chain(record);
        self.commit_removal(located.place, record);
        if record.form().has_chain() {
            self.afterwards(self.free_loose_chain());
        }
        if let Membership::Member(namespace_at) = located.membership
            && !self.has_members(namespace_at)
        {
            self.afterwards(self.remove_namespace(namespace_at));
        }
        Ok(())
    }

    pub(super) fn membership(self, record: &Record) -> Result<Membership> {
        if !record.form().is_scoped() || !record.form().has_header() {
            return Ok(Membership::None);
        }
        Ok(self
            .namespace_with_id(self.scope_of(record))?
            .map_or(Membership::Orphan, Membership::Member))
    }

    /// Counts a record that is about to get a slot.
    #[inline(always)]
    pub(super) fn count_in(self, record: &Record, namespace_at: Option<usize>) {
        self.increase(SLOTS_USED, 1);
        counts(record.form().space()).iter().for_each(|&count| self.increase(count, 1));
        if let Some(namespace_at) = namespace_at {
            self.join(namespace_at, record);
        }
    }

    #[inline(always)]
    pub(super) fn count_out(self, record: &Record, membership: Membership) -> Result<()> {
        self.decrease(SLOTS_USED, 1)?;
        for &count in counts(record.form().space()) {
            // A clear has already taken its entries off.
            if count != ENTRIES || membership != Membership::Orphan {
                self.decrease(count, 1)?;
            }
        }
        match membership {
            Membership::None => Ok(()),
            Membership::Member(namespace_at) => self.leave(namespace_at, record),
            Membership::Orphan => self.decrease(ORPHAN_BYTES, record.form().size()).map(drop),
        }
    }
}

#[inline(always)]
fn counts(space: Space) -> &'static [usize] {
    match space {
        Space::Cache | Space::Typed => &[ENTRIES],
        Space::Raw => &[ENTRIES, RAW_ENTRIES],
        Space::Lease => &[LEASES],
        Space::Namespace => &[],
    }
}
