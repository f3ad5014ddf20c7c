//! The build ids of a recording that is never finished.

use std::path::Path;
use std::process::Command;

use perf_data::read::{Reader, check, repair};
use perf_data::*;
use testkit::{ReadBack, Scratch, require};

use crate::fixture::*;

fn entry(number: usize, version: u8) -> BuildIdEntry {
    let path = format!("/bin/{number}-{}", "x".repeat(number * 7 % 200));
    BuildIdEntry::new(BuildId::new(&[version; 20]), path)
}

#[track_caller]
fn assert_listed(path: &Path, entries: &[BuildIdEntry]) {
    let line = |entry: &BuildIdEntry| format!("{} {}", entry.id, entry.path.escape_ascii());
    let mut expected: Vec<_> = entries.iter().map(line).collect();
    expected.sort();
    let mut list: Command = testkit::perf();
    let listed = testkit::output(list.args(["buildid-list", "-i"]).arg(path));
    let mut found: Vec<_> = str::from_utf8(&listed.stdout).unwrap().lines().collect();
    found.sort_unstable();
    assert_eq!(found, expected);
    assert_eq!(listed.stderr, b"");
    if path.is_file() {
        let second = ReadBack::file(path).build_ids;
        let line = |(path, id): (&std::path::PathBuf, _)| format!("{id} {}", path.display());
        let mut found: Vec<_> = second.iter().map(line).collect();
        found.sort();
        assert_eq!(found, expected);
    }
}

#[test]
fn a_long_list_grows_in_place_and_is_readable_after_each_checkpoint() {
    require!(Perf);
    for format in [Format::File, Format::Directory] {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let mut writer = writer(Output::new(&path), format).unwrap();
        let (mut stream, mut entries) = (start(&mut *writer), Vec::new());
        for step in 1..=500 {
            entries.extend((0..3).map(|index| entry(step * 3 + index, 1)));
            entries[0] = entry(3, 1 + (step / 100) as u8);
            append(&mut stream, &samples([step as u64])).unwrap();
            let append = &mut |records: &[u8]| append(&mut stream, records);
            writer
                .checkpoint_with_build_ids(&entries, u64::MAX, append)
                .unwrap();
            if [1, 2, 500].contains(&step) {
                assert_listed(&path, &entries);
                assert_perf_reads(&path, 1..=step as u64);
            }
            if step % 20 == 0 {
                let report = check(Reader::open(&path).unwrap());
                assert_eq!((report.finished, report.damage), (false, None));
            }
        }
        let mut late = Features::default();
        let list_len = late
            .build_ids(&entries)
            .get(Feature::BUILD_ID)
            .unwrap()
            .len();
        assert!(list_len > 3 << 16 && size(&path) < 5 * list_len as u64);

        let mended = dir.join("mended");
        repair(Reader::open(&path).unwrap(), &mended, |_| {
            Features::default()
        })
        .unwrap();
        assert_listed(&mended, &entries);

        // As after a full disk, which leaves no room for a final list.
        let ends = [StreamEnd::whole(stream.offset)];
        writer.finish(&ends, &Features::default()).unwrap();
        assert!(check(Reader::open(&path).unwrap()).finished);
        assert_listed(&path, &entries);
    }
}

#[test]
fn a_list_is_not_written_again_nor_beyond_its_room() {
    for format in [Format::File, Format::Directory] {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let mut writer = writer(Output::new(&path), format).unwrap();
        let mut stream = start(&mut *writer);
        let entries: Vec<_> = (0..50).map(|number| entry(number, 1)).collect();
        let growth = [5000, u64::MAX, u64::MAX].map(|room| {
            let before = size(&path);
            let append = &mut |records: &[u8]| append(&mut stream, records);
            writer
                .checkpoint_with_build_ids(&entries, room, append)
                .unwrap();
            size(&path) - before
        });
        assert!(
            growth[0] < 200 && growth[1] > 5000 && growth[2] < 200,
            "{growth:?}"
        );
    }
}
