//! Finding a few fields in a record without parsing all of it.

use rustc_hash::FxHashMap;

use crate::call_chain::{CallChain, ChainLayout};
use crate::record::{HEADER_LEN, Kind, Record};
use crate::stack::StackLayout;
use crate::wire::value_at;
use crate::{Attr, AttrFlags, Event, SampleType as S, StackSample, UserStack};

/// Where each event's records keep their fields.
///
/// No method panics, whatever the bytes. None looks up an id when all events agree on the answer.
#[derive(Clone, Debug)]
pub struct Layouts {
    event_count: usize,
    events_by_id: FxHashMap<u64, usize>,
    /// The format demands that all events agree on this.
    id: Place,
    pid: PerEvent<Place>,
    time: PerEvent<Place>,
    cpu: PerEvent<Place>,
    chain: PerEvent<ChainLayout>,
    stack: PerEvent<Option<StackLayout>>,
    copies_stacks: bool,
}

#[derive(Clone, Debug)]
enum PerEvent<T> {
    Same(T),
    Each(Box<[T]>),
}

impl<T: Copy + Default + PartialEq> PerEvent<T> {
    fn new(events: &[Event], of: impl Fn(&Attr) -> T) -> Self {
        let each: Box<[T]> = events.iter().map(|event| of(&event.attr)).collect();
        let first = each.first().copied().unwrap_or_default();
        if each.iter().all(|other| *other == first) {
            Self::Same(first)
        } else {
            Self::Each(each)
        }
    }
}

/// Where one field is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Place {
    /// From the start of a sample.
    sample: Option<u8>,
    /// Back from the end of any other record.
    trailer: Option<u8>,
}

impl Place {
    /// The place of `field`, given what precedes it in samples and follows it in trailers.
    fn new(attr: &Attr, field: S, before: S, after: S) -> Self {
        let present = attr.sample_type().contains(field);
        let len = |fields: S| 8 * (attr.sample_type() & fields).bits().count_ones() as u8;
        Self {
            sample: present.then(|| HEADER_LEN as u8 + len(before)),
            trailer: (present && attr.has(AttrFlags::SAMPLE_ID_ALL)).then(|| 8 + len(after)),
        }
    }

    fn of_id(attr: &Attr) -> Self {
        if attr.sample_type().contains(S::IDENTIFIER) {
            Self::new(attr, S::IDENTIFIER, S::empty(), S::empty())
        } else {
            Self::new(
                attr,
                S::ID,
                S::IP | S::TID | S::TIME | S::ADDR,
                S::STREAM_ID | S::CPU,
            )
        }
    }

    fn of_pid(attr: &Attr) -> Self {
        let after = S::TIME | S::ID | S::STREAM_ID | S::CPU | S::IDENTIFIER;
        Self::new(attr, S::TID, S::IDENTIFIER | S::IP, after)
    }

    fn of_time(attr: &Attr) -> Self {
        let after = S::ID | S::STREAM_ID | S::CPU | S::IDENTIFIER;
        Self::new(attr, S::TIME, S::IDENTIFIER | S::IP | S::TID, after)
    }

    fn of_cpu(attr: &Attr) -> Self {
        let before = S::IDENTIFIER | S::IP | S::TID | S::TIME | S::ADDR | S::ID | S::STREAM_ID;
        Self::new(attr, S::CPU, before, S::IDENTIFIER)
    }

    #[inline]
    fn read<T: zerocopy::FromBytes>(self, record: Record<'_>) -> Option<T> {
        if record.kind() == Kind::SAMPLE {
            value_at(record.bytes(), self.sample?.into())
        } else if from_kernel(record) {
            let body = record.body();
            value_at(body, body.len().checked_sub(self.trailer?.into())?)
        } else {
            None
        }
    }
}

#[inline]
fn from_kernel(record: Record<'_>) -> bool {
    record.kind() < Kind::HEADER_ATTR
}

impl Layouts {
    /// Times from here on only keep a record last in its file. See [`real_time`](Self::real_time).
    pub const FIRST_MADE_UP_TIME: u64 = u64::MAX << 32;

    /// The layouts of these events.
    pub fn new(events: &[Event]) -> Self {
        let owners = events.iter().enumerate();
        let ids = owners.flat_map(|(index, event)| event.ids.iter().map(move |&id| (id, index)));
        Self {
            event_count: events.len(),
            events_by_id: ids.collect(),
            id: events
                .first()
                .map(|event| Place::of_id(&event.attr))
                .unwrap_or_default(),
            pid: PerEvent::new(events, Place::of_pid),
            time: PerEvent::new(events, Place::of_time),
            cpu: PerEvent::new(events, Place::of_cpu),
            chain: PerEvent::new(events, ChainLayout::new),
            stack: PerEvent::new(events, StackLayout::new),
            copies_stacks: events
                .iter()
                .any(|event| StackLayout::new(&event.attr).is_some()),
        }
    }

    /// The index of the event that wrote a record. Id 0 means the first event, as does a
    /// missing trailer. Unknown ids and the recorder's own record types have none.
    #[inline]
    pub fn event_of(&self, record: Record<'_>) -> Option<usize> {
        if !from_kernel(record) || self.event_count == 0 {
            return None;
        }
        if self.event_count == 1 || (record.kind() != Kind::SAMPLE && self.id.trailer.is_none()) {
            return Some(0);
        }
        self.event_with_id(self.id.read(record)?)
    }

    /// The index of the event that owns a descriptor's id. Id 0 means the first event.
    #[inline]
    pub fn event_with_id(&self, id: u64) -> Option<usize> {
        let first = || (id == 0 && self.event_count > 0).then_some(0);
        self.events_by_id.get(&id).copied().or_else(first)
    }

    /// Gives each of the whole records in `bytes` the id that `replace` has for its own, if it has one.
    /// The ids among a sample's counter values stay.
    pub fn replace_ids(&self, mut bytes: &mut [u8], replace: impl Fn(u64) -> Option<u64>) {
        while let Some(record) = Record::first(bytes) {
            let len = record.bytes().len();
            let in_trailer = self
                .id
                .trailer
                .and_then(|back| record.body().len().checked_sub(back.into()))
                .map(|at| HEADER_LEN + at);
            let places = match record.kind() {
                Kind::SAMPLE => [self.id.sample.map(usize::from), None],
                Kind::LOST => [in_trailer, Some(HEADER_LEN)],
                Kind::THROTTLE | Kind::UNTHROTTLE => [in_trailer, Some(HEADER_LEN + 8)],
                _ => [in_trailer.filter(|_| from_kernel(record)), None],
            };
            let (own, rest) = bytes.split_at_mut(len);
            for at in places.into_iter().flatten() {
                if let Some(id) = value_at(own, at).and_then(&replace) {
                    own[at..at + 8].copy_from_slice(&id.to_ne_bytes());
                }
            }
            bytes = rest;
        }
    }

    /// The process and the time of each leading sample that has the same length as the first. This is
    /// the quick way through a run of samples, and is empty unless all events have both in one place.
    #[inline]
    pub fn like_samples<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = (u32, u64)> + 'a {
        let places = match (&self.pid, &self.time) {
            (PerEvent::Same(pid), PerEvent::Same(time)) => pid.sample.zip(time.sample),
            _ => None,
        };
        let (pid_at, time_at) = places.unwrap_or_default();
        let first = Record::first(bytes).filter(|_| places.is_some());
        let (bytes, len) = first.map_or((&[][..], HEADER_LEN), |it| (bytes, it.bytes().len()));
        // With a fixed stride, the processor need not wait for one header to find the next.
        bytes.chunks_exact(len).map_while(move |record| {
            let is_alike = value_at(record, 0) == Some(Kind::SAMPLE.0)
                && value_at(record, 6) == Some(len as u16);
            value_at(record, pid_at.into())
                .zip(value_at(record, time_at.into()))
                .filter(|_| is_alike)
        })
    }

    /// The process in a sample or a trailer.
    #[inline]
    pub fn pid(&self, record: Record<'_>) -> Option<u32> {
        self.pick(&self.pid, record)?.read(record)
    }

    /// The process and the thread in a sample or a trailer.
    #[inline]
    pub fn thread(&self, record: Record<'_>) -> Option<(u32, u32)> {
        self.pick(&self.pid, record)?
            .read::<[u32; 2]>(record)
            .map(Into::into)
    }

    /// The CPU in a sample or a trailer.
    #[inline]
    pub fn cpu(&self, record: Record<'_>) -> Option<u32> {
        self.pick(&self.cpu, record)?.read(record)
    }

    /// The time in a sample or a trailer.
    #[inline]
    pub fn time(&self, record: Record<'_>) -> Option<u64> {
        self.pick(&self.time, record)?.read(record)
    }

    /// The [`time`](Self::time), unless it is made up to sort the record first or last, as stock
    /// perf does with its sums of short waits.
    #[inline]
    pub fn real_time(&self, record: Record<'_>) -> Option<u64> {
        self.time(record)
            .filter(|time| (1..Self::FIRST_MADE_UP_TIME).contains(time))
    }

    /// The call chain in a sample, if it has one.
    #[inline]
    pub fn call_chain<'a>(&self, record: Record<'a>) -> Option<CallChain<'a>> {
        (record.kind() == Kind::SAMPLE).then_some(())?;
        self.pick(&self.chain, record)?.split(record.body())?.0
    }

    /// Whether any event copies the user stack.
    #[inline]
    pub fn copies_stacks(&self) -> bool {
        self.copies_stacks
    }

    /// The copy of the user stack in a sample, if it has one.
    #[inline]
    pub fn user_stack(&self, record: Record<'_>) -> Option<UserStack> {
        if record.kind() != Kind::SAMPLE {
            return None;
        }
        self.pick(&self.stack, record)?.as_ref()?.find(record)
    }

    /// Whether the record is a sample of an event that copies the user stack. The copy may be empty.
    pub fn has_place_for_stack(&self, record: Record<'_>) -> bool {
        record.kind() == Kind::SAMPLE && self.pick(&self.stack, record).is_some_and(Option::is_some)
    }

    /// The parts of such a sample, if it has a call chain too and is whole.
    pub fn stack_sample<'a>(&self, record: Record<'a>) -> Option<StackSample<'a>> {
        (record.kind() == Kind::SAMPLE).then_some(())?;
        self.pick(&self.stack, record)?.as_ref()?.take_apart(record)
    }

    #[inline]
    fn pick<'a, T>(&self, values: &'a PerEvent<T>, record: Record<'_>) -> Option<&'a T> {
        match values {
            PerEvent::Same(value) => Some(value),
            PerEvent::Each(values) => values.get(self.event_of(record)?),
        }
    }
}
