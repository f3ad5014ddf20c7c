//! Puts replayed records in order of time, which readers sort fastest.

use std::ops::Range;

use perf_data::Encoder;

/// Orders the records of one image that bear the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Process,
    Exec,
    Thread,
    Fact,
    Exit,
}

pub(super) struct Script {
    encoder: Encoder,
    timed: bool,
    section: usize,
    bytes: Vec<u8>,
    index: Vec<((u64, usize, Step), Range<usize>)>,
}

impl Script {
    pub(super) fn new(encoder: Encoder, timed: bool) -> Self {
        Self {
            encoder,
            timed,
            section: 0,
            bytes: Vec::new(),
            index: Vec::new(),
        }
    }

    /// What follows comes after all earlier records of the same time, whatever its step.
    pub(super) fn next_section(&mut self) {
        self.section += 1;
    }

    pub(super) fn add(&mut self, time: u64, step: Step, write: impl FnOnce(Encoder, &mut Vec<u8>)) {
        // Without times, an EXIT would take effect before the task's samples are read.
        if step == Step::Exit && !self.timed {
            return;
        }
        let start = self.bytes.len();
        write(self.encoder.at(time), &mut self.bytes);
        self.index
            .push(((time, self.section, step), start..self.bytes.len()));
    }

    /// Adds a record that bears its time already.
    pub(super) fn copy(&mut self, time: u64, record: &[u8]) {
        self.add(time, Step::Fact, |_, out| out.extend_from_slice(record));
    }

    pub(super) fn finish(mut self, out: &mut Vec<u8>) {
        self.index.sort_by_key(|(order, _)| *order);
        out.reserve(self.bytes.len());
        for (_, place) in self.index {
            out.extend_from_slice(&self.bytes[place]);
        }
    }
}
