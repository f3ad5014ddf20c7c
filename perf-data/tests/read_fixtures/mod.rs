//! Made-up recordings in every format, for the tests of reading and repairing.
#![allow(dead_code, reason = "each test file uses a part")]

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use perf_compress::{Compressor, Decompressor, Zstd};
use perf_data::read::{Cause, Reader, Report, check};
use perf_data::record::Kind;
use perf_data::{
    Attr, AttrFlags, DataWriter, Encoder, Event, Features, Header, Output, PipeWriter, Recording,
    Sample, SampleType, StreamEnd,
};

pub(crate) const SAMPLE_LEN: u64 = 48;
pub(crate) const DATA_OFFSET_FIELD: u64 = 40;
pub(crate) const DATA_SIZE_FIELD: u64 = 48;

/// Two events, `even` with id 10 and `odd` with id 11.
pub(crate) fn header() -> Header {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.sample_period = 1;
    attr.set_sample_type(
        SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::ID | SampleType::PERIOD,
    );
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let mut features = Features::default();
    features.hostname(b"box").cpu_counts(8, 8);
    Header::new(
        vec![
            Event::new(attr, "even", vec![10]),
            Event::new(attr, "odd", vec![11]),
        ],
        features,
    )
}

pub(crate) fn encoder(id: u64) -> Encoder {
    Encoder::new(&header().events[0].attr).id(id)
}

pub(crate) fn sample(id: u64, time: u64) -> Vec<u8> {
    let mut out = Vec::new();
    let mut sample = Sample::new(1, 1, 0x1000, time);
    sample.period = 1;
    encoder(id).sample(&mut out, &sample);
    out
}

/// One sample for each time, of the events in turn.
pub(crate) fn samples(times: Range<u64>) -> Vec<u8> {
    times.flat_map(|time| sample(10 + time % 2, time)).collect()
}

pub(crate) fn record(kind: Kind, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(8 + body.len()).unwrap();
    [
        &kind.0.to_ne_bytes()[..],
        &[0; 2],
        &size.to_ne_bytes(),
        body,
    ]
    .concat()
}

pub(crate) fn compressed(records: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    Zstd::new(1).unwrap().compress(records, &mut out).unwrap();
    out
}

pub(crate) fn finished_file(path: &Path, records: &[u8]) {
    let mut recording = Recording::create(path, &header()).unwrap();
    recording.append(records).unwrap();
    recording.finish(&Features::default()).unwrap();
}

/// A file whose recorder died with `committed` behind a checkpoint and `tail` after it.
pub(crate) fn killed_file(path: &Path, committed: &[u8], tail: &[u8]) {
    let mut writer = Output::new(path).file().unwrap();
    let mut stream = writer.begin(&header(), &[], 1).unwrap().remove(0);
    writer.publish().unwrap();
    stream.file.seek(SeekFrom::Start(stream.offset)).unwrap();
    stream.file.write_all(committed).unwrap();
    let mut append = |record: &[u8]| {
        stream
            .file
            .write_all(record)
            .and_then(|()| stream.file.stream_position())
    };
    writer
        .checkpoint_with_build_ids(&[], 0, &mut append)
        .unwrap();
    stream.file.write_all(tail).unwrap();
}

/// What a killed stock perf leaves: feature bits, but no data size and no table.
pub(crate) fn sizeless_file(path: &Path, records: &[u8]) {
    finished_file(path, records);
    cut(path, data_end(path));
    patch(path, DATA_SIZE_FIELD, 0);
}

pub(crate) fn directory(path: &Path, parts: &[&[u8]], finish: bool) {
    let mut writer = Output::new(path).directory().unwrap();
    let streams = writer.begin(&header(), &[], parts.len()).unwrap();
    writer.publish().unwrap();
    for (stream, part) in streams.iter().zip(parts) {
        stream.file.write_all_at(part, 0).unwrap();
    }
    if finish {
        let ends: Vec<_> = parts
            .iter()
            .map(|part| StreamEnd::whole(part.len() as u64))
            .collect();
        writer.finish(&ends, &Features::default()).unwrap();
    }
}

pub(crate) fn pipe_file(path: &Path, records: &[u8]) {
    let mut writer = PipeWriter::new(File::create(path).unwrap(), path);
    writer.begin(&header(), records, 1).unwrap();
}

pub(crate) fn word(path: &Path, offset: u64) -> u64 {
    let mut bytes = [0; 8];
    File::open(path)
        .unwrap()
        .read_exact_at(&mut bytes, offset)
        .unwrap();
    u64::from_ne_bytes(bytes)
}

pub(crate) fn data_end(path: &Path) -> u64 {
    word(path, DATA_OFFSET_FIELD) + word(path, DATA_SIZE_FIELD)
}

pub(crate) fn patch(path: &Path, offset: u64, value: u64) {
    writable(path)
        .write_all_at(&value.to_ne_bytes(), offset)
        .unwrap();
}

pub(crate) fn cut(path: &Path, len: u64) {
    writable(path).set_len(len).unwrap();
}

fn writable(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

pub(crate) fn len(path: &Path) -> u64 {
    fs::metadata(path).unwrap().len()
}

pub(crate) fn with_zstd(reader: Reader<'_>) -> Reader<'_> {
    reader.inflating(Decompressor::new, Decompressor::inflate)
}

pub(crate) fn open(path: &Path) -> Reader<'static> {
    with_zstd(Reader::open(path).unwrap())
}

pub(crate) fn report(path: &Path) -> Report {
    check(open(path))
}

/// The number of samples, and the offset and cause of the damage.
pub(crate) fn damage(path: &Path) -> (u64, u64, Cause) {
    let report = report(path);
    let damage = report.damage.expect("damage");
    (report.samples, damage.offset, damage.cause)
}
