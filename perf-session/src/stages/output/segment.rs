//! The records of the recording that is being written: one file, directory or pipe, complete on
//! its own. It turns them into batches for the writers, and keeps them within its sizes.

use super::padding::{most_padding, smallest_padded};
use super::policy::OutputPolicy;
use super::rounds::Rounds;
use super::stream::Stream;
use crate::error::Error;
use crate::handover::chunk::Tally;
use crate::handover::time::{Moment, Watermark};
use crate::summary::Compression;
use perf_aio::{Batch, Pool};
use perf_data::record::FINISHED_ROUND;
use std::io;
use std::mem::take;

/// What the streams may hold together.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) rotate_at: u64,
    pub(super) limit: u64,
}

/// What a segment has been given so far.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) tally: Tally,
    pub(super) compression: Compression,
    pub(super) has_chunks: bool,
    /// No sample since the last snapshot is newer.
    pub(super) newest_sample: Option<Moment>,
}

pub(super) struct Segment {
    pub(super) sizes: Sizes,
    pub(super) contents: Contents,
    streams: Streams,
    pads: bool,
    rounds: Rounds,
    /// Something did not fit under the limit.
    is_full: bool,
    /// Whether it got records since it was last asked, for rotation and for a checkpoint.
    has_grown: bool,
    is_dirty: bool,
}

impl Segment {
    /// `offsets` are where the streams begin.
    pub(super) fn new(offsets: &[u64], policy: &OutputPolicy, spare: Pool, now: Moment) -> Self {
        Self {
            sizes: Sizes {
                rotate_at: u64::MAX,
                limit: u64::MAX,
            },
            contents: Contents::default(),
            streams: Streams {
                all: offsets.iter().copied().map(Stream::new).collect(),
                len: offsets.iter().sum(),
                with_open_batch: Vec::new(),
                closed: Vec::new(),
                spare,
            },
            pads: policy.pads,
            rounds: Rounds::new(policy.markers_per_record, now),
            is_full: false,
            has_grown: false,
            is_dirty: false,
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.streams.len
    }

    pub(super) fn room(&self) -> usize {
        usize::try_from(self.sizes.limit.saturating_sub(self.len())).unwrap_or(usize::MAX)
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full
    }

    pub(super) fn mark_full(&mut self) {
        self.is_full = true;
    }

    /// Whether it holds records that no checkpoint covers.
    pub(super) fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    pub(super) fn set_dirty(&mut self, is_dirty: bool) {
        self.is_dirty = is_dirty;
    }

    /// Whether it has grown to the size for rotation. Side band alone can fill a file, but its
    /// opening records must not end it.
    pub(super) fn has_just_filled(&mut self) -> bool {
        take(&mut self.has_grown) && self.len() >= self.sizes.rotate_at
    }

    /// Whether a chunk of `len` bytes belongs in the next file. A file may pass its size by a
    /// batch, of which an eighth is left for the names and build ids that come with the chunk.
    pub(super) fn ends_before(&self, len: usize) -> bool {
        let allowance = self.streams.spare.batch_len() as u64 / 8 * 7;
        let rotate_at = self.sizes.rotate_at;
        let too_far = self.len() + len as u64 > rotate_at.saturating_add(allowance);
        self.contents.has_chunks && (self.len() >= rotate_at || too_far)
    }

    /// Appends a copy of `records`, or marks the segment as full.
    pub(super) fn append(
        &mut self,
        stream: usize,
        records: &[u8],
        sealed: Moment,
    ) -> Result<(), Error> {
        if records.len() > self.room() {
            self.is_full = true;
        } else if !records.is_empty() {
            self.wrote(sealed);
            self.streams.append(stream, records).map_err(Error::Write)?;
        }
        Ok(())
    }

    /// Appends a batch that the caller has checked against the limit.
    pub(super) fn push(
        &mut self,
        stream: usize,
        batch: Batch,
        sealed: Moment,
    ) -> Result<(), Error> {
        self.wrote(sealed);
        let Sizes { rotate_at, limit } = self.sizes;
        let padded_end = self.len() + (batch.len() + most_padding()) as u64;
        let pads =
            self.pads && batch.len() >= smallest_padded() && padded_end <= limit.min(rotate_at);
        let pushed = self.streams.edit(stream, |stream, spare, mut closed| {
            if !pads {
                stream.push(batch, &mut closed);
                return Ok(());
            }
            stream.push_padded(batch, spare, &mut closed)?;
            // Under a limit, the padding has to count before anything else is measured.
            if limit != u64::MAX {
                stream.close(&mut closed);
            }
            Ok(())
        });
        pushed.map_err(Error::Write)
    }

    fn wrote(&mut self, sealed: Moment) {
        (self.is_dirty, self.has_grown) = (true, true);
        self.rounds.wrote(sealed);
    }

    /// Appends a round marker if one is due, now that all up to `until` is written, and says so.
    pub(super) fn mark_round(&mut self, until: Watermark) -> Result<bool, Error> {
        let is_due = self.rounds.take_marker(until);
        if is_due {
            self.streams
                .append(0, &FINISHED_ROUND)
                .map_err(Error::Write)?;
        }
        Ok(is_due)
    }

    /// Appends records for which the limit has left room, with nothing after them in the first
    /// stream. Returns its end.
    pub(super) fn append_last(&mut self, records: &[u8]) -> io::Result<u64> {
        self.streams.close();
        self.streams.append(0, records)?;
        Ok(self.streams.all[0].end())
    }

    /// The batches that are ready for the writers, with their streams.
    pub(super) fn take_batches(&mut self) -> impl Iterator<Item = (usize, Batch)> {
        self.streams.closed.drain(..)
    }

    /// Makes all batches ready.
    pub(super) fn close_batches(&mut self) {
        self.streams.close();
    }
}

/// Keeps the sums, so that no step has to look at all streams.
struct Streams {
    all: Vec<Stream>,
    len: u64,
    with_open_batch: Vec<usize>,
    closed: Vec<(usize, Batch)>,
    /// Batches for bytes that do not come from a lane. Writers take only so many, so it needs no cap.
    spare: Pool,
}

impl Streams {
    fn edit<T>(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut Stream, &Pool, &mut dyn FnMut(Batch)) -> T,
    ) -> T {
        let stream = &mut self.all[index];
        let (end, was_open) = (stream.end(), stream.has_open_batch());
        let result = change(stream, &self.spare, &mut |batch| {
            self.closed.push((index, batch))
        });
        self.len += stream.end() - end;
        if stream.has_open_batch() && !was_open {
            self.with_open_batch.push(index);
        }
        result
    }

    fn append(&mut self, index: usize, records: &[u8]) -> io::Result<()> {
        self.edit(index, |stream, spare, mut closed| {
            stream.append(records, spare, &mut closed)
        })
    }

    fn close(&mut self) {
        while let Some(index) = self.with_open_batch.pop() {
            self.edit(index, |stream, _, mut closed| stream.close(&mut closed));
        }
    }
}
