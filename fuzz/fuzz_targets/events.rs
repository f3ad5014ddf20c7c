//! The event grammar, and the values of options.
#![no_main]

#[allow(dead_code)]
#[path = "../../perf-record-cli/src/flags/units.rs"]
mod units;
#[allow(dead_code)]
#[path = "../../perf-record-cli/src/flags/values.rs"]
mod values;

use perf_evsel::{BranchFilter, CallGraph, Clock, CpuList, Host, Plan, Rate, Registers, Request};
use perf_synth::{Machine, ThreadSpec};
use std::sync::LazyLock;
use tempfile::TempDir;

static ROOT: LazyLock<TempDir> = LazyLock::new(|| {
    let root = tempfile::tempdir().unwrap();
    perf_record_fuzz::write_machine(root.path());
    root
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    // A second line is an option's value.
    let (events, value) = text.split_once('\n').unwrap_or((&text, &text));
    plan(events, value);
    parse_as_other_values(value);
});

fn plan(events: &str, value: &str) {
    let mut request = Request::default();
    request.events(events).target.launches = true;
    request.target.cpus = value.parse::<CpuList>().ok();
    request.sampling.rate = value.parse().or_else(|_| Rate::parse_period(value)).ok();
    request.sampling.call_graph = value.parse::<CallGraph>().ok();
    request.sampling.fields.branches = value.parse::<BranchFilter>().ok();
    request.sampling.fields.intr_regs = value.parse::<Registers>().ok();
    match Plan::new(&request, &Host::at(ROOT.path())) {
        Ok(plan) => assert!(!plan.events().is_empty()),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

fn parse_as_other_values(value: &str) {
    if let Ok(spec) = value.parse::<ThreadSpec>() {
        let _ = Machine::at(ROOT.path())
            .topology()
            .groups(&spec, &[0, 1, 2, 3]);
    }
    let _ = value.parse::<Clock>();
    let _ = value.parse::<values::Ids>();
    let _ = value.parse::<values::SwitchOutput>();
    let _ = value.parse::<values::Checkpoint>();
    let _ = value.parse::<values::Synth>();
    let _ = values::ControlSpec::parse(value.into());
    let _ = (
        values::delay(value),
        values::ring_bytes(value),
        values::compression_level(value),
    );
    let _ = (
        units::size(value),
        units::time(value),
        units::milliseconds(value),
    );
}
