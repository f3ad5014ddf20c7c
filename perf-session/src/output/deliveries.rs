//! From a delivery to the segment: side band, then samples, then a round marker.

use super::segment::Segment;
use super::{Cut, Output, Overwriting};
use crate::Error;
use crate::coordinator::Message;
use crate::delivery::{Chunk, Delivery, Moment, Tally};
use perf_data::Format;
use perf_data::record::FINISHED_ROUND;
use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

impl Output {
    /// A cut can come between two chunks; the delivery then stays in the inbox with the rest.
    pub(super) fn handle_oldest_delivery(
        &mut self,
        segment: &mut Segment,
    ) -> Result<Option<Cut>, Error> {
        let len_before = segment.len();
        self.write_names_first(segment)?;
        while let Some(len) = self.prepare_chunk()? {
            if self.ends_before(segment, len) {
                return Ok(Some(Cut::SizeReached));
            }
            let (chunk, sealed) = self.take_chunk();
            self.write_chunk(segment, chunk, sealed)?;
            if segment.full {
                return Ok(Some(Cut::SizeLimit));
            }
        }
        let Some(mut delivery) = self.inbox.pop_front() else {
            return Ok(None);
        };
        // Abandoned chunks are counted by now.
        self.write_side_band(segment, 0, &mut delivery)?;
        self.reach[delivery.lane].complete_until = delivery.complete_until;
        let complete_until = self
            .reach
            .iter()
            .map(|reach| reach.complete_until)
            .min()
            .unwrap_or(Moment::MAX);
        let grew = segment.len() > len_before;
        if segment.rounds.take_marker(complete_until) {
            segment.append_reserved(0, &FINISHED_ROUND)?;
            self.tasks.iter_mut().for_each(|tasks| tasks.note_marker());
        }
        if let Some(tasks) = &mut self.tasks {
            delivery
                .census
                .into_iter()
                .for_each(|census| tasks.count_in(census));
            tasks.advance(complete_until, &self.shared);
        }
        if delivery.starved && self.inbox.is_empty() {
            segment.flush()?;
        }
        self.receiver.handled();

        self.lanes_done_with_snapshot += usize::from(delivery.ends_snapshot);
        if segment.full {
            Ok(Some(Cut::SizeLimit))
        } else if complete_until == Moment::MAX {
            // Nothing more will come, so another file would be empty.
            Ok(None)
        } else if self.lanes_done_with_snapshot == self.shared.lanes() {
            self.end_snapshot(segment)
        } else {
            // Side band alone can fill a file, but its opening records must not end it.
            Ok((grew && segment.is_ripe()).then_some(Cut::SizeReached))
        }
    }

    /// Compresses the oldest delivery's next chunk if need be, and returns its length in the file.
    fn prepare_chunk(&mut self) -> Result<Option<usize>, Error> {
        if self.shared.handle.gauges.abandoned.load(Relaxed) {
            self.drop_oldest_chunks();
        }
        let Some(next) = self
            .inbox
            .front()
            .and_then(|delivery| delivery.chunks.first())
        else {
            return Ok(None);
        };
        if let Some(compressors) = self
            .compressors
            .as_mut()
            .filter(|_| next.compressed.is_none())
        {
            compressors.compress_ahead(self.inbox.iter_mut().flat_map(Delivery::claim))?;
        }
        Ok(Some(self.inbox[0].chunks[0].stored().len()))
    }

    fn take_chunk(&mut self) -> (Chunk, Moment) {
        let delivery = &mut self.inbox[0];
        let chunk = delivery.chunks.remove(0);
        self.foreseen_ends[chunk.stream] += chunk.batch.len() as u64;
        self.shared
            .handle
            .gauges
            .backlog_bytes
            .fetch_sub(chunk.batch.len() as u64, Relaxed);
        (chunk, delivery.sealed)
    }

    fn drop_oldest_chunks(&mut self) {
        let Some(delivery) = self.inbox.front_mut() else {
            return;
        };
        let shared = &self.shared;
        for chunk in take(&mut delivery.chunks) {
            let samples = delivery
                .dropped
                .count_records(&shared.layouts, &chunk.batch);
            shared.causes.abandoned.fetch_add(samples, Relaxed);
            shared
                .handle
                .gauges
                .backlog_bytes
                .fetch_sub(chunk.batch.len() as u64, Relaxed);
        }
    }

    fn write_chunk(
        &mut self,
        segment: &mut Segment,
        mut chunk: Chunk,
        sealed: Moment,
    ) -> Result<(), Error> {
        self.name_chunk(segment, &mut chunk, sealed)?;
        if let Some(catalog) = &mut self.catalog {
            catalog.sampled(take(&mut chunk.pids));
        }
        segment.newest_sample = segment.newest_sample.max(Some(sealed));
        segment.has_chunks = true;
        if !self.make_room(segment, chunk.stored().len())? {
            return self.write_what_fits(segment, &chunk, sealed);
        }
        self.count(segment, chunk.tally);
        match chunk.compressed {
            None => segment.push(chunk.stream, chunk.batch, sealed),
            Some(compressed) => {
                segment.note_compressed(chunk.batch.len(), compressed.len());
                segment.append(chunk.stream, &compressed, sealed)
            }
        }
    }

    pub(super) fn count(&self, segment: &mut Segment, tally: Tally) {
        segment.tally.add(tally);
        self.shared
            .handle
            .gauges
            .samples
            .fetch_add(tally.samples, Relaxed);
    }

    /// Compresses the kernel's `records` if need be, and appends them.
    pub(super) fn write_records(
        &mut self,
        segment: &mut Segment,
        stream: usize,
        records: &[u8],
        sealed: Moment,
    ) -> Result<(), Error> {
        let Some(compressors) = &mut self.compressors else {
            return segment.append(stream, records, sealed);
        };
        let compressed = compressors.compress(records)?;
        segment.note_compressed(records.len(), compressed.len());
        segment.append(stream, &compressed, sealed)
    }

    /// Takes all but the chunks out of `delivery`.
    pub(super) fn write_side_band(
        &mut self,
        segment: &mut Segment,
        stream: usize,
        delivery: &mut Delivery,
    ) -> Result<(), Error> {
        let reach = &mut self.reach[delivery.lane];
        reach.side_band_until = reach.side_band_until.max(delivery.side_band_until);
        let mut records = take(&mut delivery.side_band);
        self.shared
            .side_band_queued
            .fetch_sub(records.len(), Relaxed);
        let lost = self.losses.observe(&self.shared.layouts, &records);
        self.shared.handle.gauges.lost.fetch_add(lost, Relaxed);
        self.follow_tasks(segment, &records, delivery.sealed)?;
        self.losses
            .note_dropped(&take(&mut delivery.dropped), &mut records);
        if records.is_empty() {
            return Ok(());
        }
        let records = self.exec_resets.insert(records);
        if segment.named {
            self.write_records(segment, stream, &records, delivery.sealed)?;
        }
        if let Some(catalog) = &self.catalog {
            catalog.observe(records);
        }
        Ok(())
    }

    fn end_snapshot(&mut self, segment: &mut Segment) -> Result<Option<Cut>, Error> {
        self.lanes_done_with_snapshot = 0;
        if self.config.rotation.is_some() {
            return Ok(Some(Cut::SnapshotTaken));
        }
        self.complete_names(segment, Duration::ZERO)?;
        let took_samples = segment.newest_sample.take().is_some();
        // With forward rings too, late samples can follow. Only a live reader is worth that.
        let flushes_reader = matches!(
            (self.overwriting, self.format),
            (Overwriting::All, Format::File) | (Overwriting::All | Overwriting::Some, Format::Pipe)
        );
        if took_samples && flushes_reader {
            // Two markers make a reader deliver all that it has.
            segment.append(0, &[FINISHED_ROUND; 2].concat(), self.shared.now())?;
        }
        segment.named = self.overwriting != Overwriting::All;
        self.tasks.iter_mut().for_each(|tasks| tasks.tidy());
        if segment.dirty {
            self.checkpoint(segment)?;
        }
        self.shared.handle.tell(Message::SnapshotDone {
            saved: !self.backend.data.is_lost(),
        });
        Ok(None)
    }

    pub(super) fn submit(&mut self, segment: &mut Segment) -> Result<(), Error> {
        // Tell the lanes of the bytes that were not theirs: markers, side band, a new file's header.
        for (index, stream) in segment.streams.iter().enumerate() {
            let foreseen = std::mem::replace(&mut self.foreseen_ends[index], stream.end());
            self.shared.stream_ends[index].fetch_add(stream.end().wrapping_sub(foreseen), Relaxed);
        }
        self.shared
            .handle
            .gauges
            .bytes
            .store(self.summary.bytes + segment.len(), Relaxed);
        segment.submit()
    }
}
