//! What we say. Nothing here panics when the terminal has gone, as it has after SIGHUP.

use indicatif::{ProgressBar, ProgressDrawTarget};
use std::fmt::Display;
use std::io::{self, Write};

/// Standard error, with room for one live line at the bottom.
#[derive(Clone)]
pub(crate) struct Console {
    quiet: bool,
    verbose: bool,
    pub(crate) live_line: ProgressBar,
}

impl Console {
    pub(crate) fn new(quiet: bool, verbose: bool) -> Self {
        Self {
            quiet,
            verbose,
            live_line: ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden()),
        }
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.quiet
    }

    pub(crate) fn error(text: impl Display) {
        write_line(format_args!("perf-record: {text}"));
    }

    pub(crate) fn warn(&self, text: impl Display) {
        self.say(format_args!("perf-record: warning: {text}"));
    }

    /// A line in the form that perf's have, which scripts look for.
    pub(crate) fn bracketed(&self, text: impl Display) {
        self.say(format_args!("[ perf record: {text} ]"));
    }

    pub(crate) fn detail(&self, text: impl Display) {
        if self.verbose {
            self.say(text);
        }
    }

    pub(crate) fn say(&self, text: impl Display) {
        if !self.quiet {
            self.answer(text);
        }
    }

    /// What was asked for is shown even with `-q`.
    pub(crate) fn answer(&self, text: impl Display) {
        self.live_line.suspend(|| write_line(text));
    }
}

/// One write, so that the workload's output cannot land inside the line.
fn write_line(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Prints a result. A reader that has seen enough, like `head`, is no failure.
pub(crate) fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(cause).context("cannot print"))
        }
        _ => Ok(()),
    }
}

/// A size in perf's form, where a megabyte is 2^20 bytes.
pub(crate) fn megabytes(bytes: u64) -> String {
    format!("{:.3} MB", bytes as f64 / f64::from(1 << 20))
}
