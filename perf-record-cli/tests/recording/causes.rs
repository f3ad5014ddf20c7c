//! Each loss is put down to its real cause, and the advice for that cause works.

use crate::common::{number_before, recorder, recorder_of, succeeded};
use std::io::Read;
use std::process::Stdio;
use testkit::{ChildGuard, GETPPID_EVENT, Gated, Scratch, require};

/// The messages after 20,000 calls during which the recorder was stopped.
fn overflow(flags: &str) -> String {
    let dir = Scratch::new();
    let mut command = recorder_of(&dir, &format!("-e {GETPPID_EVENT} {flags}"), "gated");
    let mut recording = Gated::spawn(command.stderr(Stdio::piped()));
    recording.child.stop();
    recording.request("getppid 20000");
    recording.child.resume();
    succeeded(&recording.child.output())
}

#[test]
fn a_full_ring_is_cured_by_a_larger_one_or_by_fewer_samples() {
    require!(Tracefs, Cc);
    let messages = overflow("-m 64K");
    assert!(
        messages.contains("a ring filled before it was drained; try a larger -m"),
        "{messages}"
    );
    assert_eq!(messages.matches("of the samples are missing").count(), 1);
    for cure in ["-m 4M", "-m 64K --filter common_pid==1"] {
        assert!(!overflow(cure).contains("missing"), "{cure}");
    }
}

#[test]
fn a_ring_with_room_is_never_blamed() {
    require!(PerfEvents);
    // Newer kernels lose some of these samples themselves.
    for _ in 0..10 {
        let dir = Scratch::new();
        let messages = succeeded(&testkit::output(&mut recorder(
            &dir,
            "-N -F 100000 /bin/echo hi",
        )));
        let blames_the_kernel = messages.matches("the kernel dropped them itself").count();
        assert_eq!(
            messages.matches("are missing").count(),
            blames_the_kernel,
            "{messages}"
        );
    }
}

/// A recorder whose pipe was not read during 400,000 calls, about 26 MB.
fn stalled(dir: &Scratch, flags: &str) -> (Gated, ChildGuard) {
    let mut work = Gated::spawn(&mut testkit::workload("gated"));
    let flags = format!("-e {GETPPID_EVENT} -o - -p {} {flags}", work.child.id());
    let mut command = recorder(dir, &flags);
    let recording = ChildGuard::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
    let events = format!("/proc/{}/task", recording.id());
    testkit::wait_until("the output thread", || {
        let threads = std::fs::read_dir(&events).unwrap().flatten();
        threads.into_iter().any(|task| {
            std::fs::read(task.path().join("comm")).is_ok_and(|name| name == b"output\n")
        })
    });
    (0..20).for_each(|_| work.request("getppid 20000"));
    (work, recording)
}

#[test]
fn a_full_buffer_is_cured_by_a_larger_one() {
    require!(Tracefs, Cc);
    for (size, is_too_small) in [("8M", true), ("64M", false)] {
        let dir = Scratch::new();
        let (mut work, mut recording) = stalled(&dir, &format!("-m 32M --buffer-size {size}"));
        work.child.wait();
        recording
            .stdout
            .take()
            .unwrap()
            .read_to_end(&mut Vec::new())
            .unwrap();
        let messages = succeeded(&recording.output());
        let advice = "the buffer was full; try a larger --buffer-size";
        assert_eq!(messages.contains(advice), is_too_small, "{messages}");
        assert_eq!(
            number_before("samples of", &messages).is_some(),
            is_too_small
        );
    }
}

#[test]
fn the_pool_shrinks_once_the_backlog_is_gone() {
    require!(Tracefs, Cc);
    let dir = Scratch::new();
    let (_work, mut recording) = stalled(&dir, "-m 32M");
    let status = format!("/proc/{}/status", recording.id());
    let anonymous_mib = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let (_, rest) = status.split_once("RssAnon:").unwrap();
        rest.split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            >> 10
    };
    testkit::wait_until("a backlog", || anonymous_mib() >= 20);
    let mut pipe = recording.stdout.take().unwrap();
    std::thread::spawn(move || std::io::copy(&mut pipe, &mut std::io::sink()));
    testkit::wait_until("a smaller pool", || anonymous_mib() < 14);
}
