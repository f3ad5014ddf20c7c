//! The threads that are asleep at the start, of which the kernel will say nothing until they wake.

use super::clock::EventClock;
use crate::prelude::Prelude;
use crate::switches::{Cause, Happening, Stacks, Stop, Thread, What};
use perf_data::CallChain;
use perf_evsel::{OffCpuCoverage, Scope};
use perf_stacks::{Library, ProcessSpace};
use perf_synth::{Sleeper, TaskModel};
use perf_unwind::{Arch, Registers, Sample, Unwinder};

const STACK_BYTES: usize = 32 << 10;

/// Switch records must be on already, so that whatever happens after a look overrules it.
pub(super) fn find(
    (scope, attached): (Scope, &[u32]),
    coverage: &OffCpuCoverage,
    prelude: &Prelude,
    clock: &EventClock,
    stacks: &Stacks,
) -> Vec<Happening> {
    let machine = &prelude.machine;
    let mut model = TaskModel::new(&prelude.header.events);
    let processes = match scope {
        Scope::Tasks => {
            model.observe(&prelude.task_records);
            attached.to_vec()
        }
        Scope::System if !coverage.is_in_cgroup => machine.processes(),
        _ => return Vec::new(),
    };
    let is_covered = |sleeper: &Sleeper| match scope {
        Scope::Tasks => coverage.threads.binary_search(&sleeper.tid).is_ok(),
        _ => coverage
            .cpus
            .as_ref()
            .is_none_or(|cpus| cpus.contains(sleeper.cpu)),
    };
    let (library, mut unwinder) = (Library::live(machine.clone(), None), Unwinder::new());
    let mut found = Vec::new();
    for pid in processes {
        let (time, maps) = (clock.now(), model.maps_of(pid, 0));
        let mut space = ProcessSpace::new(&maps, &library, time);
        for sleeper in machine.sleepers(pid).into_iter().filter(is_covered) {
            let mut chain = Vec::new();
            // On a whole machine, that would read the tables of every program before sampling starts.
            if let Some(arch) = Arch::CURRENT.filter(|_| scope == Scope::Tasks)
                && let Some(place) = machine.stopped_at(sleeper, STACK_BYTES)
            {
                let registers = Registers::new(arch, place.pc, place.stack_pointer);
                unwinder.unwind(
                    &Sample::new(registers, &place.stack),
                    &mut space,
                    &mut chain,
                );
                chain.insert(0, CallChain::USER_MARK);
            }
            let stop = Stop {
                cause: Cause::Earlier,
                cpu: sleeper.cpu,
                stack: Some(stacks.share(&chain)),
            };
            let thread = Thread {
                pid,
                tid: sleeper.tid,
            };
            found.push(Happening {
                time,
                thread,
                what: What::Left(stop),
            });
        }
    }
    found
}
