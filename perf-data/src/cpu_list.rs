//! Lists of CPUs such as `0,2-4`, as users, sysfs and a file's features spell them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// Linux itself stops at 8192 CPUs.
const HIGHEST_CPU: u32 = u16::MAX as u32;

/// A set of CPU numbers, kept as ascending ranges that do not touch one another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(Vec<RangeInclusive<u32>>);

/// A text that is not a [`CpuList`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{}' is not a CPU list; give numbers and rising ranges, such as 0,2-4", .0.escape_debug())]
pub struct ParseCpuListError(String);

impl CpuList {
    /// The CPUs in ascending order, up to number 65535. No machine has one beyond that.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0
            .iter()
            .flat_map(|range| *range.start()..=HIGHEST_CPU.min(*range.end()))
    }

    /// Whether the list names `cpu`.
    pub fn contains(&self, cpu: u32) -> bool {
        let at = self.0.partition_point(|range| *range.end() < cpu);
        self.0.get(at).is_some_and(|range| range.contains(&cpu))
    }

    /// Whether the list names nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The numbers that this list names and `other` does not.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for range in &self.0 {
            let at = other.0.partition_point(|cut| cut.end() < range.start());
            let cuts = other.0[at..].iter();
            let mut next = Some(*range.start());
            for cut in cuts.take_while(|cut| cut.start() <= range.end()) {
                let before = next.filter(|first| first < cut.start());
                left.extend(before.map(|first| first..=cut.start() - 1));
                next = cut.end().checked_add(1);
            }
            let after = next.filter(|first| first <= range.end());
            left.extend(after.map(|first| first..=*range.end()));
        }
        Self(left)
    }

    fn merged(mut ranges: Vec<RangeInclusive<u32>>) -> Self {
        ranges.sort_unstable_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let touches = *next.start() <= kept.end().saturating_add(1);
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        Self(ranges)
    }
}

impl FromIterator<u32> for CpuList {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self::merged(cpus.into_iter().map(|cpu| cpu..=cpu).collect())
    }
}

/// Reads a list such as `0,2-4`, of at least one number. Spaces and spare commas do not matter.
impl FromStr for CpuList {
    type Err = ParseCpuListError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let items = text.split(',').filter(|item| !item.trim().is_empty());
        let ranges: Option<Vec<_>> = items.map(range).collect();
        ranges
            .filter(|ranges| !ranges.is_empty())
            .map(Self::merged)
            .ok_or_else(|| ParseCpuListError(beginning(text)))
    }
}

fn range(item: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
    (!range.is_empty()).then_some(range)
}

/// As much of a text as suits a message.
fn beginning(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.0.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            write!(f, "{comma}{}", range.start())?;
            if range.start() != range.end() {
                write!(f, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}
