//! How a recording ends, and what its caller sees.

use crate::common::{check, recorder, recorder_of};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use testkit::{ChildGuard, Gated, NUMBERED_EVENT, Scratch, require};

#[test]
fn the_workloads_status_or_signal_becomes_ours() {
    require!(PerfEvents);
    let dir = Scratch::new();
    for (script, code, signal) in [
        ("exit 7", Some(7), None),
        ("kill -USR1 $$", None, Some(libc::SIGUSR1)),
        ("kill -KILL $$", None, Some(libc::SIGKILL)),
    ] {
        let status = testkit::output(recorder(&dir, "sh -c").arg(script)).status;
        assert_eq!((status.code(), status.signal()), (code, signal));
        assert_eq!(check(dir.join("perf.data"))["finished"], true);
    }
}

#[test]
fn a_signal_ends_the_workload_and_finishes_the_file() {
    require!(Perf, Tracefs);
    // Ctrl-C goes to the whole process group; `kill` to the recorder alone.
    for (signal, to_group, death) in [
        (libc::SIGINT, true, libc::SIGINT),
        (libc::SIGINT, false, libc::SIGTERM),
        (libc::SIGTERM, false, libc::SIGTERM),
    ] {
        let dir = Scratch::new();
        let mut recording = Gated::spawn(
            recorder_of(&dir, &format!("-q -e {NUMBERED_EVENT}"), "gated").process_group(0),
        );
        recording.burst(1000);
        if to_group {
            let group = rustix::process::Pid::from_child(&recording.child);
            rustix::process::kill_process_group(group, rustix::process::Signal::INT).unwrap();
        } else {
            recording.child.signal(signal);
        }
        let _keeps_the_workload_waiting = recording.child.stdin.take();
        assert_eq!(recording.child.wait().signal(), Some(death));
        assert_eq!(check(dir.join("perf.data"))["finished"], true);
        testkit::assert_numbered(dir.join("perf.data"), 0..1000);
    }
}

#[test]
fn without_a_workload_we_die_of_the_signal_that_stopped_us() {
    require!(Root);
    let dir = Scratch::new();
    let mut recording = ChildGuard::spawn(recorder(&dir, "-B -F 10").stderr(Stdio::null()));
    testkit::wait_until("the recording", || dir.join("perf.data").exists());
    recording.signal(libc::SIGINT);
    assert_eq!(recording.wait().signal(), Some(libc::SIGINT));
    assert_eq!(check(dir.join("perf.data"))["finished"], true);
}
