//! A recording, from the command line to the exit status.

use crate::console::Console;
use crate::destination::Place;
use crate::flags::{CommandLine, Usage};
use crate::status::Status;
use crate::writers::Writers;
use crate::{control, report, resolve, signals};
use anyhow::{Context, anyhow, bail};
use perf_evsel::CallGraph;
use perf_session::{Ending, Error, Handle, Notice, Session, Workload};
use rustix::event::{PollFd, PollFlags, poll};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::thread;

pub(crate) fn run(line: &CommandLine, writers: &Writers) -> anyhow::Result<ExitCode> {
    let flags = &line.flags;
    let console = Console::new(flags.messages.quiet, flags.messages.verbose);
    let control = flags
        .steering
        .control
        .as_ref()
        .map(control::open)
        .transpose()?;
    let place = Place::choose(flags)?;
    let writer = writers.choose(flags, &console)?;
    let rotation = resolve::switch_output(flags);
    if rotation.is_none() && flags.steering.switch_max_files.is_some() {
        console.warn("--switch-max-files has no effect without --switch-output");
    }
    let mut session = Session::new(resolve::config(line)?)?;
    if flags.tools.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(control) = control {
        session = session.controlled_by(control);
    }
    let output = place.open(flags)?;

    // From here on we change our signal mask and limits, which the workload must not inherit.
    let mut workload = match (&flags.command[..], place.is_stdout) {
        ([], _) => None,
        (command, true) => Some(Workload::hold_with_stdout_on_stderr(command)?),
        (command, false) => Some(Workload::hold(command)?),
    };
    perf_session::prepare_for_threads()?;
    let handle = session.handle();
    let stop_signal = signals::listen(
        handle.clone(),
        rotation.is_none_or(|triggers| triggers.signal),
    )
    .context("cannot start a thread")?;
    let reader_left = output
        .pipe
        .map(|pipe| watch_reader(pipe, handle.clone()))
        .transpose()
        .context("cannot start a thread")?;

    let mut status = Status::new(console.clone(), handle.clone());
    let notify = |notice| match notice {
        Notice::Started if flags.command.is_empty() => status.show(),
        Notice::Finishing => status.finishing(),
        other => announce(other, &handle, &console),
    };
    let summary = session.run(
        writer.backend(output.writer, &console),
        workload.as_mut(),
        notify,
    );
    drop(status);
    let mut summary = summary.map_err(|error| explain(error, line))?;
    if summary.ending == Ending::Stopped && reader_left.is_some_and(|left| left.get().is_some()) {
        summary.failure = Some(Error::Write(io::Error::from_raw_os_error(libc::EPIPE)));
    }
    if let Some(failure) = &summary.failure {
        bail!(report::failed(failure, &summary, &place));
    }
    report::finished(&summary, flags, &place, &console);

    let Some(workload) = workload else {
        return stop_signal
            .get()
            .map_or(Ok(ExitCode::SUCCESS), |&signal| signals::die_of(signal));
    };
    let exit = workload.wait().context("cannot wait for the command")?;
    let attached =
        !flags.target.pid.is_empty() || !flags.target.tid.is_empty() || flags.target.uid.is_some();
    match exit.signal() {
        // The command only set the duration, and we ended it because the target had ended.
        Some(libc::SIGTERM) if attached && summary.ending == Ending::TargetExited => {
            Ok(ExitCode::SUCCESS)
        }
        Some(signal) => signals::die_of(signal),
        None => Ok(ExitCode::from(exit.code().unwrap_or_default() as u8)),
    }
}

fn announce(notice: Notice, handle: &Handle, console: &Console) {
    match notice {
        Notice::Warning(text) => console.warn(text),
        Notice::Detail(text) => console.detail(text),
        Notice::Enabled(None) => console.say("Events enabled"),
        Notice::Disabled(None) => console.say("Events disabled"),
        Notice::Enabled(Some(event)) => console.say(format_args!("Event {event} enabled")),
        Notice::Disabled(Some(event)) => console.say(format_args!("Event {event} disabled")),
        Notice::EventList(list) => console.answer(list.trim_end()),
        Notice::Rotated(path) => {
            console.bracketed(format_args!(
                "dump data: Woken up {} times",
                handle.progress().wakeups
            ));
            console.bracketed(format_args!("Dump {}", path.display()));
        }
        _ => {}
    }
}

/// Stops the recording when the pipe's reader leaves, which an idle one would not notice.
fn watch_reader(pipe: File, handle: Handle) -> io::Result<Arc<OnceLock<()>>> {
    let left = Arc::new(OnceLock::new());
    let report = left.clone();
    thread::Builder::new().name("pipe".into()).spawn(move || {
        if rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&pipe, PollFlags::empty())], None))
            .is_ok()
        {
            report.get_or_init(|| ());
            handle.stop();
        }
    })?;
    Ok(left)
}

/// Adds the cure for a command that could not be run, which only the command line shows.
fn explain(error: Error, line: &CommandLine) -> anyhow::Error {
    let Error::Exec { program, cause, .. } = &error else {
        return error.into();
    };
    let word = program.display();
    match (cause.kind(), line.given.before_command()) {
        (ErrorKind::NotFound, Some(flag)) => {
            anyhow!("{error}; if it is the value of {flag}, write {flag}={word}")
        }
        (ErrorKind::NotFound, _)
            if line.flags.samples.call_stacks && word.to_string().parse::<CallGraph>().is_ok() =>
        {
            Usage(format!("-g takes no value; write --call-graph {word}")).into()
        }
        (ErrorKind::NotFound, _) if program == "record" => {
            Usage("the word 'record' is not needed; perf-record-shim takes it".into()).into()
        }
        (ErrorKind::NotFound, _) if std::path::Path::new(program).is_file() => {
            anyhow!(
                "{error}; write ./{word} for a program in this folder, or check the interpreter that it names"
            )
        }
        (ErrorKind::NotFound, _) => anyhow!("{error}; check its name, or give its path"),
        (ErrorKind::PermissionDenied, _) => {
            anyhow!("{error}; it must be a file that you may execute")
        }
        _ => error.into(),
    }
}
