//! The lines of `/proc/<pid>/maps`.

use perf_data::{FileId, Mapping};

use crate::text;

/// Reads `start-end rwxp offset major:minor inode   path`. The path is left as it is written.
pub(crate) fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = text::split_once(fields.next()?, b'-')?;
    let start = text::hex(start)?;
    let &[read, write, execute, sharing] = fields.next()? else {
        return None;
    };
    let pgoff = text::hex(fields.next()?)?;
    let (major, minor) = text::split_once(fields.next()?, b':')?;
    let file = match text::decimal(fields.next()?)? {
        0 => FileId::Unknown,
        inode => FileId::Inode {
            major: text::hex(major)?.try_into().ok()?,
            minor: text::hex(minor)?.try_into().ok()?,
            inode,
            generation: 0,
        },
    };
    let bit = |letter: u8, bit: i32| if letter == b'-' { 0 } else { bit };
    let prot =
        bit(read, libc::PROT_READ) | bit(write, libc::PROT_WRITE) | bit(execute, libc::PROT_EXEC);
    let flags = if sharing == b's' {
        libc::MAP_SHARED
    } else {
        libc::MAP_PRIVATE
    };
    Some(Mapping {
        start,
        len: text::hex(end)?.checked_sub(start)?,
        pgoff,
        file,
        prot: prot.cast_unsigned(),
        flags: flags.cast_unsigned(),
        path: fields.next().unwrap_or_default().trim_ascii_start(),
        data: execute == b'-',
        ..Mapping::default()
    })
}
