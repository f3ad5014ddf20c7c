//! Which tasks and CPUs are recorded, and for how long.

use crate::common::{record, recorder, succeeded};
use crate::support::{
    Running, allowed_cpus, assert_has, compile, gated, script, thread_ids, under,
};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use testkit::{
    ChildGuard, Gated, NUMBERED_EVENT, Scratch, assert_exactly, numbers, output, require, workload,
};

fn attach(dir: &Scratch, target: &str) -> Running {
    Running::start(dir, &format!("-e {NUMBERED_EVENT} {target}"))
}

fn recorded(dir: &Scratch) -> Vec<u64> {
    numbers(&script(dir, ""))
}

#[test]
fn each_of_two_thousand_threads_is_recorded_once_and_the_recording_ends_with_them() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let threads = 4000 / allowed_cpus().len().max(2) as u64;
    let mut target = Gated::spawn(&mut workload(&format!("threads {threads}")));
    let recording = attach(&dir, &format!("-m 4M -p {}", target.child.id()));
    target.child.wait();
    recording.ended();
    assert_exactly(&recorded(&dir), 0..threads);
}

#[test]
fn threads_that_come_and_go_while_we_attach_are_recorded_once() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let mut relay = Command::new(compile(&dir, "relay"));
    let mut relay = ChildGuard::spawn(relay.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut answers = BufReader::new(relay.stdout.take().unwrap()).lines();
    let pid = relay.id();
    let mut next_number = || -> u64 {
        relay.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        answers.next().unwrap().unwrap().parse().unwrap()
    };
    for _ in 0..5 {
        let recording = attach(&dir, &format!("-p {pid}"));
        let (first, mut end) = (next_number(), 0);
        testkit::wait_until("more threads", || {
            end = next_number();
            end > first + 100
        });
        let messages = recording.stop();
        assert!(!messages.contains("warning"), "{messages}");
        let mut found = recorded(&dir);
        found.retain(|number| (first..end).contains(number));
        assert_exactly(&found, first..end);
    }
}

#[test]
fn a_list_of_processes_is_recorded_until_the_last_has_gone_without_busy_polling() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let (mut early, mut late, mut bystander) = (gated(), gated(), gated());
    let pids = format!("{0},{1},{0}", early.child.id(), late.child.id());
    let recording = attach(&dir, &format!("--checkpoint off -p {pids}"));
    early.burst(3);
    bystander.burst(100);
    early.child.wait();

    // A thread that polls a dead descriptor never sleeps, so its time on the CPU never stands still.
    let pid = recording.0.id();
    let cpu_times = || -> Vec<_> {
        let read = |tid| fs::read_to_string(format!("/proc/{pid}/task/{tid}/schedstat")).ok();
        thread_ids(pid).into_iter().map(read).collect()
    };
    testkit::wait_until("the recorder to rest", || {
        let before = cpu_times();
        std::thread::sleep(Duration::from_millis(50));
        before[0].is_some() && before == cpu_times()
    });
    late.request("churn 2 5");
    late.child.wait();
    recording.ended();
    assert_exactly(&recorded(&dir), (0..3).chain(0..10));
}

#[test]
fn only_the_listed_threads_are_recorded() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let mut target = Gated::spawn(&mut workload("threads 6"));
    let tids = thread_ids(target.child.id());
    let recording = attach(&dir, &format!("-t {},{}", tids[2], tids[5]));
    target.child.wait();
    recording.ended();
    assert_exactly(&recorded(&dir), [1, 4]);
}

#[test]
fn children_are_followed_unless_a_flag_says_otherwise() {
    require!(Perf, Root, Tracefs, Cc);
    for (flags, calls) in [
        ("-p", 10),
        ("-i -p", 4),
        ("--per-thread -p", 4),
        ("-t", 4),
        ("--inherit -t", 10),
    ] {
        let (dir, mut target) = (Scratch::new(), gated());
        let recording = attach(&dir, &format!("{flags} {}", target.child.id()));
        target.burst(2);
        target.request("cpu 1");
        target.burst(2);
        target.request("churn 2 3");
        target.child.wait();
        recording.ended();
        assert_eq!(recorded(&dir), Vec::from_iter(0..calls), "{flags}");
    }
}

#[test]
fn the_children_of_a_command_are_followed_unless_a_flag_says_otherwise() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    for (flags, calls) in [("", 5), ("-i", 0), ("--per-thread", 0)] {
        let flags = format!("-e {NUMBERED_EVENT} {flags}");
        record(&dir, &flags, "grandchild range 0 5");
        assert_exactly(&recorded(&dir), 0..calls);
        record(&dir, &flags, "range 0 5");
        assert_exactly(&recorded(&dir), 0..5);
    }
}

#[test]
fn every_process_of_a_user_is_recorded() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let id = 1_100_000_000 + std::process::id();
    let as_user = |words| {
        Gated::spawn(&mut under(
            &format!("setpriv --reuid={id} --regid={id} --clear-groups"),
            &workload(words),
        ))
    };
    let (mut processes, mut threads, mut bystander) =
        (as_user("processes 3"), as_user("threads 5"), gated());
    let recording = attach(&dir, &format!("-u {id}"));
    bystander.burst(100);
    processes.child.wait();
    threads.child.wait();
    recording.ended();
    assert_exactly(&recorded(&dir), (0..3).chain(0..5));
}

#[test]
fn whole_cpus_are_recorded_as_listed() {
    require!(Perf, Root, Tracefs, Cc);
    let [_, second, ..] = allowed_cpus()[..] else {
        return testkit::skip("two CPUs");
    };
    for (flags, expected) in [
        ("-a".into(), 0..10),
        (String::new(), 0..10),
        (format!("-C {second}"), 4..10),
    ] {
        let (dir, mut target) = (Scratch::new(), gated());
        let recording = attach(
            &dir,
            &format!("--filter common_pid=={} {flags}", target.child.id()),
        );
        target.request("cpu 0");
        target.burst(4);
        target.request("cpu 1");
        target.burst(6);
        recording.stop();
        assert_exactly(&recorded(&dir), expected);
        assert_has(
            &script(&dir, "-F comm,cpu"),
            &format!("workload [{second:03}]"),
        );
    }
}

#[test]
fn a_command_beside_a_target_only_sets_the_duration() {
    require!(Perf, Root, Tracefs, Cc);
    let (dir, mut target) = (Scratch::new(), gated());
    let mut command = recorder(
        &dir,
        &format!("-e {NUMBERED_EVENT} -p {}", target.child.id()),
    );
    let mut timer = Gated::spawn(
        command
            .args(testkit::workload_argv("gated"))
            .stderr(Stdio::piped()),
    );
    timer.burst(100);
    target.burst(7);
    succeeded(&timer.child.output());
    target.burst(1);
    assert_exactly(&recorded(&dir), 0..7);
}

#[test]
fn the_end_of_the_target_cuts_the_duration_short() {
    require!(Perf, Root, Tracefs, Cc);
    let (dir, mut target) = (Scratch::new(), gated());
    let recording = attach(&dir, &format!("-p {} sleep 1000", target.child.id()));
    target.burst(7);
    target.child.wait();
    recording.ended();
    assert_exactly(&recorded(&dir), 0..7);
}

#[test]
fn ids_may_be_separated_as_pidof_and_pgrep_do() {
    require!(Perf, PerfEvents, Cc);
    let (dir, targets) = (Scratch::new(), [gated(), gated(), gated()]);
    let [a, b, c] = targets.each_ref().map(|target| target.child.id());
    succeeded(&output(
        recorder(&dir, "-p")
            .arg(format!("{a} {b}\n{c}\n"))
            .arg("true"),
    ));
    let tasks = script(&dir, "--show-task-events");
    for pid in [a, b, c] {
        assert_has(&tasks, &format!("workload:{pid}/{pid}"));
    }
}
