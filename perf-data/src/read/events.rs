//! Stored attrs, and the names that go with them.

use zerocopy::{FromZeros, IntoBytes};

use super::tracepoints::tracepoint_names;
use crate::wire::{take, until_nul};
use crate::{Attr, Event, Feature, Header, Layouts};

/// The length of the first `perf_event_attr`.
pub(super) const MIN_ATTR_LEN: usize = 64;
/// The kernel takes no attr longer than a page.
pub(super) const MAX_ATTR_LEN: usize = 4096;

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];

/// An event from an attr of any age, named after what it counts.
pub(super) fn stored_event(stored_attr: &[u8], ids: &[u8]) -> Event {
    let mut attr = Attr::new_zeroed();
    let len = stored_attr.len().min(size_of::<Attr>());
    attr.as_mut_bytes()[..len].copy_from_slice(&stored_attr[..len]);
    attr.size = len as u32;
    let ids = ids.as_chunks().0.iter().map(|&id| u64::from_ne_bytes(id));
    let mut event = Event::new(attr, plain_name(&attr), ids.collect());
    let tail = &mut event.attr_tail;
    tail.extend(&stored_attr[len..stored_attr.len().min(MAX_ATTR_LEN)]);
    tail.resize(tail.len().next_multiple_of(8), 0);
    event
}

/// The best name that the attr alone gives.
fn plain_name(attr: &Attr) -> String {
    let (kind, config) = (attr.kind, attr.config);
    let known = |names: &[&'static str]| names.get(usize::try_from(config).ok()?).copied();
    match (kind, known(&HARDWARE), known(&SOFTWARE)) {
        (Attr::TYPE_HARDWARE, Some(name), _) | (Attr::TYPE_SOFTWARE, _, Some(name)) => name.into(),
        (Attr::TYPE_TRACEPOINT, ..) => format!("tracepoint-{config}"),
        (Attr::TYPE_RAW, ..) => format!("r{config:x}"),
        (Attr::TYPE_BREAKPOINT, ..) => format!("mem:{:#x}", attr.config1),
        _ => format!("pmu{kind}/config={config:#x}/"),
    }
}

/// Gives the events the names that the features hold.
pub(super) fn name_events(header: &mut Header) {
    if let Some(body) = header.features.get(Feature::EVENT_DESC) {
        apply_descriptions(&mut header.events, body);
    }
    let unnamed = |event: &Event| {
        event.attr.kind == Attr::TYPE_TRACEPOINT && event.name == plain_name(&event.attr)
    };
    if header.events.iter().any(unnamed) {
        let names = tracepoint_names(&header.features);
        for event in header.events.iter_mut().filter(|event| unnamed(event)) {
            if let Some(name) = names.get(&event.attr.config) {
                event.name.clone_from(name);
            }
        }
    }
}

/// Takes names from EVENT_DESC, as far as it is whole.
fn apply_descriptions(events: &mut [Event], mut body: &[u8]) -> Option<()> {
    let layouts = Layouts::new(events);
    let [count, attr_len]: [u32; 2] = take(&mut body)?;
    for position in 0..count as usize {
        body.split_off(..attr_len as usize)?;
        let [id_count, name_len]: [u32; 2] = take(&mut body)?;
        let name = body.split_off(..name_len as usize)?;
        let mut ids = body.split_off(..(id_count as usize).checked_mul(8)?)?;
        let owner = take(&mut ids)
            .filter(|&id| id != 0)
            .and_then(|id| layouts.event_with_id(id));
        rename(events.get_mut(owner.unwrap_or(position))?, name);
    }
    Some(())
}

/// Sets a name from NUL-terminated text, unless that is empty.
pub(super) fn rename(event: &mut Event, text: &[u8]) {
    if let name @ [_, ..] = until_nul(text) {
        event.name = String::from_utf8_lossy(name).into_owned();
    }
}
