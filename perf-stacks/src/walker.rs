//! From one sample to its user frames.

use crate::known::KnownSpace;
use crate::quality::StackCounts;
use crate::space::{ProcessSpace, runtime_of};
use perf_data::{Mapping, Reach, StackSample};
use perf_synth::ProcessMaps;
use perf_unwind::{AddressSpace, Arch, End, Registers, Sample, Unwinder};
use std::ops::Range;

/// The rest of a record can take this much from the largest copy.
const SHORTER_TO_FIT: usize = 4096;

/// Unwinds samples on one thread, and counts how each walk ends.
pub struct Walker {
    arch: Option<Arch>,
    unwinder: Unwinder,
    chain: Vec<u64>,
    frames: Vec<u64>,
    reach: Reach,
    uncopied: Option<Range<u64>>,
    counts: StackCounts,
}

impl Walker {
    /// For samples of this architecture. Without one, they keep the kernel's chain.
    pub fn new(arch: Option<Arch>) -> Self {
        Self {
            arch,
            unwinder: Unwinder::new(),
            chain: Vec::new(),
            frames: Vec::new(),
            reach: Reach::Unknown,
            uncopied: None,
            counts: StackCounts::default(),
        }
    }

    /// The user frames of a sample taken at `time`: the program counter, then each return address.
    pub fn user_frames(
        &mut self,
        sample: &StackSample<'_>,
        time: u64,
        space: &mut ProcessSpace<'_>,
    ) -> &[u64] {
        space.time = time;
        let end = self.walk(sample, space);
        self.count(sample, end, (space.maps, time), |last| space.path_at(last));
        &self.frames
    }

    /// The same frames, if `space` knows all the code on the way. Otherwise nothing is counted.
    pub fn known_frames(
        &mut self,
        sample: &StackSample<'_>,
        time: u64,
        space: Option<&mut KnownSpace>,
    ) -> Option<&[u64]> {
        let Some(space) = space else {
            // A kernel thread, or an idle CPU, has no code to know.
            (!sample.has_registers()).then_some(())?;
            self.keep_chain(sample);
            return Some(&self.frames);
        };
        space.begin_walk(time);
        (!space.has_missed).then_some(())?;
        let end = self.walk(sample, space);
        (!space.has_missed).then_some(())?;
        self.counts.from_known_code += u64::from(end.is_some_and(|end| end != End::NoStack));
        self.count(sample, end, (space.maps(), time), |last| {
            space.path_at(last)
        });
        Some(&self.frames)
    }

    fn keep_chain(&mut self, sample: &StackSample<'_>) {
        (self.reach, self.uncopied) = (Reach::Unknown, None);
        self.frames.clear();
        self.frames.extend(sample.user_chain());
    }

    fn walk(&mut self, sample: &StackSample<'_>, space: &mut impl AddressSpace) -> Option<End> {
        let Some(arch) = self.arch.filter(|_| sample.is_64_bit()) else {
            self.keep_chain(sample);
            return None;
        };
        self.chain.clear();
        self.chain.extend(sample.user_chain());
        let (mask, values) = sample.registers();
        let registers = Registers::from_sample(arch, mask, values);
        let (copied, asked) = (sample.stack().len(), sample.asked_len());
        let is_in_user_space = sample.is_in_user_space();
        let sample = Sample::new(registers, sample.stack()).with_frame_pointer_chain(&self.chain);
        let end = self.unwinder.unwind(&sample, space, &mut self.frames);
        let needs_more = match end {
            End::CopyEnded | End::ChainBroken | End::ChainFull => true,
            // In the kernel, a thread has none because of an exec or its exit.
            End::NoStack => is_in_user_space,
            _ => false,
        };
        let is_early = needs_more && copied + SHORTER_TO_FIT < asked;
        let start = registers.stack_pointer().filter(|_| is_early);
        self.uncopied =
            start.map(|it| it.wrapping_add(copied as u64)..it.wrapping_add(asked as u64));
        self.reach = reach_of(end);
        Some(match end {
            End::NoStack => end,
            _ if is_early => End::AbsentPage,
            _ => end,
        })
    }

    fn count<'a>(
        &mut self,
        sample: &StackSample<'_>,
        end: Option<End>,
        (maps, time): (&ProcessMaps, u64),
        path_at: impl FnOnce(u64) -> &'a [u8],
    ) {
        match end {
            None => self.counts.of_32_bit_processes += u64::from(sample.has_registers()),
            Some(End::Root) => self.counts.whole += 1,
            Some(End::NoStack) => {}
            Some(end) => {
                let path = self.frames.last().copied().map(path_at).unwrap_or_default();
                let is_generated = Mapping {
                    path,
                    ..Mapping::default()
                }
                .is_generated_code();
                let runtime = is_generated.then(|| runtime_of(maps, time)).flatten();
                self.counts.count_early_end((end, path.into(), runtime), 1);
            }
        }
    }

    /// That of the last [`user_frames`](Self::user_frames).
    pub fn reach(&self) -> Reach {
        self.reach
    }

    /// The rest of the stack that was to be copied, if the last walk needed it and the kernel stopped early.
    pub fn uncopied(&self) -> Option<Range<u64>> {
        self.uncopied.clone()
    }

    /// Those frames again, with their reach.
    pub fn last(&self) -> (&[u64], Reach) {
        (&self.frames, self.reach)
    }

    /// What a chain of frame pointers lacks on aarch64: the [caller](Unwinder::caller_in_link_register)
    /// of a first frame that has made no frame record.
    pub fn caller_in_link_register(
        &mut self,
        pc: u64,
        link: u64,
        time: u64,
        space: &mut ProcessSpace<'_>,
    ) -> Option<u64> {
        space.time = time;
        self.unwinder.caller_in_link_register(pc, link, space)
    }

    /// The counts since the last call.
    pub fn take_counts(&mut self) -> StackCounts {
        std::mem::take(&mut self.counts)
    }
}

/// The one definition of a whole stack: its walk has ended at the root.
pub fn reach_of(end: End) -> Reach {
    match end {
        End::Root => Reach::Whole,
        End::NoStack => Reach::Unknown,
        _ => Reach::Cut,
    }
}
