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

/// A directory with these files, in which `script` has run.
pub fn prepared(files: &[(&str, &str)], script: &str) -> Scratch {
    let dir = Scratch::public();
    for (name, text) in files {
        std::fs::write(dir.join(name), text).unwrap();
    }
    let mut shell = Command::new("sh");
    // Go compiles its own library into this once.
    shell.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
    succeeded(&testkit::output(
        at_home(&mut shell, &dir).args(["-ec", script]),
    ));
    dir
}

/// What was said of a recording, and its folded stacks.
pub struct Folded {
    pub recorder: String,
    pub viewer: String,
    pub lines: Vec<(String, u64)>,
}

impl Folded {
    /// Records with `--unwind` and a clock.
    pub fn of(dir: &Scratch, flags_and_command: &str) -> Self {
        let flags = format!("--unwind -e task-clock {flags_and_command}");
        let recorder = succeeded(&testkit::output(&mut recorder(dir, &flags)));
        Self {
            recorder,
            ..Self::view(dir, "")
        }
    }

    pub fn view(dir: &Scratch, flags: &str) -> Self {
        let output = testkit::output(&mut viewer(dir, &format!("--format folded {flags}")));
        let line = |line: &str| {
            line.rsplit_once(' ')
                .map(|(stack, weight)| (format!("{stack};"), weight.parse().unwrap()))
        };
        Self {
            recorder: String::new(),
            viewer: succeeded(&output),
            lines: String::from_utf8_lossy(&output.stdout)
                .lines()
                .filter_map(line)
                .collect(),
        }
    }

    /// That of the stacks that have all these parts, which are separated by `*`, in this order.
    pub fn weight(&self, parts: &str) -> u64 {
        let has_all = |stack: &str| {
            parts
                .split('*')
                .try_fold(stack, |rest, part| Some(&rest[rest.find(part)?..]))
                .is_some()
        };
        self.lines
            .iter()
            .filter(|(stack, _)| has_all(stack))
            .map(|(_, weight)| weight)
            .sum()
    }

    /// Fails unless at least `percent` of the weight of the stacks with `among` is of those with `wanted`.
    #[track_caller]
    pub fn assert_share(&self, percent: u64, wanted: &str, among: &str) {
        let (part, whole) = (self.weight(wanted), self.weight(among));
        let mut lines = Vec::from_iter(
            self.lines
                .iter()
                .filter(|(stack, _)| among.split('*').all(|it| stack.contains(it))),
        );
        lines.sort_by_key(|(stack, weight)| {
            (
                wanted.split('*').all(|it| stack.contains(it)),
                u64::MAX - weight,
            )
        });
        lines.truncate(4);
        assert!(
            whole > 0 && 100 * part >= percent * whole,
            "{part} of {whole} have {wanted}: {lines:#?}\n{}{}",
            self.recorder,
            self.viewer
        );
    }
}

/// The viewer with these space-separated flags.
pub fn viewer(dir: &Scratch, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perf-view"));
    at_home(&mut command, dir).args(flags.split_whitespace());
    command
}

/// What it prints.
#[track_caller]
pub fn viewed(dir: &Scratch, flags: &str) -> String {
    let output = testkit::output(&mut viewer(dir, flags));
    succeeded(&output);
    String::from_utf8(output.stdout).unwrap()
}

/// The page as Chromium has it once its scripts have run.
pub fn in_browser(dir: &Scratch, page: &str) -> String {
    std::fs::write(dir.join("test.html"), page).unwrap();
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
        --disable-sync --user-data-dir=browser --allow-file-access-from-files --dump-dom";
    let mut chromium = Command::new("chromium");
    at_home(&mut chromium, dir).args(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    let output = testkit::output(
        chromium
            .args(flags.split_whitespace())
            .arg(format!("file://{}", dir.join("test.html").display())),
    );
    succeeded(&output);
    String::from_utf8(output.stdout).unwrap()
}

/// A copy of `program` that `nobody` runs in `dir`, since that user may not reach the build directory.
pub fn as_stranger(dir: &Scratch, program: &str) -> Command {
    let mut command = Command::new(dir.install(program));
    testkit::as_nobody(at_home(&mut command, dir));
    command
}
