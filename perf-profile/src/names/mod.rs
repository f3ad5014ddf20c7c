//! Names for the places of a profile, found for all binaries at once.

mod downloads;
pub(crate) mod missing;

use downloads::Downloads;

use crate::binary::{Binary, Code, FrameKind};
use crate::caveat::Caveat;
use crate::error::Error;
use crate::options::Options;
use crate::progress::Stage;
use crate::reason::Ownership;
use crate::stacks::Stacks;
use crate::text::{Numbered, number};
use perf_binaries::Locator;
use perf_symbols::{Address, Answers, Demangler, Found, Lack, Namer};
use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Debug, Default)]
pub(crate) struct Names {
    /// One for each place.
    pub(crate) locations: Vec<Location>,
    pub(crate) functions: Numbered<Function>,
    /// The labels of binaries, and source files.
    pub(crate) texts: Numbered<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Location {
    /// Innermost first. There is at least one.
    pub(crate) lines: Box<[Line]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    pub(crate) function: u32,
    pub(crate) is_inlined: bool,
    /// The number of the file's name, and the line.
    pub(crate) source: Option<(u32, u32)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Function {
    pub(crate) name: Arc<str>,
    /// The number of its binary's label.
    pub(crate) binary: u32,
    pub(crate) kind: FrameKind,
    pub(crate) ownership: Ownership,
}

impl Function {
    pub(crate) fn is_python(&self) -> bool {
        self.kind == FrameKind::Generated && self.name.starts_with("py::")
    }
}

impl Location {
    /// The function that the others were inlined into.
    pub(crate) fn outermost(&self) -> &Line {
        &self.lines[self.lines.len() - 1]
    }
}

type LacksByPlace = Vec<Option<Lack>>;

/// Also says why each place lacks a name, and what went wrong with downloads.
pub(crate) fn find(
    stacks: &Stacks,
    binaries: &[Binary],
    texts: &Numbered<Box<[u8]>>,
    locator: &Locator,
    options: &Options,
) -> Result<(Names, LacksByPlace, Vec<Caveat>), Error> {
    let (asked, done) = (places_by_binary(stacks, binaries), AtomicUsize::new(0));
    let namer = Namer::new(locator, options.names);
    let downloads = Downloads::new(options)?;
    let report = |done| {
        options.progress.set(Stage::Naming {
            done,
            binaries: asked.len(),
        })
    };
    report(0);
    let answer = |(binary, places): &(&Binary, Vec<u32>)| {
        let addresses = Vec::from_iter(
            places
                .iter()
                .map(|&it| stacks.places[it as usize].address()),
        );
        let answers = match &binary.code {
            Code::File { path, id } => {
                let name = || namer.in_file(path, *id, binary.placement, &addresses);
                let answers = name();
                match id.is_some_and(|id| downloads.improve(id, &answers)) {
                    true => name(),
                    false => answers,
                }
            }
            Code::Kernel(kernel) => namer.in_kernel(kernel, &addresses),
            Code::Module(module) => namer.in_module(module, &addresses),
            Code::Generated(maps, _) => namer.in_perf_maps(maps, &addresses),
            Code::Named(_) => {
                let mut demangler = Demangler::new(options.names.demangle);
                let name = |it: &Address| Found::named(demangler.name(&texts[it.offset as usize]));
                (addresses.iter().map(name).collect(), None)
            }
            Code::Cut => (
                vec![Found::named("[callers unknown]".into()); places.len()],
                None,
            ),
            Code::Unknown => (vec![Found::named("[unknown]".into()); places.len()], None),
        };
        report(done.fetch_add(1, Relaxed) + 1);
        answers
    };
    // Demangling recurses deeply.
    let pool = rayon::ThreadPoolBuilder::new().stack_size(16 << 20).build();
    let pool = pool.map_err(|cause| Error::Thread(cause.to_string()))?;
    let answers: Vec<Answers> =
        pool.install(|| asked.par_iter().with_max_len(1).map(answer).collect());

    let mut names = Names {
        locations: vec![Location::default(); stacks.places.len()],
        ..Names::default()
    };
    let mut lacks = vec![None; stacks.places.len()];
    for ((binary, places), (answers, lack)) in asked.iter().zip(answers) {
        for (&place, found) in places.iter().zip(answers) {
            lacks[place as usize] = lack.filter(|_| found.unnamed_at.is_some());
            names.locations[place as usize] = names.location(binary, found);
        }
    }
    Ok((names, lacks, downloads.into_caveats()))
}

/// For each binary that has any, in order of address.
fn places_by_binary<'a>(stacks: &Stacks, binaries: &'a [Binary]) -> Vec<(&'a Binary, Vec<u32>)> {
    let mut all: Vec<_> = binaries.iter().map(|binary| (binary, Vec::new())).collect();
    for (number, place) in (0..).zip(&stacks.places) {
        all[place.binary as usize].1.push(number);
    }
    all.retain(|(_, places)| !places.is_empty());
    for (_, places) in &mut all {
        places.sort_by_cached_key(|&it| stacks.places[it as usize].address().inside());
    }
    all
}

impl Names {
    pub(crate) fn function(&self, line: &Line) -> &Function {
        &self.functions[line.function as usize]
    }

    pub(crate) fn of_functions(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().map(|function| &*function.name)
    }

    /// The function that a place is in, after inlining.
    pub(crate) fn at(&self, place: usize) -> &Function {
        self.function(self.locations[place].outermost())
    }

    /// Which of these lines, innermost first, is the program's own.
    pub(crate) fn own(&self, lines: &[Line]) -> usize {
        let rank = |&index: &usize| (self.function(&lines[index]).ownership, usize::MAX - index);
        (0..lines.len()).max_by_key(rank).unwrap_or(0)
    }

    fn location(&mut self, binary: &Binary, found: Found) -> Location {
        let label = number(&mut self.texts, binary.label.as_str().into());
        let name = match found.unnamed_at {
            Some(offset) => format!("{}+{offset:#x}", binary.label).into(),
            None => found.function.name,
        };
        let inlined = found
            .inlined
            .into_iter()
            .map(|frame| (frame.name, frame.source, true));
        let line = |(name, source, is_inlined): (Arc<str>, Option<(Arc<str>, u32)>, _)| Line {
            function: number(
                &mut self.functions,
                Function {
                    ownership: Ownership::of(
                        &name,
                        binary.code.kind(),
                        (&binary.label, binary.code.path()),
                    ),
                    name,
                    binary: label,
                    kind: binary.code.kind(),
                },
            ),
            is_inlined,
            source: source.map(|(file, line)| (number(&mut self.texts, file), line)),
        };
        Location {
            lines: inlined
                .chain([(name, found.function.source, false)])
                .map(line)
                .collect(),
        }
    }
}
