//! What ends a file.

use crate::common::{recorder_of, size, stderr};
use crate::reading::{by_file, numbers_of, run_of};
use crate::rig::{A_WHILE, Rig};
use testkit::{GETPPID_EVENT, Scratch, require};

#[test]
fn a_signal_ends_a_file() {
    require!(Perf, Tracefs, Cc);
    for flags in [
        "--switch-output",
        "--switch-output=signal -z",
        "--switch-output --threads",
    ] {
        let mut rig = Rig::launch(flags);
        for done in 1..=2 {
            rig.work.burst(100);
            rig.sigusr2();
            rig.await_files(done);
        }
        rig.work.burst(5);
        let messages = rig.finish();
        assert_eq!(
            by_file(&rig.files()),
            [0..100, 100..200, 200..205].map(run_of)
        );
        assert!(!rig.data().exists());
        for file in rig.files() {
            assert!(
                messages.contains(&format!("Dump {}", file.file_name().unwrap().display())),
                "{messages}"
            );
        }
    }
}

#[test]
fn time_ends_a_file_and_takes_a_snapshot() {
    require!(Perf, Tracefs, Cc);
    for flags in ["", "--overwrite"] {
        let mut rig = Rig::launch(&format!("--switch-output=200ms {flags}"));
        rig.work.burst(10);
        // The first file to end may have been ending already.
        rig.await_files(rig.files().len() + 2);
        assert_eq!(by_file(&rig.files()).concat(), run_of(0..10));
        rig.finish();
    }
}

#[test]
fn a_size_is_passed_by_at_most_a_batch() {
    require!(Perf, Tracefs, Cc);
    const LIMIT: u64 = 256 << 10;
    const BATCH: u64 = 128 << 10;
    for flags in ["", "--threads", "--overwrite"] {
        let mut rig = Rig::launch(&format!("--switch-output=256K -m 4M {flags}"));
        rig.work.burst(15_000);
        rig.finish();
        let files = rig.files();
        let sizes: Vec<_> = files.iter().map(|file| size(file)).collect();
        let (last, others) = sizes.split_last().unwrap();
        let in_range = others
            .iter()
            .all(|size| (LIMIT - BATCH / 8..=LIMIT + BATCH).contains(size));
        assert!(
            others.len() >= 3 && in_range && *last <= LIMIT + BATCH,
            "{flags}: {sizes:?}"
        );
        testkit::assert_exactly(&by_file(&files).concat(), 0..15_000);
    }
}

#[test]
fn records_about_tasks_count_towards_the_size() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch_any(&format!("-e {GETPPID_EVENT} --switch-output=64K"), "gated");
    rig.work.request("churn 200 0");
    rig.await_files(1);
    rig.finish();
}

#[test]
fn a_size_below_that_of_the_headers_makes_no_endless_files() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--switch-output=1B");
    rig.work.burst(3);
    testkit::wait_until("the samples", || by_file(&rig.files()).concat().len() == 3);
    let before = rig.files().len();
    std::thread::sleep(A_WHILE);
    assert_eq!(rig.files().len(), before);
    rig.finish();
}

#[test]
fn an_event_ends_a_file_and_is_not_recorded() {
    require!(Perf, Tracefs, Cc);
    for flags in ["", "--overwrite"] {
        let mut rig = Rig::launch(&format!("--switch-output-event {GETPPID_EVENT} {flags}"));
        for done in 1..=2 {
            rig.work.burst(30);
            rig.work.request("getppid 1");
            rig.await_files(done);
        }
        rig.finish();
        assert_eq!(by_file(&rig.files()), [0..30, 30..60, 0..0].map(run_of));
        assert!(!testkit::script(&rig.files()[0], &[]).contains(GETPPID_EVENT));
    }
}

#[test]
fn several_triggers_work_at_once() {
    require!(Perf, Tracefs, Cc);
    let flags = format!("--switch-output=10m,64K,signal --switch-output-event {GETPPID_EVENT}");
    let mut rig = Rig::launch(&flags);
    rig.work.burst(10);
    rig.sigusr2();
    rig.await_files(1);
    rig.work.burst(10);
    rig.work.request("getppid 1");
    rig.await_files(2);
    rig.work.burst(1000);
    rig.await_files(3);
    rig.finish();
    let files = by_file(&rig.files());
    assert_eq!(files[..2], [0..10, 10..20].map(run_of));
    testkit::assert_exactly(&files[2..].concat(), 20..1020);
}

#[test]
fn sigusr2_does_nothing_unless_it_is_a_trigger() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--switch-output=2h");
    rig.work.burst(10);
    rig.sigusr2();
    std::thread::sleep(A_WHILE);
    rig.finish();
    assert_eq!(by_file(&rig.files()), [run_of(0..10)]);
}

#[test]
fn a_storm_of_triggers_loses_nothing() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch(&format!("--switch-output-event {GETPPID_EVENT}"));
    for _ in 0..10 {
        rig.work.request("getppid 2000");
        rig.work.request("churn 1 50");
        rig.sigusr2();
    }
    rig.finish();
    let found: Vec<_> = rig
        .files()
        .iter()
        .flat_map(|file| numbers_of("churner", file))
        .collect();
    testkit::assert_exactly(&found, 0..500);
}

#[test]
fn a_pipe_refuses_to_rotate_before_the_workload_starts() {
    require!(Cc);
    for flag in [
        "--switch-output",
        "--switch-output=1s",
        "--switch-output-event=cs",
    ] {
        let dir = Scratch::new();
        let output = testkit::output(&mut recorder_of(&dir, &format!("-o - {flag}"), "gated"));
        let messages = stderr(&output);
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(
            messages.contains("a pipe cannot rotate") && !messages.contains("ready"),
            "{messages}"
        );
    }
}
