//! The flags of `perf-view`.

use super::span;
use super::target::Format;
use crate::flags::Usage;
use clap::{Parser, ValueEnum};
use perf_profile::{Choice, Grouping, Pattern};
use std::ffi::OsString;
use std::io::IsTerminal;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  perf-view                               The heaviest functions in perf.data
  perf-view -o flame.svg                  A flame graph, for any browser
  perf-view perf.data.* -o night.pb.gz    The files of a rotation as one profile, for pprof
  perf-view --callers malloc              Who calls it
  perf-view --source parse                The lines of the functions with that in their names
  perf-view --waiting                     Where the threads of an --off-cpu recording wait, and why
  perf-view --stalls                      Its longest waits and bursts of work
  perf-view --diff perf.data.old          What changed since the run before";

/// Show where a recording's time went: as a table, a flame graph, a timeline, or a file for another tool.
#[derive(Parser)]
#[command(name = "perf-view", version, after_help = EXAMPLES, args_override_self = true, max_term_width = 110)]
pub(super) struct Flags {
    /// The recordings, which are merged, or archives of them; - is standard input (default perf.data)
    #[arg(value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,

    /// Write here, in the format that the name ends in: .svg, .folded, .pb.gz, .json, .json.gz, .tar or .txt (default: print a table)
    #[arg(short, long, value_name = "OUT", help_heading = "Output")]
    pub(super) output: Option<PathBuf>,
    /// The format, for standard output or a name with another ending
    #[arg(long, ignore_case = true, help_heading = "Output")]
    pub(super) format: Option<Format>,
    /// List the longest unbroken waits and bursts of work
    #[arg(long, conflicts_with = "timeline", help_heading = "Output")]
    pub(super) stalls: bool,
    /// Draw a lane for each thread, into an .svg file
    #[arg(long, help_heading = "Output")]
    pub(super) timeline: bool,
    /// Show the change from this recording; give the flag again to merge several
    #[arg(long, value_name = "BASE", help_heading = "Output")]
    pub(super) diff: Vec<PathBuf>,
    /// How many functions the table has for each event; 0 means all (default 20, and for JSON all)
    #[arg(short = 'n', long, value_name = "N", help_heading = "Output")]
    top: Option<usize>,
    /// Order the table by a function's own weight, or by that with its callees (default self)
    #[arg(
        short,
        long,
        ignore_case = true,
        value_name = "BY",
        help_heading = "Output"
    )]
    pub(super) sort: Option<Sort>,
    /// Print no warnings and no progress
    #[arg(short, long, help_heading = "Output")]
    pub(super) quiet: bool,

    /// What rows and frames stand for (default function)
    #[arg(long, ignore_case = true, value_name = "KEY", help_heading = "Asking")]
    pub(super) by: Option<Key>,
    /// The tree of callers of the functions that match this regular expression
    #[arg(
        long,
        value_name = "PATTERN",
        conflicts_with = "source",
        help_heading = "Asking"
    )]
    pub(super) callers: Option<Pattern>,
    /// The source of the functions that match, with the share of each line
    #[arg(
        long,
        value_name = "PATTERN",
        conflicts_with = "by",
        help_heading = "Asking"
    )]
    pub(super) source: Option<Pattern>,
    /// Only the stacks through a function that matches
    #[arg(long, value_name = "PATTERN", help_heading = "Asking")]
    pub(super) focus: Vec<Pattern>,
    /// Give the weight of the functions that match to their callers
    #[arg(long, value_name = "PATTERN", help_heading = "Asking")]
    pub(super) hide: Vec<Pattern>,
    /// Begin stacks at their innermost function
    #[arg(long, help_heading = "Asking")]
    pub(super) invert: bool,
    /// Who ended each wait, in a recording with --wakers
    #[arg(long, help_heading = "Asking")]
    pub(super) wakers: bool,

    /// Only this event; the table and pprof take several
    #[arg(short, long, value_name = "NAME", help_heading = "Choosing")]
    event: Vec<String>,
    /// The time that threads ran
    #[arg(long, help_heading = "Choosing")]
    running: bool,
    /// The time that they waited, in a recording with --off-cpu
    #[arg(long, help_heading = "Choosing")]
    waiting: bool,
    /// Both as one, which is the default for a flame graph of such a recording
    #[arg(long, help_heading = "Choosing")]
    wall: bool,
    /// Only these processes
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',', value_parser = id, help_heading = "Choosing")]
    pub(super) pid: Vec<u32>,
    /// Only these threads
    #[arg(short, long, value_name = "TIDS", value_delimiter = ',', value_parser = id, help_heading = "Choosing")]
    pub(super) tid: Vec<u32>,
    /// Only threads of this name; give the flag again for several
    #[arg(
        short,
        long,
        visible_alias = "thread",
        alias = "comms",
        value_name = "NAME",
        help_heading = "Choosing"
    )]
    pub(super) comm: Vec<OsString>,
    /// Only this span, counted from the start: 2-3.5, 500ms-2s, 1m- or -10
    #[arg(long, value_name = "FROM-TO", allow_hyphen_values = true, value_parser = span::parse, help_heading = "Choosing")]
    pub(super) time: Option<Range<Duration>>,
    /// Give the kernel's share to the user function that entered it
    #[arg(long, help_heading = "Choosing")]
    pub(super) no_kernel: bool,

    /// Show no frames for inlined functions
    #[arg(long, help_heading = "Names")]
    pub(super) no_inline: bool,
    /// Show C++ and Rust symbols as the linker has them
    #[arg(long, help_heading = "Names")]
    pub(super) no_demangle: bool,
    /// Show CPython's own frames between Python functions too
    #[arg(long, help_heading = "Names")]
    pub(super) interpreter: bool,
    /// Download debug files for binaries that lack names, from the servers in DEBUGINFOD_URLS
    #[arg(long, help_heading = "Names")]
    pub(super) debuginfod: bool,
    /// Take names from this binary or debug file, for the recorded binary with its build id
    #[arg(long, value_name = "FILE", help_heading = "Names")]
    pub(super) symbols: Vec<PathBuf>,
    /// The build-id cache (default $PERF_BUILDID_DIR, buildid.dir in perfconfig, or ~/.debug)
    #[arg(long, value_name = "DIR", help_heading = "Names")]
    pub(super) buildid_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Sort {
    #[value(name = "self")]
    Own,
    #[value(alias = "children")]
    Total,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Key {
    #[value(aliases = ["symbol", "sym"])]
    Function,
    #[value(alias = "srcline")]
    Line,
    #[value(alias = "srcfile")]
    File,
    #[value(alias = "dso")]
    Binary,
    #[value(alias = "pid")]
    Process,
    #[value(aliases = ["tid", "comm"])]
    Thread,
}

fn id(text: &str) -> Result<u32, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "that is no number; to choose by name, use --comm")
}

impl Flags {
    pub(super) fn grouping(&self, format: Format) -> Grouping {
        match self.by {
            None if self.source.is_some() && format != Format::Table => Grouping::Line,
            None | Some(Key::Function) => Grouping::Function,
            Some(Key::Line) => Grouping::Line,
            Some(Key::File) => Grouping::File,
            Some(Key::Binary) => Grouping::Binary,
            Some(Key::Process) => Grouping::Process,
            Some(Key::Thread) => Grouping::Thread,
        }
    }

    /// Whether it needs the samples in order of time.
    pub(super) fn shows_time(&self, format: Format) -> bool {
        self.stalls || self.timeline || format == Format::Firefox
    }

    /// That which the flags imply for standard output.
    pub(super) fn format(&self) -> Option<Format> {
        let is_piped = self
            .output
            .as_ref()
            .is_none_or(|path| path.as_os_str() == "-");
        self.format.or(
            (self.timeline && is_piped && !std::io::stdout().is_terminal()).then_some(Format::Svg),
        )
    }

    pub(super) fn rows(&self, format: Format) -> usize {
        match self.top {
            None if format == Format::Json => usize::MAX,
            None => 20,
            Some(0) => usize::MAX,
            Some(rows) => rows,
        }
    }

    pub(super) fn choices(&self) -> impl Iterator<Item = Choice> {
        let times = [
            (self.running, Choice::Running),
            (
                self.waiting || self.wakers && !self.wall && !self.stalls && !self.timeline,
                Choice::Waiting,
            ),
            (self.wall, Choice::Wall),
        ];
        let events = self
            .event
            .iter()
            .flat_map(|list| split_events(list))
            .map(|name| Choice::Event(name.trim().into()));
        events.chain(
            times
                .into_iter()
                .filter_map(|(is_given, choice)| is_given.then_some(choice)),
        )
    }

    fn is_choosy(&self) -> bool {
        self.choices().count()
            + self.pid.len()
            + self.tid.len()
            + self.comm.len()
            + self.focus.len()
            > 0
            || self.time.is_some()
            || self.no_kernel
    }

    pub(super) fn refuse_what_has_no_effect_on(&self, format: Format) -> Result<(), Usage> {
        let problem = match format {
            _ if self.stalls && format != Format::Table => {
                "--stalls makes a table; leave out --format, and end the name of -o in .txt"
            }
            _ if self.timeline && format != Format::Svg => {
                "--timeline makes a picture; write it to a file whose name ends in .svg"
            }
            _ if self.shows_time(format)
                && (!self.diff.is_empty() || self.choices().count() > 1) =>
            {
                "this shows one measure of one run in order of time; leave out --diff, and give at most one event"
            }
            Format::Tar if !self.diff.is_empty() || self.is_choosy() => {
                "an archive holds whole recordings; give the flags that choose a part when you view it"
            }
            Format::Tar
                if !self.hide.is_empty()
                    || self.callers.is_some()
                    || self.source.is_some()
                    || self.by.is_some() =>
            {
                "an archive holds whole recordings; give the flags that shape a view when you view it"
            }
            _ if self.invert
                && (self.shows_time(format)
                    || matches!(format, Format::Table | Format::Json | Format::Tar)) =>
            {
                "--invert turns a flame graph over; give -o with a name that ends in .svg"
            }
            Format::Table
                if self.sort.is_some()
                    && (self.stalls || self.callers.is_some() || self.source.is_some()) =>
            {
                "stalls, callers and sources always come heaviest first; leave out --sort"
            }
            Format::Table
                if self.callers.is_some()
                    && matches!(self.by, Some(Key::Process | Key::Thread)) =>
            {
                "a tree of callers has no processes or threads; to see which of them call it, give --focus instead"
            }
            Format::Table | Format::Json => return Ok(()),
            _ if self.top.is_some() || self.sort.is_some() => {
                "--top and --sort are only for the table; leave them out"
            }
            Format::Pprof if !self.diff.is_empty() => {
                "--diff makes no pprof file; write one for each recording, and give pprof -diff_base"
            }
            Format::Svg | Format::Folded if self.choices().count() > 1 => {
                "this format holds one measure; give one event, or one of --running, --waiting and --wall"
            }
            _ => return Ok(()),
        };
        Err(Usage(problem.into()))
    }
}

/// At the commas that are not among an event's terms, as in `cpu/event=1,umask=2/,faults`.
fn split_events(list: &str) -> impl Iterator<Item = &str> {
    let mut is_in_terms = false;
    list.split(move |c| {
        is_in_terms ^= c == '/';
        c == ',' && !is_in_terms
    })
}
