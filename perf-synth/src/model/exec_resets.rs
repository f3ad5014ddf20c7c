//! Makes readers drop a program's mappings when its process runs another.

use std::collections::HashMap;

use perf_data::record::{Kind, Record, records};
use perf_data::{AttrFlags, Comm, Encoder, Event, Layouts, Namespaces, SampleType, Task};

/// How many processes make a generation of the table. Two are kept.
const GENERATION: usize = 16_384;

/// What a FORK record makes readers forget, and the exec's own records do not tell again.
#[derive(Debug, Default)]
struct Origin {
    parent: u32,
    namespaces: Option<Namespaces>,
}

/// Inserts a FORK record that copies no mappings before each exec.
///
/// perf 6 keeps the old program's mappings. Its unwinder then takes the old place of a library for
/// the new one, and nearly every copied stack ends early. The real FORK stays as it is, so samples
/// between fork and exec keep their names. A parent that is not among the latest 16,384 processes
/// to be announced is given as 0.
#[derive(Debug)]
pub struct ExecResets {
    layouts: Layouts,
    /// None if nothing is to be inserted.
    encoder: Option<Encoder>,
    newer: HashMap<u32, Origin>,
    older: HashMap<u32, Origin>,
}

impl ExecResets {
    /// For a recording of these events. It inserts nothing unless they copy stacks and have times.
    /// Nor does it if one has the kernel walk user frames: inside execve(2), the first of those is
    /// still in the old program.
    pub fn new(events: &[Event]) -> Self {
        let layouts = Layouts::new(events);
        let is_safe = |Event { attr, .. }: &Event| {
            let fields = attr.sample_type();
            let walks = fields.contains(SampleType::CALLCHAIN)
                && !attr.has(AttrFlags::EXCLUDE_CALLCHAIN_USER);
            fields.contains(SampleType::TIME) && attr.has(AttrFlags::SAMPLE_ID_ALL) && !walks
        };
        let wanted = layouts.copies_stacks() && events.iter().all(is_safe);
        Self {
            encoder: events
                .first()
                .filter(|_| wanted)
                .map(|event| Encoder::new(&event.attr)),
            layouts,
            newer: HashMap::new(),
            older: HashMap::new(),
        }
    }

    /// Takes whole records on their way to a file, and returns them with the insertions.
    pub fn insert(&mut self, side_band: Vec<u8>) -> Vec<u8> {
        let Some(encoder) = self.encoder else {
            return side_band;
        };
        let mut out = Vec::with_capacity(side_band.len());
        for record in records(&side_band) {
            if let Some(Comm {
                pid, exec: true, ..
            }) = Comm::parse(record)
                && let Some(time @ 1..) = self.layouts.time(record)
            {
                let (encoder, origin) = (encoder.at(time), self.origin(pid));
                let task = Task {
                    pid,
                    tid: pid,
                    ppid: origin.parent,
                    ptid: origin.parent,
                };
                encoder.fork(&mut out, &task, false);
                if let Some(namespaces) = &origin.namespaces {
                    encoder.namespaces(&mut out, namespaces);
                }
            } else {
                self.learn(record);
            }
            out.extend_from_slice(record.bytes());
        }
        out
    }

    fn learn(&mut self, record: Record<'_>) {
        if let Some(task) = Task::parse(record).filter(|task| task.tid == task.pid) {
            if record.kind() == Kind::FORK {
                self.origin(task.pid).parent = task.ppid;
            }
        } else if let Some(namespaces) = Namespaces::parse(record).filter(|it| it.tid == it.pid) {
            let origin = self.origin(namespaces.pid);
            origin.namespaces = Some(namespaces);
        }
    }

    /// An EXIT takes nothing out, since it can overtake the exec from another ring.
    fn origin(&mut self, pid: u32) -> &mut Origin {
        if self.newer.len() >= GENERATION && !self.newer.contains_key(&pid) {
            let known = self.older.remove_entry(&pid);
            self.older = std::mem::replace(&mut self.newer, known.into_iter().collect());
        }
        let older = &mut self.older;
        self.newer
            .entry(pid)
            .or_insert_with(|| older.remove(&pid).unwrap_or_default())
    }
}
