//! The atomics of the ring code. The loom models compile that code against their own.

pub(crate) use std::sync::atomic::{AtomicU64, Ordering, fence};
