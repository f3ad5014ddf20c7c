//! What the recorder asks of its own process and machine.

pub(crate) mod affinity;
pub(crate) mod clone3;
pub(crate) mod panics;
pub(crate) mod stack_pages;
pub(crate) mod wall_clock;
