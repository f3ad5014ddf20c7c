//! The walk from a sample's frame to the outermost.

use crate::binary::Advice;
use crate::birth;
use crate::end::End;
use crate::frame::{Frame, LARGEST_FRAME};
use crate::generated::TrampolineCallers;
use crate::go::GoRule;
use crate::instructions::{self, Reading};
use crate::plain_rule::PlainRule;
use crate::registers::{Arch, LINK, PC};
use crate::rule::{Recovery, Rule};
use crate::rule_cache::RuleCache;
use crate::sample::{Sample, may_be_return_probe};
use crate::signal_frame;
use crate::space::{AddressSpace, Code, with_text};

/// As many as the largest copy that the kernel makes can hold.
const MOST_FRAMES: usize = 8192;

/// The length at which the kernel cuts its chain, unless it is told otherwise.
const KERNELS_MOST_FRAMES: usize = 127;

/// Walks stacks, and remembers the rules that it has met. Keep one for each thread.
#[derive(Default)]
pub struct Unwinder {
    rules: RuleCache,
    trampoline_callers: TrampolineCallers,
}

/// What a walk has reason to doubt. Both are places in the list of frames.
#[derive(Clone, Copy)]
struct Doubts {
    /// The frame whose table has led to nonsense before.
    table: usize,
    /// The last one that was found by instructions, or by a register that a callee may have changed.
    frame: usize,
}

const NONE: usize = usize::MAX;

impl Unwinder {
    /// One that has met no rule yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces `frames` by those of `sample`, innermost first, and says why there are no more.
    ///
    /// Each is an address within the instruction at which its frame stands: a return address less
    /// one, but for the first frame and those that a signal interrupted.
    pub fn unwind(
        &mut self,
        sample: &Sample<'_>,
        space: &mut (impl AddressSpace + ?Sized),
        frames: &mut Vec<u64>,
    ) -> End {
        frames.clear();
        if !sample.has_stack() {
            frames.extend(sample.registers.get(PC));
            return End::NoStack;
        }
        if birth::is_newborn(&sample.registers, space) {
            frames.extend(sample.registers.get(PC));
            return End::Root;
        }
        let end = self.walk(sample, space, frames, NONE);
        let sure = frames.len();
        if !matches!(end, End::BadTable | End::UnknownCode) || sure == 0 {
            return end;
        }
        // The tables of assembly code are written by hand, and can be wrong.
        match self.walk(sample, space, frames, sure - 1) {
            better if better == End::Root || frames.len() > sure => better,
            _ if frames.len() == sure => end,
            _ => End::BadTable,
        }
    }

    fn walk(
        &mut self,
        sample: &Sample<'_>,
        space: &mut (impl AddressSpace + ?Sized),
        frames: &mut Vec<u64>,
        doubted_table: usize,
    ) -> End {
        let mut frame = Frame::innermost(sample);
        let mut doubts = Doubts {
            table: doubted_table,
            frame: NONE,
        };
        frames.clear();
        let end = loop {
            if let Err(end) = self.step(&mut frame, &mut doubts, space, frames) {
                break end;
            }
        };
        if !matches!(
            end,
            End::NoTables | End::Unreadable | End::BadTable | End::UnknownCode
        ) {
            return end;
        }
        // What led nowhere was some other number, and what it led to is made up.
        let doubted = (frames.len().saturating_sub(1)..=frames.len()).contains(&doubts.frame);
        let (sure, reason) = match frame.guessing {
            Some(guessing) => guessing,
            None if doubted => (doubts.frame, End::NoTables),
            None => return end,
        };
        frames.truncate(sure);
        reason
    }

    /// On aarch64, the return address of a function that stands at `pc` and still has it in the `link`
    /// register. It has made no frame then, so a chain of frame pointers skips its caller.
    pub fn caller_in_link_register(
        &mut self,
        pc: u64,
        link: u64,
        space: &mut (impl AddressSpace + ?Sized),
    ) -> Option<u64> {
        let (
            (
                Advice::Rule(rule)
                | Advice::Go(GoRule {
                    by_size: Some(rule),
                    ..
                }),
                _,
            ),
            _,
        ) = self.advice_at(pc, Arch::Aarch64, space)?
        else {
            return None;
        };
        let is_there = rule.recoveries.contains(&(PC, Recovery::In(LINK)));
        Some(unsigned(Arch::Aarch64, link, space)).filter(|&caller| is_there && caller != 0)
    }

    /// Adds the present frame, and moves to its caller.
    #[inline]
    fn step(
        &mut self,
        frame: &mut Frame<'_>,
        doubts: &mut Doubts,
        space: &mut (impl AddressSpace + ?Sized),
        frames: &mut Vec<u64>,
    ) -> Result<(), End> {
        let arch = frame.registers.arch;
        let mut pc = unsigned(arch, frame.registers.get(PC).ok_or(End::BadTable)?, space);
        if may_be_return_probe(pc) && !frame.is_interrupted {
            pc = frame.return_address_in_chain().unwrap_or(pc);
        }
        let address = pc.wrapping_sub(u64::from(!frame.is_interrupted));
        let is_doubted = doubts.frame == frames.len();
        let lacks_call = is_doubted && !frame.is_interrupted && lacks_call(arch, pc, space);
        let Some(((advice, plain), lack)) = self.advice_at(address, arch, space) else {
            // The first is true wherever it is.
            frames.extend(Some(address).filter(|_| frames.is_empty()));
            return Err(if pc == 0 && !frame.is_interrupted {
                End::BadTable
            } else {
                End::UnknownCode
            });
        };
        if frames.len() == MOST_FRAMES {
            return Err(End::TooDeep);
        }
        let is_trusted = doubts.table != frames.len() && !lacks_call;
        frames.push(address);
        if let Some(plain) = plain
            && is_trusted
            && plain.apply(&mut frame.registers, frame.sample).is_some()
        {
            frame.is_interrupted = false;
            // A recursion comes back to the same rule.
            if frame.registers.get(PC) == Some(address.wrapping_add(1)) {
                let most = MOST_FRAMES.min(doubts.table).saturating_sub(frames.len());
                let count = plain.leave_recursion(&mut frame.registers, frame.sample, most);
                frames.resize(frames.len() + count.unwrap_or(0), address);
            }
            return Ok(());
        }
        let (pointer, stack) = (
            frame.registers.frame_pointer(),
            frame.registers.stack_pointer(),
        );
        if matches!(advice, Advice::Go(_) | Advice::None)
            && let Some(rule) = signal_frame::rule(&frame.registers, frame.sample)
        {
            return frame.follow(rule);
        }
        let (moved, has_frame_record) = match advice {
            Advice::Rule(rule) if is_trusted || rule.is_signal_frame => {
                // On aarch64, a table does not tell when a prologue sets the frame pointer.
                let may_be_unset = frame.is_interrupted && arch == Arch::Aarch64;
                let has_record = rule.frame_record_depth(arch).is_some() && !may_be_unset;
                if rule.trusts_callee(arch) && !frame.is_interrupted {
                    doubts.frame = frames.len();
                }
                (frame.follow(rule), has_record)
            }
            Advice::Go(rule) if !lacks_call => frame.leave_go(rule),
            _ => {
                let has_table = !matches!(advice, Advice::None);
                match self.leave_by_instructions(frame, (pc, doubts), space, frames) {
                    Some(left) => left,
                    None if has_table => return Err(End::BadTable),
                    None => (leave_by_frame_pointer(frame, (lack, frames), space)?, true),
                }
            }
        };
        if moved != Err(End::CopyEnded) {
            return moved;
        }
        let record = pointer.filter(|_| has_frame_record);
        let sample = frame.sample;
        Err(
            match record.and_then(|it| self.follow_chain(sample, it, space, frames)) {
                Some(End::Root) => End::Root,
                _ if is_elsewhere(stack, sample) || is_elsewhere(record, sample) => End::OtherStack,
                end => end.unwrap_or(End::CopyEnded),
            },
        )
    }

    /// Also says whether the frame pointer led to a frame record. `None` if the instructions tell nothing.
    #[cold]
    fn leave_by_instructions(
        &mut self,
        frame: &mut Frame<'_>,
        (pc, doubts): (u64, &mut Doubts),
        space: &mut (impl AddressSpace + ?Sized),
        frames: &mut Vec<u64>,
    ) -> Option<(Result<(), End>, bool)> {
        let (arch, is_interrupted, address) =
            (frame.registers.arch, frame.is_interrupted, *frames.last()?);
        if matches!(space.code_at(address), Code::Generated) {
            if let Some(rule) = frame.frameless_leaf(space) {
                return Some((frame.follow(&rule), false));
            }
            let callee = frames
                .iter()
                .nth_back(1)
                .map(|&callee| space.code_at(callee));
            callee
                .is_none_or(|it| matches!(it, Code::Binary(binary, _) if binary.is_cpython))
                .then_some(())?;
            let rule = frame.python_trampoline(&mut self.trampoline_callers, space)?;
            return Some((frame.follow(&rule), false));
        }
        let number = with_text(space, address, |binary, offset| match binary.arch == arch {
            true => self
                .rules
                .reading(
                    binary,
                    offset.wrapping_add(pc.wrapping_sub(address)),
                    is_interrupted,
                )
                .map(Some),
            false => Ok(None),
        });
        let Advice::Read(reading) = self.rules.numbered(number??) else {
            return None;
        };
        let end = match reading {
            Reading::Returns(rule) | Reading::Endless(rule) => {
                let has_record = rule.frame_record_depth(arch).is_some() && arch == Arch::X86_64;
                let callee = frame.registers;
                let moved = frame.follow(rule);
                let caller = frame.registers.get(PC).map(|it| unsigned(arch, it, space));
                // Nothing can have called a function that has nowhere to return to, and never does.
                let is_first = matches!(reading, Reading::Endless(_)) && caller == Some(0);
                let is_code = caller.is_some_and(|it| {
                    may_be_return_probe(it) && it != 0
                        || !matches!(space.code_at(it.wrapping_sub(1)), Code::Nothing)
                });
                match moved {
                    Ok(()) if is_first && frame.guessing.is_none() => End::Root,
                    Ok(()) | Err(End::BadTable) if moved.is_err() || !is_code => {
                        (frame.registers, frame.is_interrupted) = (callee, is_interrupted);
                        return None;
                    }
                    moved => {
                        doubts.frame = frames.len();
                        return Some((moved, has_record));
                    }
                }
            }
            Reading::Root => End::Root,
            Reading::Landing => {
                *frames.last_mut()? = pc;
                End::Root
            }
            Reading::NoReturnAddress => {
                frames.pop();
                End::UnknownCode
            }
            Reading::Unclear => return None,
        };
        Some((Err(end), false))
    }

    /// Also says what it means if the advice is none. Gives nothing where there is no code.
    #[inline(always)]
    fn advice_at(
        &mut self,
        address: u64,
        arch: Arch,
        space: &mut (impl AddressSpace + ?Sized),
    ) -> Option<(&(Advice, Option<PlainRule>), End)> {
        Some(match space.code_at(address) {
            Code::Binary(binary, offset) if binary.arch == arch => {
                (self.rules.advice(binary, offset), End::NoTables)
            }
            Code::Generated => (&(Advice::None, None), End::NoTables),
            Code::Binary(..) | Code::Unreadable => (&(Advice::None, None), End::Unreadable),
            Code::Nothing => return None,
        })
    }

    /// Goes on by the kernel's chain from the frame record at `frame`, which is outside the copy.
    /// Says how that ended, if the chain tells.
    fn follow_chain(
        &mut self,
        sample: &Sample<'_>,
        frame: u64,
        space: &mut (impl AddressSpace + ?Sized),
        frames: &mut Vec<u64>,
    ) -> Option<End> {
        let (arch, mut is_go_without_table) = (sample.registers.arch, false);
        let mut last = None;
        for &pointer in sample.chain_from(frame)? {
            // A recursion comes back to the same rule.
            if last.replace(pointer) == Some(pointer) && frames.len() < MOST_FRAMES {
                frames.push(frames[frames.len() - 1]);
                continue;
            }
            let address = unsigned(arch, pointer, space).wrapping_sub(1);
            let advice = self.advice_at(address, arch, space);
            let ((advice, _), _) = advice.filter(|_| frames.len() < MOST_FRAMES)?;
            frames.push(address);
            is_go_without_table = matches!(advice, Advice::Go(GoRule { by_size: None, .. }));
            match advice {
                Advice::Rule(rule) if rule.is_outermost() => return Some(End::Root),
                // What the kernel read next is no return address, or skips a frame.
                Advice::Rule(rule) if rule.frame_record_depth(arch).is_none() => {
                    return Some(End::ChainBroken);
                }
                // So does a function of Go that was preempted before it had made a frame.
                Advice::Go(GoRule {
                    by_size: Some(rule),
                    may_switch_stacks: false,
                }) if *rule == Rule::frameless(arch, 0) => return None,
                Advice::Damaged => return None,
                _ => {}
            }
        }
        // The kernel's own frames count towards its limit.
        match sample.chain.len() < KERNELS_MOST_FRAMES / 2 {
            // Without Go's table no root is known, but its chains end only there.
            true => is_go_without_table.then_some(End::Root),
            false => Some(End::ChainFull),
        }
    }
}

/// `lack` is the end if there is none. The outer result is final, and the inner one can be that the copy has ended.
fn leave_by_frame_pointer(
    frame: &mut Frame<'_>,
    (lack, frames): (End, &[u64]),
    space: &mut (impl AddressSpace + ?Sized),
) -> Result<Result<(), End>, End> {
    // A chain of frame pointers ends in zero, but a lone zero could be anything.
    let has_come_by_one = frame.guessing.is_some() && frame.by_frame_pointer == frames.len();
    frame.by_frame_pointer = frames.len() + 1;
    // Code that cannot be read may never have touched the zero that its thread began with.
    if frame.registers.frame_pointer() == Some(0) && has_come_by_one && lack != End::Unreadable {
        return Err(End::Root);
    }
    frame.guessing.get_or_insert((frames.len(), lack));
    let is_generated = frames
        .last()
        .is_some_and(|&last| matches!(space.code_at(last), Code::Generated));
    match is_generated && frame.would_skip_a_frame(space).is_some() {
        true => Err(lack),
        false => Ok(frame.follow_frame_pointer(lack)),
    }
}

/// Generated code cannot be read, but few numbers point into it by chance.
#[cold]
fn lacks_call(arch: Arch, return_address: u64, space: &mut (impl AddressSpace + ?Sized)) -> bool {
    let inside = return_address.wrapping_sub(1);
    let call = |binary: &crate::binary::Binary, offset: u64| {
        instructions::follows_call(arch, &binary.text, offset.wrapping_add(1))
    };
    !matches!(space.code_at(inside), Code::Generated)
        && with_text(space, inside, call) != Some(true)
}

#[inline(always)]
fn unsigned(arch: Arch, pointer: u64, space: &mut (impl AddressSpace + ?Sized)) -> u64 {
    if arch == Arch::X86_64 {
        return pointer;
    }
    // A call can be the last instruction of its mapping.
    Arch::code_address(pointer, |address| {
        [address, address.wrapping_sub(1)]
            .into_iter()
            .any(|inside| !matches!(space.code_at(inside), Code::Nothing))
    })
}

fn is_elsewhere(address: Option<u64>, sample: &Sample<'_>) -> bool {
    address.is_some_and(|address| address.wrapping_sub(sample.stack_start) > LARGEST_FRAME)
}
