//! Looking after the launched command from another thread.

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// A remote control for a [`Workload`](crate::Workload). No call waits.
#[derive(Clone, Debug)]
pub struct WorkloadHandle {
    pid: Pid,
    spared: Arc<AtomicBool>,
}

impl WorkloadHandle {
    pub(super) fn new(pid: Pid) -> Self {
        Self {
            pid,
            spared: Arc::default(),
        }
    }

    /// Lets the command run on when its recording ends, which otherwise sends it SIGTERM.
    pub fn spare(&self) {
        self.spared.store(true, SeqCst);
    }

    pub(super) fn is_spared(&self) -> bool {
        self.spared.load(SeqCst)
    }

    /// Sends the command SIGTERM, unless it has exited.
    pub fn terminate(&self) {
        if !self.has_exited() {
            // A child that became another user's is not ours to end.
            let _ = kill_process(self.pid, Signal::TERM);
        }
    }

    /// Whether the command has exited, be it waited for or not.
    pub fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
        !matches!(waitid(WaitId::Pid(self.pid), options), Ok(None))
    }
}
