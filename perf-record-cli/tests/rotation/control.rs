//! `--control` and `-D`.

use crate::common::size;
use crate::common::{record, recorder, succeeded};
use crate::reading::{numbers_of, run_of};
use crate::rig::{Rig, assert_idle, expect_ack, is_readable};
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use testkit::{ChildGuard, GETPPID_EVENT, Gated, NUMBERED_EVENT, ReadBack, Scratch, require};

#[test]
fn enable_and_disable_take_effect_before_their_acknowledgement() {
    require!(Perf, Tracefs, Cc);
    for delay in ["-D -1", "--delay=-1", "-D 2h"] {
        let mut rig = Rig::launch(delay);
        for command in ["enable", "disable", "enable", "enable", "disable"] {
            rig.work.request("churn 1 10");
            rig.ask(command);
        }
        rig.work.burst(10);
        let messages = rig.finish();
        assert_eq!(
            numbers_of("churner", &rig.data()),
            [run_of(10..20), run_of(30..50)].concat()
        );
        assert_eq!(messages.matches("Events enabled").count(), 3, "{messages}");
    }
}

#[test]
fn events_are_switched_one_by_one() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch(&format!("-e {GETPPID_EVENT} -D -1"));
    for command in [
        format!("enable {NUMBERED_EVENT}"),
        format!("enable {GETPPID_EVENT}"),
        format!("disable {NUMBERED_EVENT}"),
        "disable no-such-event".into(),
    ] {
        rig.ask(&command);
        rig.work.burst(10);
        rig.work.request("getppid 1");
    }
    assert!(rig.finish().contains("no-such-event"));
    assert_eq!(numbers_of("workload", &rig.data()), run_of(0..20));
    assert_eq!(ReadBack::file(rig.data()).samples[GETPPID_EVENT], 3);
}

#[test]
fn a_snapshot_that_fails_is_not_acknowledged() {
    require!(Tracefs, Cc);
    let mut rig = Rig::launch("--overwrite --switch-output");
    rig.work.burst(10);
    assert!(rig.succeeds("snapshot"));
    std::fs::remove_file(rig.data()).unwrap();
    rig.work.burst(10);
    assert!(!rig.succeeds("snapshot"));
    assert!(rig.succeeds("snapshot"));

    let mut rig = Rig::launch("--overwrite");
    std::fs::remove_file(rig.data()).unwrap();
    assert!(!rig.succeeds("snapshot"));

    for flags in ["--overwrite", "--overwrite --switch-output"] {
        let mut rig = Rig::launch(flags);
        let recorder = rustix::process::Pid::from_raw(rig.recorder().id() as i32);
        let limit = rustix::process::Rlimit {
            current: Some(size(&rig.data()) + 4096),
            maximum: None,
        };
        rustix::process::prlimit(recorder, rustix::process::Resource::Fsize, limit).unwrap();
        rig.work.burst(5000);
        assert!(!rig.succeeds("snapshot"), "{flags}");
        assert_eq!(rig.work.child.wait().code(), Some(255));
    }
}

#[test]
fn evlist_prints_the_events() {
    require!(Tracefs, Cc);
    let mut rig = Rig::launch("");
    for (command, shown) in [
        ("evlist", NUMBERED_EVENT),
        ("evlist -v", "sample_type"),
        ("evlist -F", "sample_period"),
        ("evlist -g", NUMBERED_EVENT),
    ] {
        let before = rig.messages().len();
        rig.ask(command);
        assert!(
            rig.messages()[before..].contains(shown),
            "{command}: {}",
            rig.messages()
        );
    }
    rig.finish();
}

#[test]
fn stop_finishes_the_file_and_ends_the_workload() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("");
    rig.work.burst(10);
    rig.ask("stop");
    let status = testkit::wait_timeout(&mut rig.work.child, testkit::PATIENCE);
    assert_eq!(status.signal(), Some(libc::SIGTERM));
    assert_eq!(numbers_of("workload", &rig.data()), run_of(0..10));
}

#[test]
fn each_command_gets_five_bytes_and_nonsense_gets_none() {
    require!(Tracefs, Cc);
    let mut rig = Rig::launch("");
    rig.send(b"ping\nPING\r\n  ping \0\n\nstopwatch\n\xff\xfe\nsnapshot\n\0");
    rig.send(&[b"stop".as_slice(), &[b' '; 5000], b"\n"].concat());
    rig.send(b"ping");
    (0..5).for_each(|_| expect_ack(&mut rig.acks));
    let messages = rig.finish();
    assert!(!is_readable(&rig.acks, Duration::ZERO));
    assert!(
        messages.contains("unknown control command \"stopwatch\""),
        "{messages}"
    );
}

#[test]
fn controllers_of_a_fifo_come_and_go() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("-D -1");
    for command in ["enable\n", "disable\n", "enable\n"] {
        std::fs::write(rig.dir.join("ctl"), command).unwrap();
        expect_ack(&mut rig.acks);
        rig.work.burst(1);
    }
    assert_idle(rig.recorder().id());
    rig.finish();
    assert_eq!(numbers_of("workload", &rig.data()), [0, 2]);
}

#[test]
fn acknowledgements_that_nobody_reads_hold_nothing_up() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("-D -1");
    let capacity = rustix::pipe::fcntl_getpipe_size(&rig.acks).unwrap();
    rig.acks.write_all(&vec![0; capacity]).unwrap();
    rig.send(b"ping\nping\nenable\n");
    testkit::wait_until("the last command", || {
        rig.messages().contains("Events enabled")
    });
    rig.work.burst(3);
    rig.finish();
    assert_eq!(numbers_of("workload", &rig.data()), [0, 1, 2]);
}

/// A recorder that takes commands on descriptor 0 and acknowledges on 1.
struct OnDescriptors {
    work: Gated,
    recorder: ChildGuard,
    dir: Scratch,
}

impl OnDescriptors {
    fn start(flags: &str) -> (Self, PipeWriter, PipeReader) {
        let (dir, work) = (
            Scratch::new(),
            Gated::spawn(&mut testkit::workload("gated")),
        );
        let ((theirs_in, commands), (acks, theirs_out)) =
            (io::pipe().unwrap(), io::pipe().unwrap());
        let flags = format!("-N -e {NUMBERED_EVENT} -p {} {flags}", work.child.id());
        let recorder = ChildGuard::spawn(
            recorder(&dir, &flags)
                .stdin(theirs_in)
                .stdout(theirs_out)
                .stderr(std::process::Stdio::piped()),
        );
        (
            Self {
                work,
                recorder,
                dir,
            },
            commands,
            acks,
        )
    }

    /// Checks that it still records, and returns its messages.
    fn finish(mut self) -> String {
        self.work.burst(10);
        self.work.child.wait();
        let messages = succeeded(&self.recorder.output());
        assert_eq!(
            numbers_of("workload", &self.dir.join("perf.data")),
            run_of(0..10)
        );
        messages
    }
}

#[test]
fn a_controller_that_leaves_ends_nothing() {
    require!(Perf, Tracefs, Cc);
    let (run, mut commands, mut acks) = OnDescriptors::start("--control fd:0,1");
    commands.write_all(b"ping\n").unwrap();
    expect_ack(&mut acks);
    drop(acks);
    commands.write_all(b"ping\nping\n").unwrap();
    drop(commands);
    assert_idle(run.recorder.id());
    run.finish();
}

#[test]
fn acknowledgements_are_optional() {
    require!(Perf, Tracefs, Cc);
    let (run, mut commands, acks) = OnDescriptors::start("--control fd:0 -D -1 --switch-output");
    commands.write_all(b"enable\nsnapshot\n").unwrap();
    let files = || crate::common::rotated_files(&run.dir);
    testkit::wait_until("the snapshot", || !files().is_empty());
    let OnDescriptors {
        mut work,
        recorder,
        dir,
    } = run;
    work.burst(10);
    assert!(!is_readable(&acks, Duration::ZERO));
    commands.write_all(b"stop\n").unwrap();
    succeeded(&recorder.output());
    assert_eq!(
        numbers_of("workload", &crate::common::rotated_files(&dir)[1]),
        run_of(0..10)
    );
}

#[test]
fn an_endless_flood_costs_little() {
    require!(Perf, Tracefs, Cc);
    let mixed = format!("ping\n{}\n", "x".repeat(100));
    for text in [&mixed, "y\n", "x", "ping\n"] {
        let (run, mut commands, mut acks) = OnDescriptors::start("--control fd:0,1");
        commands.write_all(b"ping\n").unwrap();
        expect_ack(&mut acks);
        let block = text.repeat(4096);
        let flood =
            std::thread::spawn(move || while commands.write_all(block.as_bytes()).is_ok() {});
        assert_idle(run.recorder.id());
        assert!(run.finish().lines().count() < 10);
        flood.join().unwrap();
    }
}

/// The calls of a workload that makes one every 10 ms or more, and cannot have begun much earlier
/// than the recorder's clock. Load can only lower the number of a call made at a given time.
fn trickled(delay: &str) -> (Vec<u64>, String) {
    let dir = Scratch::new();
    let messages = record(
        &dir,
        &format!("-N -e {NUMBERED_EVENT} -D {delay}"),
        "trickle 200",
    );
    (numbers_of("workload", &dir.join("perf.data")), messages)
}

#[test]
fn a_delay_leaves_out_the_start() {
    require!(Perf, Tracefs, Cc);
    let (numbers, _) = trickled("700");
    assert!(numbers[0] > 0);
    assert_eq!(numbers, run_of(numbers[0]..200));
}

#[test]
fn ranges_leave_out_all_else() {
    require!(Perf, Tracefs, Cc);
    let (numbers, messages) = trickled("400-700,1100-1400");
    let runs: Vec<_> = numbers.chunk_by(|a, b| a + 1 == *b).collect();
    assert!(
        runs.len() == 2 && numbers[0] > 0 && !numbers.contains(&199),
        "{runs:?}"
    );
    assert_eq!(messages.matches("Events enabled").count(), 2, "{messages}");
}
