//! Whether a stored stack is whole. The unwinder decides that, and the chain carries its verdict.
//!
//! A whole stack has no mark. Any other ends in a context mark with no frames after it, which
//! readers pass over.

use crate::{Attr, CallChain, SampleType};

/// In `sample_stack_user`, where the kernel allows only multiples of 8: the chains carry verdicts.
pub(crate) const HAS_VERDICTS: u32 = 1;

/// How far a sample's user stack goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Reach {
    /// To its thread's first function.
    Whole,
    /// Its outer frames are missing.
    Cut,
    /// It has none, or no unwinder has walked it.
    #[default]
    Unknown,
}

impl Reach {
    /// Of a stored `chain` of the event `attr`.
    #[inline]
    pub fn of_chain(attr: &Attr, chain: impl DoubleEndedIterator<Item = u64>) -> Self {
        match attr.has_verdicts() {
            true => Self::marked_in(chain),
            false => Self::Unknown,
        }
    }

    /// The same for the entries of a chain whose event [has verdicts](Attr::has_verdicts).
    #[inline]
    pub fn marked_in(mut chain: impl DoubleEndedIterator<Item = u64>) -> Self {
        match chain.next_back() {
            Some(CallChain::USER_MARK) => Self::Cut,
            Some(CallChain::KERNEL_MARK) => Self::Unknown,
            _ if chain.any(|entry| entry == CallChain::USER_MARK) => Self::Whole,
            _ => Self::Unknown,
        }
    }

    /// What follows the user frames.
    pub fn mark(self) -> Option<u64> {
        match self {
            Self::Whole => None,
            Self::Cut => Some(CallChain::USER_MARK),
            Self::Unknown => Some(CallChain::KERNEL_MARK),
        }
    }
}

impl Attr {
    /// Whether its chains were unwound by a recorder that stores each one's [`Reach`].
    #[inline]
    pub fn has_verdicts(&self) -> bool {
        self.sample_stack_user == HAS_VERDICTS
            && !self.sample_type().contains(SampleType::STACK_USER)
    }
}

/// How many samples have each known [`Reach`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reaches {
    whole: u64,
    cut: u64,
}

impl Reaches {
    /// Counts this many samples.
    #[inline]
    pub fn add(&mut self, reach: Reach, samples: u64) {
        match reach {
            Reach::Whole => self.whole += samples,
            Reach::Cut => self.cut += samples,
            Reach::Unknown => {}
        }
    }

    /// The sum of both.
    #[must_use]
    pub fn and(self, more: Self) -> Self {
        Self {
            whole: self.whole + more.whole,
            cut: self.cut + more.cut,
        }
    }

    /// Rounded down to a tenth, so that only all is 100. `None` if no sample's reach is known.
    pub fn percent_whole(self) -> Option<f64> {
        Some((1000 * self.whole).checked_div(self.whole + self.cut)? as f64 / 10.0)
    }
}
