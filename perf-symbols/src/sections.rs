//! The bytes of a debug section, as gimli reads them.

use gimli::{EndianSlice, RunTimeEndian};
use object::{Object, ObjectSection};
use std::borrow::Cow;

/// A compressed section that claims more is left out.
const LARGEST_INFLATED: u64 = 4 << 30;

pub(crate) type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

pub(crate) fn endian(file: &object::File<'_>) -> RunTimeEndian {
    if file.is_little_endian() {
        RunTimeEndian::Little
    } else {
        RunTimeEndian::Big
    }
}

/// Inflated, if it is compressed.
pub(crate) fn section<'a>(file: &object::File<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let data = file.section_by_name(name)?.compressed_data().ok()?;
    (data.uncompressed_size <= LARGEST_INFLATED).then(|| data.decompress().ok())?
}
