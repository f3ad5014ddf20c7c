//! What a command line asks for, in two steps: until the second, perf can still take it over.

use crate::flags::{self, CommandLine, Parsed, Usage};
use crate::writers::Writers;
use crate::{console, record, tools};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

pub(crate) struct Run<'a> {
    job: Job,
    writers: &'a Writers,
    has_added_flags: bool,
}

enum Job {
    Print(String),
    Tool(Box<CommandLine>),
    Record(Box<record::Prepared>),
}

impl<'a> Run<'a> {
    /// It starts nothing and writes no file. `cache` takes the place of the configured build-id cache.
    pub(crate) fn prepare(
        arguments: Vec<OsString>,
        cache: Option<PathBuf>,
        writers: &'a Writers,
    ) -> anyhow::Result<Self> {
        let added = flags::of_environment()?;
        let has_added_flags = !added.is_empty();
        let job = || {
            Ok(
                match flags::parse([added, arguments].concat(), &writers.added())? {
                    Parsed::Answer(text) => Job::Print(text),
                    Parsed::Line(line) if tools::is_asked_for(&line) => Job::Tool(line),
                    Parsed::Line(line) => {
                        Job::Record(record::prepare(*line, cache, writers)?.into())
                    }
                },
            )
        };
        Ok(Self {
            job: job().map_err(|error| mention_added_flags(error, has_added_flags))?,
            writers,
            has_added_flags,
        })
    }

    pub(crate) fn carry_out(self) -> anyhow::Result<ExitCode> {
        let outcome = match self.job {
            Job::Print(text) => console::print(text.as_bytes()).map(|()| ExitCode::SUCCESS),
            Job::Tool(line) => tools::run(&line, self.writers),
            Job::Record(prepared) => record::run(*prepared),
        };
        outcome.map_err(|error| mention_added_flags(error, self.has_added_flags))
    }
}

fn mention_added_flags(error: anyhow::Error, has_added_flags: bool) -> anyhow::Error {
    match has_added_flags && is_usage(&error) {
        true => Usage(format!("{error:#}\nPERF_RECORD_FLAGS adds flags to these")).into(),
        false => error,
    }
}

/// Whether the command line is at fault, and not the machine.
pub(crate) fn is_usage(error: &anyhow::Error) -> bool {
    error.is::<Usage>()
        || error
            .downcast_ref()
            .is_some_and(perf_session::Error::is_usage)
}
