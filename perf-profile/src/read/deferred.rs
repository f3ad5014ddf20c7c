//! Joins samples with the user frames that the kernel adds later, for `--call-graph fp,defer`.

use super::batch::Facts;
use perf_data::CallChain;
use rustc_hash::FxHashMap;

/// It and a cookie end a chain whose user frames are in a record of their own.
const DEFERRED_MARK: u64 = -640_i64 as u64;
/// Either side waits for the other while at least this many frames of its kind pass.
const PATIENCE: usize = 1 << 19;

/// A thread and a cookie.
type Ticket = (u32, u64);
/// A sample and its chain.
pub(super) type Held = (Facts, Vec<u64>);

/// Keeps the newer of what it is given, and sheds the older.
struct Generations<T> {
    newer: FxHashMap<Ticket, T>,
    older: FxHashMap<Ticket, T>,
    newer_frames: usize,
}

impl<T> Default for Generations<T> {
    fn default() -> Self {
        Self {
            newer: FxHashMap::default(),
            older: FxHashMap::default(),
            newer_frames: 0,
        }
    }
}

impl<T> Generations<T> {
    /// Returns what is shed to make room.
    fn make_room(&mut self, frames: usize) -> FxHashMap<Ticket, T> {
        self.newer_frames += frames + 8;
        if self.newer_frames < PATIENCE {
            return FxHashMap::default();
        }
        self.newer_frames = 0;
        std::mem::replace(&mut self.older, std::mem::take(&mut self.newer))
    }
}

/// A thread that changes CPU can have its frames stored before its sample, so both sides wait.
#[derive(Default)]
pub(super) struct Deferred {
    samples: Generations<Vec<Held>>,
    frames: Generations<Vec<u64>>,
}

impl Deferred {
    pub(super) fn is_deferred(chain: &[u64]) -> bool {
        matches!(chain, [.., DEFERRED_MARK, _])
    }

    /// Takes a sample whose chain [is deferred](Self::is_deferred), and returns those that are done.
    pub(super) fn sample(&mut self, facts: Facts, chain: &[u64]) -> Vec<Held> {
        let [kernel @ .., _, cookie] = chain else {
            return Vec::new();
        };
        let (ticket, mut chain) = (
            (facts.thread.tid, *cookie),
            [kernel, &[CallChain::USER_MARK]].concat(),
        );
        if let Some(frames) = self
            .frames
            .newer
            .get(&ticket)
            .or(self.frames.older.get(&ticket))
        {
            complete(&mut chain, frames);
            return vec![(facts, chain)];
        }
        let given_up = self.samples.make_room(chain.len());
        self.samples
            .newer
            .entry(ticket)
            .or_default()
            .push((facts, chain));
        given_up.into_values().flatten().collect()
    }

    /// Takes the body of a CALLCHAIN_DEFERRED record, and returns the samples that it completes.
    pub(super) fn frames(&mut self, tid: u32, body: &[u8]) -> Vec<Held> {
        let mut words = body
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_ne_bytes(word));
        let (Some(cookie), Some(len)) = (words.next(), words.next()) else {
            return Vec::new();
        };
        let (ticket, frames) = ((tid, cookie), words.take(len as usize).collect::<Vec<_>>());
        let waiting =
            [&mut self.samples.older, &mut self.samples.newer].map(|held| held.remove(&ticket));
        let mut done: Vec<_> = waiting.into_iter().flatten().flatten().collect();
        done.iter_mut()
            .for_each(|(_, chain)| complete(chain, &frames));
        self.frames.make_room(frames.len());
        self.frames.newer.insert(ticket, frames);
        done
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.samples.newer.is_empty() || !self.samples.older.is_empty()
    }

    /// The samples whose user frames never came.
    pub(super) fn give_up(&mut self) -> Vec<Held> {
        let Generations { newer, older, .. } = std::mem::take(&mut self.samples);
        older
            .into_values()
            .chain(newer.into_values())
            .flatten()
            .collect()
    }
}

/// A sample from user space has its own address until the frames come, which begin with it too.
fn complete(chain: &mut Vec<u64>, frames: &[u64]) {
    let user = chain.iter().position(|&it| it == CallChain::USER_MARK);
    if let Some(mark) = user.filter(|_| !frames.is_empty()) {
        chain.truncate(mark + 1);
    }
    chain.extend(frames);
}
