//! A hang-up, and impatience at the end.

use crate::common::{check, stderr};
use crate::support::*;
use std::os::unix::process::ExitStatusExt;
use std::thread::sleep;
use std::time::Duration;
use testkit::{Scratch, require, wait_until};

#[test]
fn a_hang_up_finishes_the_recording_as_a_termination_does() {
    require!(Perf, Root, Tracefs, Cc);
    for flags in ["", "-z --threads"] {
        let statuses = [libc::SIGHUP, libc::SIGTERM].map(|signal| {
            let dir = Scratch::new();
            let mut recorder = gated(&dir, &format!("--checkpoint=off {flags}"));
            recorder.burst(500);
            // Closing the workload's input would end it before the signal does.
            let _input = recorder.child.stdin.take();
            recorder.child.signal(signal);
            let output = recorder.child.output();
            assert!(
                stderr(&output).contains("(500 samples)"),
                "{}",
                stderr(&output)
            );
            assert_calls(&dir.join("perf.data"), 500);
            assert_eq!(check(dir.join("perf.data"))["finished"], true);
            output.status
        });
        assert_eq!(statuses[0], statuses[1]);
    }
}

#[test]
fn a_second_interrupt_gives_up_the_backlog_and_leaves_a_valid_recording() {
    require!(Perf, Root, Tracefs, Cc);
    // The strongest compression takes far longer over these samples than the recorder is given.
    const CALLS: u64 = 400_000;
    for layout in ["", "--threads"] {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let mut recorder = gated(&dir, &format!("-z22 -m 64M --checkpoint=20ms {layout}"));
        recorder.burst(100);
        wait_for_samples(&path, 100);
        recorder.burst(CALLS);
        let _input = recorder.child.stdin.take();
        wait_until("the recorder to leave", || {
            recorder.child.signal(libc::SIGINT);
            sleep(Duration::from_millis(150));
            recorder.child.try_wait().unwrap().is_some()
        });
        assert!(recorder.child.wait().signal().is_some());
        let kept = samples(&check(&path));
        assert!((100..CALLS).contains(&kept), "{kept}");
        // perf warns of the samples that were given up, if there was time to note them.
        let script = testkit::script_lenient(&path, &["-F", "tid"]);
        assert!(script.status.success(), "{}", script.stderr);
        assert_eq!(script.stdout.lines().count() as u64, kept);
    }
}
