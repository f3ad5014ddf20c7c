//! Lost records, and users who may not see the kernel.

use crate::common::{RECORDER, number_before, recorder, size, succeeded};
use crate::support::*;
use std::process::{Command, Stdio};
use testkit::{ChildGuard, require};

#[test]
fn the_file_does_not_grow_with_the_switches() {
    require!(Perf, Root, Cc);
    let dir = built(FRAME_POINTERS);
    record(&dir, "-g -e dummy --off-cpu-thresh 500 ./waits ping 50000");
    assert!(size(&dir.join("perf.data")) < 100_000 * 2);
    // By default it grows with time: there are some single waits, and sums for each slice.
    let start = std::time::Instant::now();
    record(&dir, "-g -e dummy ./waits ping 50000");
    let most = 1000 + 3 * start.elapsed().as_millis() as usize / 2;
    assert!(samples(dir.join("perf.data")).len() < most.min(50_000));
}

#[test]
fn a_loss_drops_waits_and_says_so() {
    require!(Perf, Root, Cc);
    let dir = built(FRAME_POINTERS);
    // While the recorder is stopped, one CPU's ring fills. The sleeper's return from its first sleep
    // and the start of its second are lost there, and it ends the second on another CPU, if there is one.
    let script = r#"
        cpu() { taskset -pc $(grep Cpus_allowed_list /proc/$PPID/status | grep -o '[0-9]\+' | $1 -1) $2 >/dev/null; }
        cpu head $$
        mkfifo wake woken; cp /bin/sh sleeper
        ./sleeper -c 'exec 3<>wake; read x <&3; echo > woken; read x <&3' &
        sleep 0.3; kill -STOP $PPID; ./waits ping 20000
        echo > wake; read x < woken; sleep 0.1; cpu tail $!; cpu tail $$
        kill -CONT $PPID; sleep 0.3; echo > wake; wait; ./waits sleeps"#;
    std::fs::write(dir.join("run"), script).unwrap();
    let mut command = recorder(&dir, "--off-cpu -g -m 256K sh run");
    let output = ChildGuard::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped())).output();
    let messages = succeeded(&output);
    assert!(
        number_before("waits are left out", &messages) > Some(0),
        "{messages}"
    );
    assert!(
        number_before("samples of offcpu-time", &messages) > Some(0),
        "{messages}"
    );
    let samples = parse(&testkit::script_lenient(dir.join("perf.data"), &FIELDS).stdout);
    assert!(samples.iter().any(|it| it.comm == "sleeper"));
    assert!(
        sum(&samples, |it| it.is_wait
            && it.comm == "sleeper"
            && !it.waits_in("[already blocked]"))
            < 300_000_000,
        "the two sleeps became one"
    );
    assert!(sum(&samples, |it| it.waits_in("long_sleep")) >= 590_000_000);
}

#[test]
fn a_small_ring_that_loses_nothing_drops_no_wait() {
    require!(Perf, Root, Cc);
    let dir = built(FRAME_POINTERS);
    let (_, messages) = record(&dir, "-g -e dummy -m 2 sleep 0.3");
    assert!(!messages.contains("left out"), "{messages}");
    let samples = samples(dir.join("perf.data"));
    assert!(sum(&samples, |it| it.waits_in("do_nanosleep")) >= 290_000_000);
}

#[test]
fn without_the_right_to_stacks_it_says_so_first_and_still_has_the_time() {
    require!(Perf, Root, Cc);
    if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .unwrap()
        .trim()
        != "2"
    {
        return testkit::skip("kernel.perf_event_paranoid at 2");
    }
    let dir = built(NO_FRAME_POINTERS);
    let program = dir.install(RECORDER);
    for has_perfmon in [false, true] {
        let mut command = Command::new(&program);
        command.current_dir(&dir).args([
            "--off-cpu",
            "-N",
            "-o",
            "perf.data",
            "sh",
            "-c",
            "echo STARTED >&2; exec ./waits sleeps",
        ]);
        let command = if has_perfmon {
            testkit::as_nobody_with_perfmon(&mut command)
        } else {
            testkit::as_nobody(&mut command)
        };
        let messages = succeeded(&testkit::output(command));
        let (before, _) = messages.split_once("STARTED").unwrap();
        assert_eq!(
            before.contains("waits will have no stacks") && before.contains("CAP_PERFMON"),
            !has_perfmon,
            "{messages}"
        );
        let samples = parse(&testkit::script_lenient(dir.join("perf.data"), &FIELDS).stdout);
        let frame = if has_perfmon {
            "long_sleep"
        } else {
            "[blocked]"
        };
        assert!(
            sum(&samples, |it| it.waits_in(frame) && it.comm == "waits") >= 590_000_000,
            "{samples:?}"
        );
    }
}
