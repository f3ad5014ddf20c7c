//! Numbering names, and putting figures into words.

use indexmap::IndexSet;
pub(crate) use perf_symbols::safe;
use rustc_hash::FxBuildHasher;

/// Numbers its members in the order in which they came.
pub(crate) type Numbered<T> = IndexSet<T, FxBuildHasher>;

/// The number of `value`, which is added if it is new.
#[inline]
pub(crate) fn number<T: std::hash::Hash + Eq>(set: &mut Numbered<T>, value: T) -> u32 {
    set.insert_full(value).0 as u32
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The first few, and how many more there are.
pub(crate) fn some_of(names: impl IntoIterator<Item = impl ToString>, most: usize) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names
        .by_ref()
        .take(most)
        .map(|name| name.to_string())
        .collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// A span of time, in the unit that suits it.
pub(crate) fn duration(nanoseconds: u64) -> String {
    match nanoseconds as f64 {
        time @ 1e9.. => format!("{:.2} s", time / 1e9),
        time @ 1e6.. => format!("{:.1} ms", time / 1e6),
        time @ 1e3.. => format!("{:.0} us", time / 1e3),
        time => format!("{time} ns"),
    }
}

/// In percent. Of nothing, any part is 0.
pub(crate) fn share(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
