//! How long the launched command has run.

use std::time::Duration;

use perf_data::ReadFormat;

use super::OpenEvents;
use crate::plan::TRACKER;

impl OpenEvents {
    /// The CPU time, in user space and in the kernel, of the launched command and of all its tasks
    /// that are followed, whether anybody waits for them or not. `None` for other targets.
    pub fn cpu_time(&self) -> Option<Duration> {
        self.plan.records_workload().then_some(())?;
        let format = self.plan.events[TRACKER].event.attr.read_format();
        let place = 1 + usize::from(format.contains(ReadFormat::TOTAL_TIME_ENABLED));
        // The tracker runs whenever one of its tasks does.
        let trackers = self.descriptors.iter().filter(|it| it.event == TRACKER);
        trackers
            .map(|tracker| {
                let mut words = [[0; 8]; 5];
                rustix::io::read(&tracker.fd, words.as_flattened_mut()).ok()?;
                Some(Duration::from_nanos(u64::from_ne_bytes(words[place])))
            })
            .sum()
    }
}
