//! perf's ways of writing flags.

use crate::common::{recorder, succeeded};
use crate::support::{assert_has, perf_in};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use testkit::{Scratch, output, require};

/// The attrs of a recording, and what `-v` says of its rings.
fn outcome(words: &str) -> String {
    let dir = Scratch::new();
    let messages = succeeded(&output(&mut recorder(&dir, &format!("-vB {words}"))));
    let rings = messages
        .lines()
        .find(|line| line.contains("descriptors write to"));
    perf_in(&dir, "evlist -v -i perf.data").clean() + rings.unwrap()
}

#[test]
fn each_spelling_means_what_its_plain_form_does() {
    require!(Perf, Root);
    let cases: &[(&str, &[&str])] = &[
        ("--all-cpus --call-graph fp", &["-ag", "-ga"]),
        (
            "-g --freq 99",
            &[
                "-gF99",
                "-gF 99",
                "-g --freq=99",
                "-g --fre 99",
                "-F 5 -g -g -F99",
            ],
        ),
        (
            "--event cycles",
            &["-ecycles", "--event=cycles", "--ev CYCLES"],
        ),
        ("--delay -1", &["--delay=-1", "-D -1", "-D-1"]),
        (
            "--mmap-pages 256",
            &["-m 129", "-m1M", "-m 1024k", "--mmap-p=256"],
        ),
        ("--mmap-pages 4096", &["-m 16M", "-m 16MB"]),
        (
            "--call-graph dwarf,8192",
            &[
                "--call-graph dwarf -g",
                "-g --call-graph=DWARF",
                "--call dwarf",
            ],
        ),
        ("--no-inherit", &["-i", "--no-inh", "--inherit -i"]),
        (
            "--sample-cpu",
            &[
                "-g --no-call-graph --sample-c",
                "-d --no-data --sample-cpu",
                "-i --inherit --Sample_CPU",
            ],
        ),
    ];
    let default = outcome("-- true");
    for (plain, spellings) in cases {
        let expected = outcome(&format!("{plain} -- true"));
        assert_ne!(expected, default, "{plain}");
        for spelling in *spellings {
            assert_eq!(outcome(&format!("{spelling} true")), expected, "{spelling}");
        }
    }
}

#[test]
fn the_command_gets_every_word_from_its_name_on() {
    require!(PerfEvents);
    let dir = Scratch::new();
    let mut command = recorder(&dir, "-z printf %s| -g --help --");
    let printed = output(
        command
            .args(["", "a b;$c"])
            .arg(OsStr::from_bytes(b"\xff\n")),
    );
    succeeded(&printed);
    assert_eq!(printed.stdout, b"-g|--help|--||a b;$c|\xff\n|");
}

#[test]
fn the_header_holds_the_command_line_in_the_form_that_perf_gives_it() {
    require!(Perf, PerfEvents);
    let dir = Scratch::new();
    succeeded(&output(&mut recorder(&dir, "-gF99 true")));
    let header = perf_in(&dir, "report --header-only -i perf.data").clean();
    assert_has(&header, "perf-record record -o perf.data -gF99 true");
}
