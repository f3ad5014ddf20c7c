//! A batch of the kernel's records on its way from a lane to a file, and what is known of them.

use crate::handover::time::Moment;
use perf_aio::Batch;
use perf_data::Layouts;
use perf_data::record::{Kind, Record, records};
use perf_offcpu::ThreadEvent;
use rustc_hash::FxHashSet;

/// Records leave this much of a batch free, so that the output can pad it. Newer readers complain
/// about a shorter filler.
pub(crate) const MIN_FILLER_LEN: usize = 80;

/// Whole records for one stream: samples, their deferred frames, and context switches.
pub(crate) struct Chunk {
    pub(crate) stream: usize,
    pub(crate) batch: Batch,
    pub(crate) tally: Tally,
    /// When it was delivered. No record in it is newer.
    pub(crate) sealed: Moment,
    /// Its length then, which a worker may change.
    pub(crate) delivered_len: usize,
    /// The sampled processes, whose binaries need build ids.
    pub(crate) pids: FxHashSet<u32>,
    /// Where the samples begin that still have their place for a stack copy.
    pub(crate) stack_copies: Vec<usize>,
    /// What a worker has taken out of it, to be joined into waits.
    pub(crate) switches: Vec<ThreadEvent>,
    pub(crate) compressed: Option<Vec<u8>>,
}

impl Chunk {
    pub(crate) fn new(stream: usize, batch: Batch) -> Self {
        Self {
            stream,
            batch,
            tally: Tally::default(),
            sealed: Moment::ZERO,
            delivered_len: 0,
            pids: FxHashSet::default(),
            stack_copies: Vec::new(),
            switches: Vec::new(),
            compressed: None,
        }
    }

    /// How many more bytes of records it takes.
    #[inline]
    pub(crate) fn room(&self) -> usize {
        room_for_records(&self.batch)
    }

    /// The bytes that go into the file.
    pub(crate) fn stored(&self) -> &[u8] {
        self.compressed.as_deref().unwrap_or(&self.batch)
    }
}

/// Counts of some samples.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tally {
    pub(crate) samples: u64,
    pub(crate) stacks: u64,
    pub(crate) stacks_cut_short: u64,
    first_time: u64,
    last_time: u64,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            samples: 0,
            stacks: 0,
            stacks_cut_short: 0,
            first_time: u64::MAX,
            last_time: 0,
        }
    }
}

impl Tally {
    pub(crate) fn of(layouts: &Layouts, bytes: &[u8]) -> Self {
        let mut tally = Self::default();
        samples(bytes).for_each(|sample| tally.count(layouts.time(sample)));
        tally
    }

    #[inline]
    pub(crate) fn count(&mut self, time: Option<u64>) {
        self.samples += 1;
        if let Some(time) = time {
            self.first_time = self.first_time.min(time);
            self.last_time = self.last_time.max(time);
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.stacks += other.stacks;
        self.stacks_cut_short += other.stacks_cut_short;
        self.first_time = self.first_time.min(other.first_time);
        self.last_time = self.last_time.max(other.last_time);
    }

    /// The times of the first and the last sample.
    pub(crate) fn span(self) -> Option<(u64, u64)> {
        (self.first_time <= self.last_time).then_some((self.first_time, self.last_time))
    }
}

pub(crate) fn samples(bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    records(bytes).filter(|record| record.kind() == Kind::SAMPLE)
}

/// How many bytes of whole records, from the start of `bytes`, fit into `room`.
pub(crate) fn whole_records_within(bytes: &[u8], room: usize) -> usize {
    match bytes.get(..room) {
        Some(front) => records(front).map(|record| record.bytes().len()).sum(),
        None => bytes.len(),
    }
}

#[inline]
pub(crate) fn room_for_records(batch: &Batch) -> usize {
    batch.room().saturating_sub(MIN_FILLER_LEN)
}
