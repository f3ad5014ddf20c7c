//! What each process of a recording had mapped, and when.

use crate::clock::{Clock, tells_of_code};
use perf_binaries::{LastFiles, Processes};
use perf_data::record::Record;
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
    processes: Processes,
    clock: Clock,
}

impl History {
    /// An empty history for a recording of these events.
    pub fn new(events: &[Event]) -> Self {
        let model = TaskModel::new(events);
        Self {
            layouts: Layouts::new(events),
            clock: Clock::of(&model),
            model,
            records: Vec::new(),
            index: Vec::new(),
            last_files: LastFiles::default(),
            processes: Processes::default(),
        }
    }

    /// It has observed what the history has.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// Takes the recording's next record, of any kind.
    pub fn observe(&mut self, record: Record<'_>) {
        if !tells_of_code(record) {
            return;
        }
        self.clock.observe(record);
        let time = self.clock.time_of(self.layouts.time(record).or(Some(0)));
        if let Some(mapping) = Mapping::parse(record) {
            self.last_files.observe(&mapping, time);
        }
        if self.model.is_timed() {
            self.processes.observe(record, time);
            let start = self.records.len();
            self.records.extend_from_slice(record.bytes());
            self.index.push((time, start..self.records.len()));
        } else {
            self.model.settle(time);
            self.model.observe(record.bytes());
        }
    }

    pub(crate) fn finish(mut self) -> (TaskModel, LastFiles, Processes) {
        self.index.sort_by_key(|(time, _)| *time);
        for (time, place) in self.index {
            self.model.observe(&self.records[place]);
            self.model.settle(time.saturating_add(1));
        }
        (self.model, self.last_files, self.processes)
    }
}
