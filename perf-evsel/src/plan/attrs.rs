//! Applies the sampling options, and each event's own terms, to its attr.

use perf_data::{Attr, AttrFlags as Flag, ReadFormat, SampleType as Field};

use super::{Purpose, Scope, Subject};
use crate::error::{Error, Result};
use crate::event::Selected;
use crate::host::Host;
use crate::options::{Arch, BranchFilter, CallGraph, Rate, Registers, VECTOR_LENGTH};
use crate::request::Sampling;

const DEFAULT_FREQUENCY: u64 = 4000;

pub(super) struct Configurer<'a> {
    pub(super) sampling: &'a Sampling,
    pub(super) subject: &'a Subject,
    pub(super) host: &'a Host,
    pub(super) notes: &'a mut Vec<String>,
}

pub(crate) fn sample(attr: &mut Attr, fields: Field, on: bool) {
    let mut all = attr.sample_type();
    all.set(fields, on);
    attr.set_sample_type(all);
}

impl Configurer<'_> {
    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn check_options(&mut self) -> Result<()> {
        if self.sampling.all_user && self.sampling.all_kernel {
            return Err(Error::usage(
                "--all-user and --all-kernel leave nothing to sample; give one of them",
            ));
        }
        if self.sampling.stacks.user_callchains && self.sampling.stacks.kernel_callchains {
            self.note("--user-callchains with --kernel-callchains leaves call stacks empty; give one of them".into());
        }
        Ok(())
    }

    pub(super) fn configure_group(
        &mut self,
        events: &mut [Selected],
        purpose: Purpose,
    ) -> Result<()> {
        self.apply_ratios(events)?;
        let waits = purpose == Purpose::Sampling && self.sampling.start_disabled;
        for (rank, event) in events.iter_mut().enumerate() {
            if self.subject.per_thread && !event.overrides.cpus.is_empty() {
                return Err(Error::usage(
                    "--per-thread follows a thread to every CPU, so it does not work with the term 'cpu'; leave out one of them",
                ));
            }
            event.modifiers.apply(&mut event.attr, rank == 0);
            event.attr.set(Flag::INHERIT, self.inherits(event));
            // The members of a group run whenever their leader does.
            if rank == 0 {
                self.hold_back(&mut event.attr, !waits);
            }
            if purpose == Purpose::Trigger {
                self.configure_trigger(event)?;
            } else {
                self.configure_sampled(event)?;
            }
        }
        let sampler = events
            .iter()
            .position(|event| !event.cannot_sample)
            .unwrap_or(0);
        events.swap(0, sampler);
        if let [first, others @ ..] = events {
            if !others.is_empty() && first.attr.sample_type().contains(Field::READ) {
                read_through(&mut first.attr, others);
                others
                    .iter_mut()
                    .for_each(|other| other.optional_registers = first.optional_registers);
            }
            // The kernel copies a group to a new thread whole, or not at all.
            let inherits = first.attr.has(Flag::INHERIT);
            others
                .iter_mut()
                .for_each(|other| other.attr.set(Flag::INHERIT, inherits));
        }
        events.swap(0, sampler);
        Ok(())
    }

    fn inherits(&self, event: &Selected) -> bool {
        // Readers would take a whole CPU's counts for those of each thread.
        let reads_whole_cpus = self.subject.scope == Scope::System && event.modifiers.has('S');
        // The kernel does not map an inherited event that follows its thread across CPUs.
        event.overrides.inherit.unwrap_or(self.subject.inherit)
            && !self.subject.per_thread
            && !reads_whole_cpus
    }

    /// Opens the event switched off, and if it is to `start` with a launched command, arranges that.
    pub(super) fn hold_back(&self, attr: &mut Attr, start: bool) {
        attr.set(Flag::DISABLED, true);
        attr.set(
            Flag::ENABLE_ON_EXEC,
            start && self.subject.scope == Scope::Workload,
        );
    }

    fn configure_trigger(&mut self, event: &mut Selected) -> Result<()> {
        event.attr.set_sample_type(Field::TID | Field::TIME);
        event.attr.wakeup = 1;
        self.set_clock(&mut event.attr);
        self.set_rate(event, None)
    }

    fn configure_sampled(&mut self, event: &mut Selected) -> Result<()> {
        let options = self.sampling;
        self.set_common(&mut event.attr);
        self.set_rate(event, options.rate)?;
        self.set_levels(&mut event.attr);
        let (attr, own) = (&mut event.attr, &event.overrides);
        let is_tracepoint = attr.kind == Attr::TYPE_TRACEPOINT;
        // With this field, the kernel samples every software event and ignores a fixed period.
        let varies = attr.has(Flag::FREQ) || is_tracepoint && own.rate.is_none();
        sample(attr, Field::PERIOD, options.fields.period.unwrap_or(varies));
        if is_tracepoint {
            sample(attr, Field::RAW | Field::CPU | Field::TIME, true);
        }
        if let Some(on) = own.timestamps {
            sample(attr, Field::TIME, on);
        }
        if options.no_samples {
            attr.sample_period = 0;
        }
        sample(attr, Field::READ, event.modifiers.has('S'));
        if event.modifiers.has('R') {
            sample(attr, Field::WEIGHT_STRUCT, true);
        }
        attr.set(
            Flag::WRITE_BACKWARD,
            own.overwrite.unwrap_or(options.rings.overwrite),
        );
        if let Some(branches) = own.branches.unwrap_or(options.fields.branches) {
            sample(attr, Field::BRANCH_STACK, true);
            attr.branch_sample_type = branches.bits();
        }
        attr.sample_regs_intr = options.fields.intr_regs.map_or(0, Registers::bits);
        attr.sample_regs_user = options.fields.user_regs.map_or(0, Registers::bits);
        sample(attr, Field::REGS_INTR, options.fields.intr_regs.is_some());
        sample(attr, Field::REGS_USER, options.fields.user_regs.is_some());
        self.set_call_graph(event)
    }

    /// What the tracking event shares with the sampled ones.
    pub(super) fn set_common(&self, attr: &mut Attr) {
        let options = self.sampling;
        let needs_time = options.fields.raw || options.records.switch_events;
        let fields = [
            (Field::IP | Field::TID, true),
            (
                Field::TIME,
                options.fields.timestamps.unwrap_or(true) || needs_time,
            ),
            (
                Field::CPU,
                options.fields.cpu || options.fields.raw || self.subject.scope == Scope::System,
            ),
            (Field::RAW, options.fields.raw),
            (Field::ADDR, options.fields.data_addresses),
            (
                Field::DATA_SRC,
                options.fields.data_addresses || options.fields.data_source,
            ),
            (Field::PHYS_ADDR, options.fields.physical_addresses),
            (Field::DATA_PAGE_SIZE, options.fields.data_page_size),
            (Field::CODE_PAGE_SIZE, options.fields.code_page_size),
            (Field::WEIGHT_STRUCT, options.fields.weight),
            (Field::TRANSACTION, options.fields.transaction),
            (Field::CGROUP, options.records.all_cgroups),
        ];
        fields
            .into_iter()
            .for_each(|(field, on)| sample(attr, field, on));
        let mut values = ReadFormat::ID | ReadFormat::LOST;
        let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        values.set(times, options.records.stat || options.fields.running_time);
        attr.set_read_format(values);
        attr.set(Flag::SAMPLE_ID_ALL, true);
        attr.set(Flag::INHERIT_STAT, options.records.stat);
        attr.wakeup = options.rings.no_buffering.into();
        self.set_clock(attr);
    }

    fn set_clock(&self, attr: &mut Attr) {
        attr.set(Flag::USE_CLOCKID, self.sampling.clock.is_some());
        attr.clockid = self.sampling.clock.map_or(0, |clock| clock.id());
    }

    fn set_levels(&self, attr: &mut Attr) {
        if self.sampling.all_user || self.sampling.all_kernel {
            attr.set(Flag::EXCLUDE_KERNEL, self.sampling.all_user);
            attr.set(Flag::EXCLUDE_USER, self.sampling.all_kernel);
        }
    }

    fn set_rate(&mut self, event: &mut Selected, for_all: Option<Rate>) -> Result<()> {
        let chosen = event
            .overrides
            .rate
            .or(for_all)
            .or(event.overrides.suggested_rate);
        let rate = chosen.or(event.is_discrete().then_some(Rate::Period(1)));
        event
            .attr
            .set(Flag::FREQ, !matches!(rate, Some(Rate::Period(_))));
        let limit = || self.host.sysctl::<u64>("perf_event_max_sample_rate");
        event.attr.sample_period = match rate {
            Some(Rate::Period(period)) => period,
            Some(Rate::Frequency(hertz)) => self.allowed_frequency(hertz, limit())?,
            Some(Rate::MaxFrequency) => limit().ok_or_else(|| {
                Error::usage(
                    "cannot read kernel.perf_event_max_sample_rate for -F max; give a number",
                )
            })?,
            None => limit().unwrap_or(DEFAULT_FREQUENCY).min(DEFAULT_FREQUENCY),
        };
        Ok(())
    }

    fn allowed_frequency(&mut self, hertz: u64, limit: Option<u64>) -> Result<u64> {
        let Some(limit) = limit.filter(|&limit| hertz > limit) else {
            return Ok(hertz);
        };
        let problem = format!("{hertz} Hz is above the kernel's limit of {limit} Hz");
        let cure = format!(
            "sudo sysctl kernel.perf_event_max_sample_rate={}",
            hertz.min(i32::MAX as u64)
        );
        if self.sampling.strict_freq {
            return Err(Error::usage(format!(
                "{problem}\nuse -F max, or raise the limit: {cure}"
            )));
        }
        self.note(format!(
            "{problem}, so sampling at {limit} Hz; to raise it: {cure}"
        ));
        Ok(limit)
    }

    pub(super) fn set_call_graph(&mut self, event: &mut Selected) -> Result<()> {
        let (attr, own) = (&mut event.attr, &event.overrides);
        let implied = own.max_frames.map(|_| CallGraph::FRAME_POINTER);
        let mode = own.call_graph.or(self.sampling.call_graph).or(implied);
        let mut max_frames = own.max_frames;
        match mode {
            None | Some(CallGraph::Off) => return Ok(()),
            Some(
                CallGraph::FramePointer { max_frames: limit }
                | CallGraph::Deferred { max_frames: limit },
            ) => {
                max_frames = max_frames.or(limit);
                // A function that calls no other makes no frame, and only this register has its caller.
                if Arch::CURRENT == Arch::Aarch64 && !event.is_off_cpu {
                    attr.sample_regs_user |= Arch::CURRENT.registers("lr")?.bits();
                    sample(attr, Field::REGS_USER, true);
                }
            }
            Some(CallGraph::Dwarf { stack_bytes }) if self.sampling.stacks.unwind => {
                attr.sample_regs_user |= Arch::CURRENT.registers("")?.bits();
                attr.sample_stack_user = own.stack_bytes.unwrap_or(stack_bytes);
                sample(attr, Field::REGS_USER | Field::STACK_USER, true);
            }
            Some(CallGraph::Dwarf { stack_bytes }) => {
                copy_stacks(attr, own.stack_bytes.unwrap_or(stack_bytes))?;
                // perf 7 has these only for the term, and earlier versions for the flag too.
                if own.call_graph.is_some() {
                    sample(attr, Field::ADDR | Field::DATA_SRC, true);
                }
            }
            Some(CallGraph::Lbr) if attr.branch_sample_type != 0 => {
                return Err(Error::usage(
                    "--call-graph lbr and -b or -j both need the branch record; use --call-graph fp or dwarf",
                ));
            }
            Some(CallGraph::Lbr) => {
                sample(attr, Field::BRANCH_STACK, true);
                attr.branch_sample_type = BranchFilter::CALL_STACK.bits();
            }
        }
        if Arch::CURRENT == Arch::Aarch64 && attr.sample_stack_user != 0 && self.host.has_sve() {
            event.optional_registers = VECTOR_LENGTH & !attr.sample_regs_user;
            attr.sample_regs_user |= VECTOR_LENGTH;
        }
        sample(attr, Field::CALLCHAIN, true);
        attr.sample_max_stack = max_frames.unwrap_or(0);
        attr.set(
            Flag::EXCLUDE_CALLCHAIN_KERNEL,
            self.sampling.stacks.user_callchains,
        );
        // The function tracer may run inside a page fault, so the kernel reads no user stack for it.
        let is_function_tracer = event.name == "ftrace:function";
        if self.sampling.stacks.kernel_callchains || is_function_tracer {
            attr.set(Flag::EXCLUDE_CALLCHAIN_USER, true);
        } else if matches!(mode, Some(CallGraph::Deferred { .. })) {
            attr.set(Flag::DEFER_CALLCHAIN, true);
        }
        Ok(())
    }
}

fn copy_stacks(attr: &mut Attr, stack_bytes: u32) -> Result<()> {
    let to_begin_unwinding = if Arch::CURRENT == Arch::Aarch64 {
        "pc,sp"
    } else {
        "ip,sp"
    };
    let list = if attr.sample_regs_user == 0 {
        ""
    } else {
        to_begin_unwinding
    };
    attr.sample_regs_user |= Arch::CURRENT.registers(list)?.bits();
    attr.sample_stack_user = stack_bytes;
    attr.set(Flag::EXCLUDE_CALLCHAIN_USER, true);
    sample(attr, Field::REGS_USER | Field::STACK_USER, true);
    Ok(())
}

/// Only one of a group takes samples, usually its leader, and they hold every member's count.
fn read_through(sampler: &mut Attr, members: &mut [Selected]) {
    sampler.set_read_format(sampler.read_format() | ReadFormat::GROUP);
    for Selected {
        attr,
        cannot_sample,
        ..
    } in members
    {
        if *cannot_sample {
            attr.set_precise_ip(0);
        }
        attr.sample_period = 0;
        attr.set(Flag::FREQ, false);
        attr.set(Flag::WRITE_BACKWARD, sampler.has(Flag::WRITE_BACKWARD));
        attr.set_read_format(sampler.read_format());
        sample(attr, sampler.sample_type(), true);
        // Readers take the sampler's sample for each member's, so the layouts must agree.
        attr.sample_regs_user = sampler.sample_regs_user;
        attr.sample_stack_user = sampler.sample_stack_user;
    }
}
