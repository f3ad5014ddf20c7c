//! Recording where memory, disk speed, threads or descriptors are short. The limits hold inside a QEMU guest.

#[path = "../common/mod.rs"]
mod common;

mod disk;
mod many_cpus;
mod memory;
mod threads;

use std::path::{Path, PathBuf};
use std::process::Command;
use testkit::{Guest, GuestRun, Printed, Scratch};

/// The flags under which each call of `hog` becomes a sample of 64 KB.
const LARGE_SAMPLES: &str =
    "-B -e syscalls:sys_enter_getppid --call-graph dwarf,64000 --user-callchains";

/// Runs `script` in `guest`, with the recorder and `hog` installed. `$large` is [`LARGE_SAMPLES`].
fn run(guest: Guest, script: &str) -> GuestRun {
    let dir = Scratch::new();
    let guest = guest
        .program(common::RECORDER)
        .program(compile("hog", &dir));
    let run = guest.run(&format!("large='{LARGE_SAMPLES}'\n{script}"));
    run.success();
    run
}

/// Builds the C program of this name into `dir`.
fn compile(name: &str, dir: &Scratch) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/scarcity/{name}.c"));
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-o"]).arg(dir.join(name)).arg(source);
    Printed::from(testkit::output(&mut cc)).clean();
    dir.join(name)
}

fn text(run: &GuestRun, name: &str) -> String {
    std::fs::read_to_string(run.files.join(name)).unwrap()
}

/// The samples that stock perf finds in a recording, and those that it says were lost.
fn kept_and_lost(run: &GuestRun, name: &str) -> (u64, u64) {
    let path = run.files.join(name);
    let script = testkit::script_lenient(&path, &["-F", "event"]);
    assert!(script.status.success(), "{}", script.stderr);
    let lost = common::check(&path)["lost"].as_u64().unwrap();
    (
        script.stdout.matches("sys_enter_getppid").count() as u64,
        lost,
    )
}
