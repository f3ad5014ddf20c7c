//! A sample of one of this process's own threads.
// Each program uses a part of this.
#![allow(dead_code, unsafe_code)]

use perf_unwind::{AddressSpace, Arch, Binary, Code, Registers};
use std::fs::{self, File};
use std::hint::black_box;
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub(crate) struct Mapping {
    pub(crate) addresses: Range<u64>,
    pub(crate) offset: u64,
    pub(crate) path: String,
    pub(crate) binary: Option<Binary>,
}

pub(crate) struct Process(pub(crate) Vec<Mapping>);

impl AddressSpace for Process {
    fn code_at(&mut self, address: u64) -> Code<'_> {
        match self
            .0
            .iter()
            .find(|mapping| mapping.addresses.contains(&address))
        {
            Some(Mapping {
                addresses,
                offset,
                binary: Some(binary),
                ..
            }) => Code::Binary(binary, offset + address - addresses.start),
            Some(_) => Code::Unreadable,
            None => Code::Nothing,
        }
    }
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).expect("a hexadecimal number")
}

impl Process {
    pub(crate) fn own() -> Self {
        let maps = fs::read_to_string("/proc/self/maps").expect("/proc is mounted");
        let mapping = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [range, "r-xp", offset, _, _, path] if path.starts_with('/') => Some(Mapping {
                addresses: range
                    .split_once('-')
                    .map(|(start, end)| hex(start)..hex(end))?,
                offset: hex(offset),
                path: path.into(),
                binary: Binary::from_file(&File::open(path).ok()?).ok(),
            }),
            _ => None,
        };
        Self(maps.lines().filter_map(mapping).collect())
    }
}

#[inline(never)]
fn descend(depth: usize) -> (Registers, Vec<u8>) {
    black_box(if depth == 0 {
        sample_this_thread()
    } else {
        descend(depth - 1)
    })
}

#[inline(never)]
fn sample_this_thread() -> (Registers, Vec<u8>) {
    let (pc, stack_pointer, frame_pointer): (u64, u64, u64);
    // SAFETY: the instructions only copy registers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") stack_pointer, out("rdx") frame_pointer);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("adr x0, .", "mov x1, sp", "mov x2, x29", out("x0") pc, out("x1") stack_pointer, out("x2") frame_pointer);
    }
    let mut stack = vec![0; 32 << 10];
    let copied =
        File::open("/proc/self/mem").and_then(|memory| memory.read_at(&mut stack, stack_pointer));
    stack.truncate(copied.expect("our own memory is readable"));
    let arch = Arch::CURRENT.expect("a known processor");
    let number = if arch == Arch::X86_64 { 6 } else { 29 };
    (
        Registers::new(arch, pc, stack_pointer).with(number, frame_pointer),
        stack,
    )
}

/// The registers and the stack of a new thread, under `depth` calls of one function.
pub(crate) fn sample_at(depth: usize) -> (Registers, Vec<u8>) {
    std::thread::spawn(move || descend(depth))
        .join()
        .expect("the thread does not panic")
}
