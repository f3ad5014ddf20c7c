//! Closes tracepoints without waiting for them.
//!
//! Closing a tracepoint's last descriptor waits for every CPU to leave its handler, about 50 ms,
//! under a lock that keeps threads from sharing the wait. Exiting waits in the same way. But the
//! files that are registered with an io_uring are released by a kernel worker, after it is closed.

use std::collections::HashMap;
use std::os::fd::AsRawFd;

use io_uring::IoUring;

use super::OpenEvents;
use crate::sys;

impl Drop for OpenEvents {
    fn drop(&mut self) {
        let Some(tracefs) = &self.plan.tracefs else {
            return;
        };
        // The user may well delete a probe next, which fails while it is open.
        let probes = tracefs.probes();
        let mut one_of_each = HashMap::new();
        for descriptor in &self.descriptors {
            let tracepoint = self.plan.events[descriptor.event].event.tracepoint.as_ref();
            if let Some(tracepoint) = tracepoint.filter(|&tracepoint| !probes.contains(tracepoint))
            {
                one_of_each.insert(tracepoint, &descriptor.fd);
            }
        }
        let switched_off = one_of_each
            .into_values()
            .filter(|fd| sys::set_enabled(fd, false).is_ok());
        let last: Vec<_> = switched_off.map(|fd| fd.as_raw_fd()).collect();
        // Without io_uring, closing is only slower.
        let keeper =
            IoUring::new(1).and_then(|ring| ring.submitter().register_files(&last).map(|()| ring));
        self.descriptors.clear();
        drop(keeper);
    }
}
