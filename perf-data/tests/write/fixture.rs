//! A small recording whose samples are numbered by their time.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::Path;

use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::{PerfFile, PerfFileReader, PerfFileRecord};
use perf_data::*;
use proptest::test_runner::{Config, RngSeed};
pub(crate) use testkit::names;

pub(crate) const PID: u32 = 4242;
pub(crate) const SAMPLE_LEN: u64 = 40;

pub(crate) fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..Config::default()
    }
}

pub(crate) fn attr(fields: SampleType) -> Attr {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.sample_period = 1;
    attr.set_sample_type(
        fields | SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::TIME,
    );
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    attr
}

pub(crate) fn header() -> Header {
    let mut features = Features::default();
    features.hostname(b"early").arch(b"x86_64").cpu_counts(8, 8);
    let event = |name, id| Event::new(attr(SampleType::empty()), name, vec![id]);
    Header::new(vec![event("even", 10), event("odd", 11)], features)
}

pub(crate) fn encoder() -> Encoder {
    Encoder::new(&attr(SampleType::empty()))
}

pub(crate) fn prelude() -> Vec<u8> {
    let mut out = Vec::new();
    encoder().comm(
        &mut out,
        &Comm {
            pid: PID,
            tid: PID,
            name: b"worker",
            exec: true,
        },
    );
    out
}

pub(crate) fn late() -> Features {
    let mut late = Features::default();
    let id = BuildId::new(&[0xab; 20]);
    late.hostname(b"late")
        .build_ids(&[BuildIdEntry::new(id, b"/bin/made-up")]);
    late
}

pub(crate) fn samples(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut out = Vec::new();
    for time in numbers {
        let sample = Sample::new(PID, PID, 0x1000, time);
        encoder().id(10 + time % 2).sample(&mut out, &sample);
    }
    out
}

/// Appends as far as the file takes it.
pub(crate) fn append(stream: &mut Stream, mut bytes: &[u8]) -> io::Result<u64> {
    while !bytes.is_empty() {
        let len = stream.file.write_at(bytes, stream.offset)?;
        stream.offset += len as u64;
        bytes = &bytes[len..];
    }
    Ok(stream.offset)
}

pub(crate) fn writer(output: Output, format: Format) -> Result<Box<dyn DataWriter>, Error> {
    Ok(match format {
        Format::Directory => Box::new(output.directory()?),
        _ => Box::new(output.file()?),
    })
}

/// Begins and publishes a recording with one stream.
pub(crate) fn start(writer: &mut dyn DataWriter) -> Stream {
    let stream = writer.begin(&header(), &prelude(), 1).unwrap().remove(0);
    writer.publish().unwrap();
    stream
}

pub(crate) fn record(writer: &mut dyn DataWriter, numbers: RangeInclusive<u64>) -> Finished {
    let end = append(&mut start(writer), &samples(numbers)).unwrap();
    let finished = writer.finish(&[StreamEnd::whole(end)], &late()).unwrap();
    assert!(finished.failure.is_none(), "{finished:?}");
    finished
}

pub(crate) fn record_at(
    path: impl AsRef<Path>,
    format: Format,
    numbers: RangeInclusive<u64>,
) -> Finished {
    record(
        &mut *writer(Output::new(path.as_ref()), format).unwrap(),
        numbers,
    )
}

pub(crate) const SCRIPT_ARGS: &[&str] = &["-F", "comm,time,event", "--ns"];

#[track_caller]
pub(crate) fn assert_script(script: &str, numbers: RangeInclusive<u64>) {
    let found: Vec<_> = script
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let line = |n: u64| format!("worker 0.{n:09}: {}:", ["even", "odd"][n as usize % 2]);
    assert_eq!(found, numbers.map(line).collect::<Vec<_>>());
}

#[track_caller]
pub(crate) fn assert_perf_reads(path: impl AsRef<Path>, numbers: RangeInclusive<u64>) {
    assert_script(&testkit::script(path, SCRIPT_ARGS), numbers);
}

/// The features, and the number of samples, which must be numbered from 1.
pub(crate) fn second_opinion<R: io::Read>(reader: PerfFileReader<R>) -> (PerfFile, u64) {
    let PerfFileReader {
        mut perf_file,
        mut record_iter,
    } = reader;
    let mut count = 0;
    while let Some(record) = record_iter.next_record(&mut perf_file).unwrap() {
        if let PerfFileRecord::EventRecord { attr_index, record } = record
            && record.record_type == RecordType::SAMPLE
        {
            count += 1;
            assert_eq!(
                (record.timestamp(), attr_index as u64),
                (Some(count), count % 2)
            );
        }
    }
    (perf_file, count)
}

pub(crate) fn read_file(path: impl AsRef<Path>) -> (PerfFile, u64) {
    second_opinion(PerfFileReader::parse_file(BufReader::new(File::open(path).unwrap())).unwrap())
}

/// Whether the data section ends exactly at the end of a record.
pub(crate) fn is_conventional(path: impl AsRef<Path>) -> bool {
    let bytes = fs::read(path).unwrap();
    let word = |at: usize| u64::from_ne_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let data = &bytes[word(40)..][..word(48)];
    record::records(data)
        .map(|record| record.bytes().len())
        .sum::<usize>()
        == data.len()
}

pub(crate) fn size(path: &Path) -> u64 {
    match path.is_dir() {
        true => names(path).iter().map(|name| size(&path.join(name))).sum(),
        false => path.metadata().unwrap().len(),
    }
}
