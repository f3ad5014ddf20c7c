//! Running jobs on threads, for where io_uring is not to be had.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use super::Engine;
use super::job::{Files, Job};

const WORKER_LIVES: &str = "a worker runs until its channel is closed";

/// One worker for each job in flight. They start when first needed, and so inherit the signal
/// mask of the thread that submits.
#[derive(Default)]
pub(crate) struct Threads {
    running: VecDeque<Running>,
    idle: Vec<Worker>,
}

enum Running {
    On(Worker),
    /// Already run by the caller, because no thread could be started.
    Stopped(Job),
}

struct Worker {
    jobs: Sender<Job>,
    stopped: Receiver<Job>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn spawn(files: Arc<Files>) -> io::Result<Self> {
        let (jobs, inbox) = channel::<Job>();
        let (outbox, stopped) = channel();
        let thread = thread::Builder::new()
            .name("aio-write".into())
            .spawn(move || {
                for mut job in inbox {
                    job.run(&files);
                    // If nobody listens, dropping the job is all that is left to do.
                    let _ = outbox.send(job);
                }
            })?;
        Ok(Self {
            jobs,
            stopped,
            thread,
        })
    }
}

impl Engine for Threads {
    fn start(&mut self, mut job: Job, files: &Arc<Files>) {
        let worker = self
            .idle
            .pop()
            .or_else(|| Worker::spawn(Arc::clone(files)).ok());
        self.running.push_back(match worker {
            Some(worker) => {
                worker.jobs.send(job).expect(WORKER_LIVES);
                Running::On(worker)
            }
            None => {
                job.run(files);
                Running::Stopped(job)
            }
        });
    }

    fn oldest(&mut self, wait: bool, _: &Files) -> Option<Job> {
        let worker = match self.running.pop_front()? {
            Running::On(worker) => worker,
            Running::Stopped(job) => return Some(job),
        };
        let job = match wait {
            true => Some(worker.stopped.recv().expect(WORKER_LIVES)),
            false => worker.stopped.try_recv().ok(),
        };
        match job {
            Some(_) => self.idle.push(worker),
            None => self.running.push_front(Running::On(worker)),
        }
        job
    }
}

impl Drop for Threads {
    /// Joins the workers, so that the file is closed once the writer is gone.
    fn drop(&mut self) {
        for Worker { jobs, thread, .. } in self.idle.drain(..) {
            drop(jobs);
            let _ = thread.join();
        }
    }
}
