//! The test program, and the samples that perf finds in a recording of it.

use crate::common::{recorder, succeeded};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use testkit::Scratch;

pub(crate) const FRAME_POINTERS: &str = "-O1 -fno-omit-frame-pointer -fstack-protector-all";
pub(crate) const NO_FRAME_POINTERS: &str = "-O2 -fomit-frame-pointer -fno-optimize-sibling-calls";

/// A directory on a disk, with the program as `waits`.
pub(crate) fn built(flags: &str) -> Scratch {
    let dir = Scratch::public_in("/var/tmp").unwrap();
    std::fs::write(dir.join("waits.c"), include_str!("waits.c")).unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(&dir)
        .args(flags.split(' '))
        .args(["-w", "-pthread", "waits.c", "-o", "waits"]);
    succeeded(&testkit::output(&mut cc));
    dir
}

/// What the program measured, by name, and the recorder's messages.
pub(crate) fn record(dir: &Scratch, flags_and_command: &str) -> (BTreeMap<String, u64>, String) {
    let output = testkit::output(&mut recorder(
        dir,
        &format!("--off-cpu {flags_and_command}"),
    ));
    let messages = succeeded(&output);
    let printed = match flags_and_command.contains("-o -") {
        true => {
            std::fs::write(dir.join("perf.data"), &output.stdout).unwrap();
            messages.clone()
        }
        false => String::from_utf8(output.stdout).unwrap(),
    };
    let figure = |line: &str| {
        let (name, nanoseconds) = line.split_once(' ')?;
        Some((name.into(), nanoseconds.parse().ok()?))
    };
    (printed.lines().filter_map(figure).collect(), messages)
}

#[derive(Debug)]
pub(crate) struct Sample {
    pub(crate) comm: String,
    pub(crate) pid: i32,
    pub(crate) tid: i32,
    pub(crate) nanoseconds: u64,
    pub(crate) is_wait: bool,
    pub(crate) frames: Vec<String>,
}

impl Sample {
    pub(crate) fn waits_in(&self, function: &str) -> bool {
        self.is_wait && self.frames.iter().any(|frame| frame == function)
    }
}

pub(crate) const FIELDS: [&str; 2] = ["-F", "comm,pid,tid,period,event,ip,sym"];

pub(crate) fn samples(path: impl AsRef<Path>) -> Vec<Sample> {
    parse(&testkit::script(path, &FIELDS))
}

pub(crate) fn parse(script: &str) -> Vec<Sample> {
    let sample = |text: &str| {
        let mut lines = text.trim_start_matches('\n').lines();
        let words: Vec<_> = lines.next()?.split_whitespace().collect();
        let (comm, [ids, period, event]) = words.split_last_chunk()?;
        let (pid, tid) = ids.split_once('/').unwrap();
        let name = |line: &str| line.trim().split_once(' ').unwrap().1.to_owned();
        Some(Sample {
            comm: comm.join(" "),
            pid: pid.parse().unwrap(),
            tid: tid.parse().unwrap(),
            nanoseconds: period.parse().unwrap(),
            is_wait: *event == "offcpu-time:",
            frames: lines.map(name).collect(),
        })
    };
    script.split("\n\n").filter_map(sample).collect()
}

pub(crate) fn sum(samples: &[Sample], counts: impl Fn(&Sample) -> bool) -> u64 {
    samples
        .iter()
        .filter(|sample| counts(sample))
        .map(|sample| sample.nanoseconds)
        .sum()
}

/// The kernel's work for the recording at each switch is part of our wait, but the program counts it
/// as running. It takes up to 40 µs where timers are slow to set, as in some virtual machines.
pub(crate) fn less_switching(recorded: u64, measured: &BTreeMap<String, u64>, name: &str) -> u64 {
    const MOST_NANOSECONDS_EACH: u64 = 40_000;
    let excess = recorded.saturating_sub(measured[name]);
    recorded - excess.min(measured[&format!("{name}.switches")] * MOST_NANOSECONDS_EACH)
}

#[track_caller]
pub(crate) fn assert_near(what: &str, recorded: u64, measured: u64, percent: u64) {
    println!(
        "{what}: {:+.2}%",
        100.0 * (recorded as f64 / measured as f64 - 1.0)
    );
    // The millisecond is for a disk that never makes anyone wait.
    let tolerance = (measured * percent / 100).max(1_000_000);
    assert!(
        recorded.abs_diff(measured) <= tolerance,
        "{what}: {recorded} ns, but it measured {measured}"
    );
}

/// A directory on a disk, with the program as `causes`.
pub(crate) fn with_causes() -> Scratch {
    let dir = Scratch::public_in("/var/tmp").unwrap();
    std::fs::write(dir.join("causes.c"), include_str!("causes.c")).unwrap();
    let flags = "-O2 -g -w -fno-optimize-sibling-calls -pthread causes.c -o causes";
    succeeded(&testkit::output(
        Command::new("cc").current_dir(&dir).args(flags.split(' ')),
    ));
    dir
}
