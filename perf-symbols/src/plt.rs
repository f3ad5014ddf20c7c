//! Names for the stubs through which a binary calls into others.

use crate::symbols::{Symbol, Symbols};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};
use rustc_hash::FxHashMap;

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// Each stub is named after the function whose address the loader puts in the slot that it jumps through.
pub(crate) fn stubs(file: &object::File<'_>, symbols: &Symbols<'_>) -> Vec<Symbol<'static>> {
    let table = file.dynamic_symbol_table();
    let slots: FxHashMap<_, _> = file.dynamic_relocations().into_iter().flatten().collect();
    // A static program has only these: a slot, a type, and the function that picks what goes there.
    let listed = file
        .section_by_name(".rela.plt")
        .and_then(|section| section.data().ok())
        .unwrap_or_default();
    let (listed, _) = listed.as_chunks::<8>().0.as_chunks::<3>();
    let choosers: FxHashMap<_, _> = listed
        .iter()
        .map(|[slot, _, chooser]| (u64::from_le_bytes(*slot), u64::from_le_bytes(*chooser)))
        .collect();
    let target = |slot| {
        let Some(relocation) = slots.get(&slot) else {
            return Some(&*symbols.at(*choosers.get(&slot)?)?.name);
        };
        match relocation.target() {
            RelocationTarget::Symbol(index) => table
                .as_ref()?
                .symbol_by_index(index)
                .ok()?
                .name_bytes()
                .ok(),
            // A function that picks its own implementation, such as strlen.
            _ => Some(&*symbols.at(relocation.addend() as u64)?.name),
        }
    };
    let mut stubs = Vec::new();
    for section in SECTIONS
        .into_iter()
        .filter_map(|name| file.section_by_name(name))
    {
        let (address, code) = (section.address(), section.data().unwrap_or_default());
        let jumps = match file.architecture() {
            Architecture::X86_64 => jumps_of_x86_64(address, code),
            Architecture::Aarch64 => jumps_of_aarch64(address, code),
            _ => Vec::new(),
        };
        let ends = jumps
            .iter()
            .skip(1)
            .map(|&(start, _)| start)
            .chain([address.saturating_add(code.len() as u64)]);
        for (&(start, slot), end) in jumps.iter().zip(ends) {
            stubs.extend(target(slot).map(|name| Symbol {
                start,
                end,
                name: [name, b"@plt"].concat().into(),
                aliases: Vec::new(),
            }));
        }
    }
    stubs
}

/// The start of each stub, and its slot. A stub begins with `jmp *slot(%rip)`, perhaps after `endbr64` and `bnd`.
fn jumps_of_x86_64(address: u64, code: &[u8]) -> Vec<(u64, u64)> {
    let jump = |offset: usize| {
        let stub = &code[offset..];
        let stub = stub.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(stub);
        let stub = stub.strip_prefix(&[0xf2]).unwrap_or(stub);
        let (&distance, after) = stub.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
        let next = address.wrapping_add((code.len() - after.len()) as u64);
        Some((
            address.wrapping_add(offset as u64),
            next.wrapping_add_signed(i32::from_le_bytes(distance).into()),
        ))
    };
    (0..code.len()).step_by(8).filter_map(jump).collect()
}

/// The same, for stubs that begin with `adrp x16, page` and `ldr x17, [x16, offset]`, perhaps after `bti c`.
fn jumps_of_aarch64(address: u64, code: &[u8]) -> Vec<(u64, u64)> {
    const BTI_C: u32 = 0xd503_245f;
    let words: Vec<_> = code
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word))
        .collect();
    let jump = |(index, pair): (usize, &[u32])| {
        let (adrp, ldr) = (pair[0], pair[1]);
        (adrp & 0x9f00_001f == 0x9000_0010 && ldr & 0xffc0_03ff == 0xf940_0211).then_some(())?;
        let here = address.wrapping_add(4 * index as u64);
        let pages = (((adrp >> 5 << 2 | adrp >> 29 & 3) << 11) as i32) >> 11;
        let slot = (here & !0xfff)
            .wrapping_add_signed(i64::from(pages) << 12)
            .wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
        let has_landing_pad = index > 0 && words[index - 1] == BTI_C;
        Some((here.wrapping_sub(4 * u64::from(has_landing_pad)), slot))
    };
    words.windows(2).enumerate().filter_map(jump).collect()
}
