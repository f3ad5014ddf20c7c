//! On made-up machines, and on this process. None needs root.

use perf_procfs::{MapsLine, Procfs, text};
use std::fs;

fn machine(files: &[(&str, &[u8])]) -> (tempfile::TempDir, Procfs) {
    let root = tempfile::tempdir().unwrap();
    let proc = Procfs::at(&root);
    for (name, contents) in files {
        fs::create_dir_all(proc.path(name).parent().unwrap()).unwrap();
        fs::write(proc.path(name), contents).unwrap();
    }
    (root, proc)
}

#[test]
fn a_name_may_hold_anything() {
    let (_root, proc) = machine(&[
        (
            "proc/7/task/8/stat",
            b"8 (a) R (\xff\n) S 1 7 7 0 -1 2097152 0 0 0 0 0 0 0 0 20 0 3 0\n",
        ),
        ("proc/9/stat", b"9 )("),
        (
            "proc/7/status",
            b"Name:\tTgid: 5\nTgid:\t7\nNStgid:\t7\t1\n",
        ),
    ]);
    let stat = proc.thread_stat(7, 8).unwrap();
    assert_eq!(stat.name(), b"a) R (\xff\n");
    assert_eq!(
        (stat.state(), stat.parent(), stat.threads(), stat.cpu()),
        (Some('S'), Some(1), Some(3), None)
    );
    assert!(stat.is_kernel_thread() && proc.stat(9).is_err());
    assert_eq!(
        ["Tgid", "NStgid", "Tg"].map(|key| proc.status(7, key)),
        [Some(7), Some(1), None]
    );
    assert_eq!((proc.processes(), proc.threads(7)), (vec![7, 9], vec![8]));
}

#[test]
fn a_controller_is_in_version_2_unless_version_1_has_it() {
    let (_root, proc) = machine(&[
        (
            "proc/self/cgroup",
            b"4:cpu,memory:/pod/box\n0::/a\\x2db c/d\n",
        ),
        (
            "proc/self/mountinfo",
            b"1 2 0:3 /a\\134x2db\\040c /c\\040g rw shared:1 - cgroup2 none rw\n\
              1 2 0:4 /pod/box /one rw - cgroup none rw,cpu,memory\nnonsense\n",
        ),
    ]);
    let cgroups = proc.cgroups();
    assert_eq!(
        cgroups.lineage("pids"),
        ["c g/d", "c g"].map(|it| proc.path(it))
    );
    assert_eq!(cgroups.lineage("memory"), [proc.path("one")]);
    assert_eq!(cgroups.top("cpu"), Some(&*proc.path("one")));
    assert_eq!(cgroups.top("perf_event"), Some(&*proc.path("c g")));
}

#[test]
fn this_process_is_as_the_kernel_says() {
    let proc = Procfs::current();
    let stat = proc.stat("self").unwrap();
    assert_eq!(stat.parent(), Some(std::os::unix::process::parent_id()));
    assert!(stat.started().is_some() && stat.policy().is_some() && !stat.is_kernel_thread());
    let code = this_process_is_as_the_kernel_says as fn() as usize as u64;
    let lines: Vec<_> = text::lines("/proc/self/maps").collect();
    let mut maps = lines.iter().map(|line| MapsLine::parse(line).unwrap());
    let own = maps.find(|line| line.addresses.contains(&code)).unwrap();
    assert!(own.is_code() && text::as_path(own.path) == std::env::current_exe().unwrap());
    assert!(proc.mounts().iter().any(|mount| mount.kind == "proc"));
    assert!(proc.meminfo("MemTotal") > proc.meminfo("MemFree") && proc.cpus().next().is_some());
}
