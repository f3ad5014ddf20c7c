//! `--list-events`.

use crate::console;
use anyhow::bail;
use perf_evsel::{Host, list_events};
use std::process::ExitCode;

pub(super) fn run(pattern: &str) -> anyhow::Result<ExitCode> {
    let events = list_events(
        &Host::current(),
        Some(pattern).filter(|pattern| !pattern.is_empty()),
    );
    if events.is_empty() {
        let all = list_events(&Host::current(), None);
        let cure = match all.iter().any(|event| event.name.contains(':')) {
            true => "--list-events alone lists them all",
            false => "tracepoints are listed only for those who may read tracefs, usually root",
        };
        bail!("no event matches {pattern:?}; {cure}");
    }
    let lines: String = events
        .iter()
        .map(|event| format!("{:<55} {}\n", event.name, event.kind))
        .collect();
    console::print(lines.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
