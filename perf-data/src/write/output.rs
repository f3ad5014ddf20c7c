//! Choosing where and how recordings are stored.

use std::path::PathBuf;

use super::place::{Place, Settings};
use super::{DirectoryWriter, Error, FileWriter, Format};

/// Builds the writer for a path.
///
/// Files get mode 0600 and directories 0700. An empty file or directory at the path is used in
/// place and keeps its owner. A character device such as `/dev/null` is only written to.
/// A symbolic link of ours or root's is followed to such a target or to a missing one; a link to
/// an older recording moves to `.old` itself. Anyone else's link is refused.
#[derive(Clone, Debug)]
#[must_use]
pub struct Output {
    settings: Settings,
}

impl Output {
    /// An output at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let settings = Settings {
            path: path.into(),
            fsync: false,
            timestamped: false,
            keep_newest: None,
        };
        Self { settings }
    }

    /// Orders the writes against power loss.
    pub fn fsync(mut self, fsync: bool) -> Self {
        self.settings.fsync = fsync;
        self
    }

    /// Renames each finished recording to `<name>.YYYYMMDDhhmmssCC`, in local time and hundredths.
    /// The names always increase and never replace anything, running ahead of the clock if need be.
    pub fn timestamped(mut self, timestamped: bool) -> Self {
        self.settings.timestamped = timestamped;
        self
    }

    /// Deletes this writer's oldest timestamped recordings beyond `count`, which is at least 1.
    pub fn keep_newest(mut self, count: usize) -> Self {
        self.settings.keep_newest = Some(count.max(1));
        self
    }

    /// A writer of single files. It changes nothing yet, but refuses a path that cannot work.
    pub fn file(self) -> Result<FileWriter, Error> {
        Place::new(self.settings, Format::File).map(FileWriter::new)
    }

    /// A writer of directories. It changes nothing yet, but refuses a path that cannot work.
    pub fn directory(self) -> Result<DirectoryWriter, Error> {
        Place::new(self.settings, Format::Directory).map(DirectoryWriter::new)
    }
}
