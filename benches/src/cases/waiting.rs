//! `--off-cpu`: what it costs when threads do little but switch.

use anyhow::Result;

use crate::lab::Lab;
use crate::report::Target::{AtMost, Ratio};
use crate::report::{Report, table};
use crate::stats::{Spread, Unit};
use crate::trial::{Measure, Scene, Series, Trial};

const SWITCHES: u32 = 600_000;
const TRACING: &str = "-e sched:sched_switch --switch-events";

/// What `--off-cpu` has the kernel write, beside the CPU event.
const SAME_RECORDS: &str = "-e task-clock -e context-switches/period=1/ --switch-events";

pub(super) fn ping_pong(lab: &Lab) -> Result<Report> {
    let mut report = Report::default();
    // Stack copies come at gigabytes a second, so that run is shorter.
    for (stacks, ours, switches) in [
        ("-g", "--off-cpu", SWITCHES),
        (
            "--call-graph dwarf,32768",
            "--off-cpu --unwind",
            SWITCHES / 10,
        ),
    ] {
        let scene = Scene::new(stacks, &format!("ping-pong {}", switches / 2));
        let floor = Trial {
            flags: format!("-B {SAME_RECORDS}"),
            ..scene.floor()
        };
        let [alone, floor, ours, perf, plain] = lab.in_turns([
            scene.alone(),
            floor,
            scene.ours(ours),
            scene.perf(TRACING),
            scene.perf(&format!("{TRACING} -B")),
        ])?;
        if stacks == "-g" {
            report
                .compare(Measure::ALL_CPU, &ours, &perf)
                .target(Ratio(0.25));
            report.compare(Measure::ALL_CPU, &ours, &plain);
            report
                .compare(Measure::SIZE, &ours, &perf)
                .target(Ratio(0.03));
            report
                .compare(Measure::LOST_RECORDS, &ours, &perf)
                .target(AtMost(0.0));
        }
        let all = [&alone, &floor, &ours, &perf, &plain];
        report.details.push(slowdowns(stacks, switches, &all));
    }
    Ok(report)
}

/// The first series has no recorder.
fn slowdowns(stacks: &str, switches: u32, all: &[&Series]) -> String {
    let unhindered = all[0].spread(Measure::WORKING).median;
    let costs = [Measure::ALL_CPU, Measure::SIZE, Measure::LOST_RECORDS];
    let line = |series: &&Series| {
        let times = || series.runs.iter().map(|run| run.working);
        let has_file = series.spread(Measure::SIZE).median > 0.0;
        let mut cells = vec![
            series.label.clone(),
            Spread::of(times().map(|time| (f64::from(switches) / time).round())).show(Unit::Count),
            Spread::of(times().map(|time| time / unhindered - 1.0)).show(Unit::Share),
        ];
        cells.extend(costs.map(|cost| {
            if has_file {
                series.show(cost)
            } else {
                String::new()
            }
        }));
        cells
    };
    let under = format!("{switches} switches with `{stacks}`, under");
    let [cpu, size, lost] = costs.map(|cost| cost.name);
    table(
        &[&under, "Switches a second", "Slowdown", cpu, size, lost],
        all.iter().map(line),
    )
}
