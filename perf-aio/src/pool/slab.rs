//! Page-aligned buffers, carved from large anonymous mappings.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, slice};

use memmap2::{Advice, MmapOptions, MmapRaw};

const HUGE_PAGE: usize = 2 << 20;
/// Address space only: memory is committed buffer by buffer.
const SLAB_LEN: usize = 16 << 20;

/// Makes buffers of one length.
pub(super) struct Carver {
    buffer_len: usize,
    per_slab: usize,
    /// Carved but not yet backed by memory, lowest address last.
    spare: Mutex<Vec<Buffer>>,
}

impl Carver {
    /// Expects to be asked for at most `count` buffers, each of at least `len` bytes.
    pub(super) fn new(len: usize, count: usize) -> Self {
        // A length that no address space holds fails in mmap, not in the arithmetic.
        let buffer_len = len
            .min(usize::MAX / 2)
            .next_multiple_of(rustix::param::page_size());
        let per_slab = (SLAB_LEN / buffer_len).clamp(1, count);
        Self {
            buffer_len,
            per_slab,
            spare: Mutex::default(),
        }
    }

    pub(super) fn carve(&self) -> io::Result<Buffer> {
        loop {
            let next = self.spare().pop();
            if let Some(buffer) = next {
                populate(&buffer.slab, buffer.offset, buffer.len)?;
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
        let map = MmapOptions::new()
            .len(len * self.per_slab + HUGE_PAGE)
            .map_anon()?;
        let slab = Arc::new(MmapRaw::from(map));
        // A fork would make every page copy-on-write, also under a direct write in flight.
        slab.advise(Advice::DontFork)?;
        let first = slab.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // Only a wish: the kernel may have no huge pages.
        let _ = slab.advise_range(Advice::HugePage, first, len * self.per_slab);
        let buffer = |index| Buffer {
            slab: Arc::clone(&slab),
            offset: first + index * len,
            len,
        };
        Ok((0..self.per_slab).rev().map(buffer).collect())
    }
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
}

impl Buffer {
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
