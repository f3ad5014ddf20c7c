//! Lets a process take over the mappings of a relative that is already described.
//!
//! The children of a forking server have nearly the same mappings, so listing all of them for each
//! would cost the product of the two numbers. A FORK record copies them in a few bytes. What only
//! the lender has is copied too, and is as harmless as a mapping that has been unmapped.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A process with fewer mappings is simply written out.
pub(super) const MANY: usize = 256;
/// Each lender in a chain costs a search for every mapping.
const LONGEST_CHAIN: usize = 8;
/// How many children of one parent are tried as lenders.
const MOST_SIBLINGS: usize = 8;

/// A line of `/proc/<pid>/maps`, and the addresses that it covers.
pub(super) struct Line {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) text: Box<[u8]>,
}

/// The mappings that a reader will have for a process.
pub(super) struct Space {
    pub(super) pid: u32,
    /// How many the process really has.
    count: usize,
    pub(super) lender: Option<Arc<Space>>,
    /// Those that need a record, ascending. They replace what they overlap of the lender's.
    pub(super) own: Vec<Line>,
}

impl Space {
    pub(super) fn alone(pid: u32, own: Vec<Line>) -> Self {
        Self {
            pid,
            count: own.len(),
            lender: None,
            own,
        }
    }

    /// The number of processes whose records must come first.
    pub(super) fn depth(&self) -> usize {
        self.lender.as_ref().map_or(0, |lender| lender.depth() + 1)
    }

    fn has(&self, line: &Line) -> bool {
        match self
            .own
            .get(self.own.partition_point(|own| own.end <= line.start))
        {
            Some(own) if own.start < line.end => own.text == line.text,
            _ => self.lender.as_ref().is_some_and(|lender| lender.has(line)),
        }
    }
}

/// The processes with many mappings that a scan has described so far.
#[derive(Default)]
pub(super) struct Lenders(Mutex<Index>);

#[derive(Default)]
struct Index {
    by_pid: HashMap<u32, Arc<Space>>,
    by_parent: HashMap<u32, VecDeque<Arc<Space>>>,
}

impl Lenders {
    /// Describes a process by the relative that saves the most, and offers it to later ones.
    /// Only the lines that `may_borrow` accepts are left out.
    pub(super) fn describe(
        &self,
        (pid, ppid): (u32, u32),
        lines: Vec<Line>,
        may_borrow: impl Fn(&Line) -> bool,
    ) -> Arc<Space> {
        let mut space = Space::alone(pid, lines);
        let lends = |lender: &Space, line: &Line| may_borrow(line) && lender.has(line);
        let mut best = 0;
        for relative in self.relatives(ppid) {
            let shared = space
                .own
                .iter()
                .filter(|line| lends(&relative, line))
                .count();
            // Readers will take a lending sibling for the parent, so it has to save much more.
            if shared * 2 > space.count.max(relative.count) && shared >= best + MANY / 2 {
                (best, space.lender) = (shared, Some(relative));
            }
        }
        if let Some(lender) = &space.lender {
            space.own.retain(|line| !lends(lender, line));
            space.own.shrink_to_fit();
        }
        let space = Arc::new(space);
        self.offer(&space, ppid);
        space
    }

    /// The parent first.
    fn relatives(&self, ppid: u32) -> Vec<Arc<Space>> {
        let index = self.index();
        let siblings = index.by_parent.get(&ppid).into_iter().flatten();
        index
            .by_pid
            .get(&ppid)
            .into_iter()
            .chain(siblings)
            .cloned()
            .collect()
    }

    fn offer(&self, space: &Arc<Space>, ppid: u32) {
        let mut index = self.index();
        if let Some(lender) = space
            .lender
            .as_ref()
            .filter(|_| space.depth() >= LONGEST_CHAIN)
        {
            index.by_pid.insert(space.pid, lender.clone());
            return;
        }
        index.by_pid.insert(space.pid, space.clone());
        if space.own.len() >= MANY {
            let siblings = index.by_parent.entry(ppid).or_default();
            siblings.push_front(space.clone());
            siblings.truncate(MOST_SIBLINGS);
        }
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
