//! The records that give samples their names.

use crate::BuildId;
use crate::record::{Kind, Record};
use crate::wire::{MISC_KERNEL, take, until_nul};

const MISC_MODE_MASK: u16 = 7;
pub(crate) const MISC_COMM_EXEC: u16 = 1 << 13;
pub(crate) const MISC_FORK_WITHOUT_MAPS: u16 = 1 << 13;
pub(crate) const MISC_MMAP_DATA: u16 = 1 << 13;
pub(crate) const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const MISC_SWITCH_OUT: u16 = 1 << 13;
const MISC_SWITCH_PREEMPTED: u16 = 1 << 14;

#[inline]
fn body_of<'a>(record: Record<'a>, kinds: &[Kind]) -> Option<&'a [u8]> {
    kinds.contains(&record.kind()).then(|| record.body())
}

/// A thread's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Comm<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The name, of which 15 bytes are stored.
    pub name: &'a [u8],
    /// Whether an exec set it.
    pub exec: bool,
}

impl<'a> Comm<'a> {
    /// Reads a COMM record.
    pub fn parse(record: Record<'a>) -> Option<Self> {
        let mut body = body_of(record, &[Kind::COMM])?;
        let [pid, tid] = take(&mut body)?;
        let exec = record.misc() & MISC_COMM_EXEC != 0;
        Some(Self {
            pid,
            tid,
            name: until_nul(body),
            exec,
        })
    }
}

/// A thread that begins or ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// Its process.
    pub pid: u32,
    /// The parent's process.
    pub ppid: u32,
    /// The thread.
    pub tid: u32,
    /// The parent thread.
    pub ptid: u32,
}

impl Task {
    /// Reads a FORK or EXIT record.
    pub fn parse(record: Record<'_>) -> Option<Self> {
        let [pid, ppid, tid, ptid] = take(&mut body_of(record, &[Kind::FORK, Kind::EXIT])?)?;
        Some(Self {
            pid,
            ppid,
            tid,
            ptid,
        })
    }

    /// Whether a FORK record gives a new process its parent's mappings, as the kernel's do.
    pub fn copies_maps(record: Record<'_>) -> bool {
        record.misc() & MISC_FORK_WITHOUT_MAPS == 0
    }
}

/// What identifies a mapped file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileId {
    /// Only its path does.
    #[default]
    Unknown,
    /// Its place on disk.
    Inode {
        /// The device's major number.
        major: u32,
        /// The device's minor number.
        minor: u32,
        /// The inode's number.
        inode: u64,
        /// The inode's generation, or 0.
        generation: u64,
    },
    /// Its contents.
    BuildId(BuildId),
}

impl FileId {
    fn parse(body: &mut &[u8], misc: u16) -> Option<Self> {
        if misc & MISC_MMAP_BUILD_ID != 0 {
            let [len, ..]: [u8; 4] = take(body)?;
            let id: [u8; 20] = take(body)?;
            return Some(Self::BuildId(BuildId::new(id.get(..len.into())?)));
        }
        Some(match (take::<[u32; 2]>(body)?, take::<[u64; 2]>(body)?) {
            ([0, 0], [0, 0]) => Self::Unknown,
            ([major, minor], [inode, generation]) => Self::Inode {
                major,
                minor,
                inode,
                generation,
            },
        })
    }
}

/// A range of addresses and what lies there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mapping<'a> {
    /// The process, or `u32::MAX` for the kernel.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub len: u64,
    /// The offset in the file, in bytes.
    pub pgoff: u64,
    /// Which file it is.
    pub file: FileId,
    /// The `PROT_` bits of mmap(2).
    pub prot: u32,
    /// The `MAP_` bits of mmap(2).
    pub flags: u32,
    /// The file, or a name such as `[vdso]`. 4095 bytes are stored.
    pub path: &'a [u8],
    /// Whether it is not executable.
    pub data: bool,
    /// Whether it is the kernel or a module.
    pub kernel: bool,
}

/// What lies behind a [`Mapping`], as far as its record tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// A file with a path.
    File,
    /// The library that the kernel gives to each process.
    Vdso,
    /// A memfd, which holds a program or a JIT's code. Only its contents tell which.
    MemoryFile,
    /// Plain memory, such as a JIT fills.
    Anonymous,
    /// No code of a process: data, the kernel, or a special page such as `[vsyscall]`.
    Nothing,
}

impl<'a> Mapping<'a> {
    /// What lies behind it.
    pub fn backing(&self) -> Backing {
        // The kernel's names for what is not a file, such as `//anon`, start with two slashes.
        let anonymous = [
            &b"//"[..],
            b"[anon",
            b"[heap]",
            b"/dev/zero",
            b"/anon_hugepage",
        ];
        match self.path {
            _ if self.kernel || self.data => Backing::Nothing,
            b"[vdso]" => Backing::Vdso,
            path if path.starts_with(b"/memfd:") => Backing::MemoryFile,
            path if anonymous.iter().any(|start| path.starts_with(start)) => Backing::Anonymous,
            [b'/', ..] => Backing::File,
            _ => Backing::Nothing,
        }
    }

    /// Whether it is executable memory with no file on disk behind it, such as a JIT fills.
    pub fn is_generated_code(&self) -> bool {
        matches!(self.backing(), Backing::Anonymous | Backing::MemoryFile)
    }

    /// Reads an MMAP or MMAP2 record.
    pub fn parse(record: Record<'a>) -> Option<Self> {
        let mut body = body_of(record, &[Kind::MMAP, Kind::MMAP2])?;
        let misc = record.misc();
        let [pid, tid] = take(&mut body)?;
        let [start, len, pgoff] = take(&mut body)?;
        let (file, [prot, flags]) = match record.kind() {
            Kind::MMAP2 => (FileId::parse(&mut body, misc)?, take(&mut body)?),
            _ => (FileId::Unknown, [0, 0]),
        };
        Some(Self {
            pid,
            tid,
            start,
            len,
            pgoff,
            file,
            prot,
            flags,
            path: until_nul(body),
            data: misc & MISC_MMAP_DATA != 0,
            kernel: misc & MISC_MODE_MASK == MISC_KERNEL,
        })
    }
}

/// A thread's namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespaces {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Device and inode of each, in the order net, uts, ipc, pid, user, mnt, cgroup.
    pub links: Vec<(u64, u64)>,
}

impl Namespaces {
    /// Reads a NAMESPACES record.
    pub fn parse(record: Record<'_>) -> Option<Self> {
        let mut body = body_of(record, &[Kind::NAMESPACES])?;
        let [pid, tid] = take(&mut body)?;
        let count: u64 = take(&mut body)?;
        let links = (0..count).map(|_| take::<[u64; 2]>(&mut body).map(Into::into));
        Some(Self {
            pid,
            tid,
            links: links.collect::<Option<_>>()?,
        })
    }
}

/// A cgroup's id and path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cgroup<'a> {
    /// The id that samples carry.
    pub id: u64,
    /// The path below the hierarchy's root. 4095 bytes are stored.
    pub path: &'a [u8],
}

impl<'a> Cgroup<'a> {
    /// Reads a CGROUP record.
    pub fn parse(record: Record<'a>) -> Option<Self> {
        let mut body = body_of(record, &[Kind::CGROUP])?;
        let id = take(&mut body)?;
        Some(Self {
            id,
            path: until_nul(body),
        })
    }
}

/// Kernel code that was made at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ksymbol<'a> {
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub len: u32,
    /// 1 for a BPF program, 2 for a trampoline.
    pub kind: u16,
    /// Whether it goes away.
    pub unregister: bool,
    /// The symbol, of which 511 bytes are stored.
    pub name: &'a [u8],
}

impl<'a> Ksymbol<'a> {
    /// The [`kind`](Self::kind) of a BPF program.
    pub const BPF: u16 = 1;

    /// Reads a KSYMBOL record.
    pub fn parse(record: Record<'a>) -> Option<Self> {
        let mut body = body_of(record, &[Kind::KSYMBOL])?;
        let (start, len) = (take(&mut body)?, take(&mut body)?);
        let [kind, flags]: [u16; 2] = take(&mut body)?;
        Some(Self {
            start,
            len,
            kind,
            unregister: flags & 1 != 0,
            name: until_nul(body),
        })
    }
}

/// Records that did not fit a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lost {
    /// The descriptor that wrote next, which need not be the one that lost them.
    pub id: u64,
    /// How many.
    pub count: u64,
}

impl Lost {
    /// Reads a LOST record.
    pub fn parse(record: Record<'_>) -> Option<Self> {
        let [id, count] = take(&mut body_of(record, &[Kind::LOST])?)?;
        Some(Self { id, count })
    }
}

/// A context switch, for the thread in the record's trailer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Switch {
    /// It gets a CPU.
    In,
    /// It leaves its CPU to wait for something.
    Blocked,
    /// It leaves its CPU although it could go on. Before Linux 4.17 this looks like `Blocked`.
    Preempted,
}

impl Switch {
    /// Reads a SWITCH or SWITCH_CPU_WIDE record.
    #[inline]
    pub fn parse(record: Record<'_>) -> Option<Self> {
        body_of(record, &[Kind::SWITCH, Kind::SWITCH_CPU_WIDE])?;
        Some(match record.misc() {
            misc if misc & MISC_SWITCH_OUT == 0 => Self::In,
            misc if misc & MISC_SWITCH_PREEMPTED == 0 => Self::Blocked,
            _ => Self::Preempted,
        })
    }
}
