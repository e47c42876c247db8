//! Where a read puts its value: a caller's buffer, or the end of a vector.

use crate::error::{Error, ErrorKind, Result};
use std::ptr;

/// Receives one value, in one piece or several, without zeroing the memory first.
pub enum Output<'a> {
    Buffer { buffer: &'a mut [u8], len: usize },
    Vector { vector: &'a mut Vec<u8>, start: usize },
}

impl<'a> Output<'a> {
    #[inline(always)]
    pub fn buffer(buffer: &'a mut [u8]) -> Self {
        Self::Buffer { buffer, len: 0 }
    }

    /// The value goes after what `vector` already holds.
    #[inline(always)]
    pub fn vector(vector: &'a mut Vec<u8>) -> Self {
        Self::Vector { start: vector.len(), vector }
    }

    /// Drops what was received and makes room for a value of `needed` bytes.
    #[inline(always)]
    pub fn begin(&mut self, needed: usize) -> Result<()> {
        match self {
            Self::Buffer { buffer, .. } if buffer.len() < needed => {
                return Err(too_small(needed, buffer.len()));
            }
            Self::Buffer { len, .. } => *len = 0,
            Self::Vector { vector, start } => {
                vector.truncate(*start);
                vector.try_reserve(needed)?;
            }
        }
        Ok(())
    }

    /// Receives a whole value.
    pub fn set(&mut self, value: &[u8]) -> Result<()> {
        self.begin(value.len())?;
        // SAFETY: a shared slice is readable and cannot overlap the exclusive destination.
        unsafe { self.append(value.as_ptr(), value.len()) };
        Ok(())
    }

    /// Receives a whole value, without a copy where the vector can be taken over.
    pub fn set_owned(&mut self, value: Vec<u8>) -> Result<()> {
        match self {
            Self::Vector { vector, start: 0 } if vector.capacity() < value.len() => {
                **vector = value
            }
            _ => self.set(&value)?,
        }
        Ok(())
    }

    /// Wipes what was received, so that bytes that failed a check never reach a caller.
    #[cold]
    pub fn discard(&mut self) {
        match self {
            Self::Buffer { buffer, len } => buffer[..std::mem::take(len)].fill(0),
            Self::Vector { vector, start } => vector.truncate(*start),
        }
    }

    /// What has been received.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Buffer { buffer, len } => &buffer[..*len],
            Self::Vector { vector, start } => &vector[*start..],
        }
    }

    /// Receives the next piece. Panics past the room that `begin` made.
    ///
    /// # Safety
    /// `source` must be readable for `count` bytes, and lie outside this output.
    #[inline(always)]
    pub unsafe fn append(&mut self, source: *const u8, count: usize) {
        match self {
            Self::Buffer { buffer, len } => {
                let target = &mut buffer[*len..][..count];
                // SAFETY: `target` has `count` bytes; the caller vouches for `source`.
                unsafe { ptr::copy_nonoverlapping(source, target.as_mut_ptr(), count) };
                *len += count;
            }
            Self::Vector { vector, .. } => {
                let target = &mut vector.spare_capacity_mut()[..count];
                // SAFETY: as above, and the copy initialises the bytes that the length takes in.
                unsafe {
                    ptr::copy_nonoverlapping(source, target.as_mut_ptr().cast(), count);
                    vector.set_len(vector.len() + count);
                }
            }
        }
    }
}

#[cold]
fn too_small(needed: usize, capacity: usize) -> Error {
    let message = format_args!("the value has {needed} bytes and the buffer {capacity}");
    Error::new(ErrorKind::BufferTooSmall { needed }, message)
}
