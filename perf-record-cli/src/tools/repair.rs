//! `--repair`.

use crate::console::{Console, megabytes};
use crate::flags::{Flags, Usage};
use perf_data::read::repair;
use perf_data::{Attr, Event, Feature, Features};
use perf_evsel::Host;
use perf_synth::Machine;
use std::path::Path;
use std::process::ExitCode;

pub(super) fn run(input: &Path, flags: &Flags, console: &Console) -> anyhow::Result<ExitCode> {
    let output = flags
        .output
        .output
        .as_deref()
        .filter(|path| *path != Path::new("-"));
    let output = output.ok_or_else(|| {
        Usage("--repair leaves its input alone; name the new file with -o".into())
    })?;
    let repaired = repair(
        crate::input::open_recording(input)?,
        output,
        features_of_this_machine,
    )?;
    console.bracketed(format_args!(
        "Repaired and wrote {} {} ({} samples)",
        megabytes(repaired.bytes),
        perf_data::Escaped::path(output),
        repaired.samples
    ));
    repaired
        .unrecovered
        .iter()
        .for_each(|note| console.warn(note));
    Ok(ExitCode::SUCCESS)
}

/// A killed stock perf leaves no features, and a reader needs these three.
pub(super) fn features_of_this_machine(events: &[Event]) -> Features {
    let mut features = Features::default();
    features.arch(rustix::system::uname().machine().to_bytes());
    if let Some(counts) = Machine::current().features().remove(Feature::NRCPUS) {
        features.insert(Feature::NRCPUS, counts);
    }
    let ids: Vec<_> = events
        .iter()
        .filter(|event| event.attr.kind == Attr::TYPE_TRACEPOINT)
        .map(|event| event.attr.config)
        .collect();
    let found = Some(&ids)
        .filter(|ids| !ids.is_empty())
        .and_then(|ids| Host::current().tracepoints_by_id(ids).ok());
    if let Some(data) =
        found.and_then(|(tracefs, names)| perf_synth::tracing_data(&tracefs, &names).ok())
    {
        features.tracing_data(data);
    }
    features
}
