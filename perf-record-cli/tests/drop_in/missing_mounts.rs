//! Without `/sys` or `/proc`, or with a `/proc` that hides tasks, we record and say what is missing.

use crate::common::{RECORDER, recorder, recorder_of, succeeded};
use crate::support::{Running, assert_has, assert_refused, gated, lines_with, script, under};
use std::process::Command;
use testkit::{Scratch, output, require};

const NO_SYS: &str = "umount -l /sys";
const NO_PROC: &str = "umount -l /proc";
const PERFMON_ONLY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+perfmon --ambient-caps=+perfmon";

/// Runs `command` in a mount namespace of its own, after these shell commands.
fn after(dir: &Scratch, setup: &str, command: &Command) -> Command {
    std::fs::write(dir.join("setup"), format!("{setup} && exec \"$@\"")).unwrap();
    under("unshare --mount --propagation private sh setup", command)
}

/// Records a running workload while it spins. `PID` in the flags is its id.
fn attach(dir: &Scratch, flags: &str, wrap: impl Fn(&Command) -> Command) -> (String, String) {
    let mut target = gated();
    let pid = target.child.id().to_string();
    let flags = format!(
        "--control fd:0,1 -e cpu-clock:u {}",
        flags.replace("PID", &pid)
    );
    let running = Running::spawn(&mut wrap(&recorder(dir, &flags)));
    target.request("spin 10");
    let messages = running.stop();
    let samples = script(dir, &format!("--pid {pid} -F comm,pid,ip,sym"));
    assert_has(&samples, &pid);
    (messages, samples)
}

#[test]
fn software_events_need_no_sysfs() {
    require!(Perf, Root, Mount, Cc);
    for flags in ["", "--threads", "--threads=core", "--affinity=node"] {
        let dir = Scratch::new();
        let command = recorder_of(&dir, flags, "split 10");
        let messages = succeeded(&output(&mut after(&dir, NO_SYS, &command)));
        assert!(!messages.contains("warning"), "{messages}");
        assert_has(&script(&dir, ""), "heavy");
    }
    for flags in ["-p PID", "-a -N"] {
        let dir = Scratch::new();
        let (_, samples) = attach(&dir, flags, |command| after(&dir, NO_SYS, command));
        assert_has(&samples, "workload");
    }
}

#[test]
fn a_launched_command_needs_no_proc() {
    require!(Perf, Root, Mount, Cc);
    let rings = |messages: &str| crate::common::number_before(" rings of up to", messages).unwrap();
    let dir = Scratch::new();
    let command = recorder_of(&dir, "-v", "split 10");
    let usual = rings(&succeeded(&output(&mut under("env", &command))));
    for setup in [NO_PROC, &format!("{NO_SYS} && {NO_PROC}")] {
        let messages = succeeded(&output(&mut after(&dir, setup, &command)));
        assert_eq!(lines_with(&messages, "warning"), 1, "{messages}");
        assert_has(&messages, "/proc is not mounted");
        assert_eq!(rings(&messages), usual);
        assert_has(&script(&dir, ""), "heavy");
        assert_has(
            &crate::support::perf_in(&dir, "buildid-list").stdout,
            "workload",
        );
    }
}

#[test]
fn running_tasks_are_recorded_without_proc() {
    require!(Perf, Root, Mount, Cc);
    for flags in ["-p PID", "-t PID", "-a -N"] {
        let dir = Scratch::new();
        let (messages, _) = attach(&dir, flags, |command| after(&dir, NO_PROC, command));
        assert_eq!(lines_with(&messages, "warning"), 1, "{messages}");
        assert_has(&messages, "/proc is not mounted");
    }
}

#[test]
fn what_hidepid_hides_is_named_and_the_capability_shows_it() {
    require!(Perf, Root, Mount, Cc);
    for (level, flags) in [(2, "-a -N"), (1, "-a -N"), (2, "-p PID"), (1, "-t PID")] {
        let dir = Scratch::public();
        let copy = dir.install(RECORDER);
        let run = |user: &str| {
            attach(&dir, flags, |command| {
                let mut ours = Command::new(&copy);
                ours.args(command.get_args())
                    .current_dir(&dir)
                    .env("HOME", dir.path());
                let _ = std::fs::remove_file(dir.join("perf.data"));
                after(
                    &dir,
                    &format!("mount -t proc -o hidepid={level} proc /proc"),
                    &under(user, &ours),
                )
            })
        };
        let (messages, _) = run(PERFMON_ONLY);
        assert_eq!(lines_with(&messages, "warning"), 1, "{messages}");
        assert_has(&messages, "/proc hides");
        assert_has(&messages, "record with CAP_SYS_PTRACE");
        let (messages, samples) = run(&PERFMON_ONLY.replace("+perfmon", "+perfmon,+sys_ptrace"));
        assert!(
            !messages.contains("record with CAP_SYS_PTRACE"),
            "{messages}"
        );
        assert_has(&samples, "workload");
    }
}

#[test]
fn the_mount_that_is_advised_is_the_cure() {
    require!(Root, Mount, Tracefs);
    for (setup, flags) in [
        (NO_SYS, "-e sched:sched_process_exit"),
        (NO_SYS, "-e software/config=0/"),
        (NO_PROC, "-N -e cs -G / -a"),
        (NO_PROC, "-N -e cs -u 0"),
    ] {
        let dir = Scratch::new();
        let command = recorder(&dir, &format!("{flags} true"));
        let message = assert_refused(&mut after(&dir, setup, &command), 255, "not mounted");
        let cure = message
            .split_once("sudo ")
            .unwrap()
            .1
            .trim()
            .replace("sudo ", "");
        // Attaching to all of root's processes is more than a test should do.
        let command = recorder(&dir, &format!("{} true", flags.replace("-u 0", "")));
        succeeded(&output(&mut after(
            &dir,
            &format!("{setup} && {cure}"),
            &command,
        )));
    }
}
