//! Runs instructions on values that are known only in terms of the registers at the start.

use super::step::{Effect, Sum};
use crate::registers::{Arch, LINK, PC};
use crate::rule::{Cfa, Recovery, Rule};
use gimli::constants as dw;

const REGISTERS: usize = 32;
/// Beyond this many, only the saving of a register's first value is noted.
const MOST_STORED: usize = 48;
/// A realigned frame needs two loads to get to a saved register.
const DEEPEST_LOAD: usize = 2;

/// Something that is not known until there is a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Term {
    /// What this register held at the start.
    First(u8),
    /// What was at the address with this place in [`Loads`].
    Word(u32),
    /// What the instruction at this offset made. Not even a sample tells.
    Made(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Value(Term, i32);

impl Value {
    pub(super) fn first(register: u8) -> Self {
        Self(Term::First(register), 0)
    }

    pub(super) fn plus(self, more: i32) -> Self {
        Self(self.0, self.1.wrapping_add(more))
    }

    /// How far it is above `other`, if that can be told.
    pub(super) fn above(self, other: Self) -> Option<i32> {
        (self.0 == other.0).then(|| self.1.wrapping_sub(other.1))
    }
}

/// The addresses that any path has loaded from.
#[derive(Default)]
pub(super) struct Loads(Vec<Value>);

impl Loads {
    /// Appends the DWARF expression for `value`.
    fn express(&self, Value(term, more): Value, depth: usize, code: &mut Vec<u8>) -> Option<()> {
        match term {
            Term::First(register) => code.extend([dw::DW_OP_breg0.0 + register, 0]),
            Term::Word(place) => {
                self.express(self.0[place as usize], depth.checked_sub(1)?, code)?;
                code.push(dw::DW_OP_deref.0);
            }
            Term::Made(_) => return None,
        }
        code.push(dw::DW_OP_const4s.0);
        code.extend(more.to_le_bytes());
        code.push(dw::DW_OP_plus.0);
        Some(())
    }
}

/// The state on one path.
#[derive(Clone)]
pub(super) struct Machine {
    arch: Arch,
    registers: [Value; REGISTERS],
    /// Addresses, and what was put there.
    stored: Vec<(Value, Value)>,
}

impl Machine {
    pub(super) fn new(arch: Arch) -> Self {
        let registers = std::array::from_fn(|number| Value::first(number as u8));
        Self {
            arch,
            registers,
            stored: Vec::new(),
        }
    }

    pub(super) fn stack_pointer(&self) -> Value {
        self.get((self.arch.stack_pointer(), 0))
    }

    fn get(&self, (register, more): Sum) -> Value {
        self.registers[usize::from(register)].plus(more)
    }

    fn load(&self, address: Value, loads: &mut Loads) -> Value {
        let stored = self.stored.iter().find(|(at, _)| *at == address);
        stored.map(|&(_, value)| value).unwrap_or_else(|| {
            loads.0.push(address);
            Value(Term::Word(loads.0.len() as u32 - 1), 0)
        })
    }

    fn store(&mut self, address: Value, value: Value) {
        self.stored.retain(|(at, _)| *at != address);
        let most = match value.0 {
            Term::First(_) => 2 * MOST_STORED,
            _ => MOST_STORED,
        };
        self.stored
            .extend((self.stored.len() < most).then_some((address, value)));
    }

    pub(super) fn run(&mut self, effect: Effect, offset: u64, loads: &mut Loads) {
        match effect {
            Effect::Set(to, from) => self.registers[usize::from(to)] = self.get(from),
            Effect::Load(to, at) => {
                self.registers[usize::from(to)] = self.load(self.get(at), loads)
            }
            Effect::Store(from, at) => self.store(self.get(at), self.get((from, 0))),
            Effect::Copy(from, to) => self.store(self.get(to), self.load(self.get(from), loads)),
            Effect::Lose(mut mask) => {
                while mask != 0 {
                    self.registers[mask.trailing_zeros() as usize] =
                        Value(Term::Made(offset as u32), 0);
                    mask &= mask - 1;
                }
            }
        }
    }

    /// The caller's stack pointer, if the function were to return now.
    pub(super) fn cfa_on_leaving(&self) -> Value {
        self.stack_pointer().plus(self.arch.call_bytes())
    }

    /// The rule for where it started, if the function returns now.
    pub(super) fn rule_on_leaving(&self, loads: &mut Loads) -> Option<Rule> {
        let return_address = match self.arch {
            Arch::X86_64 => self.load(self.stack_pointer(), loads),
            Arch::Aarch64 => self.get((LINK, 0)),
        };
        let cfa = match (self.arch, return_address) {
            // One that takes its arguments off the stack, as V8's do, has moved its return address.
            (Arch::X86_64, Value(Term::Word(place), 0)) => loads.0[place as usize].plus(8),
            _ => self.cfa_on_leaving(),
        };
        let mut expressions = Vec::new();
        let mut keep = |value| {
            let mut code = Vec::new();
            loads.express(value, DEEPEST_LOAD, &mut code)?;
            expressions.push(code.into());
            Some(expressions.len() as u8 - 1)
        };
        let how_to_cfa = match cfa {
            Value(Term::First(register), more) => Cfa::Offset(register, more),
            _ => Cfa::Expression(keep(cfa)?),
        };
        let mut recovery = |value| match value {
            Value(Term::First(register), 0) => Some(Recovery::In(register)),
            Value(Term::Word(place), 0) => {
                let address = loads.0[place as usize];
                (address.above(cfa).map(Recovery::At))
                    .or_else(|| keep(address).map(Recovery::AtExpression))
            }
            _ => keep(value).map(Recovery::IsExpression),
        };
        let mut recoveries = vec![(PC, recovery(return_address)?)];
        for number in self.changed() {
            recoveries.push((
                number,
                recovery(self.get((number, 0))).unwrap_or(Recovery::Lost),
            ));
        }
        Some(Rule {
            expressions: expressions.into(),
            ..Rule::new(how_to_cfa, recoveries)
        })
    }

    /// Whether a function that it started at the entry of is fit to call another now.
    pub(super) fn is_ready_to_call(&self) -> bool {
        let entry = Value::first(self.arch.stack_pointer());
        match (self.arch, entry.above(self.stack_pointer())) {
            (Arch::X86_64, Some(pushed)) => pushed > 0 && pushed % 16 == 8,
            (Arch::X86_64, None) => {
                entry.above(self.get((self.arch.frame_pointer(), 0))) == Some(8)
            }
            (Arch::Aarch64, _) => self.place_of(LINK).is_some(),
        }
    }

    /// The rule for where it is now, if it started at the function's entry.
    pub(super) fn rule_since_entry(&self) -> Option<Rule> {
        let cfa = Value::first(self.arch.stack_pointer()).plus(self.arch.call_bytes());
        let from = |base| Some(Cfa::Offset(base, cfa.above(self.get((base, 0)))?));
        let saved = |number| self.place_of(number)?.above(cfa).map(Recovery::At);
        let return_address = match self.arch {
            Arch::X86_64 => Recovery::At(-8),
            Arch::Aarch64 if self.get((LINK, 0)) == Value::first(LINK) => Recovery::In(LINK),
            Arch::Aarch64 => saved(LINK)?,
        };
        let recoveries = self
            .changed()
            .map(|number| (number, saved(number).unwrap_or(Recovery::Lost)));
        let cfa = from(self.arch.stack_pointer()).or_else(|| from(self.arch.frame_pointer()))?;
        Some(Rule::new(cfa, recoveries.chain([(PC, return_address)])))
    }

    fn place_of(&self, register: u8) -> Option<Value> {
        let saved = self
            .stored
            .iter()
            .find(|(_, value)| *value == Value::first(register));
        saved.map(|&(address, _)| address)
    }

    /// The callee-saved registers that no longer hold what they did.
    fn changed(&self) -> impl Iterator<Item = u8> {
        (0..REGISTERS as u8).filter(|&number| {
            self.arch.callee_saved() >> number & 1 == 1
                && self.get((number, 0)) != Value::first(number)
        })
    }
}
