//! The instructions of x86-64.

use super::step::{Effect, Flow, Step, Sum};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
    InstructionInfoOptions, Mnemonic, OpAccess, OpKind, Register,
};

const FRAME_POINTER: u8 = 6;
const STACK_POINTER: u8 = 7;
const LONGEST_CALL: usize = 7;
const SYSCALL: [u8; 2] = [0x0f, 0x05];
const CLEAR_FRAME_POINTER: [u8; 2] = [0x31, 0xed];

pub(super) struct Reader(InstructionInfoFactory);

impl Default for Reader {
    fn default() -> Self {
        Self(InstructionInfoFactory::new())
    }
}

fn decode(code: &[u8], offset: u64) -> Instruction {
    Decoder::with_ip(64, code, offset, DecoderOptions::NONE).decode()
}

/// That of the tables, for any part of a general register.
fn number(register: Register) -> Option<u8> {
    let encoded = register
        .is_gpr()
        .then(|| register.full_register().number() as u8)?;
    Some(
        [0, 2, 1, 3, 7, 6, 4, 5]
            .get(usize::from(encoded))
            .copied()
            .unwrap_or(encoded),
    )
}

fn whole_register(it: &Instruction, operand: u32) -> Option<u8> {
    let is_one = operand < it.op_count() && it.op_kind(operand) == OpKind::Register;
    number(Some(it.op_register(operand)).filter(|it| is_one && it.is_gpr64())?)
}

fn address(it: &Instruction, operand: u32) -> Option<Sum> {
    let is_plain = it.op_kind(operand) == OpKind::Memory
        && it.memory_index() == Register::None
        && it.memory_base().is_gpr64()
        && !it.has_segment_prefix();
    Some((
        number(it.memory_base()).filter(|_| is_plain)?,
        it.memory_displacement32().cast_signed(),
    ))
}

impl Reader {
    pub(super) fn step(&mut self, (before, code): (&[u8], &[u8]), offset: u64) -> Step {
        let it = decode(code, offset);
        let flow = flow(&it, before);
        let step = |effects: &[Effect]| Step::new(it.len(), effects, flow);
        if flow != Flow::Next {
            return step(&[]);
        }
        let moved = |register, by| Effect::Set(register, (register, by));
        let (first, second) = (whole_register(&it, 0), whole_register(&it, 1));
        let constant = || Some(it.try_immediate(1).ok()? as i32);
        let top = (STACK_POINTER, 0);
        let known = match (it.mnemonic(), first, second) {
            (Mnemonic::Push, Some(from), _) => Some(step(&[
                Effect::Store(from, (STACK_POINTER, -8)),
                moved(STACK_POINTER, -8),
            ])),
            (Mnemonic::Pop, Some(to), _) => Some(step(&[
                moved(STACK_POINTER, 8),
                Effect::Load(to, (STACK_POINTER, -8)),
            ])),
            // V8 moves its return address so, to put arguments under it.
            (Mnemonic::Push, ..)
                if it.stack_pointer_increment() == -8
                    && let Some(from) = address(&it, 0) =>
            {
                Some(step(&[
                    Effect::Copy(from, (STACK_POINTER, -8)),
                    moved(STACK_POINTER, -8),
                ]))
            }
            (Mnemonic::Push | Mnemonic::Pop | Mnemonic::Pushfq | Mnemonic::Popfq, ..) => {
                Some(step(&[moved(STACK_POINTER, it.stack_pointer_increment())]))
            }
            (Mnemonic::Leave, ..) => Some(step(&[
                Effect::Set(STACK_POINTER, (FRAME_POINTER, 0)),
                Effect::Load(FRAME_POINTER, top),
                moved(STACK_POINTER, 8),
            ])),
            (Mnemonic::Mov, Some(to), Some(from)) => Some(step(&[Effect::Set(to, (from, 0))])),
            (Mnemonic::Mov, Some(to), None) => {
                address(&it, 1).map(|at| step(&[Effect::Load(to, at)]))
            }
            (Mnemonic::Mov, None, Some(from)) => {
                address(&it, 0).map(|at| step(&[Effect::Store(from, at)]))
            }
            (Mnemonic::Lea, Some(to), _) => address(&it, 1).map(|at| step(&[Effect::Set(to, at)])),
            (Mnemonic::Add, Some(to), None) => constant().map(|by| step(&[moved(to, by)])),
            (Mnemonic::Sub, Some(to), None) => {
                constant().map(|by| step(&[moved(to, by.wrapping_neg())]))
            }
            _ => None,
        };
        known.unwrap_or_else(|| step(&[Effect::Lose(self.written(&it))]))
    }

    fn written(&mut self, it: &Instruction) -> u32 {
        let info = self
            .0
            .info_options(it, InstructionInfoOptions::NO_MEMORY_USAGE);
        let written = (info.used_registers().iter())
            .filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
        written
            .filter_map(|used| number(used.register()))
            .fold(0, |all, number| all | 1 << number)
    }
}

fn flow(it: &Instruction, before: &[u8]) -> Flow {
    match (it.flow_control(), it.mnemonic()) {
        (_, Mnemonic::Nop) => Flow::Nothing,
        (_, Mnemonic::Hlt) => Flow::Halt,
        (_, Mnemonic::Syscall) | (FlowControl::Next | FlowControl::XbeginXabortXend, _) => {
            Flow::Next
        }
        (FlowControl::UnconditionalBranch, _) => Flow::Jump(it.near_branch_target()),
        (FlowControl::ConditionalBranch, _) => Flow::Branch(it.near_branch_target()),
        (FlowControl::Call, Mnemonic::Call) => Flow::Call(Some(it.near_branch_target())),
        (FlowControl::IndirectCall, _) => Flow::Call(None),
        (FlowControl::Return, Mnemonic::Ret) => Flow::Leave,
        (FlowControl::IndirectBranch, _) if it.is_ip_rel_memory_operand() => Flow::Leave,
        (FlowControl::IndirectBranch, _) if is_switch(it, before) => Flow::Switch,
        (FlowControl::IndirectBranch, _) => Flow::Unclear,
        _ => Flow::Stop,
    }
}

/// Compilers mark it with `notrack`, index a table at a fixed address, or have just added the table's address.
fn is_switch(jump: &Instruction, before: &[u8]) -> bool {
    let adds = |code: &[u8; 3]| {
        let last = decode(code, 0);
        (last.mnemonic(), last.len(), last.op0_register())
            == (Mnemonic::Add, 3, jump.op0_register())
    };
    // As an interpreter does with a table of labels.
    let loads = |code: &[u8; 8]| {
        let last = decode(code, 0);
        (last.mnemonic(), last.len(), last.op0_register())
            == (Mnemonic::Mov, 8, jump.op0_register())
            && (last.memory_base(), last.memory_index_scale()) == (Register::None, 8)
    };
    jump.segment_prefix() == Register::DS
        || match jump.op0_kind() {
            OpKind::Memory => jump.memory_base() == Register::None,
            _ => before.last_chunk().is_some_and(adds) || before.last_chunk().is_some_and(loads),
        }
}

/// The call that `before` ends in, at `offset`.
pub(super) fn call_before(before: &[u8], offset: u64) -> Option<Flow> {
    if let [.., 0xe8, a, b, c, d] = *before {
        return Some(Flow::Call(Some(
            offset.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
        )));
    }
    let is_call = |len| {
        let code = &before[before.len() - len..];
        code[0] == 0xff && {
            let it = decode(code, 0);
            it.len() == len && it.is_call_near_indirect()
        }
    };
    (2..=LONGEST_CALL.min(before.len()))
        .any(is_call)
        .then_some(Flow::Call(None))
}

/// The number of the system call that ends a thread.
const EXIT: u8 = 60;

/// A C library's `clone` clears the frame pointer, calls the thread's function, and ends the thread.
pub(super) fn starts_threads((before, after): (&[u8], &[u8])) -> bool {
    before
        .windows(2)
        .rev()
        .take(12)
        .any(|it| it == CLEAR_FRAME_POINTER)
        && after
            .windows(2)
            .take(12)
            .position(|it| it == SYSCALL)
            .is_some_and(|call| after[..call].contains(&EXIT))
}

/// Whether it jumps through a pointer at once, as an entry of the PLT does.
pub(super) fn is_stub(code: &[u8]) -> bool {
    let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    instructions.take(2).any(|it| it.is_jmp_near_indirect())
}
