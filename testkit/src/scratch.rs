//! Directories and file systems that clean up after themselves.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Printed, output};

/// A temporary directory, removed on drop.
#[derive(Debug)]
pub struct Scratch(TempDir);

impl Scratch {
    /// A directory for this user.
    pub fn new() -> Self {
        Self(TempDir::with_prefix("testkit-").expect("make a scratch directory"))
    }

    /// A directory in `/tmp` where any user can write, for runs [`as_nobody`](crate::as_nobody).
    pub fn public() -> Self {
        Self::public_in("/tmp").expect("make a scratch directory")
    }

    /// A directory in `parent` where any user can write.
    pub fn public_in(parent: impl AsRef<Path>) -> std::io::Result<Self> {
        let dir = TempDir::with_prefix_in("testkit-", parent)?;
        fs::set_permissions(&dir, Permissions::from_mode(0o1777))?;
        Ok(Self(dir))
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// A path inside it.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// Copies a program here, for users who cannot reach the build directory, and returns the copy.
    #[track_caller]
    pub fn install(&self, program: impl AsRef<Path>) -> PathBuf {
        let program = program.as_ref();
        let copy = self.join(program.file_name().expect("a program's path"));
        // Were we to write it, another thread's fork could hold it open, and exec would give ETXTBSY.
        Printed::from(output(
            Command::new("install").arg("-m755").arg(program).arg(&copy),
        ))
        .clean();
        copy
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl AsRef<Path> for Scratch {
    fn as_ref(&self) -> &Path {
        self.path()
    }
}

/// A small file system to fill up, unmounted on drop. Needs [`Need::Mount`](crate::Need::Mount).
#[derive(Debug)]
pub struct Tmpfs(Scratch);

impl Tmpfs {
    /// Mounts one that holds `bytes`, rounded up to whole pages.
    #[track_caller]
    pub fn new(bytes: u64) -> Self {
        assert!(bytes > 0, "to tmpfs, a size of 0 means no limit");
        let dir = Scratch::public();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={bytes}"), "testkit"]);
        Printed::from(output(mount.arg(dir.path()))).clean();
        Self(dir)
    }

    /// Its root.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// A path inside it.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        // Lazily, so that a file which a failed test still has open cannot keep it mounted.
        let _ = Command::new("umount").arg("-l").arg(self.path()).status();
    }
}

/// The names in a directory, hidden ones too, sorted.
#[track_caller]
pub fn names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = directory.as_ref().read_dir().unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}
