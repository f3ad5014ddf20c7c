//! A lane: one thread, and the rings that it drains.
//!
//! It never waits for a disk, a compressor or `/proc`, and it sleeps after every pass.

mod assign;
mod outbox;
mod overflow;
mod scheduling;
mod sorter;
mod wait;

pub(crate) use assign::{Assignment, assign, merge};
pub(crate) use sorter::Sorting;

use crate::coordinator::Message;
use crate::delivery::{Census, Delivery, Moment, samples};
use crate::handoff::Sender;
use crate::panics;
use crate::shared::{Orders, Shared};
use crate::{Error, Notice};
use outbox::Outbox;
use perf_data::record::records;
use perf_evsel::Role;
use perf_mmap::RingReader;
use scheduling::{Pinning, Priority};
use sorter::Sorter;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use wait::{Waiter, Wake};

/// How much of a ring is read before it is released: small enough to stay in the cache between
/// the walk and the copy, and larger than any record.
const STEP: usize = 128 << 10;

/// The least time between two passes that find little. Without it, rings that wake us for every
/// sample would keep us busy with the events that our own waking causes.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

/// When the pool is empty, records stay in a ring that has room for this long, since the output may
/// only need a moment. Not for longer, because the side band among them waits too.
const LONGEST_HOLD: Duration = Duration::from_millis(100);

/// A ring, wherever it comes from.
pub(crate) struct Ring {
    pub(crate) reader: Box<dyn RingReader>,
    pub(crate) role: Role,
    pub(crate) bytes: usize,
    pub(crate) cpu: Option<u32>,
    /// Any of these becomes readable at the ring's wake-up mark, until it hangs up.
    pub(crate) descriptors: Vec<Arc<OwnedFd>>,
}

#[derive(Clone)]
pub(crate) struct Settings {
    /// The longest that a record waits in a ring below its wake-up mark, or in an unfilled batch.
    pub(crate) tick: Duration,
    /// A pass that finds fewer bytes leaves its unfilled batches for the next pass to fill.
    pub(crate) linger_below: usize,
    pub(crate) flush_bytes: usize,
    /// Whether a tick overrides `flush_bytes`.
    pub(crate) tick_flushes: bool,
    pub(crate) realtime: Option<u8>,
    pub(crate) sorting: Sorting,
}

struct Lane {
    shared: Arc<Shared>,
    settings: Settings,
    rings: Vec<assign::AssignedRing>,
    sorter: Sorter,
    outbox: Outbox,
    pinning: Pinning,
    obeyed: Orders,
    /// One ring was drained and another left below `flush_bytes`, so no round can end.
    rounds_held_up: bool,
    /// Since when each pass has found the pool empty.
    starved_since: Option<Moment>,
    /// The last pass left records in a ring for want of a batch.
    holding: bool,
}

/// Starts lane number `index`, and returns once it runs at its priority.
pub(crate) fn spawn(
    index: usize,
    assignment: Assignment,
    settings: Settings,
    shared: Arc<Shared>,
    sender: Sender<Delivery>,
) -> Result<JoinHandle<()>, Error> {
    let (report, setup) = mpsc::channel();
    let body = move || {
        let mut pinning = Pinning::default();
        if let Err(cause) = pinning.move_to(&assignment.cpus) {
            let text = format!(
                "cannot pin thread {index} to CPUs {:?}: {cause}",
                assignment.cpus
            );
            shared.handle.tell(Message::Notice(Notice::Warning(text)));
        }
        let priority = match Priority::raise(settings.realtime) {
            Ok(priority) => priority,
            Err(error) => return drop(report.send(error)),
        };
        let sorter = Sorter::new(shared.layouts.clone(), settings.sorting.clone());
        let outbox = Outbox::new(index, shared.clone(), sender);
        let mut lane = Lane {
            shared,
            settings,
            rings: assignment.rings,
            sorter,
            outbox,
            pinning,
            obeyed: Orders::default(),
            rounds_held_up: false,
            starved_since: None,
            holding: false,
        };
        drop(report);
        let run = || {
            lane.run(index, priority)
                .map_err(Error::system("read a ring"))
        };
        if let Err(error) = panics::caught(run) {
            lane.shared.handle.tell(Message::Failed(error));
            lane.outbox.give_up();
        }
    };
    let thread = thread::Builder::new()
        .name(format!("lane-{index}"))
        .spawn(body)
        .map_err(Error::no_thread)?;
    setup.recv().map_or(Ok(thread), Err)
}

impl Lane {
    fn run(&mut self, index: usize, mut priority: Priority) -> io::Result<()> {
        let shared = self.shared.clone();
        let mut waiter = Waiter::new(
            self.rings.iter().map(|assigned| &assigned.ring),
            self.settings.tick,
        );
        while !self.obeyed.stop && self.outbox.is_open() {
            if waiter.just_hung_up() {
                shared.handle.tell(Message::LaneHungUp);
            }
            let asleep = shared.now();
            let wake = match self.holding {
                true => Wake::default(),
                false => waiter.wait(&shared.wakers[index], shared.spotter.get())?,
            };
            let slept = shared.now() - asleep;
            let found_much = self.pass(wake)?;
            priority.review();
            if self.holding || (!found_much && !wake.ordered) {
                thread::sleep(SHORTEST_SLEEP.saturating_sub(slept));
            }
        }
        Ok(())
    }

    /// Drains every ring up to its present head. Returns whether one was a quarter full.
    fn pass(&mut self, wake: Wake) -> io::Result<bool> {
        let orders = self.shared.orders();
        let snapshot = orders.snapshots != self.obeyed.snapshots;
        let census = orders.censuses != self.obeyed.censuses;
        let urgent = wake.ordered || snapshot || census || orders.stop;
        let flush = urgent || (wake.tick && (self.settings.tick_flushes || self.rounds_held_up));
        self.obeyed = orders;

        let began = self.shared.now();
        self.outbox.begin_pass(orders.stop);
        let may_hold = !urgent
            && self
                .starved_since
                .is_none_or(|since| began < since + LONGEST_HOLD);
        self.holding = false;
        let (mut found_bytes, mut found_much, mut complete) = (0, false, true);
        for index in 0..self.rings.len() {
            let ring = &mut self.rings[index].ring;
            if ring.role == Role::Overwrite && !snapshot && !orders.stop {
                continue;
            }
            let len = ring.reader.begin_pass()?;
            if len == 0 {
                continue;
            }
            if ring.role == Role::Forward
                && !flush
                && len < self.settings.flush_bytes.min(ring.bytes / 4)
            {
                complete = false;
                continue;
            }
            found_bytes += len;
            found_much |= len >= ring.bytes / 4;
            self.drain(index, may_hold)?;
        }
        complete &= !self.holding;
        let is_starved = self.holding || self.outbox.pool_is_empty();
        self.starved_since = is_starved.then(|| self.starved_since.unwrap_or(began));
        let found = found_bytes > 0;
        self.shared
            .handle
            .gauges
            .wakeups
            .fetch_add(found.into(), Relaxed);
        self.rounds_held_up = !complete && (found || self.rounds_held_up);
        let census = census.then(|| self.take_census());
        self.outbox.end_pass(outbox::PassEnd {
            complete_at: complete.then_some(began),
            urgent,
            may_linger: !wake.tick && found_bytes < self.settings.linger_below,
            snapshot,
            census,
        });
        Ok(found_much)
    }

    fn drain(&mut self, index: usize, may_hold: bool) -> io::Result<()> {
        let assign::AssignedRing {
            ring,
            stream,
            read_from,
            overflow,
        } = &mut self.rings[index];
        // Reading from afar is only slower, so a CPU that we may not use is no failure.
        let _ = self.pinning.move_to(read_from);
        overflow.begin_pass();
        loop {
            self.outbox.ring_was_full = overflow.explains_a_loss() || ring.role != Role::Forward;
            let has_room = ring.reader.unread() < ring.bytes / 4 * 3;
            let pending = ring.reader.pending()?;
            let step = &pending[..pending.len().min(STEP)];
            let taken = match ring.role {
                _ if step.is_empty() => return Ok(()),
                Role::Trigger => {
                    if samples(step).next().is_some() {
                        self.shared.handle.tell(Message::Triggered);
                    }
                    records(step).map(|record| record.bytes().len()).sum()
                }
                Role::Forward if may_hold && has_room && self.outbox.pool_is_empty() => {
                    self.holding = true;
                    return Ok(());
                }
                _ => self.sorter.sort(step, *stream, &mut self.outbox),
            };
            if taken == 0 {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "it does not begin with a whole record",
                ));
            }
            if ring.role == Role::Forward && overflow.observe(ring.reader.unread()) {
                self.shared.causes.a_ring_was_full.store(true, Relaxed);
            }
            ring.reader.release(taken)?;
        }
    }

    fn take_census(&self) -> Census {
        let (mut census, mut copy) = (Census::default(), Vec::new());
        let layouts = &self.shared.layouts;
        for assigned in &self.rings {
            copy.clear();
            assigned.ring.reader.peek(&mut copy);
            for record in records(&copy) {
                let time = layouts.time(record).unwrap_or(0);
                let oldest = census
                    .entry(layouts.pid(record).unwrap_or(0))
                    .or_insert(time);
                *oldest = time.min(*oldest);
            }
        }
        census
    }
}
