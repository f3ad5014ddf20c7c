//! Writes the mappings that a family of processes shares once, for FORK records to copy.

use std::collections::HashMap;
use std::path::Path;

use super::image::{Image, Serial};
use super::replay::{Script, Step};
use super::space::{Region, Space};

/// Until a family has had this many mappings in a file, each member gets its own.
const WORTH_SHARING: usize = 1024;

/// Fewer mappings than this take less room than the records that begin a process again.
const WORTH_A_COPY: usize = 4;

/// Up to this many regions of JIT code are written for each process, even if it has no symbols yet.
const FEW_JIT_REGIONS: usize = 256;

/// Lenders have ids from here on, for as many again. The kernel's end at 2^22.
const FIRST_LENDER: u32 = 1 << 29;

/// A made-up process that only holds mappings. A real one would not do: it changes and ends, and may
/// be born after those that should copy from it.
#[derive(Debug)]
struct Lender {
    pid: u32,
    /// It only grows, since a reader may apply an addition before copies that were written earlier.
    space: Space,
    /// How many inherited regions had to be written because it has others in their place.
    misses: usize,
}

#[derive(Debug, Default)]
struct Family {
    written: usize,
    lender: Option<Lender>,
}

#[derive(Debug, Default)]
pub(super) struct Sharing {
    families: HashMap<Serial, Family>,
    /// It goes on counting, because the snapshots of one file share their ids.
    lenders: u32,
}

/// The times for one image's mappings.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// A copy gets the threads and names of this moment.
    pub(super) moment: u64,
    /// Regions that have ended by then are left out.
    pub(super) horizon: u64,
    /// The earliest that the image's records may bear.
    pub(super) stamp: u64,
    /// The earliest that any record may bear.
    pub(super) floor: u64,
}

impl Sharing {
    pub(super) fn start_over(&mut self) {
        self.families.clear();
    }

    /// Adds the mappings of `image`. With `may_copy`, it may be begun again for that.
    pub(super) fn write(
        &mut self,
        image: &Image,
        timing: Timing,
        may_copy: bool,
        script: &mut Script,
    ) {
        let family = self.families.entry(image.family).or_default();
        let copies =
            may_copy && family.written >= WORTH_SHARING && image.space.len() >= WORTH_A_COPY;
        family.written += image.space.len();
        script.next_section();
        let own = if copies {
            family
                .lender
                .take_if(|lender| lender.misses > image.space.len());
            let lender = family.lender.get_or_insert_with(|| {
                self.lenders = (self.lenders + 1) % FIRST_LENDER;
                Lender::new(FIRST_LENDER + self.lenders, image, timing.floor, script)
            });
            let own = lender.take_in(image, timing, script);
            script.next_section();
            image.replay_as_copy(lender.pid, timing.moment, timing.stamp, script);
            own
        } else {
            image.space.regions().collect()
        };
        for region in image.past_regions(timing.horizon).chain(own) {
            image.replay_region(region, timing.stamp, script);
        }
    }
}

impl Lender {
    /// One with all that `image` inherited.
    fn new(pid: u32, image: &Image, time: u64, script: &mut Script) -> Self {
        let mut lender = Self {
            pid,
            space: image.space.clone(),
            misses: 0,
        };
        for region in image.space.regions() {
            if region.since <= image.began {
                lender.announce(region, time, script);
            } else {
                lender.space.remove(region.start());
            }
        }
        lender
    }

    fn announce(&self, region: &Region, time: u64, script: &mut Script) {
        script.add(time, Step::Fact, |to, out| {
            to.mmap(out, &region.mapping(self.pid))
        });
    }

    /// Adds what `image` inherited where there is room, and returns what a copy would still lack.
    fn take_in<'a>(
        &mut self,
        image: &'a Image,
        timing: Timing,
        script: &mut Script,
    ) -> Vec<&'a Region> {
        let mut own = image.space.without(&self.space);
        own.retain(|region| {
            if region.since > image.began {
                return true;
            }
            let is_taken = self.space.overlapping(region).next().is_some();
            if is_taken {
                self.misses += 1;
            } else {
                self.announce(region, timing.floor, script);
                self.space.place((*region).clone());
            }
            is_taken
        });
        // A region that came back after another had its place must be told again.
        for past in image.past_regions(timing.horizon) {
            let back = image.space.overlapping(past);
            own.extend(back.filter(|region| self.space.has(region)));
        }
        if needs_own_jit_code(image) {
            own.extend(image.space.regions().filter(|region| region.is_jit()));
        }
        own.sort_by_key(|region| region.start());
        own.dedup_by_key(|region| region.start());
        own
    }
}

/// Readers look for a JIT's symbols under the pid that the code was announced with.
fn needs_own_jit_code(image: &Image) -> bool {
    let pid = image.pid;
    match image.space.jit_len() {
        0 => false,
        1..=FEW_JIT_REGIONS => true,
        _ => Path::new(&format!("/tmp/perf-{pid}.map")).exists(),
    }
}
