//! System calls that a container's profile or a file system refuses are no reason not to record.

use crate::common::{WRITERS, recorder, recorder_of, rotated_files, succeeded};
use crate::support::{
    Running, assert_has, assert_refused, compile, gated, lines_with, script, under,
};
use libc::{ENOLCK, ENOSYS, EOPNOTSUPP, EPERM};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use testkit::{NUMBERED_EVENT, Scratch, assert_numbered, output, require};

struct Sandbox {
    dir: Scratch,
}

impl Sandbox {
    fn new() -> Self {
        let dir = Scratch::new();
        compile(&dir, "seccomp");
        Self { dir }
    }

    fn refusing(&self, errno: i32, calls: &str, command: &Command) -> Command {
        under(
            &format!("{} {errno} {calls}", self.dir.join("seccomp").display()),
            command,
        )
    }
}

/// All that is newer than Linux 4.19, and what still older profiles lack.
fn unknown_calls() -> String {
    use libc::{
        SYS_copy_file_range, SYS_renameat2, SYS_rseq, SYS_sched_setattr, SYS_seccomp, SYS_statx,
    };
    format!(
        "424+,{SYS_statx},{SYS_renameat2},{SYS_copy_file_range},{SYS_sched_setattr},{SYS_rseq},{SYS_seccomp}"
    )
}

#[test]
fn every_output_is_recorded_without_the_newer_calls() {
    require!(Perf, Root, Tracefs, Cc);
    let sandbox = Sandbox::new();
    let writers = WRITERS.map(|writer| format!("--writer={writer}"));
    let others = ["", "--threads", "-z", "-o -", "--switch-output"];
    for errno in [EPERM, ENOSYS] {
        for flags in others.into_iter().chain(writers.iter().map(String::as_str)) {
            let dir = Scratch::new();
            fs::write(dir.join("perf.data"), "older").unwrap();
            let command = recorder_of(&dir, &format!("-e {NUMBERED_EVENT} {flags}"), "range 0 100");
            let done = output(&mut sandbox.refusing(errno, &unknown_calls(), &command));
            let messages = succeeded(&done);
            assert!(
                flags == "--writer=uring" || !messages.contains("warning"),
                "{flags}: {messages}"
            );
            if flags == "-o -" {
                let lines = testkit::script_stdin(&done.stdout, &[]);
                testkit::assert_exactly(&testkit::numbers(&lines), 0..100);
            } else {
                assert_numbered(
                    rotated_files(&dir).pop().unwrap_or(dir.join("perf.data")),
                    0..100,
                );
                assert_eq!(fs::read(dir.join("perf.data.old")).unwrap(), b"older");
                assert!(dir.join(".debug/.build-id").is_dir());
            }
        }
    }
}

#[test]
fn attaching_and_rotating_without_the_newer_calls() {
    require!(Perf, Root, Tracefs, Cc);
    let sandbox = Sandbox::new();
    for errno in [EPERM, ENOSYS] {
        let (dir, mut target) = (Scratch::new(), gated());
        let flags = format!(
            "--control fd:0,1 --switch-output -e {NUMBERED_EVENT} -p {}",
            target.child.id()
        );
        let running =
            Running::spawn(&mut sandbox.refusing(errno, &unknown_calls(), &recorder(&dir, &flags)));
        target.burst(10);
        running.0.signal(libc::SIGUSR2);
        testkit::wait_until("a rotation", || !rotated_files(&dir).is_empty());
        target.burst(10);
        running.stop();
        let files = rotated_files(&dir);
        assert_numbered(&files[0], 0..10);
        assert_numbered(&files[1], 10..20);
    }
}

#[test]
fn the_workload_does_not_get_the_filter_that_gives_us_threads() {
    require!(PerfEvents, Cc);
    let sandbox = Sandbox::new();
    let filters = |command: &Command| {
        let done = output(&mut sandbox.refusing(EPERM, "424+", command));
        succeeded(&done);
        done.stdout
    };
    assert_eq!(
        filters(&recorder(&sandbox.dir, "grep Seccomp /proc/self/status")),
        filters(Command::new("grep").args(["Seccomp", "/proc/self/status"]))
    );
}

#[test]
fn a_profile_that_leaves_no_way_to_a_thread_is_named() {
    require!(PerfEvents, Cc);
    if !cfg!(target_env = "gnu") {
        return;
    }
    let sandbox = Sandbox::new();
    let calls = format!("{},{}", libc::SYS_clone3, libc::SYS_prctl);
    let with = |errno| sandbox.refusing(errno, &calls, &recorder(&sandbox.dir, "true"));
    assert_refused(&mut with(EPERM), 255, "answers ENOSYS");
    succeeded(&output(&mut with(ENOSYS)));
}

#[test]
fn a_file_system_without_locks_links_or_modes() {
    require!(Perf, Cc, PerfEvents);
    let sandbox = Sandbox::new();
    let calls = [libc::SYS_flock, libc::SYS_linkat, libc::SYS_fchmod].map(|call| call.to_string());
    let run = |dir: &Scratch, errno, calls: &str, flags| {
        let command = recorder_of(dir, flags, "split 10");
        let messages = succeeded(&output(&mut sandbox.refusing(errno, calls, &command)));
        assert_has(&script(dir, ""), "heavy");
        assert_eq!(lines_with(&messages, "warning"), 1, "{messages}");
        messages
    };
    for (errno, flags) in [(ENOLCK, ""), (ENOSYS, "--threads"), (EOPNOTSUPP, "")] {
        let calls = format!("{},{}", calls.join(","), libc::SYS_renameat2);
        let calls = if errno == ENOLCK {
            libc::SYS_flock.to_string()
        } else {
            calls
        };
        assert_has(
            &run(&Scratch::new(), errno, &calls, flags),
            "cannot lock perf.data",
        );
    }
    let dir = Scratch::new();
    fs::write(dir.join("perf.data"), "").unwrap();
    fs::set_permissions(dir.join("perf.data"), PermissionsExt::from_mode(0o644)).unwrap();
    assert_has(
        &run(&dir, EPERM, &calls[1..].join(","), ""),
        "cannot make perf.data private",
    );
}
