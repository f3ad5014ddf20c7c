//! Making up records that look like the kernel's.

use crate::record::Kind;
use crate::side_band::{
    MISC_COMM_EXEC, MISC_FORK_WITHOUT_MAPS, MISC_MMAP_BUILD_ID, MISC_MMAP_DATA,
};
use crate::wire::{MAX_PATH_LEN, Put, cpu_mode, put_record};
use crate::{
    Attr, AttrFlags, Cgroup, Comm, CpuTime, FileId, Ksymbol, Mapping, Namespaces, SampleType,
    Spent, Task,
};

mod sample;
mod tool;

pub use sample::Sample;
pub use tool::{IdIndexEntry, TimeConv};

const MAX_COMM_LEN: usize = 15;
const MAX_SYMBOL_LEN: usize = 511;
const MAX_NAMESPACES: usize = 64;

/// Appends records to a buffer, with the trailer that an event calls for.
///
/// Text that is too long for its record is cut short.
#[derive(Clone, Copy, Debug)]
pub struct Encoder {
    attr: Attr,
    time: u64,
    id: u64,
    cpu: u32,
}

impl Encoder {
    /// Readers take id 0 for the first event, so give that one's attr unless you set an [`id`](Self::id).
    pub fn new(first_event: &Attr) -> Self {
        Self {
            attr: *first_event,
            time: 0,
            id: 0,
            cpu: 0,
        }
    }

    /// Stamps trailers with a time. Readers deliver the default, 0, at once and unsorted.
    #[must_use]
    pub fn at(self, time: u64) -> Self {
        Self { time, ..self }
    }

    /// Stamps trailers and samples with the id of one of the event's descriptors.
    #[must_use]
    pub fn id(self, id: u64) -> Self {
        Self { id, ..self }
    }

    /// Stamps trailers with a CPU.
    #[must_use]
    pub fn cpu(self, cpu: u32) -> Self {
        Self { cpu, ..self }
    }

    /// Names a thread.
    pub fn comm(&self, out: &mut Vec<u8>, comm: &Comm<'_>) {
        let misc = if comm.exec { MISC_COMM_EXEC } else { 0 };
        self.with_trailer(out, Kind::COMM, misc, |out| {
            out.put(&[comm.pid, comm.tid]);
            out.put_text(comm.name, MAX_COMM_LEN, 8);
        });
    }

    /// Begins a thread. With `copy_maps`, a new process gets its parent's mappings.
    pub fn fork(&self, out: &mut Vec<u8>, task: &Task, copy_maps: bool) {
        let misc = if copy_maps { 0 } else { MISC_FORK_WITHOUT_MAPS };
        self.task(out, Kind::FORK, misc, task);
    }

    /// Ends a thread.
    pub fn exit(&self, out: &mut Vec<u8>, task: &Task) {
        self.task(out, Kind::EXIT, 0, task);
    }

    /// Announces a mapping: as MMAP for kernel code known only by its path, otherwise as MMAP2.
    pub fn mmap(&self, out: &mut Vec<u8>, map: &Mapping<'_>) {
        let (kind, id_bit) = match map.file {
            FileId::Unknown if map.kernel => (Kind::MMAP, 0),
            FileId::BuildId(_) => (Kind::MMAP2, MISC_MMAP_BUILD_ID),
            _ => (Kind::MMAP2, 0),
        };
        let data_bit = if map.data { MISC_MMAP_DATA } else { 0 };
        self.with_trailer(out, kind, cpu_mode(map.kernel) | data_bit | id_bit, |out| {
            out.put(&[map.pid, map.tid]);
            out.put(&[map.start, map.len, map.pgoff]);
            if kind == Kind::MMAP2 {
                put_file_id(out, map.file);
                out.put(&[map.prot, map.flags]);
            }
            out.put_text(map.path, MAX_PATH_LEN, 8);
        });
    }

    /// Gives a thread's namespaces.
    pub fn namespaces(&self, out: &mut Vec<u8>, namespaces: &Namespaces) {
        let links = namespaces.links.iter().take(MAX_NAMESPACES);
        self.with_trailer(out, Kind::NAMESPACES, 0, |out| {
            out.put(&[namespaces.pid, namespaces.tid]);
            out.put(&(links.len() as u64));
            links.for_each(|&(device, inode)| out.put(&[device, inode]));
        });
    }

    /// Names a cgroup.
    pub fn cgroup(&self, out: &mut Vec<u8>, cgroup: &Cgroup<'_>) {
        self.with_trailer(out, Kind::CGROUP, 0, |out| {
            out.put(&cgroup.id);
            out.put_text(cgroup.path, MAX_PATH_LEN, 8);
        });
    }

    /// Names kernel code that was made at run time.
    pub fn ksymbol(&self, out: &mut Vec<u8>, symbol: &Ksymbol<'_>) {
        self.with_trailer(out, Kind::KSYMBOL, 0, |out| {
            out.put(&symbol.start);
            out.put(&symbol.len);
            out.put(&[symbol.kind, symbol.unregister.into()]);
            out.put_text(symbol.name, MAX_SYMBOL_LEN, 8);
        });
    }

    /// Says that the BPF program with this id and tag is loaded. Its KSYMBOL records come first.
    pub fn bpf_load(&self, out: &mut Vec<u8>, id: u32, tag: [u8; 8]) {
        self.with_trailer(out, Kind::BPF_EVENT, 0, |out| {
            out.put(&[1_u16, 0]);
            out.put(&id);
            out.put(&tag);
        });
    }

    /// Reports records that the ring of descriptor `id` lost.
    pub fn lost(&self, out: &mut Vec<u8>, id: u64, count: u64) {
        self.with_trailer(out, Kind::LOST, 0, |out| out.put(&[id, count]));
    }

    /// Reports samples lost by the event that [`id`](Self::id) names.
    pub fn lost_samples(&self, out: &mut Vec<u8>, count: u64) {
        self.with_trailer(out, Kind::LOST_SAMPLES, 0, |out| out.put(&count));
    }

    /// Stores time on a CPU, under the event that [`id`](Self::id) names.
    pub fn cpu_time(&self, out: &mut Vec<u8>, time: &CpuTime) {
        let (misc, ids) = match time.spent {
            Spent::ByThread { pid, tid } => (0, [pid, tid]),
            Spent::InEarlierFiles => (0, [u32::MAX; 2]),
            Spent::InUserSpace => (cpu_mode(false), [u32::MAX; 2]),
            Spent::InKernel => (cpu_mode(true), [u32::MAX; 2]),
        };
        self.with_trailer(out, Kind::READ, misc, |out| {
            out.put(&ids);
            self.put_counter(out);
            out.put(&[time.nanoseconds, time.since]);
        });
    }

    fn task(&self, out: &mut Vec<u8>, kind: Kind, misc: u16, task: &Task) {
        self.with_trailer(out, kind, misc, |out| {
            out.put(&[task.pid, task.ppid, task.tid, task.ptid]);
            out.put(&self.time);
        });
    }

    fn with_trailer(
        &self,
        out: &mut Vec<u8>,
        kind: Kind,
        misc: u16,
        body: impl FnOnce(&mut Vec<u8>),
    ) {
        put_record(out, kind, misc, |out| {
            body(out);
            if self.attr.has(AttrFlags::SAMPLE_ID_ALL) {
                self.put_fields(
                    out,
                    &[
                        (SampleType::TID, 0),
                        (SampleType::TIME, self.time),
                        (SampleType::ID, self.id),
                        (SampleType::STREAM_ID, self.id),
                        (SampleType::CPU, pair(self.cpu, 0)),
                        (SampleType::IDENTIFIER, self.id),
                    ],
                );
            }
        });
    }

    fn samples(&self, field: SampleType) -> bool {
        self.attr.sample_type().intersects(field)
    }

    /// Appends those of the fields that the event samples.
    fn put_fields(&self, out: &mut Vec<u8>, fields: &[(SampleType, u64)]) {
        for (_, value) in fields.iter().filter(|(field, _)| self.samples(*field)) {
            out.put(value);
        }
    }
}

fn pair(first: u32, second: u32) -> u64 {
    zerocopy::transmute!([first, second])
}

fn put_file_id(out: &mut Vec<u8>, file: FileId) {
    match file {
        FileId::Unknown => out.put_zeros(24),
        FileId::Inode {
            major,
            minor,
            inode,
            generation,
        } => out.put(&[pair(major, minor), inode, generation]),
        FileId::BuildId(id) => {
            out.put(&[id.len, 0, 0, 0]);
            out.put(&id.padded);
        }
    }
}
