//! The warnings about what a recording lacks: samples, side band, and time under throttling.

use crate::flags::Flags;
use perf_data::Escaped;
use perf_session::{MemoryLimit, Summary};

pub(crate) fn warnings(summary: &Summary, flags: &Flags) -> Vec<String> {
    let mut warnings = missing_samples(summary, flags);
    if summary.side_band_lost > 0 {
        let kinds = match flags.events.off_cpu || flags.events.switch_events {
            true => "context switches, tasks and mappings",
            false => "tasks and mappings",
        };
        warnings.push(format!(
            "{} of the records about {kinds} did not fit, so some names may be missing",
            summary.side_band_lost
        ));
    }
    if let Some(dropped @ 1..) = summary.off_cpu.map(|off_cpu| off_cpu.dropped_waits) {
        let cure = match summary.stacks.quality {
            Some(_) => "use -g, which copies no stacks, or a larger -m",
            None => "try a larger -m",
        };
        warnings.push(format!(
            "{dropped} waits are left out, because a buffer filled while they lasted and their length is not sure; {cure}"
        ));
    }
    if summary.throttles > 0 {
        let cure = "sample less often, or raise kernel.perf_event_max_sample_rate";
        warnings.push(format!(
            "the kernel throttled sampling {} times, which skews the profile; {cure}",
            summary.throttles
        ));
    }
    warnings
}

/// For `-v`, since small losses get no warning.
pub(crate) fn by_cause(summary: &Summary) -> String {
    let causes = summary.causes;
    format!(
        "samples lost: {} in full rings, {} in paused rings, {} in the buffer, {} by the kernel itself",
        causes.full_ring,
        causes.paused_ring,
        causes.full_buffer + causes.short_of_memory + causes.abandoned,
        causes.kernel
    )
}

/// One line for each cause that matters, the largest first.
fn missing_samples(summary: &Summary, flags: &Flags) -> Vec<String> {
    let (lost, causes) = (summary.lost(), summary.causes);
    let joined = summary
        .off_cpu
        .map_or(0, |off_cpu| off_cpu.waits + off_cpu.dropped_waits);
    let taken = summary.samples + summary.deleted.samples + joined + lost;
    let compresses = flags
        .output
        .compression_level
        .is_some_and(|level| level != 0);
    let lighter = match compresses {
        true => "take fewer samples",
        false => "write less with -z",
    };
    let behind = "the output fell behind";
    let memory = summary
        .memory_limit
        .as_ref()
        .map_or(String::new(), describe);
    let mut explained = [
        (
            causes.full_ring,
            "a ring filled before it was drained; try a larger -m, or fewer samples".into(),
        ),
        (
            causes.paused_ring,
            "they came while a ring was paused for a snapshot; take fewer snapshots".into(),
        ),
        (
            causes.kernel,
            "the kernel dropped them itself, though the rings had room; sample less often".into(),
        ),
        (
            causes.full_buffer,
            format!("{behind} and the buffer was full; try a larger --buffer-size, or {lighter}"),
        ),
        (
            causes.short_of_memory,
            format!("{behind}, and no more would fit under {memory}, or {lighter}"),
        ),
        (
            causes.abandoned,
            "they were given up at the second signal".into(),
        ),
    ];
    explained.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    // Nobody expects a limit on memory to cost samples, so that is always worth a line.
    let matters = |count: u64| {
        count > 0 && (count == causes.short_of_memory || lost * 100 > taken && count * 10 >= lost)
    };
    let lines = explained.into_iter().filter(|(count, _)| matters(*count));
    lines
        .map(|(count, why)| {
            let share = 100.0 * count as f64 / taken as f64;
            format!("{share:.1}% of the samples are missing: {why}")
        })
        .collect()
}

fn describe(limit: &MemoryLimit) -> String {
    let size = limit.bytes >> 20;
    match &limit.file {
        Some(file) => format!(
            "the limit of {size} MB in {}; raise it",
            Escaped::path(file)
        ),
        None => format!("the machine's {size} MB of memory; free some"),
    }
}
