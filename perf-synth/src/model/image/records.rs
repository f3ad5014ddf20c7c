//! The records that tell an image's history.

use perf_data::record::Record;
use perf_data::{Comm, Namespaces, Task};

use super::{End, Image, Label, Past, Thread};
use crate::model::replay::{Script, Step};
use crate::model::space::Region;

impl Image {
    /// `announced` says that the image before this one's exec is in the script too.
    pub(in crate::model) fn replay(&self, announced: bool, script: &mut Script) {
        let (pid, (ppid, ptid)) = (self.pid, self.parent.unwrap_or_default());
        let leader = Task {
            pid,
            tid: pid,
            ppid,
            ptid,
        };
        if self.parent.is_some() && !announced {
            script.add(self.leader.born, Step::Process, |to, out| {
                to.fork(out, &leader, false)
            });
        }
        for (past, ended) in &self.past {
            match past {
                Past::Thread(tid, thread) => {
                    self.replay_thread(*tid, thread, script);
                    script.add(*ended, Step::Exit, |to, out| to.exit(out, &self.task(*tid)));
                }
                Past::Name(tid, name) => self.replay_name(*tid, name, script),
                Past::Namespaces(label) => script.copy(label.since, &label.bytes),
                Past::Region(_) => {}
            }
        }
        self.replay_thread(pid, &self.leader, script);
        for (&tid, thread) in &self.others {
            self.replay_thread(tid, thread, script);
        }
        if let Some(End::Exit(time)) = self.end {
            script.add(time, Step::Exit, |to, out| to.exit(out, &leader));
        }
    }

    fn replay_thread(&self, tid: u32, thread: &Thread, script: &mut Script) {
        if tid != self.pid {
            script.add(thread.born, Step::Thread, |to, out| {
                to.fork(out, &self.task(tid), false)
            });
        }
        if let Some(name) = &thread.name {
            self.replay_name(tid, name, script);
        }
        if let Some(label) = &thread.namespaces {
            script.copy(label.since, &label.bytes);
        }
    }

    fn replay_name(&self, tid: u32, name: &Label, script: &mut Script) {
        let exec = self.from_exec && tid == self.pid && name.since == self.began;
        let comm = Comm {
            pid: self.pid,
            tid,
            name: &name.bytes,
            exec,
        };
        let step = if exec { Step::Exec } else { Step::Fact };
        script.add(name.since, step, |to, out| to.comm(out, &comm));
    }

    pub(in crate::model) fn replay_region(
        &self,
        region: &Region,
        not_before: u64,
        script: &mut Script,
    ) {
        // An inherited region is older than the process.
        let since = region.since.max(self.began).max(not_before);
        script.add(since, Step::Fact, |to, out| {
            to.mmap(out, &region.mapping(self.pid))
        });
    }

    /// Begins the process again with the mappings of `lender`. Readers then forget its threads and
    /// their labels, so those that it had at `moment` follow. All bears the time `stamp`.
    pub(in crate::model) fn replay_as_copy(
        &self,
        lender: u32,
        moment: u64,
        stamp: u64,
        script: &mut Script,
    ) {
        let pid = self.pid;
        let leader = Task {
            ppid: lender,
            ptid: lender,
            ..self.task(pid)
        };
        script.add(stamp, Step::Process, |to, out| to.fork(out, &leader, true));

        let mut threads = vec![(pid, &self.leader)];
        threads.extend(self.others.iter().map(|(&tid, thread)| (tid, thread)));
        let (mut names, mut namespaces) = (Vec::new(), Vec::new());
        for past in self.past_after(moment) {
            match past {
                Past::Thread(tid, thread) => threads.push((*tid, thread)),
                Past::Name(tid, name) => names.push((*tid, name)),
                Past::Namespaces(label) => namespaces.push(label),
                Past::Region(_) => {}
            }
        }
        for (tid, thread) in threads {
            if tid != pid && thread.born <= moment {
                script.add(stamp, Step::Thread, |to, out| {
                    to.fork(out, &self.task(tid), false)
                });
            }
            names.extend(thread.name.iter().map(|name| (tid, name)));
            namespaces.extend(&thread.namespaces);
        }
        for (tid, name) in names.into_iter().filter(|(_, name)| name.since <= moment) {
            let comm = Comm {
                pid,
                tid,
                name: &name.bytes,
                exec: false,
            };
            script.add(stamp, Step::Fact, |to, out| to.comm(out, &comm));
        }
        for label in namespaces.into_iter().filter(|label| label.since <= moment) {
            if let Some(links) = Record::first(&label.bytes).and_then(Namespaces::parse) {
                script.add(stamp, Step::Fact, |to, out| to.namespaces(out, &links));
            }
        }
    }

    /// A thread as the leader's child, since the one that really made it may be forgotten.
    fn task(&self, tid: u32) -> Task {
        Task {
            pid: self.pid,
            tid,
            ppid: self.pid,
            ptid: self.pid,
        }
    }
}
