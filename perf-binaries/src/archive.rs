//! Recordings with the files that name them, in one tar file.
//!
//! Each of those files is stored under a hash of the question that found it. So a reader who asks the same gets the
//! same on any machine, and nothing is ever made or looked up by a path that the archive holds.

use crate::outside::{self, User};
use rustix::fs::MemfdFlags;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

const MOST_ENTRIES: usize = 1 << 20;

/// What a file answers.
#[derive(Clone, Copy)]
pub(crate) struct Question(u128);

impl Question {
    pub(crate) fn new(kind: &str, about: &[&[u8]]) -> Self {
        Self(twox_hash::XxHash3_128::oneshot(
            &[kind.as_bytes(), &about.join(&0)].join(&0),
        ))
    }
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    offset: u64,
    len: u64,
    modified: u64,
}

/// One that is read. It is untrusted.
#[derive(Debug)]
pub struct Archive {
    file: File,
    owner: User,
    answers: BTreeMap<u128, Entry>,
    /// By recording, and then by part: none for a file, and for a directory 0 for `data` and N + 1 for `data.N`.
    recordings: BTreeMap<u32, BTreeMap<Option<u32>, Entry>>,
}

impl Archive {
    /// `None` if `path` is no tar file.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let mut magic = [0; 5];
        let is_tar =
            |file: &File| file.read_exact_at(&mut magic, 257).is_ok() && magic == *b"ustar";
        let Some(file) = outside::open_following(path).ok().filter(is_tar) else {
            return Ok(None);
        };
        let found = file.metadata()?;
        let (mut answers, mut recordings) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for entry in tar::Archive::new(&file)
            .entries_with_seek()?
            .raw(true)
            .take(MOST_ENTRIES)
        {
            let entry = entry?;
            let place = Entry {
                offset: entry.raw_file_position(),
                len: entry.size(),
                modified: entry.header().mtime()?,
            };
            if place.offset.saturating_add(place.len) > found.len() {
                return Err(io::Error::other("it is cut short"));
            }
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let hash = name
                .strip_prefix("files/")
                .and_then(|rest| u128::from_str_radix(rest.get(..32)?, 16).ok());
            answers.extend(hash.map(|hash| (hash, place)));
            if let Some((recording, part)) = parse_recording(&name) {
                recordings.entry(recording).or_default().insert(part, place);
            }
        }
        if recordings.is_empty() {
            return Err(io::Error::other("it holds no recording"));
        }
        Ok(Some(Self {
            owner: User::owning(&found),
            file,
            answers,
            recordings,
        }))
    }

    /// For each recording, its parts: each with its name if it is in a directory.
    pub fn recordings(
        &self,
    ) -> impl Iterator<Item = impl Iterator<Item = (Option<String>, io::Result<File>)>> {
        let name = |part: u32| {
            part.checked_sub(1)
                .map_or("data".into(), |number| format!("data.{number}"))
        };
        (self.recordings.values()).map(move |parts| {
            parts
                .iter()
                .map(move |(part, &entry)| (part.map(name), self.extract(entry)))
        })
    }

    /// Into a file without a name.
    fn extract(&self, entry: Entry) -> io::Result<File> {
        let (mut copy, mut own) = (
            tempfile::tempfile()?,
            outside::reopen(&self.file, Path::new(""))?,
        );
        own.seek(SeekFrom::Start(entry.offset))?;
        io::copy(&mut own.take(entry.len), &mut copy)?;
        copy.set_modified(
            SystemTime::UNIX_EPOCH + Duration::from_secs(entry.modified.min(u32::MAX.into())),
        )?;
        copy.rewind().map(|()| copy)
    }
}

/// `recordings/1.data`, or `recordings/1.data/data.0`
fn parse_recording(name: &str) -> Option<(u32, Option<u32>)> {
    let (number, part) = name.strip_prefix("recordings/")?.split_once(".data")?;
    let part = match part {
        "" => None,
        "/data" => Some(0),
        _ => Some(
            part.strip_prefix("/data.")?
                .parse::<u32>()
                .ok()?
                .checked_add(1)?,
        ),
    };
    Some((number.parse().ok()?, part))
}

struct Packing {
    tar: tar::Builder<BufWriter<File>>,
    answered: HashSet<u128>,
    failure: Option<io::Error>,
}

/// One that is written. Give it to a [`Locator`](crate::Locator), and it gets each file that is found.
pub struct Packer(Mutex<Packing>);

impl std::fmt::Debug for Packer {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Packer")
    }
}

impl Packer {
    /// It writes to `out`.
    pub fn new(out: File) -> Self {
        Self(
            Packing {
                tar: tar::Builder::new(BufWriter::new(out)),
                answered: HashSet::new(),
                failure: None,
            }
            .into(),
        )
    }

    /// Adds the recording with this number, or its part of this name.
    pub fn add_recording(&self, number: usize, part: Option<&str>, file: &File) {
        self.add(
            None,
            format!(
                "recordings/{number}.data{}",
                part.map(|name| format!("/{name}")).unwrap_or_default()
            ),
            file,
        );
    }

    /// Ends the file, or tells the first thing that went wrong.
    pub fn finish(&self) -> io::Result<()> {
        let packing = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        packing.failure.take().map_or(Ok(()), Err)?;
        packing.tar.finish()?;
        io::Write::flush(packing.tar.get_mut())
    }

    fn add(&self, hash: Option<u128>, name: String, file: &File) {
        let Packing {
            tar,
            answered,
            failure,
        } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut append = || {
            // With a position of its own.
            let (found, own, mut header) = (
                file.metadata()?,
                outside::reopen(file, Path::new(""))?,
                tar::Header::new_gnu(),
            );
            header.set_size(found.len());
            header.set_mode(0o600);
            header.set_mtime(found.mtime().max(0) as u64);
            tar.append_data(
                &mut header,
                &name,
                own.chain(io::repeat(0)).take(found.len()),
            )
        };
        if failure.is_none() && hash.is_none_or(|hash| answered.insert(hash)) {
            *failure = append().err();
        }
    }
}

/// What a [`Locator`](crate::Locator) has to do with archives.
#[derive(Clone, Debug, Default)]
pub struct Archives {
    /// They are asked before any other place.
    pub read: Vec<Arc<Archive>>,
    /// It gets what is found.
    pub written: Option<Arc<Packer>>,
}

impl Archives {
    pub(crate) fn owners(&self) -> impl Iterator<Item = User> {
        self.read.iter().map(|archive| archive.owner)
    }

    pub(crate) fn answer(&self, Question(hash): Question) -> Option<File> {
        self.read
            .iter()
            .find_map(|archive| archive.extract(*archive.answers.get(&hash)?).ok())
    }

    /// `path` only helps people who list the archive.
    pub(crate) fn keep(&self, Question(hash): Question, path: &Path, file: &File) {
        let name = path
            .file_name()
            .unwrap_or_default()
            .as_encoded_bytes()
            .iter();
        let name = String::from_iter(
            name.filter(|byte| byte.is_ascii_graphic())
                .take(56)
                .map(|&byte| char::from(byte)),
        );
        self.written
            .iter()
            .for_each(|packer| packer.add(Some(hash), format!("files/{hash:032x}-{name}"), file));
    }

    /// The same for what is in no file.
    pub(crate) fn keep_bytes(&self, question: Question, path: &Path, bytes: &[u8]) {
        let file = self
            .written
            .as_ref()
            .and_then(|_| rustix::fs::memfd_create("archived", MemfdFlags::CLOEXEC).ok());
        if let Some(file) = file
            .map(File::from)
            .filter(|file| file.write_all_at(bytes, 0).is_ok())
        {
            self.keep(question, path, &file);
        }
    }

    /// The archives' answer, or else that of `look`.
    pub(crate) fn or_else<E>(
        &self,
        question: Question,
        path: &Path,
        look: impl FnOnce() -> Result<File, E>,
    ) -> Result<File, E> {
        self.answer(question)
            .map_or_else(look, Ok)
            .inspect(|file| self.keep(question, path, file))
    }
}
