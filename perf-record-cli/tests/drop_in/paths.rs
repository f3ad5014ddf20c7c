//! Binaries that are not simply where their path says, and names with odd bytes.

use crate::common::{recorder, succeeded};
use crate::support::{Running, assert_has, perf_in, script};
use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use testkit::{Gated, ReadBack, Scratch, output, require, workload_path};

fn profile(dir: &Scratch, flags: &str, target: &mut Gated) {
    let recording = Running::start(
        dir,
        &format!("{flags} -e cpu-clock:u -p {}", target.child.id()),
    );
    target.request("spin 30");
    recording.stop();
}

fn workloads_build_id(dir: &Scratch) -> String {
    let listed = perf_in(
        dir,
        &format!("buildid-list -i {}", workload_path().display()),
    );
    listed.clean().trim().into()
}

#[test]
fn a_binary_in_another_mount_namespace_is_read_through_its_process() {
    require!(Perf, Root, Mount, Cc);
    let (dir, inside) = (Scratch::new(), Scratch::new());
    // Outside the namespace, the same path is another program.
    let path = inside.join("workload");
    fs::copy("/bin/sh", &path).unwrap();
    let enter = r#"mount -t tmpfs none "$1" && cp "$2" "$1" && exec "$1/workload" gated"#;
    let mut unshare = Command::new("unshare");
    unshare
        .args(["--mount", "sh", "-c", enter, "sh"])
        .arg(inside.path())
        .arg(workload_path());
    let mut target = Gated::spawn(&mut unshare);
    profile(&dir, "", &mut target);
    target.child.wait();

    assert_eq!(
        ReadBack::file(dir.join("perf.data")).build_ids[&path],
        workloads_build_id(&dir)
    );
    assert_has(
        &perf_in(&dir, "script -i perf.data -F ip,sym").clean(),
        " spin\n",
    );
}

#[test]
fn a_mapped_path_that_is_now_a_fifo_or_a_device_does_not_block() {
    require!(Root, Cc);
    let zero = makedev(1, 5);
    for (kind, device) in [(FileType::Fifo, 0), (FileType::CharacterDevice, zero)] {
        for flags in ["--buildid-all", "--buildid-mmap"] {
            let dir = Scratch::new();
            let path = dir.install(workload_path());
            let mut target = Gated::spawn(Command::new(&path).arg("gated"));
            let recording = Running::start(&dir, &format!("{flags} -p {}", target.child.id()));
            fs::remove_file(&path).unwrap();
            for name in ["workload", "workload (deleted)"] {
                mknodat(CWD, dir.join(name), kind, Mode::RWXU, device).unwrap();
            }
            target.request("spin 30");
            recording.stop();
            profile(&dir, flags, &mut target);
            assert!(ReadBack::file(dir.join("perf.data")).total_samples() > 0);
        }
    }
}

#[test]
fn paths_and_thread_names_may_hold_any_bytes() {
    require!(Perf, PerfEvents, Cc);
    let name = b"a) (b\n\xff \\c";
    for attach in [true, false] {
        let dir = Scratch::new();
        let path = dir.join(OsStr::from_bytes(name));
        fs::rename(dir.install(workload_path()), &path).unwrap();
        if attach {
            profile(
                &dir,
                "",
                &mut Gated::spawn(Command::new(&path).arg("gated")),
            );
        } else {
            succeeded(&output(recorder(&dir, "").arg(&path).args([
                "deep-work",
                "1",
                "30",
            ])));
        }
        let samples = script(&dir, "-F comm,ip,sym,dso");
        assert_has(&samples, &format!(" spin ({})", path.display()));
        assert!(
            samples
                .trim_start()
                .starts_with(&*String::from_utf8_lossy(name)),
            "{samples}"
        );
        assert_eq!(
            ReadBack::file(dir.join("perf.data")).build_ids[&path],
            workloads_build_id(&dir)
        );
    }
}
