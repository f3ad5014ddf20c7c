//! The threads that are asleep, and where.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::{Machine, text};

/// A thread that waits for something other than a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sleeper {
    /// Its process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Where it last ran.
    pub cpu: u32,
}

/// Where in user space a thread has stopped. `/proc` gives no other register.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoppedAt {
    /// The program counter.
    pub pc: u64,
    /// The stack pointer.
    pub stack_pointer: u64,
    /// The stack from there upwards.
    pub stack: Vec<u8>,
}

impl Machine {
    /// The threads of a process that are asleep or stopped.
    pub fn sleepers(&self, pid: u32) -> Vec<Sleeper> {
        let sleeper = |tid| {
            let stat = self.proc.thread_stat(pid, tid).ok()?;
            let cpu = stat.cpu()?;
            (!matches!(stat.state()?, 'R' | 'Z' | 'X')).then_some(Sleeper { pid, tid, cpu })
        };
        self.proc
            .threads(pid)
            .into_iter()
            .filter_map(sleeper)
            .collect()
    }

    /// Reads where a thread sleeps, with up to `stack_bytes` of its stack. That takes the right to
    /// trace it, but does not disturb it. `None` also if it moves meanwhile.
    pub fn stopped_at(
        &self,
        Sleeper { pid, tid, .. }: Sleeper,
        stack_bytes: usize,
    ) -> Option<StoppedAt> {
        let path = |name| self.path(format!("proc/{pid}/task/{tid}/{name}"));
        let call = text::read(path("syscall")).ok()?;
        let numbers: Vec<_> = text::words(&call)
            .filter_map(|word| text::hex(word.strip_prefix(b"0x")?))
            .collect();
        let &[stack_pointer, pc] = numbers.last_chunk().filter(|[_, pc]| *pc != 0)?;
        let mut stack = vec![0; stack_bytes];
        // The read ends where the stack does.
        let len =
            File::open(path("mem")).and_then(|memory| memory.read_at(&mut stack, stack_pointer));
        stack.truncate(len.unwrap_or(0));
        (text::read(path("syscall")).ok()? == call).then_some(StoppedAt {
            pc,
            stack_pointer,
            stack,
        })
    }
}
