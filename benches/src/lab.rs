//! Runs trials in turns, each from the same clean state.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create, syncfs};
use testkit::Scratch;

use crate::census::Census;
use crate::trial::{Recorder, Run, Series, Sink, Trial, Workload};
use crate::usage::{self, Usage};

pub(crate) const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs");
const OUTPUT: &str = "perf.data";

/// The recorders, the user who runs them, and a directory to work in.
pub(crate) struct Lab {
    ours: PathBuf,
    /// These lie beside our recorder.
    viewer: PathBuf,
    shim: PathBuf,
    perf: PathBuf,
    dir: Scratch,
    runs: u32,
    pub(crate) as_nobody: bool,
}

impl Lab {
    pub(crate) fn new(
        ours: &Path,
        perf: &Path,
        parent: &Path,
        runs: u32,
        as_nobody: bool,
    ) -> Result<Self> {
        let dir = Scratch::public_in(parent)
            .with_context(|| format!("cannot write in {}", parent.display()))?;
        Ok(Self {
            ours: dir.install(ours),
            viewer: std::path::absolute(ours.with_file_name("perf-view"))?,
            shim: std::path::absolute(ours.with_file_name("perf-record-shim"))?,
            perf: perf.into(),
            dir,
            runs,
            as_nobody,
        })
    }

    pub(crate) fn program(&self, recorder: Recorder) -> &Path {
        if recorder == Recorder::Perf {
            &self.perf
        } else {
            &self.ours
        }
    }

    pub(crate) fn viewer(&self) -> &Path {
        &self.viewer
    }

    /// Compiles one of the C programs in `programs`, unless that is done.
    pub(crate) fn compiled(&self, name: &str) -> Result<PathBuf> {
        let (source, program) = (format!("{PROGRAMS}/{name}.c"), self.dir.join(name));
        if !program.exists() {
            crate::stdout_of(
                Command::new("cc")
                    .args(["-O2", "-g", &source, "-o"])
                    .arg(&program),
            )?;
        }
        Ok(program)
    }

    /// It is also every program's home.
    pub(crate) fn directory(&self) -> &Path {
        self.dir.path()
    }

    /// Runs each trial once, then each again, so that drift in the machine touches all alike.
    pub(crate) fn in_turns<const N: usize>(&self, trials: [Trial; N]) -> Result<[Series; N]> {
        self.with_at_most(self.runs, trials)
    }

    /// [`in_turns`](Self::in_turns), for trials that take long.
    pub(crate) fn with_at_most<const N: usize>(
        &self,
        runs: u32,
        trials: [Trial; N],
    ) -> Result<[Series; N]> {
        let mut all = trials.each_ref().map(|trial| Series {
            label: trial.label(),
            runs: Vec::new(),
        });
        for _ in 0..self.runs.min(runs) {
            for (trial, series) in trials.iter().zip(&mut all) {
                series.runs.push(self.once(trial)?);
            }
        }
        Ok(all)
    }

    pub(crate) fn once(&self, trial: &Trial) -> Result<Run> {
        let outputs = Scratch::public_in(&self.dir)?;
        // Otherwise one recorder would pay for the other's writeback.
        syncfs(File::open(&self.dir)?)?;
        self.measure(trial, outputs.path())
            .with_context(|| format!("{} {}", trial.label(), trial.scene.flags))
    }

    /// Makes `command` run as this lab's user.
    pub(crate) fn set_user<'a>(
        &self,
        command: &'a mut Command,
        privileged: bool,
    ) -> &'a mut Command {
        match (self.as_nobody, privileged) {
            (false, _) => command,
            (true, false) => testkit::as_nobody(command),
            (true, true) => testkit::as_nobody_with_perfmon(command),
        }
    }

    fn measure(&self, trial: &Trial, outputs: &Path) -> Result<Run> {
        let mut messages = File::from(memfd_create("stderr", MemfdFlags::CLOEXEC)?);
        let mut command = self.command(trial)?;
        command.current_dir(outputs).stderr(messages.try_clone()?);
        usage::forget_own_peak()?;
        let launched_at = usage::now();
        let mut child = command
            .spawn()
            .context("cannot start it; can this user reach it and --dir?")?;
        let reader = child.stdout.take().map(|pipe| {
            std::thread::spawn(|| {
                Census::of_stream(Drowsy {
                    pipe,
                    since: Instant::now(),
                })
            })
        });
        let Usage {
            status,
            exited_at,
            cpu,
            peak_memory,
        } = usage::wait(child)?;
        messages.rewind()?;
        let messages = io::read_to_string(messages)?;
        ensure!(status.success(), "{status}\n{}", messages.trim_end());

        let census = match reader {
            None if trial.recorder == Recorder::Bare => {
                let mut census = Census::default();
                census.kept = samples_walked(&messages).context("it did not report its samples")?;
                census
            }
            Some(reader) => reader.join().expect("the reader does not panic")?,
            None if trial.scene.flags.contains("--switch-output") => Census::default(),
            None if trial.scene.sink == Sink::Disk => Census::of_path(&outputs.join(OUTPUT))?,
            None => Census::default(),
        };
        let (began, ended) = match trial.scene.workload {
            Workload::Kit(_) => {
                workload_span(&messages).context("the workload did not report its times")?
            }
            Workload::Program(_) => (launched_at, exited_at),
        };
        Ok(Run {
            cpu,
            peak_memory,
            wall: exited_at - launched_at,
            lead_in: began - launched_at,
            working: ended - began,
            lead_out: exited_at - ended,
            census,
            whole: share_of_whole(&messages),
            lost_by_kernel: lost_by_kernel(&messages).unwrap_or(0),
        })
    }

    fn command(&self, trial: &Trial) -> Result<Command> {
        let scene = &trial.scene;
        let workload = match &scene.workload {
            Workload::Kit(words) => testkit::workload_argv(&format!("timed {words}")),
            Workload::Program(argv) => argv.clone(),
        };
        let as_perf = |program: &Path| {
            let words = scene.tool.into_iter().chain(["record"]).map(Into::into);
            [program.into()].into_iter().chain(words).collect()
        };
        let mut argv: Vec<OsString> = match trial.recorder {
            Recorder::Ours if scene.tool.is_some() => as_perf(&self.shim),
            Recorder::Ours => vec![self.ours.clone().into()],
            Recorder::Perf => as_perf(&self.perf),
            Recorder::Bare => vec![self.compiled("bare_walk")?.into()],
            Recorder::Absent => Vec::new(),
        };
        if trial.recorder != Recorder::Absent {
            argv.extend(self.flags(trial).split_whitespace().map(Into::into));
        }
        argv.extend(workload);
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).stdin(Stdio::null());
        command.stdout(if scene.sink == Sink::SlowPipe {
            Stdio::piped()
        } else {
            Stdio::null()
        });
        // A build-id cache of the lab's own, and no configuration.
        command
            .env("HOME", self.dir.path())
            .env("PERF_CONFIG", "/dev/null")
            .env("DEBUGINFOD_URLS", "");
        self.set_user(&mut command, scene.privileged);
        Ok(command)
    }

    fn flags(&self, trial: &Trial) -> String {
        let output = match trial.scene.sink {
            Sink::Disk => OUTPUT,
            Sink::Discard => "/dev/null",
            Sink::SlowPipe => "-",
        };
        // Recent kernels refuse perf's call graphs to an ordinary user without this flag.
        let refused = self.as_nobody
            && trial.recorder == Recorder::Perf
            && trial.scene.flags.contains("--call-graph");
        let cure = if refused { "--user-callchains" } else { "" };
        format!(
            "{} {} {cure} -o {output} --",
            trial.scene.flags, trial.flags
        )
    }
}

/// The first and last instants, in seconds, that the workload printed among the recorder's messages.
fn workload_span(messages: &str) -> Option<(f64, f64)> {
    messages.lines().find_map(|line| {
        let (began, ended) = line.rsplit_once("timed ")?.1.split_once(' ')?;
        Some((
            began.parse::<f64>().ok()? / 1e9,
            ended.parse::<f64>().ok()? / 1e9,
        ))
    })
}

fn share_of_whole(messages: &str) -> Option<f64> {
    let line = messages
        .lines()
        .find(|line| line.contains("stacks are whole"))?;
    let percent = line.split_once('%')?.0.rsplit(' ').next()?;
    Some(percent.parse::<f64>().ok()? / 100.0)
}

fn samples_walked(messages: &str) -> Option<u64> {
    let (_, after) = messages.split_once("walked in ")?;
    after.split(' ').next()?.parse().ok()
}

/// From our summary with `-v`.
fn lost_by_kernel(messages: &str) -> Option<u64> {
    let (before, _) = messages.split_once(" by the kernel itself")?;
    before.rsplit(' ').next()?.parse().ok()
}

/// A reader that sleeps through the second half of each second.
struct Drowsy<R> {
    pipe: R,
    since: Instant,
}

impl<R: Read> Read for Drowsy<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let millis = self.since.elapsed().subsec_millis();
        if millis >= 500 {
            std::thread::sleep(Duration::from_millis((1000 - millis).into()));
        }
        self.pipe.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::workload_span;

    #[test]
    fn the_workloads_times_are_found_among_other_messages() {
        let messages =
            "it timed out once\nWarning: timed 1500000000 4000000000\n[ perf record: ]\n";
        assert_eq!(workload_span(messages), Some((1.5, 4.0)));
        assert_eq!(workload_span("timed 15\n"), None);
    }
}
