//! Failed writes and full disks.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use perf_data::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use testkit::{Printed, Scratch, Tmpfs, require};

use crate::fixture::*;

const FOLDER_VARIABLE: &str = "PERF_DATA_TEST_FOLDER";
const TAIL_LEN: u64 = 30 * SAMPLE_LEN;

/// The bytes that the late features take in a file, with their table entries.
fn late_len() -> u64 {
    late().iter().map(|(_, body)| 16 + body.len() as u64).sum()
}

/// Ten samples and a checkpoint, then thirty more under a size limit `room` bytes further on.
fn record_under_limit(path: &Path, room: u64) {
    let mut writer = Output::new(path).file().unwrap();
    let mut stream = start(&mut writer);
    let known = stream.offset;
    append(&mut stream, &samples(1..=10)).unwrap();
    writer
        .checkpoint_with_build_ids(&[], 0, &mut |record| append(&mut stream, record))
        .unwrap();
    let (usual, limit) = (getrlimit(Resource::Fsize), stream.offset + room);
    let fits = room >= TAIL_LEN + writer.overhead(&late());
    setrlimit(
        Resource::Fsize,
        Rlimit {
            current: Some(limit),
            ..usual
        },
    )
    .unwrap();
    let end = append(&mut stream, &samples(11..=40))
        .map_or(StreamEnd::torn(known, limit), StreamEnd::whole);
    let finished = writer.finish(&[end], &late());
    setrlimit(Resource::Fsize, usual).unwrap();
    let finished = finished.unwrap();
    assert_eq!(finished.bytes, size(path));
    assert_eq!(
        finished.failure.map(|cause| cause.kind()),
        (!fits).then_some(ErrorKind::FileTooLarge)
    );
}

#[test]
fn a_size_limit_at_every_byte_leaves_all_that_fitted() {
    const TABLE_LEN: u64 = 4 * 16;
    let trailer_len = TABLE_LEN - 16 + late_len();
    let rooms = 0..TAIL_LEN + trailer_len + 2;
    // The limit holds for the whole process, and its signal must be ignored.
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        return rooms
            .for_each(|room| record_under_limit(&Path::new(&folder).join(room.to_string()), room));
    }
    require!(Perf);
    let dir = Scratch::new();
    let mut child = Command::new("sh");
    child.args([
        "-c",
        r#"trap '' XFSZ; exec "$0" --nocapture a_size_limit_at_every_byte"#,
    ]);
    child
        .arg(std::env::current_exe().unwrap())
        .env(FOLDER_VARIABLE, dir.path());
    Printed::from(testkit::output(&mut child)).clean();
    for room in rooms {
        let path = dir.join(room.to_string());
        let (hostname, given_up) = if room >= trailer_len {
            ("late", trailer_len)
        } else {
            ("early", TABLE_LEN)
        };
        let kept = 10 + room.saturating_sub(given_up) / SAMPLE_LEN;
        let (file, count) = read_file(&path);
        assert_eq!(
            (file.hostname().unwrap(), count),
            (Some(hostname), kept),
            "with room for {room}"
        );
        assert!(is_conventional(&path), "with room for {room}");
        if [0, 63, 64, 100, 777, TAIL_LEN].contains(&room) {
            assert_perf_reads(&path, 1..=kept);
        }
    }
}

#[test]
fn a_tear_at_every_byte_keeps_each_whole_record() {
    let dir = Scratch::new();
    let records = samples(1..=5);
    for written in 0..=records.len() as u64 {
        for format in [Format::File, Format::Directory] {
            let mut writer = writer(
                Output::new(dir.join(format!("{format:?}{written}"))),
                format,
            )
            .unwrap();
            let mut stream = start(&mut *writer);
            let known = stream.offset;
            // Later writes may have landed, but nothing vouches for them.
            append(&mut stream, &records).unwrap();
            let finished = writer
                .finish(&[StreamEnd::torn(known, known + written)], &late())
                .unwrap();
            assert!(finished.failure.is_some());
            assert_eq!(finished.bytes, size(&finished.path));
            let kept = written / SAMPLE_LEN;
            match format {
                Format::File => assert_eq!(read_file(&finished.path).1, kept),
                _ => assert_eq!(
                    fs::read(finished.path.join("data.0")).unwrap(),
                    samples(1..=kept)
                ),
            }
        }
    }
}

#[test]
fn a_full_disk_leaves_all_that_fitted() {
    require!(Perf, Mount);
    const DISK_LEN: u64 = 512 << 10;
    let mut late = late();
    late.command_line(&["too large to be worth samples".repeat(3000).into()]);
    for format in [Format::File, Format::Directory] {
        let disk = Tmpfs::new(DISK_LEN);
        let mut writer = writer(Output::new(disk.join("out")), format).unwrap();
        let mut stream = start(&mut *writer);
        let known = stream.offset;
        let cause = append(&mut stream, &samples(1..=DISK_LEN / SAMPLE_LEN)).unwrap_err();
        assert_eq!(cause.kind(), ErrorKind::StorageFull);
        let finished = writer
            .finish(&[StreamEnd::torn(known, stream.offset)], &late)
            .unwrap();
        assert_eq!(finished.failure.unwrap().kind(), ErrorKind::StorageFull);
        let (head, given_up) = match format {
            Format::File => (disk.join("out"), 48 + late_len()),
            _ => (disk.join("out/data"), 0),
        };
        assert!(is_conventional(head));
        assert_perf_reads(
            disk.join("out"),
            1..=(stream.offset - known - given_up) / SAMPLE_LEN,
        );
    }
}

#[test]
fn a_disk_too_full_to_begin_keeps_the_old_recording() {
    require!(Mount);
    for format in [Format::File, Format::Directory] {
        let disk = Tmpfs::new(2 * rustix::param::page_size() as u64);
        record_at(disk.join("out"), Format::File, 1..=5);
        let error = writer(Output::new(disk.join("out")), format)
            .unwrap()
            .begin(&header(), &[], 1)
            .unwrap_err();
        assert!(error.to_string().contains("free some space"), "{error}");
        assert_eq!(names(disk.path()), ["out"]);
        assert_eq!(read_file(disk.join("out")).1, 5);
    }
}

#[test]
fn a_pipe_redirected_to_a_file_loses_only_the_torn_record() {
    require!(Perf);
    let dir = Scratch::new();
    let mut writer = PipeWriter::new(File::create(dir.join("out")).unwrap(), "-");
    let mut stream = start(&mut writer);
    let end = append(&mut stream, &samples(1..=9)[..8 * SAMPLE_LEN as usize + 20]).unwrap();
    assert_eq!(
        writer
            .finish(&[StreamEnd::torn(0, end)], &late())
            .unwrap()
            .bytes,
        end - 20
    );
    assert_perf_reads(dir.join("out"), 1..=8);
}
