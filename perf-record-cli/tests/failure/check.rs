//! `--check`.

use crate::common::{RECORDER, check, number_before, stderr, succeeded};
use crate::support::*;
use perf_data::record::{Kind, records};
use serde_json::Value;
use std::fs;
use std::io::Write;
use std::process::{Command, Output, Stdio};
use testkit::{ChildGuard, NUMBERED_EVENT, Scratch, require, workload_argv};

/// Checks these pieces as a stream, with 64 MiB for all its data.
fn check_stream<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Output {
    let mut command = Command::new("prlimit");
    command.args(["--data=67108864", RECORDER, "--json", "--check", "-"]);
    let mut child = ChildGuard::spawn(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    );
    let mut input = child.stdin.take().unwrap();
    pieces
        .into_iter()
        .for_each(|piece| input.write_all(piece).unwrap());
    drop(input);
    child.output()
}

fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Where each sample of a file begins.
pub(crate) fn sample_offsets(file: &[u8]) -> Vec<usize> {
    let start = u64::from_ne_bytes(file[40..48].try_into().unwrap()) as usize;
    let samples = records(&file[start..]).filter(|record| record.kind() == Kind::SAMPLE);
    samples
        .map(|sample| sample.bytes().as_ptr().addr() - file.as_ptr().addr())
        .collect()
}

#[test]
fn the_text_gives_events_samples_losses_span_and_state() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    record_calls(&dir, "", 300);
    let text = String::from_utf8(tool(&dir, "--check perf.data").stdout).unwrap();
    let event = format!("{NUMBERED_EVENT}: 300 samples, 0 lost");
    for fact in [
        "finished: yes",
        "samples:  300",
        "lost:     0",
        " s, from ",
        &event,
    ] {
        assert!(text.contains(fact), "{text}");
    }
}

#[test]
fn every_layout_of_ours_and_of_stock_perf_is_counted() {
    require!(Perf, Root, Tracefs, Cc);
    let layouts = [
        ("-o out", "file"),
        ("--threads -o out", "directory"),
        ("-o -", "pipe"),
    ];
    let cases = [false, true]
        .map(|stock| ["", "-z"].map(|zstd| layouts.map(|layout| (stock, zstd, layout))));
    in_parallel(
        2,
        cases.as_flattened().as_flattened(),
        |&(stock, zstd, (layout, format))| {
            let dir = Scratch::new();
            let mut command = if stock {
                testkit::perf()
            } else {
                Command::new(RECORDER)
            };
            let flags = format!("-N -B --no-bpf-event -e {NUMBERED_EVENT} {zstd} {layout} --");
            if stock {
                command.arg("record").args(testkit::DRAIN_AT_EXIT);
            }
            command.current_dir(&dir).args(flags.split_whitespace());
            let recorded = testkit::output(command.args(workload_argv("range 0 300")));
            succeeded(&recorded);
            let report = match format {
                "pipe" => json(&check_stream([&recorded.stdout[..]])),
                _ => check(dir.join("out")),
            };
            assert_eq!((samples(&report), &report["lost"]), (300, &0.into()));
            assert_eq!(
                (&report["finished"], &report["damage"]),
                (&true.into(), &Value::Null)
            );
            assert_eq!(
                (&report["format"], &report["compressed"]),
                (&format.into(), &(zstd == "-z").into())
            );
        },
    );
}

#[test]
fn losses_agree_with_the_recorder() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    let mut recorder = gated(&dir, "-m 1");
    recorder.child.stop();
    recorder.burst(1000);
    recorder.child.resume();
    let messages = succeeded(&recorder.child.output());
    let report = check(dir.join("perf.data"));
    assert_eq!(
        report["lost"].as_u64(),
        number_before("samples of", &messages)
    );
    assert_eq!(samples(&report) + report["lost"].as_u64().unwrap(), 1000);
}

#[test]
fn damage_is_named_by_its_offset() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    record_calls(&dir, "", 300);
    let mut file = fs::read(dir.join("perf.data")).unwrap();
    let at = sample_offsets(&file)[200];
    file[at..at + 8].fill(0);
    fs::write(dir.join("zeroed"), &file).unwrap();
    let output = tool(&dir, "--check zeroed --json");
    assert!(
        only_line(&output).contains(&format!("zeroed, offset {at}:")),
        "{}",
        stderr(&output)
    );
    let report = json(&output);
    assert_eq!(
        (samples(&report), &report["damage"]["offset"]),
        (200, &at.into())
    );

    for (bytes, cause) in [
        (&file[..50], "ends before"),
        (&[b'x'; 200][..], "not a perf recording"),
        (&[], "offset 0"),
    ] {
        fs::write(dir.join("bad"), bytes).unwrap();
        let output = tool(&dir, "--check bad --json");
        assert!(only_line(&output).contains(cause), "{}", stderr(&output));
        assert_eq!(json(&output)["finished"], false);
    }
    assert!(only_line(&tool(&dir, "--check missing")).contains("No such file"));
}

#[test]
fn a_size_field_never_decides_an_allocation() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    record_calls(&dir, "", 10);
    let file = fs::read(dir.join("perf.data")).unwrap();
    let word = |at: usize| u64::from_ne_bytes(file[at..at + 8].try_into().unwrap()) as usize;
    let (ids_len, first_feature_len) = (word(24) + word(16) - 8, word(40) + word(48) + 8);
    for field in [16, 32, 48, ids_len, first_feature_len] {
        for len in [60u64 << 20, 1 << 40, u64::MAX - 7] {
            let mut bad = file.clone();
            bad[field..field + 8].copy_from_slice(&len.to_ne_bytes());
            fs::write(dir.join("bad"), bad).unwrap();
            let mut command = Command::new("prlimit");
            command
                .args(["--data=33554432", RECORDER, "--check"])
                .arg(dir.join("bad"));
            assert!(only_line(&testkit::output(&mut command)).contains("offset"));
        }
    }
}

#[test]
fn a_stream_far_larger_than_memory_is_checked() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    let start = testkit::output(&mut numbering(&dir, "-o -", "range 0 10")).stdout;
    let mut filler = vec![0; 65528];
    filler[..4].copy_from_slice(&65u32.to_ne_bytes());
    filler[6..8].copy_from_slice(&65528u16.to_ne_bytes());
    let output = check_stream(
        [&start[..]]
            .into_iter()
            .chain(std::iter::repeat_n(&filler[..], 4096)),
    );
    succeeded(&output);
    assert_eq!(samples(&json(&output)), 10);
}
