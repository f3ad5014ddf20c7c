//! `perf-view` against perf's readers.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::unwinding::shell;
use crate::lab::{Lab, PROGRAMS};
use crate::report::Report;
use crate::report::Target::{AtMost, Ratio};
use crate::trial::{Measure, Recorder, Scene, Series};

const BUILD_SECONDS: f64 = 10.0;

/// Records with our recorder into the lab's directory.
fn record(
    lab: &Lab,
    flags: &str,
    name: &str,
    command: &[impl AsRef<std::ffi::OsStr>],
) -> Result<()> {
    let mut recorder = Command::new(lab.program(Recorder::Ours));
    recorder
        .env("HOME", lab.directory())
        .current_dir(lab.directory());
    crate::stdout_of(
        recorder
            .args(["-q", "-o", name])
            .args(flags.split(' '))
            .arg("--")
            .args(command),
    )
    .map(drop)
}

/// Each command is a program, its flags and the recording that it reads. The first run fills the page cache.
fn in_turns<const N: usize>(lab: &Lab, commands: [(&Path, &str, &str); N]) -> Result<[Series; N]> {
    let trials = commands.map(|(program, flags, name)| {
        let words = [program.into()]
            .into_iter()
            .chain(flags.split_whitespace().map(Into::into));
        Scene::of_program("", words.chain([lab.directory().join(name)])).alone()
    });
    trials
        .iter()
        .try_for_each(|trial| lab.once(trial).map(drop))?;
    let mut all = lab.in_turns(trials)?;
    for (series, (program, flags, name)) in all.iter_mut().zip(commands) {
        series.label = format!(
            "{} {flags} {name}",
            program.file_name().unwrap_or_default().display()
        );
    }
    Ok(all)
}

pub(super) fn speed(lab: &Lab) -> Result<Report> {
    let (viewer, perf, mut report) = (lab.viewer(), lab.program(Recorder::Perf), Report::default());
    let compile = ["g++", "-O2", "-c", &format!("{PROGRAMS}/regex.cc")];
    record(lab, "--call-graph dwarf,64000", "dwarf", &compile)?;
    record(lab, "-g", "chains", &compile)?;
    for (measure, name, ours, theirs, most) in [
        (
            "Folded, from stack copies",
            "dwarf",
            "--format folded --no-inline",
            "script --no-inline -i",
            0.07,
        ),
        (
            "The same with inlined frames",
            "dwarf",
            "--format folded",
            "script -i",
            0.1,
        ),
        (
            "The table, from `-g`",
            "chains",
            "",
            "report --stdio -i",
            0.2,
        ),
    ] {
        let [ours, theirs] = in_turns(lab, [(viewer, ours, name), (perf, theirs, name)])?;
        report
            .compare(Measure::WALL.named(measure), &ours, &theirs)
            .target(Ratio(most));
    }
    for (measure, flags) in [
        (
            "Peak memory at ten times the length",
            "--call-graph dwarf,16384",
        ),
        ("The same with `-z`", "--call-graph dwarf,16384 -z"),
    ] {
        record(lab, flags, "short", &testkit::workload_argv("deep 2 1"))?;
        record(lab, flags, "long", &testkit::workload_argv("deep 2 10"))?;
        let [long, short] = in_turns(
            lab,
            [
                (viewer, "--format folded", "long"),
                (viewer, "--format folded", "short"),
            ],
        )?;
        report
            .compare(Measure::MEMORY.named(measure), &long, &short)
            .target(Ratio(1.25));
    }
    let tree = [lab.compiled("call_tree")?, "50".into(), "10".into()];
    record(lab, "--unwind -F 20000", "distinct", &tree)?;
    let bytes = lab.directory().join("distinct").metadata()?.len() as f64;
    let [table, folded] = in_turns(
        lab,
        [
            (viewer, "", "distinct"),
            (viewer, "--format folded", "distinct"),
        ],
    )?;
    report
        .compare(
            Measure::WALL.named("The table of 200,000 distinct stacks"),
            &table,
            &folded,
        )
        .target(AtMost(1.5));
    report
        .compare(Measure::MEMORY, &table, &folded)
        .target(AtMost(2.0 * bytes));
    for name in ["dwarf", "chains", "short", "long", "distinct"] {
        std::fs::remove_file(lab.directory().join(name))?;
        let _ = std::fs::remove_file(lab.directory().join(format!("{name}.old")));
    }
    Ok(report)
}

/// From the command to a flame graph, or for perf to the folded stacks that one is drawn from.
pub(super) fn flame_graph(lab: &Lab) -> Result<Report> {
    let compile = r#"g++ -O2 -c "$1/regex.cc""#;
    let once = lab.once(&Scene::of_program("", shell(compile, lab.directory())).alone())?;
    let rounds = (BUILD_SECONDS / once.wall).round().max(1.0);
    let build = format!("for round in $(seq {rounds}); do {compile}; done");
    let by_perf = format!(
        r#"set -e; "$2" record -q --call-graph dwarf,64000 -o stacks -- sh -c '{build}' sh "$1"
        "$2" script -F comm,period,ip,sym -i stacks | awk -f "$1/fold.awk" > folded; grep -q 'main;' folded"#
    );
    let scene = Scene::of_program("", shell(&build, lab.directory()));
    let [alone, mut ours, mut perf] = lab.with_at_most(
        5,
        [
            scene.alone(),
            scene.ours("--unwind --view=flame.svg"),
            Scene::of_program("", shell(&by_perf, lab.program(Recorder::Perf))).alone(),
        ],
    )?;
    perf.label = "perf record, perf script and awk".into();
    let mut report = Report::default();
    report.compare(Measure::WALL, &ours, &alone);
    let build_time = alone.spread(Measure::WALL).median;
    for run in ours.runs.iter_mut().chain(&mut perf.runs) {
        run.wall -= build_time;
    }
    report
        .compare(Measure::WALL.named("Beyond the build's time"), &ours, &perf)
        .target(Ratio(0.1))
        .headline("From a build to its flame graph");
    Ok(report)
}
