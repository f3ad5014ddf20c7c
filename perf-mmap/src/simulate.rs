//! Rings whose kernel side is played by the caller, for tests and replays without privileges.
//!
//! The readers are the ones that read real rings.
#![allow(unsafe_code)]

use crate::forward::Forward;
use crate::memory::Memory;
use crate::overwrite::Overwrite;
use crate::reader::RingReader;
use crate::sync::{AtomicU64, Ordering};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// The kernel's side of a forward ring.
pub struct ForwardKernel(Arc<Shared>);

/// The kernel's side of an overwrite ring.
pub struct OverwriteKernel {
    shared: Arc<Shared>,
    /// The length of the record that is written but not yet shown by the head.
    unpublished: usize,
}

/// A forward ring of at least `size` bytes, whose counters start at `position`.
pub fn forward(size: usize, position: u64) -> (ForwardKernel, Box<dyn RingReader>) {
    let shared = Shared::new(size, position);
    (
        ForwardKernel(shared.clone()),
        Box::new(Forward::new(shared)),
    )
}

/// An overwrite ring of at least `size` bytes, whose head starts at `position`.
pub fn overwrite(size: usize, position: u64) -> (OverwriteKernel, Box<dyn RingReader>) {
    let shared = Shared::new(size, position);
    let reader = Overwrite::new(shared.clone(), shared.load_head());
    (
        OverwriteKernel {
            shared,
            unpublished: 0,
        },
        Box::new(reader),
    )
}

impl ForwardKernel {
    /// Writes `records`, padded to a multiple of 8, unless there is no room for all of them.
    pub fn write(&mut self, records: &[u8]) -> bool {
        let len = records.len().next_multiple_of(8);
        if self.unread() + len > self.0.size() {
            return false;
        }
        let head = self.0.head.load(Ordering::Relaxed);
        self.0.store(head, records);
        self.0
            .head
            .store(head.wrapping_add(len as u64), Ordering::Release);
        true
    }

    /// How many bytes the reader has not yet released.
    pub fn unread(&self) -> usize {
        let tail = self.0.tail.load(Ordering::Acquire);
        self.0.head.load(Ordering::Relaxed).wrapping_sub(tail) as usize
    }
}

impl OverwriteKernel {
    /// Writes one record, padded to a multiple of 8, unless the ring is paused or too small.
    pub fn write(&mut self, record: &[u8]) -> bool {
        let begun = self.begin_write(record);
        self.end_write();
        begun
    }

    /// Like [`write`](Self::write), but stops before it moves the head, as a writer does that a
    /// pause has caught in the middle of a record.
    pub fn begin_write(&mut self, record: &[u8]) -> bool {
        self.end_write();
        let len = record.len().next_multiple_of(8);
        let paused = self
            .shared
            .paused
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if *paused || len > self.shared.size() {
            return false;
        }
        self.shared
            .store(self.shared.load_head().wrapping_sub(len as u64), record);
        self.unpublished = len;
        true
    }

    /// Moves the head over the record that [`begin_write`](Self::begin_write) left.
    pub fn end_write(&mut self) {
        let len = std::mem::take(&mut self.unpublished);
        self.shared.head.fetch_sub(len as u64, Ordering::Release);
    }
}

struct Shared {
    head: AtomicU64,
    tail: AtomicU64,
    /// Held while an overwrite ring's data is stored, so that no store outlasts a pause.
    paused: Mutex<bool>,
    data: Box<[AtomicU64]>,
}

impl Shared {
    fn new(size: usize, position: u64) -> Arc<Self> {
        let words = size.div_ceil(8).next_power_of_two();
        Arc::new(Self {
            head: AtomicU64::new(position & !7),
            tail: AtomicU64::new(position & !7),
            paused: Mutex::new(false),
            data: (0..words).map(|_| AtomicU64::new(0)).collect(),
        })
    }

    fn store(&self, position: u64, bytes: &[u8]) {
        let (first, mask) = ((position / 8) as usize, self.data.len() - 1);
        let (words, rest) = bytes.as_chunks::<8>();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let words = words.iter().chain((!rest.is_empty()).then_some(&last));
        for (index, word) in words.enumerate() {
            self.data[first.wrapping_add(index) & mask]
                .store(u64::from_ne_bytes(*word), Ordering::Relaxed);
        }
    }
}

impl Memory for Arc<Shared> {
    fn size(&self) -> usize {
        self.data.len() * 8
    }

    fn head(&self) -> &AtomicU64 {
        &self.head
    }

    fn tail(&self) -> &AtomicU64 {
        &self.tail
    }

    fn word(&self, offset: usize) -> [u8; 8] {
        self.data[offset / 8].load(Ordering::Relaxed).to_ne_bytes()
    }

    unsafe fn bytes(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.size());
        // SAFETY: the range is inside `data`, and the caller rules out writes to it.
        unsafe {
            std::slice::from_raw_parts(
                self.data.as_ptr().cast::<u8>().add(range.start),
                range.len(),
            )
        }
    }

    fn set_paused(&self, paused: bool) -> io::Result<()> {
        *self.paused.lock().unwrap_or_else(PoisonError::into_inner) = paused;
        Ok(())
    }
}
