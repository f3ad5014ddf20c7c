//! The workload runs as it would without us.

use crate::common::{recorder_of, succeeded};
use crate::support::{Running, allowed_cpus, gated, thread_ids, under};
use std::fs;
use std::process::Command;
use testkit::{Scratch, output, require, workload};

/// `surround` gives a command the state that it is to pass on.
#[track_caller]
fn assert_same_state(flags: &str, surround: impl Fn(&Command) -> Command) -> String {
    let state = |command: &Command| {
        let printed = output(&mut surround(command));
        succeeded(&printed);
        String::from_utf8(printed.stdout).unwrap()
    };
    let alone = state(&workload("state"));
    assert_eq!(
        state(&recorder_of(&Scratch::new(), flags, "state")),
        alone,
        "{flags}"
    );
    alone
}

#[test]
fn no_flag_changes_it() {
    require!(Root, Tracefs, Cc);
    for flags in [
        "",
        "-r 1",
        "--affinity cpu",
        "--affinity node",
        "--threads -r 1",
        "--aio -z",
        "--writer mmap --switch-output",
        "--overwrite",
        "-a --synth=no -e sched:sched_process_exec",
        "--control fd:0,2 -D -1",
    ] {
        assert_same_state(flags, |command| under("env", command));
    }
}

#[test]
fn signals_limits_priority_and_affinity_are_passed_on() {
    require!(PerfEvents, Cc);
    let usual = assert_same_state("", |command| under("env", command));
    for wrapper in [
        "env --ignore-signal=PIPE",
        "env --ignore-signal=CHLD",
        "env --ignore-signal=HUP,INT,TERM,USR2,XFSZ",
        "env --block-signal=CHLD,INT,USR1,PIPE",
        // Too few for the recorder, which raises its own.
        "prlimit --nofile=20:",
        "prlimit --stack=1048576 --fsize=100000000 --core=1:",
        "nice -n 7",
        "chrt --batch 0",
    ] {
        let state = assert_same_state("-e cs,faults,cpu-clock,task-clock", |command| {
            under(wrapper, command)
        });
        assert_ne!(state, usual, "{wrapper}");
    }
    let one_cpu = format!("taskset -c {}", allowed_cpus()[0]);
    for flags in ["", "--threads", "--affinity cpu"] {
        assert_same_state(flags, |command| under(&one_cpu, command));
    }
}

#[test]
fn closed_and_extra_descriptors_are_passed_on() {
    require!(PerfEvents, Cc);
    let dir = Scratch::new();
    let usual = assert_same_state("", |command| under("env", command));
    for redirections in ["<&-", "<&- 2>&-", "3</dev/null 7>&2"] {
        fs::write(dir.join("redirect"), format!("exec \"$@\" {redirections}")).unwrap();
        let wrapper = format!("sh {}", dir.join("redirect").display());
        let state = assert_same_state("", |command| under(&wrapper, command));
        assert_ne!(state, usual, "{redirections}");
    }
}

#[test]
fn the_environment_is_passed_on() {
    require!(PerfEvents);
    let dir = Scratch::new();
    let mut command = crate::common::recorder(&dir, "/usr/bin/env");
    assert_eq!(
        output(command.env_clear().env("ONLY", "this")).stdout,
        b"ONLY=this\n"
    );
}

#[test]
fn the_real_time_priority_goes_to_a_thread_of_ours() {
    require!(Root, Cc);
    let (dir, target) = (Scratch::new(), gated());
    let recording = Running::start(&dir, &format!("-r 7 -p {}", target.child.id()));
    let has_priority = |tid: &u32| {
        let described = output(Command::new("chrt").args(["-p", &tid.to_string()])).stdout;
        described.ends_with(b"priority: 7\n")
    };
    assert!(thread_ids(recording.0.id()).iter().any(has_priority));
    recording.stop();
}
