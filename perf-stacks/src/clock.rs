//! The time of a record, also where records have none.

use perf_data::Mapping;
use perf_data::record::{Kind, Record};
use perf_synth::TaskModel;

/// Later than all that happened, and still inside a span that has no end.
const LATEST: u64 = u64::MAX - 1;

/// Says at which time to look a record's task and code up. Without times, the order in the
/// recording is all there is, so it counts the records that change either.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    changes: Option<u64>,
}

impl Clock {
    pub(crate) fn of(model: &TaskModel) -> Self {
        Self {
            changes: (!model.is_timed()).then_some(0),
        }
    }

    /// Takes the recording's next record, of any kind.
    #[inline]
    pub fn observe(&mut self, record: Record<'_>) {
        if let Some(changes) = &mut self.changes {
            *changes += u64::from(tells_of_code(record));
        }
    }

    /// For the last record observed, given the time that it has stored.
    #[inline]
    pub fn time_of(self, stored: Option<u64>) -> u64 {
        self.changes.or(stored).unwrap_or(LATEST).min(LATEST)
    }
}

pub(crate) fn tells_of_code(record: Record<'_>) -> bool {
    matches!(record.kind(), Kind::FORK | Kind::EXIT | Kind::COMM)
        || Mapping::parse(record).is_some_and(|mapping| !mapping.data && !mapping.kernel)
}
