//! The names that a stripped binary can still hold.

use object::{Object, ObjectSection};
use perf_gotable::GoTable;
use std::io::Read;

const LARGEST_MINI: u64 = 256 << 20;

/// MiniDebugInfo: an ELF file with the symbols that `.dynsym` lacks.
pub(crate) fn mini_debug_file(file: &object::File<'_>) -> Option<Vec<u8>> {
    let packed = file.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut mini = Vec::new();
    let mut reader = lzma_rust2::XzReader::new(packed, false).take(LARGEST_MINI);
    reader.read_to_end(&mut mini).ok()?;
    (reader.limit() > 0).then_some(mini)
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
