//! A writer's thread for each lane of a directory, near that lane's CPUs.

use crate::affinity::{Pinning, allowed_cpus};
use crate::delivery::Delivery;
use crate::handoff::Rouser;
use crate::panics;
use crate::shared::Shared;
use crate::writer::{Order, Report, Writer, Writers};
use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

/// What each writer may have waiting: a ring's worth, so that one lane's pass holds up no other's.
const MOST_BYTES_FOR_EACH: usize = 16 << 20;

type Orders = Vec<(usize, Order)>;

#[derive(Default)]
struct Tally {
    obeyed: u64,
    reports: VecDeque<Report>,
    /// The output sleeps until `obeyed` is this.
    awaited: Option<u64>,
}

struct Board {
    tally: Mutex<Tally>,
    caught_up: Condvar,
    output: Rouser<Delivery>,
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, orders: &Receiver<Orders>) {
        let mut writer = Writer::default();
        for (stream, order) in orders.iter().flatten() {
            let obeyed = panics::caught(|| {
                writer.send(stream, order);
                Ok(writer.next_report())
            });
            let report =
                obeyed.unwrap_or_else(|panic| Some(Report::Failed(io::Error::other(panic))));
            let has_news = report.is_some();
            let mut tally = self.lock();
            tally.obeyed += 1;
            tally.reports.extend(report);
            let obeyed = tally.obeyed;
            let is_awaited = tally
                .awaited
                .take_if(|awaited| obeyed >= *awaited)
                .is_some();
            drop(tally);
            if is_awaited {
                self.caught_up.notify_one();
            } else if has_news {
                self.output.rouse();
            }
        }
    }
}

struct Desk {
    sender: Sender<Orders>,
    /// Collected, so that one wake-up serves many.
    unsent: Orders,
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
}

impl WriterThreads {
    /// One thread for each list of CPUs.
    pub(super) fn start(
        places: Vec<Arc<[u32]>>,
        desk_of_stream: Vec<usize>,
        shared: Arc<Shared>,
        output: Rouser<Delivery>,
    ) -> io::Result<Self> {
        let mut writers = Self {
            board: Arc::new(Board {
                tally: Mutex::default(),
                caught_up: Condvar::new(),
                output,
            }),
            shared,
            desks: Vec::new(),
            desk_of_stream,
            with_unsent: Vec::new(),
            ordered: 0,
            credit: 0,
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
        let mut tally = self.board.lock();
        while tally.obeyed < count {
            tally.awaited = Some(count);
            tally = self
                .board
                .caught_up
                .wait(tally)
                .unwrap_or_else(PoisonError::into_inner);
        }
        tally.obeyed
    }

    /// What writers hold cannot be dropped when memory runs short, so it is at most half the pool.
    fn most_orders(&self) -> u64 {
        let pool = &self.shared.pool;
        let bytes = (pool.cap_bytes() / 2).min(self.desks.len() * MOST_BYTES_FOR_EACH);
        (bytes / pool.batch_len()).max(2) as u64
    }
}

impl Writers for WriterThreads {
    fn send(&mut self, stream: usize, order: Order) {
        if self.ordered >= self.credit {
            let most = self.most_orders();
            let with_room = (self.ordered + most.div_ceil(8)).saturating_sub(most);
            self.credit = self.wait_until(with_room) + most;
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
