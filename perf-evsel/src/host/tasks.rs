//! Running processes and their threads.

use std::os::unix::fs::MetadataExt;
use std::str::FromStr;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::{Host, MOUNT_PROC, entries, read};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thread {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

impl Host {
    /// The process that a thread belongs to.
    pub(crate) fn process_of(&self, tid: u32) -> Option<u32> {
        self.status(tid, "Tgid")?.parse().ok()
    }

    pub(crate) fn parent_of(&self, tid: u32) -> Option<u32> {
        self.status(tid, "PPid")?.parse().ok()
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
        self.numbered(&format!("/proc/{pid}/task"))
            .into_iter()
            .map(move |tid| Thread { pid, tid })
    }

    pub(crate) fn owner_of(&self, task: impl std::fmt::Display) -> Option<u32> {
        Some(self.path(format!("/proc/{task}")).metadata().ok()?.uid())
    }

    pub(crate) fn processes_of(&self, user: u32) -> Vec<u32> {
        let mut pids = self.numbered("/proc");
        pids.retain(|&pid| self.owner_of(pid) == Some(user));
        pids
    }

    /// The letter that `ps` shows, or `None` once the thread is gone.
    pub(crate) fn state_of(&self, thread: Thread) -> Option<char> {
        self.stat_field(thread, 3)
    }

    pub(crate) fn last_cpu_of(&self, thread: Thread) -> Option<usize> {
        self.stat_field(thread, 39)
    }

    pub(crate) fn is_realtime(&self, thread: Thread) -> bool {
        let policy = self.stat_field(thread, 41);
        matches!(
            policy,
            Some(libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE)
        )
    }

    /// Numbered as in proc_pid_stat(5).
    fn stat_field<T: FromStr>(&self, thread: Thread, number: usize) -> Option<T> {
        let stat = read(&self.path(format!("/proc/{}/task/{}/stat", thread.pid, thread.tid)))?;
        // The name, which is field 2, may itself hold parentheses.
        stat.rsplit_once(") ")?
            .1
            .split(' ')
            .nth(number - 3)?
            .parse()
            .ok()
    }

    fn numbered(&self, directory: &str) -> Vec<u32> {
        let names = entries(&self.path(directory));
        let mut numbers: Vec<_> = names.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }
}
