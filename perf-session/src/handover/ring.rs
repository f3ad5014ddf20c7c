//! A ring, wherever it comes from.

use perf_evsel::Role;
use perf_mmap::RingReader;
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub(crate) struct Ring {
    pub(crate) reader: Box<dyn RingReader>,
    pub(crate) role: Role,
    pub(crate) bytes: usize,
    pub(crate) cpu: Option<u32>,
    /// Any of these becomes readable at the ring's wake-up mark, until it hangs up.
    pub(crate) descriptors: Vec<Arc<OwnedFd>>,
}
