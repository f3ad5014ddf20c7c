//! The program's one thread beside the session's. It takes the signals, notices a pipe's reader
//! leaving, and keeps the live line up to date.

use crate::console::Console;
use crate::kernel_time::KernelTime;
use crate::signals::{self, Signals};
use crate::status::Status;
use crate::stopping::{Step, Stopping, ends_the_command};
use anyhow::Context;
use libc::c_int;
use perf_session::{Handle, WorkloadHandle};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// How long an abandoned recording gets to close its files.
const LAST_CHANCE: Duration = Duration::from_millis(300);

/// What the watcher and the main thread tell each other.
#[derive(Default)]
pub(crate) struct News {
    /// The signal that stopped the recording, if one did.
    pub(crate) stop_signal: OnceLock<c_int>,
    pub(crate) reader_left: AtomicBool,
    pub(crate) watcher_panicked: AtomicBool,
    pub(crate) started: AtomicBool,
    /// The session is over, and at most the command is waited for.
    pub(crate) finished: AtomicBool,
}

pub(crate) struct Watcher {
    pub(crate) handle: Handle,
    pub(crate) workload: Option<WorkloadHandle>,
    pub(crate) console: Console,
    /// Whether SIGUSR2 asks for a snapshot.
    pub(crate) snapshots: bool,
    /// An idle recording would not notice its reader leaving.
    pub(crate) pipe: Option<File>,
    pub(crate) status: Option<Status>,
    pub(crate) kernel_time: Arc<KernelTime>,
    pub(crate) news: Arc<News>,
}

/// Someone wants us gone.
struct Impatience {
    signal: c_int,
    deadline: Instant,
}

impl Watcher {
    /// Call it after the workload is forked, and before any other thread is started.
    pub(crate) fn start(self) -> anyhow::Result<()> {
        let signals = Signals::take(self.status.is_some()).context("cannot listen for signals")?;
        thread::Builder::new()
            .name("watcher".into())
            .spawn(move || {
                let (handle, news) = (self.handle.clone(), self.news.clone());
                // It returns only by a panic, and then no signal could stop the recording.
                let _ = catch_unwind(AssertUnwindSafe(|| self.run(&signals)));
                news.watcher_panicked.store(true, SeqCst);
                handle.stop();
            })
            .map(drop)
            .map_err(|cause| perf_session::Error::no_thread(cause).into())
    }

    fn run(mut self, signals: &Signals) {
        let (mut stopping, mut impatience) = (Stopping::default(), None);
        loop {
            let ticks =
                self.status.is_some() || impatience.is_some() || self.kernel_time.needs_watching();
            self.sleep(signals, ticks);
            while let Some(signal) = signals.next() {
                match signal {
                    libc::SIGUSR2 if self.snapshots => self.handle.snapshot(),
                    libc::SIGUSR2 | libc::SIGWINCH => {}
                    libc::SIGTSTP => {
                        self.console.hide_live_line_if_possible();
                        signals::suspend();
                    }
                    _ => {
                        let step = stopping.step(signal, Instant::now());
                        impatience = self.take(step, signal).or(impatience);
                    }
                }
            }
            if let Some(impatience) = &impatience {
                self.leave_if_due(impatience);
            }
            self.kernel_time.watch();
            if self.news.finished.load(SeqCst) {
                (self.status, self.pipe) = (None, None);
            }
            if let Some(status) = self.status.as_mut()
                && self.news.started.load(SeqCst)
            {
                status.update(self.handle.progress(), self.pipe.as_ref(), &self.console);
            }
        }
    }

    fn sleep(&mut self, signals: &Signals, ticks: bool) {
        let mut watched = vec![PollFd::new(signals, PollFlags::IN)];
        watched.extend(
            self.pipe
                .iter()
                .map(|pipe| PollFd::new(pipe, PollFlags::empty())),
        );
        // An interrupted sleep is only a short one.
        let _ = poll(&mut watched, ticks.then_some(&TICK));
        if watched.get(1).is_some_and(|it| !it.revents().is_empty()) {
            self.pipe = None;
            self.news.reader_left.store(true, SeqCst);
            self.handle.stop();
        }
    }

    fn take(&self, step: Step, signal: c_int) -> Option<Impatience> {
        match step {
            Step::Nothing => {}
            Step::Finish => {
                self.news.stop_signal.get_or_init(|| signal);
                self.workload.iter().for_each(WorkloadHandle::spare);
                self.handle.stop();
            }
            Step::Stop => {
                let first = *self.news.stop_signal.get_or_init(|| signal);
                if !ends_the_command(first) {
                    self.workload.iter().for_each(WorkloadHandle::terminate);
                }
                self.handle.stop();
            }
            Step::GiveUp | Step::Leave => {
                self.handle.abandon();
                if step == Step::GiveUp && self.command_runs() {
                    self.console.warn_if_possible(
                        "waiting for the command to exit; one more interrupt leaves it running",
                    );
                }
                // Further signals must not put the end off.
                if step == Step::Leave {
                    thread::sleep(LAST_CHANCE);
                    self.leave(signal);
                }
                return Some(Impatience {
                    signal,
                    deadline: Instant::now() + LAST_CHANCE,
                });
            }
        }
        None
    }

    fn command_runs(&self) -> bool {
        self.workload.as_ref().is_some_and(|it| !it.has_exited())
    }

    /// With the session and the command both over, the main thread is about to pass on the status.
    fn leave_if_due(&self, impatience: &Impatience) {
        if Instant::now() >= impatience.deadline
            && !self.command_runs()
            && !self.news.finished.load(SeqCst)
        {
            self.leave(impatience.signal);
        }
    }

    fn leave(&self, signal: c_int) -> ! {
        self.console.hide_live_line_if_possible();
        signals::die_of(signal)
    }
}
