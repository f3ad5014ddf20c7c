//! `perf sched record` and `perf kmem record`, by perf and through the shim.

use anyhow::Result;

use super::sampling::TOLERATED_LOSS;
use crate::lab::Lab;
use crate::report::Report;
use crate::report::Target::AtMost;
use crate::trial::{Measure, Recorder, Scene};

pub(super) fn presets(lab: &Lab) -> Result<Report> {
    let mut report = Report::default();
    let load = "bench sched messaging -g 10 -l 300"
        .split(' ')
        .map(Into::into);
    let messages = [lab.program(Recorder::Perf).as_os_str().to_owned()]
        .into_iter()
        .chain(load);
    let hundred = r#"for pair in $(seq 100); do "$0" ping-pong 5000 & done; wait"#;
    let rallies = [
        "sh".as_ref(),
        "-c".as_ref(),
        hundred.as_ref(),
        testkit::workload_path().as_os_str(),
    ];
    for (tool, scene, lost, cpu) in [
        (
            "sched",
            Scene::of_program("", rallies),
            "Samples lost, `sched`",
            "CPU per kept sample, `sched`",
        ),
        (
            "kmem",
            Scene::of_program("", messages),
            "Samples lost, `kmem`",
            "CPU per kept sample, `kmem`",
        ),
    ] {
        let scene = Scene {
            tool: Some(tool),
            ..scene
        };
        let [ours, perf] = lab.in_turns([scene.ours(""), scene.perf("")])?;
        report
            .compare(Measure::LOST.named(lost), &ours, &perf)
            .target(AtMost(TOLERATED_LOSS));
        report.compare(Measure::CPU.named(cpu), &ours, &perf);
    }
    Ok(report)
}
