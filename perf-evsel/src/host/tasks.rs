//! Running processes and their threads.

use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::{Host, MOUNT_PROC};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thread {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

impl Host {
    /// The process that a thread belongs to.
    pub(crate) fn process_of(&self, tid: u32) -> Option<u32> {
        self.proc.status(tid, "Tgid")
    }

    pub(crate) fn parent_of(&self, tid: u32) -> Option<u32> {
        self.proc.status(tid, "PPid")
    }

    /// The id that the last new task got.
    pub(crate) fn newest_task(&self) -> Option<u32> {
        self.sysctl("ns_last_pid")
    }

    /// Asks the kernel, which also knows the tasks that `/proc` hides.
    pub(crate) fn has_task(&self, tid: u32) -> bool {
        let task = tid.try_into().ok().and_then(Pid::from_raw);
        self.is_current() && task.is_some_and(|task| test_kill_process(task) != Err(Errno::SRCH))
    }

    /// Whether there are processes that `/proc` does not show. Process 1 always exists.
    pub(crate) fn hides_processes(&self) -> bool {
        self.is_current() && self.process_of(1).is_none()
    }

    /// Why `/proc` does not show a task that exists, and the cure.
    pub(crate) fn why_hidden(&self, whom: &str) -> (String, &'static str) {
        if self.lacks_proc() {
            return ("/proc is not mounted".into(), MOUNT_PROC);
        }
        (
            format!("/proc hides {whom}"),
            "record with CAP_SYS_PTRACE, or mount /proc without hidepid",
        )
    }

    pub(crate) fn threads_of(&self, pid: u32) -> impl Iterator<Item = Thread> {
        self.proc
            .threads(pid)
            .into_iter()
            .map(move |tid| Thread { pid, tid })
    }

    pub(crate) fn owner_of(&self, task: impl std::fmt::Display) -> Option<u32> {
        Some(self.path(format!("/proc/{task}")).metadata().ok()?.uid())
    }

    pub(crate) fn processes_of(&self, user: u32) -> Vec<u32> {
        let mut pids = self.proc.processes();
        pids.retain(|&pid| self.owner_of(pid) == Some(user));
        pids
    }

    /// The letter that `ps` shows, or `None` once the thread is gone.
    pub(crate) fn state_of(&self, thread: Thread) -> Option<char> {
        self.stat_of(thread)?.state()
    }

    pub(crate) fn last_cpu_of(&self, thread: Thread) -> Option<usize> {
        Some(self.stat_of(thread)?.cpu()? as usize)
    }

    pub(crate) fn is_realtime(&self, thread: Thread) -> bool {
        let policy = self.stat_of(thread).and_then(|stat| stat.policy());
        matches!(
            policy,
            Some(libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE)
        )
    }

    fn stat_of(&self, thread: Thread) -> Option<perf_procfs::Stat> {
        self.proc.thread_stat(thread.pid, thread.tid).ok()
    }
}
