//! What checking and repairing both ask of a sample.

use super::{Cause, Reader};
use crate::SampleType;
use crate::record::Record;

/// The fields that take at least one word each. The two weights share theirs.
const COUNTED_FIELDS: u64 = SampleType::WEIGHT_STRUCT.bits() - 1;

/// The index of a sample's event.
#[inline]
pub(super) fn event_of_sample(reader: &Reader<'_>, sample: Record<'_>) -> Result<usize, Cause> {
    let index = reader.layouts().event_of(sample).ok_or(Cause::UnknownId)?;
    let fields = reader.header().events[index].attr.sample_type();
    if sample.body().len() < 8 * (fields.bits() & COUNTED_FIELDS).count_ones() as usize {
        return Err(Cause::ShortSample);
    }
    Ok(index)
}

/// The earliest and the latest time seen.
#[derive(Clone, Copy, Default)]
pub(super) struct Span(pub(super) Option<(u64, u64)>);

impl Span {
    #[inline]
    pub(super) fn include(&mut self, time: Option<u64>) {
        if let Some(time) = time {
            let (first, last) = self.0.unwrap_or((time, time));
            self.0 = Some((first.min(time), last.max(time)));
        }
    }
}
