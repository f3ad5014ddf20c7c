//! Counts what a recording holds, and finds its damage.

use super::samples::{Span, event_of_sample};
use super::{Cause, Damage, Reader};
use crate::record::{Kind, Record};
use crate::wire::value_at;
use crate::{Format, Layouts, Lost};

/// Marks a LOST_SAMPLES record that counts what a BPF filter dropped on purpose.
const MISC_FILTERED: u16 = 1 << 15;

/// What [`check`] found. The counts cover all that is whole, also when there is damage.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How the recording is laid out.
    pub format: Format,
    /// Whether it is compressed.
    pub compressed: bool,
    /// Whether its recorder finished it and it can be read to its end.
    /// A pipe has no end marker, so it counts as finished if it ends between records.
    pub finished: bool,
    /// The events, in the header's order.
    pub events: Vec<EventReport>,
    /// The samples of all events.
    pub samples: u64,
    /// The sum of the LOST_SAMPLES records if there are any, otherwise of the LOST records.
    /// Both tell of the same losses, the former exactly.
    pub lost: u64,
    /// The time of the earliest sample in nanoseconds, if samples have times.
    pub first_time: Option<u64>,
    /// The time of the latest sample.
    pub last_time: Option<u64>,
    /// The first damage met. A file that ends at a checkpoint has none.
    pub damage: Option<Damage>,
}

/// One event's share of a [`Report`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventReport {
    /// The event's name.
    pub name: String,
    /// Its samples.
    pub samples: u64,
    /// Its losses. A LOST record blames whichever event wrote to the ring next.
    pub lost: u64,
}

/// Reads a recording to its end, in bounded memory.
pub fn check(mut reader: Reader<'_>) -> Report {
    check_each(&mut reader, |_, _| {})
}

/// Like [`check`], and shows each record to `each`, with the layouts of the events known so far.
pub fn check_each(reader: &mut Reader<'_>, mut each: impl FnMut(Record<'_>, &Layouts)) -> Report {
    let mut tally = Tally::default();
    let mut damage = None;
    loop {
        let found = match reader.advance() {
            Ok(false) => return tally.report(reader, damage),
            Ok(true) => match tally.add(reader) {
                Ok(()) => {
                    each(reader.record(), reader.layouts());
                    continue;
                }
                Err(cause) if damage.is_none() => reader.damage(cause),
                _ => continue,
            },
            Err(found) => found,
        };
        damage.get_or_insert(found);
    }
}

#[derive(Default)]
struct Tally {
    samples: Counts,
    lost_records: Counts,
    lost_samples: Option<Counts>,
    span: Span,
}

impl Tally {
    #[inline]
    fn add(&mut self, reader: &Reader<'_>) -> Result<(), Cause> {
        let (record, layouts) = (reader.record(), reader.layouts());
        match record.kind() {
            Kind::SAMPLE => {
                self.samples.add(Some(event_of_sample(reader, record)?), 1);
                self.span.include(layouts.real_time(record));
            }
            Kind::LOST => {
                let lost = Lost::parse(record).ok_or(Cause::Invalid("a LOST record"))?;
                let event = layouts
                    .event_with_id(lost.id)
                    .or_else(|| layouts.event_of(record));
                self.lost_records.add(event, lost.count);
            }
            Kind::LOST_SAMPLES if record.misc() & MISC_FILTERED == 0 => {
                let count =
                    value_at(record.body(), 0).ok_or(Cause::Invalid("a LOST_SAMPLES record"))?;
                self.lost_samples
                    .get_or_insert_default()
                    .add(layouts.event_of(record), count);
            }
            _ => {}
        }
        Ok(())
    }

    fn report(self, reader: &Reader<'_>, damage: Option<Damage>) -> Report {
        let lost = self.lost_samples.unwrap_or(self.lost_records);
        let events = reader.header().events.iter().enumerate();
        let events = events.map(|(index, event)| EventReport {
            name: event.name.clone(),
            samples: self.samples.of(index),
            lost: lost.of(index),
        });
        Report {
            format: reader.format(),
            compressed: reader.is_compressed(),
            finished: reader.is_finished(),
            events: events.collect(),
            samples: self.samples.total,
            lost: lost.total,
            first_time: self.span.0.map(|(first, _)| first),
            last_time: self.span.0.map(|(_, last)| last),
            damage,
        }
    }
}

/// A total, and each event's part of it.
#[derive(Default)]
struct Counts {
    total: u64,
    by_event: Vec<u64>,
}

impl Counts {
    #[inline]
    fn add(&mut self, event: Option<usize>, count: u64) {
        self.total = self.total.saturating_add(count);
        if let Some(index) = event {
            if index >= self.by_event.len() {
                self.by_event.resize(index + 1, 0);
            }
            self.by_event[index] = self.by_event[index].saturating_add(count);
        }
    }

    fn of(&self, event: usize) -> u64 {
        self.by_event.get(event).copied().unwrap_or(0)
    }
}
