//! A guest with our programs in it, built for its processor.

use crate::common::{RECORDER, succeeded};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use testkit::{Arch, Guest, GuestRun, Kernel, Printed, Scratch};

pub(crate) const VIEWER: &str = env!("CARGO_BIN_EXE_perf-view");
pub(crate) const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

pub(crate) struct Machine {
    pub(crate) arch: Arch,
    pub(crate) kernel: Kernel,
    pub(crate) guest: Guest,
    /// Where the C programs are built.
    built: Scratch,
}

impl Machine {
    /// `None` if the test has to skip, which it has then said.
    pub(crate) fn new(arch: Arch, kernel: Kernel) -> Option<Self> {
        let mut guest = Guest::new()
            .arch(arch)
            .kernel(kernel)
            .time_limit(Duration::from_secs(600));
        (testkit::Need::Perf.check() && testkit::Need::Cc.check() && guest.check()).then_some(())?;
        // Linux 5.10 serves for the CPUs that have neither pointer authentication nor SVE.
        if kernel != Kernel::V5_10 {
            guest = guest.recent_cpu();
        }
        static FOREIGN: OnceLock<Option<PathBuf>> = OnceLock::new();
        let recorder = match arch.name() {
            std::env::consts::ARCH => RECORDER.into(),
            other => FOREIGN
                .get_or_init(|| built_for(&format!("{other}-unknown-linux-gnu")))
                .clone()?
                .join("perf-record"),
        };
        let mut machine = Self {
            arch,
            kernel,
            guest,
            built: Scratch::public(),
        };
        let workload = machine.compile(
            "../../testkit/workloads/workload.c",
            "workload",
            "-fno-omit-frame-pointer",
        );
        machine.guest = machine.guest.program(recorder).program(workload);
        Some(machine)
    }

    /// `source` is relative to the tests' folder.
    pub(crate) fn compile(&self, source: &str, name: &str, flags: &str) -> PathBuf {
        let mut cc = Command::new(format!("{}-linux-gnu-gcc", self.arch.name()));
        cc.args(["-w", "-O1", "-pthread", "-Wl,--build-id", "-o"])
            .arg(self.built.join(name));
        succeeded(&testkit::output(
            cc.args(flags.split_whitespace())
                .arg(Path::new(TESTS).join(source)),
        ));
        self.built.join(name)
    }

    /// The offset of a function in the workload's file.
    pub(crate) fn offset_in_workload(&self, function: &str) -> String {
        let symbols = Printed::from(testkit::output(
            Command::new("nm").arg(self.built.join("workload")),
        ))
        .clean();
        let line = symbols
            .lines()
            .find(|line| line.ends_with(&format!(" {function}")))
            .unwrap();
        format!("0x{}", &line[..16])
    }
}

/// Runs a script that stops at its first failure. `$numbered` are the flags that record the numbered calls.
pub(crate) fn run(guest: &Guest, script: &str) -> GuestRun {
    let run = guest.run(&with_prelude(&format!("cp /proc/kallsyms .\n{script}")));
    run.success();
    run
}

pub(crate) fn with_prelude(script: &str) -> String {
    format!(
        "set -e; export HOME=/out; numbered='-e {} --filter fd>1000'\n{script}",
        testkit::NUMBERED_EVENT
    )
}

pub(crate) fn text(run: &GuestRun, name: &str) -> String {
    std::fs::read_to_string(run.files.join(name)).unwrap()
}

/// What stock perf prints of a guest's recording, which must be without a warning.
#[track_caller]
pub(crate) fn script(run: &GuestRun, name: impl AsRef<Path>, flags: &[&str]) -> String {
    let kallsyms = format!("--kallsyms={}", run.files.join("kallsyms").display());
    let mut printed =
        testkit::script_lenient(run.files.join(name), &[flags, &[&kallsyms]].concat());
    // perf for x86 says this of every process in a recording from another architecture.
    printed.stderr = printed
        .stderr
        .replace("unwind: target platform=arm64 is not supported\n", "");
    printed.clean()
}

#[track_caller]
pub(crate) fn assert_numbered(run: &GuestRun, name: impl AsRef<Path>, expected: Range<u64>) {
    testkit::assert_exactly(&testkit::numbers(&script(run, name, &["-G"])), expected);
}

/// Folded stacks of a guest's recording, by the viewer of this machine and from the guest's cache.
pub(crate) fn folded(run: &GuestRun, flags: &str) -> Vec<(String, u64)> {
    let mut viewer = Command::new(VIEWER);
    viewer
        .current_dir(&run.files)
        .args(["--format=folded", "--buildid-dir=.debug"])
        .args(flags.split(' '));
    let output = testkit::output(&mut viewer);
    succeeded(&output);
    let line = |line: &str| {
        line.rsplit_once(' ')
            .map(|(stack, weight)| (format!("{stack};"), weight.parse().unwrap()))
    };
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter_map(line)
        .collect()
}

pub(crate) fn weight_of(stacks: &[(String, u64)], part: &str) -> u64 {
    stacks
        .iter()
        .filter(|(stack, _)| stack.contains(part))
        .map(|(_, weight)| weight)
        .sum()
}

/// Runs cargo in this workspace, with a build directory of the tests' own, and returns that.
pub(crate) fn cargo(words: &str) -> &'static Path {
    let directory = Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/builds"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(TESTS)
        .args(words.split_whitespace())
        .env("CARGO_TARGET_DIR", directory);
    succeeded(&cargo.env_remove("RUSTFLAGS").output().unwrap());
    directory
}

/// The folder with our programs for another target, if Rust's library for that is installed.
pub(crate) fn built_for(target: &str) -> Option<PathBuf> {
    let library = Printed::from(testkit::output(Command::new("rustc").args([
        "--print=target-libdir",
        "--target",
        target,
    ])));
    if !Path::new(library.stdout.trim()).exists() {
        // Also under CI, since not every toolchain can add targets. A direct write is not captured.
        let _ = writeln!(
            std::io::stderr(),
            "skipped: it needs `rustup target add {target}`"
        );
        return None;
    }
    let directory = cargo(&format!(
        "build --locked --package perf-record-cli --target {target} --config profile.dev.debug=false"
    ));
    Some(directory.join(target).join("debug"))
}
