//! The primitives that the loom models replace with loom's own.

pub(crate) use std::sync::{Arc, Condvar, Mutex, MutexGuard};
