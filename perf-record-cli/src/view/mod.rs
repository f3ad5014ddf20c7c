//! `perf-view`, and the recorder's `--view`: from recordings to a table, a flame graph or a file for other tools.

mod flags;
mod progress;
mod span;
mod target;

pub(crate) use target::Target;

use crate::console::{self, Console};
use crate::flags::Usage;
use crate::input::{guard, open_source};
use crate::perfconfig::PerfConfig;
use anyhow::{anyhow, bail};
use clap::Parser;
use flags::{Flags, Sort};
use perf_data::{Escaped, read};
use perf_profile::{Caveat, Choice, Error, Options, Order, Profile, Runtime, Source, Table, View};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use target::Format;

pub(crate) const NAME: &str = "perf-view";

pub(crate) fn run(arguments: impl IntoIterator<Item = OsString>) -> anyhow::Result<()> {
    let mut flags = match Flags::try_parse_from([NAME.into()].into_iter().chain(arguments)) {
        Ok(flags) => flags,
        Err(answer) if !answer.use_stderr() => {
            return console::print(answer.to_string().as_bytes());
        }
        Err(error) => bail!(Usage(
            error
                .to_string()
                .trim_start_matches("error: ")
                .trim_end()
                .into()
        )),
    };
    crate::signals::survive_file_size_limit();
    let console = Console::new(flags.quiet, false);
    let target = Target::choose(flags.output.as_deref(), flags.format)?;
    flags.refuse_what_has_no_effect_on(target.format)?;
    if flags.files.is_empty() {
        flags.files.push("perf.data".into());
        if rustix::fs::fstat(io::stdin())
            .is_ok_and(|input| rustix::fs::FileType::from_raw_mode(input.st_mode).is_fifo())
            && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|waiting| waiting > 0)
        {
            warn(
                &console,
                "standard input is not read unless you name it: perf-view -",
            );
        }
    }
    let mut settings = PerfConfig::read();
    target.spare(&settings.files)?;
    flags.buildid_dir = flags.buildid_dir.or_else(|| settings.cache(&console));
    settings.warnings.iter().for_each(|it| warn(&console, it));
    show(&flags, &target, &console)
}

/// For `--view`.
pub(crate) fn show_recorded(
    files: Vec<PathBuf>,
    cache: Option<PathBuf>,
    target: &Target,
    console: &Console,
) -> anyhow::Result<()> {
    // A file that was named `-` is not standard input.
    let files = files.into_iter().map(|path| {
        if path == Path::new("-") {
            "./-".into()
        } else {
            path
        }
    });
    let mut flags = Flags::parse_from([NAME]);
    flags.files = files.collect();
    flags.buildid_dir = cache;
    show(&flags, target, console)
}

fn show(flags: &Flags, target: &Target, console: &Console) -> anyhow::Result<()> {
    if flags
        .files
        .iter()
        .chain(&flags.diff)
        .filter(|path| *path == Path::new("-"))
        .count()
        > 1
    {
        bail!(Usage(
            "standard input can be read only once; give - once".into()
        ));
    }
    let named = [&flags.files, &flags.diff, &flags.symbols]
        .into_iter()
        .flatten();
    target.spare(&guard(named.map(PathBuf::as_path)))?;
    let options = options(flags, target.format);
    let (sources, base_sources) = (open_all(&flags.files)?, open_all(&flags.diff)?);
    let read = |sources: &[Source]| {
        progress::shown(console, sources.len(), |progress| {
            Profile::read(sources, &options.clone().progress(progress))
        })
        .map_err(explain)
    };
    let profile = read(&sources)?;
    let base = (!base_sources.is_empty())
        .then(|| read(&base_sources))
        .transpose()?;
    for profile in base.iter().chain([&profile]) {
        target.spare(profile.inputs())?;
    }
    let mut warnings: Vec<_> = profile.caveats().iter().map(advised).collect();
    warnings.extend(
        base.iter()
            .flat_map(Profile::caveats)
            .filter(|caveat| !profile.caveats().contains(caveat))
            .map(|caveat| format!("in the base, {}", advised(caveat))),
    );
    let views = choose(&profile, base.as_ref(), flags, target.format, &mut warnings)?;
    let order = if flags.sort == Some(Sort::Total) {
        Order::Total
    } else {
        Order::Own
    };
    target.write(|out| match target.format {
        Format::Table => Table::new(&profile, &views)
            .rows(flags.rows())
            .order(order)
            .width(target.width())
            .write(out),
        Format::Svg => views[0].write_flame_graph(out),
        Format::Folded => views[0].write_folded(out),
        Format::Pprof => profile.write_pprof(&views, out),
    })?;
    warnings.iter().for_each(|warning| warn(console, warning));
    // The process is about to end, which frees them sooner.
    std::mem::forget((profile, base));
    Ok(())
}

fn advised(caveat: &Caveat) -> String {
    match caveat {
        Caveat::KernelLeftOut { .. } => crate::kernel_time::advised(caveat),
        Caveat::UnnamedRuntime {
            runtime: Runtime::Python,
            ..
        } => format!("{caveat}; record with --jit, and Python 3.12 or later"),
        Caveat::UnnamedRuntime { .. } => format!("{caveat}; record with --jit"),
        _ => caveat.to_string(),
    }
}

fn warn(console: &Console, text: &str) {
    console.say(format_args!("{NAME}: warning: {text}"));
}

fn options(flags: &Flags, format: Format) -> Options {
    let mut options = Options::new()
        .inline(!flags.no_inline)
        .demangle(!flags.no_demangle)
        .debuginfod(flags.debuginfod)
        .interpreter_frames(flags.interpreter)
        .kernel_frames(!flags.no_kernel)
        .source_lines(format == Format::Pprof)
        .thread_ids(format == Format::Pprof)
        .pids(flags.pid.clone())
        .tids(flags.tid.clone())
        .thread_names(
            flags
                .comm
                .iter()
                .map(|name| name.as_bytes().into())
                .collect(),
        );
    if let Some(time) = flags.time.clone() {
        options = options.time(time);
    }
    options = options.cache(flags.buildid_dir.clone());
    flags.symbols.iter().fold(options, Options::symbol_file)
}

/// A file that is named twice, as overlapping patterns do, counts once.
fn open_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Source>> {
    let mut seen = std::collections::HashSet::new();
    let is_new = |path: &&PathBuf| {
        path.metadata()
            .ok()
            .is_none_or(|file| seen.insert((file.dev(), file.ino())))
    };
    paths
        .iter()
        .filter(is_new)
        .map(|path| open_source(path).map_err(explain))
        .collect()
}

/// The views to write. A format that holds only one gets exactly one.
fn choose<'a>(
    profile: &'a Profile,
    base: Option<&'a Profile>,
    flags: &Flags,
    format: Format,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Vec<View<'a>>> {
    let mut views = flags
        .choices()
        .map(|choice| profile.view(choice))
        .collect::<Result<Vec<_>, _>>()?;
    let is_chosen = !views.is_empty();
    if !is_chosen {
        let (main, each) = (profile.view(Choice::Main)?, profile.views());
        let is_in_main = |view: &&View<'_>| {
            view.events()
                .all(|event| main.events().any(|other| std::ptr::eq(event, other)))
        };
        let others: Vec<_> = each
            .iter()
            .filter(|view| !is_in_main(view))
            .map(|view| view.name().to_owned())
            .collect();
        views = match format {
            Format::Table if !each.is_empty() => each,
            Format::Pprof if main.events().count() > 1 => [vec![main], each].concat(),
            Format::Pprof if !each.is_empty() => each,
            _ => {
                if let [first, ..] = &others[..] {
                    warnings.push(format!(
                        "this shows {}; choose another event with -e, such as {first}",
                        main.name()
                    ));
                }
                vec![main]
            }
        };
    }
    if views
        .iter()
        .all(|view| view.total() == 0 && view.events().all(|event| event.samples == 0))
    {
        warnings.push("there are no samples to show".into());
    }
    let Some(base) = base else {
        return Ok(views);
    };
    let (mut compared, mut lacking) = (Vec::new(), Vec::new());
    for view in views {
        match view.against(base) {
            Ok(view) => compared.push(view),
            Err(error) => lacking.push(error),
        }
    }
    match lacking.into_iter().next() {
        Some(error) if is_chosen || compared.is_empty() => return Err(error.into()),
        Some(error) => warnings.push(format!(
            "only the events that both have are compared: {error}"
        )),
        None => {}
    }
    Ok(compared)
}

/// Adds the cure for a file that cannot be opened.
fn explain(error: Error) -> anyhow::Error {
    let Error::Read(read::Error::Open { path, error: cause }) = &error else {
        return error.into();
    };
    let (name, user) = (
        Escaped::path(path).to_string(),
        rustix::process::geteuid().as_raw(),
    );
    let owner = path
        .ancestors()
        .find_map(|part| Some((part, part.metadata().ok()?.uid())));
    let cure = match (cause.kind(), owner) {
        (ErrorKind::NotFound, _) if path == Path::new("perf.data") => "record first, with perf-record --unwind -- COMMAND, or name a recording; - is standard input".into(),
        (ErrorKind::PermissionDenied, Some((part, owner))) if owner != user => {
            let is_recording = part == path || path.ends_with("data") && Some(part) == path.parent();
            let part = quoted(&Escaped::path(part).to_string());
            let take = if is_recording { format!(", or make it yours: sudo chown -R {user} {part}") } else { String::new() };
            let owner = if owner == 0 { "root".into() } else { format!("user {owner}") };
            format!("{part} belongs to {owner}; run sudo perf-view{take}")
        }
        (ErrorKind::PermissionDenied, _) => format!("allow it: chmod -R u+rX {}", quoted(&name)),
        _ => return error.into(),
    };
    anyhow!("{error}; {cure}")
}

/// For advice that can be pasted into a shell.
fn quoted(path: &str) -> String {
    let path = if path.starts_with('-') {
        format!("./{path}")
    } else {
        path.into()
    };
    match path
        .chars()
        .all(|c| c.is_alphanumeric() || "./_-+".contains(c))
    {
        true => path,
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}
