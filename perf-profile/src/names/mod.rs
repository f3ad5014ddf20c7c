//! Names for the places of a profile, found for all binaries at once.

mod demangle;
mod dwarf;
mod elf;
mod finder;
mod found;
mod function_starts;
mod image;
mod kernel;
mod missing;
mod perf_map;
mod plt;
mod scopes;
mod symbols;

pub(crate) use finder::Finder;

use crate::binary::{Binary, Code, FrameKind};
use crate::error::Error;
use crate::progress::Stage;
use crate::stacks::Stacks;
use crate::text::{Numbered, number};
use crate::trie::NO_NODE;
use demangle::Demangler;
use found::{Found, Lack, Question};
use kernel::Kallsyms;
use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Where the stacks of threads begin, for code whose tables do not say, or that frame pointers do not get beyond.
const ROOTS: [&str; 7] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "runtime.goexit",
    "runtime.mstart",
    "runtime.rt0_go",
];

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
    /// A thread begins here.
    pub(crate) is_root: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    pub(crate) function: u32,
    pub(crate) is_inlined: bool,
    /// The number of the file's name, and the line.
    pub(crate) source: Option<(u32, u32)>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Function {
    pub(crate) name: Arc<str>,
    /// The number of its binary's label.
    pub(crate) binary: u32,
    pub(crate) kind: FrameKind,
}

impl Location {
    /// The function that the others were inlined into.
    pub(crate) fn outermost(&self) -> &Line {
        &self.lines[self.lines.len() - 1]
    }
}

impl Function {
    /// Whether it is the kernel's exit or exec, during which a thread has no user stack.
    pub(crate) fn takes_the_stack_away(&self) -> bool {
        self.kind == FrameKind::Kernel && matches!(&*self.name, "do_exit" | "load_elf_binary")
    }
}

/// Also gives a sentence on the binaries that lack symbols, if any do.
pub(crate) fn find(
    stacks: &Stacks,
    binaries: &[Binary],
    texts: &Numbered<Box<[u8]>>,
    finder: &Finder<'_>,
) -> Result<(Names, Option<String>), Error> {
    let questions = questions(stacks, binaries);
    let (kallsyms, done) = (Kallsyms::default(), AtomicUsize::new(0));
    let report = |done| {
        finder.options.progress.set(Stage::Naming {
            done,
            binaries: questions.len(),
        })
    };
    report(0);
    let answer = |(binary, questions): &(&Binary, Vec<Question>)| {
        let answers = match &binary.code {
            &Code::File { id, .. } => elf::name(binary, id, questions, finder),
            Code::Kernel(_) | Code::Module { .. } => kallsyms.name(&binary.code, questions, finder),
            Code::Generated(maps) => perf_map::name(maps, questions, finder),
            Code::Named(_) => {
                let mut demangler = Demangler::new(finder.options.demangle);
                let name = |question: &Question| {
                    Found::named(demangler.name(&texts[question.offset as usize]))
                };
                (questions.iter().map(name).collect(), None)
            }
            Code::Unknown => (
                vec![Found::named("[unknown]".into()); questions.len()],
                None,
            ),
        };
        report(done.fetch_add(1, Relaxed) + 1);
        answers
    };
    // Demangling recurses deeply.
    let pool = rayon::ThreadPoolBuilder::new().stack_size(16 << 20).build();
    let pool = pool.map_err(|cause| Error::Thread(cause.to_string()))?;
    let answers: Vec<(Vec<Found>, Option<Lack>)> =
        pool.install(|| questions.par_iter().with_max_len(1).map(answer).collect());

    let mut names = Names {
        locations: vec![Location::default(); stacks.places.len()],
        ..Names::default()
    };
    let mut lacks = vec![None; stacks.places.len()];
    for ((binary, questions), (answers, lack)) in questions.iter().zip(answers) {
        for (question, found) in questions.iter().zip(answers) {
            lacks[question.place as usize] = lack.filter(|_| found.unnamed_at.is_some());
            names.locations[question.place as usize] = names.location(binary, found);
        }
    }
    Ok((names, missing::advice(stacks, binaries, &lacks)))
}

/// For each binary that has any, in order of address.
fn questions<'a>(stacks: &Stacks, binaries: &'a [Binary]) -> Vec<(&'a Binary, Vec<Question>)> {
    let mut is_outermost = vec![false; stacks.places.len()];
    for node in stacks.nodes.iter().filter(|node| node.caller == NO_NODE) {
        is_outermost[node.place as usize] = true;
    }
    let mut all: Vec<_> = binaries.iter().map(|binary| (binary, Vec::new())).collect();
    for (place, found) in (0..).zip(&stacks.places) {
        let question = Question {
            place,
            offset: found.offset,
            is_return: found.is_return,
            is_outermost: is_outermost[place as usize],
        };
        all[found.binary as usize].1.push(question);
    }
    all.retain(|(_, questions)| !questions.is_empty());
    all.iter_mut()
        .for_each(|(_, questions)| questions.sort_unstable_by_key(Question::inside));
    all
}

impl Names {
    fn location(&mut self, binary: &Binary, found: Found) -> Location {
        let label = number(&mut self.texts, binary.label.as_str().into());
        let name = match found.unnamed_at {
            Some(offset) => format!("{}+{offset:#x}", binary.label).into(),
            None => found.function.name,
        };
        let plain = name
            .split('@')
            .next()
            .unwrap_or_default()
            .trim_end_matches(".abi0");
        let is_root = found.is_root || ROOTS.contains(&plain);
        let inlined = found
            .inlined
            .into_iter()
            .map(|frame| (frame.name, frame.source, true));
        let line = |(name, source, is_inlined): (_, Option<(Arc<str>, u32)>, _)| Line {
            function: number(
                &mut self.functions,
                Function {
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
            is_root,
        }
    }
}
