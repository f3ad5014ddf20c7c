//! What the fuzz targets share.

use arbitrary::Arbitrary;
use perf_data::{Attr, AttrFlags, Event, ReadFormat, SampleType};
use std::fs;
use std::path::Path;

/// A record with a true header and any body.
#[derive(Arbitrary, Debug)]
pub struct AnyRecord {
    kind: u8,
    misc: u16,
    /// Small words are what counts, lengths and ids look like.
    words: Vec<Word>,
}

#[derive(Arbitrary, Debug)]
enum Word {
    Small(u8),
    Pair(u8, u8),
    Any(u64),
}

impl AnyRecord {
    pub fn bytes(&self) -> Vec<u8> {
        let words = &self.words[..self.words.len().min(8000)];
        let mut bytes = u32::from(self.kind % 22 + 1).to_ne_bytes().to_vec();
        bytes.extend(self.misc.to_ne_bytes());
        bytes.extend((8 + 8 * words.len() as u16).to_ne_bytes());
        for word in words {
            let value = match *word {
                Word::Small(value) => value.into(),
                Word::Pair(low, high) => u64::from(low) | u64::from(high) << 32,
                Word::Any(value) => value,
            };
            bytes.extend(value.to_ne_bytes());
        }
        bytes
    }
}

/// The parts of an attr that decide what its records look like.
#[derive(Arbitrary, Debug)]
pub struct AnyAttr {
    sample_type: u32,
    read_format: u8,
    branches: u32,
    registers: u8,
    stack: u8,
    trailers: bool,
}

/// One event, or two whose ids are 1 and 2.
pub fn events((first, second): &(AnyAttr, Option<AnyAttr>)) -> Vec<Event> {
    let event = |(any, id): (&AnyAttr, u64)| {
        let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
        attr.set_sample_type(SampleType::from_bits_retain(any.sample_type.into()));
        attr.set_read_format(ReadFormat::from_bits_retain(any.read_format.into()));
        attr.set(AttrFlags::SAMPLE_ID_ALL, any.trailers);
        attr.branch_sample_type = any.branches.into();
        attr.sample_regs_user = any.registers.into();
        attr.sample_stack_user = any.stack.into();
        Event::new(attr, "event", vec![id])
    };
    [first]
        .into_iter()
        .chain(second)
        .zip(1..)
        .map(event)
        .collect()
}

/// The `/proc` and `/sys` of a small machine with one process.
pub const MACHINE: &[(&str, &str)] = &[
    ("proc/7/status", STATUS),
    ("proc/7/maps", MAPS),
    ("proc/7/task/7/status", STATUS),
    ("proc/7/task/7/maps", MAPS),
    (
        "proc/7/task/7/stat",
        "7 (a b) S 1 7 7 0 -1 4194560 1 0 0 0\n",
    ),
    ("proc/self/status", STATUS),
    ("proc/self/uid_map", "0 0 4294967295\n"),
    (
        "proc/self/limits",
        "Max open files  1024  4096  files\nMax locked memory  65536  65536  bytes\n",
    ),
    ("proc/self/mountinfo", MOUNTS),
    (
        "proc/cpuinfo",
        "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t: 85\nmodel name\t: Xeon\nstepping\t: 4\n",
    ),
    ("proc/meminfo", "MemTotal:  1024 kB\nMemFree:  512 kB\n"),
    (
        "proc/kallsyms",
        "ffffffff81000000 T _text\nffffffff81000000 T _stext\nffffffff82000000 T _etext\n",
    ),
    ("proc/modules", "ext4 4096 1 - Live 0xffffffffc0000000\n"),
    (
        "lib/modules/6.1/modules.dep",
        "kernel/fs/ext4.ko.xz: kernel/lib/crc16.ko\n",
    ),
    ("proc/sys/kernel/osrelease", "6.1\n"),
    ("proc/sys/kernel/arch", "x86_64\n"),
    ("proc/sys/kernel/perf_event_paranoid", "2\n"),
    ("proc/sys/kernel/perf_event_mlock_kb", "516\n"),
    ("proc/sys/kernel/perf_event_max_stack", "127\n"),
    ("proc/sys/kernel/perf_event_max_sample_rate", "50000\n"),
    (
        "sys/kernel/notes",
        "\x04\0\0\0\x04\0\0\0\x03\0\0\0GNU\0abcd",
    ),
    ("sys/devices/system/cpu/online", "0-3\n"),
    ("sys/devices/system/cpu/present", "0-3\n"),
    ("sys/devices/system/cpu/cpu0/topology/core_id", "0\n"),
    (
        "sys/devices/system/cpu/cpu0/topology/physical_package_id",
        "0\n",
    ),
    (
        "sys/devices/system/cpu/cpu0/topology/core_cpus_list",
        "0,2\n",
    ),
    (
        "sys/devices/system/cpu/cpu0/topology/thread_siblings_list",
        "0,2\n",
    ),
    (
        "sys/devices/system/cpu/cpu0/topology/package_cpus_list",
        "0-3\n",
    ),
    ("sys/devices/system/node/online", "0\n"),
    ("sys/devices/system/node/node0/cpulist", "0-3\n"),
    (
        "sys/devices/system/node/node0/meminfo",
        "Node 0 MemTotal:  1024 kB\nNode 0 MemFree:  512 kB\n",
    ),
    ("sys/bus/event_source/devices/cpu/type", "4\n"),
    (
        "sys/bus/event_source/devices/cpu/format/event",
        "config:0-7,32-35\n",
    ),
    (
        "sys/bus/event_source/devices/cpu/format/ldlat",
        "config1:0-15\n",
    ),
    (
        "sys/bus/event_source/devices/cpu/events/mem-loads",
        "event=0xcd,ldlat=3\n",
    ),
    ("sys/bus/event_source/devices/uncore_imc_0/type", "20\n"),
    ("sys/bus/event_source/devices/uncore_imc_0/cpumask", "0,2\n"),
    (
        "sys/bus/event_source/devices/uncore_imc_0/format/event",
        "config:0-7\n",
    ),
    (
        "sys/bus/event_source/devices/uncore_imc_0/events/reads",
        "event=4\n",
    ),
    (
        "sys/bus/event_source/devices/uncore_imc_0/events/reads.scale",
        "6.1e-5\n",
    ),
    (
        "sys/kernel/tracing/dynamic_events",
        "p:probe_app/run /app:0x10\n",
    ),
    ("sys/kernel/tracing/events/sched/sched_switch/id", "10\n"),
    ("sys/kernel/tracing/events/probe_app/run/id", "11\n"),
];

const STATUS: &str = "Name:\ta\\nb\nTgid:\t7\nPid:\t7\nPPid:\t1\nUid:\t0\t0\t0\t0\nVmPeak:\t4 kB\nThreads:\t1\nCapEff:\t0000000000000000\n";
const MAPS: &str = "00400000-00401000 r-xp 00001000 fe:00 12  /app (deleted)\n7f0000-7f1000 rw-p 00000000 00:00 0\n";
const MOUNTS: &str = "1 0 0:1 / /sys/kernel/tracing rw - tracefs none rw\n2 0 0:2 / /sys/fs/c\\040g rw - cgroup2 none rw\n";

/// Writes [`MACHINE`] under `root`.
pub fn write_machine(root: &Path) {
    for (name, text) in MACHINE {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}
