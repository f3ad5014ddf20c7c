//! The static programs, where there is nothing else.

use crate::common::succeeded;
use crate::support::{TESTS, built_for, cargo};
use std::path::Path;
use std::process::Command;
use testkit::{Printed, Scratch};

fn records_and_views_alone(programs: &Path) {
    let root = Scratch::public();
    for name in ["perf-record", "perf-view"] {
        root.install(programs.join(name));
    }
    let mut cc = Command::new("cc");
    succeeded(&testkit::output(
        cc.args(["-w", "-O1", "-g", "-static", "-pthread", "-o"])
            .arg(root.join("shop"))
            .arg(format!("{TESTS}/view/shop.c")),
    ));
    assert_eq!(testkit::names(&root), ["perf-record", "perf-view", "shop"]);
    let inside = |words: &str| {
        testkit::output(
            Command::new("chroot")
                .arg(root.path())
                .args(words.split(' '))
                .env("HOME", "/"),
        )
    };

    let recorded = inside("/perf-record --unwind -z --view -- /shop 5");
    succeeded(&recorded);
    assert!(Printed::from(recorded).stdout.contains(" compress_logs\n"));
    let viewed = inside("/perf-view --format folded");
    succeeded(&viewed);
    assert!(
        Printed::from(viewed)
            .stdout
            .contains(";main;serve_request;parse_request;checksum ")
    );

    std::fs::create_dir(root.join("etc")).unwrap();
    std::fs::write(
        root.join("etc/nsswitch.conf"),
        "passwd: systemd sss files\n",
    )
    .unwrap();
    std::fs::write(root.join("etc/passwd"), "someone:x:1234:1234::/:/bin/sh\n").unwrap();
    let [known, unknown] = ["someone", "noone"].map(|user| {
        Printed::from(inside(&format!(
            "/perf-record -o /perf.data --dry-run -u {user}"
        )))
    });
    assert!(
        known.status.success() && !unknown.status.success() && unknown.stderr.contains("noone"),
        "{known:?} {unknown:?}"
    );

    let mut recorder = Command::new(programs.join("perf-record"));
    let threads = testkit::output(recorder.args([
        "-B",
        "-o",
        "/dev/null",
        "sh",
        "-c",
        "ps -L -o comm=,cls= $PPID",
    ]));
    assert!(
        Printed::from(threads)
            .stdout
            .lines()
            .any(|line| line.starts_with("lane") && line.ends_with("FF"))
    );
}

#[test]
#[ignore = "not in the quick set"]
fn the_static_build_needs_no_other_file() {
    testkit::require!(Root, Cc);
    // The documented command, without the optimiser.
    let directory = cargo(
        "static --config profile.release.opt-level=0 --config profile.release.lto=false --config profile.release.codegen-units=16",
    );
    records_and_views_alone(&directory.join(format!(
        "{}-unknown-linux-gnu/release",
        std::env::consts::ARCH
    )));
}

#[test]
#[ignore = "not in the quick set"]
fn so_does_a_build_with_musl() {
    testkit::require!(Root, Cc);
    if let Some(programs) = built_for(&format!("{}-unknown-linux-musl", std::env::consts::ARCH)) {
        records_and_views_alone(&programs);
    }
}
