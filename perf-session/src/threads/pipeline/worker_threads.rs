//! The workers' threads. They start when jobs queue up, and then stay.

use crate::error::Error;
use crate::handover::chunk::Chunk;
use crate::handover::delivery::Delivery;
use crate::handover::handoff::Rouser;
use crate::stages::worker::{Job, Ticket, Worker};
use crate::system::panics;
use crate::threads::relay::Workers;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

type Done = Result<(Ticket, Chunk), Error>;
pub(super) type NewWorker = Box<dyn FnMut() -> Result<Worker, Error> + Send>;

/// Another thread is worth starting for this many batches' worth of waiting bytes.
const BATCHES_PER_THREAD: usize = 2;

#[derive(Default)]
struct Queues {
    jobs: VecDeque<Job>,
    job_bytes: usize,
    done: VecDeque<Done>,
    idle_threads: usize,
    is_closed: bool,
}

struct Board {
    queues: Mutex<Queues>,
    job_came: Condvar,
    output: Rouser<Delivery>,
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` once it is closed.
    fn wait_for_job(&self) -> Option<Job> {
        let mut queues = self.lock();
        queues.idle_threads += 1;
        let is_idle = |queues: &mut Queues| queues.jobs.is_empty() && !queues.is_closed;
        queues = self
            .job_came
            .wait_while(queues, is_idle)
            .unwrap_or_else(PoisonError::into_inner);
        queues.idle_threads -= 1;
        queues.next_job()
    }

    fn work(&self, worker: &mut Worker, job: Job) {
        let done = panics::caught(|| worker.work(job));
        self.lock().done.push_back(done);
    }
}

impl Queues {
    fn next_job(&mut self) -> Option<Job> {
        let job = self.jobs.pop_front()?;
        self.job_bytes -= job.chunk.batch.len();
        Some(job)
    }
}

pub(super) struct WorkerThreads {
    board: Arc<Board>,
    new_worker: NewWorker,
    /// It works on the output's thread until there is another.
    first: Option<Worker>,
    threads: Vec<JoinHandle<()>>,
    most_threads: usize,
    batch_len: usize,
}

impl WorkerThreads {
    pub(super) fn new(
        mut new_worker: NewWorker,
        most_threads: usize,
        batch_len: usize,
        output: Rouser<Delivery>,
    ) -> Result<Self, Error> {
        Ok(Self {
            board: Arc::new(Board {
                queues: Mutex::default(),
                job_came: Condvar::new(),
                output,
            }),
            first: Some(new_worker()?),
            new_worker,
            threads: Vec::new(),
            most_threads,
            batch_len,
        })
    }

    fn start_thread(&mut self) -> Result<(), Error> {
        let mut worker = self.first.take().map_or_else(&mut self.new_worker, Ok)?;
        let board = self.board.clone();
        let body = move || {
            while let Some(job) = board.wait_for_job() {
                board.work(&mut worker, job);
                board.output.rouse();
            }
        };
        match thread::Builder::new().name("worker".into()).spawn(body) {
            Ok(thread) => self.threads.push(thread),
            // The others do its share.
            Err(_) => {
                self.most_threads = self.threads.len();
                if self.threads.is_empty() {
                    self.first = Some((self.new_worker)()?);
                }
            }
        }
        Ok(())
    }
}

impl Workers for WorkerThreads {
    fn submit(&mut self, job: Job) {
        let mut queues = self.board.lock();
        queues.job_bytes += job.chunk.batch.len();
        queues.jobs.push_back(job);
        let (has_idle, bytes) = (queues.idle_threads > 0, queues.job_bytes);
        drop(queues);
        if has_idle {
            self.board.job_came.notify_one();
        } else if bytes > BATCHES_PER_THREAD * self.batch_len
            && self.threads.len() < self.most_threads
            && let Err(error) = self.start_thread()
        {
            self.board.lock().done.push_back(Err(error));
        }
    }

    fn next_done(&mut self) -> Option<Done> {
        self.board.lock().done.pop_front()
    }

    fn lend_a_hand(&mut self) -> bool {
        let Some(worker) = &mut self.first else {
            return false;
        };
        let job = self.board.lock().next_job();
        job.map(|job| self.board.work(worker, job)).is_some()
    }
}

impl Drop for WorkerThreads {
    fn drop(&mut self) {
        let mut queues = self.board.lock();
        queues.is_closed = true;
        queues.jobs.clear();
        drop(queues);
        self.board.job_came.notify_all();
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}
