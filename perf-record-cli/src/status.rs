//! What the live line says, and when: the totals, and at the end what is being waited for.

use crate::console::{Console, megabytes};
use crate::flags::Flags;
use crate::live_line;
use perf_session::Progress;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::time::{Duration, Instant};

const REDRAW: Duration = Duration::from_millis(250);

/// Beside a command the line comes later and changes less often. A short command then has the
/// terminal to itself, and a full-screen one has time to take it over.
const REDRAW_BESIDE_OTHERS: Duration = Duration::from_secs(1);

/// A shorter wait at the end needs no explanation.
const NOTICEABLE: Duration = Duration::from_millis(200);

/// Without a live line, a backlog of this size at the end is announced once.
const LARGE_BACKLOG: u64 = 16 << 20;

pub(crate) struct Status {
    /// A command, or the reader of our pipe, may write to the terminal too.
    shared: bool,
    /// What the workers do.
    work: Option<&'static str>,
    syncs: bool,
    began: Option<Instant>,
    finishing_since: Option<Instant>,
    drawn: Option<(Instant, String)>,
}

impl Status {
    /// None where there is no terminal to show it on.
    pub(crate) fn new(flags: &Flags, to_pipe: bool) -> Option<Self> {
        (!flags.messages.quiet && live_line::is_possible()).then(|| Self {
            shared: to_pipe || !flags.command.is_empty(),
            work: match (
                flags.samples.unwind,
                flags.output.compression_level.is_some_and(|it| it != 0),
            ) {
                (true, _) => Some("unwinding"),
                (false, true) => Some("compression"),
                (false, false) => None,
            },
            syncs: flags.output.fsync && !to_pipe,
            began: None,
            finishing_since: None,
            drawn: None,
        })
    }

    pub(crate) fn update(&mut self, progress: Progress, pipe: Option<&File>, console: &Console) {
        let now = Instant::now();
        let began = *self.began.get_or_insert(now);
        let waits =
            progress.finishing && now - *self.finishing_since.get_or_insert(now) >= NOTICEABLE;
        let interval = match self.shared && !waits {
            true => REDRAW_BESIDE_OTHERS,
            false => REDRAW,
        };
        let last = self.drawn.as_ref().map_or(began, |(at, _)| *at);
        let due = now - last >= interval && (waits || !progress.finishing);
        if due {
            let text = match waits {
                true => self.waiting(progress, pipe),
                false => recording(progress, now - began),
            };
            self.drawn = Some((now, text));
        }
        if let Some((_, text)) = &self.drawn {
            console.show_live_line(text, self.shared, due);
        }
    }

    fn waiting(&self, progress: Progress, pipe: Option<&File>) -> String {
        let backlog = progress.backlog_bytes;
        let cause = if pipe.is_some_and(is_full) {
            "the pipe's reader"
        } else if let Some(work) = self.work
            && backlog > 0
            && is_in_state(&["worker", "output"], b"R")
        {
            work
        } else if pipe.is_some() {
            "the pipe's reader"
        } else if backlog == 0 && is_in_state(&["build-ids"], b"RD") {
            return "Waiting for the build-id cache (-N does without it)".into();
        } else if self.syncs {
            "the disk (--fsync)"
        } else {
            "the disk"
        };
        match backlog {
            // The writer or the kernel has the rest, and neither says how much that is.
            0 => format!("Waiting for {cause}: the last writes are under way"),
            _ => format!(
                "Waiting for {cause}: {} left (Ctrl-C twice gives it up)",
                megabytes(backlog)
            ),
        }
    }
}

/// For a standard error that has no live line.
pub(crate) fn announce_backlog(progress: Progress, console: &Console) {
    if progress.backlog_bytes >= LARGE_BACKLOG {
        let size = megabytes(progress.backlog_bytes);
        console.bracketed(format_args!("Writing the last {size}"));
    }
}

fn recording(progress: Progress, elapsed: Duration) -> String {
    let seconds = elapsed.as_secs();
    format!(
        "Recording {}:{:02}:{:02}: {} samples, {}, {} lost",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
        progress.samples,
        megabytes(progress.bytes),
        progress.lost
    )
}

fn is_full(pipe: &File) -> bool {
    let mut watched = [PollFd::new(pipe, PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())) == Ok(0)
}

/// Whether a thread of ours with one of these names is in one of these states of proc_pid_stat(5).
fn is_in_state(names: &[&str], states: &[u8]) -> bool {
    let proc = perf_procfs::Procfs::current();
    let threads = proc.threads("self").into_iter();
    threads
        .flat_map(|tid| proc.thread_stat("self", tid))
        .any(|stat| {
            names.iter().any(|name| name.as_bytes() == stat.name())
                && stat
                    .state()
                    .is_some_and(|state| states.contains(&(state as u8)))
        })
}
