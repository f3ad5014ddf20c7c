//! RLIMIT_FSIZE. It binds the whole process, so this test is alone in its binary.
#![allow(unsafe_code)]

mod common;

use common::{DISK, HEADER, assert_holds, create, feed, overfill};
use perf_aio::WriterKind;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

fn with_limit(limit: u64, work: impl FnOnce()) {
    let before = getrlimit(Resource::Fsize);
    setrlimit(
        Resource::Fsize,
        Rlimit {
            current: Some(limit),
            ..before
        },
    )
    .unwrap();
    work();
    setrlimit(Resource::Fsize, before).unwrap();
}

/// On this thread only: a writer's own threads have to inherit it.
fn block_sigxfsz() {
    // SAFETY: zeros are a valid signal set, and the pointers are valid or allowed to be null.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGXFSZ);
        assert_eq!(
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut()),
            0
        );
    }
}

#[test]
fn every_writer_fills_the_file_to_the_limit() {
    // Data that just fits must not raise the signal, which would end this process.
    with_limit(3_000_001, || {
        for &kind in WriterKind::ALL {
            let (file, destination) = create(DISK, HEADER);
            let mut writer = kind.open(destination).unwrap().writer;
            feed(&mut writer, HEADER, 3_000_001).unwrap();
            writer.finish().unwrap();
            assert_holds(&file, 3_000_001, kind.name());
        }
    });
    let blocked = std::thread::spawn(|| {
        block_sigxfsz();
        for limit in [500_001, 2 << 20, (2 << 20) + 512, 3_000_001] {
            with_limit(limit, || {
                overfill(DISK.as_ref(), libc::EFBIG, |_, written, context| {
                    assert_eq!(written, limit, "{context}");
                });
            });
        }
    });
    blocked.join().unwrap();
}
