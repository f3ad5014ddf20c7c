//! Named, weighted stacks.

use crate::binary::{Binary, FrameKind};
use crate::caveat::Caveat;
use crate::event::Event;
use crate::names::Line;
use crate::names::Names;
use crate::options::Grouping;
use crate::running::Running;
use crate::sink::{StackId, Thread};
use crate::stacks::{Key, Stacks, Sum};
use perf_binaries::Locator;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::Duration;

/// The distinct stacks of one or more recordings, with names and weights.
///
/// All of its text is safe to show: control characters and invalid UTF-8 are escaped, as in `\n` and `\xff`.
#[derive(Debug)]
pub struct Profile {
    pub(crate) title: String,
    pub(crate) events: Vec<Event>,
    pub(crate) stacks: Stacks,
    pub(crate) binaries: Vec<Binary>,
    pub(crate) inputs: perf_data::read::Inputs,
    pub(crate) names: Names,
    pub(crate) thread_names: Vec<String>,
    pub(crate) has_thread_ids: bool,
    /// For each thread in the sums, what its stacks begin with.
    pub(crate) roots: FxHashMap<Thread, String>,
    pub(crate) duration: Option<Duration>,
    pub(crate) lost: u64,
    /// When records were lost, and how many.
    pub(crate) losses: Vec<(u64, u64)>,
    /// What spans of time count from, on the recordings' clock.
    pub(crate) origin: u64,
    /// The same since 1970, or zero if that is not known.
    pub(crate) date: Duration,
    pub(crate) grouping: Grouping,
    pub(crate) is_inverted: bool,
    pub(crate) has_wakers: bool,
    pub(crate) locator: Arc<Locator>,
    pub(crate) reaches: perf_data::Reaches,
    pub(crate) recordings: usize,
    pub(crate) running: Running,
    pub(crate) caveats: Vec<Caveat>,
    pub(crate) warnings: Vec<String>,
}

/// The samples of one event and thread that have the same stack.
#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    profile: &'a Profile,
    key: Key,
    sum: Sum,
}

/// One function on a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// Its name, or else its binary and the offset in that file, as in `libz.so.1+0x3a40`.
    pub name: &'a str,
    /// The file name of its binary, or a name such as `[kernel]`.
    pub binary: &'a str,
    /// What sort of code it is.
    pub kind: FrameKind,
    /// Whether the compiler inlined it into the next frame.
    pub is_inlined: bool,
    /// The source file and line, if they were [asked for](crate::Options::source_lines) and are known.
    pub source: Option<(&'a str, u32)>,
}

impl Profile {
    /// The binaries, debug files and files of JITs that its names came from.
    pub fn inputs(&self) -> &perf_data::read::Inputs {
        &self.inputs
    }

    /// The events of all recordings. Those that count the same thing are merged.
    ///
    /// Running time that is known only from context switches is the weight of a last one, `oncpu-time`.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// In no particular order. Several can have the same frames, so sum them up.
    pub fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        self.stacks.sums.iter().map(|&(key, sum)| Stack {
            profile: self,
            key,
            sum,
        })
    }

    /// From the first to the last sample of each recording, summed, within the chosen span of time.
    /// A wait counts from its start.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// How many samples the recordings lost.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// All that is known against it. Whoever shows it should tell of these.
    pub fn caveats(&self) -> &[Caveat] {
        &self.caveats
    }

    /// The [caveats](Self::caveats), as a sentence each.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Of the samples whose user stack was unwound, the percentage that reach their thread's first
    /// function, rounded down to a tenth. Of frame pointers alone it cannot be known.
    pub fn whole_stacks(&self) -> Option<f64> {
        self.reaches.percent_whole()
    }

    /// The name of a [streamed](Self::stream) sample's thread.
    pub fn thread_name(&self, thread: Thread) -> &str {
        &self.thread_names[thread.name as usize]
    }

    /// The frames of a [streamed](Self::stream) sample, innermost first. It has none if it is out of [focus](crate::Options::focus).
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = Frame<'_>> {
        self.frames_from(self.stacks.leaf_of(stack))
    }

    /// Whether its recordings tell who ended the waits.
    pub fn has_wakers(&self) -> bool {
        self.has_wakers
    }

    /// Innermost first.
    pub(crate) fn lines_of(&self, leaf: u32) -> impl Iterator<Item = &Line> + Clone {
        self.stacks
            .places_of(leaf)
            .flat_map(|place| &self.names.locations[place as usize].lines)
    }

    /// What a stack begins with. A process has its id only where those are kept, and it is asked for.
    pub(crate) fn root_name(&self, thread: Thread) -> String {
        let [name, process] =
            [thread.name, thread.process_name].map(|it| &self.thread_names[it as usize]);
        match (self.grouping, self.has_thread_ids) {
            (Grouping::Process, true) => format!("{process} (pid {})", thread.pid as i32),
            (Grouping::Process, false) => process.clone(),
            (Grouping::Thread, true) => format!("{name} (tid {})", thread.tid as i32),
            _ => name.clone(),
        }
    }

    fn frames_from(&self, leaf: u32) -> impl Iterator<Item = Frame<'_>> {
        self.lines_of(leaf).map(|line| {
            let function = &self.names.functions[line.function as usize];
            Frame {
                name: &function.name,
                binary: &self.names.texts[function.binary as usize],
                kind: function.kind,
                is_inlined: line.is_inlined,
                source: line
                    .source
                    .map(|(file, line)| (&*self.names.texts[file as usize], line)),
            }
        })
    }
}

impl<'a> Stack<'a> {
    /// Its event.
    pub fn event(&self) -> &'a Event {
        &self.profile.events[self.key.event as usize]
    }

    /// The thread's name at the time.
    pub fn thread_name(&self) -> &'a str {
        &self.profile.thread_names[self.key.thread.name as usize]
    }

    /// The process and the thread, if they were [kept apart](crate::Options::thread_ids).
    pub fn thread(&self) -> Option<(u32, u32)> {
        self.profile
            .has_thread_ids
            .then_some((self.key.thread.pid, self.key.thread.tid))
    }

    /// How many samples there are.
    pub fn samples(&self) -> u64 {
        self.sum.samples
    }

    /// The sum of their periods.
    pub fn weight(&self) -> u64 {
        self.sum.weight
    }

    /// Innermost first. There is at least one.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + use<'a> {
        self.profile.frames_from(self.key.leaf)
    }
}
