//! Samples on their way from the thread that reads to a worker.

use super::waits::Waker;
use crate::sink::Wait;
use crate::stacks::Thread;
use perf_data::Reach;
use std::ops::Range;

/// Small enough to stay in the CPU's cache.
const FULL_BYTES: usize = 256 << 10;

/// What a sample says, apart from its stack.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub(super) event: u32,
    pub(super) thread: Thread,
    /// For looking code up.
    pub(super) time: u64,
    pub(super) weight: u64,
    pub(super) stored_time: Option<u64>,
    pub(super) cpu: Option<u32>,
    pub(super) wait: Option<Wait>,
    /// What its chain says.
    pub(super) reach: Reach,
    /// A record's stack counts once, even if it is a sample of several counters.
    pub(super) is_first: bool,
    /// On aarch64, the link register in user space.
    pub(super) link: Option<u64>,
}

pub(super) struct Queued {
    pub(super) facts: Facts,
    pub(super) chain: Range<usize>,
    /// Empty, unless it has a stack copy to unwind.
    pub(super) record: Range<usize>,
    pub(super) waker: Option<Box<Woken>>,
}

/// Who ended a wait, if that is known, and the number of the name of the frame that says so.
pub(super) struct Woken {
    pub(super) by: Option<Waker>,
    pub(super) name: u32,
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) samples: Vec<Queued>,
    /// Addresses and context marks, as in a call chain.
    pub(super) chains: Vec<u64>,
    pub(super) records: Vec<u8>,
}

impl Batch {
    pub(super) fn push(&mut self, facts: Facts, chain: &[u64], record: &[u8]) {
        let starts = (self.chains.len(), self.records.len());
        self.chains.extend_from_slice(chain);
        self.records.extend_from_slice(record);
        self.samples.push(Queued {
            facts,
            chain: starts.0..self.chains.len(),
            record: starts.1..self.records.len(),
            waker: None,
        });
    }

    pub(super) fn is_full(&self) -> bool {
        size_of_val(&self.samples[..]) + size_of_val(&self.chains[..]) + self.records.len()
            >= FULL_BYTES
    }

    pub(super) fn clear(&mut self) {
        self.samples.clear();
        self.chains.clear();
        self.records.clear();
    }
}
