//! A process's code, as the unwinder asks for it.

use crate::library::Library;
use perf_binaries::Identity;
use perf_synth::ProcessMaps;
use perf_unwind::{AddressSpace, Binary, Code};
use std::ops::Range;
use std::sync::Arc;

/// How many regions are at hand. A stack passes through few, but a JIT can have thousands.
const MOST_RECENT: usize = 32;

struct Region {
    addresses: Range<u64>,
    times: Range<u64>,
    file_offset: u64,
    is_file: bool,
    binary: Option<Arc<Binary>>,
}

/// One process's code, for a batch of its samples.
pub struct ProcessSpace<'a> {
    maps: &'a ProcessMaps,
    library: &'a Library,
    /// The time of the sample that is being unwound.
    pub(crate) time: u64,
    /// The last one used is first.
    recent: Vec<Region>,
}

impl<'a> ProcessSpace<'a> {
    /// `time` is the one to go by until a walk gives its own.
    pub fn new(maps: &'a ProcessMaps, library: &'a Library, time: u64) -> Self {
        Self {
            maps,
            library,
            time,
            recent: Vec::new(),
        }
    }

    pub(crate) fn path_at(&self, address: u64) -> &'a [u8] {
        self.maps
            .at(address, self.time)
            .map_or(&[], |mapping| mapping.path)
    }

    fn look_up(&self, address: u64) -> Option<Region> {
        let (mapping, times) = self
            .maps
            .lasting_at(address, self.time)
            .filter(|(mapping, _)| !mapping.data)?;
        let identity = self.library.identify(&mapping, times.start);
        Some(Region {
            addresses: mapping.start..mapping.start.saturating_add(mapping.len),
            binary: match identity {
                Identity::Binary(id) => self.library.binary(id, &mapping),
                Identity::Unproven | Identity::Generated => None,
            },
            times,
            file_offset: mapping.pgoff,
            is_file: identity != Identity::Generated,
        })
    }
}

impl AddressSpace for ProcessSpace<'_> {
    fn code_at(&mut self, address: u64) -> Code<'_> {
        let holds_it = |region: &Region| {
            region.addresses.contains(&address) && region.times.contains(&self.time)
        };
        match self.recent.iter().position(holds_it) {
            Some(0) => {}
            Some(index) => self.recent[..=index].rotate_right(1),
            None => {
                let Some(region) = self.look_up(address) else {
                    return Code::Nothing;
                };
                self.recent.truncate(MOST_RECENT - 1);
                self.recent.insert(0, region);
            }
        }
        let region = &self.recent[0];
        match &region.binary {
            Some(binary) => Code::Binary(
                binary,
                region
                    .file_offset
                    .wrapping_add(address - region.addresses.start),
            ),
            None if region.is_file => Code::Unreadable,
            None => Code::Generated,
        }
    }
}
