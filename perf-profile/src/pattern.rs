//! A regular expression for the names of functions.

use regex_lite::Regex;
use std::str::FromStr;

const MOST_SUGGESTED: usize = 5;

/// A regular expression, which may match any part of a function's name.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Regex::new(text).map(Self).map_err(|cause| {
            format!(
                "it is no regular expression ({cause}); for that very text, write '{}'",
                regex_lite::escape(text)
            )
        })
    }
}

impl Pattern {
    /// As it was given.
    pub fn text(&self) -> &str {
        self.0.as_str()
    }

    /// For each function, whether it matches.
    pub(crate) fn matches<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<bool> {
        names.map(|name| self.0.is_match(name)).collect()
    }

    /// The names that were most likely meant.
    pub(crate) fn nearest<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<String> {
        let wanted = self
            .text()
            .trim()
            .to_lowercase()
            .replace(['\\', '^', '$'], "");
        let likeness = |name: &str| {
            let name = name.to_lowercase();
            let words = name.split(|c: char| !c.is_alphanumeric() && c != '_');
            let best = words
                .map(|word| strsim::jaro_winkler(word, &wanted))
                .fold(0.0, f64::max);
            best.max(f64::from(u8::from(name.contains(&wanted))))
        };
        let mut ranked = Vec::from_iter(names.map(|name| (likeness(name), name)));
        ranked.sort_by(|a, b| {
            b.0.total_cmp(&a.0)
                .then((a.1.len(), a.1).cmp(&(b.1.len(), b.1)))
        });
        ranked.dedup();
        ranked
            .into_iter()
            .take(MOST_SUGGESTED)
            .map(|(_, name)| crate::text::shortened(name, 60))
            .collect()
    }
}
