//! One buffer on loan, and the bytes in it.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::slab::Buffer;
use super::stock::Loan;
use crate::{block_len, phase_of};

/// A buffer from a [`Pool`](crate::Pool). It dereferences to the bytes filled so far.
///
/// It may outlive every handle to its pool, and goes back to the pool when dropped.
/// A forked child does not inherit its memory.
pub struct Batch {
    /// One block longer than `capacity`, so that the bytes can start anywhere in the first block.
    buffer: Loan<Buffer>,
    start: usize,
    len: usize,
    capacity: usize,
}

impl Batch {
    pub(super) fn new(buffer: Loan<Buffer>, capacity: usize) -> Self {
        Self {
            buffer,
            start: 0,
            len: 0,
            capacity,
        }
    }

    /// How many more bytes fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.len)
    }

    /// Appends `bytes`.
    ///
    /// # Panics
    /// If there are more than [`room`](Self::room).
    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        assert!(
            bytes.len() <= self.room(),
            "the bytes do not fit in the batch"
        );
        self.buffer.prepare(block_len() + self.len + bytes.len());
        let end = self.start + self.len;
        self.buffer.bytes_mut()[end..end + bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Keeps at most the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Empties the batch. Its alignment stays.
    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Makes the bytes start as far into a [block](crate::block_len) of memory as `position` is into a
    /// block of the file, so that direct I/O can write them from where they are.
    ///
    /// This is free on an empty batch; bytes already there are moved. The room does not change.
    /// A wrong guess of the position costs a move in the writer, and nothing else.
    pub fn align_for(&mut self, position: u64) {
        let start = phase_of(position);
        if start != self.start {
            let filled = self.start..self.start + self.len;
            self.buffer.bytes_mut().copy_within(filled, start);
            self.start = start;
        }
    }

    /// Puts less than a block of bytes in front, at the very start of the buffer.
    pub(crate) fn prepend(&mut self, bytes: &[u8]) {
        self.align_for(bytes.len() as u64);
        self.buffer.bytes_mut()[..self.start].copy_from_slice(bytes);
        self.start = 0;
        self.len += bytes.len();
    }
}

impl Deref for Batch {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer.bytes()[self.start..self.start + self.len]
    }
}

impl DerefMut for Batch {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer.bytes_mut()[self.start..self.start + self.len]
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("len", &self.len)
            .field("room", &self.room())
            .finish()
    }
}
