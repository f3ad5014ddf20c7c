//! Numbers and names as people type them.

use perf_data::Escaped;

/// Longer words are no typing mistake, and comparing them would be slow.
const LONGEST_NAME: usize = 128;

/// Reads a decimal number, or a hexadecimal one after `0x`.
pub(crate) fn number(text: &str) -> Option<u64> {
    let text = text.trim();
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => hex(digits),
        None => text.parse().ok(),
    }
}

/// Reads bare hexadecimal digits.
pub(crate) fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16)
        .ok()
        .filter(|_| !digits.starts_with('+'))
}

/// The form in which names are compared: no outer spaces, lower case, `-` for `_`.
pub(crate) fn fold(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('_', "-")
}

/// Finds a name in a table, whatever its case and its kind of dash.
pub(crate) fn lookup<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    let name = fold(name);
    let entry = table.iter().find(|(known, _)| fold(known) == name)?;
    Some(entry.1)
}

/// The candidate that `typed` is most likely a mistake for.
pub(crate) fn nearest<S: AsRef<str>>(
    typed: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Option<S> {
    if typed.len() > LONGEST_NAME {
        return None;
    }
    let typed = fold(typed);
    let allowed = (typed.len() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .map(|name| (strsim::osa_distance(&typed, &fold(name.as_ref())), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// The cure for an unknown name: the nearest choice, or else all of them.
pub(crate) fn choices<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    match nearest(typed, &names) {
        Some(name) => format!("did you mean '{}'?", Escaped::new(name)),
        None => format!("choose from {}", Escaped::new(&names.join(", "))),
    }
}

/// The user's text in quotes, on one line and short enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    let mut characters = text.trim().chars();
    let start: String = characters.by_ref().take(80).collect();
    let more = if characters.next().is_some() {
        "..."
    } else {
        ""
    };
    format!("'{}{more}'", Escaped::new(&start))
}

/// A name with shell wildcards, which matches whatever the case and the kind of dash.
pub(crate) struct Wildcard(Option<glob::Pattern>);

impl Wildcard {
    /// A malformed or overlong pattern matches nothing.
    pub(crate) fn new(pattern: &str) -> Self {
        // Dashes in brackets are ranges, and the glob crate gives `**` a meaning for paths.
        let mut in_brackets = false;
        let mut characters: Vec<_> = (pattern.trim().chars())
            .map(|c| {
                in_brackets = c == '[' || in_brackets && c != ']';
                if c == '-' && !in_brackets {
                    '_'
                } else {
                    c.to_ascii_lowercase()
                }
            })
            .collect();
        characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let pattern = glob::Pattern::new(&String::from_iter(&characters)).ok();
        Self(pattern.filter(|_| characters.len() <= LONGEST_NAME))
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase().replace('-', "_");
        self.0
            .as_ref()
            .is_some_and(|pattern| pattern.matches(&name))
    }
}
