//! Changes to the tree of named stacks, which every output then shows.

use crate::binary::{Binary, Code, FrameKind};
use crate::caveat::Caveat;
use crate::event::Event;
use crate::names::{Function, Line, Names};
use crate::options::{Grouping, Options};
use crate::pattern::Pattern;
use crate::reason::{Ownership, Reason};
use crate::stacks::{Place, Stacks};
use crate::text::{file_name, number};
use perf_binaries::Runtime;

/// The names of frames that are put in here, which have the first numbers.
pub(crate) const FIRST_TEXTS: [&str; 4] = [
    "[not recorded]",
    "[woken by a timer]",
    "[woken by a disk]",
    "[woken by the network]",
];
/// Stands between a wait and the kernel's frames of a waker that is not recorded, until those have been judged.
pub(crate) const OUTSIDE_WAKER: u32 = 0;
const SOURCES: [(Reason, u64); 3] = [(Reason::Timer, 1), (Reason::Disk, 2), (Reason::Peer, 3)];

/// So that they get names like any other place.
pub(crate) fn add_sources_of_wakes(stacks: &mut Stacks, binary: u32) {
    stacks.places.extend(SOURCES.map(|(_, offset)| Place {
        binary,
        is_return: false,
        offset,
    }));
}

pub(crate) struct Shape<'a> {
    pub(crate) stacks: &'a mut Stacks,
    pub(crate) names: &'a mut Names,
    pub(crate) binaries: &'a [Binary],
}

impl Shape<'_> {
    /// Takes out what was only there to be judged by its name.
    pub(crate) fn tidy(&mut self, options: &Options, events: &[Event]) {
        if events.iter().any(|event| event.is_wait) {
            self.find_reasons(events);
            self.name_outside_wakers();
            if !options.kernel {
                let is_kernel = self.by_place(|function| function.kind == FrameKind::Kernel);
                self.stacks.leave_out(|_, place| is_kernel[place]);
            }
        }
        if !options.interpreter {
            self.fold_interpreter();
        }
    }

    /// Focuses, hides and groups. Tells of the patterns that match nothing.
    pub(crate) fn choose(&mut self, options: &Options) -> Vec<Caveat> {
        let mut unmatched = Vec::new();
        let mut matches = |pattern: &Pattern, names: &Names| {
            let matches = pattern.matches(names.of_functions());
            if !matches.contains(&true) {
                unmatched.push(Caveat::NoMatch {
                    pattern: pattern.text().into(),
                    nearest: pattern.nearest(names.of_functions()),
                });
            }
            matches
        };
        for pattern in &options.focus {
            self.focus(&matches(pattern, self.names), options.focus_on_wakers);
        }
        if let Some(pattern) = &options.callers {
            self.end_at(&matches(pattern, self.names), options.focus_on_wakers);
        }
        for pattern in &options.hidden {
            self.hide(&matches(pattern, self.names));
        }
        if matches!(
            options.grouping,
            Grouping::Line | Grouping::File | Grouping::Binary
        ) {
            self.group(options.grouping);
        }
        unmatched
    }

    fn by_place<T>(&self, of: impl Fn(&Function) -> T) -> Vec<T> {
        (0..self.stacks.places.len())
            .map(|place| of(self.names.at(place)))
            .collect()
    }

    fn find_reasons(&mut self, events: &[Event]) {
        let says = self.by_place(|it| {
            (
                Reason::of_waiting_in(&it.name, it.kind),
                it.kind == FrameKind::Waker,
            )
        });
        let reasons = self.stacks.inherited(
            (Reason::Other, false),
            |place, (outer, is_in_waker)| match says[place] {
                // Joining a thread is a wait at a futex.
                (Some(Reason::Lock), _) if outer == Reason::Child => (outer, is_in_waker),
                (Some(reason), _) if !is_in_waker => (reason, false),
                (_, is_waker) => (outer, is_in_waker || is_waker),
            },
        );
        self.stacks.reasons = reasons.into_iter().map(|(reason, _)| reason).collect();
        for (key, _) in self
            .stacks
            .sums
            .iter_mut()
            .filter(|(key, _)| events[key.event as usize].is_wait)
        {
            key.reason = self.stacks.reasons[key.leaf as usize];
        }
    }

    /// Each is one frame: the timer, the disk or the network if its kernel frames say so, and otherwise its own name.
    fn name_outside_wakers(&mut self) {
        let is_waker = self.by_place(|it| it.kind == FrameKind::Waker);
        let is_border = |(place, _): &(usize, &Place)| {
            is_waker[*place] && self.stacks.places[*place].offset == u64::from(OUTSIDE_WAKER)
        };
        let Some((border, &mark)) = self.stacks.places.iter().enumerate().find(is_border) else {
            return;
        };
        let says = self.by_place(|it| Reason::of_waking_in(&it.name));
        let sources =
            self.stacks
                .inherited(None, |place, outer: Option<Reason>| match place == border {
                    true => Some(Reason::Other),
                    false => outer.map(|outer| says[place].unwrap_or(outer)),
                });
        self.stacks.leave_out(|node, place| {
            sources[node].is_some() && (place == border || !is_waker[place])
        });
        for (node, source) in self.stacks.nodes.iter_mut().zip(sources) {
            let known = SOURCES.iter().find(|(reason, _)| Some(*reason) == source);
            let place = known.and_then(|&(_, offset)| {
                self.stacks.places.get_index_of(&Place { offset, ..mark })
            });
            node.frame = place.map_or(node.frame, |place| place as u32);
        }
    }

    /// Under a Python function, the interpreter's frames only say how Python is run.
    fn fold_interpreter(&mut self) {
        let is_python = self.by_place(Function::is_python);
        if !is_python.contains(&true) {
            return;
        }
        let is_interpreter = |binary: &Binary| matches!(&binary.code, Code::File { path, .. } if Runtime::of_binary(path) == Some(Runtime::Python));
        let in_interpreter = Vec::from_iter(
            self.stacks
                .places
                .iter()
                .map(|place| is_interpreter(&self.binaries[place.binary as usize])),
        );
        let is_under_python = self.stacks.passes_through(&is_python);
        self.stacks
            .leave_out(|node, place| is_under_python[node] && in_interpreter[place]);
    }

    /// Returns for each node whether its stack is kept.
    fn focus(&mut self, matches: &[bool], on_wakers: bool) -> Vec<bool> {
        let has_match = self
            .names
            .locations
            .iter()
            .map(|it| it.lines.iter().any(|line| matches[line.function as usize]));
        let has_match = Vec::from_iter(has_match);
        let ends_search = self.by_place(|it| !on_wakers && it.kind == FrameKind::Waker);
        // The first match, or the end of the search, settles it for all callees.
        let verdicts = self.stacks.inherited(None, |place, outer| {
            outer.or((has_match[place] || ends_search[place]).then_some(!ends_search[place]))
        });
        let passes = Vec::from_iter(verdicts.into_iter().map(|it| it == Some(true)));
        self.stacks.keep_only(&passes);
        passes
    }

    /// At the outermost match, so that a recursion leads straight out.
    fn end_at(&mut self, matches: &[bool], on_wakers: bool) {
        let passes = self.focus(matches, on_wakers);
        let is_callee = Vec::from_iter(
            self.stacks
                .nodes
                .iter()
                .map(|node| passes.get(node.caller as usize) == Some(&true)),
        );
        self.stacks.leave_out(|node, _| is_callee[node]);
        for location in &mut self.names.locations {
            let outermost = location
                .lines
                .iter()
                .rposition(|line| matches[line.function as usize]);
            location.lines = location.lines[outermost.unwrap_or(0)..].into();
        }
    }

    fn hide(&mut self, matches: &[bool]) {
        // Without the frame that names a waker, its stack would pass for the waiter's.
        let functions = &self.names.functions;
        let is_shown = |line: &Line| {
            !matches[line.function as usize]
                || functions[line.function as usize].kind == FrameKind::Waker
        };
        let mut is_hidden = Vec::new();
        for location in &mut self.names.locations {
            let shown = Box::from_iter(location.lines.iter().copied().filter(is_shown));
            is_hidden.push(shown.is_empty());
            if !shown.is_empty() {
                location.lines = shown;
            }
        }
        self.stacks.leave_out(|_, place| is_hidden[place]);
    }

    /// Each line gets a function that is called after its group. Neighbours of one file or binary become one frame.
    fn group(&mut self, grouping: Grouping) {
        let Names {
            locations,
            functions,
            texts,
        } = &mut *self.names;
        for location in locations.iter_mut() {
            let mut regroup = |line: &Line| {
                let function = &functions[line.function as usize];
                let (binary, source) = (
                    &texts[function.binary as usize],
                    line.source
                        .map(|(file, line)| (&texts[file as usize], line)),
                );
                let name = match (grouping, source) {
                    _ if function.ownership == Ownership::NoCode => return *line,
                    (Grouping::Line, Some((file, line))) => format!(
                        "{} {}:{line}",
                        function.name,
                        String::from_utf8_lossy(file_name(file.as_bytes()))
                    )
                    .into(),
                    (Grouping::Line, None) => return *line,
                    (Grouping::File, Some((file, _))) => file.clone(),
                    _ => binary.clone(),
                };
                let group = Function {
                    name,
                    ..function.clone()
                };
                Line {
                    function: number(functions, group),
                    is_inlined: line.is_inlined && grouping == Grouping::Line,
                    ..*line
                }
            };
            let mut lines = Vec::from_iter(location.lines.iter().map(&mut regroup));
            lines.dedup_by(|a, b| {
                grouping != Grouping::Line
                    && functions[a.function as usize].name == functions[b.function as usize].name
            });
            location.lines = lines.into();
        }
        let lines = |node: u32| {
            Some(&locations[self.stacks.nodes.get(node as usize)?.frame as usize].lines)
        };
        let name = |line: &Line| &functions[line.function as usize].name;
        let repeats = |(node, caller): (u32, u32)| {
            Some(matches!(&lines(node)?[..], [only] if name(only) == name(&lines(caller)?[0])))
        };
        let repeats = Vec::from_iter(
            (0..)
                .zip(self.stacks.nodes.iter().map(|it| it.caller))
                .map(repeats),
        );
        self.stacks
            .leave_out(|node, _| grouping != Grouping::Line && repeats[node] == Some(true));
    }
}
