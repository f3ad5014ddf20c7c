//! The names that a stripped binary can still hold.

use object::{Object, ObjectSection};
use perf_gotable::GoTable;
use std::io::Cursor;

const LARGEST_MINI: usize = 256 << 20;

/// MiniDebugInfo: an ELF file with the symbols that `.dynsym` lacks.
pub(crate) fn mini_debug_file(file: &object::File<'_>) -> Option<Vec<u8>> {
    let mut packed = file.section_by_name(".gnu_debugdata")?.data().ok()?;
    // It takes no memory until it is written to.
    let mut room = Cursor::new(vec![0; LARGEST_MINI].into_boxed_slice());
    lzma_rs::xz_decompress(&mut packed, &mut room).ok()?;
    Some(room.get_ref()[..room.position() as usize].to_vec())
}

pub(crate) fn go_table<'a>(file: &object::File<'a>) -> Option<GoTable<&'a [u8]>> {
    let bytes = |name: &str| file.section_by_name(name)?.data().ok();
    let text = file.section_by_name(".text")?;
    GoTable::new(
        perf_gotable::SECTIONS.into_iter().find_map(bytes)?,
        bytes(perf_gotable::MODULE_SECTION).unwrap_or_default(),
        text.address()..text.address().checked_add(text.size())?,
    )
}
