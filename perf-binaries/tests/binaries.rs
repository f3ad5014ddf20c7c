//! Identity, the cache and the locator, on files that the tests make. None needs root.

use perf_binaries::{
    BuildList, CacheQueue, Identifier, Identity, LastFiles, Locator, Stored, is_made_up,
    open_regular,
};
use perf_data::{BuildId, Features, FileId, Mapping, WallClock};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use testkit::{Printed, Scratch, require};

const SECOND: u64 = 1_000_000_000;

fn shell(dir: &Scratch, script: &str) {
    let build = "build() { echo \"int $2(void) { return 0; }\" | cc -g -shared -Wl,--build-id=$3 -xc - -o $1; }";
    let mut shell = Command::new("sh");
    shell
        .current_dir(dir)
        .args(["-ec", &format!("{build}; {script}")]);
    Printed::from(testkit::output(&mut shell)).clean();
}

fn mapping(path: &Path) -> Mapping<'_> {
    Mapping {
        pid: 1 << 23,
        path: path.as_os_str().as_encoded_bytes(),
        ..Mapping::default()
    }
}

/// A clock that shows 100 s when `path` last changed.
fn clock_at_change_of(path: &Path) -> WallClock {
    let found = path.metadata().unwrap();
    let since = Duration::new(found.ctime() as u64, found.ctime_nsec() as u32);
    WallClock::measured(100 * SECOND, SystemTime::UNIX_EPOCH + since)
}

fn id_of(files: &Identifier, path: &Path) -> BuildId {
    match files.identify(&mapping(path), None) {
        Identity::Binary(id) => id,
        other => panic!("{path:?} is {other:?}"),
    }
}

#[test]
fn a_file_counts_only_for_mappings_made_after_its_last_change() {
    require!(Cc);
    let dir = Scratch::new();
    shell(&dir, "build lib f sha1; touch -d 2001-01-01 lib");
    let (path, locator) = (dir.join("lib"), Arc::new(Locator::new(None)));
    let clock = Some(clock_at_change_of(&path));
    let stored = Stored { owner: None, clock };
    for files in [
        Identifier::live(locator.clone(), clock),
        Identifier::recorded(locator, &Features::default(), LastFiles::default(), stored),
    ] {
        let at = |time| files.identify(&mapping(&path), Some(time));
        assert_eq!(at(100 * SECOND - 1), Identity::Unproven);
        assert!(matches!(at(100 * SECOND), Identity::Binary(_)));
        assert_eq!(at(99 * SECOND), Identity::Unproven);
    }
}

#[test]
fn a_binary_without_a_build_id_is_known_by_its_contents_and_found_in_the_cache() {
    require!(Cc);
    for padding in ["0", "2M"] {
        let dir = Scratch::new();
        shell(
            &dir,
            &format!("build a f none; build b g none; truncate -s +{padding} a b; cp -p a same"),
        );
        let queue = CacheQueue::new(dir.join("cache"));
        let files = Identifier::live(Locator::keeping(Some(queue.clone())).into(), None);
        let [a, b, same] = ["a", "b", "same"].map(|name| id_of(&files, &dir.join(name)));
        assert!(is_made_up(a) && a == same && a != b);
        while queue.copy_next() {}
        shell(&dir, "cp b a");
        let finds = |cache| {
            Locator::new(cache)
                .locate(a, mapping(&dir.join("a")).path)
                .image
                .is_some()
        };
        assert!(finds(Some(dir.join("cache"))) && !finds(None));
    }
}

#[test]
fn the_cache_and_the_readers_agree_on_debug_files() {
    require!(Cc);
    let by_id = "mkdir -p usr/lib/debug/.build-id/ab; objcopy --only-keep-debug lib usr/lib/debug/.build-id/ab/cdef.debug; strip lib";
    let by_sum = "objcopy --only-keep-debug -R .note.gnu.build-id lib dbg; objcopy -S --add-gnu-debuglink=dbg lib";
    let spoiled = format!("{by_sum}; echo >>dbg");
    for (split, count) in [(by_id, 1), (by_sum, 1), (&spoiled, 0)] {
        let (root, home) = (Scratch::new(), Scratch::new());
        shell(&root, &format!("build lib f 0xabcdef; {split}"));
        let queue = CacheQueue::new(home.path());
        let keeper = Locator::keeping(Some(queue.clone())).under(root.path());
        let id = id_of(&Identifier::live(keeper.into(), None), Path::new("/lib"));
        while queue.copy_next() {}
        let in_place = Locator::new(None).under(root.path()).locate(id, b"/lib");
        let cached = Locator::new(Some(home.path().into())).locate(id, b"/nowhere");
        assert_eq!(
            [in_place.others.len(), cached.others.len()],
            [count; 2],
            "{split}"
        );
        assert_eq!(queue.warnings(), [""; 0]);
    }
}

#[test]
fn a_list_tells_the_builds_of_one_path_apart_and_shows_perf_the_last() {
    let [first, second] = [1, 2].map(|byte| BuildId::new(&[byte; 20]));
    let mut list = BuildList::default();
    for (time, id) in [
        (10, Some(first)),
        (15, Some(first)),
        (20, None),
        (30, Some(second)),
    ] {
        list.enter(b"/none/app", FileId::Unknown, time, id);
    }
    let entries: Vec<_> = list.entries().collect();
    let for_perf = entries.iter().filter(|entry| entry.path == b"/none/app");
    assert_eq!(Vec::from_iter(for_perf.map(|entry| entry.id)), [second]);
    let mut features = Features::default();
    features.build_ids(&entries);
    let locator = Locator::new(None).into();
    let files = Identifier::recorded(locator, &features, LastFiles::default(), Stored::default());
    assert_eq!(
        [5, 15, 25, 35].map(|time| files.identify(&mapping(Path::new("/none/app")), Some(time))),
        [
            Identity::Unproven,
            Identity::Binary(first),
            Identity::Unproven,
            Identity::Binary(second)
        ]
    );
}

#[test]
fn no_link_leads_out_of_a_root_or_out_of_the_cache() {
    require!(Cc);
    let (dir, outside) = (Scratch::new(), Scratch::new());
    shell(&outside, "build lib f 0xabcdef");
    shell(&dir, "mkdir root cache; build root/real f 0xabcdef");
    symlink(outside.join("lib"), dir.join("root/absolute")).unwrap();
    symlink(
        Path::new("../../../../../..").join(outside.join("lib").strip_prefix("/").unwrap()),
        dir.join("root/up"),
    )
    .unwrap();
    symlink("/../real", dir.join("root/inside")).unwrap();
    let (id, locator) = (
        BuildId::new(&[0xab, 0xcd, 0xef]),
        Locator::new(None).under(dir.join("root")),
    );
    let finds = |path: &str| locator.locate(id, path.as_bytes()).image.is_some();
    assert_eq!(
        ["/absolute", "/up", "/inside"].map(finds),
        [false, false, true]
    );

    symlink(outside.path(), dir.join("cache/real")).unwrap();
    let queue = CacheQueue::new(dir.join("cache"));
    let keeper = Locator::keeping(Some(queue.clone())).under(dir.join("root"));
    keeper.keep_file(Path::new("/real"), None).unwrap();
    while queue.copy_next() {}
    assert!(queue.warnings()[0].starts_with("cannot keep"));
    assert_eq!(testkit::names(&outside), ["lib"]);
}

#[test]
fn only_regular_files_are_opened() {
    let dir = Scratch::new();
    shell(&dir, "mkfifo fifo; ln -s round round; echo >file");
    for path in [
        dir.join("fifo"),
        dir.join("round"),
        dir.join(""),
        "/dev/zero".into(),
        "/proc/version".into(),
    ] {
        assert!(open_regular(&path).is_err(), "{path:?}");
    }
    assert!(open_regular(dir.join("file")).is_ok());
}
