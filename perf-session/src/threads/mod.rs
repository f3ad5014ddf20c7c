//! What gives the stages their threads, and joins them.

pub(crate) mod pipeline;
pub(crate) mod relay;
pub(crate) mod shared;
