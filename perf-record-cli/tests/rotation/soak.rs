//! Long runs. `cargo test -p perf-record-cli --test rotation -- --ignored --nocapture` prints figures.

use crate::reading::numbers_of;
use crate::rig::Rig;
use std::fs;
use std::time::Duration;
use testkit::{assert_exactly, require};

/// What the allocator and the batches in use may add to a warm recorder.
const SLACK_KIB: u64 = 3 << 10;

#[derive(Clone, Copy, Debug)]
struct Usage {
    anonymous_kib: u64,
    descriptors: usize,
    threads: usize,
}

impl Usage {
    fn of(rig: &Rig) -> Self {
        let process = format!("/proc/{}", rig.recorder().id());
        let status = fs::read_to_string(format!("{process}/status")).unwrap();
        let anonymous = status
            .split_once("RssAnon:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        let count = |folder| fs::read_dir(format!("{process}/{folder}")).unwrap().count();
        Self {
            anonymous_kib: anonymous.unwrap().parse().unwrap(),
            descriptors: count("fd"),
            threads: count("task"),
        }
    }
}

/// Compares the least of the last readings with the most of the early ones, as both fluctuate.
fn assert_flat(readings: &[Usage]) {
    println!("{readings:?}");
    let (early, late) = (&readings[..3], &readings[readings.len() - 3..]);
    let growth = |measure: fn(&Usage) -> u64| {
        let least = late.iter().map(measure).min().unwrap();
        least.saturating_sub(early.iter().map(measure).max().unwrap())
    };
    assert!(growth(|usage| usage.anonymous_kib) < SLACK_KIB);
    assert_eq!(growth(|usage| usage.descriptors as u64), 0);
    assert_eq!(growth(|usage| usage.threads as u64), 0);
}

#[test]
#[ignore = "a soak"]
fn a_thousand_rotations_while_processes_come_and_go() {
    rotate_a_thousand_times("");
}

#[test]
#[ignore = "a soak"]
fn a_thousand_rotations_with_unwinding() {
    rotate_a_thousand_times("--unwind");
}

#[test]
#[ignore = "a soak"]
fn a_thousand_rotations_with_waits() {
    rotate_a_thousand_times("--off-cpu");
}

fn rotate_a_thousand_times(flags: &str) {
    require!(Perf, Root, Tracefs, Cc);
    let mut rig = Rig::launch(&format!("--switch-output -z {flags}"));
    let mut readings = Vec::new();
    for rotation in 1..=1000 {
        rig.work.request("churn 2 10");
        rig.sigusr2();
        // These run while the file ends.
        rig.work.request("churn 8 10");
        rig.await_files(rotation);
        readings.extend((rotation % 100 == 0).then(|| Usage::of(&rig)));
    }
    let messages = rig.finish();
    assert_flat(&readings);
    assert!(!messages.contains("Lost") && !messages.contains("did not fit"));
    let files = rig.files();
    assert_eq!(files.len(), 1001);
    let found: Vec<_> = files
        .iter()
        .flat_map(|file| numbers_of("churner", file))
        .collect();
    assert_exactly(&found, 0..100_000);
}

#[test]
#[ignore = "a soak"]
fn a_flight_recorder_stays_small_without_snapshots() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--overwrite -m 256K");
    let mut readings = Vec::new();
    for _ in 0..10 {
        (0..40).for_each(|_| rig.work.request("churn 100 10"));
        readings.push(Usage::of(&rig));
    }
    rig.finish();
    assert_flat(&readings);
    assert_eq!(numbers_of("churner", &rig.data()).last(), Some(&399_999));
}

/// Its own cgroup stands for the machine, so that nobody else's stack is copied.
#[test]
#[ignore = "a soak of twenty minutes"]
fn an_always_on_recorder_stays_flat_while_processes_come_and_go() {
    require!(Root, Cc);
    let Some(cgroup) = testkit::Cgroup::new("always-on") else {
        return testkit::skip("a writable cgroup hierarchy");
    };
    let name = cgroup.name();
    let flags = format!("-a -e cpu-clock -G {name} -F 99 --unwind -z --switch-output=60s");
    let mut rig = Rig::launch_any(&flags, "gated");
    let workload = format!("/proc/{0}/task/{0}/children", rig.recorder().id());
    fs::write(
        cgroup.path().join("cgroup.procs"),
        fs::read(workload).unwrap(),
    )
    .unwrap();
    let mut readings = Vec::new();
    for minute in 1..=20 {
        while rig.files().len() < minute {
            rig.work.request("churn 10 1000");
            std::thread::sleep(Duration::from_millis(100));
        }
        readings.push(Usage::of(&rig));
    }
    assert!(!rig.finish().contains("did not fit"));
    assert_flat(&readings);
}
