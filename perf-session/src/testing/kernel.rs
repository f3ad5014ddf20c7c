//! Plays the kernel of a machine with a few CPUs, and knows the true name of every sample.

use super::gate::{Gate, wait_until};
use super::reading::Named;
use crate::handover::ring::Ring;
use perf_data::{Attr, AttrFlags, Comm, Encoder, Event, Mapping, Sample, SampleType, Task};
use perf_evsel::Role;
use perf_mmap::RingReader;
use perf_mmap::simulate::{self, ForwardKernel, OverwriteKernel};
use std::io;
use std::sync::Arc;

pub(crate) const SAMPLE_LEN: usize = 256;
pub(crate) const OVERWRITE_RING_LEN: usize = 64 << 10;
const FORWARD_RING_LEN: usize = 4 << 20;

/// Above every real pid, so that `/proc` has nothing to add.
const FIRST_PID: u32 = 5_000_000;
pub(crate) const TEXT: u64 = 0x40_0000;
const CLOCK_ID: u64 = 1;
const TRACKING_ID: u64 = 2;

#[derive(Clone, Copy)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    comm: &'static str,
    program: &'static str,
}

pub(crate) struct Kernel {
    pub(crate) events: Vec<Event>,
    /// What a scan of `/proc` would have found.
    pub(crate) scan: Vec<u8>,
    /// The recorder's side of each ring.
    pub(crate) ring_ends: Vec<Ring>,
    /// By CPU. A pass over its forward ring comes here just after it has fixed its end.
    pub(crate) gates: Vec<Arc<Gate>>,
    /// Every sample so far, oldest first.
    pub(crate) samples: Vec<Named>,
    forward: Vec<ForwardKernel>,
    overwrite: Vec<OverwriteKernel>,
    time: u64,
    last_pid: u32,
    noise: u64,
}

impl Kernel {
    pub(crate) fn new() -> Self {
        Self::with_rings(2, FORWARD_RING_LEN)
    }

    /// One ring for each CPU takes all records.
    pub(crate) fn with_rings(cpus: u32, bytes: usize) -> Self {
        let event = |config, name, id| {
            let mut attr = Attr::new(Attr::TYPE_SOFTWARE, config);
            let trailer = SampleType::IDENTIFIER | SampleType::TID | SampleType::TIME;
            attr.set_sample_type(trailer | SampleType::IP | SampleType::CALLCHAIN);
            attr.set(AttrFlags::SAMPLE_ID_ALL, true);
            Event::new(attr, name, vec![id])
        };
        let mut kernel = Self {
            events: vec![event(0, "clock", CLOCK_ID), event(9, "dummy", TRACKING_ID)],
            scan: Vec::new(),
            ring_ends: Vec::new(),
            gates: (0..cpus).map(|_| Arc::default()).collect(),
            samples: Vec::new(),
            forward: Vec::new(),
            overwrite: Vec::new(),
            time: 1_000_000_000,
            last_pid: FIRST_PID,
            noise: 1,
        };
        for (cpu, gate) in (0..).zip(kernel.gates.clone()) {
            let (ring, reader) = simulate::forward(bytes, 0);
            kernel.forward.push(ring);
            kernel.ring_ends.push(Ring {
                reader: Box::new(Gated { reader, gate }),
                role: Role::Forward,
                bytes,
                cpu: Some(cpu),
                descriptors: Vec::new(),
            });
        }
        kernel
    }

    /// Samples go to overwrite rings instead.
    pub(crate) fn overwriting() -> Self {
        let mut kernel = Self::new();
        kernel.events[0].attr.set(AttrFlags::WRITE_BACKWARD, true);
        for cpu in 0..2 {
            let (ring, reader) = simulate::overwrite(OVERWRITE_RING_LEN, 0);
            kernel.overwrite.push(ring);
            kernel.ring_ends.push(Ring {
                reader,
                role: Role::Overwrite,
                bytes: OVERWRITE_RING_LEN,
                cpu: Some(cpu),
                descriptors: Vec::new(),
            });
        }
        kernel
    }

    pub(crate) fn take_rings(&mut self) -> Vec<Ring> {
        std::mem::take(&mut self.ring_ends)
    }

    /// A process that ran before the recording.
    pub(crate) fn existing(&mut self, name: &'static str) -> Process {
        let process = self.new_process(name, name);
        let encoder = Encoder::new(&self.events[0].attr);
        encoder.fork(&mut self.scan, &process.task(1), false);
        encoder.comm(&mut self.scan, &process.comm(false));
        encoder.mmap(&mut self.scan, &process.mapping());
        process
    }

    pub(crate) fn fork(&mut self, cpu: usize, parent: Process) -> Process {
        let child = self.new_process(parent.comm, parent.program);
        self.track(cpu, |to, out| to.fork(out, &child.task(parent.pid), true));
        child
    }

    /// Forks, and runs the program `name` in the child.
    pub(crate) fn spawn(&mut self, cpu: usize, parent: Process, name: &'static str) -> Process {
        let mut child = self.fork(cpu, parent);
        self.exec(cpu, &mut child, name);
        child
    }

    pub(crate) fn exec(&mut self, cpu: usize, process: &mut Process, name: &'static str) {
        process.comm = name;
        self.track(cpu, |to, out| to.comm(out, &process.comm(true)));
        self.map_over(cpu, process, name);
    }

    /// Maps another file where the samples fall.
    pub(crate) fn map_over(&mut self, cpu: usize, process: &mut Process, path: &'static str) {
        process.program = path;
        self.track(cpu, |to, out| to.mmap(out, &process.mapping()));
    }

    pub(crate) fn rename(&mut self, cpu: usize, process: &mut Process, comm: &'static str) {
        process.comm = comm;
        self.track(cpu, |to, out| to.comm(out, &process.comm(false)));
    }

    pub(crate) fn exit(&mut self, cpu: usize, process: Process) {
        self.track(cpu, |to, out| to.exit(out, &process.task(1)));
    }

    /// Samples `process` on `cpu`, which the lowest bits of the address tell.
    pub(crate) fn run(&mut self, cpu: usize, process: Process, samples: usize) {
        for _ in 0..samples {
            self.time += 1000;
            // It compresses to about half.
            let callchain = [(); 25].map(|()| {
                self.noise = self.noise.wrapping_mul(6_364_136_223_846_793_005) ^ 1;
                self.noise = self.noise.rotate_left(17);
                self.noise >> 40
            });
            let mut sample = Sample::new(process.pid, process.pid, TEXT + cpu as u64, self.time);
            sample.callchain = &callchain;
            let mut record = Vec::with_capacity(SAMPLE_LEN);
            let encoder = Encoder::new(&self.events[0].attr).id(CLOCK_ID);
            encoder.sample(&mut record, &sample);
            assert_eq!(record.len(), SAMPLE_LEN);
            assert!(match self.overwrite.get_mut(cpu) {
                Some(ring) => ring.write(&record),
                None => self.forward[cpu].write(&record),
            });
            self.samples.push(Named {
                time: self.time,
                cpu,
                pid: process.pid,
                comm: Some(process.comm.into()),
                binary: Some(process.program.into()),
            });
        }
    }

    /// Gives each CPU 400 samples of processes that begin, change their names and end on the other.
    pub(crate) fn run_jobs(&mut self, shell: Process) {
        for (cpu, other, name) in [(0, 1, "/bin/cc"), (1, 0, "/bin/ld")] {
            let mut job = self.spawn(other, shell, name);
            self.run(cpu, job, 100);
            self.rename(other, &mut job, "renamed");
            self.run(cpu, job, 100);
            let child = self.fork(other, job);
            self.exit(other, job);
            self.run(cpu, child, 100);
            self.exit(other, child);
            self.run(cpu, shell, 100);
        }
    }

    pub(crate) fn unread(&self, cpu: usize) -> usize {
        self.forward[cpu].unread()
    }

    pub(crate) fn wait_until_drained(&self, cpu: usize) {
        wait_until("a ring is drained", || self.unread(cpu) == 0);
    }

    fn new_process(&mut self, comm: &'static str, program: &'static str) -> Process {
        self.last_pid += 1;
        let pid = self.last_pid;
        Process { pid, comm, program }
    }

    fn track(&mut self, cpu: usize, encode: impl FnOnce(Encoder, &mut Vec<u8>)) {
        self.time += 1000;
        let encoder = Encoder::new(&self.events[1].attr).id(TRACKING_ID);
        let mut record = Vec::new();
        encode(encoder.at(self.time), &mut record);
        assert!(self.forward[cpu].write(&record));
    }
}

impl Process {
    fn task(self, parent: u32) -> Task {
        Task {
            pid: self.pid,
            tid: self.pid,
            ppid: parent,
            ptid: parent,
        }
    }

    fn comm(self, exec: bool) -> Comm<'static> {
        Comm {
            pid: self.pid,
            tid: self.pid,
            name: self.comm.as_bytes(),
            exec,
        }
    }

    fn mapping(self) -> Mapping<'static> {
        Mapping {
            pid: self.pid,
            tid: self.pid,
            start: TEXT,
            len: 4096,
            prot: (libc::PROT_READ | libc::PROT_EXEC) as u32,
            path: self.program.as_bytes(),
            ..Mapping::default()
        }
    }
}

struct Gated {
    reader: Box<dyn RingReader>,
    gate: Arc<Gate>,
}

impl RingReader for Gated {
    fn begin_pass(&mut self) -> io::Result<usize> {
        let len = self.reader.begin_pass();
        self.gate.pass();
        len
    }

    fn pending(&mut self) -> io::Result<&[u8]> {
        self.reader.pending()
    }

    fn release(&mut self, len: usize) -> io::Result<()> {
        self.reader.release(len)
    }

    fn unread(&self) -> usize {
        self.reader.unread()
    }
}
