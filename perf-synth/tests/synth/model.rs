use perf_data::record::{Kind, records};
use perf_data::{
    Cgroup, Comm, Encoder, Features, Ksymbol, Mapping, Namespaces, Sample, SampleType, Task,
};
use perf_synth::{Binaries, DeferredMaps, ExecResets, TaskModel};
use testkit::{Scratch, require};

use crate::common::*;

fn child(pid: u32) -> Task {
    Task {
        pid,
        tid: pid,
        ppid: 1,
        ptid: 1,
    }
}

fn name(pid: u32, name: &str, exec: bool) -> Comm<'_> {
    Comm {
        pid,
        tid: pid,
        name: name.as_bytes(),
        exec,
    }
}

fn map(pid: u32, start: u64, len: u64, path: &str) -> Mapping<'_> {
    Mapping {
        pid,
        tid: pid,
        start,
        len,
        prot: 5,
        path: path.as_bytes(),
        ..Mapping::default()
    }
}

/// A model that knows process 1, `shell`, from a scan.
fn model_with_shell(fields: SampleType) -> (TaskModel, Encoder) {
    let event = event_with(fields);
    let (encoder, mut scan) = (Encoder::new(&event.attr), Vec::new());
    encoder.fork(
        &mut scan,
        &Task {
            pid: 1,
            tid: 1,
            ppid: 0,
            ptid: 0,
        },
        false,
    );
    encoder.comm(&mut scan, &name(1, "shell", false));
    encoder.mmap(&mut scan, &map(1, 0x1000, 0x3000, "/made-up/shell"));
    let mut model = TaskModel::new(&[event]);
    model.observe(&scan);
    (model, encoder)
}

fn feed(model: &mut TaskModel, write: impl FnOnce(&mut Vec<u8>)) {
    let mut records = Vec::new();
    write(&mut records);
    model.observe(&records);
}

fn count(model: &TaskModel, kind: Kind) -> usize {
    records(&replay(model))
        .filter(|record| record.kind() == kind)
        .count()
}

#[test]
fn short_processes_leave_nothing_behind() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    let before = replay(&model);
    for pid in 2..2000 {
        let time = 10 * u64::from(pid);
        feed(&mut model, |out| {
            encoder.at(time + 3).exit(out, &child(pid));
            encoder
                .at(time + 2)
                .mmap(out, &map(pid, 0x1000, 0x1000, "/made-up/tool"));
            encoder.at(time + 1).comm(out, &name(pid, "tool", true));
            encoder.at(time).fork(out, &child(pid), true);
        });
        model.settle(time + 4);
        model.forget(time, |_| None);
        assert_eq!(
            model.dead_len(),
            2,
            "the program before the exec, and the one after"
        );
    }
    model.forget(u64::MAX, |_| None);
    assert_eq!((model.dead_len(), replay(&model)), (0, before));
}

#[test]
fn the_ends_of_a_split_mapping_keep_their_offsets() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    feed(&mut model, |out| {
        encoder.at(5).mmap(out, &map(1, 0x2000, 0x1000, "/middle"))
    });
    model.settle(6);
    model.forget(6, |_| None);
    let replayed = replay(&model);
    let shapes: Vec<_> = mappings(&replayed)
        .iter()
        .map(|m| (m.start, m.len, m.pgoff))
        .collect();
    assert_eq!(
        shapes,
        [
            (0x1000, 0x1000, 0),
            (0x2000, 0x1000, 0),
            (0x3000, 0x1000, 0x2000)
        ]
    );
}

#[test]
fn unsettled_records_follow_as_they_came() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    let opening = |model: &TaskModel| {
        let mut out = Vec::new();
        DeferredMaps::default().open(model, &mut out);
        out
    };
    let mut expected = opening(&model);
    let known = expected.len();
    encoder.at(9).comm(&mut expected, &name(1, "later", false));
    encoder.at(7).comm(&mut expected, &name(1, "sooner", false));
    model.observe(&expected[known..]);
    feed(&mut model, |out| encoder.sample(out, &Sample::default()));
    model.settle(7);
    assert_eq!(opening(&model), expected);
}

#[test]
fn tasks_and_cgroups_that_vanish_end_at_the_second_look() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    let root = MadeUp::new();
    root.put("proc/1/task/1/stat", "");
    let before = replay(&model);
    feed(&mut model, |out| {
        encoder.at(1).fork(out, &child(2), true);
        encoder.at(2).fork(out, &Task { pid: 1, ..child(3) }, true);
        encoder.at(3).cgroup(
            out,
            &Cgroup {
                id: 7,
                path: b"/gone",
            },
        );
    });
    model.settle(10);
    model.forget_vanished(&root.machine());
    assert_eq!(model.dead_len(), 0);
    model.settle(20);
    model.forget_vanished(&root.machine());
    model.forget(20, |_| None);
    assert_eq!(model.dead_len(), 3);
    model.forget(21, |_| None);
    assert_eq!(replay(&model), before);
}

#[test]
fn a_reused_id_ends_the_task_whose_exit_was_lost() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    feed(&mut model, |out| {
        encoder.at(10).fork(out, &Task { pid: 1, ..child(2) }, true);
        encoder.at(20).fork(out, &child(2), true);
        encoder.at(30).fork(out, &child(2), true);
    });
    model.settle(40);
    assert_eq!((model.dead_len(), count(&model, Kind::EXIT)), (2, 2));
}

#[test]
fn kernel_facts_and_namespaces_last_until_they_end() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    let symbol = |start, unregister| Ksymbol {
        start,
        len: 8,
        kind: 1,
        unregister,
        name: b"bpf",
    };
    let namespaces = |inode| Namespaces {
        pid: 1,
        tid: 1,
        links: vec![(4, inode)],
    };
    feed(&mut model, |out| {
        encoder.mmap(
            out,
            &Mapping {
                kernel: true,
                ..map(u32::MAX, 1 << 63, 8, "[kernel.kallsyms]_text")
            },
        );
        encoder.ksymbol(out, &symbol(8, false));
        encoder.at(2).ksymbol(out, &symbol(16, false));
        encoder.at(3).ksymbol(out, &symbol(8, true));
        encoder.namespaces(out, &namespaces(1));
        encoder.at(3).namespaces(out, &namespaces(2));
    });
    model.settle(4);
    let counts = |model: &TaskModel| {
        [Kind::MMAP, Kind::KSYMBOL, Kind::NAMESPACES].map(|kind| count(model, kind))
    };
    assert_eq!(counts(&model), [1, 3, 2]);
    model.forget(4, |_| None);
    assert_eq!(counts(&model), [1, 1, 1]);
}

#[test]
fn without_times_records_may_overtake_their_fork() {
    require!(Perf);
    let (mut model, encoder) = model_with_shell(SampleType::empty());
    model.settle(50);
    feed(&mut model, |out| {
        encoder.mmap(out, &map(2, 0x2000, 0x1000, "/made-up/plugin"));
        encoder.fork(out, &child(2), true);
        encoder.comm(out, &name(3, "tool", true));
        encoder.mmap(out, &map(3, 0x1000, 0x1000, "/made-up/tool"));
        encoder.fork(out, &child(3), true);
        encoder.exit(out, &child(3));
    });
    model.forget(50, |_| None);
    let (directory, mut data) = (Scratch::new(), replay(&model));
    for (pid, ip) in [(2, 0x1000), (2, 0x2000), (3, 0x1000)] {
        encoder.sample(&mut data, &Sample::new(pid, pid, ip, 0));
    }
    let file = write_recording(
        &directory,
        event_with(SampleType::empty()),
        Features::default(),
        &data,
    );
    let expected = [
        "shell 1000 (/made-up/shell)",
        "shell 2000 (/made-up/plugin)",
        "tool 1000 (/made-up/tool)",
    ];
    assert_eq!(
        tidy(&testkit::script(file, &["-F", "comm,ip,dso"])),
        expected
    );
}

/// Process 1 maps every other page from 1 MiB on, each at the time of its number.
fn map_many(model: &mut TaskModel, encoder: Encoder, count: u64) {
    feed(model, |out| {
        for number in 1..=count {
            let mapping = map(1, 0x10_0000 + number * 0x2000, 0x1000, "//anon");
            encoder.at(number).mmap(out, &mapping);
        }
    });
    model.settle(count + 1);
}

fn starts(model: &TaskModel, pid: u32) -> Vec<u64> {
    let replayed = replay(model);
    let own = mappings(&replayed).into_iter().filter(|m| m.pid == pid);
    own.map(|mapping| mapping.start).collect()
}

#[test]
fn unmapped_regions_end_after_the_look_unless_they_are_back() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    let root = MadeUp::new();
    // Part of the shell, two regions in one line, and one that is no longer code.
    let maps = "2000-3000 r-xp 0 0:0 0\n102000-105000 r-xp 0 0:0 0\n106000-107000 ---p 0 0:0 0\n";
    root.put("proc/1/task/1/maps", maps);
    map_many(&mut model, encoder, 2000);
    model.forget_unmapped(&root.machine(), || 3000);
    feed(&mut model, |out| {
        encoder.at(2500).fork(out, &child(2), true);
        encoder
            .at(2600)
            .mmap(out, &map(1, 0x10_8000, 0x1000, "//anon"));
    });
    model.settle(3001);
    model.forget(3000, |_| None);
    assert_eq!(starts(&model, 1).len(), 2001);
    model.forget(3001, |_| None);
    assert_eq!(starts(&model, 1), [0x1000, 0x10_2000, 0x10_4000, 0x10_8000]);
    assert_eq!(starts(&model, 2).len(), 2001);

    root.put("proc/2/task/2/maps", maps);
    model.forget_unmapped(&root.machine(), || 4000);
    model.settle(4001);
    model.forget(4001, |_| None);
    assert_eq!((starts(&model, 2).len(), model.given_up()), (3, 0));
}

#[test]
fn without_proc_a_process_keeps_its_binaries_and_newest_mappings() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    map_many(&mut model, encoder, 1 << 17);
    model.forget_unmapped(&MadeUp::new().machine(), || 1 << 18);
    model.settle(u64::MAX);
    model.forget(u64::MAX, |_| None);
    let kept = starts(&model, 1);
    assert_eq!((kept.len(), model.given_up()), (65_536, 65_537));
    assert_eq!(kept[..2], [0x1000, 0x10_0000 + 65_538 * 0x2000]);
}

#[test]
fn a_model_that_is_never_settled_or_told_to_forget_stays_bounded() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    for batch in 0..12 {
        feed(&mut model, |out| {
            for time in batch * 100_000 + 1..=(batch + 1) * 100_000 {
                let text = ["an even name", "an odd name"][time as usize % 2];
                encoder.at(time).comm(out, &name(1, text, false));
            }
        });
    }
    assert!(model.dead_len() > 0, "nothing was applied");
    model.settle(u64::MAX);
    assert!(model.dead_len() <= 1 << 19 && model.given_up() > 0);
}

#[test]
fn kernel_symbols_whose_end_was_lost_stay_bounded() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    feed(&mut model, |out| {
        for start in 0..=1 << 17 {
            let symbol = Ksymbol {
                start,
                len: 1,
                kind: 1,
                unregister: false,
                name: b"bpf",
            };
            encoder.ksymbol(out, &symbol);
        }
    });
    model.forget(u64::MAX, |_| None);
    assert_eq!(count(&model, Kind::KSYMBOL), 65_536);
}

#[test]
fn a_binary_is_listed_once_for_a_family() {
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    feed(&mut model, |out| {
        (2..50).for_each(|pid| encoder.at(1).fork(out, &child(pid), true));
        encoder.at(2).comm(out, &name(60, "tool", true));
        encoder
            .at(3)
            .mmap(out, &map(60, 0x1000, 0x1000, "/made-up/tool"));
    });
    model.settle(4);
    let mut out = Vec::new();
    let mut binaries = Binaries::list(&model, &mut out);
    let holders: Vec<_> = mappings(&out).iter().map(|mapping| mapping.pid).collect();
    assert_eq!(holders, [1, 60]);
    assert_eq!(
        (binaries.holders([7]), binaries.holders([8])),
        (vec![1], vec![])
    );
}

#[test]
fn without_times_a_file_opens_with_all_maps_and_shares_them() {
    require!(Perf);
    let (mut model, encoder) = model_with_shell(SampleType::empty());
    map_many(&mut model, encoder, 1100);
    feed(&mut model, |out| {
        for pid in 2..50 {
            encoder.fork(out, &child(pid), true);
        }
        encoder.comm(out, &name(9, "nine", false));
        encoder.mmap(out, &map(9, 0x2000, 0x1000, "/made-up/plugin"));
    });
    let (directory, mut data) = (Scratch::new(), Vec::new());
    DeferredMaps::default().open(&model, &mut data);
    assert!(mappings(&data).len() < 2300);
    for (pid, ip) in [(9, 0x1000), (9, 0x2000), (10, 0x2000)] {
        encoder.sample(&mut data, &Sample::new(pid, pid, ip, 0));
    }
    let event = event_with(SampleType::empty());
    let file = write_recording(&directory, event, Features::default(), &data);
    let expected = [
        "nine 1000 (/made-up/shell)",
        "nine 2000 (/made-up/plugin)",
        "shell 2000 (/made-up/shell)",
    ];
    assert_eq!(
        tidy(&testkit::script(file, &["-F", "comm,ip,dso"])),
        expected
    );
}

#[test]
fn an_exec_is_reset_only_where_no_sample_loses_by_it() {
    let kinds = |fields| {
        let event = event_with(fields);
        let (encoder, mut records) = (Encoder::new(&event.attr), Vec::new());
        encoder.at(1).fork(&mut records, &child(2), true);
        let links = vec![(4, 4)];
        encoder.at(1).namespaces(
            &mut records,
            &Namespaces {
                pid: 2,
                tid: 2,
                links,
            },
        );
        encoder.at(2).comm(&mut records, &name(2, "tool", true));
        let out = ExecResets::new(&[event]).insert(records);
        let all = || perf_data::record::records(&out);
        assert!(all().filter_map(Task::parse).all(|task| task == child(2)));
        all()
            .skip(2)
            .map(|record| record.kind())
            .collect::<Vec<_>>()
    };
    let (time, stack) = (SampleType::TIME, SampleType::STACK_USER);
    assert_eq!(
        kinds(time | stack),
        [Kind::FORK, Kind::NAMESPACES, Kind::COMM]
    );
    for fields in [time, stack, time | stack | SampleType::CALLCHAIN] {
        assert_eq!(kinds(fields), [Kind::COMM]);
    }
}

#[test]
fn jit_code_keeps_its_symbols_where_mappings_are_shared() {
    require!(Perf);
    let (mut model, encoder) = model_with_shell(SampleType::TIME);
    let pid = std::process::id();
    map_many(&mut model, encoder, 1100);
    feed(&mut model, |out| {
        encoder.at(2000).fork(out, &child(pid), true)
    });
    model.settle(3000);
    let symbols = format!("/tmp/perf-{pid}.map");
    std::fs::write(&symbols, "102000 100 jitted\n").unwrap();
    let (directory, mut data, mut deferred) = (Scratch::new(), Vec::new(), DeferredMaps::default());
    deferred.open(&model, &mut data);
    deferred.append(&mut model, [1, pid], 0, &mut data);
    encoder.sample(&mut data, &Sample::new(pid, pid, 0x10_2010, 4000));
    let file = write_recording(&directory, event(), Features::default(), &data);
    let printed = testkit::script_lenient(file, &["-F", "ip,sym"]);
    std::fs::remove_file(symbols).unwrap();
    assert!(mappings(&data).iter().any(|mapping| mapping.pid > 1 << 29));
    assert_eq!(tidy(&printed.clean()), ["102010 jitted"]);
}
