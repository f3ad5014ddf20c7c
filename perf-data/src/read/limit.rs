//! The limits that the module's documentation states.

use super::Cause;

#[derive(Clone, Copy)]
pub(super) struct Limit(&'static str, u64);

impl Limit {
    pub(super) const EVENTS: Self = Self("events", 1 << 16);
    /// Each costs a pass over all ids.
    pub(super) const LATE_EVENTS: Self = Self("events after the first record", 256);
    pub(super) const IDS: Self = Self("event ids", 1 << 22);
    pub(super) const FEATURE_BYTES: Self = Self("bytes of features", 64 << 20);
    pub(super) const TRACE_BYTES: Self = Self("bytes of hardware trace in one piece", 256 << 20);
    pub(super) const FILES: Self = Self("files in the directory", 1 << 16);

    pub(super) fn admit(self, count: u64) -> Result<(), Cause> {
        let Self(what, limit) = self;
        if count > limit {
            return Err(Cause::OverLimit { what, limit });
        }
        Ok(())
    }
}
