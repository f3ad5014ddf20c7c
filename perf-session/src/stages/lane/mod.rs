//! A lane: drains its rings in passes, and delivers what it finds to the sequencer.
//!
//! It never waits for a disk, a compressor or `/proc`, and knows nothing of files or other lanes.

mod outbox;
mod overflow;
mod record_copier;
mod ring_walker;
mod thread_counts;

pub(crate) use outbox::{BEHIND, Links};
pub(crate) use record_copier::Copying;

use crate::durations::LONGEST_HOLD;
use crate::handover::chunk::samples;
use crate::handover::context::Context;
use crate::handover::delivery::{Delivery, RingScan};
use crate::handover::handoff::Sender;
use crate::handover::message::Message;
use crate::handover::orders::Ordered;
use crate::handover::requests::Requests;
use crate::handover::ring::Ring;
use crate::handover::time::Moment;
use crate::system::affinity::Pinning;
use outbox::{Outbox, PassEnd, Slot};
use overflow::OverflowWatch;
use perf_data::record::{Record, records};
use perf_evsel::Role;
use record_copier::RecordCopier;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How much of a ring is read before it is released: small enough to stay in the cache between
/// the walk and the copy, and larger than any record.
const STEP: usize = 128 << 10;

/// A ring, and what its lane is to do with it.
pub(crate) struct LaneRing {
    pub(crate) ring: Ring,
    pub(crate) stream: usize,
    /// Where the thread moves to read it; it stays put if empty.
    pub(crate) read_from: Arc<[u32]>,
}

#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// Whether unfilled batches may wait until the next tick. Full ones take fewer writes, and
    /// compress better.
    pub(crate) lingers: bool,
    pub(crate) flush_bytes: usize,
    /// Whether a tick overrides `flush_bytes`.
    pub(crate) tick_drains_all: bool,
    /// The largest copy of a stack in a sample.
    pub(crate) stack_bytes: usize,
    pub(crate) copying: Copying,
}

/// Why a pass is made, if not because a ring has reached its mark.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wake {
    pub(crate) ordered: bool,
    pub(crate) tick: bool,
}

/// What should come after a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AfterPass {
    /// It found little, so the next should not come at once.
    Rest,
    Wait,
    /// It left records in a ring for want of a batch, and nothing will wake the lane for them.
    RetrySoon,
    Stop,
}

struct WatchedRing {
    assigned: LaneRing,
    slot: Slot,
    overflow: OverflowWatch,
}

pub(crate) struct Lane {
    context: Context,
    settings: Settings,
    rings: Vec<WatchedRing>,
    copier: RecordCopier,
    outbox: Outbox,
    pinning: Pinning,
    obeyed: Ordered,
    /// One ring was drained and another left below `flush_bytes`, so no round can end.
    rounds_held_up: bool,
    /// Since when each pass has found the pool empty.
    starved_since: Option<Moment>,
}

impl Lane {
    pub(crate) fn new(
        index: usize,
        rings: Vec<LaneRing>,
        settings: Settings,
        links: Links,
        sender: Sender<Delivery>,
    ) -> Self {
        let context = links.context.clone();
        let mut outbox = Outbox::new(index, links, sender);
        let watched = |assigned: LaneRing| WatchedRing {
            slot: outbox.slot_for(assigned.stream),
            overflow: OverflowWatch::new(assigned.ring.bytes, settings.stack_bytes),
            assigned,
        };
        Self {
            rings: rings.into_iter().map(watched).collect(),
            copier: RecordCopier::new(context.layouts.clone(), settings.copying.clone()),
            context,
            settings,
            outbox,
            pinning: Pinning::default(),
            obeyed: Ordered::default(),
            rounds_held_up: false,
            starved_since: None,
        }
    }

    pub(crate) fn requests(&mut self) -> &mut Requests {
        &mut self.outbox.requests
    }

    /// Drains every ring up to its present head.
    pub(crate) fn pass(&mut self, wake: Wake, orders: Ordered) -> io::Result<AfterPass> {
        let obeyed = std::mem::replace(&mut self.obeyed, orders);
        let (snapshot, scan) = (
            orders.snapshots != obeyed.snapshots,
            orders.scans != obeyed.scans,
        );
        let urgent = wake.ordered || snapshot || scan || orders.stop;
        let drains_all =
            urgent || (wake.tick && (self.settings.tick_drains_all || self.rounds_held_up));
        let began = self.context.now();
        let may_hold = !urgent
            && self
                .starved_since
                .is_none_or(|since| began < since + LONGEST_HOLD);

        self.outbox.begin_pass(orders.stop);
        let (mut found_bytes, mut found_much, mut skipped, mut held) = (0, false, false, false);
        let fixed = self.look_ahead()?;
        for index in 0..self.rings.len() {
            let ring = &mut self.rings[index].assigned.ring;
            if ring.role == Role::Overwrite && !snapshot && !orders.stop {
                continue;
            }
            let len = fixed
                .get(index)
                .map_or_else(|| ring.reader.begin_pass(), |&len| Ok(len))?;
            if len == 0 {
                continue;
            }
            if ring.role == Role::Forward
                && !drains_all
                && len < self.settings.flush_bytes.min(ring.bytes / 4)
            {
                skipped = true;
                continue;
            }
            found_bytes += len;
            found_much |= len >= ring.bytes / 4;
            held |= !self.drain(index, may_hold)?;
            self.outbox.note_gap(self.rings[index].overflow.take_gap());
        }

        if let Some(walker) = self.copier.walker() {
            walker.end_pass();
        }
        let (found, complete) = (found_bytes > 0, !skipped && !held);
        let is_starved = held || (found && self.outbox.pool_is_empty());
        self.starved_since = is_starved.then(|| self.starved_since.unwrap_or(began));
        self.rounds_held_up = !complete && (found || self.rounds_held_up);
        self.context.gauges.wakeups.fetch_add(found.into(), Relaxed);
        let scan = scan.then(|| self.scan_rings());
        // With nothing new in any ring, the names are in for all that it delivers, and nobody needs another pass.
        let ended = self.context.now();
        let is_quiet = (self.rings.iter()).all(|it| it.assigned.ring.reader.unread() == 0);
        self.outbox.end_pass(PassEnd {
            ended,
            complete_at: complete.then_some(if is_quiet { ended } else { began }),
            urgent,
            may_linger: !wake.tick && self.settings.lingers,
            snapshot,
            scan,
        });
        Ok(match () {
            () if orders.stop || !self.outbox.is_open() => AfterPass::Stop,
            () if held => AfterPass::RetrySoon,
            () if found_much || wake.ordered => AfterPass::Wait,
            () => AfterPass::Rest,
        })
    }

    /// To unwind in the rings, it fixes the end of the pass in all of them first, and returns their
    /// lengths. Any mapping that those samples have seen is in some ring by then.
    fn look_ahead(&mut self) -> io::Result<Vec<usize>> {
        let Some(walker) = self.copier.walker() else {
            return Ok(Vec::new());
        };
        let rings = self.rings.iter_mut().map(|it| &mut it.assigned.ring);
        let lengths = rings
            .map(|ring| ring.reader.begin_pass())
            .collect::<io::Result<Vec<_>>>()?;
        walker.begin_pass(&self.context.layouts);
        Ok(lengths)
    }

    /// While one ring's samples are walked, all the others go on filling.
    fn walk_only_with_room(&mut self) {
        let mut rings = self.rings.iter().map(|it| &it.assigned.ring);
        if let Some(walker) = self.copier.walker()
            && walker.is_on()
            && !rings.all(has_room)
        {
            walker.leave_to_workers();
        }
    }

    /// Returns whether it came to the end of the ring's pass.
    fn drain(&mut self, index: usize, may_hold: bool) -> io::Result<bool> {
        // Reading from afar is only slower, so a CPU that we may not use is no failure.
        let _ = self.pinning.move_to(&self.rings[index].assigned.read_from);
        self.rings[index].overflow.begin_pass();
        loop {
            self.walk_only_with_room();
            let WatchedRing {
                assigned,
                slot,
                overflow,
            } = &mut self.rings[index];
            let (ring, outbox) = (&mut assigned.ring, &mut self.outbox);
            outbox.ring_was_full = overflow.explains_a_loss() || ring.role != Role::Forward;
            let has_room = has_room(ring);
            let pending = ring.reader.pending()?;
            let step = &pending[..pending.len().min(STEP)];
            let time = Record::first(step).and_then(|first| self.context.layouts.time(first));
            let taken = match ring.role {
                _ if step.is_empty() => return Ok(true),
                Role::Trigger => {
                    if samples(step).next().is_some() {
                        outbox.requests.tell(Message::Triggered);
                    }
                    records(step).map(|record| record.bytes().len()).sum()
                }
                Role::Forward if may_hold && has_room && outbox.would_drop(*slot, step.len()) => {
                    return Ok(false);
                }
                _ => self.copier.copy(step, *slot, outbox),
            };
            if taken == 0 {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "it does not begin with a whole record",
                ));
            }
            if ring.role == Role::Forward && overflow.observe(ring.reader.unread()) {
                self.context.gauges.causes.overflows.fetch_add(1, Relaxed);
            }
            ring.reader.release(taken)?;
            overflow.step_is_done(time, ring.reader.unread() + taken);
        }
    }

    fn scan_rings(&self) -> RingScan {
        let (mut scan, mut copy) = (RingScan::default(), Vec::new());
        let layouts = &self.context.layouts;
        for watched in &self.rings {
            copy.clear();
            watched.assigned.ring.reader.peek(&mut copy);
            for record in records(&copy) {
                scan.note(
                    layouts.pid(record).unwrap_or(0),
                    layouts.time(record).unwrap_or(0),
                );
            }
        }
        scan
    }

    /// Delivers what is whole after a failed pass, so that nobody waits for this lane.
    pub(crate) fn give_up(&mut self) {
        self.outbox.give_up();
    }
}

fn has_room(ring: &Ring) -> bool {
    ring.reader.unread() < ring.bytes / 4 * 3
}

#[cfg(test)]
mod tests;
