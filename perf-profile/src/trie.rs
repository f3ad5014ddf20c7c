//! Numbers the distinct paths through a tree of calls.

use rustc_hash::FxHashMap;

/// The caller of an outermost frame.
pub(crate) const NO_NODE: u32 = u32::MAX;

/// Nodes are numbered in the order in which they came, so a caller before its callees.
#[derive(Debug, Default)]
pub(crate) struct Trie {
    /// Each node's value, and its first callee. Most have no other, and so need no hashing.
    nodes: Vec<(u32, u32)>,
    further_callees: FxHashMap<(u32, u32), u32>,
}

impl Trie {
    /// The node for `value` below `caller`. A new one gets the next number.
    #[inline]
    pub(crate) fn callee(&mut self, caller: u32, value: u32) -> u32 {
        let next = self.nodes.len() as u32;
        let node = match self.nodes.get(caller as usize) {
            Some(&(_, NO_NODE)) => {
                self.nodes[caller as usize].1 = next;
                next
            }
            Some(&(_, first)) if self.nodes[first as usize].0 == value => first,
            _ => *self.further_callees.entry((caller, value)).or_insert(next),
        };
        if node == next {
            self.nodes.push((value, NO_NODE));
        }
        node
    }
}
