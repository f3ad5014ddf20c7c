//! The bodies of code that frames lie in, whichever process or recording they come from.

use crate::text::{file_name, safe};
use indexmap::IndexMap;
use perf_binaries::{PerfMapKey, Runtime};
use perf_data::BuildId;
pub(crate) use perf_symbols::{Kernel, Module, Placement, VDSO};
use rustc_hash::FxBuildHasher;
use std::sync::{Mutex, PoisonError};

pub(crate) const KERNEL_IMAGE: &[u8] = b"[kernel.kallsyms]";

/// What sort of code a frame is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum FrameKind {
    /// A program or a library.
    User,
    /// Code that a JIT made.
    Generated,
    /// The kernel, a module or a BPF program.
    Kernel,
    /// No code, but the reason for a wait, such as `[preempted]`.
    WaitCause,
    /// No code, but who ended a wait. A recorded thread's own frames come further in.
    Waker,
    /// An address that no mapping holds, or `[callers unknown]` in place of the outer frames of a stack that was cut.
    Unknown,
}

/// What identifies a body of code. Each says what the offsets in it are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    /// All offsets are 0.
    Unknown,
    /// Stands for the outer frames of a stack that was cut. All offsets are 0.
    Cut,
    /// Offsets in the file. Without an id, nothing proves which build it was.
    File {
        path: Box<[u8]>,
        id: Option<BuildId>,
    },
    /// Addresses.
    Kernel(Kernel),
    /// Addresses.
    Module(Module),
    /// Addresses. The maps are of the process, and then of those that it was forked from.
    Generated(Box<[PerfMapKey]>, Option<Runtime>),
    /// Functions that the recording or a jitdump names. Offsets are the numbers of their names.
    Named(FrameKind),
}

#[derive(Clone, Debug)]
pub(crate) struct Binary {
    pub(crate) code: Code,
    pub(crate) placement: Placement,
    /// The last part of its path, or a name in brackets.
    pub(crate) label: String,
}

impl Code {
    pub(crate) fn kind(&self) -> FrameKind {
        match self {
            Self::Unknown | Self::Cut => FrameKind::Unknown,
            Self::File { .. } => FrameKind::User,
            Self::Kernel(_) | Self::Module(_) => FrameKind::Kernel,
            Self::Generated(..) => FrameKind::Generated,
            Self::Named(kind) => *kind,
        }
    }

    pub(crate) fn path(&self) -> &[u8] {
        match (self, self.kind()) {
            (Self::File { path, .. } | Self::Module(Module { path, .. }), _) => path,
            (Self::Kernel(_), _) => KERNEL_IMAGE,
            (_, FrameKind::User) => VDSO,
            (_, FrameKind::Generated) => b"[jit]",
            (_, FrameKind::Kernel) => b"[bpf]",
            (_, FrameKind::WaitCause | FrameKind::Waker) => b"[wait]",
            (_, FrameKind::Unknown) => b"[unknown]",
        }
    }

    pub(crate) fn build_id(&self) -> Option<BuildId> {
        match self {
            Self::File { id, .. }
            | Self::Module(Module { id, .. })
            | Self::Kernel(Kernel { id, .. }) => id.filter(|&id| !perf_binaries::is_made_up(id)),
            _ => None,
        }
    }

    fn label(&self) -> String {
        match self {
            Self::Kernel(_) => "[kernel]".into(),
            Self::Module(module) => format!("[{}]", module.name()),
            _ => {
                let name = file_name(self.path());
                safe(name.strip_suffix(b" (deleted)").unwrap_or(name))
            }
        }
    }
}

/// Numbers the binaries that any thread meets.
#[derive(Default)]
pub(crate) struct Binaries(Mutex<IndexMap<Code, Placement, FxBuildHasher>>);

impl Binaries {
    pub(crate) fn number(&self, code: Code, placement: Placement) -> u32 {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = known.entry(code);
        let number = entry.index() as u32;
        // The least, so that it does not matter which thread came first.
        let kept = entry.or_insert(placement);
        *kept = placement.min(*kept);
        number
    }

    pub(crate) fn into_list(self) -> Vec<Binary> {
        let known = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let binary = |(code, placement): (Code, _)| Binary {
            label: code.label(),
            code,
            placement,
        };
        known.into_iter().map(binary).collect()
    }
}
