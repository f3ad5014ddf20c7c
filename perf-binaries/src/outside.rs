//! Opens files whose names others may have chosen: without blocking, and without being misled.
//!
//! Whoever owns a link on the way, or the recording that holds the path, has chosen the file. So it
//! is opened only if they could have read it themselves.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

pub(crate) use perf_procfs::text::as_path;
use rustix::fs::{Mode, OFlags, ResolveFlags, SeekFrom};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use rustix::thread::CapabilitySet;

/// The largest binary, debug file or jitdump.
pub(crate) const MOST_BYTES: u64 = 16 << 30;
/// A sparse file costs its maker nothing, and its reader much.
const MOST_BYTES_IN_HOLES: u64 = 32 << 20;
/// Of names looked up for one path, those in its links included.
const MOST_STEPS: usize = 4096;
/// procfs, sysfs, debugfs and tracefs, where reading a file can have effects.
const KERNEL_INTERFACES: [u32; 4] = [0x9fa0, 0x6265_6572, 0x6462_6720, 0x7472_6163];

/// Someone who may have chosen a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct User {
    uid: u32,
    gid: u32,
}

impl User {
    /// The owner of a file, who decides what it says.
    pub(crate) fn owning(file: &Metadata) -> Self {
        Self {
            uid: file.uid(),
            gid: file.gid(),
        }
    }

    fn running_us() -> Self {
        Self {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
        }
    }

    pub(crate) fn uid(self) -> u32 {
        self.uid
    }

    /// Whether it is root or our own user.
    pub(crate) fn is_ours_or_root(self) -> bool {
        self.uid == 0 || self.uid == geteuid().as_raw()
    }

    /// Of their groups only one is known, so this can err only towards no.
    fn may_use(self, file: &Metadata) -> bool {
        let needed = if file.is_dir() { 0o1 } else { 0o4 };
        let shift = if file.gid() == self.gid { 3 } else { 0 };
        file.uid() == self.uid || file.mode() >> shift & needed != 0
    }
}

/// Whether this process can open files that its own user cannot, as file capabilities allow.
fn outranks_its_user() -> bool {
    let overriding = CapabilitySet::DAC_OVERRIDE | CapabilitySet::DAC_READ_SEARCH;
    !geteuid().is_root()
        && rustix::thread::capabilities(None)
            .is_ok_and(|sets| sets.effective.intersects(overriding))
}

/// The way to a file, one name at a time.
pub(crate) struct Walk {
    /// The last thing that exists, opened only as a path.
    pub(crate) handle: File,
    /// Each directory on the way to it, and then it.
    passed: Vec<(OsString, Metadata)>,
    pub(crate) link_owners: Vec<User>,
    /// The names that lead on from it, if the first of them does not exist.
    pub(crate) missing: VecDeque<OsString>,
}

impl Walk {
    /// Follows `path` from `root`, which no link and no `..` leads out of.
    pub(crate) fn within(root: &Path, path: &Path) -> io::Result<Self> {
        let root = handle_of(root)?;
        let mut walk = Self {
            handle: root.try_clone()?,
            passed: Vec::new(),
            link_owners: Vec::new(),
            missing: names_in(path).collect(),
        };
        for _ in 0..MOST_STEPS {
            let Some(name) = walk.missing.pop_front() else {
                return Ok(walk);
            };
            if name == ".." {
                // From the root again, since the directory may have been moved out of it.
                walk.passed.pop();
                let way: Vec<_> = walk.passed.drain(..).map(|(name, _)| name).collect();
                walk.go_first_to(way.into_iter());
                walk.handle = root.try_clone()?;
                continue;
            }
            let next = match handle_in(&walk.handle, &name) {
                Err(Errno::NOENT) => {
                    walk.missing.push_front(name);
                    return Ok(walk);
                }
                next => next?,
            };
            let found = next.metadata()?;
            if !found.is_symlink() {
                walk.passed.push((name, found));
                walk.handle = next;
                continue;
            }
            walk.link_owners.push(User::owning(&found));
            let target = rustix::fs::readlinkat(&next, c"", Vec::new())?;
            let target = as_path(target.as_bytes());
            walk.go_first_to(names_in(target));
            if target.is_absolute() {
                walk.passed.clear();
                walk.handle = root.try_clone()?;
            }
        }
        Err(Errno::LOOP.into())
    }

    fn go_first_to(&mut self, names: impl DoubleEndedIterator<Item = OsString>) {
        names.rev().for_each(|name| self.missing.push_front(name));
    }
}

fn names_in(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    path.components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir))
        .map(|part| part.as_os_str().into())
}

/// Opens a regular file for reading. It never blocks, touches no device, and follows another user's
/// link only to what that user can read.
pub fn open_regular(path: impl AsRef<Path>) -> io::Result<File> {
    open_within(Path::new("/"), &std::path::absolute(path)?, &[])
}

/// The same for a path under `root`, which one of the `choosers` may have named.
pub(crate) fn open_within(root: &Path, path: &Path, choosers: &[User]) -> io::Result<File> {
    let is_ours_to_open =
        choosers.iter().all(|user| user.is_ours_or_root()) && !outranks_its_user();
    if let Some(handle) = is_ours_to_open.then(|| without_links(root, path)).flatten() {
        return reopen(&handle?, &root.join(PathBuf::from_iter(names_in(path))));
    }
    let walk = Walk::within(root, path)?;
    if !walk.missing.is_empty() {
        return Err(Errno::NOENT.into());
    }
    let others = walk.link_owners.iter().chain(choosers).copied();
    let others = others.filter(|user| !user.is_ours_or_root());
    let mut choosers = others.chain(outranks_its_user().then(User::running_us));
    if let Some(user) = choosers.find(|user| !walk.passed.iter().all(|(_, it)| user.may_use(it))) {
        let problem = format!("user {} points to it, but may not read it", user.uid);
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, problem));
    }
    let way: PathBuf = walk.passed.iter().map(|(name, _)| name).collect();
    reopen(&walk.handle, &root.join(way))
}

/// Where a [`Walk`] would lead, in one system call. `None` if there is a link on the way, or no such call.
pub(crate) fn without_links(root: &Path, path: &Path) -> Option<io::Result<File>> {
    let (flags, confined) = (
        OFlags::PATH | OFlags::CLOEXEC,
        ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT,
    );
    let opened = handle_of(root).and_then(|root| {
        Ok(rustix::fs::openat2(root, path, flags, Mode::empty(), confined)?.into())
    });
    let is_settled = opened
        .as_ref()
        .err()
        .is_none_or(|it| it.kind() == io::ErrorKind::NotFound);
    is_settled.then_some(opened)
}

/// Opens a regular file through any link: one of the kernel's, or one that our user has named.
pub(crate) fn open_following(path: &Path) -> io::Result<File> {
    reopen(&handle_of(path)?, path)
}

/// Opens `name` in `folder` if that is the one and only name of a regular file.
pub(crate) fn open_unlinked(folder: &File, name: &Path, path: &Path) -> io::Result<File> {
    let handle = handle_in(folder, name.as_os_str())?;
    let found = handle.metadata()?;
    if found.nlink() > 1 {
        return Err(io::Error::other("it is a hard link"));
    }
    if !User::running_us().may_use(&found) && outranks_its_user() {
        return Err(Errno::ACCESS.into());
    }
    reopen(&handle, path)
}

pub(crate) fn handle_of(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
}

pub(crate) fn handle_in(folder: &File, name: &OsStr) -> rustix::io::Result<File> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(folder, name, flags, Mode::empty()).map(File::from)
}

/// Opens for reading what `handle` stands for, which was found at `path`. What is no regular file
/// is not even opened, since that can block, or act on a device.
pub(crate) fn reopen(handle: &File, path: &Path) -> io::Result<File> {
    let found = handle.metadata()?;
    if !found.is_file() || file_system(handle).is_some_and(|it| KERNEL_INTERFACES.contains(&it)) {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Without NONBLOCK, opening would wait for the holder of a lease.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    match rustix::fs::open(descriptor_path(handle), flags, Mode::empty()) {
        // Without `/proc` there is only the name, which may lead elsewhere by now.
        Err(Errno::NOENT) => {
            let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
            match inode(&file) == inode(handle) {
                true => Ok(file),
                false => Err(io::Error::other(
                    "it was replaced while it was being opened",
                )),
            }
        }
        file => Ok(file?.into()),
    }
}

/// Fails if reading all of `file` would take more than `most_bytes`, or mostly give zeros.
pub(crate) fn check_size(file: &File, most_bytes: u64) -> io::Result<()> {
    let len = file.metadata()?.len();
    if len > most_bytes {
        let problem = format!("it is larger than {} GiB", most_bytes >> 30);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    let (mut at, mut in_holes) = (0, 0);
    while at < len && len > MOST_BYTES_IN_HOLES && in_holes <= MOST_BYTES_IN_HOLES {
        let hole = rustix::fs::seek(file, SeekFrom::Hole(at)).unwrap_or(len);
        at = rustix::fs::seek(file, SeekFrom::Data(hole)).unwrap_or(len);
        in_holes += at.saturating_sub(hole).max(1);
    }
    rustix::fs::seek(file, SeekFrom::Start(0))?;
    if in_holes > MOST_BYTES_IN_HOLES {
        let problem = "it is sparse, with over 32 MiB of holes";
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    Ok(())
}

/// A path that leads to an open file, whatever has become of its name.
pub(crate) fn descriptor_path(file: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

pub(crate) fn file_system(file: &File) -> Option<u32> {
    Some(rustix::fs::fstatfs(file).ok()?.f_type as u32)
}

/// With its device.
pub(crate) fn inode(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|found| (found.dev(), found.ino()))
}
