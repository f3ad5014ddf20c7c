//! `-b` and `-j`.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::text::{choices, lookup, quoted};

const USER: u64 = 1 << 0;
const KERNEL: u64 = 1 << 1;
const HYPERVISOR: u64 = 1 << 2;
const ANY: u64 = 1 << 3;
const CALL_STACK: u64 = 1 << 11;
const NO_FLAGS: u64 = 1 << 14;
const NO_CYCLES: u64 = 1 << 15;
const HW_INDEX: u64 = 1 << 17;

const FILTERS: [(&str, u64); 21] = [
    ("any", ANY),
    ("any_call", 1 << 4),
    ("any_ret", 1 << 5),
    ("ind_call", 1 << 6),
    ("ind_jmp", 1 << 12),
    ("call", 1 << 13),
    ("cond", 1 << 10),
    ("u", USER),
    ("k", KERNEL),
    ("hv", HYPERVISOR),
    ("abort_tx", 1 << 7),
    ("in_tx", 1 << 8),
    ("no_tx", 1 << 9),
    ("call_stack", CALL_STACK),
    ("stack", CALL_STACK),
    ("no_flags", NO_FLAGS),
    ("no_cycles", NO_CYCLES),
    ("save_type", 1 << 16),
    ("hw_index", HW_INDEX),
    ("priv", 1 << 18),
    ("counter", 1 << 19),
];

/// Which taken branches a sample lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchFilter(u64);

impl BranchFilter {
    /// Every kind of branch (`-b`).
    pub const ANY: Self = Self(ANY);
    /// The user call stack, as `--call-graph lbr` reads it.
    pub(crate) const CALL_STACK: Self = Self(USER | CALL_STACK | NO_FLAGS | NO_CYCLES | HW_INDEX);
    /// The bit that Linux 5.7 added, and that `CALL_STACK` can do without.
    pub(crate) const HW_INDEX: u64 = HW_INDEX;
    /// The bits that Linux 4.5 added, and that only save work.
    pub(crate) const NO_DETAILS: u64 = NO_FLAGS | NO_CYCLES;

    /// The value of the attr's `branch_sample_type`.
    pub fn bits(self) -> u64 {
        self.0
    }
}

/// Reads a list such as `any_call,u`. Privilege levels alone mean any branch at those levels.
impl FromStr for BranchFilter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut bits = 0;
        for name in text.split(',') {
            bits |= lookup(&FILTERS, name).ok_or_else(|| {
                let cure = choices(name, FILTERS.map(|filter| filter.0));
                Error::usage(format!("unknown branch filter {}; {cure}", quoted(name)))
            })?;
        }
        let only_levels = bits & !(USER | KERNEL | HYPERVISOR) == 0;
        Ok(Self(if only_levels { bits | ANY } else { bits }))
    }
}
