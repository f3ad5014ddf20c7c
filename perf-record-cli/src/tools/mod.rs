//! What the program does instead of recording.

mod check;
mod convert;
mod generate;
mod list_events;
mod repair;
mod replay;

use crate::console::Console;
use crate::flags::{CommandLine, Usage};
use crate::writers::Writers;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub(crate) fn is_asked_for(line: &CommandLine) -> bool {
    let tools = &line.flags.tools;
    let inputs = [&tools.check, &tools.repair, &tools.convert, &tools.replay];
    inputs.iter().any(|it| it.is_some()) || tools.list_events.is_some() || tools.generate.is_some()
}

/// Runs the tool that the command line asks for.
pub(crate) fn run(line: &CommandLine, writers: &Writers) -> anyhow::Result<ExitCode> {
    let (flags, tools) = (&line.flags, &line.flags.tools);
    let console = Console::new(flags.messages.quiet, flags.messages.verbose);
    let tool: Box<dyn FnOnce() -> anyhow::Result<ExitCode>> = if let Some(path) = &tools.check {
        Box::new(|| check::run(path, tools.json))
    } else if let Some(path) = &tools.repair {
        Box::new(|| repair::run(path, flags, &console))
    } else if let Some(path) = &tools.convert {
        Box::new(|| {
            perf_session::prepare_for_threads()?;
            convert::run(path, line, writers, &console)
        })
    } else if let Some(path) = &tools.replay {
        Box::new(|| {
            perf_session::prepare_for_threads()?;
            replay::run(path, line, writers, &console)
        })
    } else if let Some(what) = tools.generate {
        Box::new(move || generate::run(what, &writers.added()))
    } else {
        Box::new(|| list_events::run(tools.list_events.as_deref().unwrap_or_default()))
    };
    if let Some(word) = flags.command.first() {
        let writes = tools.repair.is_some() || tools.convert.is_some() || tools.replay.is_some();
        let cure = match writes {
            true => "an output is named with -o",
            false => "takes one value",
        };
        let problem = format!("{word:?} is one word too many; this runs no command, and {cure}");
        return Err(Usage(problem).into());
    }
    // Reports go to standard output, which `>>` can make the input.
    let inputs = [&tools.check, &tools.replay].into_iter().flatten();
    crate::input::guard(inputs.map(PathBuf::as_path)).refuse(Path::new("/dev/stdout"))?;
    crate::signals::survive_file_size_limit();
    tool()
}
