//! What the built-in writers promise beyond the contract.
#![allow(unsafe_code)]

mod common;

use std::fs::File;
use std::os::fd::OwnedFd;
use std::thread;

use common::{CONTENT, DISK, HEADER, assert_holds, create, feed};
use perf_aio::{Destination, Pool, WriterKind};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::fs::{OFlags, fcntl_setfl};

/// Makes one system call fail on this thread, as a container's filter does.
#[cfg(feature = "uring")]
fn forbid(call: libc::c_long) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, call as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog {
        len: 4,
        filter: steps.as_mut_ptr(),
    };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the filter and its steps outlive the call, which copies them.
    let status = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) };
    assert_eq!(status, 0);
}

/// Writes 4 MiB, and returns the kind that did it and why.
fn write_with(kind: WriterKind, (file, to): (File, Destination)) -> (WriterKind, Option<String>) {
    let mut opened = kind.open(to).unwrap();
    feed(&mut opened.writer, HEADER, 4 << 20).unwrap();
    drop(opened.writer);
    assert_holds(&file, 4 << 20, kind.name());
    (opened.kind, opened.fallback)
}

#[test]
fn each_kind_serves_a_regular_file() {
    for &kind in WriterKind::ALL {
        match write_with(kind, create(DISK, HEADER)) {
            (WriterKind::Threads, Some(why)) if !cfg!(feature = "uring") => {
                assert!(
                    kind == WriterKind::Uring && why.contains("left out"),
                    "{why}"
                );
            }
            (_, Some(why)) => testkit::skip(&format!("the {kind} writer, but {why}")),
            (got, None) => assert_eq!(got, kind),
        }
    }
}

#[test]
#[cfg(feature = "uring")]
fn a_blocked_io_uring_loses_nothing() {
    let blocked = |call| {
        let work = move || {
            forbid(call);
            write_with(WriterKind::Uring, create(DISK, HEADER))
        };
        thread::spawn(work).join().unwrap()
    };
    let (kind, why) = blocked(libc::SYS_io_uring_setup);
    assert_eq!(kind, WriterKind::Threads);
    assert!(why.unwrap().contains("io_uring is not available"));
    blocked(libc::SYS_io_uring_enter);
}

#[test]
fn a_file_in_append_mode_gets_plain_writes() {
    for &kind in &WriterKind::ALL[1..] {
        let (file, destination) = create(DISK, HEADER);
        fcntl_setfl(&file, OFlags::APPEND).unwrap();
        let (got, why) = write_with(kind, (file, destination));
        assert_eq!(got, WriterKind::Write);
        assert!(why.unwrap().contains("append"));
    }
}

#[test]
fn a_pipe_gets_plain_writes_and_a_larger_buffer() {
    for &kind in &WriterKind::ALL[1..] {
        let (reader, writer) = std::io::pipe().unwrap();
        let opened = kind
            .open(Destination::new(OwnedFd::from(writer).into(), 0))
            .unwrap();
        assert_eq!(opened.kind, WriterKind::Write);
        assert!(opened.fallback.unwrap().contains("not a regular file"));
        assert_eq!(rustix::pipe::fcntl_getpipe_size(reader), Ok(1 << 20));
    }
}

#[test]
fn a_writer_outlives_the_threads_that_submitted() {
    for &kind in WriterKind::ALL {
        let (file, destination) = create(DISK, HEADER);
        let mut writer = kind.open(destination.in_flight(16)).unwrap().writer;
        for (start, end) in [(HEADER, 4 << 20), (4 << 20, 8 << 20)] {
            let submit = || feed(&mut writer, start, end);
            thread::scope(|scope| scope.spawn(submit).join())
                .unwrap()
                .unwrap();
        }
        writer.finish().unwrap();
        assert!(
            feed(&mut writer, 0, 1).is_err(),
            "{kind} takes a batch after the finish"
        );
        assert_holds(&file, 8 << 20, kind.name());
    }
}

/// How many bytes of `file` are in the page cache.
fn cached_bytes(file: &File) -> usize {
    let map = memmap2::MmapOptions::new().map_raw_read_only(file).unwrap();
    let page = rustix::param::page_size();
    let mut pages = vec![0_u8; map.len().div_ceil(page)];
    // SAFETY: the range is mapped, and `pages` has a byte for each of its pages.
    let status = unsafe { libc::mincore(map.as_mut_ptr().cast(), map.len(), pages.as_mut_ptr()) };
    assert_eq!(status, 0);
    pages.iter().filter(|&&state| state & 1 == 1).count() * page
}

#[test]
fn large_batches_go_around_the_page_cache_and_a_small_file_through_it() {
    if rustix::fs::statfs(DISK).unwrap().f_type as u64 == libc::TMPFS_MAGIC as u64 {
        return testkit::skip("a build directory on a disk");
    }
    for kind in [WriterKind::Direct, WriterKind::Uring, WriterKind::Threads] {
        let (file, destination) = create(DISK, HEADER);
        let mut writer = kind.open(destination).unwrap().writer;
        feed(&mut writer, HEADER, 900_000)
            .and_then(|()| writer.flush())
            .unwrap();
        assert!(cached_bytes(&file) >= 900_000, "{kind}");
        feed(&mut writer, 900_000, 16 << 20)
            .and_then(|()| writer.finish())
            .unwrap();
        assert!(cached_bytes(&file) < 2 << 20, "{kind}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_batches_and_flushes_give_the_same_file(
        kind in prop::sample::select(WriterKind::ALL),
        offset in 700_000..1_300_000_usize,
        (exact, in_flight, window) in (any::<bool>(), 0..9_usize, 0..1_000_000_usize),
        steps in prop::collection::vec(
            (
                prop_oneof![0..9000_usize, 110_000..=262_144_usize, Just(262_144)],
                prop::option::of(any::<u64>()),
                prop::bool::weighted(0.2),
            ),
            0..16,
        ),
    ) {
        let (file, destination) = create(DISK, offset);
        let destination = destination.exact_length(exact).in_flight(in_flight).window(window);
        let mut writer = kind.open(destination)?.writer;
        let (pool, mut end) = (Pool::new(262_144, usize::MAX), offset);
        for (len, wrong_guess, flush) in steps {
            let mut batch = pool.take()?;
            batch.align_for(wrong_guess.unwrap_or(end as u64));
            batch.extend_from_slice(&CONTENT[end..end + len]);
            end += len;
            writer.submit(batch)?;
            prop_assert!(pool.in_use() <= in_flight.max(1));
            if flush {
                writer.flush()?;
                prop_assert_eq!((writer.written(), pool.in_use()), (end as u64, 0));
            }
        }
        writer.finish()?;
        assert_holds(&file, end as u64, kind.name());
    }
}
