//! Folded stacks: a line for each, as flame graph tools and speedscope take them.

use super::paths::{Paths, Weights};
use crate::view::View;
use std::io::{self, Write};

impl View<'_> {
    /// Writes lines of `thread;outermost;…;innermost weight`, in order of name.
    ///
    /// Against a base, lines have no thread, and end in the base's weight and then this one's.
    pub fn write_folded(&self, mut out: impl Write) -> io::Result<()> {
        let paths = Paths::new(self);
        let names = Vec::from_iter(paths.labels.iter().map(|label| field(label.name) + ";"));
        let mut line = String::new();
        for path in &paths.all {
            line.clear();
            line.extend(paths.labels_of(path).map(|label| names[label].as_str()));
            line.pop();
            let Weights { now, base, .. } = path.weights;
            match self.base {
                Some(_) => writeln!(out, "{line} {base} {now}")?,
                None => writeln!(out, "{line} {now}")?,
            }
        }
        out.flush()
    }
}

/// The format has no escapes, so what it would take for its own is replaced.
fn field(name: &str) -> String {
    let mut name = name.trim().replace(';', ":");
    let is_number = |word: &str| {
        word.bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    // It would read as a first weight.
    if let Some((before, last)) = name
        .rsplit_once(char::is_whitespace)
        .filter(|(_, last)| is_number(last))
    {
        name = format!("{before}_{last}");
    }
    // It would start a comment.
    match name.strip_prefix("# ") {
        Some(rest) => format!("#_{rest}"),
        None => name,
    }
}
