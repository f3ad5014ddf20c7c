//! What the stages and the threads hand one another.

pub(crate) mod backlog;
pub(crate) mod buffer;
pub(crate) mod causes;
pub(crate) mod chunk;
pub(crate) mod command;
pub(crate) mod context;
pub(crate) mod delivery;
pub(crate) mod handle;
pub(crate) mod handoff;
pub(crate) mod item;
pub(crate) mod message;
pub(crate) mod orders;
pub(crate) mod requests;
pub(crate) mod ring;
pub(crate) mod sync;
pub(crate) mod time;
