//! Names from outside, as text that is safe in every format.

use indexmap::IndexSet;
use perf_data::Escaped;
use rustc_hash::FxBuildHasher;

/// Longer names are cut.
pub(crate) const LONGEST_NAME: usize = 16 << 10;

/// Numbers its members in the order in which they came.
pub(crate) type Numbered<T> = IndexSet<T, FxBuildHasher>;

/// The number of `value`, which is added if it is new.
#[inline]
pub(crate) fn number<T: std::hash::Hash + Eq>(set: &mut Numbered<T>, value: T) -> u32 {
    set.insert_full(value).0 as u32
}

/// Escapes all that could act on a terminal, end a line, reorder it or break XML.
pub(crate) fn safe(bytes: &[u8]) -> String {
    let mut text = Escaped::new(&bytes[..bytes.len().min(LONGEST_NAME)]).to_string();
    let is_harmful = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
    if text.contains(is_harmful) {
        let escape = |c: char| match is_harmful(c) {
            true => c.escape_unicode().to_string(),
            false => c.into(),
        };
        text = text.chars().map(escape).collect();
    }
    match text.trim().is_empty() {
        true => "[no name]".into(),
        false => text,
    }
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

pub(crate) fn hex(word: &[u8]) -> Option<u64> {
    let digits = word
        .strip_prefix(b"0x")
        .or(word.strip_prefix(b"0X"))
        .unwrap_or(word);
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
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
