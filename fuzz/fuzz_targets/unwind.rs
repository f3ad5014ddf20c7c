//! A stack of 128 words, each given in two bytes, and then a binary. `seed-unwind.sh` makes real ones.
#![no_main]

use perf_unwind::{AddressSpace, Arch, Binary, Code, Registers, Sample, Unwinder};

const STACK: u64 = 0x7000_0000;
const GENERATED: u64 = 0x6000_0000;

/// The whole file is mapped at address 0.
struct Process(Binary, u64);

impl AddressSpace for Process {
    fn code_at(&mut self, address: u64) -> Code<'_> {
        match address {
            _ if address < self.1 => Code::Binary(&self.0, address),
            GENERATED..STACK => Code::Generated,
            _ => Code::Nothing,
        }
    }
}

/// Most words lead into the binary or the stack, so that walks get far.
fn word(bytes: [u8; 2], file_len: u64) -> u64 {
    let number = u64::from(u16::from_le_bytes(bytes));
    match number % 8 {
        0..4 => number / 8 % file_len,
        4 | 5 => STACK + (number & 0x7f8),
        6 => GENERATED + number,
        _ => (number / 8).wrapping_neg(),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((stack, image)) = bytes.split_at_checked(256) else {
        return;
    };
    let Ok(binary) = Binary::from_bytes(image) else {
        return;
    };
    let len = image.len() as u64;
    let words = stack.chunks(2).map(|two| word([two[0], two[1]], len));
    let words: Vec<u64> = words.collect();
    let stack: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let (mut process, mut unwinder) = (Process(binary, len), Unwinder::new());
    let mut frames = Vec::new();
    for pc in (words[0] % 16..len).step_by(1 + image.len() / 300) {
        for (arch, frame_pointer) in [(Arch::X86_64, 6), (Arch::Aarch64, 29)] {
            let registers = Registers::new(arch, pc, STACK)
                .with(frame_pointer, words[1])
                .with(10, words[2])
                .with(30, words[3]);
            let sample = Sample::new(registers, &stack).with_frame_pointer_chain(&words[120..]);
            unwinder.unwind(&sample, &mut process, &mut frames);
            assert_eq!(frames.first(), Some(&pc));
            assert!(frames.len() <= 8192);
            let is_code = |&frame: &u64| !matches!(process.code_at(frame), Code::Nothing);
            assert!(frames.iter().all(is_code));
        }
    }
});
