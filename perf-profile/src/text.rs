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

/// Template arguments go first, from the innermost. Then the middle does, since a method's own name is at the end.
pub(crate) fn shortened(name: &str, most: usize) -> String {
    let fits = |text: &str| text.chars().count() <= most;
    let mut text = name.to_owned();
    for depth in [2, 1, 0] {
        if fits(&text) {
            return text;
        }
        text = with_arguments_to(depth, name);
    }
    if fits(&text) {
        return text;
    }
    let text = Vec::from_iter(text.chars());
    let (start, end) = (most.saturating_sub(1) / 2, text.len() - most / 2);
    text[..start]
        .iter()
        .chain(&['…'])
        .chain(&text[end..])
        .collect()
}

/// Those nested more deeply become `<…>`. Rust's `<T as Trait>` holds no arguments, and `operator<` none.
fn with_arguments_to(depth: usize, name: &str) -> String {
    let (mut text, mut open, mut lists) = (String::new(), Vec::new(), 0);
    for (at, c) in name.char_indices() {
        let before = &name[..at];
        let is_operator = || {
            before
                .trim_end_matches(['<', '>', '=', '-'])
                .ends_with("operator")
        };
        if c == '>' && !before.ends_with('-') && !is_operator() {
            lists -= usize::from(open.pop() == Some(true));
        }
        text.extend((lists <= depth).then_some(c));
        if c == '<' && !is_operator() {
            let is_list = before.ends_with(|c: char| c.is_alphanumeric() || "_:])".contains(c));
            open.push(is_list);
            lists += usize::from(is_list);
            text.extend((is_list && lists - 1 == depth).then_some('…'));
        }
    }
    if open.is_empty() { text } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_loses_its_arguments_and_then_its_middle() {
        let map = "std::map<int, std::less<std::pair<int, int> > >::operator[]";
        for (name, most, short) in [
            (map, 99, map),
            (map, 45, "std::map<int, std::less<…> >::operator[]"),
            (map, 30, "std::map<…>::operator[]"),
            (map, 12, "std::…ator[]"),
            ("a::b<long, long>::operator<<", 20, "a::b<…>::operator<<"),
            (
                "<Vec<fn() -> u8> as Drop>::drop",
                25,
                "<Vec<…> as Drop>::drop",
            ),
        ] {
            assert_eq!(shortened(name, most), short);
        }
    }
}
