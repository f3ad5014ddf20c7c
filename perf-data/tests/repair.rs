//! Repairing made-up recordings.

mod read_fixtures;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use perf_data::read::{Error, Reader, Repaired, repair};
use perf_data::record::{FINISHED_ROUND, Kind};
use perf_data::{AttrFlags, Features, Recording};
use read_fixtures::*;
use testkit::{Need, ReadBack, Scratch};

/// Repairs, and checks that every reader finds the samples of times 1 to `count`, in order.
#[track_caller]
fn assert_repairs_to(input: &Path, count: u64) -> Repaired {
    let output = input.with_extension("repaired");
    let mut supplied = Features::default();
    supplied.cpu_counts(8, 8);
    let repaired = repair(open(input), &output, |_| supplied).unwrap();
    assert_eq!((repaired.samples, repaired.bytes), (count, len(&output)));
    let report = report(&output);
    assert_eq!(
        (
            report.samples,
            report.finished,
            report.compressed,
            report.damage
        ),
        (count, true, false, None)
    );
    assert_eq!(ReadBack::file(&output).times, Vec::from_iter(1..=count));
    if Need::Perf.check() {
        let times = testkit::script(&output, &["--ns", "-F", "time"]);
        let expected: Vec<_> = (1..=count).map(|time| format!("0.{time:09}:")).collect();
        assert_eq!(Vec::from_iter(times.split_whitespace()), expected);
    }
    repaired
}

#[test]
fn a_whole_recording_loses_nothing() {
    let dir = Scratch::new();
    finished_file(&dir.join("file"), &compressed(&samples(1..51)));
    pipe_file(&dir.join("pipe"), &samples(1..51));
    for name in ["file", "pipe"] {
        assert_eq!(assert_repairs_to(&dir.join(name), 50).unrecovered, [""; 0]);
        assert_eq!(
            open(&dir.join(name).with_extension("repaired"))
                .header()
                .events,
            header().events
        );
    }
}

#[test]
fn the_tail_after_a_checkpoint_is_kept_as_far_as_it_is_real() {
    let round = FINISHED_ROUND.to_vec();
    let committed = [samples(1..6), round.clone(), samples(6..11), round].concat();
    let next = samples(16..17);
    let mut packed = compressed(&samples(16..100));
    let half = packed.len() / 2;
    packed[half..].fill(0);
    for (junk, says) in [
        (vec![], "ends early"),
        (next[..30].to_vec(), "the end of a record"),
        ([&[0; 4096][..], &next].concat(), "zeros"),
        ([&next[..40], &[0; 4096]].concat(), "zeros"),
        ([packed, vec![0; 4096]].concat(), "zeros"),
        (samples(13..20), "stale"),
        (sample(11, 2), "stale"),
        ([sample(99, 16), next.clone()].concat(), "stale"),
    ] {
        let dir = Scratch::new();
        let path = dir.join("killed");
        killed_file(
            &path,
            &committed,
            &[samples(11..13), compressed(&samples(13..16)), junk].concat(),
        );
        let before = fs::read(&path).unwrap();
        let repaired = assert_repairs_to(&path, 15);
        assert!(repaired.unrecovered[0].contains(says), "{repaired:?}");
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}

#[test]
fn a_directory_becomes_one_file_in_order() {
    let with_rounds = |first: u64| {
        (first..=40)
            .step_by(2)
            .flat_map(|time| [samples(time..time + 1), FINISHED_ROUND.into()].concat())
    };
    let torn: Vec<u8> = with_rounds(1).chain([9, 0, 0]).collect();
    let dir = Scratch::new();
    directory(
        &dir.join("directory"),
        &[&torn, &[], &compressed(&Vec::from_iter(with_rounds(2)))],
        false,
    );
    let repaired = assert_repairs_to(&dir.join("directory"), 40);
    assert!(
        repaired.unrecovered[0].contains("data.0, offset 1120"),
        "{repaired:?}"
    );
}

#[test]
fn records_that_would_stop_perf_are_left_out_and_counted() {
    let dir = Scratch::new();
    sizeless_file(
        &dir.join("killed"),
        &[
            samples(1..5),
            sample(99, 5),
            record(Kind(40), &[1; 32]),
            samples(5..9),
        ]
        .concat(),
    );
    let said = assert_repairs_to(&dir.join("killed"), 8)
        .unrecovered
        .join("\n");
    for part in [
        "data size field is 0",
        "fit none of the events: 1",
        "cannot read: 1",
    ] {
        assert!(said.contains(part), "{said}");
    }
}

#[test]
fn a_loss_record_too_short_for_its_count_is_left_out() {
    for short in [record(Kind::LOST, &[0; 8]), record(Kind::LOST_SAMPLES, &[])] {
        let dir = Scratch::new();
        // Without a trailer on these records, nothing else shows that they are too short.
        let mut header = header();
        for event in &mut header.events {
            event.attr.set(AttrFlags::SAMPLE_ID_ALL, false);
        }
        let mut input = Recording::create(dir.join("in"), &header).unwrap();
        input.append(&short).unwrap();
        input.finish(&Features::default()).unwrap();
        assert!(report(&dir.join("in")).damage.is_some());
        let output = dir.join("out");
        let repaired = repair(open(&dir.join("in")), &output, |_| Features::default()).unwrap();
        assert_eq!(report(&output).damage, None);
        let said = repaired.unrecovered.join("\n");
        assert!(said.contains("fit none of the events: 1"), "{said}");
    }
}

#[test]
fn the_attrs_and_features_of_a_newer_perf_are_kept() {
    let dir = Scratch::new();
    pipe_file(&dir.join("old"), &samples(1..5));
    let old = fs::read(dir.join("old")).unwrap();
    let mut new = old[..16].to_vec();
    let mut attrs = Vec::new();
    for found in perf_data::record::records(&old[16..]) {
        if found.kind() != Kind::HEADER_ATTR {
            new.extend(found.bytes());
            continue;
        }
        let (attr, ids) = found.body().split_at(128);
        let mut attr = [attr, &[0; 16], &[7; 32]].concat();
        attr[4..8].copy_from_slice(&176_u32.to_ne_bytes());
        new.extend(record(Kind::HEADER_ATTR, &[&attr, ids].concat()));
        attrs.push(attr);
        for number in 32..=34_u64 {
            let body = [number, !number].map(u64::to_ne_bytes).concat();
            new.extend(record(Kind::HEADER_FEATURE, &body));
        }
    }
    fs::write(dir.join("pipe"), new).unwrap();
    for (input, output) in [("pipe", "file"), ("file", "again")] {
        let output = dir.join(output);
        let repaired = repair(open(&dir.join(input)), &output, |_| Features::default()).unwrap();
        assert_eq!((repaired.samples, repaired.unrecovered.len()), (4, 0));
        assert_eq!(word(&output, 16), 176 + 16);
        let stored = &fs::read(&output).unwrap()[word(&output, 24) as usize..];
        for (attr, entry) in attrs.iter().zip(stored.chunks(176 + 16)) {
            assert_eq!(attr, &entry[..176]);
        }
        let features = open(&output).header().features.clone();
        for number in 32..=34 {
            let body = (!u64::from(number)).to_ne_bytes();
            assert_eq!(features.get(perf_data::Feature(number)), Some(&body[..]));
        }
        assert_eq!(ReadBack::file(&output).total_samples(), 4);
    }
}

#[test]
fn without_a_decompressor_nothing_is_written() {
    let dir = Scratch::new();
    finished_file(&dir.join("input"), &compressed(&samples(1..5)));
    let result = repair(
        Reader::open(dir.join("input")).unwrap(),
        dir.join("output"),
        |_| Features::default(),
    );
    assert!(result.unwrap_err().to_string().contains("no decompressor"));
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}

#[test]
fn the_input_is_never_the_output() {
    let dir = Scratch::new();
    finished_file(&dir.join("a.old"), &samples(1..5));
    finished_file(&dir.join("a"), &samples(1..3));
    directory(&dir.join("d"), &[&samples(1..5), &[]], true);
    symlink("a.old", dir.join("soft")).unwrap();
    symlink("d", dir.join("to-d")).unwrap();
    fs::hard_link(dir.join("a.old"), dir.join("hard")).unwrap();
    fs::hard_link(dir.join("d/data.1"), dir.join("part")).unwrap();
    let of_file =
        ["a.old", "d/../a.old", "a.old/", "soft", "hard", "a"].map(|output| ("a.old", output));
    let of_directory =
        ["d", "d/", "d/.", "to-d", "d/data", "to-d/data.7", "part"].map(|output| ("d", output));
    for (input, output) in [&of_file[..], &of_directory, &[("soft", "a")]].concat() {
        let result = repair(open(&dir.join(input)), dir.join(output), |_| {
            Features::default()
        });
        assert!(
            matches!(result, Err(Error::OutputIsInput { .. })),
            "{input} to {output}: {result:?}"
        );
        assert_eq!(report(&dir.join(input)).samples, 4);
    }
}
