//! Rules for the bits of code that linkers, C libraries and the kernel leave without tables.

use crate::elf::Elf;
use crate::registers::{Arch, PC};
use crate::rule::{Cfa, Recovery, Rule};
use std::ops::Range;

/// The entry point's code, which calls the rest and is called by nobody, is no longer than this.
const ENTRY_LEN: u64 = 96;

/// The vdso of aarch64 returns from a signal handler by `mov x8, #139` and `svc #0`.
const SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
/// Where its frame has x0; the other registers follow, and then sp and pc.
const SIGNAL_REGISTERS: i32 = 312;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const SUB_RSP_8: [u8; 4] = [0x48, 0x83, 0xec, 0x08];

#[derive(Debug)]
pub(crate) struct Stubs {
    arch: Arch,
    pub(crate) entry: u64,
    /// The PLT with lazy binding, and whether its entries begin with `endbr64`.
    plt: Option<(Range<u64>, bool)>,
    /// Code that only jumps, and the first instructions of functions that the loader calls.
    frameless: Vec<Range<u64>>,
    /// The bodies of `_init` and `_fini` on x86-64, which align the stack.
    aligning: Vec<Range<u64>>,
    sigreturn: Option<u64>,
}

impl Stubs {
    pub(crate) fn find(elf: &Elf<'_>) -> Self {
        let small = |name| {
            let range = elf.addresses(name)?;
            let len = Some(range.end - range.start).filter(|&len| len <= 1 << 20)?;
            let section = elf.section(name).ok()??;
            (section.bytes.len() as u64 == len).then_some(section)
        };
        let mut stubs = Self {
            arch: elf.arch,
            entry: elf.entry,
            plt: None,
            frameless: [".plt.got", ".plt.sec", ".iplt"]
                .iter()
                .filter_map(|name| elf.addresses(name))
                .collect(),
            aligning: Vec::new(),
            sigreturn: None,
        };
        if let (Some(range), Some(plt)) = (elf.addresses(".plt"), small(".plt")) {
            // A static program's has neither a head nor lazy binding.
            match elf.addresses(".dynamic") {
                Some(_) => stubs.plt = Some((range, plt.bytes.get(16..20) == Some(&ENDBR64))),
                None => stubs.frameless.push(range),
            }
        }
        for code in [".init", ".fini"].into_iter().filter_map(small) {
            let (start, end) = (code.address, code.address + code.bytes.len() as u64);
            match code
                .bytes
                .windows(4)
                .take(5)
                .position(|bytes| bytes == SUB_RSP_8)
            {
                Some(at) => {
                    let body = start + at as u64 + 4..end - 1;
                    stubs.frameless.extend([start..body.start, body.end..end]);
                    stubs.aligning.push(body);
                }
                None => stubs.frameless.push(start..start.saturating_add(1)),
            }
        }
        // The C runtime's own come first, and a process often takes a page fault right at their start.
        for array in [".init_array", ".fini_array"].into_iter().filter_map(small) {
            let first = array
                .bytes
                .first_chunk()
                .map(|&word| u64::from_le_bytes(word));
            let len = if elf.arch == Arch::X86_64 {
                ENDBR64.len() as u64 + 1
            } else {
                1
            };
            stubs
                .frameless
                .extend(first.map(|start| start..start.saturating_add(len)));
        }
        stubs
    }

    /// For the vdso.
    pub(crate) fn find_sigreturn(&mut self, image: &[u8], address_of: impl Fn(u64) -> Option<u64>) {
        if self.arch == Arch::Aarch64 {
            let offset = image
                .windows(8)
                .step_by(4)
                .position(|code| code == SIGRETURN);
            self.sigreturn = offset.and_then(|index| address_of(4 * index as u64));
        }
    }

    /// This one overrides the tables, which some kernels have wrong.
    pub(crate) fn signal_rule_at(&self, address: u64) -> Option<Rule> {
        // As a return address, it is looked up one byte early.
        self.sigreturn
            .filter(|&start| address.wrapping_add(1).wrapping_sub(start) <= 8)?;
        let saved = (0..=PC).map(|number| {
            (
                number,
                Recovery::At(SIGNAL_REGISTERS + 8 * i32::from(number)),
            )
        });
        Some(Rule {
            is_signal_frame: true,
            ..Rule::new(Cfa::Offset(self.arch.stack_pointer(), 0), saved)
        })
    }

    /// The entry point, if `address` may be in its code.
    pub(crate) fn entry_before(&self, address: u64) -> Option<u64> {
        Some(self.entry).filter(|&entry| entry > 0 && address.wrapping_sub(entry) < ENTRY_LEN)
    }

    pub(crate) fn rule_at(&self, address: u64) -> Option<Rule> {
        let is_in = |ranges: &[Range<u64>]| ranges.iter().any(|range| range.contains(&address));
        let pushed = match &self.plt {
            Some((plt, has_endbr)) if plt.contains(&address) => {
                match (self.arch, address - plt.start) {
                    (Arch::X86_64, ..6) => 8,
                    (Arch::X86_64, ..16) | (Arch::Aarch64, 4..32) => 16,
                    // An entry pushes its number before it jumps to the head.
                    (Arch::X86_64, at) if at % 16 >= if *has_endbr { 9 } else { 11 } => 8,
                    _ => 0,
                }
            }
            _ if is_in(&self.frameless) => 0,
            _ if is_in(&self.aligning) => 8,
            _ => return None,
        };
        Some(Rule::frameless(self.arch, pushed))
    }
}
