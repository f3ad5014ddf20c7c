//! The lines of `/proc/<pid>/maps`, as the kernel would have recorded them.

use perf_data::{FileId, Mapping};
use perf_procfs::MapsLine;

/// The path is left as it is written.
pub(crate) fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let line = MapsLine::parse(line)?;
    let ([read, write, execute, sharing], (major, minor)) = (line.permissions, line.device);
    let bit = |letter: u8, bit: i32| if letter == b'-' { 0 } else { bit };
    let prot =
        bit(read, libc::PROT_READ) | bit(write, libc::PROT_WRITE) | bit(execute, libc::PROT_EXEC);
    let flags = match sharing {
        b's' => libc::MAP_SHARED,
        _ => libc::MAP_PRIVATE,
    };
    Some(Mapping {
        start: line.addresses.start,
        len: line.addresses.end - line.addresses.start,
        pgoff: line.offset,
        file: match line.inode {
            0 => FileId::Unknown,
            inode => FileId::Inode {
                major,
                minor,
                inode,
                generation: 0,
            },
        },
        prot: prot.cast_unsigned(),
        flags: flags.cast_unsigned(),
        path: line.path,
        data: !line.is_code(),
        ..Mapping::default()
    })
}
