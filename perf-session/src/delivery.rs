//! What a lane hands to the output thread.

use crate::backlog::{Dropped, Parked};
use crate::padding;
use perf_aio::Batch;
use perf_data::Layouts;
use perf_data::record::{Kind, Record, records};
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Duration;

/// A time since the session began.
pub(crate) type Moment = Duration;

/// For each process in the overwrite rings, the time of its oldest sample there.
pub(crate) type Census = FxHashMap<u32, u64>;

pub(crate) struct Delivery {
    pub(crate) lane: usize,
    /// No record in here is newer than this.
    pub(crate) sealed: Moment,
    pub(crate) parked: Parked,
    /// Empty until they are [claimed](Self::claim).
    pub(crate) chunks: Vec<Chunk>,
    /// The records that give samples their names. They travel beside the batches, so that they
    /// survive when samples are dropped, and can overtake a backlog when a file ends.
    pub(crate) side_band: Vec<u8>,
    /// The lane has delivered all side band that its rings held at this moment.
    pub(crate) side_band_until: Moment,
    /// The lane has delivered every record that its rings held at this moment.
    pub(crate) complete_until: Moment,
    pub(crate) dropped: Dropped,
    /// The pool is empty, so writers should let go of the batches that they hold.
    pub(crate) starved: bool,
    pub(crate) ends_snapshot: bool,
    pub(crate) census: Option<Census>,
}

impl Delivery {
    /// Takes the chunks for writing, after which they cannot be dropped to save memory.
    pub(crate) fn claim(&mut self) -> &mut [Chunk] {
        self.chunks.extend(self.parked.claim(&mut self.dropped));
        &mut self.chunks
    }
}

/// Whole records for one stream: samples, and context switches.
pub(crate) struct Chunk {
    pub(crate) stream: usize,
    pub(crate) batch: Batch,
    pub(crate) tally: Tally,
    /// The sampled processes, whose binaries need build ids.
    pub(crate) pids: FxHashSet<u32>,
    pub(crate) compressed: Option<Vec<u8>>,
}

impl Chunk {
    /// How many more bytes of records it takes.
    #[inline]
    pub(crate) fn room(&self) -> usize {
        padding::room_for_records(&self.batch)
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
