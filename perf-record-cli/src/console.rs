//! What we say. Nothing here panics when the terminal has gone, as it has after SIGHUP.

use crate::live_line::{self, LiveLine};
use perf_data::Escaped;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Standard error, with room for one live line at the bottom.
#[derive(Clone)]
pub(crate) struct Console {
    quiet: bool,
    verbose: bool,
    live_line: Arc<Mutex<LiveLine>>,
}

impl Console {
    pub(crate) fn new(quiet: bool, verbose: bool) -> Self {
        Self {
            quiet,
            verbose,
            live_line: Arc::default(),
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
        let mut line = self.live_line();
        line.make_way();
        write_line(text);
    }

    /// Takes the live line away for good.
    pub(crate) fn close_live_line(&self) {
        self.live_line().close();
    }

    fn live_line(&self) -> MutexGuard<'_, LiveLine> {
        self.live_line
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// For the thread that takes signals, which must not wait for a standard error that is stuck.
impl Console {
    pub(crate) fn show_live_line(&self, text: &str, shared: bool, refresh: bool) {
        if let Ok(mut line) = self.live_line.try_lock() {
            line.show(text, shared, refresh);
        }
    }

    pub(crate) fn hide_live_line_if_possible(&self) {
        if live_line::takes_output() {
            self.live_line().hide();
        }
    }

    pub(crate) fn warn_if_possible(&self, text: &str) {
        if live_line::takes_output() {
            self.warn(text);
        }
    }
}

/// One write, so that the workload's output cannot land inside the line. Whatever a message quotes,
/// no control character gets through but its line breaks.
fn write_line(text: impl Display) {
    let text = text.to_string();
    let lines = text
        .split('\n')
        .map(|line| format!("{}\n", Escaped::new(line)));
    let _ = io::stderr().write_all(lines.collect::<String>().as_bytes());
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

/// What follows the size of a compressed recording, in perf's words.
pub(crate) fn compression_note(compression: Option<perf_session::Compression>) -> String {
    compression.map_or(String::new(), |compression| {
        let (original, ratio) = (megabytes(compression.original), compression.ratio());
        format!(", compressed (original {original}, ratio is {ratio:.3})")
    })
}
