//! Finds in `/proc` the sleepers whose stop we missed: before the start, in a pause or in a gap. The
//! kernel says nothing of them until they wake.

use super::clock::EventClock;
use perf_data::{CallChain, Encoder, Event};
use perf_evsel::{OffCpuCoverage, Scope};
use perf_offcpu::{Change, Extractor, Thread, ThreadEvent};
use perf_stacks::{Library, ProcessSpace};
use perf_synth::{Machine, Sleeper, TaskModel, TaskScan};
use perf_unwind::{Arch, Registers, Sample, Unwinder};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

const STACK_BYTES: usize = 32 << 10;

pub(super) struct SleeperSearch {
    pub(super) machine: Machine,
    pub(super) events: Vec<Event>,
    pub(super) scope: Scope,
    pub(super) coverage: OffCpuCoverage,
    pub(super) extractor: Extractor,
    pub(super) clock: EventClock,
}

impl SleeperSearch {
    /// Switch records must be on already, so that whatever happens after a look overrules it.
    pub(super) fn first_look(&self, attached: &[u32], task_records: &[u8]) -> Vec<ThreadEvent> {
        if self.scope != Scope::Tasks {
            return self.look_at_machine();
        }
        let is_attached = |thread: Thread| self.coverage.threads.binary_search(&thread.tid).is_ok();
        self.look_at(attached, Some(task_records), is_attached)
    }

    /// Where tasks are recorded, and not the machine, only at these `threads`.
    pub(super) fn look_again(&self, threads: &FxHashSet<Thread>) -> Vec<ThreadEvent> {
        if self.scope == Scope::System {
            return self.look_at_machine();
        }
        let processes = Vec::from_iter(BTreeSet::from_iter(threads.iter().map(|it| it.pid)));
        let mut records = Vec::new();
        TaskScan::new(&self.machine).processes(
            &processes,
            &Encoder::new(&self.events[0].attr),
            &mut records,
        );
        self.look_at(&processes, Some(&records), |it| threads.contains(&it))
    }

    /// With no stacks, for which the tables of every program would have to be read.
    fn look_at_machine(&self) -> Vec<ThreadEvent> {
        if self.scope != Scope::System {
            return Vec::new();
        }
        let members = self
            .coverage
            .cgroup
            .as_deref()
            .map(perf_procfs::threads_in_cgroup);
        let is_member =
            |thread: Thread| members.as_ref().is_none_or(|all| all.contains(&thread.tid));
        self.look_at(&self.machine.proc().processes(), None, is_member)
    }

    /// Stacks are read if there are `task_records` with the mappings.
    fn look_at(
        &self,
        processes: &[u32],
        task_records: Option<&[u8]>,
        is_wanted: impl Fn(Thread) -> bool,
    ) -> Vec<ThreadEvent> {
        let mut model = TaskModel::new(&self.events);
        model.observe(task_records.unwrap_or_default());
        let library = Library::new(crate::binaries::uncached(&self.machine, None));
        let mut unwinder = Unwinder::new();
        let cpus = self.coverage.cpus.as_ref();
        let mut found = Vec::new();
        for &pid in processes {
            let (time, maps) = (self.clock.now(), model.maps_of(pid, 0));
            let mut space = ProcessSpace::new(&maps, &library, time);
            for sleeper @ Sleeper { tid, cpu, .. } in self.machine.sleepers(pid) {
                let thread = Thread { pid, tid };
                if !self.extractor.is_of_interest(thread)
                    || !is_wanted(thread)
                    || cpus.is_some_and(|cpus| !cpus.contains(cpu))
                {
                    continue;
                }
                let change = Change::FoundAsleep { cpu };
                found.push(ThreadEvent {
                    time,
                    thread,
                    change,
                });
                if let Some(arch) = Arch::CURRENT.filter(|_| task_records.is_some())
                    && let Some(place) = self.machine.stopped_at(sleeper, STACK_BYTES)
                {
                    let (time, mut chain) = (self.clock.now(), Vec::new());
                    let registers = Registers::new(arch, place.pc, place.stack_pointer);
                    let end = unwinder.unwind(
                        &Sample::new(registers, &place.stack),
                        &mut space,
                        &mut chain,
                    );
                    chain.extend(perf_stacks::reach_of(end).mark());
                    chain.insert(0, CallChain::USER_MARK);
                    let change = Change::Located(self.extractor.stacks.share(&chain));
                    found.push(ThreadEvent {
                        time,
                        thread,
                        change,
                    });
                }
            }
        }
        found
    }
}
