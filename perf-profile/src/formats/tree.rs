//! A view as a tree of calls between named functions.

use super::pairing::Pairing;
use crate::binary::FrameKind;
use crate::profile::Profile;
use crate::text::{Numbered, number};
use crate::trie::{NO_NODE, Trie};
use crate::view::View;

/// Stands above the threads, or else above the outermost functions.
pub(super) const ROOT: u32 = 0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grouping {
    /// Thread names, then functions.
    ByThread,
    /// Functions only.
    Together,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Label<'a> {
    pub(super) name: &'a str,
    pub(super) binary: &'a str,
    /// A thread's name has none.
    pub(super) kind: Option<FrameKind>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weights {
    pub(super) now: u64,
    pub(super) base: u64,
    /// The part of `now` that is waiting.
    pub(super) waiting: u64,
    /// What it takes in a picture: for each stack, the larger of `now` and `base`.
    pub(super) room: u64,
}

impl Weights {
    pub(super) fn add(&mut self, more: Self) {
        self.now = self.now.saturating_add(more.now);
        self.base = self.base.saturating_add(more.base);
        self.waiting = self.waiting.saturating_add(more.waiting);
        self.room = self.room.saturating_add(more.room);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Call {
    pub(super) caller: u32,
    pub(super) label: u32,
    /// Only if it is inlined on all stacks that lead through it.
    pub(super) is_inlined: bool,
    /// Whether any stack ends here, if only with a weight of 0.
    pub(super) is_leaf: bool,
    pub(super) own: Weights,
    pub(super) total: Weights,
}

pub(super) struct Tree<'a> {
    pub(super) labels: Vec<Label<'a>>,
    /// A caller comes before its callees.
    pub(super) calls: Vec<Call>,
}

struct Builder<'a> {
    tree: Tree<'a>,
    /// Builds differ in the names of their binaries, so against a base only a function's name counts.
    tells_binaries_apart: bool,
    label_keys: Numbered<(&'a str, &'a str)>,
    trie: Trie,
    pairing: Pairing<'a>,
}

impl<'a> Tree<'a> {
    /// By thread, except against a base, whose threads may have other names.
    pub(super) fn of_stacks(view: &View<'a>) -> Self {
        Self::new(
            view,
            if view.base.is_some() {
                Grouping::Together
            } else {
                Grouping::ByThread
            },
        )
    }

    pub(super) fn new(view: &View<'a>, grouping: Grouping) -> Self {
        let mut builder = Builder {
            tree: Tree {
                labels: Vec::new(),
                calls: Vec::new(),
            },
            tells_binaries_apart: view.base.is_none() && grouping == Grouping::Together,
            label_keys: Numbered::default(),
            trie: Trie::default(),
            pairing: view.base.as_ref().map_or_else(Pairing::default, |base| {
                Pairing::new([view.profile, base.profile])
            }),
        };
        let all = builder.label(Label {
            name: "all",
            binary: "root",
            kind: None,
        });
        builder.callee(NO_NODE, all, false);
        builder.add(view, grouping, |own, weight, is_wait| {
            own.add(Weights {
                now: weight,
                waiting: if is_wait { weight } else { 0 },
                ..Weights::default()
            })
        });
        if let Some(base) = &view.base {
            builder.add(base, grouping, |own, base, _| {
                own.add(Weights {
                    base,
                    ..Weights::default()
                })
            });
        }
        let calls = &mut builder.tree.calls;
        for number in (0..calls.len()).rev() {
            let call = &mut calls[number];
            call.own.room = call.own.now.max(call.own.base);
            call.total.add(call.own);
            let Call { caller, total, .. } = *call;
            if number != ROOT as usize {
                calls[caller as usize].total.add(total);
            }
        }
        builder.tree
    }

    pub(super) fn label(&self, call: &Call) -> &Label<'a> {
        &self.labels[call.label as usize]
    }

    /// Every call with its depth, each followed by its callees in order of name. The root is first.
    pub(super) fn walk(&self) -> impl Iterator<Item = (usize, &Call)> {
        let mut by_name: Vec<_> = (0..self.labels.len()).collect();
        by_name.sort_unstable_by_key(|&label| (self.labels[label].name, self.labels[label].binary));
        let mut ranks = vec![0; by_name.len()];
        (0_u32..)
            .zip(by_name)
            .for_each(|(rank, label)| ranks[label] = rank);
        let keyed = (0_u32..)
            .zip(&self.calls)
            .skip(1)
            .map(|(number, call)| (call.caller, ranks[call.label as usize], number));
        let mut sorted: Vec<_> = keyed.collect();
        sorted.sort_unstable();
        let mut starts = vec![0_u32; self.calls.len() + 1];
        sorted
            .iter()
            .for_each(|&(caller, ..)| starts[caller as usize + 1] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut waiting = vec![(0, ROOT as usize)];
        std::iter::from_fn(move || {
            let (depth, number) = waiting.pop()?;
            let callees = &sorted[starts[number] as usize..starts[number + 1] as usize];
            waiting.extend(
                callees
                    .iter()
                    .rev()
                    .map(|&(.., callee)| (depth + 1, callee as usize)),
            );
            Some((depth, &self.calls[number]))
        })
    }
}

impl<'a> Builder<'a> {
    fn label(&mut self, label: Label<'a>) -> u32 {
        let is_told_apart = self.tells_binaries_apart || label.kind.is_none();
        let number = number(
            &mut self.label_keys,
            (label.name, if is_told_apart { label.binary } else { "" }),
        );
        if number as usize == self.tree.labels.len() {
            self.tree.labels.push(label);
        }
        number
    }

    fn callee(&mut self, caller: u32, label: u32, is_inlined: bool) -> u32 {
        let calls = &mut self.tree.calls;
        let number = self.trie.callee(caller, label);
        if number as usize == calls.len() {
            calls.push(Call {
                caller,
                label,
                is_inlined,
                ..Call::default()
            });
        }
        calls[number as usize].is_inlined &= is_inlined;
        number
    }

    fn add(
        &mut self,
        view: &View<'a>,
        grouping: Grouping,
        count: impl Fn(&mut Weights, u64, bool),
    ) {
        let Profile {
            stacks,
            names,
            thread_names,
            events,
            ..
        } = view.profile;
        let functions = names.functions.iter();
        let labels: Vec<_> = functions
            .map(|function| {
                let binary = &names.texts[function.binary as usize];
                self.label(Label {
                    name: self.pairing.name(&function.name, binary),
                    binary,
                    kind: Some(function.kind),
                })
            })
            .collect();
        let thread_of = |name: u32| {
            if grouping == Grouping::ByThread {
                name
            } else {
                0
            }
        };
        let mut sums: Vec<_> = stacks
            .sums
            .iter()
            .filter_map(|(key, sum)| {
                Some((thread_of(key.thread.name), key, view.weight(key, *sum)?))
            })
            .collect();
        sums.sort_by_key(|&(thread, ..)| thread);
        // For each of the profile's nodes, the last top under which it was met, and its call there.
        let (mut known, mut path) = (vec![(NO_NODE, ROOT); stacks.nodes.len()], Vec::new());
        for sums in sums.chunk_by(|a, b| a.0 == b.0) {
            let top = match grouping {
                Grouping::Together => ROOT,
                Grouping::ByThread => {
                    let label = self.label(Label {
                        name: &thread_names[sums[0].0 as usize],
                        binary: "thread",
                        kind: None,
                    });
                    self.callee(ROOT, label, false)
                }
            };
            for &(_, key, weight) in sums {
                let mut node = key.leaf;
                while known
                    .get(node as usize)
                    .is_some_and(|&(under, _)| under != top)
                {
                    path.push(node as usize);
                    node = stacks.nodes[node as usize].caller;
                }
                let mut call = known.get(node as usize).map_or(top, |&(_, call)| call);
                while let Some(node) = path.pop() {
                    for line in names.locations[stacks.nodes[node].place as usize]
                        .lines
                        .iter()
                        .rev()
                    {
                        call = self.callee(call, labels[line.function as usize], line.is_inlined);
                    }
                    known[node] = (top, call);
                }
                let leaf = &mut self.tree.calls[call as usize];
                leaf.is_leaf = true;
                count(&mut leaf.own, weight, events[key.event as usize].is_wait);
            }
        }
    }
}
