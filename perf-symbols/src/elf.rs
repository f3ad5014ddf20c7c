//! Names the places in one program or library, from it and its debug files.

use crate::demangle::Demangler;
use crate::dwarf::{self, Lookup, Sections};
use crate::found::{Address, Answers, Found, Lack};
use crate::function_starts::FunctionStarts;
use crate::image::Image;
use crate::sources::Sources;
use crate::split::{self, Kept, SplitUnits};
use crate::symbols::{self, Symbols};
use crate::{embedded, plt};
use object::{Object, ObjectSection, ObjectSegment};
use perf_data::BuildId;
use perf_gotable::GoTable;
use rayon::prelude::*;

/// The path of the code that the kernel maps into each process.
pub const VDSO: &[u8] = b"[vdso]";

/// Where a process had a binary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placement {
    /// The offset in the file.
    pub pgoff: u64,
    /// The address.
    pub start: u64,
    /// In bytes.
    pub len: u64,
}

/// Fewer places are not worth a thread, which has to index the debug information anew.
const PLACES_FOR_A_THREAD: usize = 2000;

pub(crate) fn name(
    path: &[u8],
    id: Option<BuildId>,
    placement: Placement,
    addresses: &[Address],
    sources: &Sources<'_>,
) -> Answers {
    let located = id.map(|id| sources.locator.locate(id, path));
    let images = Image::all(located.unwrap_or_default());
    let files: Vec<_> = images.iter().filter_map(Image::parse).collect();
    // A separate debug file has the sections of code, but not their contents.
    let has_code = |file: &object::File<'_>| {
        file.section_by_name(".text")
            .is_none_or(|text| text.file_range().is_some())
    };
    let program = files.iter().find(|file| has_code(file));
    let layout = match program {
        Some(file) => Layout::of(file),
        None => Layout(
            files
                .iter()
                .find_map(|file| guess_segment(file, placement))
                .into_iter()
                .collect(),
        ),
    };
    let whole = files.iter().find(|file| file.symbol_table().is_some());
    let mini = program
        .filter(|_| whole.is_none())
        .and_then(embedded::mini_debug_file);
    let mini = mini
        .as_deref()
        .and_then(|bytes| object::File::parse(bytes).ok());
    let go = program.and_then(embedded::go_table);
    let is_stripped = whole.is_none() && mini.is_none() && go.is_none();
    let symbols = Symbols::new(
        whole
            .or(program)
            .map(|file| symbols::of_elf(file, mini.as_ref()))
            .unwrap_or_default(),
    );
    let is_named = |asked: &Address| {
        layout
            .address(asked.inside())
            .and_then(|address| symbols.at(address))
            .is_some()
    };
    let stubs = program
        .filter(|_| !addresses.iter().all(is_named))
        .map(|file| plt::stubs(file, &symbols));

    let options = sources.options;
    let debug = files
        .iter()
        .find(|file| dwarf::is_in(file))
        .filter(|_| options.inline || options.source_lines);
    let shared_image = debug
        .zip(id)
        .and_then(|(file, id)| split::shared_file(file, (id, path), sources.locator));
    let shared = shared_image
        .as_ref()
        .and_then(Image::parse)
        .map(|file| Sections::load(&file));
    let sections = debug.map(Sections::load);
    let dwarf = sections
        .as_ref()
        .map(|sections| sections.dwarf(shared.as_ref()));

    let namer = FileNamer {
        starts: program.and_then(FunctionStarts::of),
        go,
        layout,
        symbols,
        stubs: Symbols::new(stubs.unwrap_or_default()),
        sources,
    };
    let share = addresses
        .len()
        .div_ceil(rayon::current_num_threads())
        .max(PLACES_FOR_A_THREAD);
    let name_all = |addresses: &[Address]| {
        let kept = Kept::default();
        let (mut lookup, mut demangler) = (
            dwarf.clone().and_then(|dwarf| {
                Lookup::new(dwarf, SplitUnits::new(sources.locator, path, &kept))
            }),
            Demangler::new(options.demangle),
        );
        let found = addresses
            .iter()
            .map(|asked| namer.name(asked, lookup.as_mut(), &mut demangler));
        found.collect::<Vec<_>>()
    };
    let found: Vec<_> = addresses
        .par_chunks(share)
        .flat_map_iter(name_all)
        .collect();

    let lack = match (namer.layout.0.is_empty(), is_stripped) {
        _ if !path.starts_with(b"/") => None,
        (true, _) if id.is_none() => Some(Lack::Unproven),
        (true, _) => Some(Lack::NotFound),
        (false, true) => Some(Lack::Stripped),
        (false, false) => None,
    };
    (found, lack)
}

/// The offset, length and address of each segment.
struct Layout(Vec<(u64, u64, u64)>);

impl Layout {
    fn of(file: &object::File<'_>) -> Self {
        Self(
            file.segments()
                .map(|segment| {
                    (
                        segment.file_range().0,
                        segment.file_range().1,
                        segment.address(),
                    )
                })
                .collect(),
        )
    }

    fn address(&self, offset: u64) -> Option<u64> {
        let &(start, _, address) = self
            .0
            .iter()
            .find(|&&(start, len, _)| offset.wrapping_sub(start) < len)?;
        Some(address.wrapping_add(offset.wrapping_sub(start)))
    }
}

/// A debug file does not say where the code was in the binary. But a mapping that is just as long as
/// its only segment of code is that segment.
fn guess_segment(file: &object::File<'_>, mapped: Placement) -> Option<(u64, u64, u64)> {
    let mut code = file
        .segments()
        .filter(|segment| segment.permissions().executable());
    let segment = code.next().filter(|_| code.next().is_none())?;
    let fits = |page: u64| {
        let (start, end) = (
            segment.address() & !(page - 1),
            segment.address().checked_add(segment.size())?,
        );
        (end.checked_next_multiple_of(page)? - start == mapped.len).then_some((
            mapped.pgoff,
            mapped.len,
            start,
        ))
    };
    [4 << 10, 16 << 10, 64 << 10].into_iter().find_map(fits)
}

struct FileNamer<'a> {
    starts: Option<FunctionStarts<'a>>,
    go: Option<GoTable<&'a [u8]>>,
    layout: Layout,
    symbols: Symbols<'a>,
    stubs: Symbols<'static>,
    sources: &'a Sources<'a>,
}

impl FileNamer<'_> {
    fn name(
        &self,
        asked: &Address,
        lookup: Option<&mut Lookup<'_>>,
        demangler: &mut Demangler,
    ) -> Found {
        let Some(mut address) = self.layout.address(asked.inside()) else {
            return Found::unnamed(asked.offset);
        };
        let mut symbol = self.symbols.at(address).or(self.stubs.at(address));
        let start = symbol
            .is_none()
            .then(|| Some(self.starts.as_ref()?.around(address)?.start))
            .flatten();
        // Nothing called from before a signal's trampoline, or from before code that a signal interrupted.
        if asked.is_return
            && symbol.is_none()
            && let Some(next) = self.symbols.at(address.wrapping_add(1))
            && start.is_none_or(|start| start == address)
        {
            (symbol, address) = (Some(next), next.start);
        }
        let options = self.sources.options;
        let mut inlined = lookup
            .map(|lookup| lookup.frames(address, options.source_lines, demangler))
            .unwrap_or_default();
        let mut function = inlined.pop().unwrap_or_default();
        inlined.retain(|frame| options.inline && !frame.name.is_empty());
        let go = self
            .go
            .as_ref()
            .and_then(|table| table.function_at(address));
        if let Some(name) = go
            .as_ref()
            .filter(|_| symbol.is_none() || options.demangle)
            .and_then(|it| it.name())
        {
            function.name = demangler.name(name);
        } else if let Some(symbol) = symbol {
            function.name = symbol.plainest_name(demangler);
        }
        if let Some(go) = go.filter(|_| options.source_lines && function.source.is_none()) {
            function.source = go.source().map(|(file, line)| (demangler.name(file), line));
        }
        let offset = start.map_or(asked.offset, |start| {
            asked.inside().wrapping_sub(address.wrapping_sub(start))
        });
        Found {
            unnamed_at: function.name.is_empty().then_some(offset),
            inlined,
            function,
        }
    }
}
