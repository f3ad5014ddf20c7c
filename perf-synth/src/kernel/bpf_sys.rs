//! The few bpf(2) commands that list loaded programs.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const PROG_GET_NEXT_ID: libc::c_int = 11;
const PROG_GET_FD_BY_ID: libc::c_int = 13;
const OBJ_GET_INFO_BY_FD: libc::c_int = 15;
const BTF_GET_FD_BY_ID: libc::c_int = 19;

/// A loaded program.
pub(super) struct Program {
    pub(super) id: u32,
    pub(super) tag: [u8; 8],
    /// At most 15 bytes, padded with NUL.
    pub(super) name: [u8; 16],
    pub(super) btf_id: u32,
    pub(super) functions: Vec<Function>,
}

/// A compiled function. The address is 0 where the kernel hides it.
pub(super) struct Function {
    pub(super) address: u64,
    pub(super) len: u32,
    pub(super) tag: [u8; 8],
    /// The BTF type that names it, or 0.
    pub(super) type_id: u32,
}

/// The start of the kernel's `bpf_prog_info`.
#[derive(Default)]
#[repr(C)]
struct ProgInfo {
    _type_and_id: u64,
    tag: [u8; 8],
    _code_and_maps: [u64; 6],
    name: [u8; 16],
    _device: [u64; 3],
    nr_jited_ksyms: u32,
    nr_jited_func_lens: u32,
    jited_ksyms: u64,
    jited_func_lens: u64,
    btf_id: u32,
    func_info_rec_size: u32,
    func_info: u64,
    nr_func_info: u32,
    _lines: [u32; 8],
    nr_prog_tags: u32,
    prog_tags: u64,
}

/// The start of the kernel's `bpf_btf_info`.
#[derive(Default)]
#[repr(C)]
struct BtfInfo {
    btf: u64,
    btf_size: u32,
    _id: u32,
}

/// The programs that this process may look at.
pub(super) fn programs() -> impl Iterator<Item = Program> {
    std::iter::successors(next_id(0), |&id| next_id(id)).filter_map(program)
}

fn program(id: u32) -> Option<Program> {
    let fd = open(PROG_GET_FD_BY_ID, id)?;
    let mut counts = ProgInfo::default();
    // SAFETY: all lengths are zero, so the kernel follows no pointer.
    unsafe { describe(&fd, &mut counts) }?;

    let count = counts.nr_jited_ksyms;
    let mut addresses = vec![0u64; count as usize];
    let mut lens = vec![0u32; count as usize];
    let mut tags = vec![[0u8; 8]; count as usize];
    let mut offsets_and_types = vec![[0u32; 2]; count as usize];
    let mut info = ProgInfo {
        nr_jited_ksyms: count,
        jited_ksyms: addresses.as_mut_ptr() as u64,
        nr_jited_func_lens: count,
        jited_func_lens: lens.as_mut_ptr() as u64,
        nr_prog_tags: count,
        prog_tags: tags.as_mut_ptr() as u64,
        nr_func_info: count,
        func_info_rec_size: size_of::<[u32; 2]>() as u32,
        func_info: offsets_and_types.as_mut_ptr() as u64,
        ..ProgInfo::default()
    };
    // SAFETY: each pointer is to `count` elements of the size that the kernel writes there.
    unsafe { describe(&fd, &mut info) }?;

    let function = |index: usize| Function {
        address: addresses[index],
        len: lens[index],
        // The kernel names the first function by the tag of the whole program.
        tag: if index == 0 { info.tag } else { tags[index] },
        type_id: offsets_and_types[index][1],
    };
    Some(Program {
        id,
        tag: info.tag,
        name: info.name,
        btf_id: info.btf_id,
        functions: (0..count as usize).map(function).collect(),
    })
}

/// An array that `bpf_prog_info` points to: its bit in perf's mask, and the offsets of its pointer,
/// of its count and, unless the size of an element is fixed, of that.
struct Array {
    bit: u8,
    pointer: usize,
    count: usize,
    size: Size,
}

enum Size {
    Fixed(usize),
    At(usize),
}

/// Machine code, the addresses and lengths of functions, their types, lines, the lines' addresses, and tags.
#[rustfmt::skip]
const ARRAYS: [Array; 7] = [
    Array { bit: 0, pointer: 24, count: 16, size: Size::Fixed(1) },
    Array { bit: 3, pointer: 112, count: 104, size: Size::Fixed(8) },
    Array { bit: 4, pointer: 120, count: 108, size: Size::Fixed(4) },
    Array { bit: 5, pointer: 136, count: 144, size: Size::At(132) },
    Array { bit: 6, pointer: 152, count: 148, size: Size::At(172) },
    Array { bit: 7, pointer: 160, count: 168, size: Size::At(176) },
    Array { bit: 8, pointer: 184, count: 180, size: Size::Fixed(8) },
];

/// A program's entry in the feature BPF_PROG_INFO, unless the kernel hides its code.
pub(super) fn description(id: u32) -> Option<Vec<u8>> {
    type Info = [u8; size_of::<ProgInfo>()];
    let (fd, mut counts, mut info): (_, Info, Info) =
        (open(PROG_GET_FD_BY_ID, id)?, [0; _], [0; _]);
    // SAFETY: all lengths are zero, so the kernel follows no pointer.
    unsafe { describe(&fd, &mut counts) }?;
    let mut copy = |at: usize| {
        info[at..at + 4].copy_from_slice(&counts[at..at + 4]);
        u32::from_ne_bytes([counts[at], counts[at + 1], counts[at + 2], counts[at + 3]]) as usize
    };
    let mut len = 0;
    let offsets = ARRAYS.map(|array| {
        let size = match array.size {
            Size::Fixed(size) => size,
            Size::At(at) => copy(at),
        };
        let offset = len as u64;
        len += (size * copy(array.count)).next_multiple_of(8);
        offset
    });
    let mut data = vec![0_u8; len];
    let point = |info: &mut Info, base: u64| {
        for (array, offset) in ARRAYS.iter().zip(offsets) {
            info[array.pointer..][..8].copy_from_slice(&(base + offset).to_ne_bytes());
        }
    };
    point(&mut info, data.as_mut_ptr() as u64);
    // SAFETY: each pointer is to a part of `data` as long as its count and size say.
    unsafe { describe(&fd, &mut info) }?;
    let is_hidden = ARRAYS[..2]
        .iter()
        .any(|array| info[array.pointer..][..8] == [0; 8] || info[array.count..][..4] == [0; 4]);
    point(&mut info, 0);
    let lengths = [info.len() as u32, len as u32]
        .map(u32::to_ne_bytes)
        .concat();
    let mask: u64 = ARRAYS.iter().map(|array| 1 << array.bit).sum();
    (!is_hidden).then(|| [&lengths[..], &mask.to_ne_bytes(), &info, &data].concat())
}

/// The type information with this id.
pub(super) fn btf(id: u32) -> Option<Vec<u8>> {
    let fd = open(BTF_GET_FD_BY_ID, id)?;
    let mut info = BtfInfo::default();
    // SAFETY: the length is zero, so the kernel follows no pointer.
    unsafe { describe(&fd, &mut info) }?;
    let mut bytes = vec![0u8; info.btf_size as usize];
    info.btf = bytes.as_mut_ptr() as u64;
    // SAFETY: the pointer is to `btf_size` bytes.
    unsafe { describe(&fd, &mut info) }?;
    Some(bytes)
}

fn next_id(after: u32) -> Option<u32> {
    let mut start_and_next = [after, 0];
    // SAFETY: this command's argument holds no pointer.
    unsafe { bpf(PROG_GET_NEXT_ID, &mut start_and_next) }?;
    Some(start_and_next[1])
}

fn open(command: libc::c_int, mut id: u32) -> Option<OwnedFd> {
    // SAFETY: both GET_FD_BY_ID commands take no pointer, and return a new descriptor.
    unsafe { bpf(command, &mut id).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// # Safety
/// `info` must be the struct for this kind of object, its pointers valid for their lengths.
unsafe fn describe<T>(fd: &OwnedFd, info: &mut T) -> Option<i32> {
    #[repr(C)]
    struct Request {
        fd: i32,
        len: u32,
        info: u64,
    }
    let mut request = Request {
        fd: fd.as_raw_fd(),
        len: size_of::<T>() as u32,
        info: std::ptr::from_mut(info) as u64,
    };
    // SAFETY: `info` is writable for `len` bytes, and the caller vouches for what it points to.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut request) }
}

/// # Safety
/// `argument` must start as `command` expects, with room for what the kernel writes back.
unsafe fn bpf<T>(command: libc::c_int, argument: &mut T) -> Option<i32> {
    let argument = std::ptr::from_mut(argument);
    // SAFETY: the kernel reads `size_of::<T>()` bytes and takes the rest as zero.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, argument, size_of::<T>()) };
    (result >= 0).then_some(result as i32)
}
