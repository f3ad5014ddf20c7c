use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use perf_data::record::records;
use perf_data::{AttrFlags, FileId, Mapping, Sample, Task};
use perf_synth::{BuildIds, Machine, TaskScan};
use testkit::{Gated, Scratch, Tmpfs, require};

use crate::common::*;

const FIRST: &str = "1111111111111111111111111111111111111111";
const SECOND: &str = "2222222222222222222222222222222222222222";
const WAITER: &str = r#"int main() { puts("ready"); fflush(stdout); getchar(); }"#;
/// No process has this id.
const GONE: u32 = 1 << 23;

fn program(directory: &Scratch, name: &str, id: &str) -> PathBuf {
    let path = directory.join(name);
    compile(&path, id, WAITER);
    path
}

fn collector(home: &Scratch) -> BuildIds {
    BuildIds::new(&Machine::current())
        .kernel(false)
        .cache(Some(home.join(".debug")))
}

fn cached(home: &Scratch, id: &str) -> PathBuf {
    home.join(format!(".debug/.build-id/{}/{}", &id[..2], &id[2..]))
}

fn id_of(ids: &BuildIds, path: impl AsRef<Path>) -> Option<String> {
    let path = path.as_ref().as_os_str().as_bytes();
    ids.entries()
        .iter()
        .find(|entry| entry.path == path)
        .map(|entry| entry.id.to_string())
}

/// The record of a process, since gone, that mapped the whole of what is now at `path`.
fn mapped(path: &Path) -> Vec<u8> {
    let file = fs::metadata(path).unwrap();
    let (major, minor) = (libc::major(file.dev()), libc::minor(file.dev()));
    let mapping = Mapping {
        pid: GONE,
        tid: GONE,
        start: 0x1000,
        len: 1 << 20,
        prot: 5,
        file: FileId::Inode {
            major,
            minor,
            inode: file.ino(),
            generation: 0,
        },
        path: path.as_os_str().as_bytes(),
        ..Mapping::default()
    };
    let mut out = Vec::new();
    encoder().mmap(&mut out, &mapping);
    out
}

fn scanned(running: &Gated) -> Vec<u8> {
    let mut out = Vec::new();
    TaskScan::new(&Machine::current()).processes(&[running.child.id()], &encoder(), &mut out);
    out
}

#[test]
fn stock_perf_resolves_a_deleted_program() {
    require!(Perf, Cc);
    let home = Scratch::new();
    let path = program(&home, "tool", FIRST);
    let running = Gated::spawn(&mut Command::new(&path));
    let (mut ids, mut data) = (collector(&home), scanned(&running));
    ids.observe(&data);
    fs::remove_file(&path).unwrap();

    let own = *mappings(&data)
        .iter()
        .find(|m| m.path.ends_with(b"/tool"))
        .unwrap();
    let (pid, ips) = (own.pid, own.start..own.start + own.len);
    for ip in ips.step_by(16) {
        encoder().sample(&mut data, &Sample::new(pid, pid, ip, 1));
    }
    let mut features = Machine::current().features();
    features.build_ids(&ids.entries());
    let mut event = event();
    event.attr.set(AttrFlags::EXCLUDE_KERNEL, true);
    write_recording(&home, event, features, &data);
    let perf = |words: &[&str]| {
        run(testkit::perf()
            .env("HOME", home.path())
            .current_dir(home.path())
            .args(words))
    };
    assert!(perf(&["buildid-list"]).contains(&format!("{FIRST} {}", path.display())));
    assert!(perf(&["report", "--stdio"]).contains("[.] main"));
    let vdso = id_of(&ids, "[vdso]").unwrap();
    assert!(
        fs::read(cached(&home, &vdso).join("vdso"))
            .unwrap()
            .starts_with(b"\x7fELF")
    );
    assert_eq!(ids.warnings(), [""; 0]);
}

#[test]
fn existing_processes_wait_until_they_run_or_fork() {
    require!(Cc);
    let home = Scratch::new();
    let path = program(&home, "tool", FIRST);
    let (mut ids, record) = (collector(&home), mapped(&path));
    ids.observe_existing(&record);
    ids.sampled(1);
    assert!(ids.entries().is_empty() && !home.join(".debug").exists());
    ids.sampled(GONE);
    assert_eq!(id_of(&ids, &path).unwrap(), FIRST);

    let mut all = collector(&home).cache(None).all(true);
    all.observe_existing(&record);
    assert_eq!(all.entries(), ids.entries());

    fs::remove_file(&path).unwrap();
    ids.start_over();
    ids.observe_existing(&record);
    assert!(ids.entries().is_empty());
    let mut fork = Vec::new();
    encoder().fork(
        &mut fork,
        &Task {
            pid: 2,
            tid: 2,
            ppid: GONE,
            ptid: GONE,
        },
        true,
    );
    ids.observe(&fork);
    assert_eq!(ids.entries(), all.entries());
}

#[test]
fn a_replacement_is_not_taken_for_the_original() {
    require!(Cc);
    let home = Scratch::new();
    let path = program(&home, "tool", FIRST);
    let running = Gated::spawn(&mut Command::new(&path));
    let (of_gone, of_running) = (mapped(&path), scanned(&running));
    fs::rename(program(&home, "next", SECOND), &path).unwrap();
    let mut ids = collector(&home);
    ids.observe(&of_gone);
    assert!(ids.entries().is_empty());

    fs::remove_file(&path).unwrap();
    run(Command::new("mkfifo").arg(&path));
    ids.observe(&mapped(&path));
    assert!(ids.entries().is_empty());

    require!(Root);
    ids.observe(&of_running);
    assert_eq!(id_of(&ids, &path).unwrap(), FIRST);
    assert!(cached(&home, FIRST).join("elf").is_file());
}

#[test]
fn the_kernels_own_records_tell_a_reused_inode() {
    require!(Perf, Cc, PerfEvents);
    let home = Scratch::new();
    let path = program(&home, "tool", FIRST);
    let words = "record -qBN --no-bpf-event --no-buildid-mmap -e dummy:u -o";
    run(testkit::perf()
        .args(words.split(' '))
        .arg(home.join("perf.data"))
        .arg(&path));
    let file = fs::read(home.join("perf.data")).unwrap();
    let data = &file[u64::from_ne_bytes(file[40..48].try_into().unwrap()) as usize..];
    let mut maps = records(data).filter_map(Mapping::parse);
    let mut mapping = maps
        .find(|mapping| mapping.path.ends_with(b"/tool"))
        .unwrap();
    let identify = |mapping: &Mapping<'_>| {
        let (mut ids, mut record) = (collector(&home), Vec::new());
        encoder().mmap(&mut record, mapping);
        ids.observe(&record);
        id_of(&ids, &path)
    };
    assert_eq!(identify(&mapping).unwrap(), FIRST);

    let FileId::Inode { generation, .. } = &mut mapping.file else {
        panic!("no inode in {mapping:?}");
    };
    *generation += 1;
    let tells_generations = testkit::output(Command::new("lsattr").arg("-v").arg(&path))
        .status
        .success();
    assert_eq!(identify(&mapping).is_none(), tells_generations);
}

#[test]
fn a_file_written_over_in_place_is_read_again() {
    require!(Cc);
    let home = Scratch::new();
    let (path, next) = (
        program(&home, "tool", FIRST),
        program(&home, "next", SECOND),
    );
    let (mut ids, original) = (collector(&home), program(&home, "original", FIRST));
    ids.observe(&mapped(&path));
    fs::write(&path, fs::read(next).unwrap()).unwrap();
    ids.observe(&mapped(&path));
    assert_eq!(id_of(&ids, &path).unwrap(), SECOND);
    assert!(ids.warnings()[0].contains("--buildid-mmap"));

    assert!(fs::read(cached(&home, FIRST).join("elf")).unwrap() == fs::read(original).unwrap());
}

#[test]
fn a_container_on_an_overlay_is_read_through_its_own_root() {
    require!(Cc, Mount);
    let (home, layers) = (Scratch::new(), Tmpfs::new(1 << 20));
    for directory in [
        home.join("lower"),
        home.join("merged"),
        layers.join("upper"),
        layers.join("work"),
    ] {
        fs::create_dir(directory).unwrap();
    }
    program(&home, "lower/tool", FIRST);
    let decoy = program(&home, "merged/tool", SECOND);
    let script = r#"mount -t overlay -o "lowerdir=lower,upperdir=$0/upper,workdir=$0/work" none merged && exec merged/tool"#;
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "sh", "-c", script])
        .arg(layers.path())
        .current_dir(home.path());
    let mut ids = collector(&home);
    let running = Gated::spawn(&mut command);
    ids.observe(&scanned(&running));
    assert_eq!(id_of(&ids, decoy).unwrap(), FIRST);
    assert!(
        fs::read(cached(&home, FIRST).join("elf")).unwrap()
            == fs::read(home.join("lower/tool")).unwrap()
    );
}

#[test]
fn recorders_share_a_cache_and_survive_a_bad_one() {
    require!(Cc);
    let home = Scratch::new();
    let path = program(&home, "tool", FIRST);
    let collect = |mut ids: BuildIds| {
        ids.observe(&mapped(&path));
        assert_eq!(id_of(&ids, &path).unwrap(), FIRST);
        ids.warnings()
    };
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(collect(collector(&home)), [""; 0]));
        }
    });
    assert_eq!(fs::read_dir(cached(&home, FIRST)).unwrap().count(), 1);
    assert!(collect(collector(&home).cache(Some(path.join("under a file"))))[0].contains("-N"));
}

#[test]
fn a_hard_link_in_the_cache_becomes_a_copy_even_if_it_was_spoiled() {
    require!(Cc);
    let home = Scratch::new();
    let path = program(&home, "tool", FIRST);
    let (entry, contents) = (cached(&home, FIRST).join("elf"), fs::read(&path).unwrap());
    collector(&home).observe(&mapped(&path));
    for linked in [path.clone(), program(&home, "other", SECOND)] {
        fs::remove_file(&entry).unwrap();
        fs::hard_link(&linked, &entry).unwrap();
        collector(&home).observe(&mapped(&path));
        assert_eq!(fs::metadata(&entry).unwrap().nlink(), 1);
        assert!(fs::read(&entry).unwrap() == contents);
    }
}

#[test]
fn a_waiting_copy_outlives_its_name_but_is_never_of_another_build() {
    require!(Cc);
    let home = Scratch::new();
    let (deleted, spoiled) = (program(&home, "a", FIRST), program(&home, "b", SECOND));
    let (mut ids, records) = (
        collector(&home),
        [mapped(&deleted), mapped(&spoiled)].concat(),
    );
    let queue = ids.defer_copies();
    ids.look_ahead(&records);
    assert!(ids.entries().is_empty() && !home.join(".debug").exists());
    fs::copy(&deleted, &spoiled).unwrap();
    fs::remove_file(&deleted).unwrap();
    ids.observe(&mapped_first(&records));
    assert_eq!(id_of(&ids, &deleted).unwrap(), FIRST);
    while queue.copy_next() {}
    assert!(cached(&home, FIRST).join("elf").is_file());
    assert!(!cached(&home, SECOND).exists());
    assert!(queue.warnings()[0].contains("/b\": it was overwritten"));
}

fn mapped_first(all: &[u8]) -> Vec<u8> {
    records(all).next().unwrap().bytes().to_vec()
}

/// Writes a program that differs from `template`, which has the id `FIRST`, only in its id.
fn variant(template: &[u8], path: &Path, number: u32) {
    let id = template.windows(20).position(|bytes| bytes == [0x11; 20]);
    let mut image = template.to_vec();
    image[id.unwrap()..][..4].copy_from_slice(&number.to_be_bytes());
    fs::write(path, image).unwrap();
}

#[test]
fn few_files_are_held_open_and_those_lost_by_that_are_counted() {
    require!(Cc);
    let home = Scratch::new();
    let template = fs::read(program(&home, "tool", FIRST)).unwrap();
    let mut ids = collector(&home);
    let queue = ids.defer_copies();
    for number in 0..300 {
        let path = home.join(number.to_string());
        variant(&template, &path, number);
        ids.observe(&mapped(&path));
        if number >= 290 {
            fs::remove_file(path).unwrap();
        }
    }
    while queue.copy_next() {}
    assert_eq!(ids.entries().len(), 300);
    assert!(cached(&home, &format!("{:08x}{}", 289, &FIRST[8..])).exists());
    let warning = &queue.warnings()[0];
    assert!(warning.contains("/290\" and 9 more"), "{warning}");
}

#[test]
fn the_list_is_bounded() {
    require!(Cc);
    let home = Scratch::new();
    let (path, mut ids) = (program(&home, "tool", FIRST), collector(&home).cache(None));
    for slashes in 1..3000 {
        let spelling = format!("{}{}tool", home.path().display(), "/".repeat(slashes));
        ids.observe(&mapped(Path::new(&spelling)));
    }
    assert!(id_of(&ids, path).is_some() && ids.entries().len() < 2500);
    assert!(ids.warnings()[0].contains("list of build ids is full"));
}

#[test]
fn a_large_binary_is_linked_when_time_is_up_unless_it_is_gone() {
    require!(Cc);
    let home = Scratch::new();
    let mut ids = collector(&home);
    let queue = ids.defer_copies();
    for (name, id) in [("stays", FIRST), ("goes", SECOND)] {
        let path = program(&home, name, id);
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_len(9 << 20).unwrap();
        ids.observe(&mapped(&path));
    }
    fs::remove_file(home.join("goes")).unwrap();
    queue.hurry_after(std::time::Duration::ZERO);
    while queue.copy_next() {}
    let entry = |id| fs::metadata(cached(&home, id).join("elf")).unwrap();
    assert_eq!((entry(SECOND).nlink(), entry(SECOND).len()), (1, 9 << 20));
    // A file system that shares blocks needs no time, and so no link.
    let warned = queue.warnings().concat().contains("only a hard link");
    assert_eq!(entry(FIRST).nlink(), 1 + u64::from(warned));
}

#[test]
fn a_full_cache_gets_no_part_of_a_file() {
    require!(Cc, Mount);
    let (home, small) = (Scratch::new(), Tmpfs::new(8 << 10));
    let mut ids = collector(&home).cache(Some(small.path().into()));
    ids.observe(&mapped(&program(&home, "tool", FIRST)));
    assert!(ids.warnings()[0].contains("PERF_BUILDID_DIR"));
    let files = run(Command::new("find")
        .arg(small.path())
        .args(["!", "-type", "d"]));
    assert_eq!(files, "");
}

#[test]
fn only_a_debug_file_that_matches_is_kept() {
    require!(Cc);
    let plain = "objcopy --only-keep-debug tool tool.dbg";
    let no_id = "objcopy --only-keep-debug -R .note.gnu.build-id tool tool.dbg";
    for (split, then, kept) in [
        (plain, "true", true),
        (
            plain,
            "mkdir .debug; mv tool.dbg .debug; cp other tool.dbg",
            true,
        ),
        (plain, "cp other tool.dbg", false),
        (plain, "rm tool.dbg; ln tool tool.dbg", false),
        (no_id, "true", true),
        (no_id, "echo >>tool.dbg", false),
    ] {
        let (home, build) = (Scratch::new(), Scratch::new());
        let path = program(&build, "tool", FIRST);
        program(&build, "other", SECOND);
        let script = format!(
            "{split}; cp tool.dbg right; objcopy -S --add-gnu-debuglink=tool.dbg tool; {then}"
        );
        run(Command::new("sh")
            .args(["-ec", &script])
            .current_dir(&build));
        let mut ids = collector(&home);
        ids.observe(&mapped(&path));
        let expected = kept.then(|| fs::read(build.join("right")).unwrap());
        assert!(
            fs::read(cached(&home, FIRST).join("debug")).ok() == expected,
            "{script}"
        );
        assert_eq!(ids.warnings(), [""; 0]);
    }
}

fn note(byte: u8) -> Vec<u8> {
    [
        &[4, 20, 3].map(u32::to_ne_bytes).concat()[..],
        b"GNU\0",
        &[byte; 20],
    ]
    .concat()
}

#[test]
fn the_kernel_its_modules_and_its_image() {
    require!(Cc);
    let (root, home) = (MadeUp::new(), Scratch::new());
    root.put("sys/kernel/notes", note(0x11))
        .put("proc/kallsyms", "0000000000000000 T _text\n")
        .put("proc/modules", "extra 1 0 - Live 0x0\n")
        .put("sys/module/extra/notes/.note.gnu.build-id", note(0x22));
    let collect = |vmlinux: Option<&Path>| {
        let ids = BuildIds::new(&root.machine()).cache(Some(home.join(".debug")));
        let ids = ids.vmlinux(vmlinux.map(Path::to_owned));
        assert_eq!(id_of(&ids, "[extra]").unwrap(), SECOND);
        ids
    };
    let symbols = cached(&home, FIRST).join("kallsyms");
    assert_eq!(id_of(&collect(None), "[kernel.kallsyms]").unwrap(), FIRST);
    assert!(!symbols.exists(), "hidden addresses are worthless");
    for contents in ["ffff0000 T _text\n", "ffff8000 T _text\n"] {
        root.put("proc/kallsyms", contents);
        assert!(collect(None).warnings().is_empty());
        assert_eq!(fs::read_to_string(&symbols).unwrap(), "ffff0000 T _text\n");
    }

    let wrong = collect(Some(&program(&home, "other", SECOND)));
    assert_eq!(id_of(&wrong, "[kernel.kallsyms]").unwrap(), FIRST);
    assert!(wrong.warnings()[0].contains(&format!("{SECOND}, not {FIRST}")));
    let vmlinux = program(&home, "vmlinux", FIRST);
    assert_eq!(id_of(&collect(Some(&vmlinux)), &vmlinux).unwrap(), FIRST);
    assert!(cached(&home, FIRST).join("elf").is_file());
}
