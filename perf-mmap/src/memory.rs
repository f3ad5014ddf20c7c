//! The memory that a ring shares with the kernel, and a window of it that holds still.
#![allow(unsafe_code)]

use crate::sync::{AtomicU64, Ordering, fence};
use std::io;
use std::ops::Range;

pub(crate) const HEADER_LEN: usize = 8;

/// A control page and a data area. Positions run freely; `position % size` is the offset.
pub(crate) trait Memory: Send {
    /// The size of the data area, a power of two.
    fn size(&self) -> usize;
    fn head(&self) -> &AtomicU64;
    fn tail(&self) -> &AtomicU64;
    /// Eight aligned bytes, which the kernel may be writing.
    fn word(&self, offset: usize) -> [u8; 8];
    /// # Safety
    /// The kernel must not write to `range` while the slice lives.
    unsafe fn bytes(&self, range: Range<usize>) -> &[u8];
    fn set_paused(&self, paused: bool) -> io::Result<()>;

    fn offset(&self, position: u64) -> usize {
        position as usize & (self.size() - 1)
    }

    /// The head, with every record before it visible.
    ///
    /// The kernel writes the records, runs a write barrier and then stores the head; this is the
    /// other half. It is a fence because only relaxed loads are allowed on a read-only mapping.
    fn load_head(&self) -> u64 {
        let head = self.head().load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        head
    }

    /// The length of the record at `position`, if its header makes sense. Headers never wrap.
    fn record_len(&self, position: u64) -> Option<usize> {
        header_len(self.word(self.offset(position)))
    }
}

pub(crate) fn header_len(header: [u8; HEADER_LEN]) -> Option<usize> {
    let len = usize::from(u16::from_ne_bytes([header[6], header[7]]));
    (len >= HEADER_LEN && len.is_multiple_of(8)).then_some(len)
}

pub(crate) fn damaged() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "the ring does not hold whole records; map it only once, and as an overwrite ring \
         exactly if its event sets write_backward",
    )
}

pub(crate) fn not_pending() -> io::Error {
    let problem = "released bytes that are not whole pending records";
    io::Error::new(io::ErrorKind::InvalidInput, problem)
}

/// The records of one pass: positions that the kernel has finished and will not touch.
#[derive(Default)]
pub(crate) struct Window {
    start: u64,
    len: usize,
    /// The one record of the pass that is split over the end of the data area.
    wrapped: Vec<u8>,
}

impl Window {
    /// # Safety
    /// The kernel must not write to these positions until `advance` has passed them.
    pub(crate) unsafe fn open(&mut self, start: u64, len: usize) {
        (self.start, self.len) = (start, len);
    }

    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    pub(crate) fn pending<'a>(&'a mut self, memory: &'a impl Memory) -> io::Result<&'a [u8]> {
        if self.len == 0 {
            return Ok(&[]);
        }
        let first = memory
            .record_len(self.start)
            .filter(|&len| len <= self.len)
            .ok_or_else(damaged)?;
        let offset = memory.offset(self.start);
        let unbroken = self.len.min(memory.size() - offset);
        // SAFETY: the range is inside the window, which cannot advance while `self` is borrowed.
        let front = unsafe { memory.bytes(offset..offset + unbroken) };
        if first <= unbroken {
            return Ok(front);
        }
        self.wrapped.clear();
        self.wrapped.extend_from_slice(front);
        // SAFETY: as above; `first` is at most the window's length.
        self.wrapped
            .extend_from_slice(unsafe { memory.bytes(0..first - unbroken) });
        Ok(&self.wrapped)
    }

    pub(crate) fn advance(&mut self, len: usize) -> io::Result<()> {
        if len > self.len || !len.is_multiple_of(8) {
            return Err(not_pending());
        }
        self.start = self.start.wrapping_add(len as u64);
        self.len -= len;
        Ok(())
    }
}
