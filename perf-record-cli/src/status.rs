//! The live line on a terminal, and the progress of a large backlog at the end.

use crate::console::{Console, megabytes};
use indicatif::{ProgressDrawTarget, ProgressStyle};
use perf_session::{Handle, Progress};
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const REDRAW: Duration = Duration::from_millis(250);
const LARGE_BACKLOG: u64 = 16 << 20;

/// Dropping it takes the line away.
pub(crate) struct Status {
    console: Console,
    handle: Handle,
    drawing: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Status {
    pub(crate) fn new(console: Console, handle: Handle) -> Self {
        Self {
            console,
            handle,
            drawing: None,
        }
    }

    /// Shows the line, if there is a terminal to show it on.
    pub(crate) fn show(&mut self) {
        if self.drawing.is_some() || self.console.is_quiet() || !io::stderr().is_terminal() {
            return;
        }
        let (line, handle, began) = (
            self.console.live_line.clone(),
            self.handle.clone(),
            Instant::now(),
        );
        line.set_style(
            ProgressStyle::with_template("{wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner()),
        );
        line.set_draw_target(ProgressDrawTarget::stderr());
        let (stop, stopped) = mpsc::channel();
        let draw = move || {
            while stopped.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                line.set_message(describe(handle.progress(), began.elapsed()));
            }
            line.finish_and_clear();
        };
        // Without a thread there is no live line, which is no reason to stop recording.
        self.drawing = thread::Builder::new()
            .name("status".into())
            .spawn(draw)
            .ok()
            .map(|thread| (stop, thread));
    }

    /// Sampling is over.
    pub(crate) fn finishing(&mut self) {
        let backlog = self.handle.progress().backlog_bytes;
        if backlog >= LARGE_BACKLOG {
            self.show();
            if self.drawing.is_none() {
                self.console
                    .bracketed(format_args!("Writing the last {}", megabytes(backlog)));
            }
        }
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.drawing.take() {
            drop(stop);
            drop(thread.join());
        }
    }
}

fn describe(progress: Progress, elapsed: Duration) -> String {
    let Progress { samples, lost, .. } = progress;
    let totals = format!(
        "{samples} samples, {}, {lost} lost",
        megabytes(progress.bytes)
    );
    let seconds = elapsed.as_secs();
    match progress.finishing {
        true => format!(
            "Writing the last {}: {totals} (Ctrl-C again gives them up)",
            megabytes(progress.backlog_bytes)
        ),
        false => format!(
            "Recording {}:{:02}:{:02}: {totals}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        ),
    }
}
