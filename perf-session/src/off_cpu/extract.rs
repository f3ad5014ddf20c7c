//! A worker's part: takes the context switches and their samples out of a chunk.

use crate::chunk::{Chunk, Tally};
use crate::switches::{Cause, Happening, Stacks, Stop, Thread, What};
use perf_data::record::{Kind, records};
use perf_data::{Layouts, Switch};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Extractor {
    pub(super) layouts: Arc<Layouts>,
    pub(super) event: usize,
    pub(super) stacks: Arc<Stacks>,
    /// The user has asked for the switch records themselves too.
    pub(super) keeps_switches: bool,
    pub(super) own_pid: u32,
    pub(super) times_runs: bool,
}

/// Neither an idle CPU nor the recorder waits for anything that the user could cure. A thread that
/// has been reaped has no id.
pub(super) fn is_of_interest(thread: Thread, own_pid: u32) -> bool {
    ![0, u32::MAX].contains(&thread.tid) && thread.pid != own_pid
}

impl Extractor {
    pub(crate) fn extract(&self, chunk: &mut Chunk) {
        let layouts = &*self.layouts;
        let (mut kept, mut tally) = (Vec::new(), Tally::default());
        let mut found: Vec<Happening> = Vec::with_capacity(chunk.batch.len() / 128);
        let (mut stacks, mut seen) = (FxHashMap::default(), FxHashSet::default());
        for record in records(&chunk.batch) {
            let (switch, is_sample) = (Switch::parse(record), record.kind() == Kind::SAMPLE);
            let is_ours = is_sample && layouts.event_of(record) == Some(self.event);
            if !is_ours && (switch.is_none() || self.keeps_switches) {
                kept.extend_from_slice(record.bytes());
                if is_sample {
                    tally.count(layouts.time(record));
                }
            }
            let thread = Thread::from(layouts.thread(record).unwrap_or_default());
            if !is_of_interest(thread, self.own_pid) {
                continue;
            }
            let mut time = layouts.time(record).unwrap_or(0);
            let what = match switch {
                None if !is_ours && is_sample && self.times_runs && seen.insert(thread) => {
                    What::SeenRunning
                }
                None if !is_ours => continue,
                None => {
                    let chain = layouts.call_chain(record).unwrap_or_default();
                    let share = || self.stacks.share(&Vec::from_iter(chain.entries()));
                    What::Sampled(stacks.entry(chain).or_insert_with(share).clone())
                }
                Some(Switch::In) => What::Resumed,
                Some(out) => {
                    let is_its_sample = |last: &mut Happening| {
                        last.thread == thread && matches!(last.what, What::Sampled(_))
                    };
                    let mut stack = None;
                    // The thread's own work is over when its sample is taken.
                    if let Some(Happening {
                        time: sampled,
                        what: What::Sampled(its),
                        ..
                    }) = found.pop_if(is_its_sample)
                    {
                        (time, stack) = (sampled, Some(its));
                    }
                    let cause = if out == Switch::Preempted {
                        Cause::Preempted
                    } else {
                        Cause::Blocked
                    };
                    What::Left(Stop {
                        cause,
                        cpu: layouts.cpu(record).unwrap_or(0),
                        stack,
                    })
                }
            };
            found.push(Happening { time, thread, what });
        }
        chunk.batch.clear();
        chunk.batch.extend_from_slice(&kept);
        (chunk.tally, chunk.switches) = (tally, found);
    }
}
