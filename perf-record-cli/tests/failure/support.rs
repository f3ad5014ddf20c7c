//! What the topics share.

use crate::common::{RECORDER, check, recorder_of, stderr};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use testkit::{ChildGuard, Gated, NUMBERED_EVENT, ReadBack, Scratch};

pub(crate) use crate::common::size;
pub(crate) use testkit::names;

/// Large samples make bulk with few calls, and no test outlasts rings of this size.
pub(crate) const BULKY: &str = "--call-graph dwarf,4096 -m 32M";
/// With [`BULKY`], some 30 MB a second for far longer than any test waits.
pub(crate) const FLOOD: &str = "numbered 1 2000000 2000 every 20";

/// Leaves out the `lseek` calls of the C library.
pub(crate) const ONLY_NUMBERED: &str = "--filter=fd>1000";

/// A recorder of the numbered calls of `workload`.
pub(crate) fn numbering(dir: &Scratch, flags: &str, workload: &str) -> Command {
    recorder_of(
        dir,
        &format!("-N -e {NUMBERED_EVENT} {ONLY_NUMBERED} {flags}"),
        workload,
    )
}

/// A running recorder whose workload makes numbered calls on request.
pub(crate) fn gated(dir: &Scratch, flags: &str) -> Gated {
    let recorder = Gated::spawn(numbering(dir, flags, "gated").stderr(Stdio::piped()));
    // The recording takes its name only after the workload has started.
    testkit::wait_until("the recording", || dir.join("perf.data").exists());
    recorder
}

/// Records this many numbered calls, and finishes.
pub(crate) fn record_calls(dir: &Scratch, flags: &str, calls: u64) {
    let mut command = numbering(dir, flags, &format!("range 0 {calls}"));
    crate::common::succeeded(&testkit::output(&mut command));
}

/// A recorder that is to be killed, in a process group with the workload that it leaves behind.
pub(crate) struct Victim(pub(crate) ChildGuard);

impl Victim {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(ChildGuard::spawn(
            command.process_group(0).stderr(Stdio::piped()),
        ))
    }

    #[track_caller]
    pub(crate) fn kill(mut self) {
        self.kill_group();
        assert_eq!(self.0.wait().signal(), Some(libc::SIGKILL));
        // It ends when a directory's mender has done its work.
        std::io::copy(self.0.stderr.as_mut().unwrap(), &mut std::io::sink()).unwrap();
    }

    fn kill_group(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        }
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        self.kill_group();
    }
}

/// Runs the recorder in `dir` with only these arguments.
pub(crate) fn tool(dir: &Scratch, arguments: &str) -> Output {
    testkit::output(
        Command::new(RECORDER)
            .current_dir(dir)
            .args(arguments.split(' ')),
    )
}

pub(crate) fn samples(report: &Value) -> u64 {
    report["samples"].as_u64().unwrap()
}

/// Waits until a growing recording shows this many samples.
pub(crate) fn wait_for_samples(path: &Path, count: u64) {
    testkit::wait_until("a checkpoint", || {
        let output = testkit::output(Command::new(RECORDER).args(["--json", "--check"]).arg(path));
        serde_json::from_slice(&output.stdout).is_ok_and(|report| samples(&report) >= count)
    });
}

/// The numbered calls in a recording, sorted. Stock perf must read it without a warning, name the
/// function of each call, and agree with `--check` and `linux-perf-data` on their number.
#[track_caller]
pub(crate) fn read_by_all(path: &Path) -> Vec<u64> {
    let script = testkit::script(path, &["-G", "-F", "trace:comm,event,trace,ip,sym"]);
    let mut numbers = testkit::numbers(&script);
    // perf leaves an empty line after a wait.
    let lines = || script.lines().filter(|line| !line.is_empty());
    for line in lines() {
        assert!(
            line.contains("workload") && !line.contains("[unknown]"),
            "{line}"
        );
    }
    let count = lines().count() as u64;
    assert_eq!(samples(&check(path)), count);
    if path.is_file() {
        assert_eq!(ReadBack::file(path).total_samples(), count);
    }
    numbers.sort_unstable();
    assert!(numbers.is_sorted_by(|a, b| a < b), "a call is there twice");
    numbers
}

#[track_caller]
pub(crate) fn assert_calls(path: &Path, count: u64) {
    testkit::assert_exactly(&read_by_all(path), 0..count);
}

/// The only message of a run that failed by an exit status.
#[track_caller]
pub(crate) fn only_line(output: &Output) -> String {
    let message = stderr(output);
    assert!(
        output.status.code().is_some_and(|code| code != 0),
        "{}: {message}",
        output.status
    );
    assert_eq!(message.lines().count(), 1, "{message}");
    message
}

/// Every writer, combined with each of `others`.
pub(crate) fn each_writer_with(others: &[&str]) -> Vec<String> {
    let writers = crate::common::WRITERS.iter().chain(&["threads"]);
    writers
        .flat_map(|writer| {
            others
                .iter()
                .map(move |other| format!("--writer={writer} {other}"))
        })
        .collect()
}

/// Runs `case` on each item, a few at a time, and names the item that fails.
pub(crate) fn in_parallel<T: std::fmt::Debug + Sync, R: Send>(
    threads: usize,
    items: &[T],
    case: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let run = |item| {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case(item)));
        outcome.unwrap_or_else(|_| panic!("failed for {item:?}"))
    };
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads));
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(run).collect::<Vec<_>>()))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    })
}
