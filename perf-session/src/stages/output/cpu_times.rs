//! The records that tell a reader of CPU time that a file has no samples for.

use crate::handover::handle::CpuTimes;
use perf_data::{AttrFlags, CpuTime, Encoder, Event, SampleType, Spent};

pub(super) struct CpuTimeRecords {
    encoder: Encoder,
    has_totals: bool,
    lacks_kernel: bool,
    /// What finished files hold.
    recorded: CpuTimes,
}

impl CpuTimeRecords {
    pub(super) fn new(events: &[Event]) -> Self {
        let first = &events[0];
        Self {
            lacks_kernel: events
                .iter()
                .any(|event| event.attr.has(AttrFlags::EXCLUDE_KERNEL)),
            has_totals: events
                .iter()
                .any(|event| event.attr.sample_type().contains(SampleType::READ)),
            encoder: Encoder::new(&first.attr).id(first.ids.first().copied().unwrap_or(0)),
            recorded: CpuTimes::default(),
        }
    }

    /// For a later file of a rotation, whose counters do not start at zero.
    pub(super) fn put_opening_record(&self, out: &mut Vec<u8>) {
        if self.has_totals {
            self.encoder.cpu_time(
                out,
                &CpuTime {
                    spent: Spent::InEarlierFiles,
                    nanoseconds: 0,
                    since: 0,
                },
            );
        }
    }

    /// An upper bound on the length of `closing_records`.
    pub(super) fn closing_len(&self) -> u64 {
        if self.lacks_kernel { 256 } else { 0 }
    }

    /// For what of `total` was spent since the last file.
    pub(super) fn closing_records(&mut self, total: CpuTimes) -> Vec<u8> {
        let mut out = Vec::new();
        for (spent, total, recorded) in [
            (Spent::InUserSpace, total.user, &mut self.recorded.user),
            (Spent::InKernel, total.kernel, &mut self.recorded.kernel),
        ] {
            if self.lacks_kernel && total > *recorded {
                let nanoseconds = (total - std::mem::replace(recorded, total)).as_nanos() as u64;
                self.encoder.cpu_time(
                    &mut out,
                    &CpuTime {
                        spent,
                        nanoseconds,
                        since: 0,
                    },
                );
            }
        }
        out
    }
}
