//! Flags that say what to record.

use super::units;
use super::values::{self, Ids};
use clap::Args;
use perf_evsel::{BranchFilter, CallGraph, Clock, CpuList, Rate, Registers};
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Target")]
pub(crate) struct TargetFlags {
    /// Record every CPU; the default with no command and no other target
    #[arg(short, long)]
    pub(crate) all_cpus: bool,
    /// Record these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    pub(crate) cpu: Option<CpuList>,
    /// Attach to these processes, separated by commas
    #[arg(short, long, value_name = "PIDS")]
    pub(crate) pid: Vec<Ids>,
    /// Attach to these threads; new ones are followed only with --inherit
    #[arg(short, long, value_name = "TIDS")]
    pub(crate) tid: Vec<Ids>,
    /// Attach to every process of this user
    #[arg(short, long, value_name = "USER")]
    pub(crate) uid: Option<String>,
    /// Confine the events before this flag to these cgroups, one name for each
    #[arg(short = 'G', long, value_name = "NAMES")]
    cgroup: Vec<String>,
    /// Use a ring for each thread instead of each CPU, and follow no new tasks
    #[arg(long)]
    pub(crate) per_thread: bool,
    /// Do not follow new threads and children
    #[arg(short = 'i', long)]
    no_inherit: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Events")]
pub(crate) struct EventFlags {
    /// Events in perf's syntax; the default is cycles, or a clock where there is no PMU
    #[arg(short, long, value_name = "EVENTS")]
    pub(crate) event: Vec<String>,
    /// Events in libpfm4's syntax, such as INST_RETIRED:ANY_P:u; needs that library
    #[arg(long, value_name = "LIST")]
    pfm_events: Vec<String>,
    /// Keep only those hits of the last -e's tracepoints that pass this filter
    #[arg(long, value_name = "FILTER")]
    filter: Vec<String>,
    /// Leave out the hits of the last -e's tracepoints that our own threads cause
    #[arg(long)]
    exclude_perf: bool,
    /// Take this many samples a second, or 'max' (default 4000)
    #[arg(short = 'F', long, value_name = "HZ")]
    pub(crate) freq: Option<Rate>,
    /// Take a sample after every N events
    #[arg(short, long, value_name = "N", value_parser = Rate::parse_period)]
    pub(crate) count: Option<Rate>,
    /// Fail if -F is above the kernel's limit, instead of lowering it
    #[arg(long)]
    pub(crate) strict_freq: bool,
    /// Take no samples
    #[arg(short, long)]
    pub(crate) no_samples: bool,
    /// Put all events into one group
    #[arg(long)]
    pub(crate) group: bool,
    /// Sample only in user space
    #[arg(long)]
    pub(crate) all_user: bool,
    /// Sample only in the kernel
    #[arg(long)]
    pub(crate) all_kernel: bool,
    /// Also record where threads wait, and for how long; implies --unwind unless -g is given
    #[arg(long, default_value_if("wakers", "true", "true"))]
    pub(crate) off_cpu: bool,
    /// Also record who ends each wait; implies --off-cpu
    #[arg(long)]
    pub(crate) wakers: bool,
    /// Give each longer wait a sample of its own, and sum all others (default: 10, and others while they are few)
    #[arg(long, value_name = "MS", value_parser = units::milliseconds)]
    pub(crate) off_cpu_thresh: Option<Duration>,
    /// Record context switches
    #[arg(long)]
    pub(crate) switch_events: bool,
    /// Record what perf report --latency needs, which is context switches; not with -a
    #[arg(long)]
    pub(crate) latency: bool,
    /// Record mappings that are not executable; -d and --call-graph dwarf imply it
    #[arg(long)]
    data_mmap: bool,
    /// Record the namespaces of tasks
    #[arg(long)]
    pub(crate) namespaces: bool,
    /// Record cgroups, and the cgroup of each sample
    #[arg(long)]
    pub(crate) all_cgroups: bool,
    /// Record each thread's counts when it exits
    #[arg(short, long)]
    pub(crate) stat: bool,
    /// Do not record BPF programs
    #[arg(long)]
    no_bpf_event: bool,
}

#[derive(Args)]
#[command(next_help_heading = "What a sample holds")]
pub(crate) struct SampleFlags {
    /// The call stack, by frame pointers unless --call-graph says otherwise
    #[arg(short = 'g')]
    pub(crate) call_stacks: bool,
    /// The call stack, by fp[,FRAMES][,defer], dwarf[,BYTES] or lbr
    #[arg(long, value_name = "METHOD")]
    pub(crate) call_graph: Option<CallGraph>,
    /// Whole call stacks for any program: copy the stack, unwind it at once, and store only the chain
    #[arg(long)]
    pub(crate) unwind: bool,
    /// Have node, Java, Python and .NET name their code, by variables in the command's environment
    #[arg(long)]
    pub(crate) jit: bool,
    /// Only the user part of call stacks
    #[arg(long)]
    pub(crate) user_callchains: bool,
    /// Only the kernel part of call stacks
    #[arg(long)]
    pub(crate) kernel_callchains: bool,
    /// Keep the stale bytes with which the kernel pads each stack copy
    #[arg(long)]
    pub(crate) no_trim_stacks: bool,
    /// The virtual data address
    #[arg(short, long)]
    pub(crate) data: bool,
    /// Where in the memory hierarchy the data was found; -d implies it
    #[arg(long)]
    pub(crate) sample_mem_info: bool,
    /// The physical data address
    #[arg(long)]
    pub(crate) phys_data: bool,
    /// The page size at the data address
    #[arg(long)]
    pub(crate) data_page_size: bool,
    /// The page size at the instruction
    #[arg(long)]
    pub(crate) code_page_size: bool,
    /// The cost of the sampled operation
    #[arg(short = 'W', long)]
    pub(crate) weight: bool,
    /// Transactional memory flags
    #[arg(long)]
    pub(crate) transaction: bool,
    /// The time; on unless --no-timestamp is given
    #[arg(short = 'T', long)]
    timestamp: bool,
    /// Take times from this clock, such as monotonic
    #[arg(short = 'k', long, value_name = "CLOCK")]
    pub(crate) clockid: Option<Clock>,
    /// The period, even where it is fixed
    #[arg(short = 'P', long)]
    period: bool,
    /// The CPU number
    #[arg(long)]
    pub(crate) sample_cpu: bool,
    /// The event's id, at a fixed position
    #[arg(long)]
    pub(crate) sample_identifier: bool,
    /// Raw data, from every event
    #[arg(short = 'R', long)]
    pub(crate) raw_samples: bool,
    /// Enabled and running times beside the counts of :S events
    #[arg(long)]
    pub(crate) running_time: bool,
    /// The last branches taken, of any kind
    #[arg(short, long)]
    pub(crate) branch_any: bool,
    /// The last branches of these kinds, such as any_call,u
    #[arg(short = 'j', long, value_name = "KINDS")]
    pub(crate) branch_filter: Option<BranchFilter>,
    /// Registers at the interrupt; '?' lists their names
    #[arg(short = 'I', long, value_name = "NAMES", num_args = values::OPTIONAL, require_equals = true, default_missing_value = "")]
    pub(crate) intr_regs: Option<Registers>,
    /// User registers; '?' lists their names
    #[arg(long, value_name = "NAMES", num_args = values::OPTIONAL, require_equals = true, default_missing_value = "")]
    pub(crate) user_regs: Option<Registers>,
}
