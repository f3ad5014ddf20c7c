//! The names under which two profiles' functions are compared.

use crate::binary::Code;
use crate::profile::Profile;
use perf_data::BuildId;
use rustc_hash::{FxHashMap, FxHashSet};

/// What makes offsets in a binary mean the same.
#[derive(PartialEq, Eq, Hash)]
enum Build<'a> {
    Id(BuildId),
    Code(&'a Code),
    /// Nothing shows that the file on this side is that on the other.
    Unproven {
        side: usize,
    },
}

/// A function without a symbol is known by its offset, which is another in another build.
#[derive(Default)]
pub(super) struct Pairing<'a> {
    /// For each binary that is not the same on both sides, the one name of all such functions.
    pooled: FxHashMap<&'a str, &'a str>,
}

impl<'a> Pairing<'a> {
    pub(super) fn new(profiles: [&'a Profile; 2]) -> Self {
        let mut builds = FxHashMap::<&str, [FxHashSet<Build<'_>>; 2]>::default();
        for (side, profile) in profiles.into_iter().enumerate() {
            for binary in &profile.binaries {
                builds.entry(&binary.label).or_default()[side].insert(match &binary.code {
                    &Code::File { id: Some(id), .. } => Build::Id(id),
                    Code::File { id: None, .. } => Build::Unproven { side },
                    code => Build::Code(code),
                });
            }
        }
        let pooled = builds
            .into_iter()
            .filter(|(_, [ours, theirs])| ours != theirs)
            // The other side may have it under another name.
            .map(
                |(label, sides)| match sides.iter().any(FxHashSet::is_empty) {
                    true => (label, "[unnamed]"),
                    false => (label, label),
                },
            );
        Self {
            pooled: pooled.collect(),
        }
    }

    pub(super) fn name(&self, function: &'a str, binary: &str) -> &'a str {
        let is_offset = function
            .strip_prefix(binary)
            .is_some_and(|rest| rest.starts_with("+0x"));
        self.pooled
            .get(binary)
            .filter(|_| is_offset)
            .map_or(function, |name| name)
    }
}
