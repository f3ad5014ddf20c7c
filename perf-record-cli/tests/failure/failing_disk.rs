//! A disk that refuses writes which its file system has already taken.

use crate::support::*;
use std::fs::File;
use std::process::{Command, Stdio};
use testkit::{ChildGuard, Scratch, Tmpfs, require};

/// ext4 on a loop device, which promises far more room than the tmpfs below it has.
struct ThinDisk {
    point: Scratch,
    _below: Tmpfs,
}

impl ThinDisk {
    fn new() -> Option<Self> {
        let (point, below) = (Scratch::new(), Tmpfs::new(3 << 20));
        let image = below.join("image");
        File::create(&image).unwrap().set_len(1 << 30).unwrap();
        let succeeds =
            |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
        let ready = succeeds(
            Command::new("mkfs.ext4")
                .args(["-q", "-O^has_journal", "-N64"])
                .arg(&image),
        ) && succeeds(
            Command::new("mount")
                .arg("-oloop")
                .arg(&image)
                .arg(point.path()),
        );
        ready.then_some(Self {
            point,
            _below: below,
        })
    }
}

impl Drop for ThinDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount")
            .arg("-l")
            .arg(self.point.path())
            .status();
    }
}

#[test]
fn a_failure_to_write_back_ends_the_recording() {
    require!(Root, Tracefs, Mount, Cc);
    for flags in each_writer_with(&["", "--threads"]) {
        let Some(disk) = ThinDisk::new() else {
            return testkit::skip("ext4 on a loop device");
        };
        let (dir, path) = (Scratch::new(), disk.point.join("out"));
        let flags = format!("{BULKY} {flags} --checkpoint=20ms -o {}", path.display());
        let mut recorder = ChildGuard::spawn(numbering(&dir, &flags, FLOOD).stderr(Stdio::piped()));
        let mounted = File::open(&disk.point).unwrap();
        testkit::wait_until("the recorder to stop", || {
            // By itself, the kernel would write back only after half a minute.
            let _ = rustix::fs::syncfs(&mounted);
            recorder.try_wait().unwrap().is_some()
        });
        let message = only_line(&recorder.output());
        assert!(
            message.contains("No space left") || message.contains("Input/output"),
            "{flags}: {message}"
        );
        assert!(
            size(&path) < 512 << 20,
            "{flags}: it ran until the file system was full"
        );
    }
}
