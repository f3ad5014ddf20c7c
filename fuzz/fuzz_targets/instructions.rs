//! Code without tables, in which a walk has only the instructions to go by.
#![no_main]

use perf_unwind::{AddressSpace, Arch, Binary, Code, Registers, Sample, Unwinder};

const STACK: u64 = 0x7000_0000;
/// The ELF header and one program header.
const START: u64 = 64 + 56;

struct Process(Binary, u64);

impl AddressSpace for Process {
    fn code_at(&mut self, address: u64) -> Code<'_> {
        match address < self.1 {
            true => Code::Binary(&self.0, address),
            false => Code::Nothing,
        }
    }
}

/// One executable segment, which is the whole file.
fn elf(machine: u16, code: &[u8]) -> Vec<u8> {
    let len = START + code.len() as u64;
    [
        &b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"[..],
        [3, machine, 1, 0].map(u16::to_le_bytes).as_flattened(),
        [0, 64, 0].map(u64::to_le_bytes).as_flattened(),
        [0, 0, 64, 56, 1, 64, 0, 0]
            .map(u16::to_le_bytes)
            .as_flattened(),
        [1, 5].map(u32::to_le_bytes).as_flattened(),
        [0, 0, 0, len, len, 4096]
            .map(u64::to_le_bytes)
            .as_flattened(),
        code,
    ]
    .concat()
}

libfuzzer_sys::fuzz_target!(|input: (bool, [u8; 32], &[u8])| {
    let (is_x86, stack, code) = input;
    let (arch, machine, frame_pointer) = match is_x86 {
        true => (Arch::X86_64, 62, 6),
        false => (Arch::Aarch64, 183, 29),
    };
    let image = elf(machine, code);
    let mut process = Process(Binary::from_bytes(&image).unwrap(), image.len() as u64);
    let words = stack.map(|byte| match u64::from(byte) {
        0 => 0,
        offset @ ..224 => START + offset,
        word => STACK + 8 * (word - 224),
    });
    let stack = words.map(u64::to_le_bytes);
    let registers = Registers::new(arch, START, STACK)
        .with(frame_pointer, words[0])
        .with(30, words[1]);
    let mut frames = Vec::new();
    Unwinder::new().unwind(
        &Sample::new(registers, stack.as_flattened()),
        &mut process,
        &mut frames,
    );
    assert_eq!(frames.first(), Some(&START));
    assert!(frames[1..].iter().all(|&frame| frame < process.1));
});
