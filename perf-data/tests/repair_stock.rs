//! Checking and repairing what stock perf really writes, and leaves when it is killed.

mod read_fixtures;

use std::path::Path;
use std::process::Command;

use perf_data::read::repair;
use read_fixtures::*;
use testkit::{Gated, NUMBERED_EVENT, ReadBack, Scratch, require};

fn stock(path: &Path, flags: &[&str], workload: &str) -> Command {
    let mut command = testkit::perf();
    command.args(["record", "-q", "-B", "-N", "--no-bpf-event"]);
    // The C library makes a few such calls of its own, on real descriptors.
    command.args(["-e", NUMBERED_EVENT, "--filter", "fd > 1000", "-o"]);
    command
        .arg(path)
        .args(flags)
        .args(testkit::workload_argv(workload));
    command
}

/// Returns stock perf's stdout.
fn record_to_end(path: &Path, flags: &[&str]) -> Vec<u8> {
    let flags = [flags, &testkit::DRAIN_AT_EXIT].concat();
    let recorded = testkit::output(&mut stock(path, &flags, "numbered 2 500"));
    assert!(recorded.status.success());
    recorded.stdout
}

fn record_and_kill(path: &Path, flags: &[&str]) {
    let mut recorder = Gated::spawn(&mut stock(
        path,
        &[flags, &["--no-buffering"]].concat(),
        "gated",
    ));
    // Stock perf can repeat samples that arrive while it drains.
    recorder.child.stop();
    recorder.burst(1000);
    recorder.child.resume();
    testkit::wait_until("perf to write the samples", || report(path).samples >= 1000);
    recorder.child.kill().unwrap();
    recorder.child.wait();
}

const LAYOUTS: [&[&str]; 4] = [&[], &["-z"], &["--threads"], &["--threads", "-z"]];

#[test]
fn finished_recordings_check_and_convert() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    std::fs::write(dir.join("4"), record_to_end(Path::new("-"), &["-z"])).unwrap();
    for (index, flags) in LAYOUTS.iter().enumerate() {
        record_to_end(&dir.join(index.to_string()), flags);
    }
    for input in (0..5).map(|index| dir.join(index.to_string())) {
        let report = report(&input);
        assert_eq!(
            (report.samples, report.lost, report.finished, report.damage),
            (1000, 0, true, None)
        );
        assert_eq!(report.events[0].name, NUMBERED_EVENT);
        let repaired =
            repair(open(&input), dir.join("out"), |_| panic!("nothing is lost")).unwrap();
        assert_eq!(repaired.unrecovered, [""; 0]);
        testkit::assert_numbered(dir.join("out"), 0..1000);
    }
}

#[test]
fn killed_recordings_are_mended_with_and_without_formats() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    record_to_end(&dir.join("donor"), &[]);
    let features = open(&dir.join("donor")).header().features.clone();
    for (index, flags) in LAYOUTS.iter().enumerate() {
        let (input, output) = (dir.join(index.to_string()), dir.join("out"));
        record_and_kill(&input, flags);
        assert!(report(&input).damage.is_some());

        assert_eq!(
            repair(open(&input), &output, |_| features.clone())
                .unwrap()
                .samples,
            1000
        );
        testkit::assert_numbered(&output, 0..1000);
        assert_eq!(ReadBack::file(&output).samples[NUMBERED_EVENT], 1000);

        let mut others = features.clone();
        others.remove(perf_data::Feature::TRACING_DATA);
        let repaired = repair(open(&input), &output, |_| others).unwrap();
        assert!(
            repaired
                .unrecovered
                .iter()
                .any(|line| line.starts_with("no tracepoint format"))
        );
        assert_eq!(testkit::script(&output, &[]).lines().count(), 1000);
    }
}
