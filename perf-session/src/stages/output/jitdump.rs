//! Notices a JIT's dump whose times cannot be matched with those of the samples.

use crate::handover::requests::Requests;
use perf_binaries::{is_jitdump, open_mapped};
use perf_data::record::records;
use perf_data::{AttrFlags, Escaped, Event, Mapping, SampleType};
use perf_synth::Machine;
use std::os::unix::fs::FileExt;

const MAGIC: u32 = 0x4A69_5444;
const HEADER_LEN: usize = 40;
/// Among the header's flags: its times are the processor's own counter, not `CLOCK_MONOTONIC`.
const COUNTER_TIMES: u64 = 1;

/// It looks at the first dump only, so that the output reads one file at most.
pub(super) struct JitdumpWatch {
    machine: Machine,
    is_done: bool,
    has_times: bool,
    clock: Option<i32>,
}

impl JitdumpWatch {
    pub(super) fn new(events: &[Event], machine: Machine) -> Self {
        let attr = events.first().map(|event| &event.attr);
        Self {
            machine,
            is_done: false,
            has_times: attr.is_some_and(|attr| attr.sample_type().contains(SampleType::TIME)),
            clock: attr
                .filter(|attr| attr.has(AttrFlags::USE_CLOCKID))
                .map(|attr| attr.clockid),
        }
    }

    /// Warns if `side_band` maps the first dump, and that is on another clock.
    pub(super) fn observe(&mut self, side_band: &[u8], requests: &mut Requests) {
        if let Some(warning) = self.warning_for(side_band) {
            requests.warn(warning);
        }
    }

    fn warning_for(&mut self, side_band: &[u8]) -> Option<String> {
        let mut mappings = records(side_band)
            .take_while(|_| !self.is_done)
            .filter_map(Mapping::parse);
        let dump = mappings.find(is_jitdump)?;
        self.is_done = true;
        let cure = match (self.flags_of(&dump)? & COUNTER_TIMES != 0, self.clock) {
            _ if !self.has_times => "use -k 1, and leave out --no-timestamp",
            (false, Some(libc::CLOCK_MONOTONIC)) | (true, None) => return None,
            (false, _) => "use -k 1",
            (true, Some(_)) => "leave out -k",
        };
        Some(format!(
            "the times in {} are on another clock than the samples', so an address that is used again gets the last name, and perf inject finds none; {cure}",
            Escaped::new(dump.path)
        ))
    }

    fn flags_of(&self, dump: &Mapping<'_>) -> Option<u64> {
        let file = open_mapped(self.machine.proc().root(), dump)?;
        let mut header = [0; HEADER_LEN];
        // A JIT may map its dump before the header has left its own buffer.
        if file.read_exact_at(&mut header, 0).is_err() {
            return Some(0);
        }
        let flags = u64::from_ne_bytes(*header.last_chunk()?);
        header.starts_with(&MAGIC.to_ne_bytes()).then_some(flags)
    }
}
