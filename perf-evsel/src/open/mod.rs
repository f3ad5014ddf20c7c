//! From a plan to open descriptors and mapped rings.

mod aliases;
mod attach;
mod changes;
#[cfg(feature = "uring")]
mod close;
mod cpu_time;
mod diagnose;
mod events;
mod evlist;
mod fallback;
mod hotplug;
mod limit;
mod losses;
mod off_cpu;
mod old_kernel;
mod opener;
mod refusal;
mod rings;
#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

pub use aliases::IdAliases;
pub use events::OpenEvents;
pub use evlist::ListStyle;
pub use losses::Losses;
pub use off_cpu::OffCpuCoverage;
pub use rings::MappedRing;

use self::opener::Opener;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Plan, Role, Scope};

/// One event, opened on one task and CPU.
#[derive(Debug)]
struct Descriptor {
    fd: Arc<OwnedFd>,
    /// An index into the plan's events.
    event: usize,
    tid: Option<u32>,
    cpu: Option<u32>,
    id: u64,
    /// An index into the rings.
    ring: usize,
}

impl Plan {
    /// Opens the events, and has `map` map their rings. They are switched off, unless they
    /// [may start when opened](crate::Sampling::may_start_when_opened).
    ///
    /// `workload` is the launched command, which must not have called `exec` yet. It should be
    /// forked before this call, which may raise the limit on descriptors.
    ///
    /// `map` gets an event, the ring's data bytes, and its role. Only a [`Role::Overwrite`] ring is
    /// mapped read-only. If `map` fails for lack of memory, the mappings so far are dropped and
    /// smaller ones are tried.
    pub fn open<R>(
        &self,
        workload: Option<u32>,
        map: impl FnMut(BorrowedFd<'_>, usize, Role) -> io::Result<R>,
    ) -> Result<(OpenEvents, Vec<MappedRing<R>>)> {
        let mut opener = Opener::new(self.clone())?;
        let (descriptors, processes) = match (self.scope(), workload) {
            (Scope::Tasks, _) => attach::attach(&mut opener)?,
            (Scope::System, _) => (opener.open_one(None)?, Vec::new()),
            (Scope::Workload, Some(pid)) => (opener.open_one(Some(pid))?, vec![pid]),
            (Scope::Workload, None) => {
                let message =
                    "the plan records a launched command, so opening it needs that command's pid";
                return Err(Error::new(ErrorKind::NoTarget, message));
            }
        };
        let mut events = OpenEvents::new(self, opener, descriptors, processes);
        opener::set_filters(&events.plan, &events.descriptors)?;
        let rings = rings::map_all(
            &events.plan,
            &mut events.descriptors,
            map,
            &mut events.report,
        )?;
        events.watch_all_wakes(&rings)?;
        Ok((events, rings))
    }
}

/// What happened while opening.
#[derive(Debug, Default)]
struct Report {
    /// What every user should hear.
    notes: Vec<String>,
    /// What only a curious one should.
    details: Vec<String>,
}

impl Report {
    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
