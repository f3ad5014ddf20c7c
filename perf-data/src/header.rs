//! What a recording says about itself.

use crate::wire::Put;
use crate::{Attr, Feature, Features, SampleType};

/// One recorded event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// How it was opened.
    pub attr: Attr,
    /// The name that readers show.
    pub name: String,
    /// The id of each of its descriptors.
    pub ids: Vec<u64>,
    /// What a newer perf stored after the fields that [`Attr`] knows.
    pub(crate) attr_tail: Vec<u8>,
}

impl Event {
    /// An event. With several events, each sample must carry one of the `ids`.
    pub fn new(attr: Attr, name: impl Into<String>, ids: Vec<u64>) -> Self {
        let name = name.into();
        Self {
            attr,
            name,
            ids,
            attr_tail: Vec::new(),
        }
    }
}

/// Everything in a recording other than its records.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The events. The first decides the trailer of synthesized records.
    pub events: Vec<Event>,
    /// Facts about the machine and the run.
    pub features: Features,
}

impl Header {
    /// A header. Writers add the features that follow from the events and the format.
    pub fn new(events: Vec<Event>, features: Features) -> Self {
        Self { events, features }
    }

    /// The shortest length that loses nothing, since old readers refuse long attrs.
    pub(crate) fn attr_len(&self) -> usize {
        let needed = |event: &Event| match (event.attr.config3, event.attr.config4) {
            _ if !event.attr_tail.is_empty() => size_of::<Attr>() + event.attr_tail.len(),
            (0, 0) => 128,
            (_, 0) => 136,
            _ => 144,
        };
        self.events.iter().map(needed).max().unwrap_or(128)
    }

    /// The given features and those that follow from the events.
    pub(crate) fn all_features(&self) -> Features {
        let mut features = self.features.clone();
        features.remove(Feature::DIR_FORMAT);
        features.insert(Feature::EVENT_DESC, self.event_descriptions());
        let branches = |event: &Event| event.attr.sample_type().contains(SampleType::BRANCH_STACK);
        if self.events.iter().any(branches) {
            features.insert(Feature::BRANCH_STACK, Vec::new());
        }
        features
    }

    fn event_descriptions(&self) -> Vec<u8> {
        let attr_len = self.attr_len();
        let mut body = Vec::new();
        body.put_count(self.events.len());
        body.put_count(attr_len);
        for event in &self.events {
            put_attr(&mut body, event, attr_len);
            body.put_count(event.ids.len());
            body.put_str(event.name.as_bytes());
            body.put(event.ids.as_slice());
        }
        body
    }
}

pub(crate) fn put_attr(out: &mut Vec<u8>, event: &Event, len: usize) {
    let (mut attr, start) = (event.attr, out.len());
    attr.size = len as u32;
    out.put(&attr);
    out.put(event.attr_tail.as_slice());
    out.resize(start + len, 0);
}
