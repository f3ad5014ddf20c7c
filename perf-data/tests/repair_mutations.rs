//! No mutation of a recording causes a panic, a hang or a large allocation.
//!
//! This is the only test in its process, because it lowers the process's limit on memory.

mod read_fixtures;

use std::fs;

use perf_data::Features;
use perf_data::read::{Reader, check, repair};
use perf_data::record::Kind;
use read_fixtures::*;
use rustix::process::{Resource, Rlimit, setrlimit};
use testkit::{Rng, Scratch};
use zerocopy::IntoBytes;

const MEMORY: u64 = 48 << 20;

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    // Most of a small file is padding.
    let used: Vec<_> = (0..bytes.len().saturating_sub(8))
        .filter(|&at| bytes[at] != 0)
        .collect();
    let Some(at) = rng.choice(used) else { return };
    let wild = [
        0,
        1,
        8,
        0xffff,
        60 << 20,
        200 << 20,
        u32::MAX.into(),
        1 << 62,
        u64::MAX - 7,
        u64::MAX,
    ];
    match rng.u8(..8) {
        0 => bytes.truncate(at),
        1 => bytes[at..].fill(0),
        2..5 => bytes[at] = rng.u8(..),
        _ => bytes[at & !3..][..8].copy_from_slice(rng.choice(wild).unwrap().as_bytes()),
    }
}

/// The record that describes one tracepoint in a pipe.
fn tracing_data() -> Vec<u8> {
    let file = |text: &str| [text.len().as_bytes(), text.as_bytes()].concat();
    let formats = [
        &b"\x17\x08\x44tracing0.6\0\0\x08\0\x10\0\0header_page\0"[..],
        &file("page"),
        b"header_event\0",
        &file("event"),
        [0_u32, 1].as_bytes(),
        b"sched\0",
        1_u32.as_bytes(),
        &file("name: wake\nID: 7\n"),
    ]
    .concat();
    [
        record(Kind::HEADER_TRACING_DATA, (formats.len() as u32).as_bytes()),
        formats,
    ]
    .concat()
}

#[test]
fn mutants_are_refused_or_repaired_into_sound_files() {
    setrlimit(
        Resource::Data,
        Rlimit {
            current: Some(MEMORY),
            maximum: Some(MEMORY),
        },
    )
    .unwrap();
    let mut records = [samples(1..4), compressed(&samples(4..9))].concat();
    encoder(10).lost(&mut records, 10, 1);
    encoder(11).lost_samples(&mut records, 1);
    records.extend([record(Kind::AUXTRACE, [8_u64; 5].as_bytes()), vec![1; 8]].concat());
    let dir = Scratch::new();
    finished_file(&dir.join("finished"), &records);
    killed_file(&dir.join("killed"), &samples(20..22), &records);
    sizeless_file(&dir.join("sizeless"), &records);
    pipe_file(&dir.join("pipe"), &[tracing_data(), records].concat());
    let originals =
        ["finished", "killed", "sizeless", "pipe"].map(|name| fs::read(dir.join(name)).unwrap());

    let (input, output) = (dir.join("mutant"), dir.join("repaired"));
    let (mut refused, mut damaged) = (0, 0);
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = rng.choice(&originals).unwrap().clone();
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut bytes, rng));
        fs::write(&input, bytes).unwrap();
        let Ok(reader) = Reader::open(&input) else {
            refused += 1;
            continue;
        };
        damaged += u32::from(check(with_zstd(reader)).damage.is_some());
        let repaired = repair(open(&input), &output, |_| Features::default()).unwrap();
        let report = report(&output);
        assert_eq!(
            (report.samples, report.finished, report.damage),
            (repaired.samples, true, None),
            "seed {seed}"
        );
        fs::remove_file(&output).unwrap();
        fs::remove_file(&input).unwrap();
    }
    assert!(
        refused > 50 && damaged > 300,
        "{refused} refused, {damaged} damaged"
    );

    // Twice the memory limit, in a few kilobytes.
    let bomb = compressed(&record(Kind::FILLER, &[0; 60_000]).repeat(16)).repeat(100);
    finished_file(&input, &[bomb, samples(1..2)].concat());
    assert_eq!(report(&input).samples, 1);
}
