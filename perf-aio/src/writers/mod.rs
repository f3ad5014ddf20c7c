//! The built-in writers.

pub(crate) mod plain;
pub(crate) mod sticky;
