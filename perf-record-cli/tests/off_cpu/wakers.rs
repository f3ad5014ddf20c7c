//! `--wakers`, on waits whose causes are known.

use crate::common::{Folded, RECORDER, at_home, recorder, stderr, succeeded, viewed};
use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use testkit::require;

#[test]
fn the_time_at_a_lock_goes_to_who_held_it_on_one_cpu_across_cpus_and_in_a_pid_namespace() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = with_causes();
    for (outside, inside) in [
        ("env", "taskset -c 0"),
        ("env", ""),
        ("unshare -pf --mount-proc", ""),
    ] {
        let words = format!("{outside} {RECORDER} -o perf.data --wakers {inside} ./causes lock");
        let output = testkit::output(at_home(&mut Command::new("sh"), &dir).args(["-c", &words]));
        succeeded(&output);
        let held = Vec::from_iter(
            str::from_utf8(&output.stdout)
                .unwrap()
                .split_whitespace()
                .map(|it| it.parse::<f64>().unwrap()),
        );
        let stacks = Folded::view(&dir, "--wakers");
        let by = ["hold_rarely", "hold_often"].map(|holder| {
            stacks.weight(&format!(";on_lock;*;[woken by causes];*;{holder};")) as f64
        });
        let (share, truth) = (by[0] / (by[0] + by[1]), held[0] / (held[0] + held[1]));
        assert!(
            (share - truth).abs() < 0.05 && by[0] > 0.95 * held[0],
            "{words}: {by:?}, not {held:?}"
        );
        let table = viewed(&dir, "--wakers");
        assert!(
            table.lines().any(|row| row.contains("%  lock ")
                && row.ends_with(" on_lock [woken by causes] hold_rarely")),
            "{table}"
        );
        let waits = sum(&samples(dir.join("perf.data")), |it| it.is_wait);
        assert_eq!(
            [
                stacks.weight(";"),
                Folded::view(&dir, "--waiting").weight(";")
            ],
            [waits; 2]
        );
    }
}

#[test]
fn a_signal_a_child_a_timer_a_disk_and_an_outsider_are_named_and_no_bystander_is() {
    require!(Root, Tracefs, Cc);
    let dir = with_causes();
    // Interrupts find this on the CPU.
    std::fs::write(dir.join("run"), "cp /bin/sh bystander; ./bystander -c 'while :; do :; done' & ./causes input condition child timer disk; kill $!").unwrap();
    let mut recording = recorder(&dir, "--wakers taskset -c 0 sh run")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(recording.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    recording.stdin.as_mut().unwrap().write_all(b"!").unwrap();
    assert!(recording.wait().unwrap().success());
    let mut stacks = Folded::view(&dir, "--wakers");
    assert!(
        stacks.weight(";on_timer;*;[runnable];") > 0
            && stacks.weight(";on_*[woken by bystander]") == 0
    );
    stacks
        .lines
        .retain(|(stack, _)| !stack.ends_with("[runnable];") && !stack.ends_with("[preempted];"));
    // The child's own nap is under `on_child` too.
    stacks
        .lines
        .retain(|(stack, _)| !stack.trim_start_matches(';').starts_with("leaver"));
    let us = std::fs::read_to_string("/proc/self/comm").unwrap();
    for (waiter, waker) in [
        ("on_input", format!("[woken by {}];", us.trim())),
        // It lasts over a checkpoint.
        ("on_condition", "[woken by causes];*;signalling;".into()),
        ("on_child", "[woken by leaver];".into()),
        ("on_timer", "[woken by a timer];".into()),
        ("on_disk", "[woken by a disk];".into()),
    ] {
        stacks.assert_share(95, &format!(";{waiter};*;{waker}"), &format!(";{waiter};"));
    }
    let table = viewed(&dir, "--waiting -n 0");
    for row in [
        "peer*on_input",
        "lock*on_condition",
        "child*on_child",
        "timer*on_timer",
        "disk*on_disk",
        "CPU*on_timer",
    ] {
        assert!(
            table
                .lines()
                .any(|line| row.split('*').all(|part| line.contains(part))),
            "{row}: {table}"
        );
    }
    assert!(!table.contains("schedule"), "{table}");
    // Stalls name their wakers, but only `--wakers` has a pattern choose by them.
    let stalls = |flags| viewed(&dir, &format!("--stalls --focus signalling {flags}"));
    assert!(stalls("--wakers").contains("on_condition") && !stalls("").contains("on_condition"));
}

#[test]
fn without_the_privilege_or_the_flag_it_says_so() {
    require!(Root, Tracefs, Cc);
    let dir = with_causes();
    let mut command = crate::common::as_stranger(&dir, RECORDER);
    let refused = testkit::output(at_home(&mut command, &dir).args([
        "--wakers",
        "-o",
        "perf.data",
        "touch",
        "ran",
    ]));
    assert!(
        !refused.status.success() && stderr(&refused).contains("root") && !dir.join("ran").exists(),
        "{}",
        stderr(&refused)
    );
    record(&dir, "./causes timer");
    assert!(
        stderr(&testkit::output(&mut crate::common::viewer(
            &dir, "--wakers"
        )))
        .contains("record with --wakers")
    );
}
