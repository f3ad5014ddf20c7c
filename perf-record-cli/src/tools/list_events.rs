//! `--list-events`.

use crate::console;
use anyhow::ensure;
use perf_evsel::{Host, list_events};
use std::process::ExitCode;

pub(super) fn run(pattern: &str) -> anyhow::Result<ExitCode> {
    let events = list_events(
        &Host::current(),
        Some(pattern).filter(|pattern| !pattern.is_empty()),
    );
    ensure!(
        !events.is_empty(),
        "no event matches {pattern:?}; only root can list tracepoints on most machines"
    );
    let lines: String = events
        .iter()
        .map(|event| format!("{:<55} {}\n", event.name, event.kind))
        .collect();
    console::print(lines.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
