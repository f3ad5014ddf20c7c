//! What is lost is counted exactly, and the recorder does not feed on itself.

use crate::common::{check, number_before, recorder, recorder_of, succeeded};
use std::io::Read;
use std::process::Stdio;
use testkit::{ChildGuard, GETPPID_EVENT, Gated, NUMBERED_EVENT, ReadBack, Scratch, require};

#[test]
fn kept_and_lost_add_up_for_each_event() {
    require!(Perf, Tracefs);
    for ends_during_the_loss in [false, true] {
        let dir = Scratch::new();
        let mut command = recorder_of(
            &dir,
            &format!("-e {GETPPID_EVENT} -e {NUMBERED_EVENT} --filter fd>1000000 -m 8"),
            "gated",
        );
        let mut recording = Gated::spawn(command.stderr(Stdio::piped()));
        recording.request("getppid 100");
        recording.child.stop();
        recording.request("getppid 50000");
        recording.burst(700);
        if ends_during_the_loss {
            let children = format!("/proc/{0}/task/{0}/children", recording.child.id());
            let workload = format!(
                "/proc/{}/stat",
                std::fs::read_to_string(children).unwrap().trim()
            );
            drop(recording.child.stdin.take());
            testkit::wait_until("the workload's exit", || {
                std::fs::read_to_string(&workload).unwrap().contains(") Z ")
            });
            recording.child.resume();
        } else {
            recording.child.resume();
            testkit::wait_until("a drained ring", || {
                dir.join("perf.data")
                    .metadata()
                    .is_ok_and(|file| file.len() > 30_000)
            });
            recording.burst(300);
        }
        let messages = succeeded(&recording.child.output());

        let path = dir.join("perf.data");
        let (read_back, script) = (
            ReadBack::file(&path),
            testkit::script_lenient(&path, &["-F", "event"]).stdout,
        );
        for (event, calls) in [
            (GETPPID_EVENT, 50100),
            (
                NUMBERED_EVENT,
                if ends_during_the_loss { 700 } else { 1000 },
            ),
        ] {
            let (kept, lost) = (script.matches(event).count() as u64, read_back.lost[event]);
            assert_eq!(
                (kept + lost, read_back.samples[event]),
                (calls, kept),
                "{event}"
            );
            assert_eq!(
                number_before(&format!("samples of {event}"), &messages).unwrap_or(0),
                lost,
                "{messages}"
            );
        }
        assert!(read_back.lost[GETPPID_EVENT] > 40000);
        assert_eq!(check(&path)["lost"], read_back.total_lost());
    }
}

/// Records into a pipe that is not read until the workload has made 1,000 calls in each of 60
/// processes. Returns the recorder's messages.
fn record_into_a_stalled_pipe(dir: &Scratch, flags: &str) -> String {
    let mut command = recorder(
        dir,
        &format!("-e {NUMBERED_EVENT} -g -m 32M -o - {flags} -- sh -c"),
    );
    command
        .args([r#""$@" && touch done"#, "sh"])
        .args(testkit::workload_argv("churn 60 1000 10000"));
    let mut recording = ChildGuard::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
    let mut pipe = recording.stdout.take().unwrap();
    // The header has to go out before the workload starts.
    let mut stream = vec![0; 16];
    pipe.read_exact(&mut stream).unwrap();
    testkit::wait_until("the workload's end", || dir.join("done").exists());
    pipe.read_to_end(&mut stream).unwrap();
    std::fs::write(dir.join("perf.data"), stream).unwrap();
    succeeded(&recording.output())
}

#[test]
fn a_stalled_output_costs_memory_and_no_samples() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    record_into_a_stalled_pipe(&dir, "");
    testkit::assert_numbered(dir.join("perf.data"), 0..60_000);
}

#[test]
fn default_rings_fit_the_buffer() {
    require!(Tracefs);
    let dir = Scratch::new();
    let flags = format!("-v -e {GETPPID_EVENT} --per-thread --buffer-size 2M true");
    let messages = succeeded(&testkit::output(&mut recorder(&dir, &flags)));
    assert!(messages.contains("1 rings of up to 2M"), "{messages}");
}

#[test]
fn at_the_cap_samples_are_counted_and_names_are_kept() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let messages = record_into_a_stalled_pipe(&dir, "--buffer-size 512K --filter fd>1000000");
    let report = check(dir.join("perf.data"));
    let (kept, lost) = (
        report["samples"].as_u64().unwrap(),
        report["lost"].as_u64().unwrap(),
    );
    assert!(
        lost > 0 && kept + lost == 60_000,
        "{kept} kept, {lost} lost"
    );
    assert_eq!(number_before("samples of", &messages), Some(lost));
    assert!(messages.contains("--buffer-size"), "{messages}");
    let script = testkit::script_lenient(dir.join("perf.data"), &["--show-task-events"]).stdout;
    assert_eq!(script.matches("PERF_RECORD_COMM exec: churner").count(), 60);
    assert_eq!(script.matches("call_numbered").count() as u64, kept);
}

/// How many samples of a system-wide second come from the recorder itself.
fn own_samples(flags: &str) -> usize {
    let dir = Scratch::new();
    let recording = ChildGuard::spawn(
        recorder(&dir, &format!("-a -B {flags} -- sleep 1")).stderr(Stdio::piped()),
    );
    let pid = recording.id().to_string();
    succeeded(&recording.output());
    let script = testkit::script_lenient(dir.join("perf.data"), &["-F", "pid", "--pid", &pid]);
    script.stdout.lines().count()
}

#[test]
fn tracing_all_system_calls_is_no_feedback_loop() {
    require!(Perf, Root, Tracefs);
    // Other tests' calls only make us write more, and so make this harder.
    let own = own_samples("-e raw_syscalls:* -e sched:sched_switch");
    assert!((1..5000).contains(&own), "{own}");
}

#[test]
fn the_mmap_writers_faults_are_no_feedback_loop() {
    require!(Perf, Root);
    let own = own_samples("-e page-faults -c 1 --writer=mmap");
    assert!(own < 2000, "{own}");
}
