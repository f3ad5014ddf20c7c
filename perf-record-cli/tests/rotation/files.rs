//! The files of a rotation: their names, their number, and what each holds.

use crate::common::{check, number_before, record, rotated_files};
use crate::reading::{by_file, numbers_of, perf_says, run_of};
use crate::rig::Rig;
use std::fs;
use testkit::{NUMBERED_EVENT, ReadBack, Scratch, assert_exactly, require};

#[test]
fn names_hold_the_local_time_as_perfs_do() {
    require!(Perf, Tracefs, Cc);
    let now = || {
        let date = testkit::output(std::process::Command::new("date").arg("+%Y%m%d%H%M%S%2N"));
        format!(
            "perf.data.{}",
            String::from_utf8(date.stdout).unwrap().trim()
        )
    };
    let (dir, before) = (Scratch::new(), now());
    record(
        &dir,
        &format!("-N -e {NUMBERED_EVENT} --timestamp-filename"),
        "range 0 10",
    );
    let (files, after) = (rotated_files(&dir), now());
    assert_eq!(by_file(&files), [run_of(0..10)]);
    assert!(
        (dir.join(before)..=dir.join(after)).contains(&files[0]),
        "{files:?}"
    );
    assert!(!dir.join("perf.data").exists());
}

#[test]
fn fast_rotation_never_collides_and_names_sort_by_time() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--switch-output");
    for _ in 0..100 {
        rig.work.burst(1);
        rig.ask("snapshot");
    }
    rig.work.burst(1);
    rig.finish();
    let times: Vec<_> = rig
        .files()
        .iter()
        .map(|file| ReadBack::file(file).times)
        .collect();
    assert_eq!(times.len(), 101);
    assert!(
        times.iter().all(|times| times.len() == 1) && times.is_sorted(),
        "{times:?}"
    );
}

#[test]
fn a_file_is_complete_as_soon_as_it_has_its_name() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--switch-output=5ms -z");
    let mut first_seen = std::collections::BTreeMap::new();
    testkit::wait_until("thirty files", || {
        rig.work.burst(20);
        for file in rig.files() {
            first_seen
                .entry(file)
                .or_insert_with_key(|file| fs::read(file).unwrap());
        }
        first_seen.len() >= 30
    });
    rig.finish();
    for (file, bytes) in first_seen {
        assert!(fs::read(&file).unwrap() == bytes, "{file:?} changed");
    }
}

#[test]
fn only_the_newest_files_of_this_run_are_kept() {
    require!(Perf, Tracefs, Cc);
    for flags in ["", "--threads"] {
        let mut rig = Rig::launch(&format!("--switch-output --switch-max-files 3 {flags}"));
        let stranger = rig.dir.join("perf.data.2001010100000000");
        fs::write(&stranger, "from another run").unwrap();
        for _ in 0..6 {
            rig.work.burst(10);
            rig.ask("snapshot");
            assert!(rig.files().len() <= 1 + 3);
        }
        rig.work.burst(10);
        rig.finish();
        let files = rig.files();
        assert_eq!(files[0], stranger);
        assert_eq!(by_file(&files[1..]), [40..50, 50..60, 60..70].map(run_of));
    }
}

#[test]
fn each_header_spans_its_own_samples() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--switch-output --timestamp-boundary");
    rig.work.burst(500);
    rig.ask("snapshot");
    rig.work.burst(500);
    rig.finish();
    assert_eq!(rig.files().len(), 2);
    for file in rig.files() {
        let times = ReadBack::file(&file).times;
        let header = perf_says(&["report", "--header-only"], &file);
        for (which, time) in [("first", times[0]), ("last", times[499])] {
            let (seconds, micros) = (time / 1_000_000_000, time / 1000 % 1_000_000);
            let line = format!("time of {which} sample : {seconds}.{micros:06}");
            assert!(header.contains(&line), "{line} in {header}");
        }
    }
}

#[test]
fn tail_synthesize_names_earlier_tasks_after_the_samples() {
    require!(Perf, Tracefs, Cc);
    for (flags, at_tail) in [("", false), ("--tail-synthesize", true)] {
        let mut rig = Rig::attach(&format!("--switch-output {flags}"));
        rig.work.burst(1000);
        rig.ask("snapshot");
        rig.work.burst(1000);
        rig.finish();
        assert_eq!(by_file(&rig.files()), [0..1000, 1000..2000].map(run_of));
        for file in rig.files() {
            let bytes = fs::read(file).unwrap();
            // The first mention of the program is its mapping, and the samples are most of the file.
            let mapping = bytes.windows(10).position(|text| text == b"/workload\0");
            assert_eq!(mapping.unwrap() > bytes.len() / 2, at_tail);
        }
    }
}

#[test]
fn later_files_resolve_a_grandchild_and_the_kernel() {
    require!(Perf, Root, Tracefs, Cc);
    let flags = format!("-e {NUMBERED_EVENT},page-faults:k -c 1 --switch-output -z");
    let mut rig = Rig::launch_any(&flags, "grandchild gated");
    for _ in 0..3 {
        rig.ask("snapshot");
        rig.work.burst(10);
        rig.work.request("churn 1 0");
    }
    rig.finish();
    for (file, first) in rig.files()[1..].iter().zip([0, 10, 20]) {
        assert_eq!(numbers_of("grandchild", file), run_of(first..first + 10));
        let script = testkit::script(file, &[]);
        assert!(
            script.contains("[kernel.kallsyms]") && !script.contains("[unknown]"),
            "{script}"
        );
    }
}

#[test]
fn losses_add_up_across_files() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--switch-output -m 16K");
    for _ in 0..3 {
        rig.recorder().stop();
        rig.work.burst(2000);
        rig.recorder().resume();
        rig.ask("snapshot");
    }
    rig.work.burst(10);
    let messages = rig.finish();
    let (mut found, mut lost) = (Vec::new(), 0);
    for (file, made) in rig.files().iter().zip([2000, 2000, 2000, 10]) {
        let numbers = testkit::numbers(&testkit::script_lenient(file, &[]).stdout);
        let lost_here = ReadBack::file(file).total_lost();
        assert_eq!(numbers.len() as u64 + lost_here, made);
        assert_eq!(check(file)["lost"], lost_here);
        found.extend(numbers);
        lost += lost_here;
    }
    assert!(lost > 3000);
    assert_eq!(
        number_before(" samples of ", &messages),
        Some(lost),
        "{messages}"
    );
    assert_exactly(&found[found.len() - 10..], 6000..6010);
}

#[test]
fn a_failed_start_leaves_no_file_behind_even_in_the_cache() {
    require!(Root, PerfEvents);
    let dir = Scratch::new();
    let mut failing = crate::common::recorder(&dir, "--switch-output -- ./missing");
    assert!(!testkit::output(&mut failing).status.success());
    let mut find = std::process::Command::new("find");
    let files = testkit::output(
        find.arg(dir.path())
            .args(["-type", "f", "!", "-name", "kallsyms"]),
    );
    assert_eq!(testkit::Printed::from(files).clean(), "");
}
