//! `--unwind`: what it costs, and how whole its stacks are.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use testkit::{Cgroup, Scratch};

use super::sampling::{TOLERATED_LOSS, dwarf_scene, overload_scene, pipe_scene};
use crate::lab::{Lab, PROGRAMS};
use crate::report::Target::{AtLeast, AtMost, Ratio};
use crate::report::{Report, table};
use crate::stats::MIB;
use crate::trial::{Measure, Scene};

const LEAST_WHOLE: f64 = 0.98;
const MOST_BYTES: f64 = 800.0;

/// A name, what must be done first, and the command. Both are for `sh`, with the sources in `$1`
/// and a directory for what is built in `$2`.
const REAL_PROGRAMS: [(&str, &str, &str); 14] = [
    ("g++", "g++ --version", r#"g++ -O1 -c "$1/regex.cc""#),
    (
        "Python",
        "/usr/bin/python3 -V",
        r#"/usr/bin/python3 "$1/numbers.py""#,
    ),
    (
        "git",
        r#"git -C "$1" log -1"#,
        r#"git -C "$1/../.." log -p -M -C -200"#,
    ),
    (
        "rustc",
        r#"ln -s "$(rustc --print sysroot)/bin/rustc" "$2""#,
        r#""$2/rustc" -O "$1/maps.rs""#,
    ),
    (
        "A shell loop",
        "true",
        "sh -c 'for i in $(seq 600); do /bin/true; ls /; done'",
    ),
    (
        "Go",
        r#"go build -o "$2" "$1/marshal.go""#,
        r#""$2/marshal""#,
    ),
    ("node", "node -v", r#"node "$1/objects.js""#),
    (
        "Java",
        r#"javac -d "$2" "$1/Trees.java""#,
        r#"java -XX:+PreserveFramePointer -cp "$2" Trees"#,
    ),
    (
        "OpenSSL",
        "openssl version",
        "openssl speed -seconds 1 -bytes 16384 -evp aes-256-gcm",
    ),
    (
        "GMP",
        r#"cc -O2 "$1/roots.c" -o "$2/roots" -lgmp"#,
        r#""$2/roots""#,
    ),
    (
        "ffmpeg with x264",
        "ffmpeg -version",
        "ffmpeg -v error -f lavfi -i testsrc2=d=5:s=1280x720 -c:v libx264 -f null -",
    ),
    (
        "A musl program",
        r#"musl-gcc -O2 "$1/sorting.c" -o "$2/sorting""#,
        r#""$2/sorting""#,
    ),
    (
        "Go with hashing",
        r#"go build -o "$2" "$1/hashes.go""#,
        r#""$2/hashes""#,
    ),
    (
        "Python with trampolines",
        "python3.13 -V",
        r#"python3.13 -X perf "$1/numbers.py""#,
    ),
];

pub(super) fn shell(script: &str, directory: &Path) -> [OsString; 6] {
    let [sh, flag, script, sources] = ["sh", "-c", script, PROGRAMS].map(OsString::from);
    [sh.clone(), flag, script, sh, sources, directory.into()]
}

pub(super) fn stacks(lab: &Lab) -> Result<Report> {
    let (mut report, mut lines) = (Report::default(), Vec::new());
    for (name, preparation, command) in REAL_PROGRAMS {
        let built = Scratch::public();
        let [sh, arguments @ ..] = shell(preparation, built.path());
        if !Command::new(sh).args(arguments).output()?.status.success() {
            lines.push(vec![name.into(), "not installed".into()]);
            continue;
        }
        let scene = Scene::of_program("", shell(&format!("exec {command}"), built.path()));
        let [ours, largest, perf] = lab.in_turns([
            scene.ours("--unwind"),
            scene.ours("--unwind --call-graph dwarf,65528"),
            scene.perf("-F 997 --call-graph dwarf,64000"),
        ])?;
        let whole = Measure::WHOLE.named(name);
        report
            .compare(whole, &ours, &largest)
            .target(AtLeast(LEAST_WHOLE));
        report
            .compare(Measure::BYTES, &ours, &perf)
            .target(AtMost(MOST_BYTES));
        report.compare(Measure::CPU, &ours, &perf);
    }
    if !lines.is_empty() {
        report
            .details
            .push(table(&["Program", "Left out"], lines.into_iter()));
    }
    Ok(report)
}

pub(super) fn cost(lab: &Lab) -> Result<Report> {
    let mut report = Report::default();
    let scene = dwarf_scene();
    let [ours, perf, floor, alone] = lab.in_turns([
        scene.ours("--unwind"),
        scene.perf("-B"),
        scene.bare_walk(),
        scene.alone(),
    ])?;
    report
        .compare(Measure::CPU, &ours, &floor)
        .target(Ratio(2.0));
    report
        .compare(Measure::CPU, &ours, &perf)
        .target(Ratio(0.5));
    report.compare(Measure::WORKING, &ours, &alone);
    report.compare(Measure::WORKING, &ours, &perf);
    report
        .compare(Measure::WORKING, &ours, &floor)
        .target(Ratio(1.03));

    for (name, scene) in [
        ("Samples lost, `overload`", overload_scene()),
        ("Samples lost, `pipe`", pipe_scene()),
    ] {
        let [ours, perf] = lab.in_turns([scene.ours("--unwind"), scene.perf("")])?;
        let lost = Measure::LOST.named(name);
        report
            .compare(lost, &ours, &perf)
            .target(AtMost(TOLERATED_LOSS));
    }

    let scene = Scene::of_program("", ["true"]);
    let trials = [scene.ours("--unwind"), scene.ours("")];
    lab.once(&trials[0])?;
    let [ours, plain] = lab.in_turns(trials)?;
    let wall = Measure::WALL.named("Time to record `true`");
    report
        .compare(wall, &ours, &plain)
        .target(AtMost(plain.spread(wall).median + 0.005));
    Ok(report)
}

/// The events are confined to a cgroup, so that no one else's stack is copied.
fn own_cgroup() -> Result<Cgroup> {
    Cgroup::new("bench").context("it needs a writable cgroup hierarchy")
}

pub(super) fn always_on(lab: &Lab) -> Result<Report> {
    let cgroup = own_cgroup()?;
    let threads = std::thread::available_parallelism()?.get().div_ceil(2);
    let flags = format!(
        "-a -e cpu-clock -G {} -F 99 -z --switch-output=60s",
        cgroup.name()
    );
    let [short, long] = [7, 67].map(|seconds| {
        let work = format!(r#"echo $$ > "$2/cgroup.procs"; exec "$3" deep {threads} {seconds}"#);
        let argv = shell(&work, cgroup.path()).into_iter();
        Scene::of_program(&flags, argv.chain([testkit::workload_path().into()]))
    });
    lab.once(&short.ours("--unwind"))?;
    let copies = "--call-graph dwarf,32768";
    let trials = [
        short.ours("--unwind"),
        long.ours("--unwind"),
        short.perf(copies),
        long.perf(copies),
    ];
    let [our_start, mut ours, perfs_start, mut perf] = lab.with_at_most(2, trials)?;
    // What is left is one minute, with its rotation, of a recorder that has long been running.
    for (whole, start) in [(&mut ours, our_start), (&mut perf, perfs_start)] {
        for (run, start) in whole.runs.iter_mut().zip(start.runs) {
            (run.cpu, run.wall) = (run.cpu - start.cpu, run.wall - start.wall);
        }
    }
    let mut report = Report::default();
    report
        .compare(Measure::CPU_SHARE, &ours, &perf)
        .target(AtMost(0.002));
    report.compare(Measure::MEMORY, &ours, &perf);
    Ok(report)
}

pub(super) fn memory(lab: &Lab) -> Result<Report> {
    let cgroup = own_cgroup()?;
    let name = cgroup.name();
    // The build is an orphan, or the compilers' peak memory would count as the recorder's.
    let [short, long] = [1, 10].map(|rounds| {
        let build = format!(
            r#"echo $$ > "$2/cgroup.procs"
            compile() {{ g++ -O1 "$1/regex.cc" -o "$2"; }}
            {{ for round in $(seq {rounds}); do compile "$1" a & compile "$1" b; wait; done & }} | cat"#
        );
        Scene::of_program(&format!("-a -e cpu-clock -G {name}"), shell(&build, cgroup.path()))
    });
    let [ours, ours_long] = lab.in_turns([short.ours("--unwind"), long.ours("--unwind")])?;
    let (mut report, longer) = (
        Report::default(),
        Measure::MEMORY.named("Peak memory, ten times as long"),
    );
    report
        .compare(longer, &ours_long, &ours)
        .target(AtMost(100.0 * MIB));
    report
        .compare(longer, &ours_long, &ours)
        .target(Ratio(1.25));
    Ok(report)
}
