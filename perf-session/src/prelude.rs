//! All that a reader needs before the first sample.

use crate::{Config, Error, Notice, Workload};
use perf_data::{Attr, AttrFlags, Comm, Encoder, Header, TimeConv, WallClock};
use perf_evsel::{OpenEvents, Scope};
use perf_mmap::TimeConversion;
use perf_synth::{BuildIds, Machine, TaskScan};
use std::sync::Arc;
use std::time::Duration;

/// Of the descriptions of BPF programs.
const MOST_BPF_BYTES: u64 = 4 << 20;

/// Reads the kernel's totals: lost samples by event, and lost side band. Linux before 6.0 has none.
pub(crate) type ReadLosses = Box<dyn Fn() -> Option<(Vec<u64>, u64)> + Send>;

pub(crate) struct Prelude {
    pub(crate) header: Header,
    pub(crate) machine: Machine,
    /// Records about the events and the kernel, which hold for the whole recording.
    pub(crate) machine_records: Vec<u8>,
    /// Records about what exists at the start, and may end.
    pub(crate) task_records: Vec<u8>,
    pub(crate) build_ids: Option<BuildIds>,
    pub(crate) read_losses: ReadLosses,
}

#[cfg(any(test, feature = "replay"))]
impl Prelude {
    /// For records that come from no kernel.
    pub(crate) fn bare(header: Header, machine: Machine, read_losses: ReadLosses) -> Self {
        Self {
            header,
            machine,
            machine_records: Vec::new(),
            task_records: Vec::new(),
            build_ids: None,
            read_losses,
        }
    }
}

/// A live recording that is about to start. Its side band must be on, so that whatever is born
/// after `/proc` was read is not missed.
pub(crate) struct Subject<'a> {
    pub(crate) config: &'a Config,
    pub(crate) events: &'a Arc<OpenEvents>,
    pub(crate) scope: Scope,
    pub(crate) workload: Option<&'a Workload>,
    pub(crate) time_conversion: Option<TimeConversion>,
    pub(crate) wall_clock: Option<WallClock>,
}

impl Subject<'_> {
    pub(crate) fn prelude(&self, notify: &mut dyn FnMut(Notice)) -> Result<Prelude, Error> {
        let machine = Machine::current();
        let mut header = self.header(&machine)?;
        let attrs: Vec<Attr> = header.events.iter().map(|event| event.attr).collect();
        let encoder = Encoder::new(&attrs[0]);
        let samples_kernel = attrs
            .iter()
            .any(|attr| !attr.has(AttrFlags::EXCLUDE_KERNEL));

        let (mut machine_records, mut warnings) = (Vec::new(), Vec::new());
        if let Some(conversion) = self.time_conversion {
            encoder.time_conv(&mut machine_records, &time_conv(conversion));
        }
        self.events.encode_tool_records(&mut machine_records);
        if samples_kernel {
            warnings = machine.kernel_maps(&encoder, &mut machine_records);
        }
        let any = |flag| attrs.iter().any(|attr| attr.has(flag));
        let mut task_records = Vec::new();
        if samples_kernel && any(AttrFlags::BPF_EVENT) {
            machine.bpf_programs(&encoder, &mut task_records);
            // The header counts towards a limit on size, and each file of a rotation would repeat it.
            let room = match (self.config.rotation, self.config.max_bytes) {
                (Some(_), _) => 0,
                (None, limit) => {
                    limit.map_or(MOST_BPF_BYTES, |limit| MOST_BPF_BYTES.min(limit / 16))
                }
            };
            machine.describe_bpf_programs(
                room as usize,
                &mut header.features,
                &encoder,
                &mut task_records,
            );
        }
        if self.config.synthesis.cgroups && any(AttrFlags::CGROUP) {
            machine.cgroups(&encoder, &mut task_records);
        }
        let scan = TaskScan::new(&machine)
            .maps(self.config.synthesis.maps)
            .data_maps(any(AttrFlags::MMAP_DATA))
            .namespaces(any(AttrFlags::NAMESPACES))
            .build_ids_in_maps(any(AttrFlags::BUILD_ID))
            .timeout(self.config.synthesis.timeout)
            .threads(self.config.synthesis.threads);
        warnings.extend(self.scan_tasks(&scan, &encoder, &mut task_records));
        // A missing `/proc` is the one cause of both gaps.
        warnings.dedup();
        warnings
            .into_iter()
            .for_each(|warning| notify(Notice::Warning(warning)));

        let build_ids = self.config.build_ids.clone().map(|choice| {
            BuildIds::new(&machine)
                .of_recording(&header)
                .all(choice.all)
                .cache(choice.cache)
                .kernel(samples_kernel)
                .vmlinux(choice.vmlinux)
                .jit_naming(choice.jit_naming)
        });
        let events = self.events.clone();
        let read_losses = Box::new(move || {
            events
                .losses()
                .map(|losses| (losses.per_event, losses.side_band))
        });
        Ok(Prelude {
            header,
            machine,
            machine_records,
            task_records,
            build_ids,
            read_losses,
        })
    }

    fn header(&self, machine: &Machine) -> Result<Header, Error> {
        let events = self.events.events();
        let mut features = machine.features();
        features.version(concat!("perf-record ", env!("CARGO_PKG_VERSION")).as_bytes());
        features.command_line(&self.config.command_line);
        self.events.describe(&mut features);
        let tracepoints = self.events.tracepoints();
        if let Some(tracefs) = self.events.tracefs().filter(|_| !tracepoints.is_empty()) {
            features.tracing_data(perf_synth::tracing_data(tracefs, &tracepoints)?);
        }
        let clock = self.config.request.sampling.clock.map(|clock| clock.id());
        if let Some(resolution) = clock.and_then(resolution_of) {
            features.clock_resolution(resolution.as_nanos() as u64);
        }
        if let Some(wall_clock) = self.wall_clock {
            features.set_wall_clock(clock, wall_clock);
        }
        Ok(Header::new(events, features))
    }

    fn scan_tasks(&self, scan: &TaskScan, encoder: &Encoder, out: &mut Vec<u8>) -> Vec<String> {
        match (self.scope, self.workload) {
            (Scope::Workload, Some(workload)) => {
                // The kernel reports the rest, from the exec on. Readers know this name as a stand-in.
                let pid = workload.pid();
                encoder.comm(
                    out,
                    &Comm {
                        pid,
                        tid: pid,
                        name: b"perf-exec",
                        exec: false,
                    },
                );
                Vec::new()
            }
            _ if !self.config.synthesis.tasks => Vec::new(),
            (Scope::System, _) => scan.all(encoder, out),
            _ => scan.processes(&self.events.processes(), encoder, out),
        }
    }
}

/// Of one of the clocks that events can use.
fn resolution_of(id: i32) -> Option<Duration> {
    rustix::time::clock_getres(id.try_into().ok()?)
        .try_into()
        .ok()
}

fn time_conv(conversion: TimeConversion) -> TimeConv {
    let (cycles, mask) = conversion.short_counter.unwrap_or_default();
    let short = conversion.short_counter.is_some();
    TimeConv {
        shift: conversion.shift.into(),
        mult: conversion.mult.into(),
        zero: conversion.zero,
        cycles,
        mask,
        short,
    }
}
