//! A writer's thread for each lane of a directory, near that lane's CPUs.

use crate::durations::LONGEST_WRITER_QUEUE;
use crate::handover::delivery::Delivery;
use crate::handover::handoff::Rouser;
use crate::stages::writer::{Order, Report, Writer, Writers};
use crate::system::affinity::{Pinning, allowed_cpus};
use crate::system::panics;
use crate::threads::shared::Shared;
use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

/// The writers together may have this much waiting for each of them: a ring's worth, so that one
/// lane's pass holds up no other's. A writer that is stuck for longer holds up all.
const MOST_BYTES_FOR_EACH: usize = 16 << 20;

type Bundle = Vec<(usize, Order)>;

#[derive(Default)]
struct Outcomes {
    obeyed: u64,
    reports: VecDeque<Report>,
    /// The output sleeps until `obeyed` is this.
    awaited: Option<u64>,
}

struct Board {
    outcomes: Mutex<Outcomes>,
    caught_up: Condvar,
    output: Rouser<Delivery>,
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, Outcomes> {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, orders: &Receiver<Bundle>) {
        let mut writer = Writer::default();
        for (stream, order) in orders.iter().flatten() {
            let obeyed = panics::caught(|| {
                writer.send(stream, order);
                Ok(writer.next_report())
            });
            let report =
                obeyed.unwrap_or_else(|panic| Some(Report::Failed(io::Error::other(panic))));
            let has_news = report.is_some();
            let mut outcomes = self.lock();
            outcomes.obeyed += 1;
            outcomes.reports.extend(report);
            let obeyed = outcomes.obeyed;
            let is_awaited = outcomes
                .awaited
                .take_if(|awaited| obeyed >= *awaited)
                .is_some();
            drop(outcomes);
            if is_awaited {
                self.caught_up.notify_one();
            } else if has_news {
                self.output.rouse();
            }
        }
    }
}

struct Desk {
    sender: Sender<Bundle>,
    /// Collected, so that one wake-up serves many.
    unsent: Bundle,
    thread: JoinHandle<()>,
}

pub(super) struct WriterThreads {
    board: Arc<Board>,
    shared: Arc<Shared>,
    desks: Vec<Desk>,
    desk_of_stream: Vec<usize>,
    with_unsent: Vec<usize>,
    ordered: u64,
    /// `ordered` may grow to this without a look at the writers.
    credit: u64,
    /// When their speed was last measured, what they had obeyed then, and the queue that suits it.
    measured: (Instant, u64, u64),
    /// Compressed batches are not the pool's, and so come on top of it.
    compresses: bool,
}

impl WriterThreads {
    /// One thread for each list of CPUs.
    pub(super) fn start(
        places: Vec<Arc<[u32]>>,
        desk_of_stream: Vec<usize>,
        shared: Arc<Shared>,
        compresses: bool,
        output: Rouser<Delivery>,
    ) -> io::Result<Self> {
        let mut writers = Self {
            board: Arc::new(Board {
                outcomes: Mutex::default(),
                caught_up: Condvar::new(),
                output,
            }),
            shared,
            desks: Vec::new(),
            desk_of_stream,
            with_unsent: Vec::new(),
            ordered: 0,
            credit: 0,
            measured: (Instant::now(), 0, u64::MAX),
            compresses,
        };
        let allowed: Arc<[u32]> = allowed_cpus().into();
        for (index, nearby) in places.into_iter().enumerate() {
            let ((sender, orders), board, allowed) =
                (mpsc::channel(), writers.board.clone(), allowed.clone());
            let body = move || {
                let cpus = nearby
                    .iter()
                    .copied()
                    .filter(|cpu| allowed.binary_search(cpu).is_ok());
                // From afar it is only slower.
                let _ = Pinning::default().move_to(&Vec::from_iter(cpus));
                board.serve(&orders);
            };
            writers.desks.push(Desk {
                sender,
                unsent: Vec::new(),
                thread: thread::Builder::new()
                    .name(format!("writer-{index}"))
                    .spawn(body)?,
            });
        }
        Ok(writers)
    }

    /// Returns how many orders have been obeyed, once that is at least `count`.
    fn wait_until(&mut self, count: u64) -> u64 {
        self.start();
        let mut outcomes = self.board.lock();
        while outcomes.obeyed < count {
            outcomes.awaited = Some(count);
            outcomes = self
                .board
                .caught_up
                .wait(outcomes)
                .unwrap_or_else(PoisonError::into_inner);
        }
        outcomes.obeyed
    }

    /// What writers hold cannot be dropped when memory runs short, so it is at most half the pool.
    fn most_orders(&self) -> u64 {
        let pool = &self.shared.buffer.pool;
        let share = pool.cap_bytes() / if self.compresses { 8 } else { 2 };
        let batches = share.min(self.desks.len() * MOST_BYTES_FOR_EACH) / pool.batch_len();
        let (.., quick_enough) = self.measured;
        (batches as u64)
            .min(quick_enough.max(4 * self.desks.len() as u64))
            .max(2)
    }

    fn measure_speed(&mut self, obeyed: u64) {
        let (at, before, _) = self.measured;
        if at.elapsed() >= LONGEST_WRITER_QUEUE {
            let queue =
                (obeyed - before) as f64 * LONGEST_WRITER_QUEUE.div_duration_f64(at.elapsed());
            self.measured = (Instant::now(), obeyed, queue as u64);
        }
    }
}

impl Writers for WriterThreads {
    fn send(&mut self, stream: usize, order: Order) {
        if self.ordered >= self.credit {
            let most = self.most_orders();
            let with_room = (self.ordered + most.div_ceil(8)).saturating_sub(most);
            let obeyed = self.wait_until(with_room);
            self.measure_speed(obeyed);
            self.credit = obeyed + most;
        }
        self.ordered += 1;
        let desk = self.desk_of_stream.get(stream).copied().unwrap_or(0);
        if self.desks[desk].unsent.is_empty() {
            self.with_unsent.push(desk);
        }
        self.desks[desk].unsent.push((stream, order));
    }

    fn start(&mut self) {
        for desk in self.with_unsent.drain(..) {
            let Desk { sender, unsent, .. } = &mut self.desks[desk];
            // A thread lives for as long as its sender.
            let _ = sender.send(std::mem::take(unsent));
        }
    }

    fn wait(&mut self) {
        self.wait_until(self.ordered);
    }

    fn next_report(&mut self) -> Option<Report> {
        self.board.lock().reports.pop_front()
    }
}

impl Drop for WriterThreads {
    fn drop(&mut self) {
        let threads: Vec<_> = self.desks.drain(..).map(|desk| desk.thread).collect();
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
