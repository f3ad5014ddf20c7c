//! A buffer of fixed size that slides over a stream of records.

use super::Cause;
use crate::record::{HEADER_LEN, Kind};

/// Small enough to stay in the CPU's cache, and several times the longest record.
const CAPACITY: usize = 256 << 10;

/// Record types from here up have never been used, so they are taken for garbage.
pub(super) const KIND_LIMIT: usize = 128;

pub(super) struct Window {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            bytes: vec![0; CAPACITY].into(),
            start: 0,
            end: 0,
        }
    }

    #[inline]
    pub(super) fn pending(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    #[inline]
    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// Calls `read` until `len` bytes (about a record at most) are pending, or it gives none.
    #[inline(always)]
    pub(super) fn fill(
        &mut self,
        len: usize,
        read: impl FnMut(&mut [u8]) -> Result<usize, Cause>,
    ) -> Result<bool, Cause> {
        if self.end - self.start >= len {
            Ok(true)
        } else {
            self.refill(len, read)
        }
    }

    #[cold]
    fn refill(
        &mut self,
        len: usize,
        mut read: impl FnMut(&mut [u8]) -> Result<usize, Cause>,
    ) -> Result<bool, Cause> {
        while self.end - self.start < len {
            if self.end > CAPACITY / 2 {
                self.bytes.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
            }
            match read(&mut self.bytes[self.end..])? {
                0 => return Ok(false),
                added => self.end += added,
            }
        }
        Ok(true)
    }

    /// The type and length of the first pending record, whose header must be there.
    #[inline]
    pub(super) fn header(&self) -> Result<(Kind, usize), Cause> {
        let bytes = &self.pending()[..HEADER_LEN];
        let kind = u32::from_ne_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        let size = u16::from_ne_bytes([bytes[6], bytes[7]]);
        match (kind as usize, usize::from(size)) {
            (1..KIND_LIMIT, len @ HEADER_LEN..) => Ok((Kind(kind), len)),
            (0, 0) => Err(Cause::Zeros),
            _ => Err(Cause::NotARecord { kind, size }),
        }
    }
}
