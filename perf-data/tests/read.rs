//! Reading and checking recordings that are whole.

mod read_fixtures;

use std::fs;
use std::io::Read;

use perf_data::read::{Cause, Error, Reader, check};
use perf_data::record::{FINISHED_ROUND, Kind};
use perf_data::{Feature, Format};
use read_fixtures::*;
use testkit::Scratch;
use zerocopy::IntoBytes;

fn all_records(mut reader: Reader<'_>) -> Vec<u8> {
    let mut all = Vec::new();
    while let Some(record) = reader.next_record().unwrap() {
        all.extend(record.bytes());
    }
    all
}

#[test]
fn every_format_gives_back_its_header_and_records() {
    let records = samples(1..20_001);
    for (stored, is_compressed) in [(records.clone(), false), (compressed(&records), true)] {
        let dir = Scratch::new();
        finished_file(&dir.join("file"), &stored);
        directory(&dir.join("directory"), &[&[], &stored], true);
        pipe_file(&dir.join("pipe"), &stored);
        for (name, format) in [
            ("file", Format::File),
            ("directory", Format::Directory),
            ("pipe", Format::Pipe),
        ] {
            let reader = open(&dir.join(name));
            assert_eq!(reader.header().events, header().events);
            assert_eq!(
                reader.header().features.get(Feature::HOSTNAME).unwrap()[4..8],
                *b"box\0"
            );
            assert!(all_records(reader) == records);

            let report = report(&dir.join(name));
            assert_eq!(
                (
                    report.format,
                    report.compressed,
                    report.finished,
                    report.damage
                ),
                (format, is_compressed, true, None)
            );
            assert_eq!(
                (report.samples, report.first_time, report.last_time),
                (20_000, Some(1), Some(20_000))
            );
            assert_eq!(
                (&*report.events[1].name, report.events[1].samples),
                ("odd", 10_000)
            );
        }
    }
}

#[test]
fn a_stream_may_arrive_byte_by_byte_and_is_not_read_ahead() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            assert!(!self.0.is_empty(), "a live pipe would block here");
            self.0.read(&mut buffer[..1])
        }
    }
    let dir = Scratch::new();
    pipe_file(
        &dir.join("pipe"),
        &[samples(1..3), compressed(&samples(3..5))].concat(),
    );
    let bytes = fs::read(dir.join("pipe")).unwrap();
    let mut reader = with_zstd(Reader::from_stream(Trickle(&bytes), "-").unwrap());
    for time in 1..5 {
        assert_eq!(
            reader.next_record().unwrap().unwrap().bytes(),
            samples(time..time + 1)
        );
    }
}

#[test]
fn killed_recordings_of_ours_are_unfinished_but_not_damaged() {
    let dir = Scratch::new();
    killed_file(&dir.join("file"), &samples(1..11), &samples(11..20)[..100]);
    directory(
        &dir.join("directory"),
        &[&samples(1..4), &samples(4..11)],
        false,
    );
    for name in ["file", "directory"] {
        let report = report(&dir.join(name));
        assert_eq!(
            (report.samples, report.finished, report.damage),
            (10, false, None)
        );
    }
}

#[test]
fn a_growing_file_is_read_as_it_was_when_opened() {
    let dir = Scratch::new();
    let path = dir.join("growing");
    killed_file(&path, &samples(1..11), &[]);
    let reader = open(&path);
    killed_file(&dir.join("later"), &[], &[]);
    let filler = fs::read(dir.join("later"))
        .unwrap()
        .split_off(data_end(&dir.join("later")) as usize - 8);
    let grown = [fs::read(&path).unwrap(), samples(11..21)].concat();
    fs::write(&path, [&grown[..], &filler].concat()).unwrap();
    patch(
        &path,
        DATA_SIZE_FIELD,
        grown.len() as u64 + 8 - word(&path, DATA_OFFSET_FIELD),
    );
    assert_eq!((check(reader).samples, report(&path).samples), (10, 20));
}

#[test]
fn inner_records_may_span_compressed_ones_of_both_types() {
    let records = samples(1..101);
    let (first, second) = records.split_at(1001);
    let frame = compressed(second).split_off(8);
    let padding = vec![0; frame.len().next_multiple_of(8) - frame.len()];
    let newer = record(
        Kind::COMPRESSED2,
        &[frame.len().as_bytes(), &frame, &padding].concat(),
    );
    let dir = Scratch::new();
    finished_file(
        &dir.join("split"),
        &[&compressed(first), &FINISHED_ROUND[..], &newer].concat(),
    );
    assert!(
        all_records(open(&dir.join("split")))
            == [&records[..960], &FINISHED_ROUND, &records[960..]].concat()
    );

    let without_zstd = check(Reader::open(dir.join("split")).unwrap());
    assert_eq!(without_zstd.damage.unwrap().cause, Cause::NoDecompressor);
}

#[test]
fn payloads_follow_their_records() {
    let trace = vec![7; 300_000];
    let auxtrace = record(Kind::AUXTRACE, [trace.len() as u64, 0, 0, 0, 0].as_bytes());
    let dir = Scratch::new();
    finished_file(
        &dir.join("aux"),
        &[&auxtrace[..], &trace, &samples(1..2)].concat(),
    );
    let mut reader = open(&dir.join("aux"));
    assert_eq!(reader.next_record().unwrap().unwrap().bytes(), auxtrace);
    assert!(reader.payload() == trace);
    assert_eq!(
        reader.next_record().unwrap().unwrap().bytes(),
        samples(1..2)
    );
    assert!(reader.payload().is_empty());

    let formats = [
        record(Kind::HEADER_TRACING_DATA, 16_u32.as_bytes()),
        vec![5; 16],
    ]
    .concat();
    pipe_file(&dir.join("pipe"), &[formats, samples(1..4)].concat());
    let reader = open(&dir.join("pipe"));
    assert_eq!(
        reader.header().features.get(Feature::TRACING_DATA),
        Some(&[5; 16][..])
    );
    assert_eq!(all_records(reader), samples(1..4));
}

#[test]
fn old_short_attrs_without_ids_or_names() {
    for attr_len in [64, 72, 96, 112] {
        let mut attr = header().events[0].attr;
        (attr.size, attr.config) = (attr_len as u32, 2);
        let (attr, records) = (&attr.as_bytes()[..attr_len], samples(1..6));
        let entry_len = attr_len as u64 + 16;
        let fields = [
            104,
            entry_len,
            104,
            entry_len,
            104 + entry_len,
            records.len() as u64,
            0,
            0,
            0,
            0,
            0,
            0,
        ];
        let file = [b"PERFILE2", fields.as_bytes(), attr, &[0; 16], &records].concat();
        let pipe = [
            b"PERFILE2",
            16_u64.as_bytes(),
            &record(Kind::HEADER_ATTR, attr),
            &records,
        ]
        .concat();
        let dir = Scratch::new();
        for bytes in [file, pipe] {
            fs::write(dir.join("old"), bytes).unwrap();
            let report = report(&dir.join("old"));
            assert_eq!(
                (&*report.events[0].name, report.samples, report.damage),
                ("page-faults", 5, None)
            );
        }
    }
}

#[test]
fn the_two_counts_of_losses_are_never_added() {
    let (mut announced, mut exact, mut none) = (Vec::new(), Vec::new(), Vec::new());
    encoder(11).lost(&mut announced, 11, 5);
    encoder(10).lost_samples(&mut exact, 3);
    encoder(11).lost_samples(&mut exact, 4);
    // A rotated file may get the kernel's late word of a loss that the file before it counted.
    encoder(10).lost_samples(&mut none, 0);
    let mut filtered = exact.clone();
    filtered
        .chunks_mut(exact.len() / 2)
        .for_each(|record| record[4..6].copy_from_slice(0x8000_u16.as_bytes()));
    for (closing, expected) in [
        (vec![], (5, 0, 5)),
        (exact, (7, 3, 4)),
        (none, (0, 0, 0)),
        (filtered, (5, 0, 5)),
    ] {
        let dir = Scratch::new();
        finished_file(&dir.join("lossy"), &[&announced[..], &closing].concat());
        let report = report(&dir.join("lossy"));
        assert_eq!(
            (report.lost, report.events[0].lost, report.events[1].lost),
            expected
        );
    }
}

#[test]
fn a_fifo_in_a_directory_does_not_block() {
    let dir = Scratch::new();
    let path = dir.join("directory");
    directory(&path, &[&samples(1..4)], true);
    let make_fifo = |name| {
        rustix::fs::mkfifoat(rustix::fs::CWD, path.join(name), rustix::fs::Mode::RWXU).unwrap()
    };
    make_fifo("data.1");
    assert_eq!(report(&path).samples, 3);
    assert!(matches!(
        Reader::open(path.join("data")),
        Err(Error::PartOfDirectory(_))
    ));

    fs::remove_file(path.join("data")).unwrap();
    make_fifo("data");
    assert!(
        Reader::open(&path)
            .unwrap_err()
            .to_string()
            .ends_with("data: not a regular file")
    );
}

#[test]
fn the_made_up_times_of_perfs_summed_waits_are_not_in_the_span() {
    let dir = testkit::Scratch::new();
    let made_up = u64::MAX << 32;
    let records = [samples(5..9), samples(made_up..made_up + 3)].concat();
    finished_file(&dir.join("file"), &records);
    let report = report(&dir.join("file"));
    assert_eq!(
        (report.samples, report.first_time, report.last_time),
        (7, Some(5), Some(8))
    );
}
