//! Grouping, focus, callers, source, JSON and archives.

use crate::common::{Folded, at_home, prepared, stderr, succeeded, viewed};
use crate::support::*;
use serde_json::Value;
use std::fs;
use testkit::{Scratch, require};

fn recorded() -> Scratch {
    let dir = prepared(
        &[("q.cc", include_str!("questions.cc"))],
        "c++ -O2 -g -gsplit-dwarf -o q q.cc",
    );
    record(&dir, "--unwind ./q");
    dir
}

fn json(dir: &Scratch, flags: &str) -> Value {
    serde_json::from_str::<Value>(&viewed(dir, &format!("--format json {flags}"))).unwrap()["events"][0].take()
}

/// The own and the total weight of each row.
fn rows(dir: &Scratch, flags: &str) -> Vec<(String, [u64; 2])> {
    let row = |it: &Value| {
        (
            it["name"].as_str().unwrap().into(),
            ["self", "total"].map(|key| it[key].as_u64().unwrap()),
        )
    };
    json(dir, flags)["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect()
}

fn row(rows: &[(String, [u64; 2])], part: &str) -> [u64; 2] {
    rows.iter()
        .find(|(name, _)| name.contains(part))
        .unwrap_or_else(|| panic!("{part}: {rows:?}"))
        .1
}

#[test]
fn each_key_shares_out_the_same_total_in_each_format_and_in_a_diff() {
    require!(PerfEvents, Cc);
    let dir = recorded();
    let total = json(&dir, "")["total"].as_u64().unwrap();
    for (key, name) in [
        ("function", "parse"),
        ("line", "parse q.cc:5"),
        ("file", "q.cc"),
        ("binary", "libc.so.6"),
        ("process", "q (pid "),
        ("thread", "q (tid "),
    ] {
        let (flags, short) = (format!("--by {key}"), name.split(" (").next().unwrap());
        let rows = rows(&dir, &flags);
        assert_eq!(
            rows.iter().map(|(_, [own, _])| own).sum::<u64>(),
            total,
            "{key}"
        );
        assert_eq!(
            Folded::view(&dir, &flags).weight(name),
            rows.iter()
                .filter(|it| it.0.contains(name))
                .map(|it| it.1[1])
                .max()
                .unwrap(),
            "{key}"
        );
        assert!(
            viewed(&dir, &flags).contains(name)
                && viewed(&dir, &format!("{flags} --format svg")).contains(name),
            "{key}"
        );
        let diff = json(&dir, &format!("{flags} --diff perf.data"));
        let mut compared = diff["rows"].as_array().unwrap().iter();
        assert!(
            compared.clone().all(|it| it["total"] == it["base_total"])
                && compared.any(|it| it["name"].as_str().unwrap().contains(short))
        );
    }
    assert_eq!(
        Folded::view(&dir, "--by binary").weight(";libc.so.6;libc.so.6;"),
        0
    );
    record(&dir, "cp q other");
    fs::write(dir.join("both"), "./q; ./other").unwrap();
    record(&dir, "sh both");
    assert!(
        viewed(&dir, "")
            .lines()
            .any(|line| line.starts_with("Processes: ")
                && line.contains("other ")
                && line.contains("q "))
    );
}

#[test]
fn focus_hiding_and_inversion_move_weight_as_they_say() {
    require!(PerfEvents, Cc);
    let dir = recorded();
    let (all, stacks) = (rows(&dir, ""), Folded::view(&dir, ""));
    assert_eq!(
        json(&dir, "--focus ^read_h")["shown"],
        row(&all, "read_head")[1]
    );
    let hidden = rows(&dir, "--no-kernel --hide ^(parse|stir)$");
    assert_eq!(row(&hidden, "read_body"), [row(&all, "read_body")[1]; 2]);
    assert_eq!(
        Folded::view(&dir, "--invert").weight("parse;read_body;main;"),
        stacks.weight(";main;read_body;parse;")
    );
    let message = refusal(&dir, "--focus Pasre", 255);
    assert!(
        message.contains("no function matches") && message.contains("are parse"),
        "{message}"
    );
    for ordered in ["--callers parse", "--source parse", "--stalls"] {
        assert!(
            refusal(&dir, &format!("{ordered} --sort total"), 129).contains("leave out --sort")
        );
    }
    assert!(refusal(&dir, "--callers parse --by thread", 129).contains("give --focus"));
    assert!(refusal(&dir, "--hide operator[]", 129).contains(r"'operator\[\]'"));
}

#[test]
fn callers_lead_past_the_library_and_source_has_each_lines_share() {
    require!(PerfEvents, Cc);
    let dir = recorded();
    let tree = viewed(&dir, "--callers ^malloc$");
    let names = Vec::from_iter(
        tree.lines()
            .filter_map(|line| Some(line.split_once("%  ")?.1.trim())),
    );
    assert!(
        names.starts_with(&["malloc", "operator new"]) && names.contains(&"collect"),
        "{tree}"
    );
    let tree = viewed(&dir, "--callers ^parse");
    assert!(
        tree.find("    read_body").unwrap() < tree.find("    read_head").unwrap(),
        "{tree}"
    );

    let (lines, total) = (
        rows(&dir, "--by line"),
        json(&dir, "")["total"].as_f64().unwrap(),
    );
    let source = viewed(&dir, "--source ^parse");
    for (line, end) in [(5, "// heavy"), (6, "// light")] {
        let [own, all] =
            row(&lines, &format!("parse q.cc:{line}")).map(|it| 100.0 * it as f64 / total);
        assert!(
            source.lines().any(
                |it| it.starts_with(&format!("{own:6.1}% {all:6.1}% {line:6}"))
                    && it.ends_with(end)
            ),
            "{source}"
        );
    }
    run(&dir, "touch -d tomorrow q.cc");
    assert!(viewed(&dir, "--source ^parse").contains("q.cc is newer than the binary"));
    fs::remove_file(dir.join("q.cc")).unwrap();
    assert!(viewed(&dir, "--source ^parse").contains("q.cc is missing"));
}

#[test]
fn lines_and_callers_are_those_of_pprof() {
    require!(PerfEvents, Cc);
    if !has("go") {
        return;
    }
    let dir = recorded();
    view(&dir, "-o q.pb.gz");
    let number = |word: &str| word.trim_end_matches("ns").parse::<u64>().unwrap();
    let (ours, theirs) = (
        rows(&dir, "--by line"),
        run(&dir, "go tool pprof -top -lines -unit ns q.pb.gz"),
    );
    for line in [5, 6] {
        let words = Vec::from_iter(
            theirs
                .lines()
                .find(|it| it.ends_with(&format!("q.cc:{line}")))
                .expect(&theirs)
                .split_whitespace(),
        );
        assert_eq!(
            row(&ours, &format!("parse q.cc:{line}")),
            [words[0], words[3]].map(number)
        );
    }
    let (ours, theirs) = (
        Folded::view(&dir, "--callers ^parse"),
        run(&dir, "go tool pprof -peek ^parse -unit ns q.pb.gz"),
    );
    for caller in ["read_head", "read_body"] {
        let line = theirs
            .lines()
            .find(|it| it.ends_with(caller))
            .expect(&theirs);
        assert_eq!(
            ours.weight(&format!("parse;{caller};")),
            number(line.split_whitespace().next().unwrap())
        );
    }
    let raw = run(&dir, "go tool pprof -raw q.pb.gz");
    assert!(
        raw.contains("Period: 250000\n") && raw.contains("Time: 20"),
        "{raw}"
    );
}

#[test]
fn an_archive_shows_the_same_to_another_user_when_all_else_is_gone() {
    require!(PerfEvents, Root, Cc);
    for flags in ["--unwind", "--call-graph dwarf -B", "--unwind --threads -z"] {
        let dir = recorded();
        compile(&dir, include_str!("jit.c"), "-o jit");
        fs::write(dir.join("all"), "./q; ./jit map in_map; ./jit dump").unwrap();
        let pid = String::from_utf8(record(&dir, &format!("{flags} -k 1 sh all"))).unwrap();
        let expected = viewed(&dir, "--by line --format folded");
        let mut stranger = crate::common::as_stranger(&dir, VIEWER);
        let advice = stderr(&testkit::output(at_home(&mut stranger, &dir)));
        let advice = advice
            .split_once("all its names: ")
            .expect(&advice)
            .1
            .replace("sudo ", "")
            .replace("perf-view", VIEWER);
        let cleared = format!(
            "{advice} rm -r perf.data q *.dwo jit jit-*.dump .debug /tmp/perf-{}.map",
            pid.trim()
        );
        succeeded(&testkit::output(
            at_home(&mut std::process::Command::new("sh"), &dir).args(["-ec", &cleared]),
        ));
        let output =
            testkit::output(stranger.args(["perf.data.tar", "--by", "line", "--format", "folded"]));
        succeeded(&output);
        assert!(
            ["stir q.cc", "in_map", "second"]
                .iter()
                .all(|name| expected.contains(name)),
            "{flags}"
        );
        assert_same(
            &parse_folded(str::from_utf8(&output.stdout).unwrap()),
            &parse_folded(&expected),
            flags,
        );
    }
}

#[test]
fn an_archive_is_never_unpacked_by_its_own_paths_and_damage_is_told() {
    require!(PerfEvents, Cc);
    let dir = recorded();
    view(&dir, "-o whole.tar");
    fs::copy(dir.join("whole.tar"), dir.join("odd.tar")).unwrap();
    run(
        &dir,
        &format!(
            "tar -rPf odd.tar --transform s,.*,{}, q.cc",
            dir.join("planted").display()
        ),
    );
    assert_eq!(folded(&dir, "odd.tar"), folded(&dir, ""));
    assert!(!dir.join("planted").exists());
    run(&dir, "truncate -s 9000 whole.tar");
    run(&dir, "tar -cf other.tar q.cc");
    assert!(
        refusal(&dir, "whole.tar", 255).contains("cut short")
            && refusal(&dir, "other.tar", 255).contains("no recording")
    );
}
