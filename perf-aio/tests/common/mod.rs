//! Feeding a writer known bytes.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use perf_aio::{AsyncWriter, Destination, Pool, WriterKind};

/// On the build's disk, since the temporary directory may be in memory.
pub(crate) const DISK: &str = env!("CARGO_TARGET_TMPDIR");
pub(crate) const HEADER: usize = 104;
pub(crate) const BATCH: usize = 300_007;

/// What belongs at each position of a file.
pub(crate) static CONTENT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let period: Vec<u8> = (0..100_003_u64)
        .map(|index| (index * index % 251) as u8 + 1)
        .collect();
    period.repeat(200)
});

/// A new file with `offset` bytes in it, and a destination that shares its descriptor.
pub(crate) fn create(directory: impl AsRef<Path>, offset: usize) -> (File, Destination) {
    let file = tempfile::tempfile_in(directory).unwrap();
    file.write_all_at(&CONTENT[..offset], 0).unwrap();
    (
        file.try_clone().unwrap(),
        Destination::new(file, offset as u64),
    )
}

/// Submits the content from `start` to `end`.
pub(crate) fn feed(writer: &mut dyn AsyncWriter, start: usize, end: usize) -> io::Result<()> {
    let pool = Pool::new(BATCH, usize::MAX);
    CONTENT[start..end].chunks(BATCH).try_for_each(|bytes| {
        let mut batch = pool.take()?;
        batch.extend_from_slice(bytes);
        writer.submit(batch)
    })
}

#[track_caller]
pub(crate) fn assert_holds(file: &File, len: u64, context: &str) {
    assert_eq!(file.metadata().unwrap().len(), len, "{context}");
    let mut found = vec![0; len as usize];
    file.read_exact_at(&mut found, 0).unwrap();
    assert!(found == CONTENT[..found.len()], "wrong bytes: {context}");
}

/// Overfills a file with every writer, and passes what each left to `check`.
pub(crate) fn overfill(directory: &Path, errno: i32, check: impl Fn(&File, u64, &str)) {
    for &kind in WriterKind::ALL {
        for exact in [false, true] {
            let context = format!("{kind}, exact length {exact}");
            let (file, destination) = create(directory, HEADER);
            let mut writer = kind.open(destination.exact_length(exact)).unwrap().writer;
            let fed = feed(&mut writer, HEADER, CONTENT.len()).and_then(|()| writer.flush());
            assert_eq!(fed.unwrap_err().raw_os_error(), Some(errno), "{context}");
            assert_eq!(
                writer.finish().unwrap_err().raw_os_error(),
                Some(errno),
                "{context}"
            );
            assert_holds(&file, writer.written(), &context);
            check(&file, writer.written(), &context);
            // Closing may not free the space at once: another test's fork can hold the file.
            file.set_len(0).unwrap();
            file.sync_all().unwrap();
        }
    }
}
