//! The one guard that keeps a command's output away from its inputs.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::read::Error;

/// A device and an inode.
type Identity = (u64, u64);

/// The files that a command reads, known under any name. Pipes and devices do not count.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Each with the input that it is, or is a part of.
    files: HashMap<Identity, PathBuf>,
    /// The directory recordings, to which a new file would add a part.
    directories: HashMap<Identity, PathBuf>,
}

impl Inputs {
    /// Adds what `path` leads to, if that is a file or a directory recording.
    pub fn add(&mut self, path: impl AsRef<Path>) -> &mut Self {
        let path = path.as_ref();
        let mut members = vec![path.to_owned()];
        if let Some(directory) = identity_at(path).filter(|_| path.is_dir()) {
            if !path.join("data").is_file() {
                return self;
            }
            self.directories.insert(directory, path.into());
            let parts = fs::read_dir(path).into_iter().flatten().flatten();
            let parts = parts.filter(|part| is_named_as_part(&part.path()));
            members.extend(parts.map(|part| part.path()));
        }
        let members = members.iter().filter_map(|member| identity_at(member));
        self.files.extend(members.map(|file| (file, path.into())));
        self
    }

    /// Adds a file that was opened as `path`.
    pub fn add_open(&mut self, file: &File, path: &Path) {
        let found = file.metadata().ok().and_then(identity);
        self.files.extend(found.map(|file| (file, path.into())));
    }

    /// Fails if writing, replacing or deleting `output` would change an input.
    pub fn refuse(&self, output: &Path) -> Result<(), Error> {
        self.refuse_as(output, output)
    }

    /// The same for a new recording, which also moves an older one to `<output>.old`.
    pub fn refuse_recording(&self, output: &Path) -> Result<(), Error> {
        self.refuse(output)?;
        self.refuse_as(&backup_of(output), output)
    }

    /// Fails only if there is something at `output` whose move to `<output>.old` would destroy an input.
    pub fn refuse_backup(&self, output: &Path) -> Result<(), Error> {
        match output.symlink_metadata() {
            Ok(_) => self.refuse_as(&backup_of(output), output),
            Err(_) => Ok(()),
        }
    }

    fn refuse_as(&self, replaced: &Path, output: &Path) -> Result<(), Error> {
        let absolute = std::path::absolute(replaced).map_err(Error::opening(output))?;
        // Without a trailing slash, which would hide a file.
        let replaced: PathBuf = absolute.components().collect();
        let mut victims = Self::default();
        victims.add(&replaced);
        let lies_in_input = || {
            let folder = replaced.parent().filter(|_| is_named_as_part(&replaced))?;
            self.directories.get(&identity_at(folder)?)
        };
        let is_input = victims.files.keys().find_map(|file| self.files.get(file));
        match is_input.or_else(lies_in_input) {
            Some(input) => Err(Error::OutputIsInput {
                input: input.clone(),
                output: output.into(),
            }),
            None => Ok(()),
        }
    }
}

fn backup_of(output: &Path) -> PathBuf {
    output.components().as_path().with_added_extension("old")
}

fn is_named_as_part(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name == b"data" || name.starts_with(b"data.")
}

fn identity_at(path: &Path) -> Option<Identity> {
    identity(path.metadata().ok()?)
}

fn identity(found: Metadata) -> Option<Identity> {
    (found.is_file() || found.is_dir()).then(|| (found.dev(), found.ino()))
}
