//! `-z`, as it is typed and as it is reported.

use crate::common::{check, record, recorder, stderr, succeeded};
use testkit::{NUMBERED_EVENT, Scratch, require};

#[test]
fn every_spelling_gives_its_level() {
    require!(Perf, Tracefs);
    let spellings = [
        ("-z", 1),
        ("-z3", 3),
        ("-z=3", 3),
        ("--compression-level", 1),
        ("--compression-level=22", 22),
        ("-z-5", -5),
    ];
    for (flag, level) in spellings {
        let dir = Scratch::new();
        let messages = record(
            &dir,
            &format!("-N -e {NUMBERED_EVENT} {flag}"),
            "numbered 1 3000",
        );
        let ratio: f64 = messages
            .split("ratio is ")
            .nth(1)
            .and_then(|rest| rest.split(')').next()?.parse().ok())
            .expect(&messages);
        assert!(ratio > 3.0, "{messages}");
        let script = testkit::script(dir.join("perf.data"), &["--header"]);
        // The printed ratio is itself rounded, to three decimals.
        let has_ratio = |ratio: f64| {
            script.contains(&format!("Zstd, level = {level}, ratio = {}", ratio.round()))
        };
        assert!(has_ratio(ratio) || has_ratio(ratio - 0.0005), "{flag}");
        testkit::assert_exactly(&testkit::numbers(&script), 0..3000);
    }
}

#[test]
fn the_word_after_z_is_the_command() {
    require!(PerfEvents);
    let dir = Scratch::new();
    std::fs::write(dir.join("a-file"), "").unwrap();
    let output = testkit::output(&mut recorder(&dir, "-z ls"));
    succeeded(&output);
    assert!(output.stdout.starts_with(b"a-file\n"));
    assert_eq!(check(dir.join("perf.data"))["compressed"], true);

    let output = testkit::output(&mut recorder(&dir, "-z23 ls"));
    assert!(output.status.code() == Some(129) && stderr(&output).contains("22"));
}

#[test]
fn the_largest_records_survive() {
    require!(Perf, PerfEvents);
    let dir = Scratch::new();
    let messages = record(
        &dir,
        "-z --call-graph dwarf,65528 --no-trim-stacks -F 500",
        "deep-work 1 200",
    );
    let samples = testkit::script(dir.join("perf.data"), &["-F", "tid"])
        .lines()
        .count() as u64;
    assert!(samples > 20);
    assert_eq!(
        crate::common::number_before("samples)", &messages),
        Some(samples)
    );
}

#[test]
fn small_rings_do_not_make_small_frames() {
    require!(Perf, Tracefs);
    const FRAME_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let dir = Scratch::new();
    // A ring holds seven of these samples, so a frame for each pass would make 85 or more.
    let flags = format!("-B -z -e {NUMBERED_EVENT} --call-graph dwarf,64000 -m 512K");
    record(&dir, &flags, "numbered 1 600 500 every 1");
    let bytes = std::fs::read(dir.join("perf.data")).unwrap();
    let frames = bytes.windows(4).filter(|w| *w == FRAME_MAGIC).count();
    assert!((1..40).contains(&frames), "{frames}");
}
