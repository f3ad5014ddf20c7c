//! What a lane has drained and not yet delivered, and when it lets go of it.

use crate::binaries::Spotter;
use crate::handover::backlog::Dropped;
use crate::handover::buffer::Buffer;
use crate::handover::chunk::{Chunk, Tally, whole_records_within};
use crate::handover::context::Context;
use crate::handover::delivery::{Delivery, RingScan};
use crate::handover::handoff::Sender;
use crate::handover::requests::Requests;
use crate::handover::time::{Drained, Moment, Watermark};
use perf_aio::Batch;
use perf_data::Lost;
use perf_data::record::{Kind, Record};
use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

/// The most side band that waits for a stalled output: about half a million records.
const SIDE_BAND_LIMIT: usize = 64 << 20;
/// The same, however short memory is.
const LEAST_SIDE_BAND_LIMIT: usize = 4 << 20;

/// With more deliveries than this waiting for each lane, the output counts as behind.
pub(crate) const BEHIND: usize = 4;

/// Full chunks are delivered together until they hold this much, since each delivery costs the
/// thread that all lanes share.
const WORTH_A_DELIVERY: usize = 1 << 20;

/// What all lanes need besides their rings.
#[derive(Clone)]
pub(crate) struct Links {
    pub(crate) context: Context,
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) spotter: Arc<OnceLock<Spotter>>,
    pub(crate) lanes: usize,
}

pub(super) struct PassEnd {
    pub(super) ended: Moment,
    /// Up to when it has taken all records, if it left no ring out.
    pub(super) complete_at: Option<Moment>,
    /// Somebody waits for this pass.
    pub(super) urgent: bool,
    /// Samples may wait for the next tick.
    pub(super) may_linger: bool,
    pub(super) snapshot: bool,
    pub(super) scan: Option<RingScan>,
}

/// One of this lane's streams.
#[derive(Clone, Copy)]
pub(super) struct Slot(usize);

struct OpenChunk {
    chunk: Chunk,
    /// It holds nothing that the rings held at this moment.
    after: Watermark,
}

pub(super) struct Outbox {
    lane: usize,
    links: Links,
    pub(super) requests: Requests,
    sender: Sender<Delivery>,
    /// Both by slot.
    streams: Vec<usize>,
    open: Vec<Option<OpenChunk>>,
    /// Empty between passes.
    full: Vec<Chunk>,
    side_band: Vec<u8>,
    side_band_limit: usize,
    dropped: Dropped,
    /// Whether the ring that is being read was full of late.
    pub(super) ring_was_full: bool,
    /// As of the end of the last pass.
    drained: Drained,
    /// The output had not dealt with earlier passes when this one began.
    behind: bool,
    starved: bool,
    /// No more samples will come, so waiting for a batch loses nothing.
    last_pass: bool,
    closed: bool,
}

impl Outbox {
    pub(super) fn new(lane: usize, links: Links, sender: Sender<Delivery>) -> Self {
        Self {
            lane,
            links,
            requests: Requests::default(),
            sender,
            streams: Vec::new(),
            open: Vec::new(),
            full: Vec::new(),
            side_band: Vec::new(),
            side_band_limit: SIDE_BAND_LIMIT,
            dropped: Dropped::default(),
            ring_was_full: false,
            drained: Drained::default(),
            behind: false,
            starved: false,
            last_pass: false,
            closed: false,
        }
    }

    /// Rings that share a stream must ask one after another.
    pub(super) fn slot_for(&mut self, stream: usize) -> Slot {
        if self.streams.last() != Some(&stream) {
            self.streams.push(stream);
            self.open.push(None);
        }
        Slot(self.streams.len() - 1)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.closed
    }

    pub(super) fn begin_pass(&mut self, last: bool) {
        self.last_pass = last;
        self.behind = self.sender.backlog() > (BEHIND * self.links.lanes) as u64;
        self.side_band_limit = match self.links.buffer.memory.is_short.load(Relaxed) {
            true => (self.links.buffer.pool.cap_bytes() / 2)
                .clamp(LEAST_SIDE_BAND_LIMIT, SIDE_BAND_LIMIT),
            false => SIDE_BAND_LIMIT,
        };
        self.retry_pool();
    }

    pub(super) fn pool_is_empty(&self) -> bool {
        let pool = &self.links.buffer.pool;
        pool.in_use() * pool.batch_len() >= pool.cap_bytes()
    }

    /// Whether `len` more bytes would need a batch that the pool does not have.
    pub(super) fn would_drop(&mut self, slot: Slot, len: usize) -> bool {
        self.open_chunk(slot).is_none_or(|chunk| chunk.room() < len) && self.pool_is_empty()
    }

    /// An empty pool is not asked again for each record, but only after this call.
    pub(super) fn retry_pool(&mut self) {
        self.starved = false;
    }

    pub(super) fn open_chunk(&mut self, slot: Slot) -> Option<&mut Chunk> {
        self.open[slot.0].as_mut().map(|open| &mut open.chunk)
    }

    /// The chunk that the next `len` bytes go to, or none if the pool is at its cap.
    pub(super) fn chunk_with_room(&mut self, slot: Slot, len: usize) -> Option<&mut Chunk> {
        if self
            .open_chunk(slot)
            .is_some_and(|chunk| chunk.room() < len)
        {
            self.close_chunk(slot);
            if self.full.len() * self.links.buffer.pool.batch_len() >= WORTH_A_DELIVERY
                || !self.batches_are_plenty()
            {
                self.deliver(|_| ());
            }
        }
        if self.open[slot.0].is_none() {
            self.open[slot.0] = Some(OpenChunk {
                chunk: Chunk::new(self.streams[slot.0], self.take_batch()?),
                after: self.drained.names,
            });
        }
        self.open_chunk(slot)
    }

    /// Lets the open chunk go early, unless batches are scarce: samples matter more than order.
    pub(super) fn deliver_chunk_if_affordable(&mut self, slot: Slot) {
        if self.open[slot.0].is_some() && self.batches_are_plenty() {
            self.close_chunk(slot);
        }
        if !self.full.is_empty() {
            self.deliver(|_| ());
        }
    }

    fn batches_are_plenty(&self) -> bool {
        let pool = &self.links.buffer.pool;
        pool.in_use() * pool.batch_len() * 4 < pool.cap_bytes()
    }

    fn close_chunk(&mut self, slot: Slot) {
        self.full
            .extend(self.open[slot.0].take().map(|open| open.chunk));
    }

    fn take_batch(&mut self) -> Option<Batch> {
        while !self.starved && !self.closed {
            if let Some(batch) = self.links.buffer.pool.try_take() {
                self.links.buffer.note_batch_taken(&mut self.requests);
                return Some(batch);
            }
            // With no batch out, the kernel has refused the memory, and waiting cannot help.
            if !self.last_pass || self.links.buffer.pool.in_use() == 0 {
                self.starved = true;
                break;
            }
            self.close_chunks();
            self.deliver(|delivery| {
                delivery.starved = true;
                // The output must not wait for our side band while we wait for it.
                delivery.drained.names = Watermark::Finished;
            });
            self.closed |= self.sender.wait_until_handled().is_err();
        }
        None
    }

    pub(super) fn keep_side_band(&mut self, record: Record<'_>) {
        // No kernel writes these: they are the remains of a record that was overwritten.
        if !(Kind::MMAP..Kind::HEADER_ATTR).contains(&record.kind()) {
            return;
        }
        if let Some(lost) = Lost::parse(record).filter(|_| !self.ring_was_full) {
            self.links
                .context
                .gauges
                .causes
                .lost_with_room
                .fetch_add(lost.count, Relaxed);
        }
        if let Some(spotter) = self.links.spotter.get() {
            spotter.see(record);
        }
        if self.side_band.len() + self.links.buffer.backlog.side_band_bytes() < self.side_band_limit
        {
            self.side_band.extend_from_slice(record.bytes());
        } else {
            self.drop_side_band(record);
        }
    }

    pub(super) fn drop_side_band(&mut self, record: Record<'_>) {
        self.dropped.side_band += 1;
        self.note_gap(self.links.context.layouts.time(record));
    }

    pub(super) fn note_gap(&mut self, since: Option<u64>) {
        self.dropped.note_gap(since);
    }

    pub(super) fn drop_sample(&mut self, sample: Record<'_>) {
        let layouts = &self.links.context.layouts;
        self.dropped
            .count_samples(layouts.event_of(sample).unwrap_or(0), 1);
        self.dropped.note_gap(layouts.time(sample));
        self.links.context.gauges.lost.fetch_add(1, Relaxed);
        if self.links.buffer.memory.is_short.load(Relaxed) {
            self.links
                .context
                .gauges
                .causes
                .short_of_memory
                .fetch_add(1, Relaxed);
        }
    }

    /// Delivers what is whole of a lane that cannot go on, so that nobody waits for it.
    pub(super) fn give_up(&mut self) {
        self.close_chunks();
        for chunk in &mut self.full {
            chunk
                .batch
                .truncate(whole_records_within(&chunk.batch, chunk.batch.len()));
            chunk.tally = Tally::of(&self.links.context.layouts, &chunk.batch);
        }
        self.drained.names = Watermark::Finished;
        self.drained.samples = Watermark::Finished;
        self.deliver(|_| ());
    }

    pub(super) fn end_pass(&mut self, end: PassEnd) {
        self.drained.names = match end.complete_at {
            _ if self.last_pass => Watermark::Finished,
            Some(moment) => Watermark::Until(moment),
            None => self.drained.names,
        };
        // A lingering batch fills in the middle of a pass, and another must be free by then.
        let lingers = end.may_linger
            && self.side_band.is_empty()
            && self.dropped.samples.is_empty()
            && self.batches_are_plenty();
        // A batch that would only wait is better filled first: a stall then costs what it holds.
        let keeps_chunks = (self.behind || lingers) && !end.snapshot && !self.last_pass;
        if !keeps_chunks {
            self.close_chunks();
        }
        let held_since = self.open.iter().flatten().map(|open| open.after);
        self.drained.samples = held_since.fold(self.drained.names, Watermark::min);
        if end.urgent || !keeps_chunks || !self.full.is_empty() {
            self.deliver_as_of(end.ended, |delivery| {
                (delivery.ends_snapshot, delivery.scan) = (end.snapshot, end.scan)
            });
        }
    }

    fn close_chunks(&mut self) {
        (0..self.open.len()).for_each(|slot| self.close_chunk(Slot(slot)));
    }

    /// Sends the full chunks and all side band.
    fn deliver(&mut self, amend: impl FnOnce(&mut Delivery)) {
        self.deliver_as_of(self.links.context.now(), amend);
    }

    fn deliver_as_of(&mut self, sealed: Moment, amend: impl FnOnce(&mut Delivery)) {
        let chunks = take(&mut self.full);
        self.links
            .buffer
            .backlog
            .side_band_came(self.side_band.len());
        let mut delivery = Delivery {
            lane: self.lane,
            sealed,
            side_band_stream: chunks.first().map_or(self.streams[0], |chunk| chunk.stream),
            chunks: self.links.buffer.backlog.park(chunks, sealed),
            side_band: take(&mut self.side_band),
            drained: self.drained,
            starved: self.starved || !self.dropped.samples.is_empty() || self.pool_is_empty(),
            dropped: take(&mut self.dropped),
            ends_snapshot: false,
            scan: None,
        };
        amend(&mut delivery);
        self.closed |= self.sender.send(delivery).is_err();
    }
}
