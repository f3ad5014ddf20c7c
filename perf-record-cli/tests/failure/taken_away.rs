//! Someone deletes, replaces or moves the recording while it is being written.

use crate::common::{rotated_files, stderr, succeeded};
use crate::support::gated;
use std::fs;
use std::process::Command;
use testkit::{Scratch, assert_numbered, output, require, wait_until};

const LOSSES: [(&str, &str); 5] = [
    ("", "rm perf.data"),
    ("", "echo mine > new && mv new perf.data"),
    ("--threads", "rm -r perf.data"),
    ("--threads", "rm perf.data/data.0"),
    ("--threads", "rm perf.data/*"),
];

fn meddle(dir: &Scratch, line: &str) {
    wait_until("the recording", || dir.join("perf.data").exists());
    succeeded(&output(
        Command::new("sh").args(["-c", line]).current_dir(dir),
    ));
}

/// Records five calls into a file that is meddled with, and seven into the next.
fn rotate_after(dir: &Scratch, layout: &str, line: &str) -> String {
    let mut recorder = gated(dir, &format!("{layout} --switch-output"));
    recorder.burst(5);
    meddle(dir, line);
    let before = testkit::names(dir);
    recorder.child.signal(libc::SIGUSR2);
    wait_until("the next file", || {
        testkit::names(dir).iter().any(|name| {
            name.contains("perf.data") && !before.contains(name) || name.ends_with(".tmp")
        })
    });
    recorder.burst(7);
    let messages = succeeded(&recorder.child.output());
    assert_numbered(rotated_files(dir).pop().unwrap(), 5..12);
    assert_eq!(messages.matches("warning").count(), 1, "{line}: {messages}");
    messages
}

#[test]
fn a_rotation_goes_on_after_a_loss() {
    require!(Perf, Root, Tracefs, Cc);
    for (layout, line) in LOSSES {
        let dir = Scratch::new();
        let messages = rotate_after(&dir, layout, line);
        assert!(
            messages.contains("deleted") && messages.contains("(7 samples)"),
            "{line}: {messages}"
        );
        assert_eq!(messages.matches("Dump ").count(), 1, "{messages}");
        if line.contains("mine") {
            assert_eq!(fs::read(dir.join("perf.data")).unwrap(), b"mine\n");
        }
    }
}

#[test]
fn a_moved_recording_is_finished_where_it_is() {
    require!(Perf, Root, Tracefs, Cc);
    for layout in ["", "--threads"] {
        let dir = Scratch::new();
        let messages = rotate_after(&dir, layout, "mv perf.data kept");
        assert!(
            messages.contains("/kept") && messages.contains("(12 samples)"),
            "{messages}"
        );
        assert_numbered(dir.join("kept"), 0..5);

        let mut recorder = gated(&dir, layout);
        recorder.burst(3);
        meddle(&dir, "mv perf.data last");
        let messages = succeeded(&recorder.child.output());
        assert!(messages.contains("/last (3 samples)"), "{messages}");
        assert_numbered(dir.join("last"), 0..3);
    }
}

#[test]
fn losing_the_only_recording_is_a_failure_that_claims_nothing() {
    require!(Root, Tracefs, Cc);
    for (layout, line) in LOSSES
        .into_iter()
        .chain([("--switch-output", "rm perf.data")])
    {
        let dir = Scratch::new();
        let mut recorder = gated(&dir, layout);
        recorder.burst(5);
        meddle(&dir, line);
        let done = recorder.child.output();
        let message = stderr(&done);
        assert_eq!(
            (done.status.code(), message.lines().count()),
            (Some(255), 1),
            "{message}"
        );
        assert!(
            message.contains("deleted") && message.contains("no whole recording was saved"),
            "{message}"
        );
    }
}
