//! The records that stand in for the header in pipe format.

use super::Cause;
use super::events::{MIN_ATTR_LEN, name_events, rename, stored_event};
use super::limit::Limit;
use crate::record::{HEADER_LEN, Kind, Record};
use crate::wire::{take, value_at};
use crate::{Feature, Header, Layouts};

const UPDATE_NAME: u64 = 2;

/// Whether a record belongs in the header, and would not be a record in a regular file.
#[inline]
pub(super) fn is_header_record(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::HEADER_ATTR
            | Kind::HEADER_FEATURE
            | Kind::HEADER_TRACING_DATA
            | Kind::HEADER_BUILD_ID
    )
}

/// The id and the name in an EVENT_UPDATE that names an event.
pub(super) fn name_update(record: Record<'_>) -> Option<(u64, &[u8])> {
    let mut body = record.body();
    let [update, id]: [u64; 2] = take(&mut body)?;
    (record.kind() == Kind::EVENT_UPDATE && update == UPDATE_NAME).then_some((id, body))
}

/// Builds a header from records, which may also come after the first samples.
#[derive(Default)]
pub(super) struct PipeHeader {
    id_count: u64,
    /// How many events `Layouts` was last built for.
    known_events: usize,
    /// How often it was built.
    revisions: u64,
}

impl PipeHeader {
    /// Adds a header record to `header`.
    pub(super) fn absorb(
        &mut self,
        header: &mut Header,
        record: Record<'_>,
        payload: &[u8],
    ) -> Result<(), Cause> {
        let mut body = record.body();
        let features = &mut header.features;
        match record.kind() {
            Kind::HEADER_ATTR => return self.add_event(header, body),
            Kind::HEADER_TRACING_DATA => _ = features.tracing_data(payload.into()),
            Kind::HEADER_BUILD_ID => {
                let mut entries = features.remove(Feature::BUILD_ID).unwrap_or_default();
                // An entry is this record with a type of 0.
                entries.extend([&[0; 4], &record.bytes()[4..HEADER_LEN], body].concat());
                features.insert(Feature::BUILD_ID, entries);
            }
            _ => {
                let number = take::<u64>(&mut body).and_then(|number| u8::try_from(number).ok());
                let number = number.ok_or(Cause::Invalid("the number of a feature"))?;
                // perf's end marker has no body, and a number that depends on its version. Ours
                // is a CPU_DOMAIN_INFO of version 0.
                if !body.is_empty() && (number, value_at(body, 0)) != (32, Some(0u64)) {
                    features.insert(Feature(number), body.into());
                }
            }
        }
        Limit::FEATURE_BYTES.admit(features.stored_len())
    }

    fn add_event(&mut self, header: &mut Header, body: &[u8]) -> Result<(), Cause> {
        let (attr, ids) = value_at::<u32>(body, 4)
            .and_then(|len| body.split_at_checked(MIN_ATTR_LEN.max(len as usize)))
            .ok_or(Cause::Invalid("the length of an attr"))?;
        self.id_count += ids.len() as u64 / 8;
        Limit::IDS.admit(self.id_count)?;
        Limit::EVENTS.admit(header.events.len() as u64 + 1)?;
        Limit::LATE_EVENTS.admit(self.revisions)?;
        header.events.push(stored_event(attr, ids));
        Ok(())
    }

    /// Brings `layouts` up to date with the events.
    #[inline]
    pub(super) fn refresh(&mut self, header: &Header, layouts: &mut Layouts) {
        if self.known_events != header.events.len() {
            self.known_events = header.events.len();
            self.revisions += 1;
            *layouts = Layouts::new(&header.events);
        }
    }
}

/// Names the events from the features, and then from the updates that led the stream.
pub(super) fn apply_names(header: &mut Header, layouts: &Layouts, updates: &[(u64, Vec<u8>)]) {
    name_events(header);
    for (id, name) in updates {
        apply_name(header, layouts, *id, name);
    }
}

pub(super) fn apply_name(header: &mut Header, layouts: &Layouts, id: u64, name: &[u8]) {
    if let Some(index) = layouts.event_with_id(id) {
        rename(&mut header.events[index], name);
    }
}
