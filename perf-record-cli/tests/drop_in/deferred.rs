//! `--call-graph fp,defer`: the user frames that come after their samples reach the readers.

use crate::common::{check, recorder, rotated_files, succeeded};
use crate::support::{assert_refused, compile, is_perf_7};
use perf_data::read::Reader;
use perf_data::record::Kind;
use std::path::Path;
use std::process::Command;
use testkit::{Printed, Scratch, output, require};

/// As in `deferred.c`.
const PAGES: usize = 500;

/// The samples under `main;touch_all;touch`, by perf-view.
fn whole_stacks(dir: &Scratch, recording: &Path) -> usize {
    let mut view = Command::new(env!("CARGO_BIN_EXE_perf-view"));
    view.env("HOME", dir.path())
        .arg("--format=folded")
        .arg(recording);
    let folded = Printed::from(output(&mut view)).stdout;
    let stacks = folded.lines().filter_map(|line| line.rsplit_once(' '));
    stacks
        .filter(|(stack, _)| stack.ends_with("main;touch_all;touch"))
        .map(|(_, count)| count.parse::<usize>().unwrap())
        .sum()
}

fn deferred_records(recording: &Path) -> usize {
    let mut reader = Reader::open(recording).unwrap();
    let mut count = 0;
    while let Some(record) = reader.next_record().unwrap() {
        count += usize::from(record.kind() == Kind::CALLCHAIN_DEFERRED);
    }
    count
}

#[test]
fn deferred_frames_survive_every_way_of_writing() {
    require!(Perf, PerfEvents, Cc);
    for flags in [
        "",
        "-z",
        "--threads",
        "--threads -z",
        "--overwrite",
        "--switch-output=1G",
        "--per-thread",
        "-e cs:u",
    ] {
        let dir = Scratch::new();
        compile(&dir, "deferred");
        let line = format!("-e faults:u -c 1 --call-graph fp,defer {flags} ./deferred");
        let said = succeeded(&output(&mut recorder(&dir, &line)));
        let recording = rotated_files(&dir).pop().unwrap_or(dir.join("perf.data"));
        assert_eq!(whole_stacks(&dir, &recording), PAGES, "{flags}: {said}");

        // Only x86-64 defers, and older kernels give the same stacks at once.
        let defers = cfg!(target_arch = "x86_64") && !said.contains("without deferring");
        assert!(check(&recording)["samples"].as_u64() >= Some(PAGES as u64));
        if !flags.contains("-z") {
            assert_eq!(deferred_records(&recording) >= PAGES, defers, "{flags}");
        }
        if is_perf_7() || !defers {
            let stacks = testkit::script(&recording, &["-F", "ip,sym"]);
            let names = stacks.lines().filter_map(|it| it.split_whitespace().nth(1));
            let names: Vec<_> = names.collect();
            let is_whole = |frames: &&[&str]| **frames == ["touch", "touch_all", "main"];
            assert_eq!(names.windows(3).filter(is_whole).count(), PAGES, "{flags}");
        }
    }
}

#[test]
fn what_needs_the_frames_at_once_is_refused() {
    let dir = Scratch::new();
    for flag in ["--unwind", "--off-cpu"] {
        let mut command = recorder(&dir, &format!("{flag} --call-graph fp,defer true"));
        let problem = format!("{flag} does not work with --call-graph fp,defer");
        assert_refused(&mut command, 129, &problem);
    }
}
