//! The tree of callers, for a terminal.

use super::paths::{Call, Paths};
use super::table::Table;
use crate::reason::Ownership;
use crate::text::share;
use std::cmp::Reverse;
use std::io::{self, Write};

/// A caller with less than one part in this many of all that matches is left out.
const SMALLEST: u64 = 50;
/// But until the program's own code is reached, so many are followed however small they are.
const FOLLOWED: usize = 2;
/// How many callers of that code are shown.
const BEYOND_OWN: usize = 3;
const DEEPEST: usize = 64;

impl Table<'_> {
    /// For a profile that was read with [`callers`](crate::Options::callers): each match, and under it who calls it, heaviest first.
    pub fn write_callers(&self, out: impl Write) -> io::Result<()> {
        self.write_each(out, |view, out| {
            let (paths, whole) = (Paths::new(view), view.total());
            let smallest = paths.root().total.room / SMALLEST;
            let is_own = |call: &Call<'_>| {
                call.label.ownership == Ownership::Program || call.label.name == "main"
            };
            writeln!(
                out,
                "{}  Function, and its callers",
                if view.base.is_some() {
                    "Total change"
                } else {
                    "  Total"
                }
            )?;
            // Each with how many of its callers are still to be shown, once the program's own code is reached.
            let mut waiting = vec![(paths.root(), None::<usize>)];
            while let Some((call, left)) = waiting.pop() {
                if call.depth > 0 {
                    let figure = match view.base {
                        Some(_) => format!("{:>12}", view.change(call.total.base, call.total.now)),
                        None => format!("{:6.1}%", share(call.total.now, whole)),
                    };
                    self.write_line(
                        &format!("{figure}{:1$}", "", 2 * call.depth),
                        call.label.name,
                        out,
                    )?;
                }
                let left = left.or(is_own(&call).then_some(BEYOND_OWN));
                let mut callers =
                    Vec::from_iter(paths.callees(&call).filter(|it| it.label.kind.is_some()));
                callers.sort_by_key(|it| Reverse(it.total.room));
                let large = callers.partition_point(|it| it.total.room >= smallest);
                callers.truncate(match left {
                    _ if call.depth == DEEPEST => 0,
                    Some(0) => 0,
                    None if call.depth == 0 => self.rows,
                    None if call.total.room >= smallest => large.max(FOLLOWED),
                    None => 1,
                    Some(_) => large,
                });
                waiting.extend(
                    callers
                        .into_iter()
                        .rev()
                        .map(|it| (it, left.map(|left| left - 1))),
                );
            }
            Ok(())
        })
    }
}
