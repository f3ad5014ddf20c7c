//! Finds an address's row in `.eh_frame` or `.debug_frame`, and makes a rule of it.

use crate::elf::{Elf, Section};
use crate::error::Error;
use crate::registers::{Arch, PC};
use crate::rule::{Cfa, Recovery, Rule};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, LittleEndian, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Vendor,
};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// With longer entries, each frame of a hostile binary could take seconds. The largest functions
/// of real ones have tens of kilobytes.
const MOST_ENTRY_BYTES: usize = 256 << 10;
const MOST_CIE_BYTES: usize = 256;
const MOST_EXPRESSION_BYTES: usize = 64;

/// How all linkers begin `.eh_frame_hdr`: its numbers have 32 bits, and so can be searched as they lie.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// The table has an entry for the address that makes no sense.
#[derive(Debug)]
pub(crate) struct BadTable;

impl<E: std::error::Error> From<E> for BadTable {
    fn from(_: E) -> Self {
        Self
    }
}

#[derive(Debug)]
enum Index {
    /// The linker's.
    Header(Section),
    /// The first address and the offset of each entry, in order.
    Own(Vec<(u64, usize)>),
}

#[derive(Debug)]
pub(crate) struct Table {
    arch: Arch,
    is_eh_frame: bool,
    entries: Vec<u8>,
    bases: BaseAddresses,
    index: Index,
}

impl Table {
    pub(crate) fn eh_frame(elf: &Elf<'_>) -> Result<Option<Self>, Error> {
        let header = elf.eh_frame_hdr()?.unwrap_or_default();
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
        let parsed = EhFrameHdr::new(&header.bytes, LittleEndian)
            .parse(&bases, 8)
            .ok();
        let address = parsed
            .as_ref()
            .and_then(|parsed| parsed.eh_frame_ptr().direct().ok());
        let has_index = parsed.is_some_and(|parsed| parsed.table().is_some());
        let section = match (elf.section(".eh_frame")?, address) {
            (None, Some(address)) => elf.loaded_at(address)?,
            (section, _) => section,
        };
        let table = |section: Section| {
            let index =
                (has_index && address == Some(section.address)).then_some(Index::Header(header));
            Self::new(
                elf.arch,
                true,
                bases.set_eh_frame(section.address),
                section.bytes,
                index,
            )
        };
        Ok(section.map(table))
    }

    pub(crate) fn debug_frame(elf: &Elf<'_>) -> Result<Option<Self>, Error> {
        let table = |section: Section| {
            Self::new(
                elf.arch,
                false,
                BaseAddresses::default(),
                section.bytes,
                None,
            )
        };
        Ok(elf.section(".debug_frame")?.map(table))
    }

    fn new(
        arch: Arch,
        is_eh_frame: bool,
        bases: BaseAddresses,
        entries: Vec<u8>,
        index: Option<Index>,
    ) -> Self {
        let index = index.unwrap_or_else(|| match is_eh_frame {
            true => make_index(&eh_frame(arch, &entries), &bases),
            false => make_index(&debug_frame(arch, &entries), &bases),
        });
        Self {
            arch,
            is_eh_frame,
            entries,
            bases,
            index,
        }
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.entries.len()
            + match &self.index {
                Index::Header(header) => header.bytes.len(),
                Index::Own(index) => size_of_val(&index[..]),
            }
    }

    /// `None` if the table says nothing of the address.
    pub(crate) fn rule_at(
        &self,
        address: u64,
        context: &mut Scratch,
    ) -> Result<Option<Rule>, BadTable> {
        let offset = match &self.index {
            Index::Own(index) => {
                match index[..index.partition_point(|(start, _)| *start <= address)].last() {
                    Some(&(_, offset)) => offset,
                    None => return Ok(None),
                }
            }
            Index::Header(Section {
                address: base,
                bytes,
            }) if bytes.starts_with(&USUAL_HEADER) => {
                let (numbers, _) = bytes[USUAL_HEADER.len()..].as_chunks();
                let [to_entries, count, pairs @ ..] = numbers else {
                    return Err(BadTable);
                };
                let pairs = pairs
                    .as_chunks()
                    .0
                    .get(..u32::from_le_bytes(*count) as usize)
                    .ok_or(BadTable)?;
                let number = |bytes| i64::from(i32::from_le_bytes(bytes));
                let wanted = address.wrapping_sub(*base).cast_signed();
                match pairs[..pairs.partition_point(|&[start, _]| number(start) <= wanted)].last() {
                    Some(&[_, entry]) => usize::try_from(
                        number(entry) - number(*to_entries) - USUAL_HEADER.len() as i64,
                    )?,
                    None => return Ok(None),
                }
            }
            Index::Header(header) => {
                let parsed = EhFrameHdr::new(&header.bytes, LittleEndian).parse(&self.bases, 8)?;
                let entry = parsed
                    .table()
                    .ok_or(BadTable)?
                    .lookup(address, &self.bases)?
                    .direct()?;
                usize::try_from(entry.wrapping_sub(parsed.eh_frame_ptr().direct()?))?
            }
        };
        match self.is_eh_frame {
            true => self.rule_in(
                &eh_frame(self.arch, &self.entries),
                offset,
                address,
                context,
            ),
            false => self.rule_in(
                &debug_frame(self.arch, &self.entries),
                offset,
                address,
                context,
            ),
        }
    }

    fn rule_in<'a, S: UnwindSection<Bytes<'a>>>(
        &self,
        section: &S,
        offset: usize,
        address: u64,
        context: &mut Scratch,
    ) -> Result<Option<Rule>, BadTable> {
        let entry = section.fde_from_offset(&self.bases, offset.into(), short_cie)?;
        if !entry.contains(address) {
            return Ok(None);
        }
        if entry.entry_len() > MOST_ENTRY_BYTES {
            return Err(BadTable);
        }
        translate(self.arch, section, &self.bases, &entry, address, context).map(Some)
    }
}

/// Where a table's instructions are run.
pub(crate) type Scratch = UnwindContext<usize, FewRules>;

/// A row is copied several times for each address, and gimli's own has room for 192 registers.
#[derive(Default)]
pub(crate) struct FewRules;

impl gimli::UnwindContextStorage<usize> for FewRules {
    type Rules = [(gimli::Register, RegisterRule<usize>); 64];
    type Stack = [gimli::UnwindTableRow<usize, Self>; 4];
}

fn vendor(arch: Arch) -> Vendor {
    match arch {
        // It has an instruction of its own for signed return addresses.
        Arch::Aarch64 => Vendor::AArch64,
        Arch::X86_64 => Vendor::Default,
    }
}

fn eh_frame(arch: Arch, bytes: &[u8]) -> EhFrame<Bytes<'_>> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    section.set_vendor(vendor(arch));
    section
}

fn debug_frame(arch: Arch, bytes: &[u8]) -> DebugFrame<Bytes<'_>> {
    let mut section = DebugFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    section.set_vendor(vendor(arch));
    section
}

fn short_cie<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: S::Offset,
) -> gimli::Result<gimli::CommonInformationEntry<Bytes<'a>>> {
    let cie = section.cie_from_offset(bases, offset)?;
    (cie.entry_len() <= MOST_CIE_BYTES)
        .then_some(cie)
        .ok_or(gimli::Error::NoUnwindInfoForAddress)
}

/// Goes as far as the entries make sense.
fn make_index<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> Index {
    let (mut index, mut entries) = (Vec::new(), section.entries(bases));
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry {
            let Ok(entry) = partial.parse(short_cie) else {
                break;
            };
            // The linker leaves those of discarded functions at address 0.
            if entry.initial_address() > 0 && entry.len() > 0 {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
    }
    index.sort_unstable();
    Index::Own(index)
}

fn translate<'a, S: UnwindSection<Bytes<'a>>>(
    arch: Arch,
    section: &S,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Bytes<'a>>,
    address: u64,
    context: &mut Scratch,
) -> Result<Rule, BadTable> {
    let row = entry.unwind_info_for_address(section, bases, context, address)?;
    let mut expressions = Vec::new();
    let mut keep = |expression: &UnwindExpression<usize>| -> Result<u8, BadTable> {
        let code = expression.get(section)?.0.slice();
        expressions.push(Box::from(
            Some(code)
                .filter(|code| code.len() <= MOST_EXPRESSION_BYTES)
                .ok_or(BadTable)?,
        ));
        Ok(u8::try_from(expressions.len() - 1)?)
    };
    let known = |register: &gimli::Register| arch.register(register.0).ok_or(BadTable);
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Cfa::Offset(known(register)?, i32::try_from(*offset)?)
        }
        CfaRule::Expression(expression) => Cfa::Expression(keep(expression)?),
    };
    let return_address = known(&entry.cie().return_address_register())?;
    let (mut recoveries, mut of_pc) = (
        Vec::with_capacity(row.registers().count()),
        Recovery::In(return_address),
    );
    for (register, rule) in row.registers() {
        let Some(number) = arch.register(register.0) else {
            continue;
        };
        let how = match rule {
            RegisterRule::SameValue => Recovery::In(number),
            RegisterRule::Offset(offset) => Recovery::At(i32::try_from(*offset)?),
            RegisterRule::ValOffset(offset) => Recovery::Is(i32::try_from(*offset)?),
            RegisterRule::Register(other) => known(other).map_or(Recovery::Lost, Recovery::In),
            RegisterRule::Expression(expression) => Recovery::AtExpression(keep(expression)?),
            RegisterRule::ValExpression(expression) => Recovery::IsExpression(keep(expression)?),
            _ => Recovery::Lost,
        };
        if number == return_address {
            of_pc = how;
        } else if number != PC {
            recoveries.push((number, how));
        }
    }
    // A frame that is its own caller would go on for ever.
    recoveries.push((
        PC,
        if of_pc == Recovery::In(PC) {
            Recovery::Lost
        } else {
            of_pc
        },
    ));
    Ok(Rule {
        cfa,
        recoveries: recoveries.into(),
        expressions: expressions.into(),
        is_signal_frame: entry.is_signal_trampoline(),
    })
}
