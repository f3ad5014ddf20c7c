//! A made-up binary and made-up stacks of aarch64, and frame pointers on both processors.

use perf_unwind::{AddressSpace, Arch, Binary, Code, End, Registers, Sample, Unwinder};

const STACK: u64 = 0x7f00_0000;
const SIGNATURE: u64 = 0x35 << 48;
/// Where the functions are. Each is 0x100 long.
const LEAF: u64 = 0x1000;
const SIGNED: u64 = 0x1100;
const START: u64 = 0x1200;
const SIGRETURN: u64 = 0x1400;
const JIT: u64 = 0x9000;

fn entry(id: u32, body: &[u8]) -> Vec<u8> {
    let mut bytes = [&[0; 4], &id.to_le_bytes()[..], body].concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    let len = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&len.to_le_bytes());
    bytes
}

fn binary() -> Binary {
    // Instructions of 4 bytes, slots of -8, the return address in x30, and the CFA at sp.
    let mut table = entry(u32::MAX, &[1, 0, 4, 0x78, 30, 0x0c, 31, 0]);
    let functions: [(u64, &[u8]); 3] = [
        (LEAF, &[]),
        // paciasp, then stp x29, x30, [sp, #-32]!
        (
            SIGNED,
            &[0x41, 0x2d, 0x41, 0x0e, 32, 0x80 | 29, 4, 0x80 | 30, 3],
        ),
        (START, &[0x07, 30]),
    ];
    for (start, program) in functions {
        table.extend(entry(
            0,
            &[&start.to_le_bytes(), &0x100u64.to_le_bytes(), program].concat(),
        ));
    }
    let mut image = vec![0; 0x2000];
    let mut put = |at: usize, bytes: &[u8]| image[at..][..bytes.len()].copy_from_slice(bytes);
    let words = |words: &[u64]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<_>>()
    };
    put(0, b"\x7fELF\x02\x01\x01");
    put(16, &[3, 0, 183, 0, 1]);
    put(32, &words(&[0x40, 0x100]));
    put(52, &[64, 0, 56, 0, 1, 0, 64, 0, 3, 0, 1, 0]);
    put(0x40, &words(&[1 | 5 << 32, 0, 0, 0, 0x2000, 0x2000]));
    put(0x140, &words(&[3 << 32, 0, 0, 0x200, 16]));
    put(
        0x180,
        &words(&[1 | 1 << 32, 0, 0, 0x300, table.len() as u64]),
    );
    put(0x200, b"\0.debug_frame\0");
    put(0x300, &table);
    put(
        SIGRETURN as usize,
        &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4],
    );
    Binary::from_bytes(&image).unwrap()
}

struct Process(Binary);

impl AddressSpace for Process {
    fn code_at(&mut self, address: u64) -> Code<'_> {
        match address {
            LEAF..0x2000 => Code::Binary(&self.0, address),
            JIT..0xa000 => Code::Generated,
            _ => Code::Nothing,
        }
    }
}

/// The stack is zero but for `words`, which are listed by their offsets.
fn walk(
    registers: Registers,
    len: usize,
    words: &[(usize, u64)],
    chain: &[u64],
) -> (End, Vec<u64>) {
    let (mut stack, mut frames) = (vec![0; len], Vec::new());
    words
        .iter()
        .for_each(|&(at, word)| stack[at..][..8].copy_from_slice(&word.to_le_bytes()));
    let sample = Sample::new(registers, &stack).with_frame_pointer_chain(chain);
    (
        Unwinder::new().unwind(&sample, &mut Process(binary()), &mut frames),
        frames,
    )
}

fn at(pc: u64, frame: u64, link: u64) -> Registers {
    Registers::new(Arch::Aarch64, pc, STACK)
        .with(29, frame)
        .with(30, link)
}

#[test]
fn a_leaf_returns_by_its_link_register_and_signatures_come_off() {
    let stack = [
        (0, STACK + 32),
        (8, SIGNATURE | (SIGNED + 0x20)),
        (40, SIGNATURE | (START + 8)),
    ];
    let frames = vec![LEAF + 4, SIGNED + 0xf, SIGNED + 0x1f, START + 7];
    assert_eq!(
        walk(at(LEAF + 4, STACK, SIGNED + 0x10), 64, &stack, &[]),
        (End::Root, frames)
    );
}

#[test]
fn a_signal_leads_to_the_very_instruction_that_it_interrupted() {
    let stack = [
        (312 + 8 * 30, START + 8),
        (312 + 8 * 31, STACK + 1024),
        (312 + 8 * 32, LEAF),
    ];
    let frames = vec![SIGNED, SIGRETURN - 1, LEAF, START + 7];
    assert_eq!(
        walk(at(SIGNED, 0, SIGRETURN), 2048, &stack, &[]),
        (End::Root, frames)
    );
}

#[test]
fn generated_code_is_left_by_its_frame_pointer() {
    let stack = [(16, STACK + 64), (24, SIGNED + 0x10), (72, START + 8)];
    let frames = vec![JIT, SIGNED + 0xf, START + 7];
    assert_eq!(
        walk(at(JIT, STACK + 16, 0), 128, &stack, &[]),
        (End::Root, frames)
    );
}

#[test]
fn what_a_false_frame_pointer_led_to_is_dropped() {
    for registers in [
        at(JIT, STACK + 16, 0),
        Registers::new(Arch::X86_64, JIT, STACK).with(6, STACK + 16),
    ] {
        for (next_frame, next_address) in [(STACK + 64, 12345), (STACK + 16, JIT), (7, JIT)] {
            let stack = [(16, next_frame), (24, JIT + 0x50), (72, next_address)];
            assert_eq!(
                walk(registers, 128, &stack, &[]),
                (End::NoTables, vec![JIT])
            );
        }
    }
}

#[test]
fn the_kernels_chain_goes_on_where_the_copy_ends_also_in_a_recursion() {
    let again = SIGNED + 0x10;
    let stack = [(0, STACK + 32), (8, again), (32, STACK + 64), (40, again)];
    let chain = [again, again, again, again, again, START + 8];
    let frames = [&[again][..], &[again - 1; 4], &[START + 7]].concat();
    assert_eq!(
        walk(at(again, STACK, 0), 64, &stack, &chain),
        (End::Root, frames.clone())
    );
    assert_eq!(
        walk(at(again, STACK, 0), 64, &stack, &[]),
        (End::CopyEnded, frames[..3].into())
    );
}

#[test]
fn a_new_thread_has_no_callers_and_its_parent_has() {
    let after_clone = |result| {
        let registers = at(LEAF + 4, 0, START + 8).with(8, 220).with(1, STACK);
        walk(registers.with(0, result), 64, &[], &[])
    };
    assert_eq!(after_clone(0), (End::Root, vec![LEAF + 4]));
    assert_eq!(after_clone(4711), (End::Root, vec![LEAF + 4, START + 7]));
}
