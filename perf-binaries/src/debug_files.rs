//! Where a binary's separate debug file is, which is where gdb looks, and how it is recognised.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use perf_data::BuildId;

use crate::outside::{self, MOST_BYTES, User, as_path};
use crate::{elf, mapped};

const GLOBAL_DIRECTORY: &str = "/usr/lib/debug";

/// What shows that a file belongs to a binary.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Proof {
    pub(crate) id: BuildId,
    /// From the binary's `.gnu_debuglink`, for a debug file that has no build id.
    pub(crate) checksum: Option<u32>,
}

impl Proof {
    /// Reads little more than headers.
    pub(crate) fn may_hold_for(self, file: &File) -> bool {
        let is_unmarked = || elf::is_elf(file) && elf::build_id(file).is_none();
        elf::has_id(file, self.id)
            || self.checksum.is_some()
                && is_unmarked()
                && outside::check_size(file, MOST_BYTES).is_ok()
    }

    /// May read all of the file.
    pub(crate) fn holds_for(self, file: &File) -> bool {
        elf::has_id(file, self.id)
            || self.may_hold_for(file) && checksum_of(file).ok() == self.checksum
    }
}

/// The places that can hold the debug file of one binary.
pub(crate) struct Search {
    pub(crate) proof: Proof,
    pub(crate) paths: Vec<PathBuf>,
}

impl Search {
    /// For the binary at `path`. Without its `image`, only the id leads anywhere.
    pub(crate) fn new(id: BuildId, path: &Path, image: Option<&File>) -> Self {
        let global = Path::new(GLOBAL_DIRECTORY);
        let mut paths = vec![global.join(link_of(id)).with_extension("debug")];
        let link = image.and_then(elf::debug_link);
        let link = link.filter(|(name, _)| !name.contains(&b'/'));
        if let Some(((name, _), folder)) = link.as_ref().zip(path.parent()) {
            let mirrored = global.join(folder.strip_prefix("/").unwrap_or(folder));
            let folders = [folder.into(), folder.join(".debug"), mirrored];
            paths.extend(folders.map(|folder| folder.join(as_path(name))));
        }
        let checksum = link.map(|(_, checksum)| checksum);
        Self {
            proof: Proof { id, checksum },
            paths,
        }
    }

    /// The files for which the proof may hold, as the process `pid` sees them or as we do.
    pub(crate) fn candidates<'a>(
        &'a self,
        root: &'a Path,
        pid: Option<u32>,
        choosers: Vec<User>,
    ) -> impl Iterator<Item = (&'a Path, File)> {
        self.paths.iter().filter_map(move |path| {
            let mut files = mapped::roots(root, pid)
                .flat_map(|root| outside::open_within(&root, path, &choosers));
            Some((&**path, files.find(|file| self.proof.may_hold_for(file))?))
        })
    }
}

/// Relative to a folder of debug files, or to the cache.
pub(crate) fn link_of(id: BuildId) -> PathBuf {
    let mut digits = id.to_string();
    digits.insert(digits.len().min(2), '/');
    Path::new(".build-id").join(digits)
}

fn checksum_of(mut file: &File) -> io::Result<u32> {
    let (mut crc, mut buffer) = (crc32fast::Hasher::new(), Vec::new());
    file.rewind()?;
    while file.take(1 << 16).read_to_end(&mut buffer)? > 0 {
        crc.update(&buffer);
        buffer.clear();
    }
    Ok(crc.finalize())
}
