//! Warnings, `-q` and the live line.

use crate::common::{RECORDER, record, recorder};
use crate::support::{assert_has, gated};
use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use testkit::{ChildGuard, GETPPID_EVENT, Scratch, require};

#[test]
fn a_good_recording_ends_with_perfs_two_lines() {
    require!(Root, Tracefs, Cc);
    let messages = record(
        &Scratch::new(),
        &format!("-e {GETPPID_EVENT}"),
        "getppid 1 3",
    );
    let shape = messages.replace(|c: char| c.is_ascii_digit(), "");
    assert_eq!(
        shape,
        "[ perf record: Woken up  times to write data ]\n\
         [ perf record: Captured and wrote . MB perf.data ( samples) ]\n"
    );
    assert_has(&messages, "(3 samples)");
}

#[test]
fn each_warning_has_its_cause_and_quiet_silences_it() {
    require!(PerfEvents, Cc);
    let dir = Scratch::new();
    for (flags, workload, warning) in [
        (
            "-m 1 --call-graph dwarf",
            "split 3",
            "cannot hold one sample",
        ),
        ("-e alignment-faults", "split 3", "no samples arrived"),
        (
            "--call-graph dwarf -F 999",
            "deep-work 1 50",
            "cut short; try --call-graph dwarf,32768",
        ),
    ] {
        assert_has(&record(&dir, flags, workload), warning);
        assert_eq!(record(&dir, &format!("-q {flags}"), workload), "");
    }
    let cured = record(&dir, "--call-graph dwarf,32768 -F 499", "deep-work 1 100");
    assert!(!cured.contains("cut short"), "{cured}");
}

#[test]
fn throttling_is_reported_as_often_as_it_happened() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    // Each hit counts the nanoseconds since the last, and so asks for thousands of samples at once.
    let messages = record(
        &dir,
        "-e sched:sched_stat_runtime -c 100 --no-period -m 4M",
        "split 3",
    );
    assert_has(&messages, "the kernel throttled sampling");
    let stats = crate::support::perf_in(&dir, "report --stats -i perf.data").stdout;
    let in_file = stats
        .split_once(" THROTTLE events:")
        .and_then(|(_, rest)| rest.split_whitespace().next());
    let reported = messages
        .split_once("throttled sampling ")
        .and_then(|(_, rest)| rest.split(' ').next());
    assert_eq!(reported, in_file, "{messages}");
}

/// What a terminal gets from the recorder, which is stopped once `enough` holds for that.
fn on_a_terminal(flags: &str, enough: impl Fn(&str) -> bool) -> String {
    let (dir, mut target) = (Scratch::new(), gated());
    let mut script = Command::new("script");
    script.args([
        "-qefc",
        &format!(r#"exec "$RECORDER" -N -p {} {flags}"#, target.child.id()),
        "screen",
    ]);
    script
        .env("RECORDER", RECORDER)
        .envs([("TERM", "xterm"), ("SHELL", "/bin/sh")]);
    let mut script = ChildGuard::spawn(
        script
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null()),
    );
    let screen =
        || String::from_utf8_lossy(&fs::read(dir.join("screen")).unwrap_or_default()).into_owned();
    testkit::wait_until("the recording to start", || dir.join("perf.data").exists());
    target.request("getppid 42");
    testkit::wait_until("the screen to fill", || enough(&screen()));
    target.child.wait();
    assert!(testkit::wait_timeout(&mut script, testkit::PATIENCE).success());
    screen()
}

#[test]
fn the_live_line_counts_and_then_makes_way() {
    require!(Root, Tracefs, Cc);
    let screen = on_a_terminal(&format!("-e {GETPPID_EVENT}"), |screen| {
        screen.contains(": 42 samples, ")
    });
    assert_has(&screen, "Recording 0:00:");
    assert_has(&screen, " MB, 0 lost");
    assert_has(&screen, "\x1b[2K[ perf record: Woken up");
}

#[test]
fn a_large_backlog_at_the_end_is_announced() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    let flags = format!("-o - -e {GETPPID_EVENT} --call-graph dwarf --no-trim-stacks");
    let mut target = gated();
    let mut command = recorder(
        &dir,
        &format!("{flags} -m 64M --control fd:0,2 -p {}", target.child.id()),
    );
    // Nobody reads the recording yet, so it piles up.
    let mut recording = ChildGuard::spawn(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(dir.join("said")).unwrap()),
    );
    let said = || fs::read_to_string(dir.join("said")).unwrap();
    recording
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"ping\n")
        .unwrap();
    testkit::wait_until("the recording to start", || said().contains("ack"));
    target.request("getppid 6000");
    target.child.wait();
    testkit::wait_until("the announcement", || said().contains("Writing the last "));
    assert!(recording.output().status.success());
    assert_has(&said(), "(6000 samples)");
}
