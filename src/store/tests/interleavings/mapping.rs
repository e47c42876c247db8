//! Stands in for the mapping under loom. The orderings are still those of ordering.rs.
//!
//! A model has room for few atomics, so a rehearsal finds the words that change, and only those
//! become loom's. Copies are relaxed loads and stores, which is all that hardware promises of them.
#![allow(unsafe_code)]

use crate::store::layout::control::LOCK;
use crate::sys::output::Output;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

type Modelled = Arc<loom::sync::atomic::AtomicU64>;

thread_local! {
    static IN_MODEL: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

pub fn fence(order: Ordering) {
    if IN_MODEL.get() {
        loom::sync::atomic::fence(order);
    }
}

#[derive(Default)]
struct Memory {
    plain: Vec<u64>,
    changed: BTreeSet<usize>,
    modelled: BTreeMap<usize, Modelled>,
}

pub struct Mapping(Mutex<Memory>);

pub struct Word<'a> {
    map: &'a Mapping,
    index: usize,
    modelled: Option<Modelled>,
}

impl Word<'_> {
    pub fn load(&self, order: Ordering) -> u64 {
        let Some(word) = &self.modelled else { return self.map.memory().plain[self.index] };
        let value = word.load(order);
        if self.index == LOCK / 8 && value != 0 {
            loom::thread::yield_now();
        }
        value
    }

    pub fn store(&self, value: u64, order: Ordering) {
        if let Some(word) = &self.modelled {
            return word.store(value, order);
        }
        assert!(!IN_MODEL.get(), "no rehearsal stored to offset {}", self.index * 8);
        let mut memory = self.map.memory();
        memory.plain[self.index] = value;
        memory.changed.insert(self.index);
    }

    pub fn compare_exchange(
        &self,
        old: u64,
        new: u64,
        success: Ordering,
        failure: Ordering,
    ) -> Result<u64, u64> {
        match &self.modelled {
            Some(word) => word.compare_exchange(old, new, success, failure),
            None if self.load(failure) == old => {
                self.store(new, success);
                Ok(old)
            }
            None => Err(self.load(failure)),
        }
    }
}

impl Mapping {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap()
    }

    /// Gives the words that `body` changes, and puts them back.
    pub fn rehearse(&self, body: impl FnOnce()) -> BTreeSet<usize> {
        let before = self.memory().plain.clone();
        self.memory().changed.clear();
        body();
        self.memory().plain = before;
        std::mem::take(&mut self.memory().changed)
    }

    /// Runs one of loom's executions, and puts the words back.
    pub fn model(&self, words: &BTreeSet<usize>, body: impl FnOnce()) {
        let atomic = |&index: &usize| (index, Modelled::new(self.memory().plain[index].into()));
        let modelled = words.iter().map(atomic).collect();
        self.memory().modelled = modelled;
        IN_MODEL.set(true);
        body();
        IN_MODEL.set(false);
        self.memory().modelled.clear();
    }

    pub fn shared(_file: &std::fs::File, _len: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn private(len: usize) -> io::Result<Self> {
        Ok(Self(Mutex::new(Memory { plain: vec![0; len / 8], ..Memory::default() })))
    }

    pub fn len(&self) -> usize {
        self.memory().plain.len() * 8
    }

    pub fn word(&self, offset: usize) -> Word<'_> {
        let index = offset / 8;
        Word { map: self, index, modelled: self.memory().modelled.get(&index).cloned() }
    }

    fn bytes(&self, offset: usize, len: usize) -> Vec<u8> {
        let words = (offset & !7..offset + len).step_by(8);
        let bytes = words.flat_map(|at| self.word(at).load(Relaxed).to_ne_bytes());
        bytes.skip(offset % 8).take(len).collect()
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) {
        into.copy_from_slice(&self.bytes(offset, into.len()));
    }

    pub fn read_to(&self, offset: usize, len: usize, out: &mut Output<'_>) {
        // SAFETY: the source is a vector of its own with that many bytes.
        unsafe { out.append(self.bytes(offset, len).as_ptr(), len) }
    }

    pub fn equals(&self, offset: usize, bytes: &[u8]) -> bool {
        self.bytes(offset, bytes.len()) == bytes
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.before_overwriting();
        let start = offset & !7;
        let mut whole = self.bytes(start, (offset + bytes.len()).next_multiple_of(8) - start);
        whole[offset - start..][..bytes.len()].copy_from_slice(bytes);
        for (index, word) in whole.as_chunks().0.iter().enumerate() {
            self.word(start + index * 8).store(u64::from_ne_bytes(*word), Relaxed);
        }
    }

    pub fn copy(&self, from: usize, to: usize, len: usize) {
        self.write(to, &self.bytes(from, len));
    }

    pub fn zero(&self, offset: usize, len: usize) {
        self.write(offset, &vec![0; len]);
    }

    pub fn discard(&self, _offset: usize, _len: usize) -> io::Result<()> {
        Ok(())
    }

    pub fn flush(&self, _len: usize) -> io::Result<()> {
        Ok(())
    }

    pub fn prefer_huge_pages(&self) {}

    pub fn prefetch(&self, _offset: usize) {}

    pub fn prefetch_range(&self, _offset: usize, _len: usize) {}
}
