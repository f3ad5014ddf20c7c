//! How long recorders take to start and to finish.

use anyhow::{Result, ensure};
use testkit::Gated;

use crate::lab::Lab;
use crate::report::Report;
use crate::report::Target::{self, AtLeast, AtMost, Ratio};
use crate::trial::{Measure, Scene};

/// Without it, perf spends up to a second at exit waiting for its BPF thread.
const PERF_AT_ITS_BEST: &str = "--no-bpf-event";
const LARGE_BYTES: f64 = 2e9;
/// A long recording grows more slowly than the short one that it is planned from.
const SIZE_MARGIN: f64 = 1.25;
const SMALL_SECONDS: f64 = 0.25;
const LONGEST_SECONDS: f64 = 30.0;

pub(super) fn startup(lab: &Lab) -> Result<Report> {
    let scene = Scene::of_program("", ["true"]);
    let trials = [scene.ours(""), scene.perf(PERF_AT_ITS_BEST)];
    for warm_up in &trials {
        lab.once(warm_up)?;
    }
    let [ours, perf] = lab.in_turns(trials)?;
    let mut report = Report::default();
    report
        .compare(Measure::WALL, &ours, &perf)
        .target(Ratio(0.15))
        .headline("Time to record a program that exits at once");
    Ok(report)
}

pub(super) fn exit(lab: &Lab) -> Result<Report> {
    let record_for = |seconds: f64| {
        let scene = Scene::new(
            "-F 20000 --call-graph dwarf,16384",
            &format!("deep 2 {seconds}"),
        );
        lab.in_turns([scene.ours(""), scene.perf(PERF_AT_ITS_BEST)])
    };
    let [small, perf_small] = record_for(SMALL_SECONDS)?;
    // The duration comes from our own data rate, because we trim stacks and perf does not.
    let seconds = SIZE_MARGIN * SMALL_SECONDS * LARGE_BYTES / small.spread(Measure::SIZE).median;
    ensure!(
        seconds <= LONGEST_SECONDS,
        "2 GB would take {seconds:.0} s here; is the machine busy, or kernel.perf_event_max_sample_rate low?"
    );
    let [large, perf_large] = record_for(seconds)?;

    let mut report = Report::default();
    report.compare(Measure::SIZE.named("Size, small"), &small, &perf_small);
    report
        .compare(
            Measure::EXIT.named("Time to exit, small"),
            &small,
            &perf_small,
        )
        .target(AtMost(0.1));
    report
        .compare(Measure::SIZE.named("Size, large"), &large, &perf_large)
        .target(AtLeast(LARGE_BYTES));
    let exit = report.compare(
        Measure::EXIT.named("Time to exit, large"),
        &large,
        &perf_large,
    );
    exit.target(AtMost(0.1)).headline("Time to exit after 2 GB");
    report.compare(
        Measure::LOST.named("Samples lost, large"),
        &large,
        &perf_large,
    );
    Ok(report)
}

pub(super) fn attach(lab: &Lab) -> Result<Report> {
    let scene = |pid| Scene::new(&format!("-p {pid}"), "");
    beside_idle(lab, "threads 2000", scene, Some(Ratio(0.7)))
}

pub(super) fn system(lab: &Lab) -> Result<Report> {
    let scene = |_| Scene {
        privileged: true,
        ..Scene::new("-a", "")
    };
    beside_idle(lab, "processes 2000", scene, None)
}

/// The command only sets the duration. A recorder releases it once it is recording, and it ends at once.
fn beside_idle(
    lab: &Lab,
    crowd: &str,
    scene: impl Fn(u32) -> Scene,
    target: Option<Target>,
) -> Result<Report> {
    let mut idle = Gated::spawn(lab.set_user(&mut testkit::workload(crowd), false));
    let scene = scene(idle.child.id());
    let measured = lab.in_turns([scene.ours(""), scene.perf(PERF_AT_ITS_BEST)]);
    idle.child.wait();
    let [ours, perf] = measured?;
    let mut report = Report::default();
    let start = report.compare(Measure::START, &ours, &perf);
    if let Some(target) = target {
        start
            .target(target)
            .headline("Time to attach to 2,000 threads");
    }
    report.compare(Measure::WALL, &ours, &perf);
    Ok(report)
}
