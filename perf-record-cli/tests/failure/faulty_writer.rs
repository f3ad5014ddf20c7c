//! A writer that fails, or writes short, at every byte of a small recording, under the real session.

use crate::support::in_parallel;
use perf_aio::conformance::FaultyWriter;
use perf_compress::{Decompressor, Zstd};
use perf_data::read::{Reader, Report, check};
use perf_data::{
    Attr, AttrFlags, DataWriter, Encoder, Event, Features, Format, Header, Output, Sample,
    SampleType,
};
use perf_session::{Backend, Config, Error, Replay, Summary};
use std::fs;
use std::path::Path;
use std::time::Duration;
use testkit::{Scratch, require};

const SAMPLES: u64 = 12;
const SAMPLE_LEN: u64 = 32;
const ERRNOS: [i32; 3] = [libc::EIO, libc::EDQUOT, libc::ENOSPC];
/// Stock perf reads the result at every so many positions. It is prime, to meet all alignments.
const STOCK_EVERY: u64 = 61;

#[derive(Clone, Copy, Debug)]
struct Case {
    format: Format,
    compressed: bool,
}

impl Case {
    /// The fault lies `at` bytes into the stream. Without an errno it is a short write.
    fn record(self, path: &Path, at: u64, errno: Option<i32>) -> Summary {
        let data: Box<dyn DataWriter> = match self.format {
            Format::Directory => Box::new(Output::new(path).directory().unwrap()),
            _ => Box::new(Output::new(path).file().unwrap()),
        };
        let mut backend = Backend::new(data, move |destination| {
            let position = destination.offset() + at;
            Ok(Box::new(match errno {
                Some(errno) => FaultyWriter::failing(destination, position, errno)?,
                None => FaultyWriter::short(destination, position)?,
            }))
        });
        if self.compressed {
            backend = backend.compressed(|| Ok(Box::new(Zstd::new(1)?)));
        }
        let mut config = Config::default();
        // A checkpoint follows the samples at once, so that faults also land in one.
        config.checkpoint = Some(Duration::from_nanos(1));
        replay().run(&config, backend).unwrap().recording
    }

    fn fail_at_every_byte(self) {
        let dir = Scratch::new();
        let mut kept = Vec::new();
        for at in 0.. {
            let (path, errno) = (dir.join(at.to_string()), ERRNOS[at as usize % ERRNOS.len()]);
            let failure = self.record(&path, at, Some(errno)).failure;
            let samples = read(&path, at).samples;
            match failure {
                None if samples == SAMPLES => break,
                None => panic!("at {at}: samples are missing, with no failure"),
                Some(Error::Write(cause) | Error::Data(perf_data::Error::Io { cause, .. })) => {
                    assert_eq!(cause.raw_os_error(), Some(errno), "at {at}");
                }
                Some(other) => panic!("at {at}: {other}"),
            }
            if !self.compressed {
                assert_eq!(samples, SAMPLES.min(at / SAMPLE_LEN), "at {at}");
            }
            kept.push(samples);

            let path = dir.join(format!("short-{at}"));
            assert!(self.record(&path, at, None).failure.is_none(), "at {at}");
            assert_eq!(read(&path, at + 1).samples, SAMPLES, "at {at}");
        }
        assert!(kept.len() > 50 && kept.is_sorted(), "{kept:?}");
    }
}

fn replay() -> Replay {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.sample_period = 1;
    attr.set_sample_type(SampleType::IP | SampleType::TID | SampleType::TIME);
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let mut records = Vec::new();
    for time in 1..=SAMPLES {
        let sample = Sample::new(7, 7, 0x1000, time);
        Encoder::new(&attr).sample(&mut records, &sample);
    }
    let mut features = Features::default();
    features.cpu_counts(8, 8);
    let header = Header::new(vec![Event::new(attr, "cpu-clock", vec![1])], features);
    Replay::new(header, &records).rings(1, 0)
}

/// The recording must be finished and whole.
fn read(path: &Path, at: u64) -> Report {
    let report = check(
        Reader::open(path)
            .unwrap()
            .inflating(Decompressor::new, Decompressor::inflate),
    );
    assert_eq!((&report.damage, report.finished), (&None, true), "at {at}");
    if at.is_multiple_of(STOCK_EVERY) {
        let script = testkit::script(path, &["-F", "tid"]);
        assert_eq!(script.lines().count() as u64, report.samples, "at {at}");
    }
    fs::remove_file(path)
        .or_else(|_| fs::remove_dir_all(path))
        .unwrap();
    report
}

#[test]
fn a_fault_at_any_byte_keeps_every_whole_record_before_it() {
    require!(Perf);
    let cases = [Format::File, Format::Directory]
        .map(|format| [false, true].map(|compressed| Case { format, compressed }));
    in_parallel(2, cases.as_flattened(), |case| case.fail_at_every_byte());
}
