//! Synthesized records and features, as other readers see them.

use perf_data::record::{Record, records};
use perf_data::*;
use testkit::{Printed, Scratch, output, perf, require};

use crate::fixture::*;

const TASK: Task = Task {
    pid: PID,
    ppid: 1,
    tid: PID,
    ptid: 2,
};

fn mapping(file: FileId, path: &[u8]) -> Mapping<'_> {
    Mapping {
        pid: PID,
        tid: PID,
        start: 0x1000,
        len: 0x2000,
        pgoff: 0x3000,
        file,
        prot: 5,
        flags: 2,
        path,
        ..Mapping::default()
    }
}

fn inode() -> FileId {
    FileId::Inode {
        major: 8,
        minor: 1,
        inode: 99,
        generation: 5,
    }
}

fn encoded(encode: impl FnOnce(Encoder, &mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    encode(encoder().at(5), &mut out);
    out
}

fn only(bytes: &[u8]) -> Record<'_> {
    let record = Record::first(bytes).unwrap();
    assert_eq!((record.bytes().len(), bytes.len() % 8), (bytes.len(), 0));
    record
}

#[track_caller]
fn assert_mentions(text: &str, phrases: &[&str]) {
    let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(spaced.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

#[test]
fn what_is_encoded_parses_back() {
    let comm = Comm {
        pid: 1,
        tid: 2,
        name: b"\xff eight!",
        exec: true,
    };
    assert_eq!(
        Comm::parse(only(&encoded(|e, out| e.comm(out, &comm)))),
        Some(comm)
    );
    for copies in [false, true] {
        let fork = encoded(|e, out| e.fork(out, &TASK, copies));
        assert_eq!(
            (Task::parse(only(&fork)), Task::copies_maps(only(&fork))),
            (Some(TASK), copies)
        );
        assert_eq!(Comm::parse(only(&fork)), None);
    }
    let module = Mapping {
        kernel: true,
        prot: 0,
        flags: 0,
        ..mapping(FileId::Unknown, b"[ext4]")
    };
    let hashed = mapping(FileId::BuildId(BuildId::new(&[7; 16])), b"/lib/a");
    for map in [
        module,
        hashed,
        Mapping {
            data: true,
            ..mapping(inode(), b"/b")
        },
        mapping(FileId::Unknown, b"//anon"),
    ] {
        assert_eq!(
            Mapping::parse(only(&encoded(|e, out| e.mmap(out, &map)))),
            Some(map)
        );
    }
    let namespaces = Namespaces {
        pid: 1,
        tid: 2,
        links: vec![(3, 4), (5, 6)],
    };
    assert_eq!(
        Namespaces::parse(only(&encoded(|e, out| e.namespaces(out, &namespaces)))),
        Some(namespaces)
    );
    let cgroup = Cgroup { id: 3, path: b"/a" };
    assert_eq!(
        Cgroup::parse(only(&encoded(|e, out| e.cgroup(out, &cgroup)))),
        Some(cgroup)
    );
    let symbol = Ksymbol {
        start: 1,
        len: 2,
        kind: Ksymbol::BPF,
        unregister: true,
        name: b"f",
    };
    assert_eq!(
        Ksymbol::parse(only(&encoded(|e, out| e.ksymbol(out, &symbol)))),
        Some(symbol)
    );
    let lost = Lost::parse(only(&encoded(|e, out| e.lost(out, 3, 4)))).unwrap();
    assert_eq!((lost.id, lost.count), (3, 4));
}

#[test]
fn oversized_input_is_cut_to_fit() {
    let long = vec![b'x'; 100_000];
    let map = encoded(|e, out| e.mmap(out, &mapping(inode(), &long)));
    assert_eq!(Mapping::parse(only(&map)).unwrap().path.len(), 4095);
    let comm = encoded(|e, out| {
        e.comm(
            out,
            &Comm {
                name: &long,
                ..Comm::default()
            },
        )
    });
    assert_eq!(Comm::parse(only(&comm)).unwrap().name.len(), 15);
    only(&encoded(|e, out| {
        e.cgroup(out, &Cgroup { id: 1, path: &long })
    }));
    only(&encoded(|e, out| {
        e.ksymbol(
            out,
            &Ksymbol {
                name: &long,
                ..Ksymbol::default()
            },
        )
    }));
    only(&encoded(|e, out| {
        e.event_update(out, 1, str::from_utf8(&long).ok(), None)
    }));
    only(&encoded(|e, out| {
        e.thread_map(out, &vec![(1, &long[..]); 9000])
    }));
    only(&encoded(|e, out| e.cpu_map(out, &vec![1; 90_000])));

    let mut attr = attr(SampleType::from_bits_retain((1 << 25) - 1));
    (attr.sample_regs_user, attr.sample_stack_user) = (u64::MAX, u32::MAX);
    let words = vec![1; 10_000];
    for (callchain, raw) in [(&words[..], &long[..]), (&[], &long), (&[], &[])] {
        let mut sample = Sample::default();
        sample.callchain = callchain;
        sample.raw = raw;
        sample.user_regs = &words;
        sample.user_stack = &long;
        only(&encoded(|_, out| Encoder::new(&attr).sample(out, &sample)));
    }
    let index = encoded(|e, out| e.id_index(out, &vec![IdIndexEntry::default(); 2048]));
    assert_eq!(
        records(&index)
            .map(|record| record.body().len() / 32)
            .collect::<Vec<_>>(),
        [2047, 1]
    );
}

#[test]
fn perf_understands_every_synthesized_record() {
    require!(Perf);
    let bytes = encoded(|e, out| {
        e.time_conv(
            out,
            &TimeConv {
                shift: 31,
                mult: 12345,
                ..TimeConv::default()
            },
        );
        e.id_index(
            out,
            &[IdIndexEntry {
                id: 11,
                ring: 1,
                cpu: 3,
                tid: 77,
            }],
        );
        e.event_update(out, 11, Some("msec"), Some(0.5));
        e.thread_map(out, &[(77, b"first"), (78, b"second")]);
        e.cpu_map(out, &[0, 1, 3]);
        e.fork(out, &TASK, false);
        out.extend(prelude());
        e.mmap(out, &mapping(inode(), b"/lib/a.so"));
        e.mmap(
            out,
            &mapping(FileId::BuildId(BuildId::new(&[0xcd; 20])), b"/lib/b.so"),
        );
        e.namespaces(
            out,
            &Namespaces {
                pid: PID,
                tid: PID,
                links: vec![(4, 0xbeef); 7],
            },
        );
        e.cgroup(
            out,
            &Cgroup {
                id: 9,
                path: b"/slice",
            },
        );
        e.ksymbol(
            out,
            &Ksymbol {
                start: 0xf000,
                len: 16,
                kind: Ksymbol::BPF,
                unregister: false,
                name: b"bpf_prog_1",
            },
        );
        e.finished_init(out);
        out.extend(samples([6]));
        e.at(7).id(11).lost_samples(out, 21);
        e.at(8).exit(out, &TASK);
    });
    let dir = Scratch::new();
    let mut recording = Recording::create(dir.join("out"), &header()).unwrap();
    recording.append(&bytes).unwrap();
    recording.finish(&Features::default()).unwrap();
    let dump = Printed::from(output(
        perf().args(["report", "-D", "-i"]).arg(dir.join("out")),
    ));
    assert!(dump.status.success(), "{}", dump.stderr);
    assert_mentions(
        &dump.stdout,
        &[
            "12345",
            "id: 11 idx: 1 cpu: 3 tid: 77",
            "unit: msec",
            "scale: 0.5",
            "THREAD_MAP nr: 2 threads: 77, 78",
            "CPU_MAP: 0-1,3",
            "FORK(4242:4242):(1:2)",
            "COMM exec: worker:4242/4242",
            "[0x1000(0x2000) @ 0x3000 08:01 99 5]: r-xp /lib/a.so",
            &format!("<{}>]: r-xp /lib/b.so", "cd".repeat(20)),
            "6/cgroup: 4/0xbeef",
            "cgroup: 9 /slice",
            "len 16 type 1 flags 0x0 name bpf_prog_1",
            "FINISHED_INIT",
            "id:11: lost samples :21",
            "EXIT(4242:4242):(1:2)",
        ],
    );
}

#[test]
fn perf_understands_every_feature() {
    require!(Perf);
    let lists = |lists: &[&str]| lists.iter().map(|&list| list.to_owned()).collect();
    let cpus = [5, 6].map(|core| CpuPlace::new(core, 1, 2)).into();
    let mut topology = CpuTopology::default();
    topology.packages = lists(&["0-1"]);
    topology.dies = lists(&["0,1"]);
    topology.cores = lists(&["0", "1"]);
    topology.cpus = cpus;
    let mut header = header();
    header
        .features
        .os_release(b"9.9")
        .version(b"1.2")
        .cpu_counts(2, 1)
        .cpu_description(b"Abacus")
        .cpu_id(b"GenuineIntel,6,85,4")
        .total_memory(1234)
        .command_line(&["tool".into(), "x".repeat(64).into()])
        .cpu_topology(&topology)
        .numa_topology(&[NumaNode {
            node: 0,
            total_kb: 20,
            free_kb: 10,
            cpus: "0-1".into(),
        }])
        .pmu_mappings(&[(1, "software".into())])
        .groups(&[(String::new(), 0, 2)])
        .sample_time(1_000_000_000, 3_000_000_000)
        .clock_resolution(1000)
        .set_wall_clock(
            Some(1),
            perf_data::WallClock::measured(
                5_000_000_000,
                std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000),
            ),
        )
        .compression(-3, 4, 5000)
        .hybrid_topology(&[("cpu_atom".into(), "1".into())]);
    let dir = Scratch::new();
    Recording::create(dir.join("out"), &header)
        .unwrap()
        .finish(&late())
        .unwrap();
    let shown = Printed::from(output(
        perf()
            .args(["report", "--header-only", "-I", "-i"])
            .arg(dir.join("out")),
    ));
    assert_mentions(
        &shown.clean(),
        &[
            "hostname : late # os release : 9.9 # perf version : 1.2 # arch : x86_64",
            "nrcpus online : 1 # nrcpus avail : 2 # cpudesc : Abacus # cpuid : GenuineIntel,6,85,4",
            "total memory : 1234 kB",
            &format!("cmdline : tool {} #", "x".repeat(64)),
            "name = odd, , id = { 11 }",
            "sibling dies : 0,1",
            "CPU 1: Core ID 6, Die ID 1, Socket ID 2",
            "node0 meminfo : total = 20 kB, free = 10 kB",
            "software = 1",
            "{even,odd}",
            "time of last sample : 3.000000",
            "Zstd, level = -3, ratio = 4",
            "clockid: monotonic (1)",
            "1700000000.000000 (TOD) = 5.000000000",
            "cpu_atom cpu list : 1",
        ],
    );
}
