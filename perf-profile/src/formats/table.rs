//! The heaviest functions, for a terminal.

use super::paths::Weights;
use super::rows::{Order, Row, rows};
use super::summary;
use crate::options::Grouping;
use crate::profile::Profile;
use crate::reason::Reason;
use crate::text::{share, shortened, some_of};
use crate::view::View;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::io::{self, Write};

const MOST_IDLE_ROWS: usize = 5;
const LONGEST_BINARY: usize = 24;
/// However narrow the terminal is.
const SHORTEST_NAME: usize = 24;

/// Where there is no terminal.
const USUAL_NAME: usize = 120;

/// A table of the heaviest functions for each view, under a header for their profile.
#[derive(Clone, Debug)]
#[must_use]
pub struct Table<'a> {
    pub(super) profile: &'a Profile,
    pub(super) views: &'a [View<'a>],
    pub(super) rows: usize,
    pub(super) order: Order,
    pub(super) width: Option<usize>,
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
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        self.write_each(out, |view, out| {
            write_processes(view, out)?;
            let mut rows = rows(view, self.order);
            let idle = rows.split_off(rows.partition_point(|row| !row.is_idle));
            self.write_rows(view, &rows, self.rows, out)?;
            if !idle.is_empty() {
                let weight = idle
                    .iter()
                    .fold(0_u64, |all, row| all.saturating_add(row.own.now));
                writeln!(
                    out,
                    "\nIdle threads, which slept through the recording: {}",
                    view.amount(weight)
                )?;
                let waits = Vec::from_iter(
                    idle.into_iter()
                        .filter(|row| row.own.now > 0 || self.rows == usize::MAX),
                );
                self.write_rows(
                    view,
                    &waits,
                    if self.rows == usize::MAX {
                        self.rows
                    } else {
                        MOST_IDLE_ROWS
                    },
                    out,
                )?;
            }
            Ok(())
        })
    }

    /// The headers, and after each view's what `body` writes.
    pub(super) fn write_each<W: Write>(
        &self,
        mut out: W,
        body: impl Fn(&View<'_>, &mut W) -> io::Result<()>,
    ) -> io::Result<()> {
        if let Some(base) = self.views.first().and_then(|view| view.base.as_ref()) {
            writeln!(out, "Base {}", summary::of_profile(base.profile))?;
        }
        writeln!(out, "{}", summary::of_profile(self.profile))?;
        for view in self.views {
            writeln!(out, "\n{}", summary::of_view(view))?;
            body(view, &mut out)?;
        }
        out.flush()
    }

    /// Writes `start`, and as much of `name` as fits after it.
    pub(super) fn write_line(
        &self,
        start: &str,
        name: &str,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let room = self.width.map_or(USUAL_NAME, |width| {
            width
                .saturating_sub(start.chars().count())
                .max(SHORTEST_NAME)
        });
        writeln!(out, "{start}{}", shortened(name, room))
    }

    fn write_rows(
        &self,
        view: &View<'_>,
        rows: &[Row<'_>],
        most: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (rows, more) = rows.split_at(most.min(rows.len()));
        let what = match self.profile.grouping {
            Grouping::Function => ("Function", "functions"),
            Grouping::Line => ("Line", "lines"),
            Grouping::File => ("File", "files"),
            Grouping::Binary => ("Binary", "binaries"),
            Grouping::Process => ("Process", "processes"),
            Grouping::Thread => ("Thread", "threads"),
        };
        let has_binaries = matches!(
            self.profile.grouping,
            Grouping::Function | Grouping::Line | Grouping::File
        );
        let has_reasons = rows.iter().any(|row| row.reason != Reason::None);
        let binaries = rows.iter().map(|row| row.label.binary.chars().count());
        let binary_width = binaries
            .max()
            .unwrap_or(0)
            .clamp("Binary".len(), LONGEST_BINARY);
        let mut write_row = |figures: String, reason: &str, binary: &str, name: &str| {
            let reason = if has_reasons {
                format!("{reason:6}  ")
            } else {
                String::new()
            };
            let binary = if has_binaries {
                format!("{:binary_width$}  ", shortened(binary, binary_width))
            } else {
                String::new()
            };
            self.write_line(&format!("{figures}  {reason}{binary}"), name, out)
        };
        write_row(heading(view).into(), "Reason", "Binary", what.0)?;
        let whole = view.total();
        for row in rows {
            let name = row.waker.as_ref().map_or(row.label.name.into(), |waker| {
                format!("{} {waker}", row.label.name)
            });
            write_row(
                figures(view, whole, row.own, row.total),
                row.reason.word(),
                row.label.binary,
                &name,
            )?;
        }
        if !more.is_empty() {
            writeln!(out, "and {} more {}", more.len(), what.1)?;
        }
        Ok(())
    }
}

pub(super) fn heading(view: &View<'_>) -> &'static str {
    match view.base {
        Some(_) => "Self before    Self now Self change Total change",
        None => "   Self   Total",
    }
}

/// `whole` is the view's total.
pub(super) fn figures(view: &View<'_>, whole: u64, own: Weights, total: Weights) -> String {
    match view.base {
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
    }
}

/// The heaviest programs, if several have a share to speak of.
fn write_processes(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut weights = FxHashMap::<_, u64>::default();
    for (key, weight) in view.stacks() {
        let sum = weights.entry(key.thread.process_name).or_default();
        *sum = sum.saturating_add(weight);
    }
    let (whole, names) = (view.total(), &view.profile.thread_names);
    let mut heaviest = Vec::from_iter(
        weights
            .into_iter()
            .map(|(name, weight)| (Reverse(weight), &names[name as usize])),
    );
    heaviest.sort();
    let has_several = heaviest
        .get(1)
        .is_some_and(|&(Reverse(second), _)| share(second, whole) >= 1.0);
    if has_several && view.base.is_none() && view.profile.grouping != Grouping::Process {
        let each = heaviest
            .iter()
            .map(|&(Reverse(weight), name)| format!("{name} {:.1}%", share(weight, whole)));
        writeln!(out, "Processes: {}", some_of(each, 5))?;
    }
    Ok(())
}
