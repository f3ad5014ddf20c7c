//! The flight recorder.

use crate::common::{check, record, size};
use crate::reading::{FIELDS, by_file, calls, numbers_of, only, parse_calls, run_of};
use crate::rig::{A_WHILE, Rig, assert_idle};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use std::{fs, thread};
use testkit::{GETPPID_EVENT, NUMBERED_EVENT, Scratch, assert_exactly, require};

#[test]
fn a_snapshot_takes_what_is_new_and_nothing_older() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--overwrite --switch-output");
    for count in [100, 0, 1, 250] {
        rig.work.burst(count);
        rig.ask("snapshot");
    }
    rig.work.burst(9);
    rig.finish();
    assert_eq!(
        by_file(&rig.files()),
        [0..100, 0..0, 100..101, 101..351, 351..360].map(run_of)
    );
}

#[test]
fn a_lapped_ring_gives_its_newest_whole_records() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--overwrite --switch-output -m 64K");
    rig.work.request("cpu 0");
    for count in [50_000, 20, 1_000] {
        rig.work.burst(count);
        rig.ask("snapshot");
    }
    let messages = rig.finish();
    assert!(!messages.contains("Lost"), "{messages}");
    let files = by_file(&rig.files());
    // A sample of this event takes 80 to 128 bytes, depending on the kernel.
    let kept = files[0].len() as u64;
    assert!((512..=820).contains(&kept), "{kept}");
    let expected = [
        50_000 - kept..50_000,
        50_000..50_020,
        51_020 - kept..51_020,
        0..0,
    ];
    assert_eq!(files, expected.map(run_of));
}

#[test]
fn between_snapshots_it_writes_nothing_and_rests() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--overwrite");
    for _ in 0..2 {
        let before = fs::read(rig.data()).unwrap();
        rig.work.request("churn 10 100");
        assert_idle(rig.recorder().id());
        assert!(fs::read(rig.data()).unwrap() == before, "the file changed");
        rig.ask("snapshot");
    }
    rig.finish();
    assert_exactly(&numbers_of("churner", &rig.data()), 0..2000);
}

#[test]
fn context_switches_wait_for_the_snapshot() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--overwrite --switch-events");
    let before = size(&rig.data());
    rig.work.request("churn 10 1");
    thread::sleep(A_WHILE);
    assert_eq!(size(&rig.data()), before);
    rig.finish();
    let script = testkit::script(rig.data(), &["--show-switch-events"]);
    let waits = script
        .lines()
        .filter(|line| line.contains("workload") && line.contains("SWITCH OUT"));
    assert_ne!(waits.count(), 0, "{script}");
    assert_exactly(&testkit::numbers(&script), 0..10);
}

#[test]
fn the_long_dead_keep_their_names_while_a_ring_has_their_samples() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--overwrite --switch-output");
    rig.work.request("churn 5 10");
    // Enough silent processes that the recorder sets about forgetting.
    rig.work.request("churn 700 0");
    thread::sleep(A_WHILE);
    rig.ask("snapshot");
    thread::sleep(A_WHILE);
    rig.work.burst(1);
    rig.finish();
    let files = rig.files();
    assert_eq!(numbers_of("churner", &files[0]), run_of(0..50));
    assert_eq!(numbers_of("workload", &files[1]), [50]);
    let tasks = |file| {
        testkit::script(file, &["--show-task-events"])
            .matches("exec: churner")
            .count()
    };
    assert!((5..700).contains(&tasks(&files[0])), "{}", tasks(&files[0]));
    assert_eq!(tasks(&files[1]), 0);
}

#[test]
fn a_grandchild_is_named_after_its_ring_has_lapped_many_times() {
    require!(Perf, Tracefs, Cc);
    let flags = format!("-e {NUMBERED_EVENT} --overwrite --switch-output -m 16K");
    let mut rig = Rig::launch_any(&flags, "grandchild gated");
    for _ in 0..2 {
        rig.work.burst(20_000);
        rig.ask("snapshot");
    }
    rig.finish();
    for (file, last) in rig.files().iter().zip([19_999, 39_999]) {
        assert_eq!(numbers_of("grandchild", file).last(), Some(&last));
    }
}

#[test]
fn samples_from_before_an_exec_belong_to_the_earlier_program() {
    require!(Perf, Tracefs, Cc);
    let flags =
        format!("-e {NUMBERED_EVENT},syscalls:sys_enter_execve --overwrite --switch-output");
    let mut rig = Rig::launch_any(&flags, "gated");
    rig.ask("snapshot");
    rig.work.request("churn 3 1");
    thread::sleep(A_WHILE);
    rig.finish();
    let script = testkit::script(&rig.files()[1], &FIELDS);
    let execs: Vec<_> = script
        .lines()
        .filter(|line| line.contains("filename:"))
        .collect();
    assert_eq!(execs.len(), 3, "{script}");
    for line in execs {
        assert!(
            line.trim_start().starts_with("workload ") && line.ends_with("execve"),
            "{line}"
        );
    }
    assert_eq!(only("churner", parse_calls(&script)), [0, 1, 2]);
}

#[test]
fn terms_mix_overwritten_and_streamed_events() {
    require!(Perf, Tracefs, Cc);
    for flags in [
        format!("-e {NUMBERED_EVENT}/overwrite/ -e {GETPPID_EVENT}"),
        format!("--overwrite -e {NUMBERED_EVENT} -e {GETPPID_EVENT}/no-overwrite/"),
    ] {
        let mut rig = Rig::launch_any(&flags, "gated");
        rig.work.request("churn 4 25");
        rig.work.request("getppid 70");
        let samples = |path| check(path)["samples"].as_u64().unwrap();
        testkit::wait_until("the streamed samples", || samples(rig.data()) > 69);
        assert_eq!(samples(rig.data()), 70);
        rig.ask("snapshot");
        rig.work.request("getppid 30");
        rig.work.request("churn 1 5");
        rig.finish();
        assert_eq!(numbers_of("churner", &rig.data()), run_of(0..105));
        assert_eq!(
            testkit::script(rig.data(), &[])
                .matches(GETPPID_EVENT)
                .count(),
            100
        );
    }
}

#[test]
fn sigusr2_and_exit_each_add_a_snapshot_to_a_pipe() {
    require!(Perf, Tracefs, Cc);
    for flags in ["", "-z"] {
        let mut rig = Rig::attach(&format!("--overwrite -o - {flags}"));
        let stream = rig.dir.join("stream");
        for round in 1..=2 {
            rig.work.burst(100);
            rig.sigusr2();
            testkit::wait_until("the snapshot", || {
                testkit::numbers(&testkit::script_lenient(&stream, &[]).stdout).len() == 100 * round
            });
        }
        rig.work.burst(100);
        rig.finish();
        let script = testkit::script_stdin(&fs::read(stream).unwrap(), &FIELDS);
        assert_eq!(only("workload", parse_calls(&script)), run_of(0..300));
    }
}

#[test]
fn sigusr2_adds_to_a_single_recording_that_can_be_read_at_once() {
    require!(Perf, Tracefs, Cc);
    for flags in ["", "-z", "--threads", "--tail-synthesize"] {
        let mut rig = Rig::launch(&format!("--overwrite {flags}"));
        for round in 1..=3 {
            rig.work.request("churn 2 20");
            rig.work.burst(10);
            rig.sigusr2();
            testkit::wait_until("the snapshot", || {
                let script = testkit::script_lenient(rig.data(), &[]).stdout;
                testkit::numbers(&script).len() == 50 * round
            });
        }
        rig.finish();
        let name = |number| {
            if number % 50 < 40 {
                "churner"
            } else {
                "workload"
            }
        };
        let expected: Vec<_> = (0..150)
            .map(|number| (number, name(number).to_owned()))
            .collect();
        assert_eq!(calls(&rig.data()), expected, "{flags}");
    }
}

#[test]
fn samples_that_meet_a_paused_ring_are_counted_as_lost() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--overwrite -m 16M");
    let mut stdin = rig.work.child.stdin.take().unwrap();
    std::io::Write::write_all(&mut stdin, "500\n".repeat(120).as_bytes()).unwrap();
    (0..30).for_each(|_| rig.ask("snapshot"));
    drop(stdin);
    rig.finish();
    let mut found = testkit::numbers(&testkit::script_lenient(rig.data(), &[]).stdout);
    found.sort_unstable();
    assert!(found.is_sorted_by(|a, b| a < b), "a sample is there twice");
    assert_eq!(
        found.len() as u64 + check(rig.data())["lost"].as_u64().unwrap(),
        60_000
    );
}

#[test]
fn samples_without_times_have_names_too() {
    require!(Perf, PerfEvents, Cc);
    for flags in ["", "--overwrite", "--switch-output=50ms"] {
        let dir = Scratch::new();
        let flags = format!("-N -e cpu-clock:u --no-timestamp --timestamp-filename {flags}");
        // Without times, nothing orders one CPU's samples after another's names.
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut here = CpuSet::new();
                here.set(sched_getcpu());
                sched_setaffinity(None, &here).unwrap();
                record(&dir, &flags, "split 20");
            });
        });
        let scripts = crate::common::rotated_files(&dir).into_iter();
        let script: String = scripts
            .map(|file| testkit::script(file, &["-F", "comm,ip,sym"]))
            .collect();
        assert!(
            script.contains(" heavy") && !script.contains("perf-exec"),
            "{flags}: {script}"
        );
    }
}
