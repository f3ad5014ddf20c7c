//! Timestamped recordings.

use std::fs;

use perf_data::*;
use testkit::Scratch;

use crate::fixture::*;

fn descriptors_into(dir: &Scratch) -> usize {
    let links = fs::read_dir("/proc/self/fd")
        .unwrap()
        .filter_map(|fd| fd.ok()?.path().read_link().ok());
    links
        .filter(|target| target.starts_with(dir.path()))
        .count()
}

#[test]
fn fast_rotation_keeps_every_file_in_order_and_the_old_one_once() {
    let dir = Scratch::new();
    record_at(dir.join("out"), Format::File, 1..=777);
    let mut writer = Output::new(dir.join("out"))
        .timestamped(true)
        .file()
        .unwrap();
    let paths: Vec<_> = (1..=300)
        .map(|count| record(&mut writer, 1..=count).path)
        .collect();
    assert_eq!(descriptors_into(&dir), 1, "only the folder stays open");
    let mut listed = names(&dir);
    assert_eq!(listed.pop().unwrap(), "out.old");
    assert_eq!(read_file(dir.join("out.old")).1, 777);
    assert_eq!(
        listed.iter().map(|name| dir.join(name)).collect::<Vec<_>>(),
        paths
    );
    for (count, name) in (1..).zip(listed) {
        let stamp = name.strip_prefix("out.").unwrap();
        assert!(stamp.len() == 16 && stamp.parse::<u64>().is_ok(), "{name}");
        assert_eq!(read_file(dir.join(name)).1, count);
    }
}

#[test]
fn pruning_spares_earlier_runs_whose_names_lie_ahead() {
    for format in [Format::File, Format::Directory] {
        let dir = Scratch::new();
        let output = Output::new(dir.join("out")).timestamped(true);
        let mut earlier = writer(output.clone(), format).unwrap();
        let mut expected: Vec<_> = (0..100)
            .map(|_| record(&mut *earlier, 1..=1).path)
            .collect();
        let mut writer = writer(output.keep_newest(3), format).unwrap();
        expected.extend(
            (0..20)
                .map(|_| record(&mut *writer, 1..=2).path)
                .collect::<Vec<_>>()
                .drain(17..),
        );
        expected.sort();
        assert_eq!(
            names(&dir)
                .iter()
                .map(|name| dir.join(name))
                .collect::<Vec<_>>(),
            expected
        );
        assert_eq!(descriptors_into(&dir), 2);
    }
}

#[test]
fn pruning_spares_what_users_added_or_swapped_in() {
    let dir = Scratch::new();
    let mut writer = Output::new(dir.join("out"))
        .timestamped(true)
        .keep_newest(1)
        .directory()
        .unwrap();
    let first = record(&mut writer, 1..=1).path;
    fs::write(first.join("notes"), "mine").unwrap();
    let second = record(&mut writer, 1..=1).path;
    assert_eq!(names(&first), ["notes"]);
    fs::rename(&second, dir.join("saved")).unwrap();
    fs::write(&second, "mine").unwrap();
    record(&mut writer, 1..=1);
    assert_eq!(fs::read(second).unwrap(), b"mine");
    assert_eq!(names(dir.join("saved")), ["data", "data.0"]);
}

#[test]
fn a_file_that_takes_the_name_between_rotations_is_left_alone() {
    let dir = Scratch::new();
    let mut writer = Output::new(dir.join("out"))
        .timestamped(true)
        .file()
        .unwrap();
    record(&mut writer, 1..=1);
    fs::write(dir.join("out"), "mine").unwrap();
    assert_eq!(read_file(record(&mut writer, 1..=2).path).1, 2);
    assert_eq!(fs::read(dir.join("out")).unwrap(), b"mine");
    assert_eq!(names(&dir).len(), 3);
}

#[test]
fn a_recording_moved_or_deleted_meanwhile_is_reported() {
    let dir = Scratch::new();
    let mut writer = Output::new(dir.join("out"))
        .timestamped(true)
        .file()
        .unwrap();
    let end = StreamEnd::whole(start(&mut writer).offset);
    fs::rename(dir.join("out"), dir.join("moved")).unwrap();
    assert_eq!(
        writer.finish(&[end], &late()).unwrap().path,
        dir.join("moved").canonicalize().unwrap()
    );

    let end = StreamEnd::whole(start(&mut writer).offset);
    fs::remove_file(dir.join("out")).unwrap();
    assert!(
        writer
            .finish(&[end], &late())
            .unwrap()
            .failure
            .unwrap()
            .to_string()
            .contains("deleted")
    );
}
