//! Waits that have no end, or no beginning, in the recording.

use crate::common::{recorder, succeeded};
use crate::support::*;
use std::collections::BTreeSet;
use std::process::Command;
use std::time::Instant;
use testkit::{Gated, Scratch, require};

const MILLISECOND: u64 = 1_000_000;
const HALVES: [&str; 2] = ["first_then_second", "second_then_first"];

fn deadlocked(dir: &Scratch) -> Gated {
    let program = Gated::spawn(Command::new(dir.join("waits")).arg("deadlock"));
    let calls = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", program.child.id())).unwrap();
        threads
            .map(|thread| std::fs::read_to_string(thread.unwrap().path().join("syscall")).unwrap())
    };
    let futex = format!("{} ", libc::SYS_futex);
    testkit::wait_until("the deadlock", || {
        calls().all(|call| call.starts_with(&futex))
    });
    program
}

#[test]
fn a_program_that_deadlocks_shows_where_it_hangs() {
    require!(Perf, Root, Cc);
    let dir = built(NO_FRAME_POINTERS);
    // The recording ends with the shell, while the program still hangs.
    let script = "./waits deadlock > ready & echo program $!; until [ -s ready ]; do sleep 0.01; done; sleep 0.5";
    std::fs::write(dir.join("run"), format!("exec 2>&-; {script}")).unwrap();
    let began = Instant::now();
    let (printed, _) = record(&dir, "sh run");
    let longest = began.elapsed().as_nanos() as u64;
    succeeded(&testkit::output(
        Command::new("kill").arg(printed["program"].to_string()),
    ));
    let samples = samples(dir.join("perf.data"));
    for name in HALVES {
        let hung = sum(&samples, |it| it.waits_in(name) && it.waits_in("take"));
        assert!(
            (450 * MILLISECOND..longest).contains(&hung),
            "{name}: {hung}"
        );
    }
}

#[test]
fn threads_that_were_asleep_before_have_their_time_and_their_stack() {
    require!(Perf, Root, Cc);
    let dir = built(NO_FRAME_POINTERS);
    let program = deadlocked(&dir);
    let pid = program.child.id();
    for (flags, halves, least, most) in [
        (format!("-p {pid}"), &HALVES[..], 500, None),
        (format!("-g -t {pid}"), &HALVES[1..], 500, None),
        // The timers may be late, but the windows end before the recording does.
        (
            format!("-g -p {pid} -D 100-200,300-400"),
            &HALVES[..],
            100,
            Some(400),
        ),
    ] {
        let began = Instant::now();
        record(&dir, &format!("{flags} sleep 0.5"));
        let most = most.map_or(began.elapsed().as_nanos() as u64, |most| most * MILLISECOND);
        let samples = samples(dir.join("perf.data"));
        let total = sum(&samples, |it| it.is_wait);
        for name in halves {
            let hung = sum(&samples, |it| {
                it.waits_in(name) && it.frames[0] == "[already blocked]" && it.comm == "waits"
            });
            assert!(
                (least * MILLISECOND..most).contains(&hung),
                "{flags}, {name}: {hung}"
            );
            assert_eq!(hung * halves.len() as u64, total, "{flags}");
        }
    }
}

#[test]
fn a_size_limit_leaves_room_for_the_open_waits() {
    require!(Perf, Root, Cc);
    let dir = built(NO_FRAME_POINTERS);
    // The file is filled by CPU samples, and then by waits. Large stack copies could overflow
    // the ring, and a loss drops the open waits.
    for (flags, work) in [
        ("", ":"),
        (
            "-e dummy --off-cpu-thresh 0 --call-graph dwarf,4096",
            "./waits ping 200",
        ),
    ] {
        let script = format!(
            "exec 2>&-; ./waits deadlock > ready & trap 'kill $!; exit' TERM; sleep 0.3; while :; do {work}; done"
        );
        std::fs::write(dir.join("run"), script).unwrap();
        let output = testkit::output(&mut recorder(
            &dir,
            &format!("--off-cpu {flags} --max-size 200K sh run"),
        ));
        assert!(crate::common::stderr(&output).contains("size limit reached"));
        assert!(crate::common::size(&dir.join("perf.data")) <= 200 << 10);
        let samples = parse(&testkit::script_lenient(dir.join("perf.data"), &FIELDS).stdout);
        for name in HALVES {
            assert!(
                sum(&samples, |it| it.waits_in(name)) > 150 * MILLISECOND,
                "{flags}: {name}"
            );
        }
    }
}

#[test]
fn a_deadlock_from_before_a_delay_or_a_loss_still_shows_where_it_hangs() {
    require!(Perf, Root, Cc);
    let dir = built(FRAME_POINTERS);
    let loss = "kill -STOP $PPID; ./waits ping 20000; kill -CONT $PPID";
    for (flags, trouble) in [("-D 300", ":"), ("-m 256K", loss)] {
        let script =
            format!("./waits deadlock > ready & sleep 0.2; {trouble}; sleep 1.5; kill $!; wait");
        std::fs::write(dir.join("run"), script).unwrap();
        let (_, messages) = record(&dir, &format!("-g {flags} sh run"));
        assert_eq!(
            messages.contains("waits are left out"),
            trouble == loss,
            "{messages}"
        );
        let samples = parse(&testkit::script_lenient(dir.join("perf.data"), &FIELDS).stdout);
        let hung = |it: &Sample| {
            it.waits_in("[already blocked]") && it.comm == "waits" && it.frames.len() > 1
        };
        let threads = BTreeSet::from_iter(samples.iter().filter(|it| hung(it)).map(|it| it.tid));
        assert_eq!(threads.len(), 2, "{flags}: {samples:?}");
        assert!(sum(&samples, hung) > 2000 * MILLISECOND, "{flags}");
    }
}

#[test]
fn the_sleepers_of_a_cgroup_have_their_time_and_no_one_else_has() {
    require!(Perf, Root, Cc);
    let Some(top) = testkit::cgroup_hierarchy() else {
        return testkit::skip("a writable cgroup hierarchy");
    };
    let (dir, name) = (
        built(FRAME_POINTERS),
        format!("perf-record-waits-{}", std::process::id()),
    );
    let below = top.join(&name).join("below");
    std::fs::create_dir_all(&below).unwrap();
    let program = deadlocked(&dir);
    let pid = program.child.id();
    std::fs::write(below.join("cgroup.procs"), pid.to_string()).unwrap();
    let output = testkit::output(&mut recorder(
        &dir,
        &format!("--off-cpu -g -a -e cpu-clock -G {name} sleep 0.3"),
    ));
    std::fs::write(top.join("cgroup.procs"), pid.to_string()).unwrap();
    std::fs::remove_dir(&below).unwrap();
    std::fs::remove_dir(top.join(name)).unwrap();

    succeeded(&output);
    let samples = samples(dir.join("perf.data"));
    assert!(samples.iter().all(|it| it.pid == pid as i32), "{samples:?}");
    assert!(sum(&samples, |it| it.is_wait) >= 2 * 300 * MILLISECOND);
}
