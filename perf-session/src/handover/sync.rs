//! The locks of the hand-off. The loom models compile that code against their own.

pub(crate) use std::sync::{Arc, Condvar, Mutex, MutexGuard};
