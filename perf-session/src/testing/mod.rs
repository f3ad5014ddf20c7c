//! What the tests of the stages and of their threads share.

pub(crate) mod disk;
pub(crate) mod gate;
pub(crate) mod kernel;
pub(crate) mod reading;
pub(crate) mod world;
