//! Cutting a stream of batches at block boundaries, as direct I/O needs.

use super::job::Job;
use crate::{Batch, block_len, phase_of};

/// Below this, a copy into the page cache costs less than a round trip to the disk.
const MIN_DIRECT_LEN: usize = 120 << 10;
/// The start of a file always goes through the page cache: a small file then never waits for the
/// disk, and no direct write comes near a header that the owner may be rewriting.
const CACHED_PREFIX: u64 = 1 << 20;

/// What becomes of the bytes of a large batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Policy {
    /// All go through the page cache.
    Cached,
    /// Whole blocks go direct, and the rest through the page cache.
    DirectWithTail,
    /// Whole blocks go direct, and the tail waits to go in front of the next batch, so that a
    /// steady stream takes one write a batch.
    DirectHoldingTail,
}

/// Turns batches into jobs. A block that was begun in the page cache is also completed there,
/// because a direct write over a dirty page has to wait for that page to be written first.
pub(super) struct Cutter {
    pub(super) policy: Policy,
    /// Where the next job starts. A block boundary if anything is held.
    next: u64,
    held: Vec<u8>,
}

impl Cutter {
    pub(super) fn new(offset: u64, policy: Policy) -> Self {
        Self {
            policy,
            next: offset,
            held: Vec::new(),
        }
    }

    /// With `cached`, none of it goes direct, whatever the policy.
    pub(super) fn cut(&mut self, mut batch: Batch, cached: bool) -> Job {
        if !self.held.is_empty() {
            batch.prepend(&self.held);
            self.held.clear();
        }
        let position = self.next;
        let head = (position
            .max(CACHED_PREFIX)
            .next_multiple_of(block_len() as u64)
            - position) as usize;
        let mut direct = 0..0;
        if !cached && self.policy != Policy::Cached && batch.len() >= head + MIN_DIRECT_LEN {
            batch.align_for(position);
            direct = head..batch.len() - phase_of(position + batch.len() as u64);
            if self.policy == Policy::DirectHoldingTail {
                self.held.extend_from_slice(&batch[direct.end..]);
                batch.truncate(direct.end);
            }
        }
        self.next += batch.len() as u64;
        Job::new(batch, position, direct)
    }

    /// Gives up the held tail, for the caller to write after all jobs.
    pub(super) fn take_held(&mut self) -> Vec<u8> {
        self.next += self.held.len() as u64;
        std::mem::take(&mut self.held)
    }
}
