//! `-C`, and the CPU lists in sysfs.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::text::quoted;

/// A set of CPUs, numbered up to 65535.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(Vec<u32>);

impl CpuList {
    /// The CPU numbers, in ascending order.
    pub fn as_slice(&self) -> &[u32] {
        &self.0
    }

    pub(crate) fn contains(&self, cpu: u32) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }
}

impl FromIterator<u32> for CpuList {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(BTreeSet::from_iter(cpus).into_iter().collect())
    }
}

/// Reads a list such as `0,2-4`.
impl FromStr for CpuList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split(',').filter(|part| !part.trim().is_empty());
        let ranges: Option<Vec<_>> = parts.map(range).collect();
        let mut ranges = ranges.filter(|all| !all.is_empty()).ok_or_else(|| {
            Error::usage(format!(
                "{} is not a CPU list; give numbers and rising ranges, such as 0,2-4",
                quoted(text)
            ))
        })?;
        ranges.sort_unstable();
        let mut cpus: Vec<u32> = Vec::new();
        for (first, last) in ranges {
            let unseen = cpus.last().map_or(0, |highest| highest + 1);
            cpus.extend(unseen.max(first.into())..=last.into());
        }
        Ok(Self(cpus))
    }
}

fn range(text: &str) -> Option<(u16, u16)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    (first <= last).then_some((first, last))
}

impl fmt::Display for CpuList {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        out.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}
