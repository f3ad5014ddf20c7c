//! From a mapping to the build that it held.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use perf_data::{Backing, BuildId, Feature, Features, FileId, Mapping, WallClock};

use crate::archive::Question;
use crate::build_list::inode_of;
use crate::memo::{Known, Memo, Version};
use crate::outside::{User, as_path};
use crate::{BuildList, Located, Locator, elf, mapped, sys};

/// What a mapping holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    /// The binary with this build id, or with this [made-up](crate::is_made_up) one.
    Binary(BuildId),
    /// A file of which nothing proves which build it was.
    Unproven,
    /// Code in no file.
    Generated,
}

/// For each path in a recording, the file that was mapped last, and when.
#[derive(Debug, Default)]
pub struct LastFiles(HashMap<Box<[u8]>, (u64, FileId)>);

impl LastFiles {
    /// Takes the recording's mappings, in any order.
    pub fn observe(&mut self, mapping: &Mapping<'_>, time: u64) {
        let last = self.0.entry(mapping.path.into()).or_default();
        if time >= last.0 {
            *last = (time, mapping.file);
        }
    }
}

/// What the file that holds a recording tells of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stored {
    /// Who may have written any path into it.
    pub owner: Option<User>,
    /// It stands in if the recording has no date of its own.
    pub clock: Option<WallClock>,
}

impl Stored {
    /// For the recording at `path`, whose latest sample has `last_time`. A stream has no path, and
    /// has ended by now.
    pub fn at(path: Option<&Path>, last_time: u64) -> Self {
        let parts = path
            .into_iter()
            .flat_map(Path::read_dir)
            .flatten()
            .flatten();
        let own = path.and_then(|path| path.metadata().ok());
        let all = parts.flat_map(|part| part.metadata()).chain(own.clone());
        let modified = all.flat_map(|found| found.modified()).max();
        let ended = modified.unwrap_or_else(SystemTime::now);
        Self {
            owner: own.as_ref().map(User::owning),
            clock: Some(WallClock::no_later_than(last_time, ended)),
        }
    }
}

/// What a recording says of its own binaries.
#[derive(Debug)]
pub(crate) struct Recorded {
    pub(crate) list: BuildList,
    last_files: LastFiles,
    is_of_this_kernel: bool,
}

/// Says which build each mapping of one recording held, while it is made or when it is read.
///
/// A file counts only if it has not changed since it was mapped. So one that `cp` has written over
/// is never taken for what ran.
#[derive(Debug)]
pub struct Identifier {
    pub(crate) locator: Arc<Locator>,
    /// `None` while the processes run.
    pub(crate) recorded: Option<Recorded>,
    pub(crate) clock: Option<WallClock>,
    memo: Mutex<Memo>,
    vdso: OnceLock<Option<BuildId>>,
}

impl Identifier {
    /// For processes that run now. Each binary that it identifies goes to `locator`'s queue.
    pub fn live(locator: Arc<Locator>, clock: Option<WallClock>) -> Self {
        Self {
            locator,
            recorded: None,
            clock,
            memo: Mutex::default(),
            vdso: OnceLock::new(),
        }
    }

    /// For a recording with these features.
    pub fn recorded(
        locator: Arc<Locator>,
        features: &Features,
        last_files: LastFiles,
        stored: Stored,
    ) -> Self {
        if let Some(owner) = stored.owner.filter(|it| !locator.choosers().contains(it)) {
            locator.choosers().push(owner);
        }
        let uname = rustix::system::uname();
        let says = |feature, text: &[u8]| features.text_of(feature) == Some(text);
        let recorded = Recorded {
            list: BuildList::of(features.build_id_entries()),
            last_files,
            is_of_this_kernel: says(Feature::OSRELEASE, uname.release().to_bytes())
                && says(Feature::ARCH, uname.machine().to_bytes()),
        };
        Self {
            recorded: Some(recorded),
            ..Self::live(locator, features.wall_clock().or(stored.clock))
        }
    }

    /// Whether the recording names the running kernel's release and architecture.
    pub fn is_of_this_kernel(&self) -> bool {
        self.recorded.as_ref().is_none_or(|it| it.is_of_this_kernel)
    }

    /// Whether it is for processes that run now.
    pub fn is_live(&self) -> bool {
        self.recorded.is_none()
    }

    /// Where it finds files.
    pub fn locator(&self) -> &Locator {
        &self.locator
    }

    /// The files of a build that [`identify`](Self::identify) gave for `mapping`.
    pub fn locate(&self, id: BuildId, mapping: &Mapping<'_>) -> Located {
        match self.recorded {
            Some(_) => self.locator.locate(id, mapping.path),
            None => self.locator.locate_mapped(id, mapping),
        }
    }

    /// What `mapping` holds, which was made at `time`: 0 for one that is older than the recording,
    /// and `None` if records have no times.
    pub fn identify(&self, mapping: &Mapping<'_>, time: Option<u64>) -> Identity {
        let (id, otherwise) = match mapping.backing() {
            Backing::Anonymous | Backing::Nothing => return Identity::Generated,
            Backing::Vdso => (self.vdso(mapping), Identity::Unproven),
            Backing::File => (self.binary(mapping, time), Identity::Unproven),
            Backing::MemoryFile => (self.binary(mapping, time), Identity::Generated),
        };
        id.map_or(otherwise, Identity::Binary)
    }

    /// Keeps in mind what it knows of a mapping's file. One that is gone is known only for as long as
    /// it is asked about.
    pub fn remember(&self, mapping: &Mapping<'_>) {
        self.memo().get(&(mapping.file, mapping.path.to_vec()));
    }

    fn vdso(&self, mapping: &Mapping<'_>) -> Option<BuildId> {
        // A 32-bit process has another vdso than ours, and than the one that a recording lists.
        if (mapping.start >> 32 != 0) != cfg!(target_pointer_width = "64") {
            return None;
        }
        *self.vdso.get_or_init(|| {
            let listed = self
                .recorded
                .as_ref()
                .and_then(|it| it.list.latest(mapping.path));
            listed.or_else(|| {
                let is_ours = self.is_of_this_kernel() && self.locator.root == Path::new("/");
                let image = sys::vdso().filter(|_| is_ours)?;
                let id = elf::of_image(image)?;
                self.locator
                    .queue
                    .iter()
                    .for_each(|it| it.keep_vdso(id, image));
                Some(id)
            })
        })
    }

    fn binary(&self, mapping: &Mapping<'_>, time: Option<u64>) -> Option<BuildId> {
        let Some(recorded) = &self.recorded else {
            let on_disk = self.on_disk(mapping, time);
            return match mapping.file {
                FileId::BuildId(id) => Some(id),
                _ => on_disk,
            };
        };
        let given = || self.locator.given_for(as_path(mapping.path));
        match recorded.says_of(mapping, time) {
            Some(Some(id)) if !elf::is_made_up(id) => Some(id),
            Some(listed) => given().or(listed),
            None => given().or_else(|| self.unlisted(mapping, time)),
        }
    }

    /// A file's dates and its inode prove nothing on another machine, so an archive has what they proved here.
    fn unlisted(&self, mapping: &Mapping<'_>, time: Option<u64>) -> Option<BuildId> {
        let archives = &self.locator.archives;
        let question = || {
            Question::new(
                "id",
                &[
                    mapping.path,
                    &inode_of(mapping.file).to_le_bytes(),
                    &time.unwrap_or(0).to_le_bytes(),
                ],
            )
        };
        if !archives.read.is_empty() {
            let mut id = Vec::new();
            archives
                .answer(question())?
                .take(64)
                .read_to_end(&mut id)
                .ok()?;
            return Some(BuildId::new(&id));
        }
        let id = self.on_disk(mapping, time)?;
        if archives.written.is_some() {
            archives.keep_bytes(question(), Path::new("build-id"), id.as_bytes());
        }
        Some(id)
    }

    /// The id of the mapped file, if it is still as it was at `time`.
    fn on_disk(&self, mapping: &Mapping<'_>, time: Option<u64>) -> Option<BuildId> {
        let is_live = self.is_live();
        let key = (mapping.file, mapping.path.to_vec());
        let known = self.memo().get(&key).to_vec();
        let is_old = time == Some(0);
        let at = match time.filter(|_| !is_old) {
            Some(time) => time,
            None if is_live => u64::MAX,
            None => self.clock.map_or(u64::MAX, WallClock::reference),
        };
        let latest_by_then = known.iter().rfind(|known| known.first <= at);
        match latest_by_then {
            Some(known) if at <= known.last || is_old => return known.id,
            None if !is_live && !known.is_empty() => return None,
            _ => {}
        }
        let mut now = match self.look_at(mapping, known.last()) {
            Some(now) => now,
            // A miss is not remembered: the next process to map the file may live long enough.
            None if is_live => return latest_by_then?.id,
            None => Known {
                id: None,
                version: None,
                first: 0,
                last: 0,
            },
        };
        // A program cannot be written to while it runs, whatever the dates say.
        let is_running = || {
            let link = mapped::map_files_link(&self.locator.root, mapping);
            link.symlink_metadata().is_ok()
        };
        if at < now.first && is_live && is_running() {
            now.first = at;
        }
        now.last = match (is_live, at) {
            (false, _) => u64::MAX,
            (true, u64::MAX) => now.last,
            (true, _) => now.last.max(at),
        };
        self.memo().insert(key, now);
        now.id.filter(|_| now.first <= at)
    }

    /// What the file is now. `before` saves reading it again.
    fn look_at(&self, mapping: &Mapping<'_>, before: Option<&Known>) -> Option<Known> {
        let (root, path) = (&self.locator.root, as_path(mapping.path));
        let is_as = |before: &&Known, found: &Metadata| before.version == Some(Version::of(found));
        let quick_look = || {
            let inside = path.strip_prefix("/").ok()?;
            mapped::roots(root, Some(mapping.pid)).find_map(|it| it.join(inside).metadata().ok())
        };
        if let Some(same) = before.filter(|it| quick_look().is_some_and(|now| is_as(it, &now))) {
            return Some(*same);
        }
        let file: File = match &self.recorded {
            None => mapped::open_mapped(root, mapping)?,
            Some(_) => (self.locator.open_here(path).ok())
                .filter(|file| mapped::fits(file, mapping.file))?,
        };
        let (id, found) = (elf::identity(&file), file.metadata().ok()?);
        let version = Version::of(&found);
        // As after a chmod or a new link.
        if let Some(same) =
            before.filter(|it| it.id == id && it.version.is_some_and(|it| it.looks_like(version)))
        {
            return Some(Known {
                version: Some(version),
                ..*same
            });
        }
        if let Some(id) = id {
            self.locator.keep(id, path, file, Some(mapping.pid));
        }
        Some(Known {
            id,
            version: Some(version),
            first: self.clock.map_or(0, |clock| clock.time_at(changed(&found))),
            last: 0,
        })
    }

    fn memo(&self) -> MutexGuard<'_, Memo> {
        self.memo.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Recorded {
    /// A mapping's id, or that it could not be identified, if the recording says either.
    fn says_of(&self, mapping: &Mapping<'_>, time: Option<u64>) -> Option<Option<BuildId>> {
        let Mapping { path, file, .. } = *mapping;
        if let FileId::BuildId(id) = file {
            return Some(Some(id));
        }
        if self.list.has_dates_for(path) {
            return self.list.dated(path, file, time.unwrap_or(0));
        }
        // The one id is that of the last file to have the path.
        let last = self.last_files.0.get(path);
        let was_replaced = last.is_some_and(|&(_, last)| are_different(last, file));
        self.list.latest(path).filter(|_| !was_replaced).map(Some)
    }
}

/// Records made from `/proc` have no generation, and can name another device than the kernel's do.
fn are_different(one: FileId, other: FileId) -> bool {
    let numbers = |file| match file {
        FileId::Inode {
            inode, generation, ..
        } => [inode, generation],
        _ => [0, 0],
    };
    std::iter::zip(numbers(one), numbers(other)).any(|(a, b)| a != b && a != 0 && b != 0)
}

/// Unlike its date of modification, this one cannot be set back, as `cp -p` does.
fn changed(file: &Metadata) -> SystemTime {
    let since = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH
        .checked_add(since)
        .unwrap_or(SystemTime::UNIX_EPOCH)
}
