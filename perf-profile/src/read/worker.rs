//! Unwinds the samples of a batch, finds the binary and offset of each frame, and hands them to a sink.

use super::batch::{Batch, Woken};
use super::survey::Survey;
use crate::binary::{Binaries, Code, FrameKind, Placement, VDSO};
use crate::options::Options;
use crate::shape::OUTSIDE_WAKER;
use crate::sink::{Sample, Sink};
use crate::stacks::{Place, StackTree};
use perf_binaries::Identity;
use perf_data::record::Record;
use perf_data::{Backing, CallChain, Mapping, Reach, Reaches};
use perf_offcpu::WakerKind;
use perf_stacks::{ProcessSpace, RecentMaps, Walker, runtime_of};
use perf_symbols::TimedSymbols;
use perf_synth::ProcessMaps;
use std::ops::Range;

/// All context marks are at least this.
const FIRST_MARK: u64 = -4095_i64 as u64;
/// How many regions are at hand. A stack passes through few, but a JIT can have thousands.
const MOST_RECENT: usize = 32;

/// What one thread makes of its share of all recordings.
pub(super) struct Stream<S> {
    pub(super) tree: StackTree,
    pub(super) sink: S,
    pub(super) reaches: Reaches,
    /// The stack copies of 32-bit processes.
    pub(super) not_unwound: u64,
}

pub(super) struct Worker<'a, S> {
    stream: &'a mut Stream<S>,
    recording: usize,
    walker: Walker,
    maps: RecentMaps,
    wakers_maps: RecentMaps,
    keeps_kernel_frames: bool,
    /// A chain with the caller that it had skipped.
    mended: Vec<u64>,
    placer: Placer<'a>,
}

/// Turns the addresses of one process at a time into places.
struct Placer<'a> {
    survey: &'a Survey,
    binaries: &'a Binaries,
    wakers: u32,
    unknown: Place,
    cut: Place,
    jitted: u32,
    /// The last one used is first.
    recent: Vec<Region<'a>>,
    /// The stack so far, innermost first.
    places: Vec<Place>,
}

struct Region<'a> {
    addresses: Range<u64>,
    times: Range<u64>,
    binary: u32,
    /// What turns an address into an offset. Generated code has none.
    shift: Option<u64>,
    /// For generated code, each with the time until which it counts.
    jitdumps: Vec<(&'a TimedSymbols, u64)>,
}

impl<'a, S: Sink> Worker<'a, S> {
    pub(super) fn new(
        (recording, survey): (usize, &'a Survey),
        binaries: &'a Binaries,
        options: &Options,
        stream: &'a mut Stream<S>,
    ) -> Self {
        let number = |code| binaries.number(code, Placement::default());
        Self {
            stream,
            recording,
            walker: Walker::new(survey.code.arch().ok()),
            maps: RecentMaps::default(),
            wakers_maps: RecentMaps::default(),
            keeps_kernel_frames: options.kernel,
            mended: Vec::new(),
            placer: Placer {
                survey,
                binaries,
                wakers: number(Code::Named(FrameKind::Waker)),
                unknown: Place {
                    binary: number(Code::Unknown),
                    is_return: false,
                    offset: 0,
                },
                cut: Place {
                    binary: number(Code::Cut),
                    is_return: false,
                    offset: 0,
                },
                jitted: number(Code::Named(FrameKind::Generated)),
                recent: Vec::new(),
                places: Vec::new(),
            },
        }
    }

    /// Leaves the batch empty.
    pub(super) fn count(&mut self, batch: &mut Batch) {
        let (survey, placer) = (self.placer.survey, &mut self.placer);
        batch.samples.sort_by_key(|sample| sample.facts.thread.pid);
        for samples in batch
            .samples
            .chunk_by(|a, b| a.facts.thread.pid == b.facts.thread.pid)
        {
            let pid = samples[0].facts.thread.pid;
            let maps = survey.code.maps_of(pid, &mut self.maps);
            let mut space = ProcessSpace::new(maps, survey.code.library(), u64::MAX);
            placer.recent.clear();
            for sample in samples {
                let facts = sample.facts;
                let mut chain = &batch.chains[sample.chain.clone()];
                if let Some(link) = facts.link.filter(|_| sample.record.is_empty())
                    && let Some(mark) = chain
                        .iter()
                        .position(|&entry| entry == CallChain::USER_MARK)
                    && let Some(&pc) = chain.get(mark + 1)
                    && let Some(caller) = self
                        .walker
                        .caller_in_link_register(pc, link, facts.time, &mut space)
                {
                    self.mended.clear();
                    self.mended.extend(
                        chain[..mark + 2]
                            .iter()
                            .chain([&caller])
                            .chain(&chain[mark + 2..]),
                    );
                    chain = &self.mended;
                }
                let copy = Record::first(&batch.records[sample.record.clone()])
                    .and_then(|record| survey.layouts.stack_sample(record));
                self.stream.not_unwound += u64::from(
                    facts.is_first
                        && copy
                            .as_ref()
                            .is_some_and(|copy| copy.has_registers() && !copy.is_64_bit()),
                );
                let copy = copy.filter(|copy| copy.is_64_bit() && survey.code.arch().is_ok());
                let (unwound, reach) = copy.map_or((&[][..], facts.reach), |copy| {
                    self.walker.user_frames(&copy, facts.time, &mut space);
                    self.walker.last()
                });
                self.stream.reaches.add(reach, facts.is_first.into());
                placer.places.clear();
                if let Some(woken) = &sample.waker {
                    placer.place_waker(woken, &mut self.wakers_maps);
                }
                // The kernel's frames tell why a thread waits, so there they go only once they have names.
                let keeps_kernel = self.keeps_kernel_frames || facts.wait.is_some();
                placer.place(chain, (unwound, reach), (maps, facts.time), keeps_kernel);
                self.stream.sink.take(&Sample {
                    recording: self.recording,
                    event: facts.event,
                    time: facts.stored_time,
                    cpu: facts.cpu,
                    thread: facts.thread,
                    weight: facts.weight,
                    wait: facts.wait,
                    stack: self.stream.tree.stack(&placer.places),
                });
            }
        }
        batch.clear();
    }
}

impl<'a> Placer<'a> {
    /// A recorded waker's frames come after its name. Another's come before it, and only tell what to call it.
    fn place_waker(&mut self, woken: &Woken, maps: &mut RecentMaps) {
        let name = named((self.wakers, woken.name));
        let Some(waker) = &woken.by else {
            return self.places.push(name);
        };
        let is_recorded = waker.stored.kind == WakerKind::Recorded;
        self.places.extend((!is_recorded).then_some(name));
        let waiters_regions = std::mem::take(&mut self.recent);
        let maps = self.survey.code.maps_of(waker.ids.0, maps);
        self.place(&waker.chain, (&[], waker.reach), (maps, waker.time), true);
        self.recent = waiters_regions;
        self.places.push(if is_recorded {
            name
        } else {
            named((self.wakers, OUTSIDE_WAKER))
        });
    }

    /// Adds a stack. Any `unwound` frames take the place of the chain's user frames.
    fn place(
        &mut self,
        chain: &[u64],
        (unwound, reach): (&[u64], Reach),
        (maps, time): (&ProcessMaps, u64),
        keeps_kernel: bool,
    ) {
        // An unwinder has stored addresses within the calls.
        let (before, has_returns) = (self.places.len(), reach == Reach::Unknown);
        let (mut context, mut is_return, mut hidden) = (CallChain::USER_MARK, false, None);
        for &address in chain {
            if address >= FIRST_MARK {
                (context, is_return) = (address, false);
                continue;
            }
            let place = match context {
                CallChain::KERNEL_MARK => match self.survey.kernel.wait_cause_at(address) {
                    Some(cause) => Some(named(cause)),
                    None if keeps_kernel => Some(self.in_kernel(address, is_return, time)),
                    None => {
                        hidden = Some((address, is_return));
                        None
                    }
                },
                CallChain::USER_MARK if unwound.is_empty() => {
                    Some(self.in_process(address, is_return && has_returns, maps, time))
                }
                CallChain::USER_MARK => None,
                _ => Some(self.unknown),
            };
            self.places.extend(place);
            is_return = true;
        }
        for &address in unwound {
            let place = self.in_process(address, false, maps, time);
            self.places.push(place);
        }
        // A kernel thread has no user function to take its weight.
        if self.places.len() == before {
            let outermost =
                hidden.map(|(address, is_return)| self.in_kernel(address, is_return, time));
            self.places.push(outermost.unwrap_or(self.unknown));
        }
        self.places
            .extend((reach == Reach::Cut).then_some(self.cut));
    }

    fn in_kernel(&self, address: u64, is_return: bool, time: u64) -> Place {
        let (kernel, inside) = (&self.survey.kernel, address.wrapping_sub(is_return.into()));
        match kernel.program_at(inside, time) {
            Some(program) => named(program),
            None => Place {
                binary: kernel.binary_at(inside),
                is_return,
                offset: address,
            },
        }
    }

    #[inline]
    fn in_process(
        &mut self,
        address: u64,
        is_return: bool,
        maps: &ProcessMaps,
        time: u64,
    ) -> Place {
        let holds_it = |region: &Region<'_>| {
            region.addresses.contains(&address) && region.times.contains(&time)
        };
        match self.recent.iter().position(holds_it) {
            Some(0) => {}
            Some(index) => self.recent[..=index].rotate_right(1),
            None => {
                let Some((mapping, times)) = maps.lasting_at(address, time) else {
                    return self.unknown;
                };
                let region = self.region(&mapping, times, maps);
                self.recent.truncate(MOST_RECENT - 1);
                self.recent.insert(0, region);
            }
        }
        let Region {
            binary,
            shift,
            ref jitdumps,
            ..
        } = self.recent[0];
        let inside = address.wrapping_sub(is_return.into());
        match (jitdumps.iter()).find_map(|(dump, until)| dump.at(inside, time.min(*until))) {
            Some(name) => named((self.jitted, name)),
            None => Place {
                binary,
                is_return,
                offset: address.wrapping_add(shift.unwrap_or(0)),
            },
        }
    }

    fn region(&self, mapping: &Mapping<'_>, times: Range<u64>, maps: &ProcessMaps) -> Region<'a> {
        let &Mapping {
            pid,
            start,
            len,
            pgoff,
            path,
            ..
        } = mapping;
        let Survey {
            code: recorded,
            jitdumps: all_dumps,
            ..
        } = self.survey;
        let (library, mut jitdumps) = (recorded.library(), Vec::new());
        let file = |id| Code::File {
            path: path.into(),
            id,
        };
        let made = maps.made_at(start, times.start).unwrap_or(0);
        let authors = || recorded.processes().authors(pid, times.start, made);
        let identity = library.identify(mapping, times.start);
        // .NET's jitdump also names what was compiled ahead of time, in files that are not ELF.
        if !matches!(identity, Identity::Binary(_)) {
            jitdumps.extend(authors().filter_map(|(it, until)| Some((all_dumps.of(it)?, until))));
        }
        let code = match identity {
            Identity::Binary(id) => file(Some(id)),
            Identity::Generated if mapping.backing() != Backing::Nothing => {
                let perf_maps = authors().map(|(it, _)| library.files().perf_map_of(it));
                Code::Generated(perf_maps.collect(), runtime_of(maps, times.start))
            }
            Identity::Unproven | Identity::Generated => file(None),
        };
        // Old kernels give the vdso's address as its offset.
        let pgoff = if path == VDSO { 0 } else { pgoff };
        let is_generated = code.kind() == FrameKind::Generated;
        let placement = if is_generated {
            Placement::default()
        } else {
            Placement { pgoff, start, len }
        };
        Region {
            addresses: start..start.saturating_add(len),
            times,
            binary: self.binaries.number(code, placement),
            jitdumps,
            shift: (!is_generated).then(|| pgoff.wrapping_sub(start)),
        }
    }
}

pub(super) fn named((binary, name): (u32, u32)) -> Place {
    Place {
        binary,
        is_return: false,
        offset: name.into(),
    }
}
