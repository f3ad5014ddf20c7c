use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perf_data::record::records;
use perf_data::{Attr, Cgroup, Encoder, Feature, Features, Sample, SampleType};
use perf_synth::{BuildIds, Machine, TaskScan, tracing_data};
use testkit::{Rng, Scratch, require};

use crate::common::*;
use crate::topology::two_sockets;

const KALLSYMS: &str = "0000000000000000 A fixed_percpu_data\nffffffffbe000000 T _stext\n\
    ffffffffbe000000 T _text\nffffffffbe000010 T first\nffffffffbe500000 T _etext\n";
const MODULES: &str = "snd_hda 4096 1 a,b, Live 0xffffffffc0100000\n\
    stray 8192 0 - Live 0xffffffffc0200000 (OE)\nzipped 100 0 - Live 0xffffffffc0300000\n";

/// Each file of a machine that has everything.
const FILES: [(&str, &str); 15] = [
    ("proc/sys/kernel/hostname", "made-up\n"),
    ("proc/sys/kernel/osrelease", "5.4.0\n"),
    ("proc/sys/kernel/arch", "x86_64\n"),
    ("proc/meminfo", "MemTotal:   3000 kB\nMemFree: 1 kB\n"),
    (
        "proc/cpuinfo",
        "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 151\n\
         model name\t: Chip: 9\nstepping\t: 2\n\nprocessor\t: 1\nmodel name\t: Other\n",
    ),
    ("proc/kallsyms", KALLSYMS),
    ("proc/modules", MODULES),
    (
        "lib/modules/5.4.0/modules.dep",
        "kernel/snd-hda.ko.xz: kernel/a.ko\nzipped.ko.zst:\n",
    ),
    (
        "proc/self/mountinfo",
        "1 0 0:1 / /sys/v2 rw - cgroup2 none rw\n2 0 0:2 / /sys/v\\0401 rw - cgroup none rw,perf_event\n",
    ),
    (
        "proc/7/task/7/stat",
        "7 (a) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0\n",
    ),
    (
        "proc/7/task/7/maps",
        "1000-2000 r-xp 00000000 08:01 5   /bin/a\\012\n",
    ),
    ("sys/bus/event_source/devices/cpu_core/type", "4\n"),
    ("sys/bus/event_source/devices/cpu_core/cpus", "0-3\n"),
    ("sys/bus/event_source/devices/cpu_atom/type", "10\n"),
    ("sys/bus/event_source/devices/cpu_atom/cpus", "4-7\n"),
];

fn full_machine() -> MadeUp {
    let root = two_sockets();
    for (path, contents) in FILES {
        root.put(path, contents);
    }
    root
}

#[test]
fn stock_perf_reads_the_facts() {
    require!(Perf);
    let root = full_machine();
    for (path, contents) in [
        (
            "sys/bus/event_source/devices/cpu_core/caps/branches",
            "32\n",
        ),
        (
            "sys/bus/event_source/devices/cpu_core/caps/pmu_name",
            "alderlake_hybrid\n",
        ),
        (
            "sys/bus/event_source/devices/cpu_atom/caps/branches",
            "16\n",
        ),
        (
            "sys/bus/event_source/devices/amd_ibs/caps/zen4_ibs_extensions",
            "1\n",
        ),
        ("sys/devices/system/memory/block_size_bytes", "8000000\n"),
        ("sys/devices/system/node/node0/memory0/online", "1\n"),
        ("sys/devices/system/node/node0/memory_failure/total", "0\n"),
        ("sys/devices/system/node/node1/memory63/online", "1\n"),
        ("sys/devices/system/node/node1/memory64/online", "1\n"),
    ] {
        root.put(path, contents);
    }
    let mut data = Vec::new();
    encoder().sample(&mut data, &Sample::default());
    let file = write_recording(&root.0, event(), root.machine().features(), &data);
    let header = tidy(&run(testkit::perf()
        .args(["report", "--header-only", "-I", "-i"])
        .arg(file)));
    for expected in [
        "hostname : made-up",
        "os release : 5.4.0",
        "arch : x86_64",
        "nrcpus online : 7",
        "nrcpus avail : 8",
        "cpudesc : Chip: 9",
        "cpuid : GenuineIntel,6,151,2",
        "total memory : 3000 kB",
        "sibling sockets : 2-3,7",
        "sibling threads : 1,5",
        "CPU 6: Core ID -1, Socket ID -1",
        "CPU 7: Core ID 1, Socket ID 1",
        "node1 meminfo : total = 2000 kB, free = 5 kB",
        "pmu mappings: cpu_core = 4, cpu_atom = 10",
        "cpu_atom cpu list : 4-7",
        "cpu pmu capabilities: branches=32, pmu_name=alderlake_hybrid",
        "cpu_atom pmu capabilities: branches=16",
        "amd_ibs pmu capabilities: zen4_ibs_extensions=1",
        "memory nodes (nr 2, block size 0x8000000):",
        "1 [256M]: 63-64",
    ] {
        assert!(
            header.contains(&format!("# {expected}")),
            "{expected} in {header:#?}"
        );
    }
}

fn kernel_maps(root: &MadeUp) -> (Vec<String>, Vec<String>) {
    let mut out = Vec::new();
    let warnings = root.machine().kernel_maps(&encoder(), &mut out);
    let maps = mappings(&out).into_iter();
    let maps = maps.map(|m| format!("{:x}+{:x} {}", m.start, m.len, m.path.escape_ascii()));
    (maps.collect(), warnings)
}

#[test]
fn the_kernel_map_stops_short_of_the_modules() {
    let root = full_machine();
    let expected = [
        "ffffffffbe000000+2000000 [kernel.kallsyms]_text",
        "ffffffffc0100000+1000 /lib/modules/5.4.0/kernel/snd-hda.ko.xz",
        "ffffffffc0200000+2000 [stray]",
        "ffffffffc0300000+64 [zipped]",
    ];
    assert_eq!(kernel_maps(&root).0, expected);

    // Since Linux 6.4, a size is the sum of parts that lie apart.
    root.put("proc/modules", MODULES.replace("4096", "3000000"));
    assert_eq!(
        kernel_maps(&root).0[1],
        "ffffffffc0100000+100000 /lib/modules/5.4.0/kernel/snd-hda.ko.xz"
    );

    root.put("proc/sys/kernel/arch", "aarch64")
        .put("proc/kallsyms", KALLSYMS.replace(" _text", " other"));
    assert_eq!(
        kernel_maps(&root).0[0],
        "ffffffffbe000000+500000 [kernel.kallsyms]_stext"
    );
}

#[test]
fn hidden_addresses_get_a_warning_and_no_map() {
    let root = full_machine();
    root.put("proc/kallsyms", "0000000000000000 T _text\n");
    let (maps, warnings) = kernel_maps(&root);
    assert!(maps.is_empty());
    assert!(warnings[0].contains("kernel.kptr_restrict=0"));
}

#[test]
fn stock_perf_resolves_this_kernel() {
    require!(Perf, Root);
    let Some(ip) = kernel_symbol("schedule") else {
        return testkit::skip("kernel addresses");
    };
    let (machine, directory, mut data) = (Machine::current(), Scratch::new(), Vec::new());
    assert!(machine.kernel_maps(&encoder(), &mut data).is_empty());
    let image = mappings(&data)[0];
    assert!(image.start + image.len >= kernel_symbol("_etext").unwrap());
    let mut sample = Sample::new(0, 0, ip, 1);
    sample.kernel = true;
    encoder().sample(&mut data, &sample);
    let mut features = machine.features();
    features.build_ids(&BuildIds::new(&machine).cache(None).entries());
    let file = write_recording(&directory, event(), features, &data);
    let printed = testkit::script(file, &["-F", "ip,sym,dso"]);
    assert_eq!(
        tidy(&printed),
        [format!("{ip:x} schedule ([kernel.kallsyms])")]
    );
}

#[test]
fn cgroups_come_from_the_hierarchy_that_has_perf_event() {
    let root = full_machine();
    root.put("sys/v2/wrong/tasks", "")
        .put("sys/v 1/a/b c/tasks", "");
    let mut out = Vec::new();
    root.machine().cgroups(&encoder(), &mut out);
    let found: Vec<_> = records(&out).filter_map(Cgroup::parse).collect();
    let expected = ["/", "/a", "/a/b c"].map(|path| Cgroup {
        id: fs::metadata(root.0.join(format!("sys/v 1{path}")))
            .unwrap()
            .ino(),
        path: path.as_bytes(),
    });
    assert_eq!(found, expected);
}

#[test]
fn stock_perf_decodes_a_tracepoint() {
    require!(Perf, Tracefs);
    let tracefs = Path::new("/sys/kernel/tracing");
    let pair = |system: &str, name: &str| (system.to_owned(), name.to_owned());
    let close = pair("syscalls", "sys_enter_close");
    let names = [
        close.clone(),
        pair("ftrace", "print"),
        pair("sched", "sched_switch"),
        close,
    ];
    let mut features = Features::default();
    features.insert(
        Feature::TRACING_DATA,
        tracing_data(tracefs, &names).unwrap(),
    );

    let id = fs::read_to_string(tracefs.join("events/syscalls/sys_enter_close/id")).unwrap();
    let id: u64 = id.trim().parse().unwrap();
    let mut event = event_with(SampleType::TIME | SampleType::RAW | SampleType::CPU);
    (event.attr.kind, event.attr.config) = (Attr::TYPE_TRACEPOINT, id);
    let raw = [id, 0, 0x2a].map(u64::to_ne_bytes).concat();
    let (directory, mut data) = (Scratch::new(), Vec::new());
    let mut sample = Sample::new(0, 0, 0, 1);
    sample.raw = &raw;
    Encoder::new(&event.attr).sample(&mut data, &sample);
    let file = write_recording(&directory, event, features, &data);
    assert_eq!(
        testkit::script(file, &["-F", "trace:trace"]).trim(),
        "fd: 0x0000002a"
    );

    let error = tracing_data(tracefs, &[pair("sched", "nonesuch")]).unwrap_err();
    assert!(
        error.to_string().contains("sched/nonesuch/format"),
        "{error}"
    );
}

#[test]
fn damaged_files_still_give_whole_records() {
    let mut rng = Rng::with_seed(1);
    let splices = [
        "",
        "ffffffffffffffff",
        "4294967295",
        "-",
        "\n",
        " ",
        ")",
        "\\",
        "\u{e9}",
        "0-65535",
    ];
    let lists = [
        ("sys/devices/system/cpu/present", "0-7"),
        ("sys/devices/system/node/node0/cpulist", "0-1,4"),
    ];
    let root = full_machine();
    for _ in 0..150 {
        for (path, contents) in FILES.into_iter().chain(lists) {
            let start = rng.usize(..contents.len());
            let end = contents.len().min(start + rng.usize(..4));
            root.put(
                path,
                [
                    &contents[..start],
                    rng.choice(splices).unwrap(),
                    &contents[end..],
                ]
                .concat(),
            );
        }
        let (machine, mut out) = (root.machine(), Vec::new());
        assert!(machine.features().get(Feature::NRCPUS).is_some());
        machine.kernel_maps(&encoder(), &mut out);
        machine.cgroups(&encoder(), &mut out);
        TaskScan::new(&machine)
            .build_ids_in_maps(true)
            .all(&encoder(), &mut out);
        assert_eq!(
            records(&out)
                .map(|record| record.bytes().len())
                .sum::<usize>(),
            out.len()
        );
    }
}
