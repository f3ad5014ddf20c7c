//! The lines that head a table and a flame graph.

use crate::caveat::Caveat;
use crate::profile::Profile;
use crate::text::{duration, share};
use crate::view::View;

/// `perf.data: 2.03 s, 8120 samples, none lost, 99.8% whole stacks`
pub(super) fn of_profile(profile: &Profile) -> String {
    let samples: u64 = profile.events.iter().map(|event| event.samples).sum();
    let parts = [
        profile
            .duration
            .map(|length| duration(length.as_nanos() as u64)),
        Some(counted(samples, "sample")),
        Some(match profile.lost {
            0 => "none lost".into(),
            lost => format!("{lost} lost"),
        }),
    ];
    let has_stacks = profile
        .events
        .iter()
        .any(|it| it.has_chains && it.samples > 0);
    let whole = match profile.whole_stacks() {
        Some(whole) => Some(format!("{whole:.1}% whole stacks")),
        None => has_stacks.then(|| "not known how many stacks are whole".into()),
    };
    format!(
        "{}: {}",
        profile.title,
        parts
            .into_iter()
            .flatten()
            .chain(profile.caveats.iter().filter_map(Caveat::brief))
            .chain(whole)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// `cpu-clock: 2.03 s in 8120 samples`, or the change from the base.
pub(super) fn of_view(view: &View<'_>) -> String {
    let other = view.base.as_ref().filter(|base| base.name != view.name);
    let name = other.map_or(view.name.clone(), |base| {
        format!("{} against {}", view.name, base.name)
    });
    let total = view.total();
    let change = match view.base.as_ref().map(|base| base.total()) {
        None => format!(
            "{name}: {} in {}",
            view.amount(total),
            counted(view.samples(), "sample")
        ),
        Some(0) => format!("{name}: from nothing to {}", view.amount(total)),
        Some(base) => format!(
            "{name}: from {} to {} ({:+.1}%)",
            view.amount(base),
            view.amount(total),
            share(total, base) - 100.0
        ),
    };
    match &view.base {
        Some(base) => format!(
            "{change}, {} against {}",
            counted(view.profile.recordings as u64, "recording"),
            base.profile.recordings
        ),
        None if view.shown() < total => format!(
            "{change}, of which {:.1}% is shown",
            share(view.shown(), total)
        ),
        None => change,
    }
}

pub(super) fn counted(count: u64, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}
