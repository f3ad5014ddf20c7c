//! From flags as they were typed to a session's configuration. It opens nothing.

use crate::flags::{CommandLine, Flags, SwitchOutput, Usage};
use perf_evsel::{CallGraph, Request, Sampling, Target};
use perf_session::{BuildIdConfig, Config, Delay, OffCpu, Rotation, Synthesis};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) fn config(line: &CommandLine, cache: Option<PathBuf>) -> Result<Config, Usage> {
    let Flags {
        output,
        draining,
        steering,
        samples,
        events,
        ..
    } = &line.flags;
    let mut config = Config::default();
    config.request = request(line)?;
    config.threads.clone_from(&draining.threads);
    config.affinity = draining.affinity;
    config.realtime = draining
        .realtime
        .filter(|&priority| priority > 0)
        .map(|priority| priority as u8);
    config.buffer_bytes = draining
        .buffer_size
        .map_or(config.buffer_bytes, |bytes| bytes as usize);
    config.flush_bytes = draining
        .mmap_flush
        .map_or(config.flush_bytes, |bytes| bytes as usize);
    config.unwind = samples.unwind;
    config.off_cpu = events.off_cpu.then(|| {
        let mut off_cpu = OffCpu::default();
        off_cpu.threshold = events.off_cpu_thresh.unwrap_or(off_cpu.threshold);
        (off_cpu.times_short_waits, off_cpu.wakers) =
            (events.off_cpu_thresh.is_none(), events.wakers);
        off_cpu
    });
    config.trim_stacks = !samples.no_trim_stacks;
    config.checkpoint = match line.given.state("checkpoint") {
        Some(false) => None,
        _ => output
            .checkpoint
            .map_or(config.checkpoint, |checkpoint| checkpoint.0),
    };
    config.rotation = switch_output(&line.flags).map(|triggers| {
        let mut rotation = Rotation::default();
        (rotation.bytes, rotation.period) = (triggers.bytes, triggers.period);
        rotation
    });
    config.max_bytes = output.max_size.filter(|&bytes| bytes > 0);
    config.delay = steering
        .delay
        .clone()
        .filter(|delay| *delay != Delay::Until(Duration::ZERO));
    config.synthesis = synthesis(&line.flags);
    config.build_ids = build_ids(line, cache);
    config.command_line = command_line(line);
    Ok(config)
}

pub(crate) fn switch_output(flags: &Flags) -> Option<SwitchOutput> {
    let by_event = SwitchOutput {
        signal: true,
        ..SwitchOutput::default()
    };
    let by_event = (!flags.steering.switch_output_event.is_empty()).then_some(by_event);
    flags
        .steering
        .switch_output
        .iter()
        .copied()
        .chain(by_event)
        .reduce(SwitchOutput::and)
}

fn request(line: &CommandLine) -> Result<Request, Usage> {
    let mut request = Request::default();
    for (id, value) in line.given.iter() {
        let text = value.unwrap_or_default().to_string_lossy();
        match id {
            "event" => request.events(&text),
            "pfm_events" => request.pfm_events(&text),
            "filter" => request.filter(&text),
            "exclude_perf" => request.exclude_recorder(),
            "cgroup" => request.cgroups(&text),
            "switch_output_event" => request.trigger_events(&text),
            _ => continue,
        };
    }
    request.target = target(line);
    request.sampling = sampling(line)?;
    Ok(request)
}

fn target(line: &CommandLine) -> Target {
    let flags = &line.flags.target;
    let mut target = Target::default();
    target.launches = !line.flags.command.is_empty();
    target.pids = flags.pid.iter().flat_map(|ids| ids.0.clone()).collect();
    target.tids = flags.tid.iter().flat_map(|ids| ids.0.clone()).collect();
    target.user.clone_from(&flags.uid);
    target.all_cpus = flags.all_cpus;
    target.cpus.clone_from(&flags.cpu);
    target.per_thread = flags.per_thread;
    target.inherit = line.given.state("no_inherit").map(|given| !given);
    target
}

fn sampling(line: &CommandLine) -> Result<Sampling, Usage> {
    let Flags {
        events,
        samples,
        draining,
        symbols,
        steering,
        ..
    } = &line.flags;
    if events.freq.is_some() && events.count.is_some() {
        return Err(Usage(
            "-F and -c both say how often to sample; give one of them".into(),
        ));
    }
    if events.latency && line.flags.target.all_cpus {
        return Err(Usage(
            "--latency is about one program, so it does not work with -a; name a command or use -p, or use --switch-events".into(),
        ));
    }
    let mut sampling = Sampling::default();
    sampling.rate = events.freq.or(events.count);
    sampling.strict_freq = events.strict_freq;
    sampling.no_samples = events.no_samples;
    sampling.group = events.group;
    sampling.all_user = events.all_user;
    sampling.all_kernel = events.all_kernel;
    sampling.records.switch_events = events.switch_events || events.latency;
    sampling.records.data_maps = line.given.state("data_mmap");
    sampling.records.namespaces = events.namespaces;
    sampling.records.all_cgroups = events.all_cgroups;
    sampling.records.stat = events.stat;
    sampling.records.bpf_events = line.given.state("no_bpf_event").map(|given| !given);

    sampling.call_graph = samples.call_graph.or(samples
        .call_stacks
        .then_some(CallGraph::FramePointer { max_frames: None }));
    sampling.stacks.user_callchains = samples.user_callchains;
    sampling.stacks.kernel_callchains = samples.kernel_callchains;
    sampling.fields.data_addresses = samples.data;
    sampling.fields.data_source = samples.sample_mem_info;
    sampling.fields.physical_addresses = samples.phys_data;
    sampling.fields.data_page_size = samples.data_page_size;
    sampling.fields.code_page_size = samples.code_page_size;
    sampling.fields.weight = samples.weight;
    sampling.fields.transaction = samples.transaction;
    sampling.fields.timestamps = line.given.state("timestamp");
    // That of the times in a jitdump.
    sampling.clock = samples
        .clockid
        .or("monotonic".parse().ok().filter(|_| samples.jit));
    // Each Python call takes over 500 bytes of stack.
    if samples.jit && sampling.call_graph.is_none() && (samples.unwind || events.off_cpu) {
        sampling.call_graph = Some(CallGraph::Dwarf {
            stack_bytes: CallGraph::LARGEST_COPY,
        });
    }
    sampling.fields.period = line.given.state("period");
    sampling.fields.cpu = samples.sample_cpu;
    sampling.sample_identifier = samples.sample_identifier;
    sampling.fields.raw = samples.raw_samples;
    sampling.fields.running_time = samples.running_time;
    sampling.fields.branches = samples
        .branch_filter
        .or("any".parse().ok().filter(|_| samples.branch_any));
    sampling.fields.intr_regs = samples.intr_regs;
    sampling.fields.user_regs = samples.user_regs;

    sampling.rings.overwrite = steering.overwrite;
    sampling.rings.no_buffering = draining.no_buffering;
    sampling.rings.bytes = draining.mmap_pages;
    sampling.records.buildid_mmap = symbols.buildid_mmap;
    Ok(sampling)
}

fn synthesis(flags: &Flags) -> Synthesis {
    let mut synthesis = Synthesis::default();
    if let Some(kinds) = flags.symbols.synth {
        (synthesis.tasks, synthesis.maps, synthesis.cgroups) =
            (kinds.tasks, kinds.maps, kinds.cgroups);
    }
    synthesis.at_end = flags.symbols.tail_synthesize;
    synthesis.timeout = flags.symbols.proc_map_timeout.unwrap_or(synthesis.timeout);
    synthesis.threads = flags
        .symbols
        .num_thread_synthesize
        .unwrap_or(synthesis.threads);
    synthesis
}

fn build_ids(line: &CommandLine, cache: Option<PathBuf>) -> Option<BuildIdConfig> {
    let flags = &line.flags.symbols;
    let mut build_ids = BuildIdConfig::default();
    build_ids.cache = cache;
    build_ids.jit_naming = line.flags.samples.jit.then(Default::default);
    build_ids.all = flags.buildid_all;
    build_ids.vmlinux.clone_from(&flags.vmlinux);
    if flags.no_buildid_cache
        || (flags.buildid_mmap && line.given.state("no_buildid_cache").is_none())
    {
        build_ids.cache = None;
    }
    (!flags.no_buildid).then_some(build_ids)
}

/// Readers expect perf's form: the tool, `record`, the arguments.
fn command_line(line: &CommandLine) -> Vec<OsString> {
    let tool = std::env::current_exe().map_or("perf-record".into(), OsString::from);
    [tool, "record".into()]
        .into_iter()
        .chain(line.arguments.iter().cloned())
        .collect()
}
