//! How records are framed.

/// The type of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind(pub u32);

impl Kind {
    /// A mapping.
    pub const MMAP: Self = Self(1);
    /// Records that did not fit a ring.
    pub const LOST: Self = Self(2);
    /// A thread's name.
    pub const COMM: Self = Self(3);
    /// A thread ended.
    pub const EXIT: Self = Self(4);
    /// The kernel began to hold samples back.
    pub const THROTTLE: Self = Self(5);
    /// It stopped doing so.
    pub const UNTHROTTLE: Self = Self(6);
    /// A thread began.
    pub const FORK: Self = Self(7);
    /// A counter's value.
    pub const READ: Self = Self(8);
    /// A sample.
    pub const SAMPLE: Self = Self(9);
    /// A mapping, with its inode or build id.
    pub const MMAP2: Self = Self(10);
    /// Samples that one event lost.
    pub const LOST_SAMPLES: Self = Self(13);
    /// A context switch of a recorded task.
    pub const SWITCH: Self = Self(14);
    /// A context switch on a recorded CPU.
    pub const SWITCH_CPU_WIDE: Self = Self(15);
    /// A task's namespaces.
    pub const NAMESPACES: Self = Self(16);
    /// A kernel symbol came or went.
    pub const KSYMBOL: Self = Self(17);
    /// A BPF program came or went.
    pub const BPF_EVENT: Self = Self(18);
    /// A cgroup's id and path.
    pub const CGROUP: Self = Self(19);
    /// Kernel code changed.
    pub const TEXT_POKE: Self = Self(20);
    /// The user frames of earlier samples, whose chains end in its cookie.
    pub const CALLCHAIN_DEFERRED: Self = Self(22);
    /// An event, in a pipe.
    pub const HEADER_ATTR: Self = Self(64);
    /// Padding that readers skip (once HEADER_EVENT_TYPE).
    pub const FILLER: Self = Self(65);
    /// Tracepoint formats, in a pipe.
    pub const HEADER_TRACING_DATA: Self = Self(66);
    /// A build id, in a pipe.
    pub const HEADER_BUILD_ID: Self = Self(67);
    /// Lets a reader sort and deliver older records.
    pub const FINISHED_ROUND: Self = Self(68);
    /// Which CPU and thread each id belongs to.
    pub const ID_INDEX: Self = Self(69);
    /// Hardware trace data.
    pub const AUXTRACE: Self = Self(71);
    /// The recorded threads.
    pub const THREAD_MAP: Self = Self(73);
    /// The recorded CPUs.
    pub const CPU_MAP: Self = Self(74);
    /// An event's name, unit, scale or CPUs.
    pub const EVENT_UPDATE: Self = Self(78);
    /// How to turn cycle stamps into times.
    pub const TIME_CONV: Self = Self(79);
    /// A feature section, in a pipe.
    pub const HEADER_FEATURE: Self = Self(80);
    /// Compressed records.
    pub const COMPRESSED: Self = Self(81);
    /// The end of the synthesized records.
    pub const FINISHED_INIT: Self = Self(82);
    /// Compressed records, with a length and padding.
    pub const COMPRESSED2: Self = Self(83);
}

/// The length of the header that starts every record.
pub const HEADER_LEN: usize = 8;

/// A whole FINISHED_ROUND record.
pub const FINISHED_ROUND: [u8; HEADER_LEN] = {
    let [a, b, c, d] = Kind::FINISHED_ROUND.0.to_ne_bytes();
    let [e, f] = (HEADER_LEN as u16).to_ne_bytes();
    [a, b, c, d, 0, 0, e, f]
};

/// One whole record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a>(&'a [u8]);

impl<'a> Record<'a> {
    /// The record that `bytes` begins with, if it is whole.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let header = bytes.first_chunk::<HEADER_LEN>()?;
        let len = usize::from(u16::from_ne_bytes([header[6], header[7]]));
        if len < HEADER_LEN {
            return None;
        }
        bytes.get(..len).map(Self)
    }

    /// The record's type.
    #[inline]
    pub fn kind(self) -> Kind {
        Kind(u32::from_ne_bytes([
            self.0[0], self.0[1], self.0[2], self.0[3],
        ]))
    }

    /// The CPU mode and the flags in the header.
    #[inline]
    pub fn misc(self) -> u16 {
        u16::from_ne_bytes([self.0[4], self.0[5]])
    }

    /// The record with its header.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The record without its header.
    #[inline]
    pub fn body(self) -> &'a [u8] {
        &self.0[HEADER_LEN..]
    }
}

/// The records in `bytes`, up to the first that is not whole.
#[inline]
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let record = Record::first(bytes)?;
        bytes = &bytes[record.0.len()..];
        Some(record)
    })
}
