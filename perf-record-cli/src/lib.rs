#![doc = include_str!("../README.md")]

mod console;
mod control;
mod destination;
mod flags;
mod input;
mod jit;
mod kernel_time;
mod live_line;
mod losses;
mod mender;
mod mistakes;
mod mostly_waited;
mod perfconfig;
mod record;
mod report;
mod resolve;
mod run;
mod shim;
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
use perf_aio::{AsyncWriter, Destination};
use record::FAILURE;
use run::{Run, is_usage};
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
        let run = Run::prepare(arguments.into_iter().collect(), None, &self.writers);
        exit_code(run.and_then(Run::carry_out))
    }
}

/// The `perf-record-shim` program, with these arguments, which do not include the program's name.
///
/// It stands in for `perf`. What it does not record itself, the real perf does in this process's place.
pub fn shim_main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    exit_code(shim::run(&Vec::from_iter(arguments)))
}

fn exit_code(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        Console::error(format_args!("{error:#}"));
        ExitCode::from(if is_usage(&error) { BAD_USAGE } else { FAILURE })
    })
}

/// The `perf-view` program, with these arguments, which do not include the program's name.
pub fn view_main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Err(error) = view::run(arguments) else {
        return ExitCode::SUCCESS;
    };
    Console::new(false, false).say(format_args!("{}: {error:#}", view::NAME));
    ExitCode::from(if is_usage(&error) { BAD_USAGE } else { FAILURE })
}
