//! Writers that cannot serve, and how threads are laid out.

use crate::common::{WRITERS, record, recorder_of};
use perf_data::record::{Kind, records};
use std::collections::BTreeSet;
use testkit::{Gated, NUMBERED_EVENT, Scratch, require};

#[test]
fn a_fallback_is_mentioned_only_if_the_writer_was_named() {
    require!(PerfEvents);
    let dir = Scratch::new();
    for writer in WRITERS {
        let messages = record(
            &dir,
            &format!("-B -o /dev/null --writer={writer}"),
            "split 5",
        );
        assert_eq!(
            messages.contains(&format!("using --writer=write instead of {writer}")),
            writer != "write",
            "{messages}"
        );
    }
    for flags in ["", "--aio", "--threads"] {
        assert_eq!(
            record(&dir, &format!("-B -o /dev/null {flags}"), "split 5")
                .lines()
                .count(),
            2
        );
    }
}

#[test]
fn many_writes_in_flight_fit_a_small_buffer() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    // The writer could hold every batch, and the whole run is still in the rings at its end.
    record(
        &dir,
        &format!(
            "-B -e {NUMBERED_EVENT} --aio=64 --buffer-size 256K -m 32M --checkpoint off --mmap-flush 8M"
        ),
        "numbered 1 40000",
    );
    testkit::assert_numbered(dir.join("perf.data"), 0..40000);
}

#[test]
fn large_batches_of_a_directory_are_whole_blocks() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    record(
        &dir,
        &format!("-B -e {NUMBERED_EVENT} --threads -m 32M --checkpoint off --mmap-flush 8M"),
        "numbered 1 60000",
    );
    testkit::assert_numbered(dir.join("perf.data"), 0..60000);
    let mut fillers = 0;
    for file in dir.join("perf.data").read_dir().unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_none() {
            continue;
        }
        let mut end = 0;
        for record in records(&std::fs::read(path).unwrap()) {
            end += record.bytes().len();
            if record.kind() == Kind::FILLER {
                assert_eq!(end % 4096, 0);
                fillers += 1;
            }
        }
    }
    assert!(fillers >= 4, "{fillers}");
}

/// The CPUs that each lane of a running recorder may use.
fn lane_affinities(recorder: u32) -> BTreeSet<String> {
    let statuses = std::fs::read_dir(format!("/proc/{recorder}/task")).unwrap();
    let statuses = statuses
        .filter_map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).ok());
    let affinity = |status: String| {
        Some(
            status
                .lines()
                .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?
                .trim()
                .into(),
        )
    };
    statuses
        .filter(|status| status.starts_with("Name:\tlane-"))
        .filter_map(affinity)
        .collect()
}

#[test]
fn lanes_are_pinned_and_each_ring_has_a_file_without_round_markers() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let mut recording = Gated::spawn(&mut recorder_of(
        &dir,
        &format!("-q -e {NUMBERED_EVENT} --threads"),
        "gated",
    ));
    let online: perf_evsel::CpuList = std::fs::read_to_string("/sys/devices/system/cpu/online")
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(
        lane_affinities(recording.child.id()),
        online.iter().map(|cpu| cpu.to_string()).collect()
    );
    recording.burst(100);
    assert!(recording.child.wait().success());
    assert_eq!(
        dir.join("perf.data").read_dir().unwrap().count(),
        1 + online.iter().count()
    );
    assert!(
        !testkit::script(dir.join("perf.data"), &["--show-round-events"])
            .contains("FINISHED_ROUND")
    );
}

#[test]
fn affinity_moves_the_lane_to_the_ring_that_has_data() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let mut recording = Gated::spawn(&mut recorder_of(
        &dir,
        &format!("-q -e {NUMBERED_EVENT} --affinity=cpu"),
        "gated",
    ));
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    for (index, cpu) in cpus.enumerate().take(2) {
        recording.request(&format!("cpu {index}"));
        testkit::wait_until("the move", || {
            recording.burst(1);
            lane_affinities(recording.child.id()) == [cpu.to_string()].into()
        });
    }
}
