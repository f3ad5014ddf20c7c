//! An event that the kernel would not open.

use std::io;

/// The kernel's answer to one `perf_event_open`.
pub(super) struct Refusal {
    pub(super) event: usize,
    pub(super) tid: Option<u32>,
    pub(super) cpu: Option<u32>,
    pub(super) cause: io::Error,
}

impl Refusal {
    pub(super) fn errno(&self) -> i32 {
        self.cause.raw_os_error().unwrap_or(0)
    }
}
