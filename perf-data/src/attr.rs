//! `perf_event_attr`: what an event counts and what its records hold.

use bitflags::bitflags;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

bitflags! {
    /// The fields that each sample holds.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct SampleType: u64 {
        /// The instruction pointer.
        const IP = 1 << 0;
        /// Process and thread id.
        const TID = 1 << 1;
        /// A timestamp.
        const TIME = 1 << 2;
        /// The data address.
        const ADDR = 1 << 3;
        /// Counter values, laid out by [`ReadFormat`].
        const READ = 1 << 4;
        /// The call stack as the kernel walked it.
        const CALLCHAIN = 1 << 5;
        /// The id of the descriptor, or of its parent if inherited.
        const ID = 1 << 6;
        /// The CPU number.
        const CPU = 1 << 7;
        /// The sampling period.
        const PERIOD = 1 << 8;
        /// The id of the event itself, even if inherited.
        const STREAM_ID = 1 << 9;
        /// Tracepoint or driver data.
        const RAW = 1 << 10;
        /// Recent branches.
        const BRANCH_STACK = 1 << 11;
        /// User registers.
        const REGS_USER = 1 << 12;
        /// A copy of the user stack.
        const STACK_USER = 1 << 13;
        /// The cost of the sampled operation.
        const WEIGHT = 1 << 14;
        /// Where in the memory hierarchy the data was found.
        const DATA_SRC = 1 << 15;
        /// Like `ID`, at a fixed position.
        const IDENTIFIER = 1 << 16;
        /// Transactional memory flags.
        const TRANSACTION = 1 << 17;
        /// Registers at the interrupt.
        const REGS_INTR = 1 << 18;
        /// The physical data address.
        const PHYS_ADDR = 1 << 19;
        /// A piece of the AUX area.
        const AUX = 1 << 20;
        /// The cgroup id.
        const CGROUP = 1 << 21;
        /// The page size at the data address.
        const DATA_PAGE_SIZE = 1 << 22;
        /// The page size at the instruction pointer.
        const CODE_PAGE_SIZE = 1 << 23;
        /// Like `WEIGHT`, in three parts.
        const WEIGHT_STRUCT = 1 << 24;
        // Newer kernels define more bits, which must survive a round trip.
        const _ = !0;
    }

    /// The values that reading a counter gives.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ReadFormat: u64 {
        /// How long the event was enabled.
        const TOTAL_TIME_ENABLED = 1 << 0;
        /// How long it was on the PMU.
        const TOTAL_TIME_RUNNING = 1 << 1;
        /// The descriptor's id.
        const ID = 1 << 2;
        /// The values of the whole group.
        const GROUP = 1 << 3;
        /// The number of lost records (Linux 6.0).
        const LOST = 1 << 4;
        // Newer kernels define more bits, which must survive a round trip.
        const _ = !0;
    }

    /// The one-bit fields of an [`Attr`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AttrFlags: u64 {
        /// Starts switched off.
        const DISABLED = 1 << 0;
        /// Follows new threads and children.
        const INHERIT = 1 << 1;
        /// Always on the PMU.
        const PINNED = 1 << 2;
        /// The only group on the PMU.
        const EXCLUSIVE = 1 << 3;
        /// Leaves out user space.
        const EXCLUDE_USER = 1 << 4;
        /// Leaves out the kernel.
        const EXCLUDE_KERNEL = 1 << 5;
        /// Leaves out the hypervisor.
        const EXCLUDE_HV = 1 << 6;
        /// Leaves out the idle task.
        const EXCLUDE_IDLE = 1 << 7;
        /// Reports executable mappings.
        const MMAP = 1 << 8;
        /// Reports thread names.
        const COMM = 1 << 9;
        /// `sample_period` is a frequency.
        const FREQ = 1 << 10;
        /// Keeps counts per task.
        const INHERIT_STAT = 1 << 11;
        /// Switches on at the next exec.
        const ENABLE_ON_EXEC = 1 << 12;
        /// Reports forks and exits.
        const TASK = 1 << 13;
        /// `wakeup` counts bytes, not samples.
        const WATERMARK = 1 << 14;
        /// Reports mappings that are not executable.
        const MMAP_DATA = 1 << 17;
        /// Gives every record a trailer.
        const SAMPLE_ID_ALL = 1 << 18;
        /// Leaves out the host.
        const EXCLUDE_HOST = 1 << 19;
        /// Leaves out guests.
        const EXCLUDE_GUEST = 1 << 20;
        /// Leaves out kernel frames.
        const EXCLUDE_CALLCHAIN_KERNEL = 1 << 21;
        /// Leaves out user frames.
        const EXCLUDE_CALLCHAIN_USER = 1 << 22;
        /// Reports mappings with their inode.
        const MMAP2 = 1 << 23;
        /// Marks the names that come from an exec.
        const COMM_EXEC = 1 << 24;
        /// Takes times from `clockid`.
        const USE_CLOCKID = 1 << 25;
        /// Reports context switches.
        const CONTEXT_SWITCH = 1 << 26;
        /// Writes the ring downward, for overwriting.
        const WRITE_BACKWARD = 1 << 27;
        /// Reports namespaces.
        const NAMESPACES = 1 << 28;
        /// Reports kernel symbols that come and go.
        const KSYMBOL = 1 << 29;
        /// Reports BPF programs that come and go.
        const BPF_EVENT = 1 << 30;
        /// Writes to the AUX area.
        const AUX_OUTPUT = 1 << 31;
        /// Reports new cgroups.
        const CGROUP = 1 << 32;
        /// Reports changes to kernel code.
        const TEXT_POKE = 1 << 33;
        /// Reports mappings with their build id.
        const BUILD_ID = 1 << 34;
        /// Leaves the user frames of a call chain to a later record (Linux 6.19).
        const DEFER_CALLCHAIN = 1 << 38;
        /// Reports those frames, in CALLCHAIN_DEFERRED records.
        const DEFER_OUTPUT = 1 << 39;
        // Newer kernels define more bits, which must survive a round trip.
        const _ = !0;
    }
}

/// The kernel's `perf_event_attr`, laid out as perf_event_open(2) describes it.
///
/// It grows as the kernel's does, so its size is not promised. Nor are its `zerocopy` traits,
/// which are for this crate's own use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[non_exhaustive]
pub struct Attr {
    /// The PMU: one of the `TYPE_` constants, or a number from sysfs.
    pub kind: u32,
    /// How many bytes of this struct are meaningful.
    pub size: u32,
    /// Which event of that PMU.
    pub config: u64,
    /// The period, or with [`AttrFlags::FREQ`] the frequency.
    pub sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    /// Samples, or with [`AttrFlags::WATERMARK`] bytes, between wake-ups.
    pub wakeup: u32,
    /// The accesses that a breakpoint catches.
    pub bp_type: u32,
    /// More configuration; a breakpoint's address.
    pub config1: u64,
    /// More configuration; a breakpoint's length.
    pub config2: u64,
    /// Which branches to record.
    pub branch_sample_type: u64,
    /// Which user registers to record.
    pub sample_regs_user: u64,
    /// How many bytes of user stack to copy.
    pub sample_stack_user: u32,
    /// The clock, with [`AttrFlags::USE_CLOCKID`].
    pub clockid: i32,
    /// Which registers to record at the interrupt.
    pub sample_regs_intr: u64,
    /// Bytes of AUX data between wake-ups.
    pub aux_watermark: u32,
    /// The most frames in a call chain, or 0 for the system's limit.
    pub sample_max_stack: u16,
    reserved: u16,
    /// Bytes of AUX data in a sample.
    pub aux_sample_size: u32,
    aux_action: u32,
    /// Passed to the handler of a SIGTRAP.
    pub sig_data: u64,
    /// More configuration (Linux 6.3).
    pub config3: u64,
    /// More configuration (Linux 6.19).
    pub config4: u64,
}

const PRECISE_IP_SHIFT: u32 = 15;

impl Attr {
    /// Whether it is `cpu-clock` or `task-clock`, whose periods are nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.kind == Self::TYPE_SOFTWARE && self.config <= 1
    }

    /// Generic hardware events.
    pub const TYPE_HARDWARE: u32 = 0;
    /// Events that the kernel counts itself.
    pub const TYPE_SOFTWARE: u32 = 1;
    /// Tracepoints.
    pub const TYPE_TRACEPOINT: u32 = 2;
    /// Generic cache events.
    pub const TYPE_HW_CACHE: u32 = 3;
    /// Events in the CPU's own encoding.
    pub const TYPE_RAW: u32 = 4;
    /// Hardware breakpoints.
    pub const TYPE_BREAKPOINT: u32 = 5;

    /// An attr of 128 bytes, the largest that every reader takes, with all else zero.
    pub fn new(kind: u32, config: u64) -> Self {
        Self {
            kind,
            config,
            size: 128,
            ..Self::new_zeroed()
        }
    }

    /// The fields that each sample holds.
    #[inline]
    pub fn sample_type(&self) -> SampleType {
        SampleType::from_bits_retain(self.sample_type)
    }

    /// Replaces [`sample_type`](Self::sample_type).
    pub fn set_sample_type(&mut self, fields: SampleType) {
        self.sample_type = fields.bits();
    }

    /// The values that reading the counter gives.
    #[inline]
    pub fn read_format(&self) -> ReadFormat {
        ReadFormat::from_bits_retain(self.read_format)
    }

    /// Replaces [`read_format`](Self::read_format).
    pub fn set_read_format(&mut self, values: ReadFormat) {
        self.read_format = values.bits();
    }

    /// Whether all of these flags are set.
    #[inline]
    pub fn has(&self, flags: AttrFlags) -> bool {
        self.flags & flags.bits() == flags.bits()
    }

    /// Sets or clears these flags.
    pub fn set(&mut self, flags: AttrFlags, on: bool) {
        self.flags = if on {
            self.flags | flags.bits()
        } else {
            self.flags & !flags.bits()
        };
    }

    /// How little skid the event allows, from 0 (any) to 3 (none).
    pub fn precise_ip(&self) -> u8 {
        (self.flags >> PRECISE_IP_SHIFT) as u8 & 3
    }

    /// Replaces [`precise_ip`](Self::precise_ip). Levels above 3 count as 3.
    pub fn set_precise_ip(&mut self, level: u8) {
        self.flags &= !(3 << PRECISE_IP_SHIFT);
        self.flags |= u64::from(level.min(3)) << PRECISE_IP_SHIFT;
    }
}
