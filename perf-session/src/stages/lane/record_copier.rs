//! The hot loop: each record of a ring is counted, unwound or trimmed, set aside or dropped.

use super::outbox::{Outbox, Slot};
use super::ring_walker::RingWalker;
use super::thread_counts::ThreadCounts;
use crate::handover::chunk::{Chunk, Tally};
use crate::stages::unwinding::InRings;
use perf_data::record::{Kind, Record};
use perf_data::{Attr, Layouts, UserStack};
use perf_evsel::IdAliases;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

/// Of the stack copies that are full, this many are examined, and after them one in every
/// `EXAMINED_EVERY`, which is prime so that it does not keep meeting the same of several threads.
const EXAMINED_FIRST: u64 = 16;
const EXAMINED_EVERY: u64 = 61;

#[derive(Clone, Default)]
pub(crate) struct Copying {
    pub(crate) trim_stacks: bool,
    /// Whether to judge if full copies lack frames.
    pub(crate) examines_stacks: bool,
    /// By event: whether samples of our own process are unwanted.
    pub(crate) excludes_recorder: Vec<bool>,
    pub(crate) aliases: IdAliases,
    /// By event, its attr if its threads' counts are to be summed.
    pub(crate) summed_counts: Vec<Option<Attr>>,
    pub(crate) in_rings: Option<Arc<InRings>>,
}

pub(super) struct RecordCopier {
    layouts: Arc<Layouts>,
    copying: Copying,
    /// Our pid, if any event excludes it.
    unwanted_pid: Option<u32>,
    full_copies: Cell<u64>,
    /// What the last examined copy showed, which stands for those that follow it.
    lacked_frames: Cell<bool>,
    thread_counts: Option<RefCell<ThreadCounts>>,
    walker: Option<RefCell<RingWalker>>,
    /// A ring cannot be written to, so records whose ids or counts must change come by way of this.
    rewritten: Cell<Vec<u8>>,
}

impl RecordCopier {
    pub(super) fn new(layouts: Arc<Layouts>, copying: Copying) -> Self {
        let unwanted_pid = copying
            .excludes_recorder
            .contains(&true)
            .then(std::process::id);
        Self {
            thread_counts: ThreadCounts::new(&copying.summed_counts).map(RefCell::new),
            walker: copying
                .in_rings
                .clone()
                .map(RingWalker::new)
                .map(RefCell::new),
            layouts,
            copying,
            unwanted_pid,
            full_copies: Cell::new(0),
            lacked_frames: Cell::new(false),
            rewritten: Cell::default(),
        }
    }

    pub(super) fn walker(&mut self) -> Option<&mut RingWalker> {
        self.walker.as_mut().map(RefCell::get_mut)
    }

    /// Takes the whole records at the start of `bytes`, and returns their length.
    pub(super) fn copy(&self, bytes: &[u8], slot: Slot, outbox: &mut Outbox) -> usize {
        if self.copying.aliases.is_empty() && self.thread_counts.is_none() {
            return self.copy_as_they_are(bytes, slot, outbox);
        }
        let mut rewritten = self.rewritten.take();
        bytes.clone_into(&mut rewritten);
        self.copying.aliases.apply(&self.layouts, &mut rewritten);
        if let Some(counts) = &self.thread_counts {
            counts.borrow_mut().apply(&self.layouts, &mut rewritten);
        }
        let taken = self.copy_as_they_are(&rewritten, slot, outbox);
        self.rewritten.set(rewritten);
        taken
    }

    fn copy_as_they_are(&self, bytes: &[u8], slot: Slot, outbox: &mut Outbox) -> usize {
        let mut rest = bytes;
        outbox.retry_pool();
        loop {
            if let Some(chunk) = outbox
                .open_chunk(slot)
                .filter(|_| !self.layouts.copies_stacks())
            {
                rest = &rest[self.take_plain_samples(rest, chunk)..];
            }
            let Some(record) = Record::first(rest) else {
                return bytes.len() - rest.len();
            };
            self.take_one(record, slot, outbox);
            rest = &rest[record.bytes().len()..];
        }
    }

    /// Takes the leading samples that need no change and fit the chunk, with one copy.
    fn take_plain_samples(&self, bytes: &[u8], chunk: &mut Chunk) -> usize {
        let fitting = &bytes[..bytes.len().min(chunk.room())];
        let (mut rest, mut tally, mut last_pid) = (fitting, Tally::default(), None);
        while let Some(sample) = Record::first(rest).filter(|record| record.kind() == Kind::SAMPLE)
        {
            let pid = self.layouts.pid(sample);
            if pid != last_pid {
                if pid == self.unwanted_pid {
                    break;
                }
                chunk.pids.extend(pid);
                last_pid = pid;
            }
            tally.count(self.layouts.time(sample));
            let len = sample.bytes().len();
            let alike = self
                .layouts
                .like_samples(rest)
                .skip(1)
                .take_while(|it| Some(it.0) == pid);
            rest = &rest[len..];
            for (_, time) in alike {
                tally.count(Some(time));
                rest = &rest[len..];
            }
        }
        let run = &fitting[..fitting.len() - rest.len()];
        chunk.batch.extend_from_slice(run);
        chunk.tally.add(tally);
        run.len()
    }

    fn take_one(&self, record: Record<'_>, slot: Slot, outbox: &mut Outbox) {
        match record.kind() {
            Kind::SAMPLE => self.take_sample(record, slot, outbox),
            // These come as often as samples do, and name nothing.
            Kind::SWITCH | Kind::SWITCH_CPU_WIDE | Kind::CALLCHAIN_DEFERRED => {
                match outbox.chunk_with_room(slot, record.bytes().len()) {
                    Some(chunk) => chunk.batch.extend_from_slice(record.bytes()),
                    None => outbox.drop_side_band(record),
                }
            }
            _ => {
                // Side band is written before the samples that it travels with. Where readers have
                // no times to sort by, earlier samples must leave first.
                if self.layouts.time(record).is_none() {
                    outbox.deliver_chunk_if_affordable(slot);
                }
                outbox.keep_side_band(record);
            }
        }
    }

    fn take_sample(&self, sample: Record<'_>, slot: Slot, outbox: &mut Outbox) {
        let event = || self.layouts.event_of(sample).unwrap_or(0);
        let pid = self.layouts.pid(sample);
        if pid.is_some()
            && pid == self.unwanted_pid
            && self.copying.excludes_recorder.get(event()) == Some(&true)
        {
            return;
        }
        let mut walker = self.walker.as_ref().map(RefCell::borrow_mut);
        let unwound = walker
            .as_mut()
            .and_then(|it| it.unwind(&self.layouts, sample));
        let has_copy = unwound.is_none() && self.layouts.has_place_for_stack(sample);
        let sample = unwound.unwrap_or(sample);
        let stack = has_copy.then(|| self.layouts.user_stack(sample)).flatten();
        let to_trim = stack.filter(|_| self.copying.trim_stacks);
        let len = to_trim.map_or(sample.bytes().len(), |stack| stack.trimmed_len(sample));
        let Some(chunk) = outbox.chunk_with_room(slot, len) else {
            return outbox.drop_sample(sample);
        };
        chunk
            .stack_copies
            .extend(has_copy.then_some(chunk.batch.len()));
        match to_trim {
            Some(stack) => stack.trim(sample, |piece| chunk.batch.extend_from_slice(piece)),
            None => chunk.batch.extend_from_slice(sample.bytes()),
        }
        chunk.pids.extend(pid);
        chunk.tally.count(self.layouts.time(sample));
        chunk.tally.stacks += u64::from(stack.is_some());
        chunk.tally.stacks_cut_short += u64::from(stack.is_some_and(|stack| {
            stack.is_cut_short() && self.copying.examines_stacks && self.lacks_frames(stack, sample)
        }));
    }

    fn lacks_frames(&self, full: UserStack, sample: Record<'_>) -> bool {
        let earlier = self.full_copies.replace(self.full_copies.get() + 1);
        if earlier < EXAMINED_FIRST || earlier.is_multiple_of(EXAMINED_EVERY) {
            self.lacked_frames.set(full.lacks_frames(sample));
        }
        self.lacked_frames.get()
    }
}
