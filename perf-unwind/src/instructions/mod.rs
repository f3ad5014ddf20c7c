//! Finds the rule for code that has no table, by following its instructions to its returns.

mod aarch64;
mod machine;
mod paths;
mod step;
mod x86;

use crate::registers::Arch;
use crate::rule::{Cfa, Rule};
use crate::text::{Text, Unread};
use machine::Value;
use paths::{Code, Path, Paths};
use step::Flow;

/// After the first return, this many more instructions are followed to find one that disagrees.
const SECOND_LOOK: u32 = 64;
/// How far back the entry of a function that never returns is looked for, and at how many places.
const LONGEST_ENDLESS: u64 = 8 << 10;
const MOST_ENTRIES: usize = 64;
/// How many calls deep it is proven that a callee returns.
const DEEPEST_PROOF: u32 = 2;
/// What a coroutine's first function returns to has no more instructions than this.
const LONGEST_LANDING: usize = 12;

/// What the instructions say of a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reading {
    /// The function gets to a return in this way.
    Returns(Rule),
    /// It gets to none, but has made its frame so.
    Endless(Rule),
    /// It starts threads.
    Root,
    /// No call returns here: a library has put this address at the bottom of a coroutine's stack.
    Landing,
    /// No call returns here, so the frame is false.
    NoReturnAddress,
    Unclear,
}

fn flow_before(arch: Arch, text: &Text, offset: u64) -> Result<Option<Flow>, Unread> {
    let (before, _) = text.around(offset)?;
    Ok(match arch {
        Arch::X86_64 => x86::call_before(before, offset),
        Arch::Aarch64 => aarch64::call_before(before, offset),
    })
}

pub(crate) fn follows_call(arch: Arch, text: &Text, offset: u64) -> Result<bool, Unread> {
    Ok(flow_before(arch, text, offset)?.is_some())
}

/// Whether the call before `offset` can lead to code outside the binary: by a pointer, or to a function that ends in a jump by one.
pub(crate) fn follows_call_by_pointer(
    arch: Arch,
    text: &Text,
    offset: u64,
) -> Result<bool, Unread> {
    let entry = match flow_before(arch, text, offset)? {
        Some(Flow::Call(Some(entry))) => Path::new(arch, entry),
        call => return Ok(call.is_some()),
    };
    let (code, at_entry) = (&mut Code::new(arch, text), entry.machine.stack_pointer());
    let mut paths = Paths::new(entry, None);
    while let Some((path, flow)) = paths.next(code)? {
        match flow {
            Flow::Call(callee) => paths.resume(path, callee),
            Flow::Unclear | Flow::Switch if path.machine.stack_pointer() == at_entry => {
                return Ok(true);
            }
            _ => {}
        }
    }
    Ok(false)
}

/// For a frame that goes on at `offset`: after a call, unless it `is_interrupted`.
pub(crate) fn read(
    arch: Arch,
    text: &Text,
    offset: u64,
    is_interrupted: bool,
) -> Result<Reading, Unread> {
    let (code, mut start) = (&mut Code::new(arch, text), Path::new(arch, offset));
    if !is_interrupted {
        let Some(Flow::Call(callee)) = flow_before(arch, text, offset)? else {
            return Ok(if is_landing(code, offset)? {
                Reading::Landing
            } else {
                Reading::NoReturnAddress
            });
        };
        if arch == Arch::X86_64 && callee.is_none() && x86::starts_threads(text.around(offset)?) {
            return Ok(Reading::Root);
        }
        start.leap(callee);
    }
    let (guess, is_endless) = match to_returns(code, start, DEEPEST_PROOF)? {
        Returns::Agree(rule) => return Ok(Reading::Returns(rule)),
        Returns::Differ => return Ok(Reading::Unclear),
        Returns::None { guess, is_endless } => (guess, is_endless),
    };
    Ok(
        match (from_entry(&mut Code::new(arch, text), offset)?, guess) {
            (Some(rule), None) if is_endless => Reading::Endless(rule),
            (Some(rule), _) | (None, Some(rule)) => Reading::Returns(rule),
            (None, None) => Reading::Unclear,
        },
    )
}

enum Returns {
    Agree(Rule),
    Differ,
    /// With the rule that holds if an unclear jump is a tail call.
    None {
        guess: Option<Rule>,
        /// Every path was followed to its end.
        is_endless: bool,
    },
}

fn to_returns(code: &mut Code<'_>, start: Path, depth: u32) -> Result<Returns, Unread> {
    let at_start = start.machine.stack_pointer();
    let (mut paths, mut guess, mut first) = (Paths::new(start, None), None, None::<Rule>);
    let mut has_unclear_jump = false;
    while let Some((path, flow)) = paths.next(code)? {
        let cfa = path.machine.cfa_on_leaving();
        has_unclear_jump |= flow == Flow::Unclear;
        let is_sure = match flow {
            // Paths through more calls are less sure than the one that was found.
            Flow::Call(_) | Flow::Switch if first.is_some() => continue,
            Flow::Call(callee) => {
                paths.resume(path, callee);
                continue;
            }
            Flow::Switch => {
                if path.leaps.is_empty() && guess.is_none() {
                    guess = path.machine.rule_on_leaving(&mut paths.loads);
                }
                paths.resume(path, None);
                continue;
            }
            Flow::Unclear => has_undone_frame(&path, at_start),
            _ => true,
        };
        if has_strayed(code, &path, cfa, depth)? {
            continue;
        }
        let Some(rule) = path.machine.rule_on_leaving(&mut paths.loads) else {
            continue;
        };
        match (&first, rule.cfa) {
            _ if !is_sure => guess = guess.or(path.leaps.is_empty().then_some(rule)),
            (None, _) => {
                first = Some(rule);
                code.left = code.left.min(SECOND_LOOK);
            }
            (
                Some(Rule {
                    cfa: Cfa::Offset(base, size),
                    ..
                }),
                Cfa::Offset(its_base, its_size),
            ) if *base == its_base && *size != its_size => return Ok(Returns::Differ),
            _ => {}
        }
    }
    let is_endless = code.left > 0 && !has_unclear_jump;
    Ok(first.map_or(Returns::None { guess, is_endless }, Returns::Agree))
}

/// Which shows that a jump is a tail call. At calls, the stack pointer is a multiple of 16.
fn has_undone_frame(path: &Path, at_start: Value) -> bool {
    let now = path.machine.stack_pointer();
    match path.leaps.last() {
        Some(&(at_call, _)) => now.above(at_call).is_none_or(|popped| popped % 16 == 8),
        None => now.above(at_start).is_some_and(|popped| popped > 0),
    }
}

/// Behind a call that never returns, another function begins, which seems to return from a frame of no size.
fn has_strayed(code: &mut Code<'_>, path: &Path, cfa: Value, depth: u32) -> Result<bool, Unread> {
    let has_no_frame = |(at_call, _): &&(Value, _)| {
        cfa.above(*at_call)
            .is_some_and(|size| size <= code.arch.call_bytes())
    };
    match path.leaps.iter().find(has_no_frame) {
        None => Ok(false),
        Some(&(at_call, Some(callee)))
            if depth > 0 && code.arch == Arch::X86_64 && cfa == at_call.plus(8) =>
        {
            Ok(!returns(code, callee, depth - 1)?)
        }
        Some(_) => Ok(true),
    }
}

/// Of a stub it cannot be told.
fn returns(code: &mut Code<'_>, entry: u64, depth: u32) -> Result<bool, Unread> {
    let mut own = Code::new(code.arch, code.text);
    own.left = code.left / 2;
    let allowed = own.left;
    let is_stub = x86::is_stub(code.text.around(entry)?.1);
    let found = !is_stub
        && matches!(
            to_returns(&mut own, Path::new(code.arch, entry), depth)?,
            Returns::Agree(_)
        );
    // One that was found has given up the rest of its share.
    code.left -= if found {
        allowed.min(SECOND_LOOK)
    } else {
        allowed - own.left
    };
    Ok(found)
}

/// Tries each place before `offset` where a function could begin, the nearest first.
fn from_entry(code: &mut Code<'_>, offset: u64) -> Result<Option<Rule>, Unread> {
    // Decoding from anywhere soon falls into step.
    let mut at = offset
        .saturating_sub(LONGEST_ENDLESS)
        .max(code.text.start_of(offset.wrapping_sub(1)))
        & !3;
    let (mut entries, mut may_begin) = (Vec::new(), true);
    while at <= offset && code.left > 0 {
        let step = code.step(at)?;
        if step.flow != Flow::Nothing {
            entries.extend(may_begin.then_some(at));
            may_begin = !matches!(step.flow, Flow::Next | Flow::Branch(_));
        }
        at += step.len.max(1);
    }
    for &entry in entries.iter().rev().take(MOST_ENTRIES) {
        if let Some(rule) = since(code, entry, offset)? {
            return Ok(Some(rule));
        }
    }
    Ok(None)
}

/// What is no entry shows at the next call, for which it has not made a frame.
fn since(code: &mut Code<'_>, entry: u64, offset: u64) -> Result<Option<Rule>, Unread> {
    let mut paths = Paths::new(Path::new(code.arch, entry), Some(offset));
    while let Some((path, flow)) = paths.next(code)? {
        match flow {
            Flow::Call(_) if !path.machine.is_ready_to_call() => {}
            Flow::Call(_) if path.found.is_some() || path.offset == offset => {
                return Ok(path
                    .found
                    .as_deref()
                    .unwrap_or(&path.machine)
                    .rule_since_entry());
            }
            Flow::Call(callee) => paths.resume(path, callee),
            Flow::Switch => paths.resume(path, None),
            _ => {}
        }
    }
    Ok(None)
}

/// That of `makecontext` and of Boost calls what ends the process, and halts.
fn is_landing(code: &mut Code<'_>, mut offset: u64) -> Result<bool, Unread> {
    let mut has_called = false;
    for _ in 0..LONGEST_LANDING {
        let step = code.step(offset)?;
        match step.flow {
            Flow::Halt => return Ok(has_called),
            Flow::Next | Flow::Branch(_) | Flow::Call(_) => {
                has_called = matches!(step.flow, Flow::Call(_))
            }
            _ => break,
        }
        offset += step.len;
    }
    Ok(false)
}

#[cfg(test)]
mod tests;
