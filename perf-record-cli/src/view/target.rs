//! Where a view goes, and in which format. It never goes over a recording.

use crate::flags::Usage;
use anyhow::{Context, bail};
use clap::ValueEnum;
use perf_data::read::{self, Inputs};
use perf_data::{Escaped, Resolved};
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, Stat, fstat, openat, renameat, statat, unlinkat,
};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

const BUFFER_LEN: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Table,
    Svg,
    Folded,
    Pprof,
    Json,
    Firefox,
    Tar,
}

const ENDINGS: [(&str, Format); 9] = [
    (".txt", Format::Table),
    (".svg", Format::Svg),
    (".folded", Format::Folded),
    (".collapsed", Format::Folded),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".json", Format::Json),
    (".json.gz", Format::Firefox),
    (".tar", Format::Tar),
];

pub(super) struct Target {
    /// `None` for standard output.
    path: Option<PathBuf>,
    pub(super) format: Format,
}

impl Target {
    /// For `--view[=OUT]`, beside a recording that will be at `recording`.
    pub(super) fn beside(recording: &Path, path: &Path) -> anyhow::Result<Self> {
        let target = Self::choose(Some(path), None)?;
        let [view, recording] = [path, recording].map(resolved);
        if target.path.is_some() && view.starts_with(recording) {
            bail!(Usage(
                "--view would write over the recording; give it another name than -o".into()
            ));
        }
        Ok(target)
    }

    /// Fails now if writing would fail later, as far as that can be told.
    pub(super) fn choose(path: Option<&Path>, format: Option<Format>) -> anyhow::Result<Self> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            if matches!(format, Some(Format::Pprof | Format::Firefox | Format::Tar))
                && io::stdout().is_terminal()
            {
                bail!(Usage(
                    "this format would garble the terminal; name a file with -o".into()
                ));
            }
            return Ok(Self {
                path: None,
                format: format.unwrap_or(Format::Table),
            });
        };
        let name = Escaped::path(path).to_string();
        refuse_recording(path)?;
        let by_ending = ENDINGS
            .into_iter()
            .find(|(ending, _)| name.to_lowercase().ends_with(ending));
        let Some(format) = format.or(by_ending.map(|(_, format)| format)) else {
            bail!(Usage(format!(
                "the name {name} does not say which format to write; end it in .svg, .folded, .pb.gz, .json, .json.gz, .tar or .txt"
            )));
        };
        let writable = match path.metadata() {
            Ok(found) if found.is_dir() => Err(io::Error::from(ErrorKind::IsADirectory)),
            Ok(_) => {
                rustix::fs::access(path, rustix::fs::Access::WRITE_OK).map_err(io::Error::from)
            }
            Err(_) => tempfile::tempfile_in(directory_of(&resolved(path))).map(drop),
        };
        writable.with_context(|| format!("cannot write {name}"))?;
        Resolved::new(path)?;
        Ok(Self {
            path: Some(path.into()),
            format,
        })
    }

    /// Fails if writing would change one of `inputs`.
    pub(super) fn spare(&self, inputs: &Inputs) -> Result<(), read::Error> {
        inputs.refuse(self.path.as_deref().unwrap_or(Path::new("/dev/stdout")))
    }

    /// The same, unless it is standard output, which a command may share.
    pub(super) fn spare_file(&self, inputs: &Inputs) -> Result<(), read::Error> {
        self.path.as_ref().map_or(Ok(()), |_| self.spare(inputs))
    }

    /// Of the terminal that it goes to, if it does.
    pub(super) fn width(&self) -> Option<usize> {
        let size = rustix::termios::tcgetwinsize(io::stdout())
            .ok()
            .filter(|_| self.path.is_none())?;
        Some(usize::from(size.ws_col)).filter(|&columns| columns > 0)
    }

    /// A reader that has seen enough, like `head`, is no failure.
    pub(super) fn write(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        self.write_to_file(|file| fill(&mut BufWriter::with_capacity(BUFFER_LEN, file)))
    }

    /// The same without a buffer.
    pub(super) fn write_to_file(
        &self,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let written = match &self.path {
            None => io::stdout()
                .as_fd()
                .try_clone_to_owned()
                .and_then(|stdout| fill(&stdout.into())),
            Some(path) => {
                refuse_recording(path)?;
                // An archive is as private as a recording.
                write_file(
                    path,
                    if self.format == Format::Tar {
                        0o600
                    } else {
                        0o666
                    },
                    fill,
                )
            }
        };
        let name = self
            .path
            .as_ref()
            .map_or("to standard output".into(), |path| {
                Escaped::path(path).to_string()
            });
        match written {
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.with_context(|| format!("cannot write {name}")),
        }
    }
}

/// An older file stays until the new one is whole, wherever its directory allows that.
fn write_file(
    path: &Path,
    new_mode: u32,
    fill: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let Resolved {
        folder,
        name,
        is_descriptor,
        ..
    } = Resolved::new(path).map_err(io::Error::other)?;
    if is_descriptor {
        return fill(&File::create(path)?);
    }
    let identity = |found: Stat| (found.st_dev, found.st_ino);
    let older = statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW).ok();
    let is_replaceable = older.is_none_or(|older| {
        FileType::from_raw_mode(older.st_mode).is_file()
            && Ok(identity(older)) != fstat(io::stdout()).map(identity)
    });
    let create = |name: &OsStr, flags| {
        let mode = Mode::from_raw_mode(older.map_or(new_mode, |older| older.st_mode & 0o777));
        let flags = flags | OFlags::WRONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        openat(&folder, name, flags, mode).map(File::from)
    };
    let draft = OsString::from(format!(
        ".perf-view-{:x}",
        RandomState::new().hash_one(&name)
    ));
    match is_replaceable.then(|| create(&draft, OFlags::EXCL)) {
        Some(Ok(file)) => fill(&file)
            .and_then(|()| Ok(renameat(&folder, &draft, &folder, &name)?))
            .inspect_err(|_| _ = unlinkat(&folder, &draft, AtFlags::empty())),
        Some(Err(cause)) if cause.kind() != ErrorKind::PermissionDenied => Err(cause.into()),
        _ => fill(&create(&name, OFlags::TRUNC)?),
    }
}

fn refuse_recording(path: &Path) -> Result<(), Usage> {
    let place = resolved(path);
    // Readers take every such file in a directory recording for a part of it.
    let is_named_as_part = place
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"data."));
    let problem = if may_be_recording(&place) || may_be_recording(&place.join("data")) {
        "is a recording, or cannot be read to tell"
    } else if is_named_as_part && may_be_recording(&directory_of(&place).join("data")) {
        "would be a part of the recording in that directory"
    } else {
        return Ok(());
    };
    Err(Usage(format!(
        "{} {problem}; write to another name",
        Escaped::path(path)
    )))
}

fn may_be_recording(path: &Path) -> bool {
    let mut magic = [0; 8];
    path.is_file()
        && match File::open(path).and_then(|mut file| file.read_exact(&mut magic)) {
            Ok(()) => [b"PERFILE2", b"2ELIFREP"].contains(&&magic),
            Err(cause) => cause.kind() != ErrorKind::UnexpectedEof,
        }
}

/// Without links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|cause| match (path.read_link(), path.file_name()) {
            (Ok(target), _) if cause.kind() == ErrorKind::NotFound => {
                resolved(&directory_of(path).join(target))
            }
            (_, Some(name)) => resolved(directory_of(path)).join(name),
            (_, None) => path.into(),
        })
}

fn directory_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
