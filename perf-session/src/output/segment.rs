//! The recording that is being written: one file, directory or pipe, complete on its own.

use super::rounds::Rounds;
use super::stream::Stream;
use crate::delivery::{Moment, Tally};
use crate::padding::{MOST_PADDING, SMALLEST_PADDED};
use crate::{Compression, Error};
use perf_aio::{Batch, Pool};

pub(super) struct Segment {
    pub(super) streams: Vec<Stream>,
    /// Batches for bytes that do not come from a lane. Writers hold few, so it needs no cap.
    pub(super) spare: Pool,
    pub(super) pads_batches: bool,
    pub(super) rounds: Rounds,
    pub(super) tally: Tally,
    pub(super) compression: Compression,
    /// Whether it has named all tasks, and side band keeps that true. Between the snapshots of a
    /// flight recorder it has not.
    pub(super) named: bool,
    /// Records about earlier tasks that were asked to come last.
    pub(super) tail: Vec<u8>,
    /// No sample in it is newer.
    pub(super) newest_sample: Option<Moment>,
    /// Whether it holds records that no checkpoint covers.
    pub(super) dirty: bool,
    pub(super) last_checkpoint: Moment,
    pub(super) has_chunks: bool,
    /// What the streams hold together when it is time to rotate.
    pub(super) ripe_len: u64,
    /// The most that the streams may hold together.
    pub(super) limit: u64,
    /// Something did not fit under the limit.
    pub(super) full: bool,
}

impl Segment {
    pub(super) fn new(streams: Vec<Stream>, spare: Pool, rounds: Rounds, now: Moment) -> Self {
        Self {
            streams,
            spare,
            pads_batches: false,
            rounds,
            tally: Tally::default(),
            compression: Compression::default(),
            named: false,
            tail: Vec::new(),
            newest_sample: None,
            dirty: false,
            last_checkpoint: now,
            has_chunks: false,
            ripe_len: u64::MAX,
            limit: u64::MAX,
            full: false,
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.streams.iter().map(Stream::end).sum()
    }

    pub(super) fn is_ripe(&self) -> bool {
        self.len() >= self.ripe_len
    }

    pub(super) fn room(&self) -> usize {
        usize::try_from(self.limit.saturating_sub(self.len())).unwrap_or(usize::MAX)
    }

    /// Appends a copy of `records` whatever the limit, which leaves room for the likes of markers.
    pub(super) fn append_reserved(&mut self, stream: usize, records: &[u8]) -> Result<(), Error> {
        self.streams[stream]
            .append(records, &self.spare)
            .map_err(Error::Write)
    }

    /// Appends a copy of `records`, or marks the segment as full.
    pub(super) fn append(
        &mut self,
        stream: usize,
        records: &[u8],
        sealed: Moment,
    ) -> Result<(), Error> {
        if records.len() > self.room() {
            self.full = true;
            return Ok(());
        }
        self.wrote(sealed);
        self.append_reserved(stream, records)
    }

    /// Like [`append`](Self::append), for records of the recorder's own, if there are any.
    pub(super) fn append_any(&mut self, records: &[u8], sealed: Moment) -> Result<(), Error> {
        match records {
            [] => Ok(()),
            _ => self.append(0, records, sealed),
        }
    }

    /// Appends a batch that the caller has checked against the limit.
    pub(super) fn push(
        &mut self,
        stream: usize,
        batch: Batch,
        sealed: Moment,
    ) -> Result<(), Error> {
        self.wrote(sealed);
        let padded_end = self.len() + (batch.len() + MOST_PADDING) as u64;
        let stream = &mut self.streams[stream];
        if self.pads_batches
            && batch.len() >= SMALLEST_PADDED
            && padded_end <= self.limit.min(self.ripe_len)
        {
            stream.push_padded(batch, &self.spare)
        } else {
            stream.push(batch)
        }
        .map_err(Error::Write)
    }

    fn wrote(&mut self, sealed: Moment) {
        self.dirty = true;
        self.rounds.wrote(sealed);
    }

    pub(super) fn note_compressed(&mut self, original: usize, compressed: usize) {
        self.compression.original += original as u64;
        self.compression.compressed += compressed as u64;
    }

    pub(super) fn submit(&mut self) -> Result<(), Error> {
        self.streams
            .iter_mut()
            .try_for_each(Stream::submit)
            .map_err(Error::Write)
    }

    pub(super) fn flush(&mut self) -> Result<(), Error> {
        self.streams
            .iter_mut()
            .try_for_each(Stream::flush)
            .map_err(Error::Write)
    }
}
