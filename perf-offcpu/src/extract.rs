//! From the kernel's records to what happened to each thread.

use crate::event::{Cause, Change, Stacks, Stop, Thread, ThreadEvent};
use perf_data::record::{Kind, Record, records};
use perf_data::{Comm, Layouts, Mapping, Switch, Task};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Reads the records of one recording, on any number of threads.
#[derive(Clone)]
pub struct Extractor {
    layouts: Arc<Layouts>,
    event: Option<usize>,
    /// The stacks of its events.
    pub stacks: Arc<Stacks>,
    /// Whether the switch records themselves are to be kept too.
    pub keeps_switches: bool,
    /// A process to leave out, such as the recorder.
    pub ignored_pid: u32,
    /// Whether other events' samples are to show that a thread runs.
    pub times_runs: bool,
}

impl Extractor {
    /// `event` is the one that samples each context switch for its stack, if there is one.
    pub fn new(layouts: Arc<Layouts>, event: Option<usize>) -> Self {
        Self {
            layouts,
            event,
            stacks: Arc::default(),
            keeps_switches: false,
            ignored_pid: 0,
            times_runs: false,
        }
    }

    /// Those of the records that it reads.
    pub fn layouts(&self) -> &Layouts {
        &self.layouts
    }

    /// An idle CPU waits for nothing that the user could cure, and a thread that has been reaped has no id.
    #[inline]
    pub fn is_of_interest(&self, thread: Thread) -> bool {
        ![0, u32::MAX].contains(&thread.tid) && thread.pid != self.ignored_pid
    }

    /// The births, ends, names and mappings among these records.
    pub fn side_band(&self, bytes: &[u8]) -> impl Iterator<Item = ThreadEvent> {
        let events = records(bytes).filter_map(|record| {
            let (thread, change) = match record.kind() {
                Kind::FORK => Task::parse(record).map(|it| ((it.pid, it.tid), Change::Born))?,
                Kind::EXIT => Task::parse(record).map(|it| ((it.pid, it.tid), Change::Exited))?,
                Kind::COMM => match Comm::parse(record)? {
                    comm if comm.exec => ((comm.pid, comm.tid), Change::Executed),
                    comm => ((comm.pid, comm.tid), Change::Renamed),
                },
                _ => Mapping::parse(record)
                    .filter(|it| !it.data && !it.is_generated_code())
                    .map(|it| ((it.pid, it.tid), Change::Mapped))?,
            };
            let (time, thread) = (self.layouts.time(record)?, thread.into());
            Some(ThreadEvent {
                time,
                thread,
                change,
            })
        });
        events.filter(|event| self.is_of_interest(event.thread))
    }

    /// The context switches among one ring's records, with their stacks. `keep` gets all other records.
    pub fn switches(&self, bytes: &[u8], mut keep: impl FnMut(Record<'_>)) -> Vec<ThreadEvent> {
        let layouts = &*self.layouts;
        let mut found: Vec<ThreadEvent> = Vec::with_capacity(bytes.len() / 128);
        let (mut stacks, mut seen) = (FxHashMap::default(), FxHashSet::default());
        for record in records(bytes) {
            let (switch, is_sample) = (Switch::parse(record), record.kind() == Kind::SAMPLE);
            let is_ours =
                is_sample && self.event.is_some() && layouts.event_of(record) == self.event;
            if !is_ours && (switch.is_none() || self.keeps_switches) {
                keep(record);
            }
            let thread = Thread::from(layouts.thread(record).unwrap_or_default());
            if !self.is_of_interest(thread) {
                continue;
            }
            let mut time = layouts.time(record).unwrap_or(0);
            let change = match switch {
                None if !is_ours && is_sample && self.times_runs && seen.insert(thread) => {
                    Change::SeenRunning
                }
                None if !is_ours => continue,
                None => {
                    let chain = layouts.call_chain(record).unwrap_or_default();
                    let share = || self.stacks.share(&Vec::from_iter(chain.entries()));
                    Change::Sampled(stacks.entry(chain).or_insert_with(share).clone())
                }
                Some(Switch::In) => Change::Resumed,
                Some(out) => {
                    let is_its_sample = |last: &mut ThreadEvent| {
                        last.thread == thread && matches!(last.change, Change::Sampled(_))
                    };
                    let mut stack = None;
                    // The thread's own work is over when its sample is taken.
                    if let Some(ThreadEvent {
                        time: sampled,
                        change: Change::Sampled(its),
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
                    Change::Left(Stop {
                        cause,
                        cpu: layouts.cpu(record).unwrap_or(0),
                        stack,
                    })
                }
            };
            found.push(ThreadEvent {
                time,
                thread,
                change,
            });
        }
        found
    }
}
