//! Pipe format: when it is chosen, and that it can be read while it arrives.

use crate::common::{RECORDER, recorder_of, succeeded};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use testkit::{ChildGuard, NUMBERED_EVENT, ReadBack, Scratch, require};

#[test]
fn a_piped_stdout_gets_the_recording_and_the_workloads_goes_to_stderr() {
    require!(Perf, PerfEvents);
    for flags in [&[][..], &["-o", "-"], &["-o", "/dev/stdout"]] {
        let dir = Scratch::new();
        let mut command = Command::new(RECORDER);
        let output = testkit::output(command.current_dir(dir.path()).args(flags).args([
            "-e",
            "page-faults:u",
            "-c1",
            "echo",
            "hello",
        ]));
        assert!(succeeded(&output).starts_with("hello\n"));
        let samples = testkit::script_stdin(&output.stdout, &[]).lines().count() as u64;
        assert!(samples > 0 && samples == ReadBack::pipe(&output.stdout).total_samples());
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_reader_gets_samples_while_the_recording_runs() {
    require!(Perf, Tracefs);
    for flags in ["", "-z", "--threads", "--no-buffering"] {
        let dir = Scratch::new();
        let mut command = recorder_of(
            &dir,
            &format!("-q -o - -e {NUMBERED_EVENT} {flags}"),
            "gated",
        );
        let mut recording = ChildGuard::spawn(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null()),
        );
        let stream = recording.stdout.take().unwrap();
        // Into a pipe, perf would buffer its own output.
        let mut line_buffered = Command::new("stdbuf");
        line_buffered
            .arg("-oL")
            .arg(testkit::perf().get_program())
            .args(["script", "-i", "-"]);
        let mut script = ChildGuard::spawn(line_buffered.stdin(stream).stdout(Stdio::piped()));
        let lines = BufReader::new(script.stdout.take().unwrap()).lines();
        let reader = std::thread::spawn(|| {
            lines
                .flat_map(|line| testkit::numbers(&line.unwrap()))
                .take(3)
                .collect::<Vec<_>>()
        });
        // Three samples and then silence: nothing but time moves them along.
        recording.stdin.as_mut().unwrap().write_all(b"3\n").unwrap();
        testkit::wait_until("the samples", || reader.is_finished());
        assert_eq!(reader.join().unwrap(), [0, 1, 2]);
        assert!(recording.try_wait().unwrap().is_none());
    }
}

#[test]
fn mmap_flush_holds_a_trickle_back_until_the_end() {
    require!(Perf, Tracefs);
    let wakeups = |flags: &str| {
        let dir = Scratch::new();
        let output = testkit::output(&mut recorder_of(
            &dir,
            &format!("-o - --no-buffering -e {NUMBERED_EVENT} {flags}"),
            "trickle 50",
        ));
        testkit::assert_exactly(
            &testkit::numbers(&testkit::script_stdin(&output.stdout, &[])),
            0..50,
        );
        crate::common::number_before("times", &succeeded(&output)).unwrap()
    };
    assert!(wakeups("") > 10);
    assert_eq!(wakeups("--mmap-flush 64K"), 1);
}

#[test]
fn the_workload_cannot_write_into_a_file_that_is_our_stdout() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let mut command = recorder_of(
        &dir,
        &format!("-o /dev/stdout -e {NUMBERED_EVENT}"),
        "trickle 20",
    );
    command.stdout(std::fs::File::create(dir.join("out.data")).unwrap());
    succeeded(&ChildGuard::spawn(command.stderr(Stdio::piped())).output());
    testkit::assert_numbered(dir.join("out.data"), 0..20);
}

#[test]
fn a_ring_below_mmap_flush_does_not_keep_a_reader_from_the_others() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let flags = format!("-q --writer=write --checkpoint=off --mmap-flush=16K -e {NUMBERED_EVENT}");
    let mut recording = testkit::Gated::spawn(&mut recorder_of(&dir, &flags, "gated"));
    for (cpu, calls) in [
        (0, 1),
        (
            std::thread::available_parallelism().unwrap().get() - 1,
            1000,
        ),
    ] {
        recording.request(&format!("cpu {cpu}"));
        recording.burst(calls);
    }
    let marker = perf_data::record::FINISHED_ROUND;
    testkit::wait_until("a round marker", || {
        std::fs::read(dir.join("perf.data")).is_ok_and(|bytes| bytes.ends_with(&marker))
    });
}

#[test]
fn a_pipe_takes_more_descriptors_than_its_header_has_room_for() {
    testkit::require!(Perf, Root, Tracefs);
    let threads = 8400 / std::thread::available_parallelism().unwrap().get() as u64 / 2 + 1;
    for more in ["", "-e cpu-clock -z"] {
        let dir = testkit::Scratch::new();
        let mut target =
            testkit::Gated::spawn(&mut testkit::workload(&format!("threads {threads}")));
        let flags = format!(
            "-e {} {more} -o - -p {} sh -c",
            testkit::NUMBERED_EVENT,
            target.child.id()
        );
        let mut command = crate::common::recorder(&dir, &flags);
        command
            .arg("touch started; exec sleep 60")
            .stdout(std::fs::File::create(dir.join("stream")).unwrap());
        let mut recorder = testkit::ChildGuard::spawn(&mut command);
        testkit::wait_until("the recording to start", || dir.join("started").exists());
        assert!(target.child.wait().success() && recorder.wait().success());
        let script = testkit::script_stdin(&std::fs::read(dir.join("stream")).unwrap(), &[]);
        testkit::assert_exactly(&testkit::numbers(&script), 0..threads);
        let events = &crate::common::check(dir.join("stream"))["events"];
        assert_eq!(
            (events.as_array().unwrap().len(), &events[0]["samples"]),
            (1 + usize::from(!more.is_empty()), &threads.into())
        );
    }
}
