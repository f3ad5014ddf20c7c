//! Names the wakers that are not recorded, of which the kernel gives only the ids.

use perf_data::{Comm, Encoder};
use perf_offcpu::{Thread, Waker, WakerKind};
use perf_procfs::Procfs;
use rustc_hash::FxHashSet;

/// Beyond this many, it starts again.
const MOST_NAMED: usize = 16_384;

pub(super) struct Outsiders {
    encoder: Encoder,
    named: FxHashSet<Thread>,
}

impl Outsiders {
    /// `encoder` is that of the first event.
    pub(super) fn new(encoder: Encoder) -> Self {
        Self {
            encoder,
            named: FxHashSet::default(),
        }
    }

    /// For the next file.
    pub(super) fn forget(&mut self) {
        self.named.clear();
    }

    /// Appends a record with its process's name, once. One in another pid namespace has no id.
    pub(super) fn name(&mut self, waker: &Waker, out: &mut Vec<u8>) {
        let Thread { pid, tid } = waker.thread;
        if self.named.len() == MOST_NAMED {
            self.forget();
        }
        if waker.kind == WakerKind::Outside
            && pid != 0
            && self.named.insert(waker.thread)
            && let Ok(name) = std::fs::read(Procfs::current().path(format!("proc/{pid}/comm")))
        {
            self.encoder.comm(
                out,
                &Comm {
                    pid,
                    tid,
                    name: name.trim_ascii_end(),
                    exec: false,
                },
            );
        }
    }
}
