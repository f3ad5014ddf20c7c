//! The DWARF expressions of signal frames, PLT stubs and realigned frames.

use crate::registers::Registers;
use crate::sample::Sample;
use gimli::{
    Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Location, Value,
};

/// Real ones take about ten.
const MOST_STEPS: u32 = 128;

/// Why a rule could not be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    OutsideCopy,
    Nonsense,
}

impl From<gimli::Error> for Obstacle {
    fn from(_: gimli::Error) -> Self {
        Self::Nonsense
    }
}

pub(crate) fn evaluate(
    code: &[u8],
    cfa: Option<u64>,
    registers: &Registers,
    sample: &Sample<'_>,
) -> Result<u64, Obstacle> {
    let mut evaluation = Expression(EndianSlice::new(code, LittleEndian)).evaluation(Encoding {
        address_size: 8,
        format: Format::Dwarf32,
        version: 4,
    });
    evaluation.set_max_iterations(MOST_STEPS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate()?;
    loop {
        state = match state {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory {
                address,
                size: size @ 1..=8,
                ..
            } => {
                let word = sample.word(address).ok_or(Obstacle::OutsideCopy)?;
                evaluation
                    .resume_with_memory(Value::Generic(word & (u64::MAX >> (64 - 8 * size))))?
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = registers
                    .arch
                    .register(register.0)
                    .and_then(|number| registers.get(number));
                evaluation.resume_with_register(Value::Generic(value.ok_or(Obstacle::Nonsense)?))?
            }
            _ => return Err(Obstacle::Nonsense),
        };
    }
    match evaluation.as_result().first().map(|piece| &piece.location) {
        Some(Location::Address { address }) => Ok(*address),
        _ => Err(Obstacle::Nonsense),
    }
}
