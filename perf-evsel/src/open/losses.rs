//! The kernel's count of the records that did not fit in a ring.

use perf_data::ReadFormat;

use super::{Descriptor, OpenEvents};
use crate::plan::{Purpose, TRACKER};

/// What was lost since the events were opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Losses {
    /// Samples, for each of [`OpenEvents::events`].
    pub per_event: Vec<u64>,
    /// Other records, such as names and mappings.
    pub side_band: u64,
}

impl OpenEvents {
    /// Reads the lost counts of all descriptors. Linux before 6.0 keeps none.
    pub fn losses(&self) -> Option<Losses> {
        let events = &self.plan.events;
        if !events[TRACKER]
            .event
            .attr
            .read_format()
            .contains(ReadFormat::LOST)
        {
            return None;
        }
        let changes = self.changes();
        let mut lost = changes.lost_earlier.clone();
        self.add_losses(&self.descriptors, &mut lost);
        self.add_losses(&changes.reopened, &mut lost);
        let side_band = std::mem::take(&mut lost[TRACKER]);
        Some(Losses {
            per_event: self.plan.listed().map(|index| lost[index]).collect(),
            side_band,
        })
    }

    /// `lost` is by event of the plan.
    pub(super) fn add_losses(&self, descriptors: &[Descriptor], lost: &mut [u64]) {
        let mut buffer = vec![0; size_of::<u64>() * 3 * (lost.len() + 1)];
        for descriptor in descriptors {
            let planned = &self.plan.events[descriptor.event];
            if planned.purpose != Purpose::Trigger {
                // A pinned event that lost its counter reads as empty.
                lost[descriptor.event] +=
                    read(descriptor, planned.event.attr.read_format(), &mut buffer).unwrap_or(0);
            }
        }
    }
}

/// Every counter that a read gives ends in its id and its lost count.
fn read(descriptor: &Descriptor, format: ReadFormat, buffer: &mut [u8]) -> Option<u64> {
    let len = rustix::io::read(&descriptor.fd, &mut *buffer).ok()?;
    let (words, _) = buffer[..len].as_chunks::<8>();
    let counters = if format.contains(ReadFormat::GROUP) {
        u64::from_ne_bytes(*words.first()?) as usize
    } else {
        1
    };
    let mut last_first = words.rchunks_exact(3).take(counters);
    let own = last_first.find(|counter| u64::from_ne_bytes(counter[1]) == descriptor.id)?;
    Some(u64::from_ne_bytes(own[2]))
}
