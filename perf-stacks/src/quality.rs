//! How good the unwound stacks are.

use perf_binaries::Runtime;
use perf_unwind::End;
use rustc_hash::FxHashMap;

/// Beyond this many pairs of reason and binary, further ones are counted under no binary.
const MOST_PLACES: usize = 1024;

/// The outcome of unwinding many samples.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackQuality {
    /// The samples that had a user stack to unwind.
    pub stacks: u64,
    /// How many of those reach their thread's outermost frame.
    pub whole: u64,
    /// The samples that were unwound from [known code](crate::KnownCode).
    pub from_known_code: u64,
    /// The samples of 32-bit processes, which keep the kernel's chain of frame pointers.
    pub of_32_bit_processes: u64,
    /// Why the others end early, the commonest first.
    pub early_ends: Vec<EarlyEnd>,
}

/// Stacks that end for one reason in one binary.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EarlyEnd {
    /// The reason.
    pub end: End,
    /// The mapping of their last frame: a path, or `//anon` for generated code.
    pub path: Vec<u8>,
    /// The runtime of their process, if that frame is in generated code.
    pub runtime: Option<Runtime>,
    /// How many there are.
    pub stacks: u64,
}

/// The counts while they grow.
#[derive(Debug, Default)]
pub struct StackCounts {
    pub(crate) whole: u64,
    pub(crate) from_known_code: u64,
    pub(crate) of_32_bit_processes: u64,
    early_ends: FxHashMap<(End, Vec<u8>, Option<Runtime>), u64>,
}

impl StackCounts {
    pub(crate) fn count_early_end(
        &mut self,
        mut key: (End, Vec<u8>, Option<Runtime>),
        stacks: u64,
    ) {
        if self.early_ends.len() >= MOST_PLACES && !self.early_ends.contains_key(&key) {
            key.1.clear();
        }
        *self.early_ends.entry(key).or_default() += stacks;
    }

    /// Adds those of another thread.
    pub fn add(&mut self, other: Self) {
        self.whole += other.whole;
        self.from_known_code += other.from_known_code;
        self.of_32_bit_processes += other.of_32_bit_processes;
        for (key, stacks) in other.early_ends {
            self.count_early_end(key, stacks);
        }
    }

    /// The outcome.
    pub fn into_quality(self) -> StackQuality {
        let early_ends = self.early_ends.into_iter();
        let mut early_ends: Vec<_> = early_ends
            .map(|((end, path, runtime), stacks)| EarlyEnd {
                end,
                path,
                runtime,
                stacks,
            })
            .collect();
        early_ends.sort_by(|a, b| (b.stacks, &a.path, a.end).cmp(&(a.stacks, &b.path, b.end)));
        StackQuality {
            stacks: self.whole + early_ends.iter().map(|early| early.stacks).sum::<u64>(),
            whole: self.whole,
            from_known_code: self.from_known_code,
            of_32_bit_processes: self.of_32_bit_processes,
            early_ends,
        }
    }
}
