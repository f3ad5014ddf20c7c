//! From a build's id to its files.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use perf_data::read::Inputs;
use perf_data::{BuildId, Escaped, Mapping};

use crate::archive::{Archives, Question};
use crate::cache::{BINARY_LEAF, DEBUG_LEAF, Job, KALLSYMS_LEAF, Original, VDSO_LEAF};
use crate::debug_files::Search;
use crate::outside::{self, User, as_path};
use crate::{Cache, CacheQueue, elf, mapped, sys};

/// A binary or a debug file.
#[derive(Debug)]
pub enum Elf {
    /// One on disk, or in a memfd.
    File(File),
    /// The running kernel's vdso.
    Vdso(&'static [u8]),
}

/// All the files of one build that could be found.
#[derive(Debug, Default)]
pub struct Located {
    /// The one with the code. Of several, it is the one that names most.
    pub image: Option<Elf>,
    /// Its separate debug files, and its other copies.
    pub others: Vec<File>,
}

/// A file that was given for its symbols, and cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot take symbols from {}: {cause}", Escaped::path(path))]
pub struct BadFile {
    path: PathBuf,
    cause: io::Error,
}

#[derive(Debug)]
struct Given {
    path: PathBuf,
    id: BuildId,
    is_used: AtomicBool,
}

/// Finds the files of a build. Every file that it gives has been checked to be of that build.
///
/// It looks among the files that were [given](Self::with_file), in the cache, at the recorded path,
/// in the system's folders of debug files, and in debuginfod's cache.
#[derive(Debug)]
#[must_use]
pub struct Locator {
    pub(crate) root: PathBuf,
    given: Vec<Given>,
    caches: Vec<Cache>,
    debuginfod: Option<PathBuf>,
    pub(crate) archives: Archives,
    pub(crate) queue: Option<CacheQueue>,
    /// The owners of the recordings, who may have written any path into them.
    choosers: Mutex<Vec<User>>,
    /// `None` beside a recorder, where it would grow without end.
    opened: Option<Mutex<Inputs>>,
}

impl Locator {
    /// For reading recordings. If `cache` is another user's, our own is searched before it.
    pub fn new(cache: Option<PathBuf>) -> Self {
        let caches = cache.map(Cache::at).into_iter();
        let mut caches: Vec<_> = caches
            .flat_map(|it| [it.clone().or_our_own(), it])
            .collect();
        caches.dedup();
        Self {
            caches,
            debuginfod: crate::debuginfod::cache(),
            opened: Some(Mutex::default()),
            ..Self::keeping(None)
        }
    }

    /// For a recorder, whose binaries `queue` gets into the cache.
    pub fn keeping(queue: Option<CacheQueue>) -> Self {
        Self {
            root: "/".into(),
            given: Vec::new(),
            debuginfod: None,
            archives: Archives::default(),
            caches: queue.iter().map(|queue| queue.cache.clone()).collect(),
            queue,
            choosers: Mutex::default(),
            opened: None,
        }
    }

    /// Looks for `/proc` and for recorded paths under `root`.
    pub fn under(self, root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        Self { root, ..self }
    }

    /// Has it look in archives first, or fill one. Whoever owns one may have written any path into its recordings.
    pub fn with_archives(self, archives: Archives) -> Self {
        self.choosers().extend(archives.owners());
        Self { archives, ..self }
    }

    /// Adds a binary or a debug file. It stands for the binary with its build id, or else for one
    /// of the same file name that has none.
    pub fn with_file(mut self, path: impl Into<PathBuf>) -> Result<Self, BadFile> {
        let path = path.into();
        let identified = outside::open_following(&path).and_then(|file| {
            self.note(&file, &path);
            elf::identity(&file).ok_or_else(|| io::Error::other("it is no ELF file"))
        });
        match identified {
            Ok(id) => self.given.push(Given {
                path,
                id,
                is_used: false.into(),
            }),
            Err(cause) => return Err(BadFile { path, cause }),
        }
        Ok(self)
    }

    /// The given files that no look-up has needed.
    pub fn unused(&self) -> impl Iterator<Item = &Path> {
        let unused = self.given.iter().filter(|it| !it.is_used.load(Relaxed));
        unused.map(|given| &*given.path)
    }

    /// The files that it has given out, so that no output replaces them.
    pub fn inputs(&self) -> Inputs {
        let inputs = |opened: &Mutex<Inputs>| {
            opened
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone()
        };
        self.opened.as_ref().map(inputs).unwrap_or_default()
    }

    /// The files of the build `id`, which was at `path`.
    pub fn locate(&self, id: BuildId, path: &[u8]) -> Located {
        let located = self.search(id, path, None);
        match &located.image {
            Some(Elf::File(file)) => {
                self.archives
                    .keep(of_build(id, Part::Binary), as_path(path), file)
            }
            Some(Elf::Vdso(image)) => {
                self.archives
                    .keep_bytes(of_build(id, Part::Binary), as_path(path), image)
            }
            None => {}
        }
        // Any other is a copy that names less.
        if let Some(debug_file) = located
            .others
            .last()
            .filter(|it| located.image.is_none() || !elf::contents(it).code)
        {
            self.archives.keep(
                of_build(id, Part::DebugFile),
                &as_path(path).with_added_extension("debug"),
                debug_file,
            );
        }
        located
    }

    /// The file into which dwz has moved what several debug files have in common, as one names it.
    pub fn shared_debug_file(&self, id: BuildId, path: &[u8]) -> Option<File> {
        let Located { image, others } = self.locate(id, path);
        match image {
            Some(Elf::File(file)) => Some(file),
            _ => others.into_iter().next(),
        }
    }

    /// What `name` can mean in the debug information of the build `id` at `path`. A relative one starts
    /// where the debug file was, even if that is read from the cache now.
    pub fn named_by_debug_file(
        &self,
        id: BuildId,
        path: &[u8],
        name: &Path,
    ) -> impl Iterator<Item = File> {
        let image = match self.locate(id, path).image {
            Some(Elf::File(file)) => Some(file),
            _ => None,
        };
        let given = self
            .given
            .iter()
            .filter(|it| it.id == id)
            .map(|it| it.path.clone());
        let places = Search::new(id, as_path(path), image.as_ref()).paths;
        let places = Vec::from_iter(given.chain([as_path(path).into()]).chain(places));
        places.into_iter().filter_map(move |place| {
            let place = place.canonicalize().unwrap_or(place);
            let question = Question::new(
                "named",
                &[id.as_bytes(), name.as_os_str().as_encoded_bytes()],
            );
            self.archives
                .or_else(question, name, || {
                    self.open_here(&place.parent().unwrap_or(&place).join(name))
                })
                .ok()
        })
    }

    /// The files of the build `id` while `mapping`'s process may still run, perhaps in a container.
    pub(crate) fn locate_mapped(&self, id: BuildId, mapping: &Mapping<'_>) -> Located {
        self.search(id, mapping.path, Some(mapping))
    }

    /// The cache's copy of `/proc/kallsyms` for the kernel `id`.
    pub fn kernel_symbols(&self, id: BuildId) -> Option<File> {
        self.archives
            .answer(of_build(id, Part::KernelSymbols))
            .or_else(|| self.cached(id, KALLSYMS_LEAF).next())
    }

    /// Says that `list` has named the kernel `id`, wherever it is from.
    pub fn note_kernel_symbols(&self, id: BuildId, list: &[u8]) {
        self.archives.keep_bytes(
            of_build(id, Part::KernelSymbols),
            Path::new(KALLSYMS_LEAF),
            list,
        );
    }

    /// Has the binary at `path` kept in the cache, unless it lacks the `expected` id. Returns its id.
    pub fn keep_file(&self, path: &Path, expected: Option<BuildId>) -> io::Result<BuildId> {
        let file = self.open_here(path)?;
        let id = elf::build_id(&file).ok_or_else(|| io::Error::other("it has no build id"))?;
        if let Some(expected) = expected.filter(|&expected| expected != id) {
            let problem = format!("its build id is {id}, not {expected}");
            return Err(io::Error::other(problem));
        }
        self.keep(id, path, file, None);
        Ok(id)
    }

    fn search(&self, id: BuildId, path: &[u8], live: Option<&Mapping<'_>>) -> Located {
        let path = as_path(path);
        let is_it = |found: BuildId| found.is_recorded_as(id);
        let given = self.given.iter().filter(|given| is_it(given.id));
        let given = given.inspect(|given| given.is_used.store(true, Relaxed));
        let mut files: Vec<_> = given
            .flat_map(|it| outside::open_following(&it.path))
            .collect();
        files.extend(self.archives.answer(of_build(id, Part::Binary)));
        // The mapped file is in memory already, and the queue lets go of one only once the cache has it.
        files.extend(live.and_then(|mapping| mapped::open_mapped(&self.root, mapping)));
        files.extend(self.queue.as_ref().and_then(|queue| queue.open_held(id)));
        files.extend(
            [BINARY_LEAF, VDSO_LEAF, ""]
                .iter()
                .flat_map(|leaf| self.cached(id, leaf)),
        );
        files.extend(live.is_none().then(|| self.open_here(path).ok()).flatten());
        files.extend(self.downloaded(id, "executable"));
        files.retain(|file| elf::has_id(file, id));

        let ranked = files.iter().map(elf::contents).enumerate().rev();
        let best = ranked
            .filter(|(_, has)| has.code)
            .max_by_key(|&(_, has)| has);
        let image = best.map(|(index, _)| files.remove(index));
        let search = Search::new(id, path, image.as_ref());
        let beside = search.candidates(
            &self.root,
            live.map(|mapping| mapping.pid),
            self.choosers().clone(),
        );
        let beside = beside.inspect(|(path, file)| self.note(file, path));
        let mut debug_files = (self
            .archives
            .answer(of_build(id, Part::DebugFile))
            .into_iter())
        .chain(self.cached(id, DEBUG_LEAF))
        .chain(beside.map(|(_, file)| file))
        .chain(self.downloaded(id, "debuginfo"));
        let own = image.as_ref().and_then(outside::inode);
        files.extend(
            debug_files.find(|file| outside::inode(file) != own && search.proof.holds_for(file)),
        );
        let vdso = || sys::vdso().filter(|&image| elf::of_image(image).is_some_and(is_it));
        Located {
            image: image.map(Elf::File).or_else(|| vdso().map(Elf::Vdso)),
            others: files,
        }
    }

    /// With no id to go by, the user's word counts.
    pub(crate) fn given_for(&self, path: &Path) -> Option<BuildId> {
        let is_named_so = |given: &&Given| given.path.file_name() == path.file_name();
        self.given.iter().find(is_named_so).map(|given| given.id)
    }

    /// Queues a binary that the process `pid` has at `path`, and its debug file, unless the cache has them.
    pub(crate) fn keep(&self, id: BuildId, path: &Path, file: File, pid: Option<u32>) {
        let Some(queue) = &self.queue else { return };
        let source =
            |file, path| Original::new(file, mapped::roots(&self.root, pid).collect(), path);
        let search = (!queue.cache.has_debug_file(id)).then(|| Search::new(id, path, Some(&file)));
        let own = outside::inode(&file);
        if !queue.cache.has_as_good_as(&file, id) {
            queue.push(id, path, Job::Binary(source(file, path)));
        }
        let Some(search) = &search else { return };
        for (path, file) in search.candidates(&self.root, pid, Vec::new()) {
            if outside::inode(&file) != own {
                queue.push(id, path, Job::DebugFile(source(file, path), search.proof));
            }
        }
    }

    fn downloaded(&self, id: BuildId, leaf: &str) -> impl Iterator<Item = File> {
        self.debuginfod.iter().filter_map(move |cache| {
            let path = cache.join(id.to_string()).join(leaf);
            outside::open_regular(&path)
                .ok()
                .inspect(|file| self.note(file, &path))
        })
    }

    pub(crate) fn cached(&self, id: BuildId, leaf: &str) -> impl Iterator<Item = File> {
        self.caches.iter().filter_map(move |cache| {
            let file = cache.open(id, leaf)?;
            self.note(&file, cache.directory());
            Some(file)
        })
    }

    /// Opens a path that a recording or its binaries hold, if whoever owns the recording could.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let question = Question::new("path", &[path.as_os_str().as_encoded_bytes()]);
        self.archives
            .or_else(question, path, || self.open_here(path))
    }

    /// The same without archives.
    pub(crate) fn open_here(&self, path: &Path) -> io::Result<File> {
        if !path.is_absolute() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let choosers = self.choosers().clone();
        outside::open_within(&self.root, path, &choosers).inspect(|file| self.note(file, path))
    }

    pub(crate) fn choosers(&self) -> MutexGuard<'_, Vec<User>> {
        self.choosers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn note(&self, file: &File, path: &Path) {
        if let Some(opened) = &self.opened {
            let mut opened = opened.lock().unwrap_or_else(PoisonError::into_inner);
            opened.add_open(file, path);
        }
    }
}

/// Archives hold hashes of these numbers.
#[derive(Clone, Copy)]
enum Part {
    Binary = 0,
    DebugFile = 1,
    KernelSymbols = 2,
}

fn of_build(id: BuildId, part: Part) -> Question {
    Question::new("build", &[id.as_bytes(), &[part as u8]])
}
