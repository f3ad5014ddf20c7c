//! What each process of a recording had mapped, and when.

use crate::origin::LastFiles;
use perf_data::record::{Kind, Record};
use perf_data::{Event, Layouts, Mapping};
use perf_synth::TaskModel;
use std::ops::Range;

/// The tasks and the code of a recording, collected in a first reading of it.
pub struct History {
    layouts: Layouts,
    model: TaskModel,
    /// They wait to be sorted, since each file of a directory starts again at the beginning of time.
    records: Vec<u8>,
    index: Vec<(u64, Range<usize>)>,
    last_files: LastFiles,
}

impl History {
    /// An empty history for a recording of these events.
    pub fn new(events: &[Event]) -> Self {
        Self {
            layouts: Layouts::new(events),
            model: TaskModel::new(events),
            records: Vec::new(),
            index: Vec::new(),
            last_files: LastFiles::default(),
        }
    }

    /// Takes the recording's next record, of any kind.
    pub fn observe(&mut self, record: Record<'_>) {
        if !tells_of_code(record) {
            return;
        }
        let time = self.layouts.time(record).unwrap_or(0);
        if let Some(mapping) = Mapping::parse(record) {
            let last = self.last_files.entry(mapping.path.into()).or_default();
            if time >= last.0 {
                *last = (time, mapping.file);
            }
        }
        if self.model.is_timed() {
            let start = self.records.len();
            self.records.extend_from_slice(record.bytes());
            self.index.push((time, start..self.records.len()));
        }
    }

    /// Without times the model is empty, and has to follow the second reading.
    pub(crate) fn finish(mut self) -> (TaskModel, LastFiles) {
        self.index.sort_by_key(|(time, _)| *time);
        for (time, place) in self.index {
            self.model.observe(&self.records[place]);
            self.model.settle(time.saturating_add(1));
        }
        (self.model, self.last_files)
    }
}

pub(crate) fn tells_of_code(record: Record<'_>) -> bool {
    matches!(record.kind(), Kind::FORK | Kind::EXIT | Kind::COMM)
        || Mapping::parse(record).is_some_and(|mapping| !mapping.data && !mapping.kernel)
}
