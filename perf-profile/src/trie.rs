//! Numbers the distinct paths through a tree of calls.

use rustc_hash::FxHashMap;

/// The caller of an outermost frame.
pub(crate) const NO_NODE: u32 = u32::MAX;

/// A frame, reached from the outermost by one particular way. Its caller has a lower number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub(crate) caller: u32,
    pub(crate) frame: u32,
}

/// Nodes are numbered in the order in which they came. Most come just after their caller, and so need no hashing.
#[derive(Debug, Default)]
pub(crate) struct Trie {
    nodes: Vec<Node>,
    far_from_caller: FxHashMap<Node, u32>,
}

impl Trie {
    /// The node for `frame` below `caller`. A new one gets the next number.
    #[inline]
    pub(crate) fn callee(&mut self, caller: u32, frame: u32) -> u32 {
        let (node, next) = (Node { caller, frame }, self.nodes.len() as u32);
        let after = caller.wrapping_add(1);
        let number = match self.nodes.get(after as usize) {
            Some(other) if *other != node => *self.far_from_caller.entry(node).or_insert(next),
            _ => after,
        };
        if number == next {
            self.nodes.push(node);
        }
        number
    }

    pub(crate) fn into_nodes(self) -> Vec<Node> {
        self.nodes
    }
}
