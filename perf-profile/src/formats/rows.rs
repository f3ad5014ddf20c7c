//! A view's weight for each function, or whatever else the profile is grouped by.

use super::labels::{Label, Labels};
use super::paths::Weights;
use crate::binary::FrameKind;
use crate::names::{Line, Names};
use crate::options::Grouping;
use crate::reason::Reason;
use crate::text::{Numbered, number};
use crate::view::View;
use std::cmp::Reverse;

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

pub(super) struct Row<'a> {
    pub(super) label: Label<'a>,
    pub(super) reason: Reason,
    pub(super) is_idle: bool,
    /// The frame that names the waker, and the waker's own function.
    pub(super) waker: Option<String>,
    pub(super) own: Weights,
    pub(super) total: Weights,
}

/// The parts of a waiting stack, which is innermost first.
pub(super) struct Waiting<'l> {
    /// From the program's own function outwards.
    pub(super) waiter: &'l [Line],
    /// The frame that names it, and its own function if it has one.
    pub(super) waker: Option<(Line, Option<Line>)>,
}

impl<'l> Waiting<'l> {
    pub(super) fn of(lines: &'l [Line], names: &Names) -> Self {
        let name = lines
            .iter()
            .position(|line| names.function(line).kind == FrameKind::Waker);
        let waiter = &lines[name.map_or(0, |name| name + 1)..];
        let waker = name.map(|name| {
            (
                lines[name],
                lines[..name].get(names.own(&lines[..name])).copied(),
            )
        });
        Self {
            waiter: &waiter[names.own(waiter)..],
            waker,
        }
    }
}

pub(super) fn waker_text(name: &str, function: Option<&str>) -> String {
    function.map_or(name.into(), |function| format!("{name} {function}"))
}

/// Heaviest first, and those of idle threads last. A stack counts once towards a total, however often the function is on it.
/// A wait is its own function's, since all go on in the same few of libraries and the kernel.
pub(super) fn rows<'a>(view: &View<'a>, order: Order) -> Vec<Row<'a>> {
    let mut labels = Labels::new(view, true);
    // For each row, the last stack that held it, and its own and total weights. Those of waits have further keys.
    let (mut plain, mut of_waits) = (Vec::<(usize, [Weights; 2])>::new(), Vec::new());
    let (mut keys, mut lines, mut stack) = (Numbered::default(), Vec::new(), 0);
    // A thread can be idle in only one of two runs, and must still have one row.
    let sets_idle_apart = view.sides().count() == 1
        && view.stacks().any(|(key, _)| {
            key.reason != Reason::None && key.reason != Reason::Cpu && !key.is_idle
        });
    for (side, is_base) in view.sides() {
        let (profile, numbers) = (side.profile, labels.of_functions(side.profile));
        let label = |line: &Line| numbers[line.function as usize];
        for (key, weight) in side.stacks() {
            let mut weights = [Weights::of(key, weight, is_base); 2];
            stack += 1;
            let mut add = |sums: &mut Vec<(usize, [Weights; 2])>, row: u32| {
                sums.resize(sums.len().max(row as usize + 1), Default::default());
                let (last, [own, total]) = &mut sums[row as usize];
                if std::mem::replace(last, stack) != stack {
                    own.add(std::mem::take(&mut weights[0]));
                    total.add(weights[1]);
                }
            };
            if matches!(profile.grouping, Grouping::Process | Grouping::Thread) {
                add(
                    &mut plain,
                    labels.number(Label::of(&profile.roots[&key.thread], "")),
                );
            } else if key.reason == Reason::None {
                profile
                    .lines_of(key.leaf)
                    .for_each(|line| add(&mut plain, label(line)));
            } else {
                lines.clear();
                lines.extend(profile.lines_of(key.leaf));
                let Waiting { waiter, waker } = Waiting::of(&lines, &profile.names);
                let mut waker =
                    waker.map(|(name, function)| (label(&name), function.as_ref().map(label)));
                for line in waiter {
                    add(
                        &mut of_waits,
                        number(
                            &mut keys,
                            (
                                label(line),
                                key.reason,
                                key.is_idle && sets_idle_apart,
                                waker.take(),
                            ),
                        ),
                    );
                }
            }
        }
    }
    let plain = (0..)
        .zip(plain)
        .map(|(label, sums)| ((label, Reason::None, false, None), sums));
    let name = |label: u32| labels.list[label as usize].name;
    let row = |((label, reason, is_idle, waker), (_, [own, total])): (
        (u32, _, _, Option<WakerLabels>),
        (_, [Weights; 2]),
    )| Row {
        label: labels.list[label as usize],
        reason,
        is_idle,
        waker: waker.map(|(frame, function)| waker_text(name(frame), function.map(name))),
        own,
        total,
    };
    let mut rows = Vec::from_iter(
        plain
            .chain(keys.into_iter().zip(of_waits))
            .filter(|(_, (last, _))| *last > 0)
            .map(row),
    );
    rows.sort_by_key(|row| {
        let [own, total] = [row.own, row.total].map(|weights| weights.now.abs_diff(weights.base));
        // The same kernel functions are on the way to all others, and say less than their callers.
        let is_only_on_the_way = own == 0 && row.label.kind == Some(FrameKind::Kernel);
        let weights = match order {
            Order::Own => (own, !is_only_on_the_way, total),
            Order::Total => (total, true, own),
        };
        (
            row.is_idle,
            Reverse(weights),
            row.label.name,
            row.label.binary,
            row.reason,
        )
    });
    rows
}

/// Of the frame that names a waker, and of its function.
type WakerLabels = (u32, Option<u32>);
