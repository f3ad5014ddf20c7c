//! `-I` and `--user-regs`.

use std::str::FromStr;

use crate::error::{Error, ErrorKind, Result};
use crate::text::{choices, fold, quoted};

/// Names by bit number. A 64-bit kernel refuses the data segment registers, bits 12 to 15.
const X86_64: [&str; 24] = [
    "ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags", "cs", "ss", "", "", "", "",
    "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
];
/// Each takes two bits, from bit 32. Only precise events on some CPUs can sample them.
const X86_64_VECTOR: [&str; 16] = [
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
    "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
];
const AARCH64: [&str; 33] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14",
    "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27",
    "x28", "x29", "lr", "sp", "pc",
];
/// The vector length, on CPUs with SVE.
pub(crate) const VECTOR_LENGTH: u64 = 1 << 46;

/// An instruction set, which decides the names of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
    /// One for which this crate knows no registers.
    Other,
}

impl Arch {
    /// The one that this program was built for.
    pub(crate) const CURRENT: Self = if cfg!(target_arch = "x86_64") {
        Self::X86_64
    } else if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else {
        Self::Other
    };

    /// The registers that every CPU and event of this kind can sample.
    fn general(self) -> impl Iterator<Item = (&'static str, u64)> {
        let names: &[&str] = match self {
            Self::X86_64 => &X86_64,
            Self::Aarch64 => &AARCH64,
            Self::Other => &[],
        };
        let numbered = names.iter().zip(0..).filter(|(name, _)| !name.is_empty());
        numbered.map(|(&name, bit)| (name, 1 << bit))
    }

    fn table(self) -> Vec<(&'static str, u64)> {
        let mut table: Vec<_> = self.general().collect();
        match self {
            Self::X86_64 => table.extend((0..16).map(|n| (X86_64_VECTOR[n], 3 << (32 + 2 * n)))),
            Self::Aarch64 => table.push(("vg", VECTOR_LENGTH)),
            Self::Other => {}
        }
        table
    }

    /// The names that [`registers`](Self::registers) takes.
    fn register_names(self) -> Vec<&'static str> {
        self.table().into_iter().map(|(name, _)| name).collect()
    }

    /// Reads a list such as `ax,bx`. An empty one means all general registers.
    pub(crate) fn registers(self, list: &str) -> Result<Registers> {
        if self == Self::Other {
            let message = "register names are known only for x86-64 and aarch64; \
                           leave out -I, --user-regs and --call-graph dwarf";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        if list.trim().is_empty() {
            return Ok(Registers(self.general().map(|(_, bits)| bits).sum()));
        }
        let table = self.table();
        let mut mask = 0;
        for typed in list.split(',') {
            let folded = fold(typed);
            let name = self.usual_name(folded.trim_start_matches(['%', '$']));
            let found = table.iter().find(|(known, _)| *known == name);
            mask |= found.map(|(_, bits)| bits).ok_or_else(|| {
                let cure = choices(name, self.register_names());
                Error::usage(format!("unknown register {}; {cure}", quoted(typed)))
            })?;
        }
        Ok(Registers(mask))
    }

    /// Turns an assembler's name into perf's.
    fn usual_name(self, name: &str) -> &str {
        match (self, name, name.strip_prefix(['r', 'e'])) {
            (Self::X86_64, _, Some(rest)) if !rest.is_empty() && X86_64.contains(&rest) => rest,
            (Self::Aarch64, "fp", _) => "x29",
            (Self::Aarch64, "x30", _) => "lr",
            _ => name,
        }
    }
}

/// A set of CPU registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers(u64);

impl Registers {
    /// The names that this machine's registers go by.
    pub fn names() -> Vec<&'static str> {
        Arch::CURRENT.register_names()
    }

    /// All general registers of this machine, as `-I` means with no list.
    pub fn all() -> Result<Self> {
        Arch::CURRENT.registers("")
    }

    /// The mask that an attr holds.
    pub fn bits(self) -> u64 {
        self.0
    }
}

/// Reads a list of this machine's registers, such as `ax,bx`. An empty one means all general ones.
impl FromStr for Registers {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        Arch::CURRENT.registers(list)
    }
}

#[cfg(test)]
mod tests {
    use super::Arch;

    #[test]
    fn names_give_the_bits_of_each_instruction_set() {
        let bits = |arch: Arch, list| arch.registers(list).unwrap().bits();
        assert_eq!(bits(Arch::X86_64, ""), 0xff0fff);
        assert_eq!(bits(Arch::X86_64, "AX, %rsp,r8,xmm1"), 0xc_0001_0081);
        assert_eq!(bits(Arch::Aarch64, ""), 0x1_ffff_ffff);
        assert_eq!(bits(Arch::Aarch64, "fp,x30,pc"), 0x1_6000_0000);
        let error = Arch::X86_64.registers("ax,,bx").unwrap_err();
        assert!(error.is_usage());
        assert!(error.to_string().contains("unknown register ''"), "{error}");
    }
}
