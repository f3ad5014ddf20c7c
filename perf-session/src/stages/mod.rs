//! The five stages and their helpers. None starts a thread.

pub(crate) mod lane;
pub(crate) mod off_cpu;
pub(crate) mod output;
pub(crate) mod sequencer;
pub(crate) mod task_tracker;
pub(crate) mod unwinding;
pub(crate) mod worker;
pub(crate) mod writer;
