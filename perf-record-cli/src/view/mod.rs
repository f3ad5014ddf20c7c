//! `perf-view`, and the recorder's `--view`: from recordings to a table, a flame graph or a file for other tools.

mod flags;
mod progress;
mod recordings;
mod span;
mod target;

use crate::console::{self, Console};
use crate::flags::Usage;
use crate::input::guard;
use crate::perfconfig::PerfConfig;
use anyhow::bail;
use clap::Parser;
use flags::{Flags, Sort};
use perf_data::read::{self, Inputs};
use perf_profile::{
    Archives, Caveat, Choice, Error, Grouping, Options, Order, Packer, Profile, Runtime, Source,
    Table, Timeline, View,
};
use recordings::{Recordings, explain};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use target::{Format, Target};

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
    let target = Target::choose(flags.output.as_deref(), flags.format())?;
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

/// The recorder's `--view`.
pub(crate) struct AfterRecording {
    flags: Box<Flags>,
    target: Target,
}

impl AfterRecording {
    /// For a recording that will be at `recording`.
    pub(crate) fn new(
        recorder: &crate::flags::Flags,
        recording: &Path,
        out: &Path,
    ) -> anyhow::Result<Self> {
        let mut flags = Box::new(Flags::parse_from([NAME]));
        (flags.stalls, flags.timeline) = (recorder.output.stalls, recorder.output.timeline);
        let target = Target::beside(recording, out)?;
        flags.refuse_what_has_no_effect_on(target.format)?;
        flags.wakers =
            recorder.events.wakers && !matches!(target.format, Format::Tar | Format::Firefox);
        Ok(Self { flags, target })
    }

    /// Fails if writing would change one of `inputs`.
    pub(crate) fn spare(&self, inputs: &Inputs) -> Result<(), read::Error> {
        self.target.spare_file(inputs)
    }

    pub(crate) fn show(
        mut self,
        files: Vec<PathBuf>,
        cache: Option<PathBuf>,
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
        (self.flags.files, self.flags.buildid_dir) = (files.collect(), cache);
        show(&self.flags, &self.target, console)
    }
}

fn show(flags: &Flags, target: &Target, console: &Console) -> anyhow::Result<()> {
    let named = || flags.files.iter().chain(&flags.diff);
    if named().filter(|path| *path == Path::new("-")).count() > 1 {
        bail!(Usage(
            "standard input can be read only once; give - once".into()
        ));
    }
    target.spare(&guard(named().chain(&flags.symbols).map(PathBuf::as_path)))?;
    let (inputs, base) = (
        Recordings::open(&flags.files)?,
        Recordings::open(&flags.diff)?,
    );
    let showing = Showing {
        flags,
        target,
        console,
    };
    let warnings = match target.format {
        Format::Tar => showing.archive(&inputs)?,
        format if flags.shows_time(format) => showing.in_time(&inputs)?,
        _ => showing.summed(&inputs, &base)?,
    };
    warnings.iter().for_each(|warning| warn(console, warning));
    Ok(())
}

/// Each way to show recordings returns its warnings.
struct Showing<'a> {
    flags: &'a Flags,
    target: &'a Target,
    console: &'a Console,
}

impl Showing<'_> {
    fn read<T>(
        &self,
        inputs: &Recordings,
        read: impl FnOnce(&[Source], Options) -> Result<T, Error>,
    ) -> anyhow::Result<T> {
        let options = options(self.flags, self.target.format).archives(inputs.archives.clone());
        progress::shown(self.console, inputs.sources.len(), |progress| {
            read(&inputs.sources, options.progress(progress))
        })
        .map_err(explain)
    }

    /// Fails if there is nothing to show, or the output would replace a binary.
    fn check(&self, profile: &Profile, base: Option<&Profile>) -> anyhow::Result<Vec<String>> {
        let flags = self.flags;
        base.into_iter()
            .chain([profile])
            .try_for_each(|it| self.target.spare(it.inputs()))?;
        if flags.wakers && !profile.has_wakers() {
            bail!("the recording does not tell who ended its waits; record with --wakers");
        }
        let is_unmatched_in = |profile: &Profile, text: &str| {
            profile
                .caveats()
                .iter()
                .any(|it| matches!(it, Caveat::NoMatch { pattern, .. } if pattern == text))
        };
        let mut warnings = Vec::new();
        for caveat in profile.caveats() {
            match caveat {
                Caveat::NoMatch { pattern, .. }
                    if base.is_some_and(|base| !is_unmatched_in(base, pattern)) => {}
                Caveat::NoMatch { pattern, .. }
                    if flags.hide.iter().all(|it| it.text() != pattern) =>
                {
                    bail!("{caveat}")
                }
                _ => warnings.push(advised(caveat)),
            }
        }
        let of_base = base.into_iter().flat_map(Profile::caveats);
        let of_base = of_base
            .filter(|it| !profile.caveats().contains(it) && !matches!(it, Caveat::NoMatch { .. }));
        warnings.extend(of_base.map(|caveat| format!("in the base, {}", advised(caveat))));
        Ok(warnings)
    }

    fn summed(&self, inputs: &Recordings, base: &Recordings) -> anyhow::Result<Vec<String>> {
        let Self { flags, target, .. } = *self;
        let read = |inputs| self.read(inputs, |sources, options| Profile::read(sources, &options));
        let profile = read(inputs)?;
        let base = (!base.sources.is_empty()).then(|| read(base)).transpose()?;
        let mut warnings = self.check(&profile, base.as_ref())?;
        let views = choose(&profile, base.as_ref(), flags, target.format, &mut warnings)?;
        let order = if flags.sort == Some(Sort::Total) {
            Order::Total
        } else {
            Order::Own
        };
        let table = Table::new(&profile, &views)
            .rows(flags.rows(target.format))
            .order(order)
            .width(target.width());
        target.write(|out| match (target.format, &flags.source) {
            (Format::Svg, _) => views[0].write_flame_graph(out),
            (Format::Folded, _) => views[0].write_folded(out),
            (Format::Pprof, _) => profile.write_pprof(&views, out),
            (Format::Json, _) => table.write_json(&warnings, out),
            (_, Some(pattern)) => table.write_source(pattern, out),
            _ if flags.callers.is_some() => table.write_callers(out),
            _ => table.write(out),
        })?;
        // The process is about to end, which frees them sooner.
        std::mem::forget((profile, base));
        Ok(warnings)
    }

    fn in_time(&self, inputs: &Recordings) -> anyhow::Result<Vec<String>> {
        let Self { flags, target, .. } = *self;
        let choice = flags.choices().next().unwrap_or_default();
        let timeline = self.read(inputs, |sources, options| {
            Timeline::read(sources, &options, choice)
        })?;
        let warnings = self.check(timeline.profile(), None)?;
        target.write(|out| match target.format {
            Format::Firefox => timeline.write_firefox_profile(out),
            Format::Svg => timeline.write_lanes(out),
            format => timeline.write_stalls(flags.rows(format), out),
        })?;
        std::mem::forget(timeline);
        Ok(warnings)
    }

    /// It gets what one reading with all names and lines has needed.
    fn archive(&self, inputs: &Recordings) -> anyhow::Result<Vec<String>> {
        let mut warnings = Vec::new();
        self.target.write_to_file(|file| {
            let packer = Arc::new(Packer::new(file.try_clone()?));
            (inputs.sources.iter().zip(1..))
                .try_for_each(|(source, number)| source.pack(number, &packer))?;
            let archives = Archives {
                written: Some(packer.clone()),
                ..inputs.archives.clone()
            };
            let profile = self.read(inputs, |sources, options| {
                Profile::read(
                    sources,
                    &options
                        .inline(true)
                        .source_lines(true)
                        .wakers(true)
                        .archives(archives),
                )
            });
            warnings = profile
                .and_then(|profile| self.check(&profile, None))
                .map_err(io::Error::other)?;
            packer.finish()
        })?;
        Ok(warnings)
    }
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
    let grouping = flags.grouping(format);
    let mut options = Options::new()
        .inline(!flags.no_inline)
        .demangle(!flags.no_demangle)
        .debuginfod(flags.debuginfod)
        .interpreter_frames(flags.interpreter)
        .kernel_frames(!flags.no_kernel)
        .source_lines(matches!(format, Format::Pprof | Format::Firefox) || flags.source.is_some())
        .grouping(grouping)
        // Two runs have other ids.
        .thread_ids(
            format == Format::Pprof
                || matches!(grouping, Grouping::Process | Grouping::Thread)
                    && flags.diff.is_empty(),
        )
        .wakers(flags.wakers || flags.stalls || flags.timeline)
        .focus_on_wakers(flags.wakers)
        .invert(flags.invert)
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
    options = flags
        .focus
        .iter()
        .chain(&flags.source)
        .cloned()
        .fold(options, Options::focus);
    options = flags.hide.iter().cloned().fold(options, Options::hide);
    options = flags
        .callers
        .iter()
        .cloned()
        .fold(options, Options::callers);
    options = options.cache(flags.buildid_dir.clone());
    flags.symbols.iter().fold(options, Options::symbol_file)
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
            Format::Table | Format::Json if !each.is_empty() => each,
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
