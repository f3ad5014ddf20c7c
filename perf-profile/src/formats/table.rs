//! The heaviest functions, for a terminal.

use super::labels::{Label, Labels};
use super::paths::Weights;
use super::summary;
use crate::binary::FrameKind;
use crate::profile::Profile;
use crate::text::{share, shortened};
use crate::view::View;
use std::cmp::Reverse;
use std::io::{self, Write};

const LONGEST_BINARY: usize = 24;
/// However narrow the terminal is.
const SHORTEST_NAME: usize = 24;

/// Where there is no terminal.
const USUAL_NAME: usize = 120;

/// What makes a function heavy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// The stacks that end in it.
    #[default]
    Own,
    /// All stacks that hold it.
    Total,
}

/// A table of the heaviest functions for each view, under a header for their profile.
#[derive(Clone, Debug)]
#[must_use]
pub struct Table<'a> {
    profile: &'a Profile,
    views: &'a [View<'a>],
    rows: usize,
    order: Order,
    width: Option<usize>,
}

struct Row<'a> {
    label: Label<'a>,
    own: Weights,
    total: Weights,
}

impl<'a> Table<'a> {
    /// With 20 rows for each of the `views`, which are of `profile`.
    pub fn new(profile: &'a Profile, views: &'a [View<'a>]) -> Self {
        Self {
            profile,
            views,
            rows: 20,
            order: Order::Own,
            width: None,
        }
    }

    /// The most rows for each view.
    pub fn rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    /// Against a base, it is the change that counts.
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Shortens names, so that rows have at most this many characters. Without it, names have up to 120.
    pub fn width(self, width: Option<usize>) -> Self {
        Self { width, ..self }
    }

    /// Writes it.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        if let Some(base) = self.views.first().and_then(|view| view.base.as_ref()) {
            writeln!(out, "Base {}", summary::of_profile(base.profile))?;
        }
        writeln!(out, "{}", summary::of_profile(self.profile))?;
        for view in self.views {
            writeln!(out, "\n{}", summary::of_view(view))?;
            self.write_rows(view, &mut out)?;
        }
        out.flush()
    }

    fn write_rows(&self, view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
        let mut rows = rows(view);
        rows.sort_by_key(|row| {
            let [own, total] =
                [row.own, row.total].map(|weights| weights.now.abs_diff(weights.base));
            // Every wait passes through the same kernel functions, which say less than their callers.
            let is_only_on_the_way = own == 0 && row.label.kind == Some(FrameKind::Kernel);
            let weights = match self.order {
                Order::Own => (own, !is_only_on_the_way, total),
                Order::Total => (total, true, own),
            };
            (Reverse(weights), row.label.name, row.label.binary)
        });
        let more = rows.drain(self.rows.min(rows.len())..).count();
        let binaries = rows.iter().map(|row| row.label.binary.chars().count());
        let binary_width = binaries
            .max()
            .unwrap_or(0)
            .clamp("Binary".len(), LONGEST_BINARY);
        let mut write_row = |figures: String, binary: &str, name: &str| {
            let start = format!(
                "{figures}  {:binary_width$}  ",
                shortened(binary, binary_width)
            );
            let room = self.width.map_or(USUAL_NAME, |width| {
                width
                    .saturating_sub(start.chars().count())
                    .max(SHORTEST_NAME)
            });
            writeln!(out, "{start}{}", shortened(name, room))
        };
        let whole = view.total();
        let figures = |Row { own, total, .. }: &Row<'_>| match view.base {
            None => format!(
                "{:6.1}% {:6.1}%",
                share(own.now, whole),
                share(total.now, whole)
            ),
            Some(_) => format!(
                "{:>11} {:>11} {:>11} {:>12}",
                view.amount(own.base),
                view.amount(own.now),
                view.change(own.base, own.now),
                view.change(total.base, total.now)
            ),
        };
        let heading = if view.base.is_some() {
            "Self before    Self now Self change Total change"
        } else {
            "   Self   Total"
        };
        write_row(heading.into(), "Binary", "Function")?;
        for row in &rows {
            write_row(figures(row), row.label.binary, row.label.name)?;
        }
        if more > 0 {
            writeln!(out, "and {more} more functions")?;
        }
        Ok(())
    }
}

/// A stack counts once towards a function's total, however often the function is on it.
fn rows<'a>(view: &View<'a>) -> Vec<Row<'a>> {
    let (mut labels, mut stack) = (Labels::new(view, true), 0);
    // For each label, the last stack that held it, and its own and total weights.
    let mut sums: Vec<(usize, [Weights; 2])> = Vec::new();
    for (side, is_base) in view.sides() {
        let (Profile { stacks, names, .. }, numbers) =
            (side.profile, labels.of_functions(side.profile));
        sums.resize(labels.list.len(), Default::default());
        for (key, sum) in &stacks.sums {
            let Some(weight) = side.weight(key, *sum) else {
                continue;
            };
            let (now, base) = if is_base { (0, weight) } else { (weight, 0) };
            let mut weights = [Weights {
                now,
                base,
                ..Weights::default()
            }; 2];
            stack += 1;
            let places = stacks.places_of(key.leaf);
            for line in places.flat_map(|place| &names.locations[place as usize].lines) {
                let (last, [own, total]) = &mut sums[numbers[line.function as usize] as usize];
                if std::mem::replace(last, stack) != stack {
                    own.add(std::mem::take(&mut weights[0]));
                    total.add(weights[1]);
                }
            }
        }
    }
    let met = labels
        .list
        .into_iter()
        .zip(sums)
        .filter(|(_, (last, _))| *last > 0);
    met.map(|(label, (_, [own, total]))| Row { label, own, total })
        .collect()
}
