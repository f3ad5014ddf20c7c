//! The end of a jitdump that a running JIT has not yet written. node and CPython leave up to a page of it
//! in the C library's buffer, and their newest function is often the hottest.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, ReadCache};
use perf_data::{FileId, Mapping};
use perf_procfs::{MapsLine, Procfs, text};

use crate::mapped::open_mapped;

/// The places of words in glibc's `FILE`, which its headers have fixed.
const FLAGS: usize = 0;
const WRITE_BASE: usize = 4;
const WRITE_POINTER: usize = 5;
const NEXT: usize = 13;
const DESCRIPTOR: usize = 14;
/// The upper half of the flags.
const MAGIC: u32 = 0xfbad;

const MOST_STREAMS: usize = 1024;
const MOST_BYTES: u64 = 2 << 20;

type Stream = [u64; DESCRIPTOR + 1];

#[derive(Debug)]
pub(super) struct Unwritten {
    /// Where in the file they will be.
    pub(super) offset: u64,
    pub(super) bytes: Vec<u8>,
}

impl Unwritten {
    /// For a 64-bit process with glibc that we may debug. It is neither stopped nor changed.
    pub(super) fn of(dump: &File, proc: &Procfs, pid: u32) -> Option<Self> {
        let path = |name: &str| proc.path(format!("proc/{pid}/{name}"));
        let memory = File::open(path("mem")).ok()?;
        let [first] = words_at(&memory, list_of_streams(proc, pid)?)?;
        let stream_at = |address| {
            let stream: Stream = words_at(&memory, address)?;
            (stream[FLAGS] as u32 >> 16 == MAGIC).then_some((address, stream))
        };
        let inode = |found: fs::Metadata| (found.dev(), found.ino());
        let wanted = inode(dump.metadata().ok()?);
        let descriptor = |stream: &Stream| stream[DESCRIPTOR] as u32;
        let (address, stream) = std::iter::successors(stream_at(first), |it| stream_at(it.1[NEXT]))
            .take(MOST_STREAMS)
            .find(|(_, stream)| {
                let found = path(&format!("fd/{}", descriptor(stream))).metadata();
                found.is_ok_and(|it| inode(it) == wanted)
            })?;

        let position = || {
            let about =
                fs::read_to_string(path(&format!("fdinfo/{}", descriptor(&stream)))).ok()?;
            about
                .lines()
                .next()?
                .strip_prefix("pos:")?
                .trim()
                .parse::<u64>()
                .ok()
        };
        let offset = position()?;
        let len = stream[WRITE_POINTER].wrapping_sub(stream[WRITE_BASE]);
        (1..=MOST_BYTES).contains(&len).then_some(())?;
        let mut bytes = vec![0; len as usize];
        memory.read_exact_at(&mut bytes, stream[WRITE_BASE]).ok()?;

        let held_still = stream_at(address)?.1 == stream && position()? == offset;
        // The buffer is marked as empty only after the write has returned.
        let mut before = vec![0; bytes.len()];
        let is_written = (offset.checked_sub(len))
            .is_some_and(|start| dump.read_exact_at(&mut before, start).is_ok() && before == bytes);
        (held_still && !is_written).then_some(Self { offset, bytes })
    }
}

/// The address of glibc's pointer to the first of the process's `FILE`s.
fn list_of_streams(proc: &Procfs, pid: u32) -> Option<u64> {
    text::lines(proc.path(format!("proc/{pid}/maps"))).find_map(|line| {
        let mapped = MapsLine::parse(&line).filter(|it| it.offset == 0)?;
        let name = mapped.path.rsplit(|&byte| byte == b'/').next()?;
        (name.starts_with(b"libc.so") || name.starts_with(b"libc-2")).then_some(())?;
        let (Range { start, end }, (major, minor)) = (mapped.addresses, mapped.device);
        let mapping = Mapping {
            pid,
            start,
            len: end - start,
            path: mapped.path,
            file: FileId::Inode {
                major,
                minor,
                inode: mapped.inode,
                generation: 0,
            },
            ..Mapping::default()
        };
        let library = ReadCache::new(open_mapped(proc.root(), &mapping)?);
        let library = ElfFile64::<Endianness, _>::parse(&library).ok()?;
        let list = (library.dynamic_symbols()).find(|it| it.name() == Ok("_IO_list_all"))?;
        let distance = list
            .address()
            .checked_sub(library.segments().next()?.address())?;
        start.checked_add(distance)
    })
}

fn words_at<const N: usize>(memory: &File, address: u64) -> Option<[u64; N]> {
    let mut words = [[0; 8]; N];
    memory
        .read_exact_at(words.as_flattened_mut(), address)
        .ok()?;
    Some(words.map(u64::from_ne_bytes))
}
