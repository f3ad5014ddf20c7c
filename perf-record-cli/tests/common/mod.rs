//! Runs the built recorder in a directory of its own.
// Each test program uses a part of this.
#![allow(dead_code, unreachable_pub)]

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use testkit::Scratch;

pub const RECORDER: &str = env!("CARGO_BIN_EXE_perf-record");
pub const WRITERS: [&str; 4] = ["write", "direct", "mmap", "uring"];

/// The recorder with these space-separated flags, with `dir` as its working directory and home.
///
/// Tests capture its standard output, which without `-o` would mean pipe format, so `-o perf.data`
/// comes first; a later `-o` replaces it.
pub fn recorder(dir: &Scratch, flags: &str) -> Command {
    let mut command = Command::new(RECORDER);
    at_home(&mut command, dir)
        .args(["-o", "perf.data"])
        .args(flags.split_whitespace());
    command
}

/// Makes `dir` the working directory and home, and keeps this machine's settings out.
pub fn at_home<'a>(command: &'a mut Command, dir: &Scratch) -> &'a mut Command {
    command
        .current_dir(dir.path())
        .env("HOME", dir.path())
        .env("PERF_CONFIG_NOSYSTEM", "1")
        .env_remove("PERF_CONFIG")
        .env_remove("PERF_BUILDID_DIR")
}

/// Like [`recorder`], launching one of the test kit's workloads.
pub fn recorder_of(dir: &Scratch, flags: &str, workload: &str) -> Command {
    let mut command = recorder(dir, flags);
    command.arg("--").args(testkit::workload_argv(workload));
    command
}

/// Records a workload to its end, and returns the recorder's messages.
pub fn record(dir: &Scratch, flags: &str, workload: &str) -> String {
    succeeded(&testkit::output(&mut recorder_of(dir, flags, workload)))
}

/// The standard error of a run, which must have exited with 0.
pub fn succeeded(output: &Output) -> String {
    assert!(
        output.status.success(),
        "{}: {}",
        output.status,
        stderr(output)
    );
    stderr(output)
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The number that stands right before `words` in the recorder's messages.
pub fn number_before(words: &str, messages: &str) -> Option<u64> {
    let (before, _) = messages.split_once(words)?;
    before.trim_end().rsplit([' ', '(']).next()?.parse().ok()
}

/// What `--check --json` says of a recording, which must be undamaged.
pub fn check(path: impl AsRef<Path>) -> Value {
    let output = testkit::output(
        Command::new(RECORDER)
            .arg("--json")
            .arg("--check")
            .arg(path.as_ref()),
    );
    succeeded(&output);
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The finished files of a rotation, in the order of their names.
pub fn rotated_files(dir: &Scratch) -> Vec<PathBuf> {
    let is_rotated = |path: &PathBuf| path.extension().is_some_and(|stamp| stamp.len() == 16);
    let mut files: Vec<_> = dir
        .path()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(is_rotated)
        .collect();
    files.sort();
    files
}

/// The length of a file, or of the files in a directory; 0 if there is none.
pub fn size(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.len()),
    }
}

/// A flag for rings that outlast a host's pause of one virtual CPU, for stack copies that must all
/// be kept. Only root may lock that much.
pub(crate) fn roomy_rings() -> &'static str {
    match rustix::process::geteuid().is_root() {
        true => "-m 16M",
        false => "",
    }
}
