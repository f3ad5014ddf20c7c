//! Folded stacks: a line for each, as flame graph tools and speedscope take them.

use super::tree::Tree;
use crate::view::View;
use std::io::{self, Write};

impl View<'_> {
    /// Writes lines of `thread;outermost;…;innermost weight`, in order of name.
    ///
    /// Against a base, lines have no thread, and end in the base's weight and then this one's.
    pub fn write_folded(&self, mut out: impl Write) -> io::Result<()> {
        let tree = Tree::of_stacks(self);
        let names: Vec<_> = tree.labels.iter().map(|label| field(label.name)).collect();
        // Where the path to the present call ends, at each depth.
        let (mut path, mut ends) = (String::new(), vec![0]);
        for (depth, call) in tree.walk().skip(1) {
            ends.truncate(depth);
            path.truncate(ends[depth - 1]);
            path.extend([
                if depth > 1 { ";" } else { "" },
                &names[call.label as usize],
            ]);
            ends.push(path.len());
            match self.base {
                _ if !call.is_leaf => {}
                Some(_) => writeln!(out, "{path} {} {}", call.own.base, call.own.now)?,
                None => writeln!(out, "{path} {}", call.own.now)?,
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
