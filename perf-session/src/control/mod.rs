//! What steers a recording while it runs.

pub(crate) mod channel;
pub(crate) mod coordinator;
