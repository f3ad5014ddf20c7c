//! Where functions begin, by the unwind tables that even a stripped binary has.

use gimli::{
    BaseAddresses, EhFrame, EhFrameHdr, EndianSlice, ParsedEhFrameHdr, RunTimeEndian, UnwindSection,
};
use object::{Object, ObjectSection};
use std::ops::Range;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

pub(crate) struct FunctionStarts<'a> {
    bases: BaseAddresses,
    index: ParsedEhFrameHdr<Slice<'a>>,
    frames: EhFrame<Slice<'a>>,
}

impl<'a> FunctionStarts<'a> {
    pub(crate) fn of(file: &object::File<'a>) -> Option<Self> {
        let (index, frames) = (
            file.section_by_name(".eh_frame_hdr")?,
            file.section_by_name(".eh_frame")?,
        );
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(index.address())
            .set_eh_frame(frames.address());
        let (endian, address_size) = (
            crate::sections::endian(file),
            if file.is_64() { 8 } else { 4 },
        );
        let index = EhFrameHdr::new(index.data().ok()?, endian)
            .parse(&bases, address_size)
            .ok()?;
        let mut frames = EhFrame::new(frames.data().ok()?, endian);
        frames.set_address_size(address_size);
        Some(Self {
            bases,
            index,
            frames,
        })
    }

    /// The addresses of the function that holds `address`.
    pub(crate) fn around(&self, address: u64) -> Option<Range<u64>> {
        let entry = self
            .index
            .table()?
            .lookup(address, &self.bases)
            .ok()?
            .direct()
            .ok()?;
        let offset = usize::try_from(entry.checked_sub(self.bases.eh_frame.section?)?).ok()?;
        let entry = self
            .frames
            .fde_from_offset(&self.bases, offset.into(), EhFrame::cie_from_offset)
            .ok()?;
        Some(entry.initial_address()..entry.end_address())
            .filter(|function| function.contains(&address))
    }
}
