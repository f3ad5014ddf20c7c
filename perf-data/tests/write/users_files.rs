//! What happens to whatever is at the output path.

use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::path::Path;

use perf_data::*;
use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use testkit::{NOBODY, Scratch, require};

use crate::fixture::*;

const FORMATS: [Format; 2] = [Format::File, Format::Directory];

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().mode() & 0o7777
}

fn sample_count(path: impl AsRef<Path>) -> u64 {
    match path.as_ref() {
        path if path.is_dir() => size(&path.join("data.0")) / SAMPLE_LEN,
        path => read_file(path).1,
    }
}

#[track_caller]
fn assert_refused(path: impl AsRef<Path>, words: &str) {
    for format in FORMATS {
        let message = writer(Output::new(path.as_ref()), format)
            .err()
            .expect("a refusal")
            .to_string();
        assert!(message.contains(words), "{message}");
    }
}

fn make_empty(path: &Path, format: Format) {
    match format {
        Format::File => fs::write(path, ""),
        _ => fs::create_dir(path),
    }
    .unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

fn as_nobody(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(NOBODY)).unwrap();
            work();
        });
    });
}

#[test]
fn either_layout_replaces_either_and_keeps_one_backup() {
    let dir = Scratch::new();
    let path = dir.join("out");
    // Every sequence of three layouts occurs.
    for (count, layout) in (1..).zip([0, 0, 0, 1, 0, 1, 1, 1, 0, 0]) {
        record_at(&path, FORMATS[layout], 1..=count);
        assert_eq!(
            (sample_count(&path), mode(&path)),
            (count, [0o600, 0o700][layout])
        );
        if layout == 1 {
            assert_eq!(
                [mode(path.join("data")), mode(path.join("data.0"))],
                [0o600; 2]
            );
        }
        if count > 1 {
            assert_eq!(names(&dir), ["out", "out.old"]);
            assert_eq!(sample_count(dir.join("out.old")), count - 1);
        }
    }
}

#[test]
fn a_recording_that_never_starts_changes_nothing() {
    for format in FORMATS {
        let dir = Scratch::new();
        record_at(dir.join("out"), format, 1..=1);
        record_at(dir.join("out"), format, 1..=2);
        make_empty(&dir.join("empty"), format);
        for name in ["out", "empty", "missing"] {
            writer(Output::new(dir.join(name)), format)
                .unwrap()
                .begin(&header(), &prelude(), 2)
                .unwrap();
        }
        Recording::create(dir.join("out"), &header())
            .unwrap()
            .append(&samples(1..=9))
            .unwrap();
        assert_eq!(names(&dir), ["empty", "out", "out.old"]);
        assert_eq!(
            [
                sample_count(dir.join("out.old")),
                sample_count(dir.join("out"))
            ],
            [1, 2]
        );
        assert_eq!(
            (size(&dir.join("empty")), mode(dir.join("empty"))),
            (0, 0o755)
        );
    }
}

#[test]
fn an_empty_output_is_used_in_place_and_keeps_its_owner() {
    require!(Root);
    for (format, private) in FORMATS.into_iter().zip([0o600, 0o700]) {
        let dir = Scratch::public();
        let path = dir.join("out");
        make_empty(&path, format);
        chown(&path, Some(NOBODY), None).unwrap();
        let inode = path.metadata().unwrap().ino();
        record_at(&path, format, 1..=3);
        assert_eq!(
            (path.metadata().unwrap().ino(), mode(&path)),
            (inode, private)
        );
        assert_eq!(names(&dir), ["out"]);
        as_nobody(|| assert_eq!(sample_count(&path), 3));
        if format == Format::Directory {
            as_nobody(|| assert!(is_conventional(path.join("data"))));
        }
    }
}

#[test]
fn an_empty_file_never_displaces_the_backup_nor_leads_elsewhere() {
    for format in FORMATS {
        let dir = Scratch::new();
        fs::write(dir.join("out.old"), "backup").unwrap();
        fs::write(dir.join("other"), "").unwrap();
        fs::hard_link(dir.join("other"), dir.join("out")).unwrap();
        record_at(dir.join("out"), format, 1..=3);
        assert_eq!(
            (sample_count(dir.join("out")), size(&dir.join("other"))),
            (3, 0)
        );
        assert_eq!(fs::read(dir.join("out.old")).unwrap(), b"backup");
    }
}

#[test]
fn a_backup_that_is_a_hard_link_to_the_recording_is_kept() {
    let dir = Scratch::new();
    record_at(dir.join("out"), Format::File, 1..=1);
    fs::hard_link(dir.join("out"), dir.join("out.old")).unwrap();
    record_at(dir.join("out"), Format::File, 1..=2);
    assert_eq!(
        [
            sample_count(dir.join("out.old")),
            sample_count(dir.join("out"))
        ],
        [1, 2]
    );
}

#[test]
fn foreign_directories_and_files_are_refused() {
    for name in ["out", "out.old"] {
        let dir = Scratch::new();
        let foreign = dir.join(name);
        if name == "out.old" {
            record_at(dir.join("out"), Format::File, 1..=1);
        }
        fs::create_dir(&foreign).unwrap();
        record_at(foreign.join("data"), Format::File, 1..=1);
        assert_refused(
            dir.join("out"),
            &format!("{name} is a directory and not a recording"),
        );
        fs::remove_file(foreign.join("data")).unwrap();

        record_at(&foreign, Format::Directory, 1..=1);
        fs::write(foreign.join("data.txt"), "mine").unwrap();
        assert_refused(dir.join("out"), "data.txt is not part of the recording");
        assert_eq!(names(&foreign), ["data", "data.0", "data.txt"]);
    }
}

#[test]
fn a_file_added_to_the_backup_at_the_last_moment_survives() {
    let dir = Scratch::new();
    record_at(dir.join("out"), Format::Directory, 1..=1);
    record_at(dir.join("out"), Format::Directory, 1..=2);
    let mut writer = Output::new(dir.join("out")).directory().unwrap();
    writer.begin(&header(), &[], 1).unwrap();
    fs::write(dir.join("out.old/notes"), "mine").unwrap();
    assert!(matches!(writer.publish(), Err(Error::ForeignFile(_))));
    assert_eq!(names(dir.join("out.old")), ["data", "data.0", "notes"]);
}

#[test]
fn a_second_recorder_is_refused_early_or_at_publishing() {
    for format in FORMATS {
        let dir = Scratch::new();
        let [mut first, mut second] =
            [(); 2].map(|()| writer(Output::new(dir.join("out")), format).unwrap());
        second.begin(&header(), &[], 1).unwrap();
        let mut stream = start(&mut *first);
        assert!(matches!(second.publish(), Err(Error::InUse(_))));
        assert_refused(dir.join("out"), "another recorder");
        drop(second);
        let end = append(&mut stream, &samples(1..=4)).unwrap();
        first.finish(&[StreamEnd::whole(end)], &late()).unwrap();
        assert_eq!(names(&dir), ["out"]);
        record_at(dir.join("out"), format, 1..=1);
        assert_eq!(sample_count(dir.join("out.old")), 4);
    }
}

#[test]
fn impossible_paths_are_refused() {
    let dir = Scratch::new();
    assert_refused(dir.join("missing/out"), "missing does not exist");
    assert_refused("", "empty");
    assert_refused(dir.join("x".repeat(256)), "at most 255 bytes");
    let long = dir.join("x".repeat(252));
    assert!(matches!(
        Output::new(&long).timestamped(true).file(),
        Err(Error::NameTooLong { max: 238, .. })
    ));
    record_at(&long, Format::File, 1..=1);
    assert_refused(&long, "at most 251 bytes");
    assert_refused(long.join("out"), "Not a directory");
    fs::create_dir(dir.join("sub")).unwrap();
    assert_refused(dir.join("sub/.."), "not a recording");
    assert!(matches!(
        Output::new(dir.join("sub")).file(),
        Err(Error::ForeignDirectory(_))
    ));
    assert!(matches!(
        Output::new(dir.join("new/")).file(),
        Err(Error::NoFolder(_))
    ));
    mknodat(CWD, dir.join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    assert_refused(dir.join("fifo"), "pipe format");
    symlink("loop", dir.join("loop")).unwrap();
    assert_refused(dir.join("loop"), "symbolic links");
}

#[test]
fn an_ordinary_user_is_told_what_is_out_of_reach() {
    require!(Root);
    let dir = Scratch::public();
    make_empty(&dir.join("roots"), Format::Directory);
    fs::create_dir(dir.join("own")).unwrap();
    chown(dir.join("own"), Some(NOBODY), None).unwrap();
    record_at(dir.join("own/out"), Format::File, 1..=1);
    record_at(dir.join("out"), Format::File, 1..=1);
    as_nobody(|| {
        assert_refused(dir.join("roots/out"), "Permission denied");
        assert_refused(dir.join("out"), "belongs to another user");
        // A recording made with sudo cannot be read, but can be moved.
        record_at(dir.join("own/out"), Format::File, 1..=2);
    });
    assert_eq!(sample_count(dir.join("own/out.old")), 1);
}

#[test]
fn own_links_are_followed_unless_they_lead_to_contents() {
    for format in FORMATS {
        let dir = Scratch::new();
        symlink("target", dir.join("link")).unwrap();
        record_at(dir.join("link"), format, 1..=1);
        record_at(dir.join("link"), format, 1..=2);
        assert_eq!(
            [
                sample_count(dir.join("target")),
                sample_count(dir.join("link"))
            ],
            [1, 2]
        );
        assert!(dir.join("link.old").is_symlink());
    }
}

#[test]
fn a_link_to_a_descriptor_is_never_moved() {
    let dir = Scratch::new();
    let file = File::create(dir.join("target")).unwrap();
    symlink(
        format!("/proc/self/fd/{}", file.as_raw_fd()),
        dir.join("stdout"),
    )
    .unwrap();
    record_at(dir.join("stdout"), Format::File, 1..=1);
    assert_refused(dir.join("stdout"), "open descriptor");
    file.set_len(0).unwrap();
    fs::remove_file(dir.join("target")).unwrap();
    assert_refused(dir.join("stdout"), "open descriptor");
}

#[test]
fn another_users_link_is_refused() {
    require!(Root);
    let dir = Scratch::new();
    symlink("target", dir.join("link")).unwrap();
    lchown(dir.join("link"), Some(NOBODY), None).unwrap();
    symlink("link", dir.join("own")).unwrap();
    assert_refused(dir.join("link"), "another user");
    assert_refused(dir.join("own"), "another user");
}

#[test]
fn a_device_is_only_written_to() {
    require!(Root, Mount);
    // A null device of our own, so that a failure cannot harm the machine's.
    let dir = testkit::Tmpfs::new(4096);
    mknodat(
        CWD,
        dir.join("null"),
        FileType::CharacterDevice,
        Mode::RWXU,
        makedev(1, 3),
    )
    .unwrap();
    for format in FORMATS {
        let output = Output::new(dir.join("null"))
            .timestamped(true)
            .keep_newest(1)
            .fsync(true);
        let [mut first, mut second] = [(); 2].map(|()| writer(output.clone(), format).unwrap());
        let mut stream = start(&mut *first);
        first
            .checkpoint_with_build_ids(&[], 0, &mut |record| append(&mut stream, record))
            .unwrap();
        for _ in 0..3 {
            assert_eq!(record(&mut *second, 1..=3).path, dir.join("null"));
        }
    }
    assert_eq!(
        (names(dir.path()), mode(dir.join("null"))),
        (vec!["null".to_owned()], 0o700)
    );
}
