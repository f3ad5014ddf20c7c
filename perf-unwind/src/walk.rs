//! The walk from a sample's frame to the outermost.

use crate::binary::Advice;
use crate::expression::Obstacle;
use crate::plain_rule::PlainRule;
use crate::registers::{Arch, LINK, PC, Registers};
use crate::rule::{Cfa, Recovery, Rule};
use crate::rule_cache::RuleCache;
use crate::sample::Sample;
use crate::signal_frame;
use crate::space::{AddressSpace, Code};

/// As many as the largest copy that the kernel makes can hold.
const MOST_FRAMES: usize = 8192;

/// The length at which the kernel cuts its chain, unless it is told otherwise.
const KERNELS_MOST_FRAMES: usize = 127;

/// A frame pointer that leads further above the last frame is taken for some other number.
const LARGEST_FRAME: u64 = 8 << 20;

/// A record's length has 16 bits.
const LARGEST_COPY: i32 = 1 << 16;

/// Why a walk ended. All but the first mean that outer frames are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum End {
    /// It reached the thread's outermost frame.
    Root,
    /// The sample has no stack, as while the kernel starts or ends a program.
    NoStack,
    /// The stack goes on beyond the copy.
    CopyEnded,
    /// The last frame alone is larger than any copy that the kernel makes.
    HugeFrame,
    /// It goes on in another stack: that of a goroutine, or the one that a signal interrupted.
    OtherStack,
    /// The last frame's code has neither tables nor frame pointers.
    NoTables,
    /// The last frame's binary is gone or damaged, and has no frame pointers.
    Unreadable,
    /// The last frame's table makes no sense, or needs a register that is not known.
    BadTable,
    /// The next address is in no known code.
    UnknownCode,
    /// There are over 8,192 frames.
    TooDeep,
}

/// Walks stacks, and remembers the rules that it has met. Keep one for each thread.
#[derive(Default)]
pub struct Unwinder {
    rules: RuleCache,
}

/// Where a walk stands.
struct Walk<'a> {
    sample: &'a Sample<'a>,
    registers: Registers,
    /// The frame was stopped at its program counter, and did not call from before it.
    is_interrupted: bool,
    /// While frames are found by frame pointers alone: how many were sure before, and why the
    /// last of those could not be left by a table.
    guessing: Option<(usize, End)>,
    /// The copy is in the CPU's cache up to here.
    fetched: u64,
}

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
        let mut walk = Walk {
            sample,
            registers: sample.registers,
            is_interrupted: true,
            guessing: None,
            fetched: 0,
        };
        let end = loop {
            if let Err(end) = self.step(&mut walk, space, frames) {
                break end;
            }
        };
        match (end, walk.guessing) {
            // The frame pointer was some other number, and what it led to is made up.
            (
                End::NoTables | End::Unreadable | End::BadTable | End::UnknownCode,
                Some((sure, reason)),
            ) => {
                frames.truncate(sure);
                reason
            }
            _ => end,
        }
    }

    /// On aarch64, the return address of a function that stands at `pc` and still has it in the `link`
    /// register. It has made no frame then, so a chain of frame pointers skips its caller.
    pub fn caller_in_link_register(
        &mut self,
        pc: u64,
        link: u64,
        space: &mut (impl AddressSpace + ?Sized),
    ) -> Option<u64> {
        let ((Advice::Rule(rule) | Advice::Go(Some(rule)), _), _) =
            self.advice_at(pc, Arch::Aarch64, space)?
        else {
            return None;
        };
        let is_there = rule.recoveries.contains(&(PC, Recovery::In(LINK)));
        Some(unsigned(Arch::Aarch64, link, space)).filter(|&caller| is_there && caller != 0)
    }

    /// Adds the present frame, and moves to its caller.
    fn step(
        &mut self,
        walk: &mut Walk<'_>,
        space: &mut (impl AddressSpace + ?Sized),
        frames: &mut Vec<u64>,
    ) -> Result<(), End> {
        walk.read_ahead();
        let arch = walk.registers.arch;
        let pc = unsigned(arch, walk.registers.get(PC).ok_or(End::BadTable)?, space);
        let address = pc.wrapping_sub(u64::from(!walk.is_interrupted));
        let Some(((advice, plain), lack)) = self.advice_at(address, arch, space) else {
            // The first is true wherever it is.
            frames.extend(Some(address).filter(|_| frames.is_empty()));
            return Err(End::UnknownCode);
        };
        if frames.len() == MOST_FRAMES {
            return Err(End::TooDeep);
        }
        frames.push(address);
        if let Some(plain) = plain
            && plain.apply(&mut walk.registers, walk.sample).is_some()
        {
            walk.is_interrupted = false;
            // A recursion comes back to the same rule.
            while walk.registers.get(PC) == Some(address.wrapping_add(1))
                && frames.len() < MOST_FRAMES
                && plain.apply(&mut walk.registers, walk.sample).is_some()
            {
                frames.push(address);
                walk.read_ahead();
            }
            return walk.check_return_address();
        }
        let (frame, stack) = (
            walk.registers.frame_pointer(),
            walk.registers.stack_pointer(),
        );
        let is_go = matches!(advice, Advice::Go(_));
        if matches!(advice, Advice::Go(_) | Advice::None)
            && let Some(rule) = signal_frame::rule(&walk.registers, walk.sample)
        {
            return walk.follow(rule);
        }
        let (moved, has_frame_record) = match advice {
            Advice::Damaged => return Err(End::BadTable),
            Advice::Rule(rule) => {
                // On aarch64, a table does not tell when a prologue sets the frame pointer.
                let may_be_unset = walk.is_interrupted && arch == Arch::Aarch64;
                let has_record = rule.frame_record_depth(arch).is_some() && !may_be_unset;
                (walk.follow(rule), has_record)
            }
            Advice::Go(Some(rule)) if walk.is_interrupted && !walk.has_made_go_frame(rule) => {
                (walk.follow(rule), false)
            }
            Advice::Go(_) if frame == Some(0) => return Err(End::Root),
            Advice::Go(_) => (walk.follow_frame_pointer(End::NoTables), true),
            // A chain of frame pointers ends in zero, but a lone zero could be anything.
            Advice::None if frame == Some(0) && walk.guessing.is_some() => return Err(End::Root),
            Advice::None => {
                walk.guessing.get_or_insert((frames.len(), lack));
                (walk.follow_frame_pointer(lack), true)
            }
        };
        if moved != Err(End::CopyEnded) {
            return moved;
        }
        let record = frame.filter(|_| has_frame_record);
        if record.is_some_and(|record| self.follow_chain(walk.sample, record, space, frames)) {
            return Err(End::Root);
        }
        match is_elsewhere(stack, walk.sample) || is_go && is_elsewhere(record, walk.sample) {
            true => Err(End::OtherStack),
            false => Err(End::CopyEnded),
        }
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
    /// Says whether that led to the root.
    fn follow_chain(
        &mut self,
        sample: &Sample<'_>,
        frame: u64,
        space: &mut (impl AddressSpace + ?Sized),
        frames: &mut Vec<u64>,
    ) -> bool {
        let (arch, mut is_go) = (sample.registers.arch, false);
        let mut last = None;
        for &pointer in sample.chain_from(frame).unwrap_or_default() {
            // A recursion comes back to the same rule.
            if last.replace(pointer) == Some(pointer) && frames.len() < MOST_FRAMES {
                frames.push(frames[frames.len() - 1]);
                continue;
            }
            let address = unsigned(arch, pointer, space).wrapping_sub(1);
            let advice = self.advice_at(address, arch, space);
            let Some(((advice, _), _)) = advice.filter(|_| frames.len() < MOST_FRAMES) else {
                return false;
            };
            frames.push(address);
            is_go = matches!(advice, Advice::Go(_));
            match advice {
                Advice::Rule(rule) if rule.is_outermost() => return true,
                // What the kernel read next is no return address, or skips a frame.
                Advice::Rule(rule) if rule.frame_record_depth(arch).is_none() => return false,
                Advice::Damaged => return false,
                _ => {}
            }
        }
        // Go's tables mark no root. Its chains end only there, unless the kernel cut them, and
        // the kernel's own frames count towards that.
        is_go && sample.chain.len() < KERNELS_MOST_FRAMES / 2
    }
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

impl Walk<'_> {
    #[inline]
    fn read_ahead(&mut self) {
        if let Some(reached) = self
            .registers
            .stack_pointer()
            .filter(|&it| it >= self.fetched)
        {
            self.fetched = self.sample.read_ahead(reached);
        }
    }

    fn follow(&mut self, rule: &Rule) -> Result<(), End> {
        if rule.is_outermost() {
            return Err(End::Root);
        }
        let (before, could_be_leaf) = (self.registers.stack_pointer(), self.is_interrupted);
        rule.apply(&mut self.registers, self.sample)
            .map_err(|obstacle| match obstacle {
                Obstacle::OutsideCopy if matches!(rule.cfa, Cfa::Offset(_, LARGEST_COPY..)) => {
                    End::HugeFrame
                }
                Obstacle::OutsideCopy => End::CopyEnded,
                Obstacle::Nonsense => End::BadTable,
            })?;
        // Only a function that has called no other can be without a frame.
        if before == self.registers.stack_pointer() && !could_be_leaf && !rule.is_signal_frame {
            return Err(End::BadTable);
        }
        self.is_interrupted = rule.is_signal_frame;
        self.check_return_address()
    }

    #[inline]
    fn check_return_address(&self) -> Result<(), End> {
        match self.registers.get(PC) {
            Some(0) if !self.is_interrupted && self.guessing.is_none() => Err(End::Root),
            _ => Ok(()),
        }
    }

    /// Whether the frame pointer is that of the function whose rule this is, and not its caller's.
    fn has_made_go_frame(&self, rule: &Rule) -> bool {
        let (Cfa::Offset(_, size), Some(stack), Some(frame)) = (
            rule.cfa,
            self.registers.stack_pointer(),
            self.registers.frame_pointer(),
        ) else {
            return true;
        };
        match self.registers.arch {
            Arch::X86_64 => {
                let record = stack.wrapping_add_signed(i64::from(size) - 16);
                // The caller's is what the prologue has just saved. Any other that leads out of
                // the copy was left behind when the function switched stacks.
                let has_switched =
                    self.sample.word(record) != Some(frame) && self.sample.word(frame).is_none();
                size > 8 && (frame == record || has_switched)
            }
            Arch::Aarch64 => size > 0 && frame.wrapping_add(8) == stack,
        }
    }

    /// `lack` is the end if the frame pointer is evidently none.
    fn follow_frame_pointer(&mut self, lack: End) -> Result<(), End> {
        let arch = self.registers.arch;
        let frame = self
            .registers
            .frame_pointer()
            .filter(|frame| frame % 8 == 0)
            .ok_or(lack)?;
        let floor = self
            .registers
            .stack_pointer()
            .unwrap_or(self.sample.stack_start);
        let record = self
            .sample
            .word(frame)
            .zip(self.sample.word(frame.wrapping_add(8)));
        let Some((callers_frame, return_address)) = record else {
            // Go runs its own code on another stack, and its frame pointers can be trusted to lead back.
            let is_near = frame.wrapping_sub(floor) < LARGEST_FRAME;
            return Err(if is_near || self.guessing.is_none() {
                End::CopyEnded
            } else {
                lack
            });
        };
        if frame < floor {
            return Err(lack);
        }
        self.registers.forget_all_but(0);
        self.registers.set(PC, Some(return_address));
        // One that leads down again, within the copy, would go round in circles.
        let goes_down = callers_frame <= frame && self.sample.word(callers_frame).is_some();
        self.registers.set(
            arch.frame_pointer(),
            Some(callers_frame).filter(|_| !goes_down),
        );
        self.registers.set(
            arch.stack_pointer(),
            (arch == Arch::X86_64).then(|| frame.wrapping_add(16)),
        );
        self.is_interrupted = false;
        Ok(())
    }
}
