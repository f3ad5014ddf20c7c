#![doc = include_str!("../README.md")]

mod console;
mod control;
mod destination;
mod flags;
mod input;
mod kernel_time;
mod live_line;
mod losses;
mod mistakes;
mod record;
mod report;
mod resolve;
mod signals;
mod stacks;
mod status;
mod stopping;
mod tools;
mod view;
mod watcher;
mod writers;

pub use perf_aio;

use console::Console;
use flags::{Parsed, Usage};
use perf_aio::{AsyncWriter, Destination};
use record::FAILURE;
use std::ffi::OsString;
use std::io;
use std::process::ExitCode;
use writers::Writers;

/// perf's exit status for a bad command line.
const BAD_USAGE: u8 = 129;

/// The `perf-record` program, to which you can add writers of your own.
#[derive(Default)]
pub struct Cli {
    writers: Writers,
}

impl Cli {
    /// The program as it is shipped.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `--writer=name` call `open` for each file.
    #[must_use]
    pub fn writer(
        mut self,
        name: &str,
        open: impl Fn(Destination) -> io::Result<Box<dyn AsyncWriter>> + Send + Sync + 'static,
    ) -> Self {
        self.writers.add(name, open);
        self
    }

    /// Runs with this process's arguments. Call it from `main`, before starting any thread.
    ///
    /// If the workload dies of a signal, so does this process, and the call does not return.
    pub fn main(self) -> ExitCode {
        self.main_with(std::env::args_os().skip(1))
    }

    /// Like [`main`](Self::main), with these arguments, which do not include the program's name.
    pub fn main_with(self, arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
        self.run(arguments.into_iter().collect())
            .unwrap_or_else(|error| {
                Console::error(format_args!("{error:#}"));
                ExitCode::from(if is_usage(&error) { BAD_USAGE } else { FAILURE })
            })
    }

    fn run(self, arguments: Vec<OsString>) -> anyhow::Result<ExitCode> {
        let added = flags::of_environment()?;
        let outcome = self.run_line([&added[..], &arguments].concat());
        outcome.map_err(|error| match added.is_empty() || !is_usage(&error) {
            true => error,
            false => Usage(format!("{error:#}\nPERF_RECORD_FLAGS adds flags to these")).into(),
        })
    }

    fn run_line(self, arguments: Vec<OsString>) -> anyhow::Result<ExitCode> {
        let line = match flags::parse(arguments)? {
            Parsed::Answer(text) => {
                return console::print(text.as_bytes()).map(|()| ExitCode::SUCCESS);
            }
            Parsed::Line(line) => line,
        };
        tools::run(&line, &self.writers).unwrap_or_else(|| record::run(&line, &self.writers))
    }
}

/// The `perf-view` program, with these arguments, which do not include the program's name.
pub fn view_main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Err(error) = view::run(arguments) else {
        return ExitCode::SUCCESS;
    };
    Console::new(false, false).say(format_args!("{}: {error:#}", view::NAME));
    ExitCode::from(if is_usage(&error) { BAD_USAGE } else { FAILURE })
}

fn is_usage(error: &anyhow::Error) -> bool {
    error.is::<Usage>()
        || error
            .downcast_ref()
            .is_some_and(perf_session::Error::is_usage)
}
