//! The few instructions of aarch64 that make frames or lead elsewhere.

use super::step::{Effect, Flow, Step};
use crate::registers::LINK;

/// As the base of an address or a sum. Elsewhere that number means zero.
const STACK_POINTER: u8 = 31;

/// `len` bits from the `lowest`, with their sign.
fn signed(word: u32, lowest: u32, len: u32) -> i32 {
    (word << (32 - lowest - len)).cast_signed() >> (32 - len)
}

fn flow(word: u32, offset: u64) -> Flow {
    let target = |lowest, len| offset.wrapping_add_signed(4 * i64::from(signed(word, lowest, len)));
    let is = |mask, bits| word & mask == bits;
    match word {
        0xd503_201f => Flow::Nothing,
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Flow::Leave,
        // Stubs and tail calls jump through x16 or x17.
        0xd61f_0200 | 0xd61f_0220 => Flow::Leave,
        _ if is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
        _ if is(0xfc00_0000, 0x9400_0000) => Flow::Call(Some(target(0, 26))),
        _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => {
            Flow::Branch(target(5, 19))
        }
        _ if is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
        _ if is(0xfeff_0000, 0xd63f_0000) => Flow::Call(None),
        _ if is(0xfe00_0000, 0xd600_0000) || is(0xffe0_0000, 0xd420_0000) || word >> 16 == 0 => {
            Flow::Stop
        }
        _ => Flow::Next,
    }
}

pub(super) fn step(code: &[u8], offset: u64) -> Step {
    let word = code
        .first_chunk()
        .map_or(0, |&bytes| u32::from_le_bytes(bytes));
    let flow = flow(word, offset);
    let [first, base, second, other] = [0, 5, 10, 16].map(|lowest| (word >> lowest) as u8 & 31);
    let is = |mask, bits| word & mask == bits;
    let (is_load, is_vector) = (is(1 << 22, 1 << 22), is(1 << 26, 1 << 26));
    let lose = |register: u8| Effect::Lose(1 << register & !(1 << STACK_POINTER));
    // The mode says whether the base moves, after (1) or before (3) the access.
    let access = |registers: &[u8], is_whole: bool, (mode, by): (u32, i32)| {
        let one = |(index, &register): (i32, &u8)| {
            let at = (base, if mode == 1 { 0 } else { by } + 8 * index);
            match (
                is_whole && register != STACK_POINTER && register != base,
                is_load,
            ) {
                _ if is_vector => Effect::Lose(0),
                (true, true) => Effect::Load(register, at),
                (true, false) => Effect::Store(register, at),
                (false, true) => lose(register),
                (false, false) => Effect::Lose(0),
            }
        };
        let moves = (mode % 2 == 1).then_some(Effect::Set(base, (base, by)));
        Vec::from_iter((0..).zip(registers).map(one).chain(moves))
    };
    let effects = match flow {
        Flow::Call(_) => vec![lose(LINK)],
        Flow::Next if is(0xbf80_0000, 0x9100_0000) => {
            let by = (word >> 10 & 0xfff).cast_signed() << (12 * (word >> 22 & 1));
            vec![Effect::Set(
                first,
                (base, if is(1 << 30, 0) { by } else { -by }),
            )]
        }
        Flow::Next if is(0xffe0_ffe0, 0xaa00_03e0) && first.max(other) < STACK_POINTER => {
            vec![Effect::Set(first, (other, 0))]
        }
        Flow::Next if is(0x3a00_0000, 0x2800_0000) => {
            let size = if is_vector {
                4 << (word >> 30)
            } else {
                4 << (word >> 31)
            };
            access(
                &[first, second],
                size == 8,
                (word >> 23 & 3, size * signed(word, 15, 7)),
            )
        }
        Flow::Next if is(0x3b20_0000, 0x3800_0000) => access(
            &[first],
            is(0xc080_0000, 0xc000_0000),
            (word >> 10 & 3, signed(word, 12, 9)),
        ),
        Flow::Next if is(0x3b00_0000, 0x3900_0000) => access(
            &[first],
            is(0xc080_0000, 0xc000_0000),
            (0, 8 * (word >> 10 & 0xfff).cast_signed()),
        ),
        // Adding a register, a mask or a vector's length can set the stack pointer.
        Flow::Next
            if is(0xbfe0_0000, 0x8b20_0000)
                || is(0xff80_0000, 0x9200_0000)
                || is(0xffa0_f800, 0x0420_5000) =>
        {
            vec![Effect::Lose(1 << first)]
        }
        // Vector instructions have other registers, but for those that move a number out of them.
        Flow::Next if !is_vector || is(0x5f20_fc00, 0x1e20_0000) => vec![lose(first)],
        _ => Vec::new(),
    };
    Step::new(4, &effects, flow)
}

/// The call that `before` ends in, at `offset`.
pub(super) fn call_before(before: &[u8], offset: u64) -> Option<Flow> {
    let flow = flow(u32::from_le_bytes(*before.last_chunk()?), offset - 4);
    matches!(flow, Flow::Call(_)).then_some(flow)
}
