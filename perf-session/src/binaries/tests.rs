use super::inbox::{MAX_JOB_BYTES, lock};
use super::*;
use perf_data::{Attr, Encoder, Mapping};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use testkit::Scratch;

fn thread(home: &Scratch, threads_are_scarce: bool) -> BuildIdThread {
    let build_ids = BuildIds::new(&Machine::current()).kernel(false);
    BuildIdThread::new(
        build_ids.cache(Some(home.join("cache"))),
        threads_are_scarce,
    )
}

fn mapped(path: &Path) -> Vec<u8> {
    let mapping = Mapping {
        prot: 5,
        path: path.as_os_str().as_bytes(),
        ..Mapping::default()
    };
    let mut record = Vec::new();
    Encoder::new(&Attr::new(Attr::TYPE_SOFTWARE, 0)).mmap(&mut record, &mapping);
    record
}

#[test]
fn a_spotted_binary_is_listed_only_in_the_file_that_gets_its_record() {
    let home = Scratch::new();
    let (mut thread, path) = (thread(&home, false), home.install("/bin/true"));
    let record = mapped(&path);
    thread
        .spotter()
        .unwrap()
        .see(records(&record).next().unwrap());
    testkit::wait_until("the copy", || home.join("cache/.build-id").exists());
    std::fs::remove_file(path).unwrap();
    assert_eq!(thread.entries(), []);
    thread.start_over(&[]);
    thread.observe(&record);
    assert_eq!(thread.entries().len(), 1);
    thread.start_over(&[]);
    assert!(thread.known_entries().is_empty());
}

#[test]
fn without_threads_the_caller_does_the_work() {
    let home = Scratch::new();
    let thread = thread(&home, true);
    thread.observe(&mapped(Path::new("/bin/true")));
    assert!(thread.spotter().is_none() && home.join("cache/.build-id").exists());
    assert_eq!(thread.known_entries().len(), 1);
}

#[test]
fn a_stalled_identifier_blocks_nobody_and_its_queue_is_bounded() {
    let home = Scratch::new();
    let thread = thread(&home, false);
    let stall = lock(&thread.worker);
    for _ in 0..20 {
        thread.submit(Job::Observe(vec![0; MAX_JOB_BYTES / 16]));
    }
    assert!(thread.known_entries().is_empty() && !thread.catches_up_within(Duration::ZERO));
    drop(stall);
    assert!(thread.warnings()[0].contains("(4 reports"));
}

#[test]
fn a_panic_is_an_error_and_nothing_waits_for_the_work_that_it_ended() {
    let home = Scratch::new();
    let thread = thread(&home, false);
    assert!(thread.failure().is_none());
    thread.inbox.guard(|| panic!("on purpose"));
    thread.observe(&mapped(Path::new("/bin/true")));
    assert_eq!((thread.entries(), thread.warnings()), (vec![], vec![]));
    assert!(thread.failure().unwrap().to_string().contains("on purpose"));
}
