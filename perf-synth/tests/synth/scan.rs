use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;
use std::time::Duration;

use perf_data::record::records;
use perf_data::{Comm, FileId, Mapping, Namespaces, Task};
use perf_synth::{Machine, TaskScan};
use testkit::{Gated, Scratch, require};

use crate::common::*;

const MAPS: &[u8] = b"\
1000-2000 r--p 00000000 fe:00 11     /bin/a b
2000-3000 r-xp 00001000 fe:00 11     /bin/a b
3000-4000 ---p 00000000 00:00 0 
4000-5000 rwxp 00000000 00:00 0 
5000-6000 r-xs 00000000 103:0a 12    /new\\012line \xff\\040 (deleted)
6000-7000 r-xp 00000000 fe:00 13     /literal\\012
7000-8000 r-xp 00000000 00:00 0      [anon:jit]
8000-9000 r-xp 00000000 00:00 0      [vdso]
";

fn stat(name: &[u8], flags: u32, threads: u32) -> Vec<u8> {
    let rest = format!(") S 1 0 0 0 -1 {flags} 0 0 0 0 0 0 0 0 20 0 {threads} 0 5\n");
    [b"9 (", name, rest.as_bytes()].concat()
}

/// A kernel thread, a process whose leader and last thread have exited, and one that is gone.
fn made_up() -> MadeUp {
    let root = MadeUp::new();
    root.put("proc/2/task/2/stat", stat(b"kthreadd", 0x20_8040, 1))
        .put("proc/10/task/10/stat", stat(b"a) (b\n\xfe", 0, 3))
        .put("proc/10/task/10/maps", "")
        .put("proc/10/task/11/comm", " two\n\n")
        .put("proc/10/task/11/maps", MAPS)
        .put("proc/10/task/12/other", "")
        .put("proc/10/status", "Name:\tTgid: 2\nTgid:\t10\n")
        .put("proc/11/status", "Tgid:\t10\n")
        .put("proc/11/map_files/other", "")
        .put("proc/30/other", "");
    symlink("/literal\\012", root.0.join("proc/11/map_files/6000-7000")).unwrap();
    root
}

fn describe(bytes: &[u8]) -> Vec<String> {
    let line = |record| {
        let fork = Task::parse(record).map(|t| format!("fork {}/{} of {}", t.pid, t.tid, t.ppid));
        let name = Comm::parse(record).map(|c| format!("name {} {}", c.tid, c.name.escape_ascii()));
        let map = Mapping::parse(record)
            .map(|m| format!("map {} {:x} {}", m.pid, m.start, m.path.escape_ascii()));
        fork.or(name).or(map)
    };
    records(bytes).filter_map(line).collect()
}

fn scan_all(scan: TaskScan) -> Vec<u8> {
    let mut out = Vec::new();
    assert_eq!(scan.all(&encoder(), &mut out), [""; 0]);
    out
}

#[test]
fn odd_names_and_vanished_tasks() {
    let root = made_up();
    let scan = || TaskScan::new(&root.machine());
    let expected = [
        "fork 2/2 of 1",
        "name 2 kthreadd",
        "fork 10/10 of 1",
        r"name 10 a) (b\n\xfe",
        "fork 10/11 of 10",
        r"name 11  two\n",
        "map 10 2000 /bin/a b",
        "map 10 4000 //anon",
        r"map 10 5000 /new\nline \xff\\040 (deleted)",
        r"map 10 6000 /literal\\012",
        "map 10 7000 //anon",
        "map 10 8000 [vdso]",
    ];
    let all = scan_all(scan());
    assert_eq!(describe(&all), expected);
    let shared = mappings(&all)[2];
    let file = FileId::Inode {
        major: 0x103,
        minor: 10,
        inode: 12,
        generation: 0,
    };
    assert_eq!((shared.file, shared.prot, shared.flags), (file, 5, 1));

    assert_eq!(scan_all(scan().threads(8)), all);
    assert_eq!(describe(&scan_all(scan().maps(false))), expected[..6]);
    let with_data = scan_all(scan().data_maps(true));
    let data = mappings(&with_data)
        .into_iter()
        .filter(|mapping| mapping.data);
    assert_eq!(
        data.map(|mapping| mapping.start).collect::<Vec<_>>(),
        [0x1000]
    );

    let mut chosen = Vec::new();
    scan().processes(&[11, 10, 30, 99], &encoder(), &mut chosen);
    assert_eq!(describe(&chosen), expected[2..]);
}

#[test]
fn a_timeout_is_reported() {
    let (root, mut out) = (made_up(), Vec::new());
    let scan = TaskScan::new(&root.machine()).timeout(Duration::ZERO);
    let warnings = scan.all(&encoder(), &mut out);
    assert!(
        matches!(&warnings[..], [one] if one.contains("process 10") && one.contains("--proc-map-timeout"))
    );
    assert_eq!(describe(&out).len(), 6);
}

#[test]
fn a_real_process_whose_leader_has_exited() {
    require!(Cc);
    let directory = Scratch::new();
    let name = b"a) \n\xff\\012";
    let program = directory.join(OsStr::from_bytes(name));
    let body = r#"void *wait(void *p) { puts("ready"); fflush(stdout); getchar(); return p; }
        int main() { pthread_t t; pthread_create(&t, 0, wait, 0); pthread_exit(0); }"#;
    compile(&program, "0123456789abcdef", body);
    let running = Gated::spawn(&mut Command::new(&program));
    let pid = running.child.id();
    testkit::wait_until("the leader's exit", || {
        fs::read(format!("/proc/{pid}/maps")).unwrap().is_empty()
    });

    let scan = TaskScan::new(&Machine::current())
        .namespaces(true)
        .build_ids_in_maps(true);
    let mut out = Vec::new();
    assert!(scan.processes(&[pid], &encoder(), &mut out).is_empty());
    let names: Vec<_> = records(&out)
        .filter_map(Comm::parse)
        .map(|comm| comm.name)
        .collect();
    assert_eq!(names, [name, name]);
    let maps = mappings(&out);
    let own = maps
        .iter()
        .find(|mapping| mapping.path == program.as_os_str().as_bytes())
        .unwrap();
    assert!(matches!(own.file, FileId::BuildId(id) if id.to_string() == "0123456789abcdef"));
    let namespaces = records(&out).filter_map(Namespaces::parse).last().unwrap();
    assert_eq!(
        namespaces.links[5].1,
        fs::metadata("/proc/self/ns/mnt").unwrap().ino()
    );
}

#[test]
fn a_borrower_gets_records_for_what_it_lacks_or_its_lender_has_replaced() {
    let root = MadeUp::new();
    let process = |pid: u32, ppid: u32, second: &str| {
        let rest: String = (3..300)
            .map(|n| format!("{n:x}000-{n:x}800 r-xp 0 fe:00 11 /lib\n"))
            .collect();
        let maps =
            format!("1000-1800 r-xp 0 00:00 0 \n2000-2800 r-xp 0 fe:00 12 /{second}\n{rest}");
        let stat = format!("{pid} (p) S {ppid} 0 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 5\n");
        root.put(&format!("proc/{pid}/task/{pid}/maps"), maps)
            .put(&format!("proc/{pid}/task/{pid}/stat"), stat);
    };
    process(10, 1, "a");
    process(11, 10, "b");
    process(12, 11, "a");
    process(13, 10, "a");
    root.put("tmp/perf-13.map", "");
    let all = scan_all(TaskScan::new(&root.machine()));
    assert_eq!(
        describe(&all)[301..],
        [
            "fork 11/11 of 10",
            "name 11 p",
            "map 11 2000 /b",
            "fork 13/13 of 10",
            "name 13 p",
            "map 13 1000 //anon",
            "fork 12/12 of 11",
            "name 12 p",
            "map 12 2000 /a",
        ]
    );
    let forks = records(&all).filter(|&record| Task::parse(record).is_some());
    assert_eq!(
        forks.map(Task::copies_maps).collect::<Vec<_>>(),
        [false, true, true, true]
    );
}
