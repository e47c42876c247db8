//! Values that the library allocates and the host releases.

use super::boundary::{output, with_key};
use super::handle::sc_cache;
use super::status::{lookup_status, sc_status};
use crate::cache::Cache;
use crate::error::Result;
use crate::outcome::Lookup;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

/// Bytes that the library allocated. They stay valid and unchanged until `sc_value_release`,
/// whatever is written, evicted or closed meanwhile. They are not NUL-terminated.
#[repr(C)]
pub struct sc_value {
    /// Never NULL on a hit, even for an empty value.
    pub data: *const u8,
    /// The number of bytes.
    pub len: usize,
    /// Private to the library.
    pub owner: *mut c_void,
}

// `owner` is either the `Shared` of the values of one batch, or, with its lowest bit set, the
// capacity of the vector at `data`. The second form spares a single read a second allocation.
impl sc_value {
    #[inline(always)]
    pub(super) fn none() -> Self {
        Self { data: ptr::null(), len: 0, owner: ptr::null_mut() }
    }

    #[inline(always)]
    pub(super) fn owning(bytes: Vec<u8>) -> Self {
        let mut bytes = ManuallyDrop::new(bytes);
        let owner = ptr::without_provenance_mut(bytes.capacity() << 1 | 1);
        Self { data: bytes.as_mut_ptr(), len: bytes.len(), owner }
    }

    /// One of the `Shared::new` values of a batch.
    pub(super) unsafe fn sharing(shared: *mut Shared, place: Range<usize>) -> Self {
        // SAFETY: it lives until this value, among others, is released.
        let bytes = unsafe { &(&(*shared).bytes)[place] };
        Self { data: bytes.as_ptr(), len: bytes.len(), owner: shared.cast() }
    }
}

/// The bytes of a batch's values. Unlike an `Arc`, it starts with all its owners counted.
pub(super) struct Shared {
    unreleased: AtomicUsize,
    bytes: Vec<u8>,
}

impl Shared {
    /// NULL if there are no values.
    pub(super) fn new(bytes: Vec<u8>, values: usize) -> *mut Self {
        match values {
            0 => ptr::null_mut(),
            _ => Box::into_raw(Box::new(Self { unreleased: AtomicUsize::new(values), bytes })),
        }
    }
}

/// Frees a value and zeroes `*value`, from any thread. Accepts NULL and a zeroed value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sc_value_release(value: *mut sc_value) {
    // SAFETY: the caller passes NULL or a value as `none`, `owning` or `sharing` made it.
    unsafe {
        let Some(value) = value.as_mut() else { return };
        let sc_value { data, owner, .. } = std::mem::replace(value, sc_value::none());
        if owner.addr() & 1 == 1 {
            drop(Vec::from_raw_parts(data.cast_mut(), 0, owner.addr() >> 1));
        } else if !owner.is_null() && (*owner.cast::<Shared>()).unreleased.fetch_sub(1, AcqRel) == 1
        {
            drop(Box::from_raw(owner.cast::<Shared>()));
        }
    }
}

/// The body of a call that hands over a key's value. `*out` is zeroed unless it is a hit.
#[inline(always)]
pub(super) unsafe fn hand_over(
    cache: *const sc_cache,
    key: *const c_void,
    key_len: usize,
    out: *mut sc_value,
    read: impl FnOnce(&Cache, &[u8]) -> Result<Lookup<Vec<u8>>>,
) -> sc_status {
    // SAFETY: the caller's pointers are as the header describes.
    unsafe {
        let out = output(out, sc_value::none(), "out");
        with_key(cache, key, key_len, |cache, key| {
            let out = out?;
            Ok(lookup_status(read(cache, key)?.map(|bytes| *out = sc_value::owning(bytes))))
        })
    }
}
