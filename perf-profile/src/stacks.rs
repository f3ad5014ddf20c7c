//! Distinct stacks, as a tree in which they share their outer frames, and the weight of each.

use crate::reason::Reason;
pub(crate) use crate::sink::Thread;
use crate::sink::{Sample, Sink, StackId};
use crate::text::{Numbered, number};
use crate::trie::{NO_NODE, Node, Trie};
use perf_symbols::Address;
use rustc_hash::FxHashMap;

/// A frame before it has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) binary: u32,
    /// It is where a call returns to, so the call itself lies before it.
    pub(crate) is_return: bool,
    pub(crate) offset: u64,
}

impl Place {
    pub(crate) fn address(&self) -> Address {
        Address {
            offset: self.offset,
            is_return: self.is_return,
        }
    }
}

impl Thread {
    /// As it is summed: with its ids, or together with all of its name.
    pub(crate) fn summed(self, keeps_ids: bool) -> Self {
        match keeps_ids {
            true => self,
            false => Self {
                name: self.name,
                process_name: self.process_name,
                ..Self::default()
            },
        }
    }
}

/// What samples must share to be summed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) leaf: u32,
    pub(crate) event: u32,
    pub(crate) thread: Thread,
    pub(crate) is_idle: bool,
    /// It is known only once the frames have names.
    pub(crate) reason: Reason,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    pub(crate) samples: u64,
    pub(crate) weight: u64,
}

/// What several threads have counted. A stack can be there once for each of them.
#[derive(Debug, Default)]
pub(crate) struct Stacks {
    pub(crate) places: Numbered<Place>,
    /// Their frames are the numbers of places.
    pub(crate) nodes: Vec<Node>,
    pub(crate) sums: Vec<(Key, Sum)>,
    /// Where the nodes of each thread's tree begin.
    firsts: Vec<u32>,
    /// What each node has become, once some were left out.
    successors: Vec<u32>,
    /// For each node as it was, if there are waits: what one there is for.
    pub(crate) reasons: Vec<Reason>,
}

/// The stacks that one thread has met.
#[derive(Default)]
pub(crate) struct StackTree {
    /// Its place among the trees of a reading.
    number: u32,
    places: Numbered<Place>,
    trie: Trie,
    /// The last stack, outermost first. The next is likely to begin as it does.
    last: Vec<(Place, u32)>,
}

/// The sink that sums samples up, by stack, event and thread.
pub(crate) struct Tally {
    keeps_thread_ids: bool,
    sums: FxHashMap<Key, Sum>,
}

impl Tally {
    pub(crate) fn new(keeps_thread_ids: bool) -> Self {
        Self {
            keeps_thread_ids,
            sums: FxHashMap::default(),
        }
    }
}

impl Sink for Tally {
    #[inline]
    fn take(&mut self, sample: &Sample) {
        let key = Key {
            leaf: sample.stack.leaf,
            event: sample.event,
            thread: sample.thread.summed(self.keeps_thread_ids),
            is_idle: sample.wait.is_some_and(|wait| wait.is_idle),
            reason: Reason::None,
        };
        let sum = self.sums.entry(key).or_default();
        sum.samples += 1;
        sum.weight = sum.weight.saturating_add(sample.weight);
    }
}

impl StackTree {
    pub(crate) fn new(number: usize) -> Self {
        Self {
            number: number as u32,
            ..Self::default()
        }
    }

    /// `places` are innermost first.
    pub(crate) fn stack(&mut self, places: &[Place]) -> StackId {
        let outermost_first = places.iter().rev();
        let shared = outermost_first
            .clone()
            .zip(&self.last)
            .take_while(|(new, (old, _))| *new == old)
            .count();
        self.last.truncate(shared);
        let mut leaf = self.last.last().map_or(NO_NODE, |&(_, node)| node);
        for &place in outermost_first.skip(shared) {
            leaf = self.trie.callee(leaf, number(&mut self.places, place));
            self.last.push((place, leaf));
        }
        StackId {
            tree: self.number,
            leaf,
        }
    }
}

impl Stacks {
    /// Trees must come in the order of their numbers.
    pub(crate) fn with(mut self, (tree, tally): (StackTree, Tally)) -> Self {
        let places: Vec<_> = tree
            .places
            .into_iter()
            .map(|place| number(&mut self.places, place))
            .collect();
        let (first, known) = (self.nodes.len() as u32, self.sums.len());
        self.firsts.push(first);
        let mut nodes = tree.trie.into_nodes();
        for node in &mut nodes {
            (node.caller, node.frame) = (
                node.caller.saturating_add(first),
                places[node.frame as usize],
            );
        }
        match first {
            0 => self.nodes = nodes,
            _ => self.nodes.extend(nodes),
        }
        self.sums.extend(tally.sums.into_iter().map(|(key, sum)| {
            (
                Key {
                    leaf: key.leaf + first,
                    ..key
                },
                sum,
            )
        }));
        // Stacks that were met together lie together in memory.
        self.sums[known..].sort_unstable_by_key(|(key, _)| key.leaf);
        self
    }

    /// A stack of one frame.
    pub(crate) fn lone(&mut self, place: Place) -> u32 {
        let place = number(&mut self.places, place);
        self.nodes.push(Node {
            caller: NO_NODE,
            frame: place,
        });
        self.nodes.len() as u32 - 1
    }

    /// `NO_NODE` for one that is not shown.
    pub(crate) fn leaf_of(&self, stack: StackId) -> u32 {
        let leaf = self.firsts[stack.tree as usize] + stack.leaf;
        self.successors.get(leaf as usize).copied().unwrap_or(leaf)
    }

    pub(crate) fn reason_of(&self, stack: StackId) -> Reason {
        self.reasons[(self.firsts[stack.tree as usize] + stack.leaf) as usize]
    }

    /// A value for each node, from its place and its caller's value.
    pub(crate) fn inherited<T: Copy>(&self, outermost: T, next: impl Fn(usize, T) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            values.push(next(
                node.frame as usize,
                values
                    .get(node.caller as usize)
                    .copied()
                    .unwrap_or(outermost),
            ));
        }
        values
    }

    /// Keeps only the stacks that end in these nodes.
    pub(crate) fn keep_only(&mut self, is_kept: &[bool]) {
        self.sums.retain(|(key, _)| is_kept[key.leaf as usize]);
        self.redirect(Vec::from_iter(
            (0..)
                .zip(is_kept)
                .map(|(node, &is_kept)| if is_kept { node } else { NO_NODE }),
        ));
    }

    fn redirect(&mut self, successors: Vec<u32>) {
        (self.successors.iter_mut())
            .for_each(|it| *it = successors.get(*it as usize).copied().unwrap_or(NO_NODE));
        if self.successors.is_empty() {
            self.successors = successors;
        }
    }

    /// For each node, whether it or a caller has one of the `marked` places.
    pub(crate) fn passes_through(&self, marked: &[bool]) -> Vec<bool> {
        self.inherited(false, |place, above| above || marked[place])
    }

    /// Gives the weight and the callees of some nodes to their callers. `goes` gets a node and its place. A stack
    /// that would have no frame left keeps its outermost.
    pub(crate) fn leave_out(&mut self, goes: impl Fn(usize, usize) -> bool) {
        // For each node, its nearest that stays, and what stands in if there is none.
        let (mut staying, mut successors) = (Vec::<u32>::new(), Vec::<u32>::new());
        for (index, node) in self.nodes.iter_mut().enumerate() {
            let [caller, stand_in] =
                [&staying, &successors].map(|it| it.get(node.caller as usize).copied());
            let goes = goes(index, node.frame as usize);
            node.caller = caller.unwrap_or(NO_NODE);
            staying.push(if goes { node.caller } else { index as u32 });
            successors.push(stand_in.filter(|_| goes).unwrap_or(index as u32));
        }
        (self.sums.iter_mut()).for_each(|(key, _)| key.leaf = successors[key.leaf as usize]);
        self.redirect(successors);
    }

    /// The numbers of a stack's places, innermost first.
    pub(crate) fn places_of(&self, leaf: u32) -> impl Iterator<Item = u32> + Clone {
        let node = |number: u32| self.nodes.get(number as usize);
        std::iter::successors(node(leaf), move |inner| node(inner.caller)).map(|node| node.frame)
    }
}
