//! Distinct stacks, as a tree in which they share their outer frames, and the weight of each.

use crate::text::{Numbered, number};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// The caller of an outermost frame.
pub(crate) const NO_NODE: u32 = u32::MAX;

/// A frame before it has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) binary: u32,
    /// It is where a call returns to, so the call itself lies before it.
    pub(crate) is_return: bool,
    pub(crate) offset: u64,
}

/// A place, reached from the outermost frame by one particular way. Its caller has a lower number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub(crate) caller: u32,
    pub(crate) place: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Thread {
    /// The number of its name at the time.
    pub(crate) name: u32,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

/// What samples must share to be summed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) leaf: u32,
    pub(crate) event: u32,
    pub(crate) thread: Thread,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    pub(crate) samples: u64,
    pub(crate) weight: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Stacks {
    pub(crate) places: Numbered<Place>,
    pub(crate) nodes: Numbered<Node>,
    pub(crate) sums: IndexMap<Key, Sum, FxBuildHasher>,
    /// The last stack, outermost first. The next is likely to begin as it does.
    last: Vec<(Place, u32)>,
}

impl Stacks {
    /// The node of a stack that is given innermost first.
    pub(crate) fn leaf(&mut self, places: &[Place]) -> u32 {
        let outermost_first = places.iter().rev();
        let shared = outermost_first
            .clone()
            .zip(&self.last)
            .take_while(|(new, (old, _))| *new == old)
            .count();
        self.last.truncate(shared);
        let mut caller = self.last.last().map_or(NO_NODE, |&(_, node)| node);
        for &place in outermost_first.skip(shared) {
            let node = Node {
                caller,
                place: number(&mut self.places, place),
            };
            caller = number(&mut self.nodes, node);
            self.last.push((place, caller));
        }
        caller
    }

    pub(crate) fn add(&mut self, key: Key, more: Sum) {
        let sum = self.sums.entry(key).or_default();
        sum.samples += more.samples;
        sum.weight = sum.weight.saturating_add(more.weight);
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        let places: Vec<_> = other
            .places
            .into_iter()
            .map(|place| number(&mut self.places, place))
            .collect();
        let mut nodes: Vec<u32> = Vec::with_capacity(other.nodes.len());
        for node in other.nodes {
            let caller = nodes.get(node.caller as usize).copied().unwrap_or(NO_NODE);
            nodes.push(number(
                &mut self.nodes,
                Node {
                    caller,
                    place: places[node.place as usize],
                },
            ));
        }
        for (key, sum) in other.sums {
            self.add(
                Key {
                    leaf: nodes[key.leaf as usize],
                    ..key
                },
                sum,
            );
        }
        self
    }

    /// The numbers of a stack's places, innermost first.
    pub(crate) fn places_of(&self, leaf: u32) -> impl Iterator<Item = u32> {
        let node = |number: u32| self.nodes.get_index(number as usize);
        std::iter::successors(node(leaf), move |inner| node(inner.caller)).map(|node| node.place)
    }
}
