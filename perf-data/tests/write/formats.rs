//! Each layout, finished and unfinished.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;

use linux_perf_data::PerfFileReader;
use perf_data::*;
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use testkit::{Printed, Scratch, output, perf, require};

use crate::fixture::*;

#[test]
fn a_file_is_readable_at_every_step() {
    require!(Perf);
    for fsync in [false, true] {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let mut writer = Output::new(&path).fsync(fsync).file().unwrap();
        let mut stream = start(&mut writer);
        for done in [0, 500, 1000] {
            append(&mut stream, &samples(done + 1..=done + 500)).unwrap();
            let mut append_and_look = |record: &[u8]| {
                let end = append(&mut stream, record);
                assert_perf_reads(&path, 1..=done);
                assert_eq!(read_file(&path).1, done);
                end
            };
            writer
                .checkpoint_with_build_ids(&[], 0, &mut append_and_look)
                .unwrap();
        }
        assert!(!is_conventional(&path));
        writer
            .finish(&[StreamEnd::whole(stream.offset)], &late())
            .unwrap();
        assert!(is_conventional(&path));
        assert_perf_reads(&path, 1..=1500);
        let (file, count) = read_file(&path);
        assert_eq!(
            (file.hostname().unwrap(), file.arch().unwrap(), count),
            (Some("late"), Some("x86_64"), 1500)
        );
    }
}

#[test]
fn a_directory_is_readable_before_and_after_finishing() {
    require!(Perf);
    let dir = Scratch::new();
    let path = dir.join("perf.data");
    let mut writer = Output::new(&path).fsync(true).directory().unwrap();
    let mut streams = writer.begin(&header(), &prelude(), 3).unwrap();
    writer.publish().unwrap();
    assert_eq!(testkit::script(&path, SCRIPT_ARGS), "");
    append(&mut streams[0], &samples((1..=900).step_by(2))).unwrap();
    append(&mut streams[2], &samples((2..=900).step_by(2))).unwrap();
    writer
        .checkpoint_with_build_ids(&[], 0, &mut |_| {
            panic!("a directory has no checkpoint record")
        })
        .unwrap();
    assert_perf_reads(&path, 1..=900);

    let ends: Vec<_> = streams
        .iter()
        .map(|stream| StreamEnd::whole(stream.offset))
        .collect();
    writer.finish(&ends, &late()).unwrap();
    assert_eq!(names(&path), ["data", "data.0", "data.1", "data.2"]);
    assert!(is_conventional(path.join("data")));
    assert_perf_reads(&path, 1..=900);
    let listed = Printed::from(output(perf().args(["buildid-list", "-i"]).arg(&path))).clean();
    assert_eq!(listed, format!("{} /bin/made-up\n", "ab".repeat(20)));
}

#[test]
fn the_overhead_foretells_the_size() {
    for format in [Format::File, Format::Directory] {
        let dir = Scratch::new();
        let mut writer = writer(Output::new(dir.join("out")), format).unwrap();
        let mut stream = start(&mut *writer);
        let end = append(&mut stream, &samples(1..=10)).unwrap();
        stream.file.set_len(1 << 20).unwrap();
        let foretold = end + writer.overhead(&late());
        let finished = writer.finish(&[StreamEnd::whole(end)], &late()).unwrap();
        assert_eq!((finished.bytes, size(&finished.path)), (foretold, foretold));
    }
}

#[test]
fn flags_on_a_stream_do_not_reach_the_header() {
    let dir = Scratch::new();
    let mut writer = Output::new(dir.join("out")).file().unwrap();
    let mut stream = start(&mut writer);
    assert!(
        !fcntl_getfl(&stream.file)
            .unwrap()
            .contains(OFlags::NONBLOCK)
    );
    fcntl_setfl(&stream.file, OFlags::APPEND).unwrap();
    let end = append(&mut stream, &samples(1..=10)).unwrap();
    writer.finish(&[StreamEnd::whole(end)], &late()).unwrap();
    assert_eq!(read_file(dir.join("out")).1, 10);
}

/// Sends through a real pipe that does not block.
fn piped(header: &Header, records: &[u8]) -> Vec<u8> {
    let (mut reader, pipe) = std::io::pipe().unwrap();
    fcntl_setfl(&pipe, OFlags::NONBLOCK).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = PipeWriter::new(OwnedFd::from(pipe).into(), "-");
            let mut stream = writer.begin(header, &prelude(), 4).unwrap().pop().unwrap();
            fcntl_setfl(&stream.file, OFlags::empty()).unwrap();
            stream.file.write_all(records).unwrap();
            let end = stream.offset + records.len() as u64;
            assert_eq!(
                writer
                    .finish(&[StreamEnd::whole(end)], &late())
                    .unwrap()
                    .bytes,
                end
            );
            assert!(matches!(
                writer.begin(header, &[], 1),
                Err(Error::Misuse(_))
            ));
        });
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    })
}

#[test]
fn a_pipe_is_read_by_both_readers() {
    require!(Perf);
    let mut header = header();
    header.features.merge(&late());
    let bytes = piped(&header, &samples(1..=300));
    assert_script(&testkit::script_stdin(&bytes, SCRIPT_ARGS), 1..=300);
    let (file, count) = second_opinion(PerfFileReader::parse_pipe(&bytes[..]).unwrap());
    assert_eq!((file.hostname().unwrap(), count), (Some("late"), 300));
}

#[test]
fn a_pipe_keeps_names_when_features_are_too_large() {
    require!(Perf);
    let mut header = header();
    header.events[0].ids.extend(1000..9173);
    header.events[1].ids.extend(10_000..18_173);
    header.features.command_line(&["x".repeat(100_000).into()]);
    assert_script(
        &testkit::script_stdin(&piped(&header, &samples(1..=4)), SCRIPT_ARGS),
        1..=4,
    );

    header.events[1].ids.push(5);
    let dir = Scratch::new();
    let mut writer = PipeWriter::new(File::create(dir.join("out")).unwrap(), "-");
    assert!(matches!(
        writer.begin(&header, &[], 1),
        Err(Error::TooManyIds {
            count: 8175,
            max: 8174,
            ..
        })
    ));
}

/// Tracing data for one tracepoint, `demo:tick` with id 77, that has one field.
fn tracing_data() -> Vec<u8> {
    let sized = |text: &str| [&(text.len() as u64).to_ne_bytes(), text.as_bytes()].concat();
    let field = |name, offset, size| {
        format!("\tfield:{name};\toffset:{offset};\tsize:{size};\tsigned:0;\n")
    };
    let page = field("u64 timestamp", 0, 8)
        + &field("local_t commit", 8, 8)
        + &field("char data", 16, 4080);
    let common = field("unsigned short common_type", 0, 2) + &field("int common_pid", 4, 4);
    let format = format!(
        "name: tick\nID: 77\nformat:\n{common}\n{}\nprint fmt: \"n=%u\", REC->n\n",
        field("u32 n", 8, 4)
    );
    let word = |value: u32| value.to_ne_bytes().to_vec();
    [
        b"\x17\x08\x44tracing0.6\0".to_vec(),
        vec![cfg!(target_endian = "big").into(), 8],
        word(4096),
        [
            b"header_page\0".to_vec(),
            sized(&page),
            b"header_event\0".to_vec(),
            sized(""),
        ]
        .concat(),
        [
            word(0),
            word(1),
            b"demo\0".to_vec(),
            word(1),
            sized(&format),
        ]
        .concat(),
        [word(0), word(0), sized("")].concat(),
    ]
    .concat()
}

#[test]
fn tracepoints_are_decoded_from_a_pipe_and_from_a_killed_file() {
    require!(Perf);
    let mut attr = attr(SampleType::RAW | SampleType::CPU);
    (attr.kind, attr.config) = (Attr::TYPE_TRACEPOINT, 77);
    let mut header = Header::new(
        vec![Event::new(attr, "demo:tick", vec![1])],
        Features::default(),
    );
    header
        .features
        .tracing_data(tracing_data())
        .cpu_counts(8, 8);
    let raw = [&77_u16.to_ne_bytes()[..], &[0; 6], &123_u32.to_ne_bytes()].concat();
    let mut records = Vec::new();
    let mut sample = Sample::new(0, 0, 0, 1);
    sample.raw = &raw;
    Encoder::new(&attr).id(1).sample(&mut records, &sample);
    let args = ["-F", "trace:event,trace"];
    assert_eq!(
        testkit::script_stdin(&piped(&header, &records), &args).trim(),
        "demo:tick: n=123"
    );

    let dir = Scratch::new();
    let mut writer = Output::new(dir.join("out")).file().unwrap();
    writer.begin(&header, &records, 1).unwrap();
    writer.publish().unwrap();
    drop(writer);
    assert_eq!(
        testkit::script(dir.join("out"), &args).trim(),
        "demo:tick: n=123"
    );
}

#[test]
fn attrs_grow_only_for_fields_in_use() {
    let dir = Scratch::new();
    for (config3, config4, len) in [(0, 0, 128_u64), (1, 0, 136), (0, 1, 144)] {
        let mut header = header();
        let attr = &mut header.events[1].attr;
        (attr.size, attr.config3, attr.config4) = (144, config3, config4);
        let mut recording = Recording::create(dir.join("out"), &header).unwrap();
        recording.append(&samples(1..=3)).unwrap();
        let path = recording.finish(&late()).unwrap().path;
        assert_eq!(fs::read(&path).unwrap()[16..24], (len + 16).to_ne_bytes());
        assert_eq!(read_file(&path).1, 3);
    }
}

#[test]
fn calls_out_of_order_are_errors() {
    fn refused<T>(result: Result<T, Error>) -> bool {
        matches!(result, Err(Error::Misuse(_)))
    }
    for format in [Format::File, Format::Directory] {
        let dir = Scratch::new();
        let mut writer = writer(Output::new(dir.join("out")), format).unwrap();
        assert!(refused(writer.publish()));
        assert!(refused(writer.checkpoint_with_build_ids(
            &[],
            0,
            &mut |_| Ok(0)
        )));
        assert!(refused(writer.finish(&[], &late())));
        assert!(refused(writer.begin(
            &Header::new(Vec::new(), late()),
            &[],
            1
        )));
        let stream = start(&mut *writer);
        assert!(refused(writer.begin(&header(), &[], 1)));
        assert!(refused(writer.finish(&[], &late())));
        assert!(
            writer
                .finish(&[StreamEnd::whole(stream.offset)], &late())
                .unwrap()
                .failure
                .is_none()
        );
    }
}
