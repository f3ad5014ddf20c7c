//! The names of generated code outlive their process, and flags that spoil them get a warning.

use crate::common::{at_home, recorder, rotated_files, succeeded};
use std::path::{Path, PathBuf};
use std::process::Command;
use testkit::{Printed, Scratch, require};

const CONTAINER: [&str; 7] = [
    "unshare",
    "-mpf",
    "sh",
    "-c",
    "mount -t tmpfs none /tmp && exec \"$@\"",
    "sh",
    "./jit",
];

fn built() -> Scratch {
    let dir = Scratch::public_in("/var/tmp").unwrap();
    std::fs::write(dir.join("jit.c"), include_str!("jit.c")).unwrap();
    succeeded(&testkit::output(
        Command::new("cc")
            .current_dir(&dir)
            .args(["-w", "jit.c", "-o", "jit"]),
    ));
    dir
}

fn record(dir: &Scratch, flags: &str, command: &[&str]) -> String {
    succeeded(&testkit::output(
        recorder(dir, flags)
            .args(["-e", "cpu-clock:u", "--"])
            .args(command),
    ))
}

fn perf(dir: &Scratch, words: &str, recording: &Path) -> String {
    let mut perf = testkit::perf();
    perf.env("HOME", dir.path())
        .args(words.split(' '))
        .arg("-i")
        .arg(recording);
    Printed::from(testkit::output(&mut perf)).clean()
}

/// A map that a recording lists. Its name in `/tmp` is removed when it is dropped.
struct Listed {
    in_tmp: PathBuf,
    in_cache: PathBuf,
}

impl Listed {
    fn of(dir: &Scratch, recording: &Path) -> Option<Self> {
        let list = perf(dir, "buildid-list", recording);
        let (id, path) = list
            .lines()
            .find(|line| line.ends_with(".map"))?
            .split_once(' ')?;
        Some(Self {
            in_tmp: path.into(),
            in_cache: dir.join(format!(".debug/.build-id/{}/{}/map", &id[..2], &id[2..])),
        })
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.in_tmp));
    }
}

fn assert_names_survive(flags: &str, command: &[&str]) {
    let dir = built();
    record(&dir, flags, command);
    let recording = rotated_files(&dir).pop().unwrap_or(dir.join("perf.data"));
    let map = Listed::of(&dir, &recording).expect("the map is listed");
    let kept = std::fs::read_to_string(&map.in_cache).unwrap();
    assert_eq!(
        kept.matches("generated_loop").count(),
        1,
        "{command:?}: {kept}"
    );
    // Only a JIT that shares our `/tmp`, and does not delete its map, leaves one there.
    assert_eq!(map.in_tmp.exists(), command == ["./jit", "late"]);
    let manual = include_str!("../../../docs/stacks.md");
    let put_back = manual
        .lines()
        .find(|line| line.starts_with("perf buildid-list |"));
    let mut shell = Command::new("sh");
    at_home(&mut shell, &dir).args(["-c", put_back.unwrap()]);
    assert_eq!(succeeded(&testkit::output(&mut shell)), "");
    let script = perf(&dir, "script -F ip,sym,dso", &recording);
    let generated: Vec<_> = script
        .lines()
        .filter(|line| line.contains(".map"))
        .collect();
    assert!(
        !generated.is_empty() && generated.iter().all(|line| line.contains("generated_loop")),
        "{command:?}: {script}"
    );
}

#[test]
fn a_map_that_is_written_late_or_deleted_is_kept() {
    require!(Perf, PerfEvents, Cc);
    assert_names_survive("", &["./jit", "late"]);
    assert_names_survive("", &["./jit", "early"]);
}

#[test]
fn a_map_from_inside_a_container_is_kept_under_the_pid_of_the_samples() {
    require!(Perf, Root, Mount, Cc);
    for when in ["early", "late"] {
        assert_names_survive("", &[&CONTAINER[..], &[when]].concat());
    }
}

#[test]
fn each_file_of_a_rotation_lists_the_map() {
    require!(Perf, PerfEvents, Cc);
    let dir = built();
    record(
        &dir,
        "--switch-output=1s",
        &["sh", "-c", "sleep 0.5; ./jit early"],
    );
    let files = rotated_files(&dir);
    let needs_it = |file: &&PathBuf| perf(&dir, "script -F ip,dso", file).contains(".map");
    let maps: Vec<_> = files
        .iter()
        .filter(needs_it)
        .map(|file| Listed::of(&dir, file))
        .collect();
    assert!(files.len() > 1 && !maps.is_empty() && maps.iter().all(Option::is_some));
}

#[test]
fn a_link_in_the_place_of_a_map_is_not_followed() {
    require!(Perf, Root, Mount, Cc);
    let dir = built();
    let outside = dir.join("jit.c");
    record(
        &dir,
        "",
        &[&CONTAINER[..], &["link", outside.to_str().unwrap()]].concat(),
    );
    assert!(Listed::of(&dir, &dir.join("perf.data")).is_none());
}

#[test]
fn a_jitdump_on_another_clock_gets_a_warning_with_the_cure() {
    require!(PerfEvents, Cc);
    let dir = built();
    for (flags, kind, cure) in [
        ("-B", "dump", Some("; use -k 1")),
        ("-k monotonic_raw", "dump", Some("; use -k 1")),
        ("-k 1", "dump", None),
        ("-k 1", "counter", Some("; leave out -k")),
        ("", "counter", None),
    ] {
        let messages = record(&dir, flags, &["./jit", kind]);
        let warning = messages.lines().find(|line| line.contains(".dump"));
        assert_eq!(
            warning.and_then(|line| Some(&line[line.find(';')?..])),
            cure,
            "{flags} {kind}"
        );
    }
}

#[test]
fn short_chains_by_frame_pointers_get_a_hint_whose_advice_works() {
    require!(PerfEvents, Cc);
    let dir = Scratch::new();
    let has_hint = |messages: String| messages.contains("--unwind does without");
    let source = "int main() { for (volatile long i = 0; i < 200000000; i++) {} }";
    std::fs::write(dir.join("p.c"), source).unwrap();
    succeeded(&testkit::output(
        Command::new("cc")
            .current_dir(&dir)
            .args(["-O2", "-fomit-frame-pointer", "p.c"]),
    ));
    assert!(has_hint(record(&dir, "-g", &["./a.out"])));
    assert!(!has_hint(record(&dir, "--call-graph fp,2", &["./a.out"])));
    let unwound = record(&dir, "-g --unwind", &["./a.out"]);
    assert!(
        unwound.contains("stacks are whole") && !unwound.contains("warning"),
        "{unwound}"
    );
    assert!(!has_hint(crate::common::record(&dir, "-g", "split 20")));
}
