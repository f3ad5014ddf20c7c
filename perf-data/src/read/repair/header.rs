//! The header of a repaired file.

use crate::read::Reader;
use crate::read::events::name_events;
use crate::read::tracepoints::tracepoint_names;
use crate::wire::value_at;
use crate::{Attr, Event, Feature, Features, Header};

/// An index of hardware trace by file offset.
const AUXTRACE: Feature = Feature(18);

/// The input's header, with what was lost filled in and what would stop perf taken out.
pub(super) fn rebuild(
    input: &Reader<'_>,
    supply: impl FnOnce(&[Event]) -> Features,
    unrecovered: &mut Vec<String>,
) -> Header {
    let mut header = Header::new(
        input.header().events.clone(),
        portable(&input.header().features),
    );
    let lacks_formats = !without_format(&mut header).is_empty();
    if input.header_damage.is_some() || lacks_formats {
        let mut supplied = portable(&supply(&header.events));
        if lacks_formats && let Some(formats) = supplied.remove(Feature::TRACING_DATA) {
            header.features.tracing_data(formats);
            unrecovered.push("the tracepoint formats were lost: those put in their place are right only for the kernel that made the recording".into());
        }
        supplied.merge(&header.features);
        header.features = supplied;
        name_events(&mut header);
    }
    if !input.has(Feature::EVENT_DESC) && input.header_damage.is_some() {
        unrecovered.push("the description of the machine and the command was lost, and the events are named after their settings".into());
    }
    give_up_tracepoints(&mut header, unrecovered);
    header
}

/// The features that a pipe sent after its first record.
pub(super) fn late_features(read: &Header, written: &Header) -> Features {
    let mut late = portable(&read.features);
    late.remove(Feature::TRACING_DATA);
    for (feature, body) in written.features.iter() {
        if late.get(feature) == Some(body) {
            late.remove(feature);
        }
    }
    late
}

/// The features that stay true in another file. The writer makes EVENT_DESC anew.
fn portable(features: &Features) -> Features {
    let bound_to_layout = [
        Feature::EVENT_DESC,
        AUXTRACE,
        Feature::DIR_FORMAT,
        Feature::COMPRESSED,
    ];
    let mut kept = Features::default();
    for (feature, body) in features.iter() {
        if feature == Feature::BUILD_ID {
            kept.insert(feature, with_plain_types(body));
        } else if feature >= Feature::TRACING_DATA && !bound_to_layout.contains(&feature) {
            kept.insert(feature, body.into());
        }
    }
    kept
}

/// The entries of a checkpoint's list have the type of a filler, those of a finished one 0.
fn with_plain_types(build_ids: &[u8]) -> Vec<u8> {
    let (mut plain, mut start) = (build_ids.to_vec(), 0);
    while let Some(len @ 8..) = value_at::<u16>(&plain, start + 6) {
        plain[start..start + 4].fill(0);
        start += usize::from(len);
    }
    plain
}

fn without_format(header: &mut Header) -> Vec<&mut Event> {
    let known = tracepoint_names(&header.features);
    let tracepoints = header
        .events
        .iter_mut()
        .filter(|event| event.attr.kind == Attr::TYPE_TRACEPOINT);
    tracepoints
        .filter(|event| !known.contains_key(&event.attr.config))
        .collect()
}

/// perf opens no file that has a tracepoint without its format, but it shows the samples of a raw event.
fn give_up_tracepoints(header: &mut Header, unrecovered: &mut Vec<String>) {
    let mut events = without_format(header);
    events
        .iter_mut()
        .for_each(|event| event.attr.kind = Attr::TYPE_RAW);
    let which = match events.as_slice() {
        [] => return,
        [only] => only.name.clone(),
        [first, rest @ ..] => format!("{} and {} more", first.name, rest.len()),
    };
    unrecovered.push(format!(
        "no tracepoint format for {which}: the samples are kept as raw events, without their fields"
    ));
    if tracepoint_names(&header.features).is_empty() {
        header.features.remove(Feature::TRACING_DATA);
    }
}
