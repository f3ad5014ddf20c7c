//! The second reading's own work: gives each sample its thread, weight and chain, and batches the chosen ones.

use super::batch::{Batch, Facts, Woken};
use super::counters::Counters;
use super::deferred::{Deferred, Held};
use super::filter::Filter;
use super::notes::cpu_time;
use super::survey::Survey;
use super::threads::stand_in;
use super::waits::{WaitReader, Waker};
use crate::running::Ran;
use crate::stacks::Thread;
use crate::text::{Numbered, number};
use perf_data::record::{Kind, Record};
use perf_data::{Attr, CallChain, Reach, SampleFields, SampleType, Spent};
use perf_offcpu::WakerKind;
use perf_stacks::Clock;
use rustc_hash::FxHashMap;

/// The bit of `branch_sample_type` by which the branches are the calls that have not returned.
const BRANCH_CALL_STACK: u64 = 1 << 11;
const LINK_REGISTER: u32 = 30;
/// The mark for frames that are neither the kernel's nor the user's, such as a guest's.
const OTHER_MARK: u64 = -32_i64 as u64;

pub(super) struct Queue<'a, 'f, Send> {
    survey: &'a Survey,
    /// The profile's number for each of the recording's events.
    events: &'a [u32],
    filter: &'a mut Filter<'f>,
    texts: &'a mut Numbered<Box<[u8]>>,
    ran: &'a mut Ran,
    /// How many records of running time are still to come.
    runs_left: u64,
    /// Takes a batch, and gives an empty one.
    send: Send,
    is_of_aarch64: bool,
    clock: Clock,
    counters: Counters,
    deferred: Deferred,
    waits: WaitReader,
    stand_ins: FxHashMap<u32, u32>,
    batch: Batch,
    chain: Vec<u64>,
    samples: u64,
    damaged: u64,
}

impl<'a, 'f, Send: FnMut(Batch) -> Batch> Queue<'a, 'f, Send> {
    pub(super) fn new(
        survey: &'a Survey,
        events: &'a [u32],
        filter: &'a mut Filter<'f>,
        texts: &'a mut Numbered<Box<[u8]>>,
        ran: &'a mut Ran,
        send: Send,
    ) -> Self {
        Self {
            survey,
            events,
            filter,
            texts,
            ran,
            runs_left: survey.notes.runs,
            send,
            is_of_aarch64: survey
                .code
                .arch()
                .is_ok_and(|arch| arch == perf_unwind::Arch::Aarch64),
            clock: survey.code.clock(),
            counters: Counters::new(survey.notes.has_launch()),
            deferred: Deferred::default(),
            waits: WaitReader::new(&survey.header.events),
            stand_ins: FxHashMap::default(),
            batch: Batch::default(),
            chain: Vec::new(),
            samples: 0,
            damaged: 0,
        }
    }

    /// How many samples it has taken, chosen or not, and not counting damaged ones.
    pub(super) fn samples(&self) -> u64 {
        self.samples
    }

    pub(super) fn awaits_more(&self) -> bool {
        self.deferred.is_waiting() || self.runs_left > 0
    }

    pub(super) fn take(&mut self, record: Record<'_>) {
        match record.kind() {
            Kind::SAMPLE => match self.sample(record) {
                Some(()) => self.samples += 1,
                None => self.damaged += 1,
            },
            Kind::CALLCHAIN_DEFERRED => {
                let (_, tid) = self.survey.layouts.thread(record).unwrap_or_default();
                let done = self.deferred.frames(tid, record.body());
                self.push_held(done);
            }
            Kind::READ => self.run(record),
            _ => self.clock.observe(record),
        }
        if self.batch.is_full() {
            self.batch = (self.send)(std::mem::take(&mut self.batch));
        }
    }

    /// Returns how many samples were damaged.
    pub(super) fn finish(mut self) -> u64 {
        let rest = self.deferred.give_up();
        self.push_held(rest);
        (self.send)(self.batch);
        self.damaged
    }

    fn sample(&mut self, record: Record<'_>) -> Option<()> {
        let Survey {
            layouts, header, ..
        } = self.survey;
        let index = layouts.event_of(record)?;
        let event = &header.events[index];
        let fields = SampleFields::parse(&event.attr, record)?;
        let (mut ids, mut weight) = (
            layouts.thread(record).unwrap_or((u32::MAX, u32::MAX)),
            fields.period,
        );
        if Some(index) == self.waits.wakers {
            self.waits.take_waker(&event.attr, &fields, ids);
            return Some(());
        }
        self.chain.clear();
        if !fields.raw.is_empty() && event.name == perf_data::WAITS_EVENT {
            (ids, weight) = wait_of_bpf(fields.raw, &mut self.chain)?;
        } else {
            chain_of(&event.attr, record, &fields, &mut self.chain);
        }
        let stored = layouts.time(record);
        let time = self.clock.time_of(stored);
        let thread = self.thread(ids, time);
        let (mut wait, mut waker, mut chosen_time) = (None, None, stored);
        if let Some(time) = layouts
            .real_time(record)
            .filter(|_| Some(index) == self.waits.waits)
        {
            let (timing, its_waker) = self.waits.take_wait(&fields, ids.1, time);
            let (span, part) = self.filter.clip(&timing.span, weight);
            (chosen_time, weight) = (
                Some(span.start).filter(|_| !span.is_empty() || timing.span.is_empty()),
                part,
            );
            let later = || {
                self.survey
                    .waits
                    .later_waker(ids.1, timing.span.start)
                    .cloned()
            };
            waker = its_waker
                .or_else(later)
                .filter(|_| self.filter.wants_wakers());
            wait = Some(self.survey.waits.describe(
                ids.1,
                &timing,
                span,
                self.survey.time_covered().unwrap_or_default(),
            ));
        }
        let is_chosen = self
            .filter
            .admits(thread, &self.texts[thread.name as usize], chosen_time);
        let mut facts = Facts {
            stored_time: stored,
            cpu: fields.cpu,
            wait,
            reach: Reach::of_chain(&event.attr, fields.chain.entries()),
            is_first: true,
            event: self.events[index],
            thread,
            time,
            weight,
            link: fields
                .user_register(LINK_REGISTER)
                .filter(|_| self.is_of_aarch64),
        };
        if !event.attr.sample_type().contains(SampleType::READ)
            || fields.counters().next().is_none()
        {
            if is_chosen {
                self.push(facts, record);
                if wait.is_some() && self.filter.wants_wakers() && self.waits.wakers.is_some() {
                    self.add_waker(waker);
                }
            }
            return Some(());
        }
        fields
            .counters()
            .try_for_each(|(id, _)| layouts.event_with_id(id).map(drop))?;
        for (id, total) in fields.counters() {
            let member = layouts.event_with_id(id)?;
            let weight = self
                .counters
                .growth(&event.attr, &fields, thread.tid, (id, total));
            if is_chosen && weight > 0 {
                self.push(
                    Facts {
                        event: self.events[member],
                        weight,
                        ..facts
                    },
                    record,
                );
                facts.is_first = false;
            }
        }
        Some(())
    }

    fn run(&mut self, record: Record<'_>) {
        let Survey {
            layouts, header, ..
        } = self.survey;
        let Some(run) = cpu_time(&header.events, layouts, record) else {
            return;
        };
        let Spent::ByThread { pid, tid } = run.spent else {
            return;
        };
        self.runs_left = self.runs_left.saturating_sub(1);
        let time = layouts.time(record).unwrap_or(0);
        let thread = self.thread((pid, tid), time);
        if self
            .filter
            .admits_thread(thread, &self.texts[thread.name as usize])
        {
            let sum = self
                .ran
                .entry(thread.summed(self.filter.keeps_thread_ids()))
                .or_default();
            *sum = sum.saturating_add(self.filter.share_of(run.nanoseconds, (run.since, time)));
        }
    }

    /// To the sample that was pushed last.
    fn add_waker(&mut self, by: Option<Waker>) {
        let name: Box<[u8]> = match &by {
            None if self.survey.kernel.is_for_cpu(&self.chain) => return,
            None => (*b"[waker unknown]").into(),
            Some(waker) if waker.stored.kind == WakerKind::Interrupt => {
                (*b"[woken by an interrupt]").into()
            }
            Some(waker) if waker.ids.0 == 0 => (*b"[woken by another pid namespace]").into(),
            // A thread that has exited has lost its own id.
            Some(waker) => match [waker.ids.1, waker.ids.0]
                .into_iter()
                .find_map(|id| self.survey.threads.at(id, waker.time))
            {
                Some(name) => [b"[woken by ", &*self.texts[name as usize], b"]"]
                    .concat()
                    .into(),
                None => format!("[woken by process {}]", waker.ids.0)
                    .into_bytes()
                    .into(),
            },
        };
        let name = number(self.texts, name);
        if let Some(last) = self.batch.samples.last_mut() {
            last.waker = Some(Woken { by, name }.into());
        }
    }

    fn thread(&mut self, (pid, tid): (u32, u32), time: u64) -> Thread {
        let name = self.name_of(tid, time);
        let process_name = if pid == tid {
            name
        } else {
            self.survey.threads.at(pid, time).unwrap_or(name)
        };
        Thread {
            name,
            process_name,
            pid,
            tid,
        }
    }

    fn name_of(&mut self, tid: u32, time: u64) -> u32 {
        let name = self.survey.threads.at(tid, time);
        name.unwrap_or_else(|| {
            *self
                .stand_ins
                .entry(tid)
                .or_insert_with(|| number(self.texts, stand_in(tid)))
        })
    }

    fn push(&mut self, facts: Facts, record: Record<'_>) {
        if Deferred::is_deferred(&self.chain) {
            let done = self.deferred.sample(facts, &self.chain);
            return self.push_held(done);
        }
        let has_copy = self.survey.layouts.has_place_for_stack(record);
        self.batch.push(
            facts,
            &self.chain,
            if has_copy { record.bytes() } else { &[] },
        );
    }

    fn push_held(&mut self, samples: Vec<Held>) {
        for (facts, chain) in samples {
            self.batch.push(facts, &chain, &[]);
        }
    }
}

/// The sample's call chain, led by its own address where the chain is of another context, or missing.
fn chain_of(attr: &Attr, record: Record<'_>, fields: &SampleFields<'_>, chain: &mut Vec<u64>) {
    let mark = match record.misc() & 7 {
        1 => CallChain::KERNEL_MARK,
        0 | 2 => CallChain::USER_MARK,
        _ => OTHER_MARK,
    };
    let mut entries = fields.chain.entries();
    if let Some(ip) = fields.ip
        && (entries.next() != Some(mark) || entries.next().is_none())
    {
        chain.extend([mark, ip]);
    }
    chain.extend(fields.chain.entries());
    if attr.branch_sample_type & BRANCH_CALL_STACK != 0 && fields.branch_sources().next().is_some()
    {
        match chain
            .iter()
            .position(|&entry| entry == CallChain::USER_MARK)
        {
            Some(user) => chain.truncate(user + 2),
            None => chain.push(CallChain::USER_MARK),
        }
        // They are the calls themselves, and a chain has addresses behind those.
        chain.extend(fields.branch_sources().map(|call| call.wrapping_add(1)));
    }
}

/// The thread, the length and the chain of a wait from stock perf 7, whose BPF program puts them in the raw bytes.
fn wait_of_bpf(raw: &[u8], chain: &mut Vec<u64>) -> Option<((u32, u32), u64)> {
    let (&pid, rest) = raw.split_first_chunk()?;
    let (&tid, rest) = rest.split_first_chunk()?;
    let mut words = rest
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_ne_bytes(word));
    let (period, len) = (words.next()?, words.next()?);
    chain.extend(words.take(len as usize));
    Some(((u32::from_ne_bytes(pid), u32::from_ne_bytes(tid)), period))
}
