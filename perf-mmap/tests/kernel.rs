//! Real rings, filled by this thread's own page faults.
#![allow(unsafe_code)]

use perf_event_open_sys::bindings as abi;
use perf_mmap::{Ring, RingReader};
use std::os::fd::{FromRawFd, OwnedFd};

const SIZE: usize = 64 << 10;

/// Samples the address of each page fault, in records of 24 bytes, so that some wrap.
fn page_faults(backward: bool) -> OwnedFd {
    let mut attr = abi::perf_event_attr {
        type_: abi::PERF_TYPE_SOFTWARE,
        size: 128,
        config: abi::PERF_COUNT_SW_PAGE_FAULTS.into(),
        sample_type: (abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_ADDR).into(),
        ..Default::default()
    };
    attr.__bindgen_anon_1.sample_period = 1;
    attr.set_exclude_kernel(1);
    attr.set_write_backward(backward.into());
    // SAFETY: the attr is valid, and the new descriptor has no other owner.
    unsafe {
        let fd = perf_event_open_sys::perf_event_open(&mut attr, 0, -1, -1, 0);
        assert!(fd >= 0, "{}", std::io::Error::last_os_error());
        OwnedFd::from_raw_fd(fd)
    }
}

/// Touches `count` new pages, and returns them and their addresses.
fn touch(count: usize) -> (memmap2::MmapMut, Vec<u64>) {
    let page = rustix::param::page_size();
    let mut addresses = vec![1; count];
    let mut pages = memmap2::MmapMut::map_anon(count * page).unwrap();
    // Kernels without huge pages refuse the advice, and do not need it.
    let _ = pages.advise(memmap2::Advice::NoHugePage);
    for (page, address) in pages.chunks_mut(page).zip(&mut addresses) {
        page[0] = 1;
        *address = page.as_ptr() as u64;
    }
    (pages, addresses)
}

fn faults_in(ring: &mut Ring, pages: &[u8]) -> Vec<u64> {
    let mut addresses = Vec::new();
    ring.begin_pass().unwrap();
    while let Some(record) = ring.next_record().unwrap() {
        let address = u64::from_ne_bytes(record.body()[8..16].try_into().unwrap());
        if record.kind() == abi::PERF_RECORD_SAMPLE
            && pages.as_ptr_range().contains(&(address as *const u8))
        {
            addresses.push(address);
        }
    }
    addresses
}

#[test]
fn a_forward_ring_outlives_its_descriptor_and_wraps() {
    testkit::require!(Root);
    let mut ring = Ring::forward(&page_faults(false), SIZE).unwrap();
    for _ in 0..6 {
        let (pages, addresses) = touch(1000);
        assert_eq!(faults_in(&mut ring, &pages), addresses);
    }
}

#[test]
fn a_lapped_overwrite_ring_gives_its_newest_records_once() {
    testkit::require!(Root);
    let mut ring = Ring::overwrite(&page_faults(true), SIZE).unwrap();
    let (pages, addresses) = touch(6000);
    let snapshot = faults_in(&mut ring, &pages);
    assert!(
        (SIZE / 24 - 64..SIZE / 24).contains(&snapshot.len()),
        "{}",
        snapshot.len()
    );
    assert!(
        snapshot
            .iter()
            .eq(addresses.iter().rev().take(snapshot.len()))
    );
    assert_eq!(faults_in(&mut ring, &pages), []);
    let (pages, addresses) = touch(10);
    assert!(
        faults_in(&mut ring, &pages)
            .iter()
            .eq(addresses.iter().rev())
    );
}

#[test]
fn other_files_and_sizes_are_refused() {
    testkit::require!(Root);
    let problem = |result: std::io::Result<Ring>| result.err().unwrap().to_string();
    assert!(
        problem(Ring::forward(
            &std::fs::File::open("/dev/zero").unwrap(),
            SIZE
        ))
        .contains("not a perf event")
    );
    assert!(problem(Ring::forward(&page_faults(false), 3 * SIZE)).contains("power of two"));
}

#[test]
fn an_event_has_one_ring_at_a_time() {
    testkit::require!(PerfEvents);
    let event = page_faults(false);
    assert!(Ring::forward(&event, 3 * SIZE).is_err());
    let first = Ring::forward(&event, SIZE).unwrap();
    let copy = event.try_clone().unwrap();
    for second in [Ring::forward(&copy, SIZE), Ring::overwrite(&event, SIZE)] {
        let refusal = second.err().unwrap();
        assert_eq!(refusal.kind(), std::io::ErrorKind::AlreadyExists);
    }
    drop(first);
    Ring::forward(&event, SIZE).unwrap();
}
