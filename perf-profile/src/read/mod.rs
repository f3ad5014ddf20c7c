//! From recordings to a profile: for each, a survey of its tasks and then a count of its stacks.

mod batch;
mod counters;
mod deferred;
mod filter;
mod jitdump;
mod kernel_map;
mod notes;
mod queue;
mod survey;
mod threads;
mod waits;
mod worker;

use crate::binary::{Binaries, Code, FrameKind, Placement};
use crate::caveat::Caveat;
use crate::error::Error;
use crate::event::{self, Event};
use crate::names::{self, missing};
use crate::options::Options;
use crate::profile::Profile;
use crate::progress::Stage;
use crate::running::{Ran, Running};
use crate::shape::{self, Shape};
use crate::sink::Sink;
use crate::source::Source;
use crate::stacks::{StackTree, Stacks, Tally};
use crate::text::{Numbered, number, safe};
use batch::Batch;
use filter::Filter;
use perf_binaries::Locator;
use perf_data::Reaches;
use queue::Queue;
use rustc_hash::FxHashSet;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use survey::Survey;
use worker::{Stream, Worker};

/// More would only wait for the one thread that reads.
const MOST_WORKERS: usize = 16;
/// The most recordings whose warnings are given in full.
const MOST_WARNED: usize = 10;

/// What all recordings add to.
struct Reading<'a, S> {
    options: &'a Options,
    locator: &'a Arc<Locator>,
    filter: Filter<'a>,
    events: Vec<Event>,
    binaries: Binaries,
    /// Of threads, and of functions that a recording names itself.
    texts: Numbered<Box<[u8]>>,
    /// One for each worker.
    streams: Vec<Stream<(Tally, S)>>,
    ran: Ran,
}

impl Profile {
    /// Reads the recordings, on all cores, and merges them.
    ///
    /// Damage costs what follows it in that file, and gives a [warning](Self::warnings). So does a
    /// recording that cannot be read at all, as long as another can.
    pub fn read(sources: &[Source], options: &Options) -> Result<Self, Error> {
        Ok(Self::stream(sources, options, || ())?.0)
    }

    /// Like [`read`](Self::read), and also hands each sample to one of the sinks that `new_sink` makes.
    pub fn stream<S: Sink>(
        sources: &[Source],
        options: &Options,
        mut new_sink: impl FnMut() -> S,
    ) -> Result<(Self, Vec<S>), Error> {
        let (cache, mut given) = (options.cache.clone(), options.symbol_files.iter());
        let locator = Arc::new(given.try_fold(
            Locator::new(cache).with_archives(options.archives.clone()),
            Locator::with_file,
        )?);
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let mut reading = Reading {
            options,
            locator: &locator,
            filter: Filter::new(options),
            events: Vec::new(),
            binaries: Binaries::default(),
            texts: shape::FIRST_TEXTS
                .iter()
                .map(|text| text.as_bytes().into())
                .collect(),
            ran: Ran::default(),
            streams: (0..cores.min(MOST_WORKERS))
                .map(|number| Stream {
                    tree: StackTree::new(number),
                    sink: (Tally::new(options.thread_ids), new_sink()),
                    reaches: Reaches::default(),
                    not_unwound: 0,
                })
                .collect(),
        };
        if options.time.is_some() && sources.len() > 1 {
            for (index, source) in sources.iter().enumerate() {
                if let Ok(survey) = reading.survey(index, source) {
                    reading.filter.note_span(survey.time_covered());
                }
            }
        }
        let (mut lost, mut duration, mut warnings, mut unreadable) = (0_u64, None, Vec::new(), 0);
        let (mut losses, mut has_wakers, mut date) = (Vec::new(), false, None);
        let (mut throttles, mut all_time_runs) = (0, true);
        let (mut in_user_space, mut in_kernel) = (0_u64, 0_u64);
        for (index, source) in sources.iter().enumerate() {
            let mut survey = match reading.survey(index, source) {
                Err(Error::Read(damage @ perf_data::read::Error::Damaged(_)))
                    if unreadable + 1 < sources.len() =>
                {
                    unreadable += 1;
                    warnings.push(vec![format!("{damage}; it is left out")]);
                    continue;
                }
                survey => survey?,
            };
            reading.filter.note_span(survey.time_covered());
            reading.filter.check_times(&survey, source)?;
            let left_out = reading.count(index, source, &survey)?;
            survey.warn_of_unreadable_samples(left_out);
            lost = lost.saturating_add(survey.lost);
            losses.append(&mut survey.notes.losses);
            has_wakers |= survey.waits.has_wakers();
            date = date.or(survey.date);
            throttles += survey.notes.throttles;
            all_time_runs &= survey.notes.runs > 0;
            in_user_space = in_user_space.saturating_add(survey.notes.in_user_space);
            in_kernel = in_kernel.saturating_add(survey.notes.in_kernel);
            if let Some(span) = survey.time_covered() {
                duration = Some(
                    reading
                        .filter
                        .part_of(span)
                        .saturating_add(duration.unwrap_or(0)),
                );
            }
            warnings.extend(Some(survey.warnings).filter(|some| !some.is_empty()));
        }
        let title = title(sources);
        reading.filter.check_chosen(&title, &reading.texts)?;
        let origin = reading.filter.origin();
        let more = warnings.drain(MOST_WARNED.min(warnings.len())..).count();
        let mut warnings = warnings.concat();
        warnings.extend((more > 0).then(|| format!("{more} more recordings have warnings")));

        let Reading {
            mut events,
            binaries,
            mut texts,
            streams,
            ran,
            ..
        } = reading;
        if let count @ 1.. = streams.iter().map(|stream| stream.not_unwound).sum::<u64>() {
            warnings.push(format!("{count} samples are of 32-bit processes, whose stack copies are not unwound; record those with -g"));
        }
        let (mut stacks, mut reaches, mut sinks) =
            (Stacks::default(), Reaches::default(), Vec::new());
        for stream in streams {
            stacks = stacks.with((stream.tree, stream.sink.0));
            reaches = reaches.and(stream.reaches);
            sinks.push(stream.sink.1);
        }
        let mut running = Running::from_clocks(&events);
        if all_time_runs && !sources.is_empty() {
            stacks = running.complete(ran, &mut events, stacks, |name| {
                let code = Code::Named(FrameKind::Unknown);
                let binary = binaries.number(code, Placement::default());
                worker::named((binary, number(&mut texts, name.as_bytes().into())))
            });
        }
        let with_waits = events.iter().any(|event| event.is_wait);
        let [user, kernel] = [in_user_space, in_kernel].map(Duration::from_nanos);
        let mut caveats: Vec<_> = warnings.into_iter().map(Caveat::Incomplete).collect();
        caveats.extend((lost > 0).then_some(Caveat::Lost {
            samples: lost,
            with_waits,
        }));
        caveats.extend((throttles > 0).then_some(Caveat::Throttled(throttles)));
        caveats.extend(
            Caveat::of_kernel_time(user, kernel).filter(|_| !running.is_whole || !with_waits),
        );
        for (key, sum) in &stacks.sums {
            let event = &mut events[key.event as usize];
            event.samples += sum.samples;
            event.weight = event.weight.saturating_add(sum.weight);
        }
        if options.wakers && has_wakers {
            shape::add_sources_of_wakes(
                &mut stacks,
                binaries.number(Code::Named(FrameKind::Waker), Placement::default()),
            );
        }
        let binaries = binaries.into_list();
        let (mut names, lacks, failures) =
            names::find(&stacks, &binaries, &texts, &locator, options)?;
        caveats.extend(failures);
        let mut shape = Shape {
            stacks: &mut stacks,
            names: &mut names,
            binaries: &binaries,
        };
        shape.tidy(options, &events);
        caveats.extend(missing::caveat(shape.stacks, &binaries, &lacks));
        caveats.extend(missing::of_runtimes(
            shape.stacks,
            &binaries,
            shape.names,
            &lacks,
        ));
        caveats.extend(shape.choose(options));
        caveats.extend(locator.unused().map(|path| Caveat::UnusedSymbols {
            file: safe(path.as_os_str().as_bytes()),
            title: title.clone(),
        }));
        let mut profile = Self {
            losses,
            origin,
            date: date
                .and_then(|clock| {
                    clock
                        .date_at(origin)
                        .duration_since(std::time::UNIX_EPOCH)
                        .ok()
                })
                .unwrap_or_default(),
            grouping: options.grouping,
            is_inverted: options.invert,
            has_wakers,
            locator: locator.clone(),
            roots: Default::default(),
            reaches,
            title,
            events,
            stacks,
            binaries,
            inputs: locator.inputs(),
            names,
            thread_names: texts.iter().map(|text| safe(text)).collect(),
            has_thread_ids: options.thread_ids,
            duration: duration.map(Duration::from_nanos),
            lost,
            recordings: sources.len() - unreadable,
            running,
            warnings: caveats.iter().map(Caveat::to_string).collect(),
            caveats,
        };
        let threads = FxHashSet::from_iter(profile.stacks.sums.iter().map(|(key, _)| key.thread));
        profile.roots = threads
            .into_iter()
            .map(|thread| (thread, profile.root_name(thread)))
            .collect();
        Ok((profile, sinks))
    }
}

impl<S: Sink> Reading<'_, S> {
    fn survey(&mut self, recording: usize, source: &Source) -> Result<Survey, Error> {
        let report = |samples| {
            self.options
                .progress
                .set(Stage::Scanning { recording, samples })
        };
        Survey::take(
            source,
            self.locator,
            &self.binaries,
            &mut self.texts,
            report,
        )
    }

    /// The second reading. Returns how many samples make no sense.
    fn count(&mut self, recording: usize, source: &Source, survey: &Survey) -> Result<u64, Error> {
        let mut reader = source.reader()?;
        if !survey.is_of(reader.header()) {
            return Err(Error::Replaced(source.name().into()));
        }
        let events = event::merge(&mut self.events, &survey.header.events);
        let (options, binaries) = (self.options, &self.binaries);
        thread::scope(|scope| {
            let (to_count, full) =
                crossbeam_channel::bounded::<Batch>(4 * (self.streams.len() - 1));
            let (to_reuse, empty) = crossbeam_channel::unbounded();
            let mut workers = self
                .streams
                .iter_mut()
                .map(|stream| Worker::new((recording, survey), binaries, options, stream));
            let mut own = workers.next().expect("there is at least one core");
            for mut worker in workers {
                let (full, to_reuse) = (full.clone(), to_reuse.clone());
                // Without more threads, this one does it all.
                let _ = thread::Builder::new().spawn_scoped(scope, move || {
                    for mut batch in full {
                        worker.count(&mut batch);
                        let _ = to_reuse.send(batch);
                    }
                });
            }
            drop(full);
            // Rather than wait for the others, the thread that reads helps them.
            let send = |batch| match to_count.try_send(batch) {
                Ok(()) => empty.try_recv().unwrap_or_default(),
                Err(refused) => {
                    let mut batch = refused.into_inner();
                    own.count(&mut batch);
                    batch
                }
            };
            let mut queue = Queue::new(
                survey,
                &events,
                &mut self.filter,
                &mut self.texts,
                &mut self.ran,
                send,
            );
            // A file that grows is read as far as its survey got.
            while queue.samples() < survey.samples || queue.awaits_more() {
                match reader.next_record() {
                    Ok(Some(record)) => queue.take(record),
                    Ok(None) => break,
                    // The survey has told of it.
                    Err(_) => {}
                }
                if queue.samples().is_multiple_of(1024) {
                    let percent = 100 * queue.samples() / survey.samples.max(1);
                    options.progress.set(Stage::Counting { recording, percent });
                }
            }
            Ok(queue.finish())
        })
    }
}

fn title(sources: &[Source]) -> String {
    let name = |source: &Source| safe(source.name().as_os_str().as_bytes());
    crate::text::some_of(sources.iter().map(name), 1)
}
