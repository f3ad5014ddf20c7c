//! The threads that `-p`, `-t` and `-u` stand for.

use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, Thread};
use crate::plan::Running;

#[derive(Default)]
pub(super) struct Targets {
    processes: Vec<u32>,
    threads: Vec<Thread>,
    user: Option<u32>,
    /// The tasks that exist although `/proc` does not show them.
    hidden: Vec<u32>,
}

impl Targets {
    pub(super) fn find(running: &Running, host: &Host) -> Result<Self> {
        let mut targets = Self {
            user: running.user,
            ..Self::default()
        };
        for &id in &running.pids {
            match host.process_of(id) {
                Some(pid) => targets.processes.push(pid),
                None => targets.add_hidden(id, "process", host)?,
            }
        }
        for &tid in &running.tids {
            match host.process_of(tid) {
                Some(pid) => targets.threads.push(Thread { pid, tid }),
                None => targets.add_hidden(tid, "thread", host)?,
            }
        }
        Ok(targets)
    }

    fn add_hidden(&mut self, tid: u32, what: &str, host: &Host) -> Result<()> {
        if !host.has_task(tid) {
            let message = format!("no {what} has the id {tid}; 'ps -eLf' lists the running ones");
            return Err(Error::new(ErrorKind::NoTarget, message));
        }
        self.hidden.push(tid);
        self.threads.push(Thread { pid: tid, tid });
        Ok(())
    }

    pub(super) fn note_on_hidden(&self, host: &Host) -> Option<String> {
        let whom = match self.hidden[..] {
            [] => return None,
            [tid] => format!("task {tid}"),
            [tid, ref more @ ..] => format!("task {tid} and {} more", more.len()),
        };
        let (cause, cure) = host.why_hidden(&whom);
        Some(format!(
            "{cause}, so the target has no names or symbols, and of the threads that it has now only those whose ids were given are recorded; {cure}"
        ))
    }

    pub(super) fn none_found(&self, host: &Host) -> Error {
        let message = if self.user.is_some() && host.hides_processes() {
            let (cause, cure) = host.why_hidden("other users' processes");
            format!("found no process of that user, but {cause}\n{cure}")
        } else {
            "the target has no running thread; check that it is alive with 'ps -eLf'".into()
        };
        Error::new(ErrorKind::NoTarget, message)
    }

    pub(super) fn list(&self, host: &Host) -> Vec<Thread> {
        let mut processes = self.user.map_or(Vec::new(), |user| host.processes_of(user));
        // Recording ourselves would never end.
        processes.retain(|&pid| pid != std::process::id());
        processes.extend(&self.processes);
        let mut threads: Vec<_> = processes
            .into_iter()
            .flat_map(|pid| host.threads_of(pid))
            .collect();
        threads.extend(&self.threads);
        threads.sort_unstable_by_key(|thread| thread.tid);
        threads.dedup();
        threads
    }
}
