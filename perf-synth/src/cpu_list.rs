//! Lists of CPUs such as `0,2-4`.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::text;

/// CPUs from this number up are ignored. Linux itself stops at 8192.
const CPU_LIMIT: u32 = 1 << 16;

/// Ascending ranges that do not touch one another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CpuList(Vec<RangeInclusive<u32>>);

impl CpuList {
    pub(crate) fn parse(list: &str) -> Option<Self> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        list.split(',')
            .map(range)
            .collect::<Option<_>>()
            .map(Self::merged)
    }

    /// The list in a sysfs file, or an empty one.
    pub(crate) fn read(path: impl AsRef<Path>) -> Self {
        text::value(path)
            .and_then(|list| Self::parse(&list))
            .unwrap_or_default()
    }

    pub(crate) fn of(cpus: &[u32]) -> Self {
        Self::merged(cpus.iter().map(|&cpu| cpu..=cpu).collect())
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

    pub(crate) fn cpus(&self) -> impl Iterator<Item = u32> {
        self.0
            .iter()
            .flat_map(|range| *range.start()..=(CPU_LIMIT - 1).min(*range.end()))
    }

    pub(crate) fn contains(&self, cpu: u32) -> bool {
        let at = self.0.partition_point(|range| *range.end() < cpu);
        self.0.get(at).is_some_and(|range| range.contains(&cpu))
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
