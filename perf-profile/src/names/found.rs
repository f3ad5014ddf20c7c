//! What is asked of a binary about each place in it, and what it answers.

use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub(super) struct Question {
    pub(super) place: u32,
    pub(super) offset: u64,
    pub(super) is_return: bool,
    /// Some stack ends here.
    pub(super) is_outermost: bool,
}

impl Question {
    /// An offset within the instruction at which the frame stands.
    pub(super) fn inside(&self) -> u64 {
        self.offset.wrapping_sub(self.is_return.into())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct SourceFrame {
    pub(super) name: Arc<str>,
    pub(super) source: Option<(Arc<str>, u32)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Found {
    /// Innermost first.
    pub(super) inlined: Vec<SourceFrame>,
    pub(super) function: SourceFrame,
    /// The offset that has to do for the function's name.
    pub(super) unnamed_at: Option<u64>,
    pub(super) is_root: bool,
}

impl Found {
    pub(super) fn named(name: Arc<str>) -> Self {
        Self {
            function: SourceFrame { name, source: None },
            ..Self::default()
        }
    }

    pub(super) fn unnamed(offset: u64) -> Self {
        Self {
            unnamed_at: Some(offset),
            ..Self::default()
        }
    }
}

/// Why a binary's places have no names. Each has its own cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lack {
    Stripped,
    NotFound,
    /// The recording has no build id for it, and the file at its path is gone or may be another.
    Unproven,
    /// The recording has no address of the kernel to measure from.
    KernelHidden,
    OtherKernel,
    NoPerfMap,
}

/// One for each question, and why those without a name have none, if that can be cured.
pub(super) type Answers = (Vec<Found>, Option<Lack>);
