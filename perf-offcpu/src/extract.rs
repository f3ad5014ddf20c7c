//! From the kernel's records to what happened to each thread.

use crate::event::{Cause, Change, Stack, Stacks, Stop, Thread, ThreadEvent, Waker, WakerKind};
use perf_data::record::{Kind, Record, records};
use perf_data::{
    Attr, CallChain, Comm, IN_INTERRUPT, Layouts, Mapping, SampleFields, Switch, Task,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// The events that sample `sched:sched_waking`.
#[derive(Clone, Copy, Debug)]
pub struct WakeEvents {
    /// That for the wake-ups by recorded tasks.
    pub by_tasks: usize,
    /// That for all, which has no user stacks.
    pub by_any: usize,
    /// The attr of the latter. The others have the same fields up to the raw bytes.
    pub attr: Attr,
    /// Where those have the woken thread.
    pub woken_offset: usize,
    /// Whether the samples of switches have raw bytes too, for their thread's other id.
    pub is_in_namespace: bool,
}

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
    /// If there are any.
    pub wakes: Option<WakeEvents>,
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
            wakes: None,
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
    pub fn switches<'a>(
        &self,
        bytes: &'a [u8],
        mut keep: impl FnMut(Record<'_>),
    ) -> Vec<ThreadEvent> {
        let layouts = &*self.layouts;
        let mut found: Vec<ThreadEvent> = Vec::with_capacity(bytes.len() / 128);
        let (mut stacks, mut seen) = (FxHashMap::<_, Stack>::default(), FxHashSet::default());
        let mut share = |chain: CallChain<'a>| {
            let new = || self.stacks.share(&Vec::from_iter(chain.entries()));
            stacks.entry(chain).or_insert_with(new).clone()
        };
        for record in records(bytes) {
            let (switch, is_sample) = (Switch::parse(record), record.kind() == Kind::SAMPLE);
            let event = is_sample.then(|| layouts.event_of(record)).flatten();
            if let Some(wakes) = self
                .wakes
                .as_ref()
                .filter(|it| [Some(it.by_tasks), Some(it.by_any)].contains(&event))
            {
                self.wake(
                    wakes,
                    record,
                    event == Some(wakes.by_tasks),
                    &mut found,
                    &mut share,
                );
                continue;
            }
            let is_ours = event.is_some() && event == self.event;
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
                    let wakes = self.wakes.as_ref().filter(|it| it.is_in_namespace);
                    let other_id =
                        wakes.and_then(|it| id_at(SampleFields::parse(&it.attr, record)?.raw, 4));
                    found.extend(other_id.map(|id| ThreadEvent {
                        time,
                        thread,
                        change: Change::KnownAs(id),
                    }));
                    Change::Sampled(share(layouts.call_chain(record).unwrap_or_default()))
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

    /// A recorded task's wake-up has a sample of each event, in either order.
    fn wake<'a>(
        &self,
        wakes: &WakeEvents,
        record: Record<'a>,
        is_by_task: bool,
        found: &mut Vec<ThreadEvent>,
        share: &mut impl FnMut(CallChain<'a>) -> Stack,
    ) -> Option<()> {
        let SampleFields { raw, chain, .. } = SampleFields::parse(&wakes.attr, record)?;
        let woken = Thread {
            pid: 0,
            tid: id_at(raw, wakes.woken_offset)?,
        };
        let (mut thread, mut time) = (
            Thread::from(self.layouts.thread(record)?),
            self.layouts.time(record)?,
        );
        let kind = match is_by_task {
            true => WakerKind::Recorded,
            false if raw.get(2)? & IN_INTERRUPT == 0 => WakerKind::Outside,
            false => WakerKind::Interrupt,
        };
        if kind == WakerKind::Interrupt {
            thread = Thread::default();
        }
        if let Some(ThreadEvent {
            time: first,
            thread: whom,
            change: Change::Woken(twin),
        }) = found.last()
            && (*whom, twin.thread) == (woken, thread)
            && (twin.kind == WakerKind::Recorded) != is_by_task
        {
            time = *first;
            found.pop_if(|_| is_by_task)?;
        }
        let waker = Waker {
            kind,
            thread,
            stack: share(chain),
        };
        found.push(ThreadEvent {
            time,
            thread: woken,
            change: Change::Woken(waker.into()),
        });
        Some(())
    }
}

fn id_at(raw: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*raw.get(offset..)?.first_chunk()?))
}
