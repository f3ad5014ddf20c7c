//! The sequencer: turns the deliveries of all lanes into one sequence of items for the output.
//!
//! It knows how far names and samples are complete, and sends chunks through the workers without
//! changing their order. Samples are never sorted, and no step costs more with more lanes, but for
//! the logarithm in [`lowest`].

mod lowest;
mod names;

use crate::handover::backlog::{Dropped, Parked};
use crate::handover::buffer::Buffer;
use crate::handover::chunk::Chunk;
use crate::handover::context::Context;
use crate::handover::delivery::{Delivery, RingScan};
use crate::handover::item::{Item, Names, Progress};
use crate::handover::requests::{Request, Requests};
use crate::handover::time::{Moment, Watermark};
use crate::stages::task_tracker::TaskTracker;
use crate::stages::worker::{Job, Ticket};
use lowest::Lowest;
use names::NameQueue;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What the workers do with chunks, as far as the sequencer must know.
#[derive(Default)]
pub(crate) struct Work {
    /// How many chunks may be on their way between the sequencer and the output. With none, there
    /// are no workers.
    pub(crate) window: usize,
    /// If jobs need the mappings of their processes: a model of the tasks at the start.
    pub(crate) tasks: Option<TaskTracker>,
}

/// A delivery that waits its turn. Its chunks can still be dropped to save memory.
struct Waiting {
    names: u64,
    chunks: Parked,
    progress: Progress,
}

/// A place in the sequence.
#[expect(clippy::large_enum_variant, reason = "every place ends up ready")]
enum Place {
    /// The names with this number, unless they have overtaken.
    Names(u64),
    AtWorker,
    Ready(Item),
}

/// Collects one answer from each lane.
#[derive(Default)]
struct Answers {
    snapshot: usize,
    scan: (usize, RingScan),
}

pub(crate) struct Sequencer {
    context: Context,
    buffer: Arc<Buffer>,
    lanes: usize,
    pub(crate) requests: Requests,
    names_watermark: Lowest,
    samples_watermark: Lowest,
    answers: Answers,
    names: NameQueue,
    waiting: VecDeque<Waiting>,
    /// How many of `waiting` end a snapshot.
    waiting_snapshots: usize,
    sequence: VecDeque<Place>,
    /// The ticket of the first in `sequence`.
    first_ticket: Ticket,
    chunks_in_sequence: usize,
    window: usize,
    has_ended: bool,
}

impl Sequencer {
    pub(crate) fn new(context: Context, buffer: Arc<Buffer>, lanes: usize, work: Work) -> Self {
        Self {
            names_watermark: Lowest::new(lanes),
            samples_watermark: Lowest::new(lanes),
            answers: Answers::default(),
            names: NameQueue::new(context.clone(), work.tasks),
            waiting: VecDeque::new(),
            waiting_snapshots: 0,
            sequence: VecDeque::new(),
            first_ticket: 0,
            chunks_in_sequence: 0,
            window: work.window,
            has_ended: false,
            context,
            buffer,
            lanes,
            requests: Requests::default(),
        }
    }

    pub(crate) fn receive(&mut self, delivery: Delivery) {
        let Delivery {
            lane,
            sealed,
            drained,
            ..
        } = delivery;
        let names = self.names.push(Names {
            records: delivery.side_band,
            stream: delivery.side_band_stream,
            sealed,
            dropped: delivery.dropped,
            precede_samples: !delivery.chunks.is_empty(),
            until: self.names_watermark.raise(lane, drained.names),
        });
        let progress = Progress {
            sealed,
            until: self.samples_watermark.raise(lane, drained.samples),
            dropped: Dropped::default(),
            is_last_pass: drained.names == Watermark::Finished,
            starved: delivery.starved,
            ends_snapshot: delivery.ends_snapshot && self.is_last_of_snapshot(),
            scan: delivery.scan.and_then(|part| self.complete_scan(part)),
        };
        self.waiting_snapshots += usize::from(progress.ends_snapshot);
        self.waiting.push_back(Waiting {
            names,
            chunks: delivery.chunks,
            progress,
        });
    }

    fn is_last_of_snapshot(&mut self) -> bool {
        self.answers.snapshot = (self.answers.snapshot + 1) % self.lanes;
        self.answers.snapshot == 0
    }

    fn complete_scan(&mut self, part: RingScan) -> Option<RingScan> {
        let (count, scan) = &mut self.answers.scan;
        scan.add(part);
        *count += 1;
        (*count == self.lanes).then(|| std::mem::take(&mut self.answers.scan).1)
    }

    /// No lane will deliver any more, so nobody need wait for names.
    pub(crate) fn lanes_are_gone(&mut self) {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.names.push(Names {
                until: Watermark::Finished,
                ..Names::default()
            });
        }
    }

    /// Gives `to_workers` all jobs that the window and the names allow.
    pub(crate) fn start_jobs(&mut self, mut to_workers: impl FnMut(Job)) {
        while (self.sequence.is_empty() || self.chunks_in_sequence < self.window)
            && self.awaited_names().is_none()
            && let Some(Waiting {
                names,
                mut chunks,
                mut progress,
            }) = self.waiting.pop_front()
        {
            self.waiting_snapshots -= usize::from(progress.ends_snapshot);
            self.sequence.push_back(Place::Names(names));
            for chunk in chunks.claim(&mut progress.dropped) {
                if self.context.gauges.abandoned.load(Relaxed) {
                    self.abandon(chunk, &mut progress);
                    continue;
                }
                self.chunks_in_sequence += 1;
                if self.window == 0 {
                    self.sequence.push_back(Place::Ready(Item::Chunk(chunk)));
                    continue;
                }
                to_workers(Job {
                    ticket: self.first_ticket + self.sequence.len() as Ticket,
                    maps: self.names.maps_for(&chunk),
                    chunk,
                });
                self.sequence.push_back(Place::AtWorker);
            }
            self.names.advance(names, &progress, &mut self.requests);
            self.sequence
                .push_back(Place::Ready(Item::Progress(progress)));
        }
    }

    fn abandon(&self, chunk: Chunk, progress: &mut Progress) {
        let samples = progress
            .dropped
            .count_records(&self.context.layouts, &chunk.batch);
        self.context
            .gauges
            .causes
            .abandoned
            .fetch_add(samples, Relaxed);
        self.buffer.backlog.chunk_left(&chunk);
    }

    /// The moment that the names must reach before the next job can start, if they have not.
    pub(crate) fn awaited_names(&mut self) -> Option<Moment> {
        let next = self
            .waiting
            .front()
            .filter(|next| !next.chunks.is_empty())?;
        let sealed = next.progress.sealed;
        (!self.names.knows_maps_until(sealed)).then_some(sealed)
    }

    /// Whether a wait for names holds up a snapshot, or so many deliveries that lanes hold back.
    pub(crate) fn is_in_a_hurry(&self, many_deliveries: usize) -> bool {
        self.waiting_snapshots > 0 || self.waiting.len() >= many_deliveries
    }

    /// Takes a chunk back from a worker.
    pub(crate) fn job_is_done(&mut self, ticket: Ticket, chunk: Chunk) {
        self.sequence[(ticket - self.first_ticket) as usize] = Place::Ready(Item::Chunk(chunk));
    }

    /// The next item, if it is ready. Call [`start_jobs`](Self::start_jobs) first.
    pub(crate) fn next_item(&mut self) -> Option<Item> {
        loop {
            let is_ready = |slot: &mut Place| !matches!(slot, Place::AtWorker);
            let Some(slot) = self.sequence.pop_front_if(is_ready) else {
                let is_over = self.has_ended && self.is_empty();
                return is_over.then(|| self.next_names().unwrap_or(Item::End));
            };
            self.first_ticket += 1;
            match slot {
                Place::Names(number) if !self.names.has_released(number) => {
                    return self.next_names();
                }
                Place::Names(_) | Place::AtWorker => {}
                Place::Ready(mut item) => {
                    self.hand_on(&mut item);
                    return Some(item);
                }
            }
        }
    }

    fn hand_on(&mut self, item: &mut Item) {
        match item {
            Item::Chunk(chunk) => {
                self.chunks_in_sequence -= 1;
                self.buffer.backlog.chunk_left(chunk);
            }
            Item::Progress(progress) => {
                progress.starved &= self.is_empty();
                if progress.scan.is_some() {
                    self.requests.push(Request::ScanIsDone);
                }
            }
            Item::Names(_) | Item::End => {}
        }
    }

    fn is_empty(&self) -> bool {
        self.sequence.is_empty() && self.waiting.is_empty()
    }

    /// The next names, ahead of whatever else waits.
    pub(crate) fn next_names(&mut self) -> Option<Item> {
        let names = self.names.release()?;
        self.buffer.backlog.side_band_left(names.records.len());
        Some(Item::Names(names))
    }
}

#[cfg(test)]
mod tests;
