//! A recording, from the command line to the exit status.

use crate::console::Console;
use crate::destination::Place;
use crate::flags::{CommandLine, Flags};
use crate::kernel_time::KernelTime;
use crate::perfconfig::{self, PerfConfig};
use crate::status::{self, Status};
use crate::stopping::ends_the_command;
use crate::watcher::{News, Watcher};
use crate::writers::{Choice, Writers};
use crate::{control, jit, mistakes, mostly_waited, report, resolve, signals, view};
use anyhow::Context;
use perf_binaries::{Cache, JitNaming};
use perf_data::{Escaped, Format};
use perf_session::{Control, Ending, Error, Handle, Notice, Session, Workload};
use rustix::fs::Access;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// perf's exit status for a failure.
pub(crate) const FAILURE: u8 = 255;

/// All that is settled before anything starts.
pub(crate) struct Prepared {
    line: CommandLine,
    console: Console,
    control: Option<Control>,
    place: Place,
    view: Option<view::AfterRecording>,
    cache: Option<PathBuf>,
    writer: Choice,
    session: Session,
    jit_naming: Option<JitNaming>,
}

/// `cache` takes the place of the configured build-id cache.
pub(crate) fn prepare(
    mut line: CommandLine,
    cache: Option<PathBuf>,
    writers: &Writers,
) -> anyhow::Result<Prepared> {
    let console = Console::new(line.flags.messages.quiet, line.flags.messages.verbose);
    let mut settings = PerfConfig::read();
    perfconfig::apply(&mut settings, &mut line, &console)?;
    let cache = cache.or_else(|| settings.cache(&console));
    settings
        .warnings
        .extend(cache.as_deref().and_then(why_another_cache));
    settings.warnings.iter().for_each(|it| console.warn(it));
    let flags = &line.flags;
    let control = flags
        .steering
        .control
        .as_ref()
        .map(control::open)
        .transpose()?;
    let place = Place::choose(flags)?;
    let view = flags.output.view.as_ref();
    let view = view
        .map(|out| view::AfterRecording::new(flags, &place.path, out))
        .transpose()?;
    spare_inputs(flags, &settings, &place, view.as_ref())?;
    let writer = writers.choose(flags, &console)?;
    if resolve::switch_output(flags).is_none() && flags.steering.switch_max_files.is_some() {
        console.warn("--switch-max-files has no effect without --switch-output");
    }
    if flags.events.off_cpu_thresh.is_some() && !flags.events.off_cpu {
        console.warn("--off-cpu-thresh has no effect without --off-cpu");
    }
    if let Some(doubt) = mistakes::doubt(&line) {
        console.warn(doubt);
    }
    let config = resolve::config(&line, cache.clone())?;
    let jit_naming = config
        .build_ids
        .as_ref()
        .and_then(|it| it.jit_naming.clone());
    let session = Session::new(config)?;
    Ok(Prepared {
        line,
        console,
        control,
        place,
        view,
        cache,
        writer,
        session,
        jit_naming,
    })
}

/// Under `sudo -E`, root's own cache in place of `$HOME`'s is no news. In place of a named one, it is.
fn why_another_cache(named: &Path) -> Option<String> {
    let used = Cache::at(named).or_our_own();
    let in_home =
        std::env::var_os("HOME").is_some_and(|home| named == Path::new(&home).join(".debug"));
    (used.directory() != named && !in_home).then(|| {
        format!(
            "the build-id cache {} is not this user's, so {} is used",
            Escaped::path(named),
            Escaped::path(used.directory())
        )
    })
}

/// The command's arguments may name the output itself, as those of a script that watches it do.
/// But none may be lost to the move to `.old`, or to `--view`.
fn spare_inputs(
    flags: &Flags,
    settings: &PerfConfig,
    place: &Place,
    view: Option<&view::AfterRecording>,
) -> anyhow::Result<()> {
    let mut inputs = settings.files.clone();
    let program = flags.command.first().and_then(|name| program_called(name));
    for path in program.iter().chain(&flags.symbols.vmlinux) {
        inputs.add(path);
    }
    place.spare(&inputs)?;
    inputs.add("/dev/stdin");
    for word in flags.command.iter().skip(1) {
        inputs.add(word);
    }
    inputs.refuse_backup(&place.path)?;
    view.map_or(Ok(()), |view| view.spare(&inputs))?;
    Ok(())
}

/// One that cannot run moves no file, and gets an error of its own.
fn program_called(name: &OsStr) -> Option<PathBuf> {
    let folders = match name.as_encoded_bytes().contains(&b'/') {
        true => Some(".".into()),
        false => std::env::var_os("PATH"),
    };
    std::env::split_paths(&folders?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok())
}

pub(crate) fn run(prepared: Prepared) -> anyhow::Result<ExitCode> {
    let Prepared {
        ref line,
        console,
        control,
        place,
        view,
        cache,
        mut writer,
        mut session,
        jit_naming,
    } = prepared;
    let flags = &line.flags;
    let rotation = resolve::switch_output(flags);
    if flags.tools.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(control) = control {
        session = session.controlled_by(control);
    }
    let is_directory = place.format == Format::Directory;
    let mender = is_directory.then(|| writer.start_mender(&place.path, &console));
    let output = place.open(flags)?;

    // From here on we change our signal mask and limits, which the workload must not inherit.
    let mut told = jit::Told::default();
    if flags.samples.jit {
        jit::advise_on_running(flags, &console);
        told = jit::tell(&flags.command, &console);
    }
    let hold = || Workload::hold_with(&flags.command, &told.variables, place.is_stdout);
    let mut workload = (!flags.command.is_empty()).then(hold).transpose()?;
    if let Some((naming, workload)) = jit_naming.as_ref().zip(workload.as_ref()) {
        naming.launch(workload.pid(), told.settings);
    }
    perf_session::prepare_for_threads()?;
    let handle = session.handle();
    let kernel_time = Arc::new(KernelTime::new(flags, workload.as_ref().map(Workload::pid)));
    let (news, times) = (Arc::<News>::default(), kernel_time.clone());
    handle.store_cpu_times(move || times.so_far());
    let status = Status::new(flags, output.pipe.is_some());
    let has_live_line = status.is_some();
    Watcher {
        handle: handle.clone(),
        workload: workload.as_ref().map(Workload::handle),
        console: console.clone(),
        snapshots: rotation.is_none_or(|triggers| triggers.signal),
        pipe: output.pipe,
        status,
        kernel_time: kernel_time.clone(),
        news: news.clone(),
    }
    .start()?;

    let mut files = VecDeque::new();
    let notify = |notice| {
        kernel_time.observe(&notice);
        if let (Notice::Rotated(path), Some(_)) = (&notice, &view) {
            files.push_back(path.clone());
            // `--switch-max-files` deletes the oldest.
            while files.pop_front_if(|oldest| !oldest.exists()).is_some() {}
        }
        match notice {
            Notice::Started => news.started.store(true, SeqCst),
            Notice::Finishing if !has_live_line => {
                status::announce_backlog(handle.progress(), &console)
            }
            other => announce(other, &handle, &console),
        }
    };
    let summary = {
        let _also_after_a_panic = ClosesLiveLine(&console);
        session.run(
            writer.backend(output.writer, &console),
            workload.as_mut(),
            notify,
        )
    };
    news.finished.store(true, SeqCst);
    let mut summary = summary.map_err(|error| mistakes::explain(error, line))?;
    drop(mender);
    if summary.ending == Ending::Stopped && news.reader_left.load(SeqCst) {
        summary.failure = Some(Error::Write(io::Error::from_raw_os_error(libc::EPIPE)));
    }
    if news.watcher_panicked.load(SeqCst) {
        summary.failure = Some(Error::Panic(
            "the thread that takes signals panicked".into(),
        ));
    }
    match &summary.failure {
        Some(failure) => Console::error(report::failed(failure, &summary, &place)),
        None => report::finished(&summary, flags, &place, &console),
    }

    let stop_signal = news.stop_signal.get().copied();
    let exit = match (workload, stop_signal) {
        // Such a signal ends perf at once, and its command lives on.
        (Some(_), Some(signal)) if !ends_the_command(signal) && signal != libc::SIGUSR1 => None,
        (Some(workload), _) => Some(workload.wait().context("cannot wait for the command")?),
        (None, _) => None,
    };
    jit_naming.iter().for_each(JitNaming::tidy);
    if summary.failure.is_some() {
        return Ok(ExitCode::from(FAILURE));
    }
    // With waits, the switches tell that time.
    if let Some(warning) = kernel_time.warning().filter(|_| summary.off_cpu.is_none()) {
        console.warn(warning);
    }
    if exit.is_some()
        && !console.is_quiet()
        && let Some(text) = mostly_waited::line(&summary, line)
    {
        console.bracketed(text);
    }
    if let Some(view) = view {
        signals::release();
        files.push_back(summary.path);
        files.retain(|path| path.exists());
        view.show(files.into(), cache, &console)
            .context("the recording is saved, but --view failed")?;
    }
    match (exit, stop_signal) {
        (Some(exit), _) => Ok(pass_on(exit, summary.ending, flags)),
        (None, Some(signal)) => signals::die_of(signal),
        (None, None) => Ok(ExitCode::SUCCESS),
    }
}

struct ClosesLiveLine<'a>(&'a Console);

impl Drop for ClosesLiveLine<'_> {
    fn drop(&mut self) {
        self.0.close_live_line();
    }
}

/// Makes the command's fate ours.
fn pass_on(exit: ExitStatus, ending: Ending, flags: &Flags) -> ExitCode {
    let attached =
        !flags.target.pid.is_empty() || !flags.target.tid.is_empty() || flags.target.uid.is_some();
    match exit.signal() {
        // The command only set the duration, and we ended it because the target had ended.
        Some(libc::SIGTERM) if attached && ending == Ending::TargetExited => ExitCode::SUCCESS,
        Some(signal) => signals::die_of(signal),
        None => ExitCode::from(exit.code().unwrap_or_default() as u8),
    }
}

fn announce(notice: Notice, handle: &Handle, console: &Console) {
    match notice {
        Notice::Warning(text) => console.warn(text),
        Notice::Detail(text) => console.detail(text),
        Notice::Enabled(None) => console.say("Events enabled"),
        Notice::Disabled(None) => console.say("Events disabled"),
        Notice::Enabled(Some(event)) => {
            console.say(format_args!("Event {} enabled", Escaped::new(&event)))
        }
        Notice::Disabled(Some(event)) => {
            console.say(format_args!("Event {} disabled", Escaped::new(&event)))
        }
        Notice::EventList(list) => console.answer(list.trim_end()),
        Notice::Rotated(path) => {
            console.bracketed(format_args!(
                "dump data: Woken up {} times",
                handle.progress().wakeups
            ));
            console.bracketed(format_args!("Dump {}", Escaped::path(&path)));
        }
        _ => {}
    }
}
