//! What is asked of a binary about each address, and what it answers.

use std::sync::Arc;

/// Where a frame stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// In a file, the offset. Elsewhere, the address.
    pub offset: u64,
    /// It is where a call returns to, so the call itself lies before it.
    pub is_return: bool,
}

impl Address {
    /// An offset within the instruction at which the frame stands.
    pub fn inside(&self) -> u64 {
        self.offset.wrapping_sub(self.is_return.into())
    }
}

/// A function, and where it was in its source. All text is [`safe`](crate::safe).
#[derive(Clone, Debug, Default)]
pub struct SourceFrame {
    /// Empty if it is unknown.
    pub name: Arc<str>,
    /// The file and the line.
    pub source: Option<(Arc<str>, u32)>,
}

/// What is known of one address.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// Innermost first.
    pub inlined: Vec<SourceFrame>,
    /// The function that those were inlined into.
    pub function: SourceFrame,
    /// If that has no name: where it starts, or else the address.
    pub unnamed_at: Option<u64>,
}

impl Found {
    /// Nothing but a name.
    pub fn named(name: Arc<str>) -> Self {
        Self {
            function: SourceFrame { name, source: None },
            ..Self::default()
        }
    }

    pub(crate) fn unnamed(offset: u64) -> Self {
        Self {
            unnamed_at: Some(offset),
            ..Self::default()
        }
    }
}

/// Why a binary's addresses have no names. Each has its own cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    /// It has no full table of symbols.
    Stripped,
    /// No file of that build was found.
    NotFound,
    /// Its build is unknown.
    Unproven,
    /// There is no address of the kernel to measure from.
    KernelHidden,
    /// No list of that kernel's symbols was found.
    OtherKernel,
    /// No perf map names any of them.
    NoPerfMap,
}

/// One for each address, and why those without a name have none, if that can be cured.
pub type Answers = (Vec<Found>, Option<Lack>);
