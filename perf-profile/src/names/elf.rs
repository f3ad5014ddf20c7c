//! Names the places in one program or library, from it and its debug files.

use super::demangle::Demangler;
use super::dwarf::{self, Lookup, Sections};
use super::finder::Finder;
use super::found::{Answers, Found, Lack, Question};
use super::function_starts::FunctionStarts;
use super::image::Image;
use super::plt;
use super::symbols::{self, Symbols};
use crate::binary::{Binary, Placement, VDSO};
use object::{Object, ObjectSection, ObjectSegment};
use perf_data::BuildId;
use rayon::prelude::*;

/// Fewer places are not worth a thread, which has to index the debug information anew.
const PLACES_FOR_A_THREAD: usize = 2000;

pub(super) fn name(
    binary: &Binary,
    id: Option<BuildId>,
    questions: &[Question],
    finder: &Finder<'_>,
) -> Answers {
    let located = id.map(|id| finder.locator.locate(id, binary.code.path()));
    let images = Image::all(located.unwrap_or_default());
    let files: Vec<_> = images
        .iter()
        .filter_map(|image| Some((image, image.parse()?)))
        .collect();
    // A separate debug file has the sections of code, but not their contents.
    let has_code = |file: &object::File<'_>| {
        file.section_by_name(".text")
            .is_none_or(|text| text.file_range().is_some())
    };
    let program = files.iter().find(|(_, file)| has_code(file));
    let layout = match program {
        Some((_, file)) => Layout::of(file),
        None => Layout(
            files
                .iter()
                .find_map(|(_, file)| guess_segment(file, binary.placement))
                .into_iter()
                .collect(),
        ),
    };
    let whole = files.iter().find(|(_, file)| file.symbol_table().is_some());
    let symbols = Symbols::new(
        whole
            .or(program)
            .map(|(_, file)| symbols::of_elf(file))
            .unwrap_or_default(),
    );
    let is_named = |question: &Question| {
        layout
            .address(question.inside())
            .and_then(|address| symbols.at(address))
            .is_some()
    };
    let stubs = program
        .filter(|_| !questions.iter().all(is_named))
        .map(|(_, file)| plt::stubs(file, &symbols));

    let options = finder.options;
    let debug = files
        .iter()
        .map(|(_, file)| file)
        .find(|file| dwarf::is_in(file))
        .filter(|_| options.inline || options.source_lines);
    let shared_image = debug.and_then(|file| shared_debug_file(file, finder));
    let shared = shared_image
        .as_ref()
        .and_then(Image::parse)
        .map(|file| Sections::load(&file));
    let sections = debug.map(Sections::load);
    let dwarf = sections
        .as_ref()
        .map(|sections| sections.dwarf(shared.as_ref()));

    let namer = Namer {
        starts: program.and_then(|(_, file)| FunctionStarts::of(file)),
        layout,
        symbols,
        stubs: Symbols::new(stubs.unwrap_or_default()),
        finder,
    };
    let share = questions
        .len()
        .div_ceil(rayon::current_num_threads())
        .max(PLACES_FOR_A_THREAD);
    let name_all = |questions: &[Question]| {
        let (mut lookup, mut demangler) = (
            dwarf.clone().and_then(Lookup::new),
            Demangler::new(options.demangle),
        );
        let found = questions
            .iter()
            .map(|question| namer.name(question, lookup.as_mut(), &mut demangler));
        found.collect::<Vec<_>>()
    };
    let mut found: Vec<_> = questions
        .par_chunks(share)
        .flat_map_iter(name_all)
        .collect();

    let mut ends = questions
        .iter()
        .zip(&mut found)
        .filter(|(question, _)| question.is_outermost)
        .peekable();
    if let Some(Ok(tables)) = ends
        .peek()
        .and(program)
        .map(|(image, _)| perf_unwind::Binary::from_bytes(image.bytes()))
    {
        ends.for_each(|(question, found)| found.is_root = tables.is_outermost(question.inside()));
    }
    let lack = match (namer.layout.0.is_empty(), whole) {
        _ if binary.code.path() == VDSO || !binary.code.path().starts_with(b"/") => None,
        (true, _) if id.is_none() => Some(Lack::Unproven),
        (true, _) => Some(Lack::NotFound),
        (false, None) => Some(Lack::Stripped),
        (false, Some(_)) => None,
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

fn shared_debug_file(file: &object::File<'_>, finder: &Finder<'_>) -> Option<Image> {
    let (path, id) = file.gnu_debugaltlink().ok()??;
    Image::map(&finder.locator.shared_debug_file(BuildId::new(id), path)?)
}

struct Namer<'a> {
    starts: Option<FunctionStarts<'a>>,
    layout: Layout,
    symbols: Symbols<'a>,
    stubs: Symbols<'static>,
    finder: &'a Finder<'a>,
}

impl Namer<'_> {
    fn name(
        &self,
        question: &Question,
        lookup: Option<&mut Lookup<'_>>,
        demangler: &mut Demangler,
    ) -> Found {
        let Some(mut address) = self.layout.address(question.inside()) else {
            return Found::unnamed(question.offset);
        };
        let mut symbol = self.symbols.at(address).or(self.stubs.at(address));
        let start = symbol
            .is_none()
            .then(|| Some(self.starts.as_ref()?.around(address)?.start))
            .flatten();
        // Nothing called from before a signal's trampoline, or from before code that a signal interrupted.
        if question.is_return
            && symbol.is_none()
            && let Some(next) = self.symbols.at(address.wrapping_add(1))
            && start.is_none_or(|start| start == address)
        {
            (symbol, address) = (Some(next), next.start);
        }
        let options = self.finder.options;
        let mut inlined = lookup
            .map(|lookup| lookup.frames(address, options.source_lines, demangler))
            .unwrap_or_default();
        let mut function = inlined.pop().unwrap_or_default();
        inlined.retain(|frame| options.inline && !frame.name.is_empty());
        if let Some(symbol) = symbol {
            function.name = symbol.plainest_name(demangler);
        }
        let offset = start.map_or(question.offset, |start| {
            question.inside().wrapping_sub(address.wrapping_sub(start))
        });
        Found {
            unnamed_at: function.name.is_empty().then_some(offset),
            inlined,
            function,
            is_root: false,
        }
    }
}
