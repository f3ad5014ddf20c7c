//! What the user asked for, as typed.

use crate::options::{BranchFilter, CallGraph, Clock, CpuList, Rate, Registers};

/// Which events to record, on what, and what their samples hold.
///
/// The methods only store text, in order; [`Plan::new`](crate::Plan::new) interprets it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// What to record.
    pub target: Target,
    /// How to sample it.
    pub sampling: Sampling,
    pub(crate) steps: Vec<Step>,
    pub(crate) triggers: Vec<String>,
}

/// An option whose meaning depends on those before it.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Events(String),
    PfmEvents(String),
    Filter(String),
    ExcludeRecorder,
    Cgroups(String),
}

impl Request {
    /// Adds a list of events in perf's syntax (`-e`). With none, the default is CPU cycles.
    pub fn events(&mut self, text: &str) -> &mut Self {
        self.steps.push(Step::Events(text.into()));
        self
    }

    /// Adds a list of events in libpfm4's syntax (`--pfm-events`). Planning then loads that library.
    pub fn pfm_events(&mut self, text: &str) -> &mut Self {
        self.steps.push(Step::PfmEvents(text.into()));
        self
    }

    /// Filters the tracepoints of the latest [`events`](Self::events) call (`--filter`).
    /// A sample must pass all of its filters.
    pub fn filter(&mut self, text: &str) -> &mut Self {
        self.steps.push(Step::Filter(text.into()));
        self
    }

    /// Marks the tracepoints of the latest [`events`](Self::events) call as not wanted from
    /// the recorder's own threads (`--exclude-perf`).
    pub fn exclude_recorder(&mut self) -> &mut Self {
        self.steps.push(Step::ExcludeRecorder);
        self
    }

    /// Confines the events so far to cgroups (`-G`): the first name goes to the first event
    /// that has none yet, and so on. An empty name skips an event; a lone name covers them all.
    pub fn cgroups(&mut self, list: &str) -> &mut Self {
        self.steps.push(Step::Cgroups(list.into()));
        self
    }

    /// Adds events that are not recorded but wake the recorder (`--switch-output-event`).
    pub fn trigger_events(&mut self, text: &str) -> &mut Self {
        self.triggers.push(text.into());
        self
    }
}

/// The tasks or CPUs to record. With nothing set, that is the whole system.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Target {
    /// A command is launched. Beside another target, it only sets the duration.
    pub launches: bool,
    /// Running processes (`-p`).
    pub pids: Vec<u32>,
    /// Running threads (`-t`).
    pub tids: Vec<u32>,
    /// Every process of this user, by name or number (`-u`).
    pub user: Option<String>,
    /// Everything on every CPU (`-a`).
    pub all_cpus: bool,
    /// Everything on these CPUs (`-C`).
    pub cpus: Option<CpuList>,
    /// One ring for each thread instead of each CPU, and no inheritance (`--per-thread`).
    pub per_thread: bool,
    /// Whether new threads and children are followed (`--inherit`, `-i`). Unless
    /// [`tids`](Self::tids) are given, they are.
    pub inherit: Option<bool>,
}

/// When samples are taken and what they hold. An event's own terms take precedence.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sampling {
    /// How often to sample (`-F`, `-c`). The default is 4000 Hz, and every hit of a tracepoint.
    pub rate: Option<Rate>,
    /// Fail if the frequency is above the kernel's limit, instead of lowering it (`--strict-freq`).
    pub strict_freq: bool,
    /// Take no samples (`-n`).
    pub no_samples: bool,
    /// How to record call stacks (`-g`, `--call-graph`).
    pub call_graph: Option<CallGraph>,
    /// Sample only in the kernel (`--all-kernel`).
    pub all_kernel: bool,
    /// Sample only in user space (`--all-user`).
    pub all_user: bool,
    /// The event's id at a fixed position (`--sample-identifier`).
    pub sample_identifier: bool,
    /// The clock for timestamps (`-k`).
    pub clock: Option<Clock>,
    /// Put all events into one group (`--group`).
    pub group: bool,
    /// Do not sample until told to (`-D`).
    pub start_disabled: bool,
    /// Let the events of running tasks be on when they are opened, which makes attaching to many
    /// threads quicker. Read the rings at once, and still call [`start`](crate::OpenEvents::start).
    pub may_start_when_opened: bool,
    /// Add an event named `offcpu-time` that samples every context switch, and switch records on all
    /// CPUs (`--off-cpu`). The recorder [joins them](crate::OpenEvents::off_cpu) into waits.
    pub off_cpu: bool,
    /// With [`off_cpu`](Self::off_cpu), also sample each wake-up (`--wakers`).
    pub wakers: bool,
    /// More about call stacks.
    pub stacks: StackOptions,
    /// What else each sample holds.
    pub fields: SampleOptions,
    /// Which records there are beside samples.
    pub records: RecordOptions,
    /// How large the rings are, and how they are read.
    pub rings: RingOptions,
}

/// More about call stacks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StackOptions {
    /// The recorder unwinds the stack copies itself (`--unwind`). Samples then have all registers
    /// and the kernel's chain of frame pointers too, but no data addresses.
    pub unwind: bool,
    /// Stack copies get the largest size instead of the call graph's, if the rings can grow to match.
    pub grows_copies: bool,
    /// Only the kernel's part of call stacks (`--kernel-callchains`).
    pub kernel_callchains: bool,
    /// Only the user part of call stacks (`--user-callchains`).
    pub user_callchains: bool,
}

/// What else each sample holds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SampleOptions {
    /// Virtual data addresses (`-d`).
    pub data_addresses: bool,
    /// Where in the memory hierarchy the data was found (`--sample-mem-info`). Data addresses imply it.
    pub data_source: bool,
    /// Physical data addresses (`--phys-data`).
    pub physical_addresses: bool,
    /// The page size at the data address (`--data-page-size`).
    pub data_page_size: bool,
    /// The page size at the instruction pointer (`--code-page-size`).
    pub code_page_size: bool,
    /// The cost of the sampled operation (`-W`).
    pub weight: bool,
    /// Transactional memory flags (`--transaction`).
    pub transaction: bool,
    /// Timestamps (`-T`, `--no-timestamp`). They are on by default.
    pub timestamps: Option<bool>,
    /// The period in each sample (`-P`, `--no-period`). By default it is there where it varies.
    pub period: Option<bool>,
    /// The CPU number (`--sample-cpu`).
    pub cpu: bool,
    /// Raw data from every event (`-R`).
    pub raw: bool,
    /// Enabled and running times beside counter values (`--running-time`).
    pub running_time: bool,
    /// Recent branches (`-b`, `-j`).
    pub branches: Option<BranchFilter>,
    /// Registers at the interrupt (`-I`).
    pub intr_regs: Option<Registers>,
    /// User registers (`--user-regs`).
    pub user_regs: Option<Registers>,
}

/// Which records there are beside samples.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RecordOptions {
    /// Records of mappings that are not executable (`--data-mmap`, `--no-data-mmap`). By default
    /// they come with data addresses, and with stack copies that the reader unwinds.
    pub data_maps: Option<bool>,
    /// Counts for each thread (`-s`).
    pub stat: bool,
    /// Context switch records (`--switch-events`).
    pub switch_events: bool,
    /// Namespace records (`--namespaces`).
    pub namespaces: bool,
    /// Cgroup records, and the cgroup in each sample (`--all-cgroups`).
    pub all_cgroups: bool,
    /// Build ids in mapping records (`--buildid-mmap`).
    pub buildid_mmap: bool,
    /// Records of BPF programs that come and go (`--no-bpf-event`). They are on by default.
    pub bpf_events: Option<bool>,
}

/// How large the rings are, and how they are read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RingOptions {
    /// Keep only the latest samples, in rings that overwrite themselves (`--overwrite`).
    pub overwrite: bool,
    /// Wake the reader for every sample (`--no-buffering`).
    pub no_buffering: bool,
    /// The data bytes of each ring (`-m`), rounded up to a power of two and at least a page.
    /// By default this follows the expected data rate.
    pub bytes: Option<usize>,
    /// Without `bytes`, the most that all rings together should hold, if less than 256 MiB.
    /// A ring still gets 64 KiB, and room for a sample.
    pub budget: Option<usize>,
}
