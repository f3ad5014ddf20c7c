//! Full disks and lesser file systems, mounted where only the test's own thread sees them.
#![allow(unsafe_code)]

mod common;

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use common::{HEADER, assert_holds, create, feed, overfill};
use perf_aio::WriterKind;
use rustix::thread::{UnshareFlags, unshare_unsafe};
use tempfile::TempDir;

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

struct Mount(TempDir);

impl Mount {
    fn new(options: &[&str], source: impl AsRef<Path>) -> Option<Self> {
        // SAFETY: only unsharing the table of descriptors could invalidate anything.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.unwrap();
        assert!(succeeds(
            Command::new("mount").args(["--make-rprivate", "/"])
        ));
        let point = tempfile::tempdir().unwrap();
        succeeds(
            Command::new("mount")
                .args(options)
                .arg(source.as_ref())
                .arg(point.path()),
        )
        .then(|| Self(point))
    }

    fn ext4() -> Option<Self> {
        let image = tempfile::NamedTempFile::new().unwrap();
        image.as_file().set_len(16 << 20).unwrap();
        succeeds(
            Command::new("mkfs.ext4")
                .args(["-q", "-b", "4096"])
                .arg(image.path()),
        )
        .then(|| Self::new(&["-o", "loop"], &image))?
    }

    fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        succeeds(Command::new("umount").arg("--lazy").arg(self.path()));
    }
}

#[test]
fn a_full_tmpfs_is_filled_to_the_last_byte() {
    testkit::require!(Mount);
    for size in [64 << 10, 3 << 20] {
        let mount = Mount::new(&["-t", "tmpfs", "-o", &format!("size={size}")], "none").unwrap();
        overfill(mount.path(), libc::ENOSPC, |_, written, context| {
            assert_eq!(written, size, "{context}");
        });
    }
}

#[test]
fn a_full_ext4_has_no_block_left() {
    testkit::require!(Mount);
    let Some(mount) = Mount::ext4() else {
        return testkit::skip("mkfs.ext4 and a loop device");
    };
    overfill(mount.path(), libc::ENOSPC, |file, written, context| {
        assert!(written > 8 << 20, "{context}: only {written} bytes");
        // Truncating may free a block of the extent tree.
        let more = file
            .write_all_at(&[0; 4096], written + 4096)
            .and_then(|()| file.write_all_at(&[0; 4096], written + 8192));
        assert_eq!(
            more.map_err(|error| error.raw_os_error()),
            Err(Some(libc::ENOSPC)),
            "{context}"
        );
    });
}

#[test]
fn without_direct_io_or_fallocate_writers_fall_back_and_say_why() {
    testkit::require!(Mount);
    let mount = Mount::new(&["-t", "ramfs"], "none").unwrap();
    for (asked, got, reason) in [
        (WriterKind::Direct, WriterKind::Write, Some("O_DIRECT")),
        (WriterKind::Mmap, WriterKind::Write, Some("reserve blocks")),
        (WriterKind::Threads, WriterKind::Threads, None),
    ] {
        let (file, destination) = create(mount.path(), HEADER);
        let mut opened = asked.open(destination).unwrap();
        assert_eq!(
            (opened.kind, opened.fallback.is_some()),
            (got, reason.is_some())
        );
        assert!(
            opened
                .fallback
                .unwrap_or_default()
                .contains(reason.unwrap_or_default())
        );
        feed(&mut opened.writer, HEADER, 3 << 20).unwrap();
        opened.writer.finish().unwrap();
        assert_holds(&file, 3 << 20, asked.name());
    }
}
