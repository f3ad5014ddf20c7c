//! What the sequencer hands to the output, in the order in which it is to be written.

use crate::handover::backlog::Dropped;
use crate::handover::chunk::Chunk;
use crate::handover::delivery::RingScan;
use crate::handover::time::{Moment, Watermark};

/// Each delivery becomes its names, its chunks and then its progress. Only names ever overtake.
pub(crate) enum Item {
    Names(Names),
    Chunk(Chunk),
    Progress(Progress),
    /// Nothing more will come.
    End,
}

#[derive(Default)]
pub(crate) struct Names {
    pub(crate) records: Vec<u8>,
    pub(crate) stream: usize,
    pub(crate) sealed: Moment,
    /// What their lane had no room for.
    pub(crate) dropped: Dropped,
    /// Whether they came together with samples.
    pub(crate) precede_samples: bool,
    /// How far the names of all lanes are complete, with these.
    pub(crate) until: Watermark,
}

#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) sealed: Moment,
    /// How far all records of all lanes have been handed on.
    pub(crate) until: Watermark,
    /// The chunks that were taken back or given up.
    pub(crate) dropped: Dropped,
    /// The pool is empty, and no other work is left that would free a batch.
    pub(crate) starved: bool,
    /// The lane is in its last pass, and so waits for a batch if it needs one.
    pub(crate) is_last_pass: bool,
    /// All lanes' parts of a snapshot have been handed on.
    pub(crate) ends_snapshot: bool,
    /// Of all lanes' rings.
    pub(crate) scan: Option<RingScan>,
}
