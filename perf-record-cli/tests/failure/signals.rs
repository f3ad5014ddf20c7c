//! Signals that end a recording, and impatience at the end.

use crate::common::{check, recorder, stderr};
use crate::support::*;
use rustix::process::{Pid, Signal, kill_process_group};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;
use testkit::{ChildGuard, Scratch, require, wait_until};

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

/// A recorder, in a group of its own, of a shell that notes each signal and exits when told to.
fn recording_a_slow_exit(dir: &Scratch) -> ChildGuard {
    let script = "for s in INT TERM; do trap \"echo $s >>seen\" $s; done; : >seen
                  until [ -e go ] || [ ! -e seen ]; do sleep 0.02; done; exit 3";
    let mut command = recorder(dir, "-qB -F 99 sh -c");
    let recording = ChildGuard::spawn(command.arg(script).process_group(0).stderr(Stdio::null()));
    wait_until("the start", || {
        dir.join("seen").exists() && dir.join("perf.data").exists()
    });
    recording
}

fn wait_for_the_file(dir: &Scratch) {
    wait_until("a finished file", || {
        check(dir.join("perf.data"))["finished"] == true
    });
}

fn seen(dir: &Scratch) -> String {
    std::fs::read_to_string(dir.join("seen")).unwrap()
}

#[test]
fn the_command_gets_its_time_after_an_interrupt_and_a_termination() {
    require!(PerfEvents);
    // At once, as a wrapper sends it, and so late that it gives up the backlog.
    for pause in [0, 200, 1100] {
        let dir = Scratch::new();
        let mut recording = recording_a_slow_exit(&dir);
        kill_process_group(Pid::from_child(&recording), Signal::INT).unwrap();
        sleep(Duration::from_millis(pause));
        recording.signal(libc::SIGTERM);
        wait_for_the_file(&dir);
        sleep(Duration::from_millis(600));
        std::fs::write(dir.join("go"), "").unwrap();
        assert_eq!(recording.wait().code(), Some(3), "{pause}");
        // A shell may run one trap in the middle of another.
        let seen = seen(&dir);
        assert!(matches!(&*seen, "INT\nTERM\n" | "TERM\nINT\n"), "{seen}");
    }
}

#[test]
fn a_third_interrupt_stops_waiting_for_the_command() {
    require!(PerfEvents);
    let dir = Scratch::new();
    let mut recording = recording_a_slow_exit(&dir);
    wait_until("the recorder to leave", || {
        recording.signal(libc::SIGINT);
        sleep(Duration::from_millis(200));
        recording.try_wait().unwrap().is_some()
    });
    assert_eq!(recording.wait().signal(), Some(libc::SIGINT));
    assert_eq!(check(dir.join("perf.data"))["finished"], true);
}

#[test]
fn any_other_fatal_signal_finishes_the_file_and_leaves_the_command_alone() {
    require!(PerfEvents);
    use libc::{SIGABRT, SIGALRM, SIGPWR, SIGQUIT, SIGRTMIN, SIGUSR1, SIGXCPU};
    for signal in [
        SIGUSR1,
        SIGQUIT,
        SIGALRM,
        SIGXCPU,
        SIGPWR,
        SIGABRT,
        SIGRTMIN() + 3,
    ] {
        let dir = Scratch::new();
        let mut recording = recording_a_slow_exit(&dir);
        let kill = format!("kill -{signal} {}", recording.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        wait_for_the_file(&dir);
        std::fs::write(dir.join("go"), "").unwrap();
        let status = recording.wait();
        match signal {
            SIGUSR1 => assert_eq!(status.code(), Some(3)),
            _ => assert_eq!(status.signal(), Some(signal)),
        }
        assert_eq!(seen(&dir), "", "{signal}");
    }
}
