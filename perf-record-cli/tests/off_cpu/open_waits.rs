//! Waits that have no end, or no beginning, in the recording.

use crate::common::{recorder, succeeded};
use crate::support::*;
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
    let script = "exec 2>&-; ./waits deadlock > ready & trap 'kill $!; exit' TERM; sleep 0.2; while :; do :; done";
    std::fs::write(dir.join("run"), script).unwrap();
    let output = testkit::output(&mut recorder(&dir, "--off-cpu --max-size 200K sh run"));
    assert!(crate::common::stderr(&output).contains("size limit reached"));
    assert!(crate::common::size(&dir.join("perf.data")) <= 200 << 10);
    let samples = samples(dir.join("perf.data"));
    assert!(
        HALVES
            .iter()
            .all(|name| sum(&samples, |it| it.waits_in(name)) > 150 * MILLISECOND)
    );
}
