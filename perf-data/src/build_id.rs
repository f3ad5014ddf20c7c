//! The hashes that tie a recording to exact builds.

use std::fmt;

use crate::record::Kind;
use crate::wire::{MAX_PATH_LEN, Put, cpu_mode, put_record};

const CAPACITY: usize = 20;
const MISC_HAS_LENGTH: u16 = 1 << 15;

/// A GNU build id. It displays in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BuildId {
    pub(crate) padded: [u8; CAPACITY],
    pub(crate) len: u8,
}

impl BuildId {
    /// The first 20 of these bytes, which is all that the format holds.
    pub fn new(bytes: &[u8]) -> Self {
        let len = bytes.len().min(CAPACITY);
        let mut padded = [0; CAPACITY];
        padded[..len].copy_from_slice(&bytes[..len]);
        let len = len as u8;
        Self { padded, len }
    }

    /// Whether a recording has this id as `recorded`. An older perf stores no length, and so pads
    /// a short id with zeros.
    pub fn is_recorded_as(self, recorded: Self) -> bool {
        let padding = recorded.as_bytes().strip_prefix(self.as_bytes());
        padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
    }

    /// The id without padding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.padded[..usize::from(self.len)]
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes()
            .iter()
            .try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// The build id of one mapped file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuildIdEntry {
    /// The id.
    pub id: BuildId,
    /// The file, `[kernel.kallsyms]` or `[vdso]`.
    pub path: Vec<u8>,
    /// Whether it is the kernel or a module.
    pub kernel: bool,
}

impl BuildIdEntry {
    /// The entry of a file in user space. Set `kernel` for any other.
    pub fn new(id: BuildId, path: impl Into<Vec<u8>>) -> Self {
        Self {
            id,
            path: path.into(),
            kernel: false,
        }
    }

    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        put_record(
            out,
            Kind(0),
            MISC_HAS_LENGTH | cpu_mode(self.kernel),
            |out| {
                out.put(&-1_i32);
                out.put(&self.id.padded);
                out.put(&[self.id.len, 0, 0, 0]);
                out.put_text(&self.path, MAX_PATH_LEN, 8);
            },
        );
    }
}
