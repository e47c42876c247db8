//! Listing keys beside writers, one shard's range of positions at a time.

use super::DataStore;
use super::entry::{Key, Space};
use super::index::{Shape, Shard, Slot, position};
use super::namespace::Namespace;
use super::probe::{Attempt, Effort};
use crate::error::Result;
use std::ops::{ControlFlow, Range};

/// How many records ahead the listing fetches.
const LOOKAHEAD: usize = 16;

/// Which keys to list.
struct Filter<'a> {
    scope: u64,
    prefix: &'a [u8],
    now_ms: u64,
    positions: Range<u64>,
}

/// The keys of one shard, end to end.
#[derive(Default)]
struct Page {
    bytes: Vec<u8>,
    keys: Vec<Range<usize>>,
}

impl DataStore {
    /// Visits the live cache keys of a namespace that start with `prefix`. A key's position never
    /// changes, so one that is live throughout is visited exactly once, however the index does.
    pub(crate) fn keys(
        &self,
        namespace: Option<&Namespace>,
        prefix: &[u8],
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let any_key = self.key(Space::Cache, namespace, b"");
        let (mut page, mut next, mut rebuilds) = (Page::default(), 0, 0);
        let mut first_scope = None;
        while next < 1 << 32 {
            match self.list_from(next, &any_key, prefix, &mut first_scope, &mut page) {
                Ok(Some(end)) => next = end,
                Ok(None) => continue,
                Err(error) if error.kind() == crate::ErrorKind::Full => return Err(error),
                Err(error) => {
                    self.await_rebuild(error, &mut rebuilds)?;
                    continue;
                }
            }
            if page.keys.iter().try_for_each(|key| visit(&page.bytes[key.clone()])).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Fills the page from position `start` to the end of its shard, which it gives unless the
    /// shard changed meanwhile.
    fn list_from(
        &self,
        start: u64,
        any_key: &Key<'_>,
        prefix: &[u8],
        first_scope: &mut Option<u64>,
        page: &mut Page,
    ) -> Result<Option<u64>> {
        page.bytes.clear();
        page.keys.clear();
        let Some(scope) =
            self.scope(any_key)?.filter(|&scope| scope == *first_scope.get_or_insert(scope))
        else {
            // The namespace is empty, or has been since the listing began.
            return Ok(Some(1 << 32));
        };
        let shape = self.shape();
        let node = shape.node(start);
        let Some((shard, entry)) =
            self.directory(Shape::number(node)).filter(|_| !shape.is_closed())
        else {
            return if self.shape() == shape { Err(self.no_index()) } else { Ok(None) };
        };
        let is_current = || {
            let shape = self.shape();
            shape.has_node(node)
                && !shape.is_closed()
                && self.directory(Shape::number(node)) == Some((shard, entry))
        };
        if !shape.has_node(node) {
            return Err(self.no_index());
        }
        let filter = Filter {
            scope,
            prefix,
            now_ms: self.clock.now_ms(),
            positions: start..Shape::end_of(node),
        };
        let (slots, mut key) = (self.slots_by_tag(shard), Vec::new());
        for (index, slot) in slots.iter().enumerate() {
            if let Some(ahead) = slots.get(index + LOOKAHEAD) {
                self.map.prefetch_range(ahead.record_at(), 128);
            }
            while !self.list_tag(shard, slot.tag(), &filter, &mut key, page)? && is_current() {}
        }
        Ok(is_current().then_some(filter.positions.end))
    }

    /// One slot for each tag. Walking backwards misses no slot that is moving; the run that wraps
    /// around the shard's end is walked first, and again last.
    fn slots_by_tag(&self, shard: Shard) -> Vec<Slot> {
        let load = |at| Slot(self.map.load(at));
        let wrapped: Vec<usize> = shard.slots().take_while(|&at| load(at) != Slot::EMPTY).collect();
        let walk = wrapped.into_iter().rev().chain(shard.slots().rev());
        let mut slots: Vec<Slot> = walk.map(load).filter(|slot| slot.tag() != 0).collect();
        slots.sort_by_key(|slot| std::cmp::Reverse(slot.tag()));
        slots.dedup_by_key(|slot| slot.tag());
        slots
    }

    /// Adds the wanted keys with one tag to the page. False if a writer got in the way.
    fn list_tag(
        &self,
        shard: Shard,
        tag: u64,
        filter: &Filter<'_>,
        key: &mut Vec<u8>,
        page: &mut Page,
    ) -> Result<bool> {
        let (listed, bytes_listed) = (page.keys.len(), page.bytes.len());
        let attempt = self.probe_shard(
            shard,
            tag,
            Effort::Thorough,
            || true,
            |record, _| {
                if record.form().space() != Space::Cache || self.scope_of(record) != filter.scope {
                    return Some(None);
                }
                let (front, _) = self.open_record(record, key)?;
                if key.starts_with(filter.prefix)
                    && !front.header.is_expired(filter.now_ms)
                    && filter.positions.contains(&position(self.hasher.placement(front.hash)))
                    && !page.keys[listed..].iter().any(|other| page.bytes[other.clone()] == **key)
                {
                    if let Err(error) = page.bytes.try_reserve(key.len()) {
                        return Some(Some(error));
                    }
                    page.keys.push(page.bytes.len()..page.bytes.len() + key.len());
                    page.bytes.extend_from_slice(key);
                }
                Some(None)
            },
        );
        match attempt {
            Attempt::Found(error) => Err(error.into()),
            Attempt::Absent | Attempt::Damaged => Ok(true),
            Attempt::Stale => {
                page.keys.truncate(listed);
                page.bytes.truncate(bytes_listed);
                Ok(false)
            }
        }
    }
}
