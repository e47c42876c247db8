//! The mapped bytes. Other processes change them at any time, so they are only ever loaded as
//! atomic words or copied, never borrowed; a copy counts once its source is seen to be unchanged.
#![allow(unsafe_code)]

use super::layout::control;
use crate::sys::faults::{Point, reach};
use crate::sys::output::Output;
use memmap2::{MmapOptions, MmapRaw};
use std::fs::File;
use std::sync::atomic::AtomicU64;
pub(super) use std::sync::atomic::fence;
use std::{io, ptr};

/// An address range that covers the cap, reserved once. Only its allocated part may be touched.
pub struct Mapping {
    base: *mut u8,
    /// The length is a power of two, so that one AND keeps a word's offset aligned and in bounds.
    word_mask: usize,
    raw: MmapRaw,
}

// SAFETY: `base` points into `raw`, which may be shared, and is used as the module comment says.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn shared(file: &File, len: usize) -> io::Result<Self> {
        reach(Point::Call("mmap"))?;
        Self::options(len).map_raw(file).map(Self::new)
    }

    pub fn private(len: usize) -> io::Result<Self> {
        Ok(Self::new(Self::options(len).no_reserve_swap().map_anon()?.into()))
    }

    fn options(len: usize) -> MmapOptions {
        let mut options = MmapOptions::new();
        options.len(len.max(control::END).next_power_of_two());
        options
    }

    fn new(raw: MmapRaw) -> Self {
        Self { base: raw.as_mut_ptr(), word_mask: raw.len() - 8, raw }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.word_mask + 8
    }

    /// Spares large stores most of their TLB misses. Small ones keep small pages.
    pub fn prefer_huge_pages(&self) {
        #[cfg(target_os = "linux")]
        if let Some(rest) = self.len().checked_sub(super::layout::CHUNK) {
            // Only a hint: kernels without huge pages refuse it.
            let _ = self.raw.advise_range(memmap2::Advice::HugePage, self.len() - rest, rest);
        }
    }

    /// Gives private pages back to the system.
    pub fn discard(&self, offset: usize, len: usize) -> io::Result<()> {
        // SAFETY: nothing borrows the bytes, so nothing relies on what they hold.
        unsafe { self.raw.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, len) }
    }

    /// Linux's `fdatasync` covers mapped pages; elsewhere they are flushed first.
    pub fn flush(&self, len: usize) -> io::Result<()> {
        if cfg!(target_os = "linux") { Ok(()) } else { self.raw.flush_range(0, len) }
    }

    #[inline(always)]
    fn pointer(&self, offset: usize, len: usize) -> *mut u8 {
        // If neither is above 2^63, as no mapping's length is, the sum does not wrap.
        let end = offset.wrapping_add(len);
        assert!(
            end <= self.len() && (offset | len) as isize >= 0,
            "an offset is outside the store"
        );
        self.base.wrapping_add(offset)
    }

    #[inline(always)]
    pub(super) fn word(&self, offset: usize) -> &AtomicU64 {
        const CONTROL_MASK: usize = control::END - 8;
        debug_assert!(offset < self.len(), "an offset is outside the store");
        // SAFETY: the mapping covers the control page, which lets the compiler drop the mask from
        // its constant offsets. The word is in bounds, aligned, and mapped while `self` lives.
        unsafe {
            std::hint::assert_unchecked(self.word_mask & CONTROL_MASK == CONTROL_MASK);
            AtomicU64::from_ptr(self.base.add(offset & self.word_mask).cast())
        }
    }

    #[inline(always)]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        // SAFETY: the source is in bounds, and no slice lies in the mapping.
        unsafe {
            ptr::copy_nonoverlapping(
                self.pointer(offset, into.len()),
                into.as_mut_ptr(),
                into.len(),
            )
        }
    }

    #[inline(always)]
    pub fn read_to(&self, offset: usize, len: usize, out: &mut Output<'_>) {
        // SAFETY: the source is in bounds, and no output lies in the mapping.
        unsafe { out.append(self.pointer(offset, len), len) }
    }

    #[inline(always)]
    pub fn equals(&self, offset: usize, bytes: &[u8]) -> bool {
        let mapped = self.pointer(offset, bytes.len());
        let Some(last) = bytes.len().checked_sub(8).filter(|&last| last <= 56) else {
            // SAFETY: both sides have that many bytes.
            return unsafe { libc::memcmp(mapped.cast(), bytes.as_ptr().cast(), bytes.len()) == 0 };
        };
        // SAFETY: each `at` is at most `last`, so both sides have eight bytes there.
        let difference = |at: usize| unsafe {
            mapped.add(at).cast::<u64>().read_unaligned()
                ^ bytes.as_ptr().add(at).cast::<u64>().read_unaligned()
        };
        let mut at = 0;
        while at < last {
            if difference(at) != 0 {
                return false;
            }
            at += 8;
        }
        difference(last) == 0
    }

    #[inline(always)]
    fn target(&self, offset: usize, len: usize) -> *mut u8 {
        self.before_overwriting();
        self.pointer(offset, len)
    }

    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the target is in bounds, and no slice lies in the mapping.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), self.target(offset, bytes.len()), bytes.len())
        }
    }

    #[inline(always)]
    pub fn copy(&self, from: usize, to: usize, len: usize) {
        // SAFETY: both ranges are in bounds, and this copy allows them to overlap.
        unsafe { ptr::copy(self.pointer(from, len), self.target(to, len), len) }
    }

    pub fn zero(&self, offset: usize, len: usize) {
        // SAFETY: the range is in bounds.
        unsafe { self.target(offset, len).write_bytes(0, len) }
    }

    /// Starts fetching a cache line. Any offset will do: a prefetch never faults.
    #[inline(always)]
    pub fn prefetch(&self, offset: usize) {
        let line = self.base.cast_const().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it reads nothing, and every x86-64 has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch(line.cast(), std::arch::x86_64::_MM_HINT_T0);
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: it reads nothing, and every AArch64 has it.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }

    #[inline(always)]
    pub fn prefetch_range(&self, offset: usize, len: usize) {
        (0..len).step_by(64).for_each(|line| self.prefetch(offset + line));
    }
}
