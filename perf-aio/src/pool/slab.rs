//! Page-aligned buffers, carved from anonymous mappings.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, slice};

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};

const HUGE_PAGE: usize = 2 << 20;
/// Address space only: memory is committed buffer by buffer.
const SLAB_LEN: usize = 16 << 20;

/// Clearing a huge page can take milliseconds in a virtual machine, which a short or quiet run
/// should not pay. So the first few buffers are starters: small pages, committed as they fill.
const STARTERS: usize = 4;
/// How much of a starter is committed at first.
const STARTER_READY: usize = 32 << 10;
/// A starter that has needed more than this is replaced before it is lent again.
const STARTER_LIMIT: usize = 128 << 10;

/// Makes buffers of one length.
pub(super) struct Carver {
    buffer_len: usize,
    per_slab: usize,
    made: AtomicUsize,
    /// Carved but not yet backed by memory, lowest address last.
    spare: Mutex<Vec<Buffer>>,
}

impl Carver {
    /// Expects at most `count` buffers to be needed, each of at least `len` bytes.
    pub(super) fn new(len: usize, count: usize) -> Self {
        // A length that no address space holds fails in mmap, not in the arithmetic.
        let buffer_len = len
            .min(usize::MAX / 2)
            .next_multiple_of(rustix::param::page_size());
        let per_slab = (SLAB_LEN / buffer_len).clamp(1, count);
        Self {
            buffer_len,
            per_slab,
            made: AtomicUsize::new(0),
            spare: Mutex::default(),
        }
    }

    pub(super) fn make(&self) -> io::Result<Buffer> {
        if self.made.fetch_add(1, Ordering::Relaxed) < STARTERS {
            self.starter()
        } else {
            self.carve()
        }
    }

    /// Swaps an outgrown starter for huge pages, if there is memory. The contents are lost.
    pub(super) fn renew(&self, buffer: &mut Buffer) {
        if buffer.is_starter
            && buffer.ready > STARTER_LIMIT
            && let Ok(better) = self.carve()
        {
            *buffer = better;
        }
    }

    fn starter(&self) -> io::Result<Buffer> {
        let len = self.buffer_len;
        let slab = map(len, Advice::NoHugePage)?;
        let mut buffer = Buffer {
            slab,
            offset: 0,
            len,
            ready: 0,
            is_starter: true,
        };
        buffer.commit(STARTER_READY)?;
        Ok(buffer)
    }

    fn carve(&self) -> io::Result<Buffer> {
        loop {
            let next = self.spare().pop();
            if let Some(mut buffer) = next {
                buffer.commit(self.buffer_len)?;
                return Ok(buffer);
            }
            let mut fresh = self.map_slab()?;
            self.spare().append(&mut fresh);
        }
    }

    fn spare(&self) -> MutexGuard<'_, Vec<Buffer>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn map_slab(&self) -> io::Result<Vec<Buffer>> {
        let len = self.buffer_len;
        let slab = map(len * self.per_slab + HUGE_PAGE, Advice::HugePage)?;
        let first = slab.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let buffer = |index| {
            let (slab, offset) = (Arc::clone(&slab), first + index * len);
            Buffer {
                slab,
                offset,
                len,
                ready: 0,
                is_starter: false,
            }
        };
        Ok((0..self.per_slab).rev().map(buffer).collect())
    }
}

fn map(len: usize, page_size: Advice) -> io::Result<Arc<MmapRaw>> {
    let map = MmapRaw::from(MmapOptions::new().len(len).map_anon()?);
    // A fork would make every page copy-on-write, also under a direct write in flight.
    map.advise(Advice::DontFork)?;
    // Only a wish: the kernel may have no huge pages.
    let _ = map.advise(page_size);
    Ok(Arc::new(map))
}

/// Makes a range writable ahead of use, without the traps that count as page-fault events.
pub(crate) fn populate(map: &MmapRaw, offset: usize, len: usize) -> io::Result<()> {
    match map.advise_range(Advice::PopulateWrite, offset, len) {
        // Linux before 5.14 lacks the advice, and faults the pages in on first use.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}

/// The sole owner of one range of a slab.
pub(super) struct Buffer {
    slab: Arc<MmapRaw>,
    offset: usize,
    len: usize,
    /// How many of the first bytes are backed by memory.
    ready: usize,
    is_starter: bool,
}

impl Buffer {
    /// Lets the first `len` bytes be written without a page fault.
    #[inline]
    pub(super) fn prepare(&mut self, len: usize) {
        if len > self.ready {
            // If this fails, the store's own fault gets the memory or the kernel's verdict.
            let _ = self.commit(len.next_power_of_two());
        }
    }

    #[cold]
    fn commit(&mut self, len: usize) -> io::Result<()> {
        let from = std::mem::replace(&mut self.ready, len.min(self.len));
        populate(&self.slab, self.offset + from, self.ready - from)
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the range lies in the slab, which `self` keeps mapped. Anonymous memory is
        // initialised, and no other `Buffer` overlaps this one.
        unsafe { slice::from_raw_parts(self.slab.as_ptr().add(self.offset), self.len) }
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `&mut self` excludes every other borrow of the range.
        unsafe { slice::from_raw_parts_mut(self.slab.as_mut_ptr().add(self.offset), self.len) }
    }
}

impl Drop for Buffer {
    /// Its neighbours may keep the slab mapped for long.
    fn drop(&mut self) {
        if Arc::strong_count(&self.slab) > 1 {
            // SAFETY: the range is whole pages of this buffer alone, and nothing borrows it any more.
            let _ = unsafe {
                self.slab
                    .unchecked_advise_range(UncheckedAdvice::DontNeed, self.offset, self.len)
            };
        }
    }
}
