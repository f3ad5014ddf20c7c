//! Any bytes as a binary, whose last 512 are the stack too. Seed it with small programs.
#![no_main]

use perf_unwind::{AddressSpace, Arch, Binary, Code, Registers, Sample, Unwinder};

const STACK: u64 = 0x7000_0000;

/// Most words of a stack lead into the binary, so that walks get far.
struct Process(Binary, u64);

impl AddressSpace for Process {
    fn code_at(&mut self, address: u64) -> Code<'_> {
        match address % 16 {
            13 => Code::Generated,
            14 => Code::Nothing,
            _ => Code::Binary(&self.0, address % self.1),
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(binary) = Binary::from_bytes(bytes) else {
        return;
    };
    let (mut process, mut unwinder) = (Process(binary, bytes.len() as u64), Unwinder::new());
    let (stack, mut frames) = (&bytes[bytes.len().saturating_sub(512)..], Vec::new());
    for pc in (0..bytes.len() as u64).step_by(1 + bytes.len() / 200) {
        for (arch, frame_pointer) in [(Arch::X86_64, 6), (Arch::Aarch64, 29)] {
            let registers = Registers::new(arch, pc, STACK)
                .with(frame_pointer, STACK + 32)
                .with(30, pc ^ 0x40);
            let sample =
                Sample::new(registers, stack).with_frame_pointer_chain(&[1, 0x1010, 0x1100]);
            unwinder.unwind(&sample, &mut process, &mut frames);
            assert_eq!(frames.first(), Some(&pc));
        }
    }
});
