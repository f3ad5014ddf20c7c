use super::inbox::{MAX_JOB_BYTES, lock};
use super::*;
use perf_data::{Attr, Encoder, Mapping};
use perf_synth::Machine;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use testkit::Scratch;

fn catalog(home: &Scratch, threads_are_scarce: bool) -> Catalog {
    let build_ids = BuildIds::new(&Machine::current()).kernel(false);
    Catalog::new(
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
    let (mut catalog, path) = (catalog(&home, false), home.install("/bin/true"));
    let record = mapped(&path);
    catalog
        .spotter()
        .unwrap()
        .see(records(&record).next().unwrap());
    testkit::wait_until("the copy", || home.join("cache/.build-id").exists());
    std::fs::remove_file(path).unwrap();
    assert_eq!(catalog.entries(), []);
    catalog.start_over(Vec::new());
    catalog.observe(record);
    assert_eq!(catalog.entries().len(), 1);
    catalog.start_over(Vec::new());
    assert!(catalog.known_entries().is_empty());
}

#[test]
fn without_threads_the_caller_does_the_work() {
    let home = Scratch::new();
    let catalog = catalog(&home, true);
    catalog.observe(mapped(Path::new("/bin/true")));
    assert!(catalog.spotter().is_none() && home.join("cache/.build-id").exists());
    assert_eq!(catalog.known_entries().len(), 1);
}

#[test]
fn a_stalled_identifier_blocks_nobody_and_its_queue_is_bounded() {
    let home = Scratch::new();
    let catalog = catalog(&home, false);
    let stall = lock(&catalog.worker);
    for _ in 0..20 {
        catalog.submit(Job::Observe(vec![0; MAX_JOB_BYTES / 16]));
    }
    assert!(catalog.known_entries().is_empty() && !catalog.catches_up_within(Duration::ZERO));
    drop(stall);
    assert!(catalog.warnings()[0].contains("(4 reports"));
}

#[test]
fn a_panic_is_an_error_and_nothing_waits_for_the_work_that_it_ended() {
    let home = Scratch::new();
    let catalog = catalog(&home, false);
    assert!(catalog.failure().is_none());
    catalog.inbox.guard(|| panic!("on purpose"));
    catalog.observe(mapped(Path::new("/bin/true")));
    assert_eq!((catalog.entries(), catalog.warnings()), (vec![], vec![]));
    assert!(
        catalog
            .failure()
            .unwrap()
            .to_string()
            .contains("on purpose")
    );
}
