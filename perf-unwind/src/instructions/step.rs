//! An instruction of any processor, as far as it matters to a frame.

/// A register and a number that is added to it.
pub(super) type Sum = (u8, i32);

#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    Set(u8, Sum),
    /// From the word at that address.
    Load(u8, Sum),
    Store(u8, Sum),
    /// From the first address to the second.
    Copy(Sum, Sum),
    /// A bit for each register whose value is no longer known.
    Lose(u32),
}

/// Where it leads. Targets are offsets in the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flow {
    Next,
    /// On, and it may be padding between functions.
    Nothing,
    Jump(u64),
    Branch(u64),
    Call(Option<u64>),
    /// A return, or a jump that can only be to another function.
    Leave,
    /// A jump through a table of cases.
    Switch,
    /// A jump that could be either of those.
    Unclear,
    /// It is never meant to be reached.
    Halt,
    /// It traps, or is no instruction.
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub(super) len: u64,
    /// In order.
    pub(super) effects: [Option<Effect>; 3],
    pub(super) flow: Flow,
}

impl Step {
    pub(super) fn new(len: usize, effects: &[Effect], flow: Flow) -> Self {
        Self {
            len: len as u64,
            effects: std::array::from_fn(|index| effects.get(index).copied()),
            flow,
        }
    }
}
