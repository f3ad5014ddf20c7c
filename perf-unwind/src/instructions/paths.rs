//! The paths through a function's code. Those that pass the fewest calls come first, since a call may never return.

use super::machine::{Loads, Machine, Value};
use super::step::{Flow, Step};
use super::{aarch64, x86};
use crate::registers::Arch;
use crate::text::{Text, Unread};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// For one address, in all searches together.
const MOST_INSTRUCTIONS: u32 = 40_000;

/// Decodes a binary's instructions, up to a limit.
pub(super) struct Code<'a> {
    pub(super) arch: Arch,
    pub(super) text: &'a Text,
    pub(super) left: u32,
    x86: x86::Reader,
}

impl<'a> Code<'a> {
    pub(super) fn new(arch: Arch, text: &'a Text) -> Self {
        Self {
            arch,
            text,
            left: MOST_INSTRUCTIONS,
            x86: x86::Reader::default(),
        }
    }

    /// Beyond the limit, each is a [`Flow::Stop`].
    pub(super) fn step(&mut self, offset: u64) -> Result<Step, Unread> {
        let Some(left) = self.left.checked_sub(1) else {
            return Ok(Step::new(0, &[], Flow::Stop));
        };
        self.left = left;
        let around = self.text.around(offset)?;
        Ok(match self.arch {
            Arch::X86_64 => self.x86.step(around, offset),
            Arch::Aarch64 => aarch64::step(around.1, offset),
        })
    }
}

#[derive(Clone)]
pub(super) struct Path {
    pub(super) offset: u64,
    pub(super) machine: Machine,
    /// Where it went on without knowing that the program does: the stack pointer, and what was called.
    pub(super) leaps: Vec<(Value, Option<u64>)>,
    /// Whether it has passed the offset that is looked for.
    pub(super) found: Option<Box<Machine>>,
}

impl Path {
    pub(super) fn new(arch: Arch, offset: u64) -> Self {
        Self {
            offset,
            machine: Machine::new(arch),
            leaps: Vec::new(),
            found: None,
        }
    }

    pub(super) fn leap(&mut self, callee: Option<u64>) {
        let stack_pointer = self.machine.stack_pointer();
        self.leaps.retain(|&(earlier, _)| earlier != stack_pointer);
        self.leaps.push((stack_pointer, callee));
    }
}

pub(super) struct Paths {
    waiting: VecDeque<Path>,
    /// By the start of a block, and by whether `wanted` was passed, up to two stack pointers that it was reached with.
    seen: FxHashMap<(u64, bool), [Value; 2]>,
    wanted: Option<u64>,
    pub(super) loads: Loads,
}

impl Paths {
    pub(super) fn new(start: Path, wanted: Option<u64>) -> Self {
        Self {
            waiting: [start].into(),
            seen: FxHashMap::default(),
            wanted,
            loads: Loads::default(),
        }
    }

    /// Goes on behind a call or a switch, once all surer paths are done.
    pub(super) fn resume(&mut self, mut path: Path, callee: Option<u64>) {
        path.leap(callee);
        self.waiting.push_back(path);
    }

    /// The next path to come to a call or to an unknown target. It stands behind that instruction.
    pub(super) fn next(&mut self, code: &mut Code<'_>) -> Result<Option<(Path, Flow)>, Unread> {
        while let Some(mut path) = self.waiting.pop_front() {
            let mut goes_on = self.is_new(&path);
            while goes_on {
                if self.wanted == Some(path.offset) && path.found.is_none() {
                    path.found = Some(path.machine.clone().into());
                }
                let step = code.step(path.offset)?;
                for effect in step.effects.into_iter().flatten() {
                    path.machine.run(effect, path.offset, &mut self.loads);
                }
                path.offset = path.offset.wrapping_add(step.len);
                goes_on = match step.flow {
                    Flow::Next | Flow::Nothing => true,
                    Flow::Jump(target) => {
                        path.offset = target;
                        self.is_new(&path)
                    }
                    Flow::Branch(offset) => {
                        self.waiting.push_front(Path {
                            offset,
                            ..path.clone()
                        });
                        self.is_new(&path)
                    }
                    Flow::Halt | Flow::Stop => false,
                    flow => return Ok(Some((path, flow))),
                };
            }
        }
        Ok(None)
    }

    /// A path that has strayed must not keep the true one from a block, and a loop that pushes must end.
    fn is_new(&mut self, path: &Path) -> bool {
        let (key, now) = (
            (path.offset, path.found.is_some()),
            path.machine.stack_pointer(),
        );
        match self.seen.get_mut(&key) {
            None => self.seen.insert(key, [now; 2]).is_none(),
            Some([first, second]) if first == second && *first != now => {
                *second = now;
                true
            }
            Some(_) => false,
        }
    }
}
