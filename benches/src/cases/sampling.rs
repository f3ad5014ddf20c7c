//! What recording costs while it runs: CPU, samples, bytes and memory.

use anyhow::Result;

use crate::lab::Lab;
use crate::report::Target::{AtLeast, AtMost, Ratio};
use crate::report::{Report, table};
use crate::stats::{MIB, Spread, Unit};
use crate::trial::{Measure, Scene, Series, Sink};

const CALLS_PER_THREAD: u32 = 1_500_000;
pub(super) const TOLERATED_LOSS: f64 = 0.001;
const BIG_STACKS: &str = "-F 997 --call-graph dwarf,64000";

fn getppid_scene() -> Scene {
    let flags = format!("-e {}", testkit::GETPPID_EVENT);
    Scene {
        privileged: true,
        ..Scene::new(&flags, &format!("getppid 2 {CALLS_PER_THREAD}"))
    }
}

pub(super) fn dwarf_scene() -> Scene {
    Scene::new("-F 20000 --call-graph dwarf", "deep-work 2 600")
}

pub(super) fn tracepoint(lab: &Lab) -> Result<Report> {
    let scene = getppid_scene();
    let [ours, floor, perf, plain, threads] = lab.in_turns([
        scene.ours(""),
        scene.floor(),
        scene.perf(""),
        scene.perf("-B"),
        scene.perf("-B --threads"),
    ])?;
    let mut report = Report::default();
    report
        .compare(Measure::CPU, &ours, &perf)
        .target(Ratio(0.1))
        .headline("CPU per tracepoint sample");
    report
        .compare(Measure::CPU, &ours, &plain)
        .target(Ratio(0.25));
    report
        .compare(Measure::CPU, &ours, &threads)
        .target(Ratio(0.35))
        .headline("The same, against -B --threads");
    report
        .compare(Measure::ALL_CPU, &ours, &floor)
        .target(Ratio(3.0));
    report
        .compare(Measure::KEPT, &ours, &perf)
        .target(AtLeast((2 * CALLS_PER_THREAD).into()));
    report
        .compare(Measure::LOST, &ours, &perf)
        .target(AtMost(0.0));
    add_slowdown(
        &mut report,
        lab,
        &scene,
        &[&floor, &ours, &perf, &plain, &threads],
    )?;
    Ok(report)
}

pub(super) fn dwarf(lab: &Lab) -> Result<Report> {
    let scene = dwarf_scene();
    let [ours, floor, perf] = lab.in_turns([scene.ours("-v"), scene.floor(), scene.perf("-B")])?;
    let mut report = Report::default();
    report
        .compare(Measure::CPU, &ours, &perf)
        .target(Ratio(0.5))
        .headline("CPU per DWARF sample, against -B");
    report.compare(Measure::KEPT, &ours, &perf);
    report.compare(Measure::LOST, &ours, &perf);
    report.compare(Measure::LOST_BY_RECORDER, &ours, &perf);
    report
        .compare(Measure::ALL_CPU, &ours, &floor)
        .target(Ratio(3.0));
    report
        .compare(Measure::WORKING, &ours, &perf)
        .target(Ratio(1.0));
    add_slowdown(&mut report, lab, &scene, &[&floor, &ours, &perf])?;
    Ok(report)
}

/// How much each recorder slows the workload, beside the floor and with compression.
fn add_slowdown(report: &mut Report, lab: &Lab, scene: &Scene, plain: &[&Series]) -> Result<()> {
    if lab.as_nobody {
        return Ok(());
    }
    let [alone, ours, perf] = lab.in_turns([scene.alone(), scene.ours("-z"), scene.perf("-z")])?;
    let unhindered = alone.spread(Measure::WORKING).median;
    let line = |series: &Series| {
        let has_samples = series.spread(Measure::KEPT).median > 0.0;
        let slowdown = Spread::of(series.runs.iter().map(|run| run.working / unhindered - 1.0));
        let cost = |measure| {
            if has_samples {
                series.show(measure)
            } else {
                String::new()
            }
        };
        vec![
            series.label.clone(),
            series.show(Measure::WORKING),
            slowdown.show(Unit::Share),
            cost(Measure::CPU),
            cost(Measure::LOST),
        ]
    };
    let lines = [&[&alone], plain, &[&ours, &perf]]
        .concat()
        .into_iter()
        .map(line);
    let heads = [
        "Under",
        Measure::WORKING.name,
        "Slowdown",
        Measure::CPU.name,
        Measure::LOST.name,
    ];
    report.details.push(table(&heads, lines));
    Ok(())
}

pub(super) fn overload_scene() -> Scene {
    Scene::new("-F 10000 --call-graph dwarf,64000", "deep 8 1")
}

pub(super) fn pipe_scene() -> Scene {
    Scene {
        sink: Sink::SlowPipe,
        ..Scene::new(BIG_STACKS, "deep 2 2")
    }
}

pub(super) fn overload(lab: &Lab) -> Result<Report> {
    loss(lab, &overload_scene(), "Samples lost under overload")
}

pub(super) fn pipe(lab: &Lab) -> Result<Report> {
    loss(lab, &pipe_scene(), "Samples lost into a stalling pipe")
}

fn loss(lab: &Lab, scene: &Scene, headline: &'static str) -> Result<Report> {
    // The rings that we take, and no pass for build ids. A pipe cannot have threads.
    let rings = if lab.as_nobody {
        "-m 4M"
    } else {
        "-m 32M -r 1"
    };
    let threads = if scene.sink == Sink::Disk {
        "--threads"
    } else {
        ""
    };
    let [ours, perf, best] = lab.in_turns([
        scene.ours("-v"),
        scene.perf(""),
        scene.perf(&format!("-B {rings} {threads}")),
    ])?;
    let mut report = Report::default();
    report
        .compare(Measure::LOST, &ours, &perf)
        .target(AtMost(TOLERATED_LOSS))
        .headline(headline);
    report.compare(Measure::LOST, &ours, &best);
    report
        .compare(Measure::LOST_BY_RECORDER, &ours, &perf)
        .target(AtMost(if lab.as_nobody { TOLERATED_LOSS } else { 0.0 }));
    report.compare(Measure::KEPT, &ours, &perf);
    report.compare(Measure::MEMORY, &ours, &perf);
    Ok(report)
}

pub(super) fn size(lab: &Lab) -> Result<Report> {
    let scene = Scene::new(BIG_STACKS, "deep 2 1");
    let [ours, perf, ours_z, perf_z] = lab.in_turns([
        scene.ours(""),
        scene.perf(""),
        scene.ours("-z"),
        scene.perf("-z"),
    ])?;
    let mut report = Report::default();
    report
        .compare(Measure::BYTES, &ours, &perf)
        .target(Ratio(0.25))
        .headline("Bytes per DWARF sample");
    let compressed = Measure::BYTES.named("Bytes per sample with -z");
    report
        .compare(compressed, &ours_z, &perf_z)
        .target(Ratio(0.5))
        .headline("The same, both with -z");
    Ok(report)
}

pub(super) fn memory(lab: &Lab) -> Result<Report> {
    let [short, long] =
        ["deep 2 0.5", "deep 2 5"].map(|words| Scene::new("--call-graph dwarf", words));
    let [ours, perf, ours_long, perf_long] =
        lab.in_turns([short.ours(""), short.perf(""), long.ours(""), long.perf("")])?;
    let (cap, longer) = (
        AtMost(48.0 * MIB),
        Measure::MEMORY.named("Peak memory, ten times as long"),
    );
    let mut report = Report::default();
    report.compare(Measure::MEMORY, &ours, &perf).target(cap);
    report
        .compare(longer, &ours_long, &perf_long)
        .target(cap)
        .headline("Peak memory, 5 s DWARF profile");
    let short_run = Series {
        label: "our short profile".into(),
        ..ours
    };
    report
        .compare(longer, &ours_long, &short_run)
        .target(Ratio(1.25));
    Ok(report)
}

pub(super) fn writers(lab: &Lab) -> Result<Report> {
    let measures = [
        Measure::CPU,
        Measure::LOST,
        Measure::WORKING,
        Measure::EXIT,
        Measure::MEMORY,
    ];
    let mut lines = Vec::new();
    for (name, scene) in [("tracepoint", getppid_scene()), ("dwarf", dwarf_scene())] {
        for (layout, flag) in [("file", ""), ("directory", "--threads")] {
            let writers = ["write", "direct", "mmap", "uring"];
            let all = lab
                .in_turns(writers.map(|writer| scene.ours(&format!("{flag} --writer={writer}"))))?;
            for (writer, series) in writers.into_iter().zip(all) {
                let labels = [name, layout, writer].map(String::from);
                lines.push(
                    labels
                        .into_iter()
                        .chain(measures.map(|measure| series.show(measure)))
                        .collect(),
                );
            }
        }
    }
    let heads = [
        &["Workload", "Output", "Writer"][..],
        &measures.map(|measure| measure.name),
    ]
    .concat();
    Ok(Report {
        details: vec![table(&heads, lines.into_iter())],
        ..Report::default()
    })
}
