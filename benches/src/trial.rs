//! One way to run a workload, and what one such run measured.

use std::ffi::OsString;

use crate::census::Census;
use crate::stats::{Spread, Unit};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Recorder {
    Ours,
    Perf,
    /// `programs/bare_walk.c`.
    Bare,
    /// The workload runs alone.
    Absent,
}

/// Where the recording goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sink {
    Disk,
    Discard,
    /// A pipe whose reader sleeps for half of each second.
    SlowPipe,
}

#[derive(Clone, Debug)]
pub(crate) enum Workload {
    /// A subcommand of the test kit's workload, which reports its first and last instants.
    Kit(String),
    Program(Vec<OsString>),
}

/// What is recorded.
#[derive(Clone, Debug)]
pub(crate) struct Scene {
    /// Flags that every recorder gets.
    pub(crate) flags: String,
    pub(crate) workload: Workload,
    pub(crate) sink: Sink,
    /// Whether an ordinary user needs capabilities for it.
    pub(crate) privileged: bool,
    /// The command of perf that records, such as `sched`, if not `record` itself.
    pub(crate) tool: Option<&'static str>,
}

impl Scene {
    pub(crate) fn new(flags: &str, workload: &str) -> Self {
        Self {
            flags: flags.into(),
            workload: Workload::Kit(workload.into()),
            sink: Sink::Disk,
            privileged: false,
            tool: None,
        }
    }

    pub(crate) fn of_program(flags: &str, argv: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self {
            workload: Workload::Program(argv.into_iter().map(Into::into).collect()),
            ..Self::new(flags, "")
        }
    }

    pub(crate) fn ours(&self, flags: &str) -> Trial {
        self.under(Recorder::Ours, flags)
    }

    pub(crate) fn perf(&self, flags: &str) -> Trial {
        self.under(Recorder::Perf, flags)
    }

    /// Draining and discarding: what the kernel's side costs, which no recorder can avoid.
    pub(crate) fn floor(&self) -> Trial {
        Self {
            sink: Sink::Discard,
            ..self.clone()
        }
        .ours("-B")
    }

    /// Walking each stack copy in the ring: the least that unwinding can cost. Only the rate is taken from the flags.
    pub(crate) fn bare_walk(&self) -> Trial {
        Trial {
            recorder: Recorder::Bare,
            ..self.alone()
        }
    }

    pub(crate) fn alone(&self) -> Trial {
        Self {
            sink: Sink::Discard,
            ..self.clone()
        }
        .under(Recorder::Absent, "")
    }

    fn under(&self, recorder: Recorder, flags: &str) -> Trial {
        Trial {
            scene: self.clone(),
            recorder,
            flags: flags.into(),
        }
    }
}

/// A scene under one recorder, with that recorder's own flags.
#[derive(Clone, Debug)]
pub(crate) struct Trial {
    pub(crate) scene: Scene,
    pub(crate) recorder: Recorder,
    pub(crate) flags: String,
}

impl Trial {
    pub(crate) fn label(&self) -> String {
        let program = match (self.recorder, self.scene.sink) {
            (Recorder::Absent, _) => return "no recorder".into(),
            (Recorder::Bare, _) => return "the bare walk".into(),
            (_, Sink::Discard) => return "the floor".into(),
            (Recorder::Ours, _) => "perf-record",
            (Recorder::Perf, _) => "perf record",
        };
        format!("{program} {}", self.flags).trim_end().into()
    }
}

/// One run. Times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Run {
    pub(crate) cpu: f64,
    pub(crate) peak_memory: f64,
    pub(crate) wall: f64,
    /// From the recorder's launch to the workload's first instant.
    pub(crate) lead_in: f64,
    /// From the workload's first instant to its last.
    pub(crate) working: f64,
    /// From the workload's last instant to the recorder's exit.
    pub(crate) lead_out: f64,
    pub(crate) census: Census,
    /// The share of stacks that reach their root, if the recorder says.
    pub(crate) whole: Option<f64>,
    /// The lost samples that the kernel dropped though the rings had room, if the recorder says.
    pub(crate) lost_by_kernel: u64,
}

/// A figure that every run yields.
#[derive(Clone, Copy)]
pub(crate) struct Measure {
    pub(crate) name: &'static str,
    pub(crate) unit: Unit,
    of: fn(&Run) -> f64,
}

impl Measure {
    pub(crate) const CPU: Self = Self::new("CPU per kept sample", Unit::Seconds, |run| {
        run.cpu / run.census.kept as f64
    });
    pub(crate) const ALL_CPU: Self = Self::new("Recorder's CPU", Unit::Seconds, |run| run.cpu);
    pub(crate) const KEPT: Self =
        Self::new("Samples kept", Unit::Count, |run| run.census.kept as f64);
    pub(crate) const LOST: Self = Self::new("Samples lost", Unit::Share, |run| {
        run.census.lost() as f64 / (run.census.kept + run.census.lost()) as f64
    });
    pub(crate) const LOST_BY_RECORDER: Self =
        Self::new("The same, without the kernel's own", Unit::Share, |run| {
            let lost = run.census.lost();
            lost.saturating_sub(run.lost_by_kernel) as f64 / (run.census.kept + lost) as f64
        });
    pub(crate) const CPU_SHARE: Self =
        Self::new("Share of one CPU", Unit::Share, |run| run.cpu / run.wall);
    pub(crate) const LOST_RECORDS: Self =
        Self::new("Records lost", Unit::Count, |run| run.census.lost() as f64);
    pub(crate) const SIZE: Self = Self::new("Size of the recording", Unit::Bytes, |run| {
        run.census.bytes as f64
    });
    pub(crate) const BYTES: Self = Self::new("Bytes per sample", Unit::Bytes, |run| {
        run.census.bytes as f64 / run.census.kept as f64
    });
    pub(crate) const WHOLE: Self = Self::new("Whole stacks", Unit::Share, |run| {
        run.whole.unwrap_or(f64::NAN)
    });
    pub(crate) const MEMORY: Self = Self::new("Peak memory", Unit::Bytes, |run| run.peak_memory);
    pub(crate) const WALL: Self = Self::new("Wall time", Unit::Seconds, |run| run.wall);
    pub(crate) const START: Self = Self::new("Time to start", Unit::Seconds, |run| run.lead_in);
    pub(crate) const WORKING: Self = Self::new("Workload's time", Unit::Seconds, |run| run.working);
    pub(crate) const EXIT: Self = Self::new("Time to exit", Unit::Seconds, |run| run.lead_out);

    const fn new(name: &'static str, unit: Unit, of: fn(&Run) -> f64) -> Self {
        Self { name, unit, of }
    }

    pub(crate) fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }
}

/// All the runs of one trial.
#[derive(Debug)]
pub(crate) struct Series {
    pub(crate) label: String,
    pub(crate) runs: Vec<Run>,
}

impl Series {
    pub(crate) fn spread(&self, measure: Measure) -> Spread {
        Spread::of(self.runs.iter().map(measure.of))
    }

    pub(crate) fn show(&self, measure: Measure) -> String {
        self.spread(measure).show(measure.unit)
    }
}
