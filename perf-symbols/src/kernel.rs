//! Names the places in a kernel and its modules, from a kallsyms list of the same build.
//!
//! Each boot puts the kernel and each module somewhere else, so addresses are compared only as
//! distances from a known one.

use crate::demangle::Demangler;
use crate::found::{Address, Answers, Found, Lack};
use crate::sources::Sources;
use crate::text::{hex, safe};
use perf_data::BuildId;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// A list has no lengths. Further than this behind a symbol is taken to be something else.
const LONGEST_FUNCTION: u64 = 1 << 20;
const LONGEST_LIST: u64 = 256 << 20;
const ENDS: [&[u8]; 2] = [b"_etext", b"_edata"];
const PAGE: u64 = 4096;

/// One boot of one kernel, as far as a recording tells.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// Its build id.
    pub id: Option<BuildId>,
    /// Whether it has the running kernel's release. A killed perf leaves no word of it.
    pub is_this_release: Option<bool>,
    /// A symbol and its address, which each boot chooses anew.
    pub anchor: Option<(Box<[u8]>, u64)>,
    /// Where its text or its data ends.
    pub end: u64,
}

/// A module, as a kernel had loaded it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    /// That kernel.
    pub kernel: Kernel,
    /// Such as `/lib/modules/…/snd-pcm.ko.xz`, or `[snd_pcm]`.
    pub path: Box<[u8]>,
    /// Its build id.
    pub id: Option<BuildId>,
    /// Its first address.
    pub start: u64,
}

impl Module {
    /// The kernel's name for it, such as `snd_pcm`.
    pub fn name(&self) -> String {
        let name = safe(
            self.path
                .rsplit(|&byte| byte == b'/')
                .next()
                .unwrap_or_default(),
        );
        let stem = name.split(".ko").next().unwrap_or_default();
        stem.trim_matches(['[', ']']).replace('-', "_")
    }
}

/// The lists that were needed, each read once. `None` stands for the running kernel's.
#[derive(Default)]
pub(crate) struct Kallsyms(Mutex<FxHashMap<Option<BuildId>, ReadOnce>>);

type ReadOnce = Arc<OnceLock<Arc<List>>>;
/// An address, and where its name is in the text.
type Entry = (u64, Range<usize>);

#[derive(Default)]
struct List {
    text: Vec<u8>,
    /// The symbols of the image, under the empty name, and of each module, in order of address.
    parts: FxHashMap<Box<[u8]>, Vec<Entry>>,
}

impl Kallsyms {
    pub(crate) fn name(
        &self,
        kernel: &Kernel,
        module: Option<&Module>,
        addresses: &[Address],
        sources: &Sources<'_>,
    ) -> Answers {
        let (part, recorded_base, found) = match module {
            Some(module) => {
                let name = module.name();
                let found = self.of_module(kernel, &name, module.id, module.start, sources);
                (name, module.start, found)
            }
            None => {
                let anchor = kernel.anchor.as_ref().map_or(0, |&(_, address)| address);
                (String::new(), anchor, self.of_image(kernel, sources))
            }
        };
        let mut demangler = Demangler::new(sources.options.demangle);
        let name = |asked: &Address| {
            let symbol = found.as_ref().and_then(|(list, base)| {
                list.at(
                    &part,
                    asked
                        .inside()
                        .wrapping_sub(recorded_base)
                        .wrapping_add(*base),
                )
            });
            symbol.map_or(
                Found::unnamed(asked.offset.wrapping_sub(recorded_base)),
                |symbol| Found::named(demangler.name(demangler.public(symbol))),
            )
        };
        let lack = if kernel.anchor.is_some() {
            Lack::OtherKernel
        } else {
            Lack::KernelHidden
        };
        (
            addresses.iter().map(name).collect(),
            found.is_none().then_some(lack),
        )
    }

    /// A list, and where it has the anchor.
    fn of_image(&self, kernel: &Kernel, sources: &Sources<'_>) -> Option<(Arc<List>, u64)> {
        let (anchor, recorded) = kernel.anchor.as_ref()?;
        let running = sources.machine.kernel_build_id(None);
        // The cache's copy is ten times as quick to read as the kernel's own.
        let id = kernel
            .id
            .or(running.filter(|_| may_be_running(kernel, sources)));
        let lists = [
            id.map(Some),
            may_be_running(kernel, sources).then_some(None),
        ];
        lists.into_iter().flatten().find_map(|source| {
            let list = self.list(source, sources);
            let base = list.address_of(anchor)?;
            // With neither id nor release, it must at least begin and end at the very same addresses.
            let is_in_place = || {
                base == *recorded
                    && ENDS
                        .iter()
                        .any(|end| list.address_of(end) == Some(kernel.end))
            };
            let is_proven =
                kernel.id.is_some() || kernel.is_this_release.is_some() || is_in_place();
            is_proven.then_some(())?;
            id.inspect(|&id| sources.locator.note_kernel_symbols(id, &list.text));
            Some((list, base))
        })
    }

    /// A list, and where it has the module's start.
    fn of_module(
        &self,
        kernel: &Kernel,
        name: &str,
        id: Option<BuildId>,
        start: u64,
        sources: &Sources<'_>,
    ) -> Option<(Arc<List>, u64)> {
        let (anchor, recorded) = kernel.anchor.as_ref()?;
        let is_loaded = |id| {
            sources
                .machine
                .kernel_build_id(Some(name))
                .is_some_and(|loaded| loaded.is_recorded_as(id))
        };
        let with_start = |list: Arc<List>| {
            let first = list.parts.get(name.as_bytes())?.first()?.0;
            Some((list, first & !(PAGE - 1)))
        };
        // A list does not say which build of a module it has, but one of the same boot has the same.
        let is_as_recorded = |(list, base): &(Arc<List>, u64)| {
            *base == start && list.address_of(anchor) == Some(*recorded)
        };
        let running = || match id {
            Some(id) => is_loaded(id)
                .then(|| with_start(self.list(None, sources)))
                .flatten(),
            None => may_be_running(kernel, sources)
                .then(|| with_start(self.list(None, sources)))
                .flatten()
                .filter(is_as_recorded),
        };
        running()
            .or_else(|| with_start(self.list(Some(kernel.id?), sources)).filter(is_as_recorded))
    }

    fn list(&self, cached: Option<BuildId>, sources: &Sources<'_>) -> Arc<List> {
        let cell = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(cached)
            .or_default()
            .clone();
        let open = || {
            cached.map_or_else(
                || File::open(sources.machine.proc().root().join("proc/kallsyms")).ok(),
                |id| sources.locator.kernel_symbols(id),
            )
        };
        cell.get_or_init(|| open().map(List::read).unwrap_or_default().into())
            .clone()
    }
}

fn may_be_running(kernel: &Kernel, sources: &Sources<'_>) -> bool {
    match (kernel.id, sources.machine.kernel_build_id(None)) {
        (Some(recorded), running) => {
            running.is_some_and(|running| running.is_recorded_as(recorded))
        }
        (None, _) => kernel.is_this_release != Some(false),
    }
}

impl List {
    /// Reads lines of `address type name [module]`. To a user without the right, all addresses are 0.
    fn read(file: File) -> Self {
        let mut text = Vec::with_capacity(
            file.metadata()
                .map_or(0, |found| found.len().min(LONGEST_LIST)) as usize
                + 1,
        );
        // The part before an error is as good as any.
        let _ = file.take(LONGEST_LIST).read_to_end(&mut text);
        let (mut image, mut parts) = (Vec::new(), FxHashMap::<Box<[u8]>, Vec<_>>::default());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &text) {
            let line = text[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end();
            let Some(blank) = memchr::memchr(b' ', line) else {
                continue;
            };
            let [b' ', kind, b' ', rest @ ..] = &line[blank..] else {
                continue;
            };
            if !b"tTwW".contains(kind) && !ENDS.contains(&rest) {
                continue;
            }
            let Some(address @ 1..) = hex(&line[..blank]) else {
                continue;
            };
            let (name, module) = rest.split_at(memchr::memchr(b'\t', rest).unwrap_or(rest.len()));
            let Some(place) = text.element_offset(name.first().unwrap_or(&0)) else {
                continue;
            };
            let symbol = (address, place..place + name.len());
            match module {
                _ if name.starts_with(b"$") => {}
                [b'\t', b'[', module @ .., b']'] => {
                    parts.entry(module.into()).or_default().push(symbol)
                }
                _ => image.push(symbol),
            }
        }
        parts.insert(Box::default(), image);
        parts
            .values_mut()
            .for_each(|symbols| symbols.sort_by_key(|(address, _)| *address));
        Self { text, parts }
    }

    fn address_of(&self, name: &[u8]) -> Option<u64> {
        let image = self.parts.get(&[][..])?;
        Some(
            image
                .iter()
                .find(|(_, place)| self.text[place.clone()] == *name)?
                .0,
        )
    }

    /// Of aliases it is the last, as with perf.
    fn at(&self, part: &str, address: u64) -> Option<&[u8]> {
        let symbols = self.parts.get(part.as_bytes())?;
        let (start, place) =
            symbols[..symbols.partition_point(|(start, _)| *start <= address)].last()?;
        (address - start < LONGEST_FUNCTION).then(|| &self.text[place.clone()])
    }
}

#[cfg(test)]
mod tests;
