//! Vendor event names through the command, where the `perf` in PATH is our own shim.
#![cfg(target_arch = "x86_64")]

use crate::common::{recorder, succeeded};
use crate::support::{assert_refused, under};
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::{env, fs};
use testkit::{Scratch, output, require};

#[test]
fn the_shim_passes_the_question_on_to_the_real_perf() {
    require!(Perf, Mount);
    let dir = Scratch::new();
    fs::create_dir_all(dir.join("pmus/cpu/format")).unwrap();
    for (file, text) in [
        ("type", "4"),
        ("format/event", "config:0-7"),
        ("format/umask", "config:8-15"),
    ] {
        fs::write(dir.join("pmus/cpu").join(file), text).unwrap();
    }
    let mount = "mount --bind pmus /sys/bus/event_source/devices && exec \"$@\"";
    fs::write(dir.join("on-intel"), mount).unwrap();
    symlink(env!("CARGO_BIN_EXE_perf-record-shim"), dir.join("perf")).unwrap();
    let mut path = OsString::from(dir.path());
    path.extend([":".into(), env::var_os("PATH").unwrap()]);

    let planning = |event: &str| {
        let mut command = recorder(&dir, &format!("--dry-run -e {event} true"));
        command.env("PERF_CPUID", "GenuineIntel-6-8F-0");
        command.env("PATH", &path).env_remove("REAL_PERF");
        under("unshare --mount sh on-intel", &command)
    };
    succeeded(&output(&mut planning("BR_INST_RETIRED.NEAR_TAKEN:uppp")));
    let meant = "did you mean 'br_inst_retired.near_taken'?";
    assert_refused(&mut planning("BR_INST_RETIRED.NEAR_TAKN:u"), 129, meant);
}
