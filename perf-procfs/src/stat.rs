//! A task's `stat`.

use std::fmt::Display;
use std::io;
use std::str::FromStr;
use std::time::Duration;

use crate::{Procfs, text};

const PF_KTHREAD: u64 = 0x0020_0000;

/// What proc_pid_stat(5) describes. A field that an old kernel lacks is `None`.
#[derive(Clone, Debug)]
pub struct Stat {
    text: Vec<u8>,
    /// Where the name is. It may hold anything, but no field after it holds a parenthesis.
    name: std::ops::Range<usize>,
}

impl Procfs {
    /// A process's adds up the times of all its threads, which is slow where there are many.
    pub fn stat(&self, task: impl Display) -> io::Result<Stat> {
        let text = text::read(self.path(format!("proc/{task}/stat")))?;
        let open = text.iter().position(|&byte| byte == b'(');
        let close = text.iter().rposition(|&byte| byte == b')');
        match open.zip(close).filter(|(open, close)| open < close) {
            Some((open, close)) => Ok(Stat {
                text,
                name: open + 1..close,
            }),
            None => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// That of one thread alone.
    pub fn thread_stat(&self, process: impl Display, tid: u32) -> io::Result<Stat> {
        self.stat(format_args!("{process}/task/{tid}"))
    }
}

impl Stat {
    /// Up to 15 bytes.
    pub fn name(&self) -> &[u8] {
        &self.text[self.name.clone()]
    }

    /// The letter that `ps` shows.
    pub fn state(&self) -> Option<char> {
        self.field(3)
    }

    /// The pid of its parent.
    pub fn parent(&self) -> Option<u32> {
        self.field(4)
    }

    /// Whether it has no user space.
    pub fn is_kernel_thread(&self) -> bool {
        self.field::<u64>(9)
            .is_some_and(|flags| flags & PF_KTHREAD != 0)
    }

    /// Its CPU time in user space and in the kernel.
    pub fn times(&self) -> Option<[Duration; 2]> {
        Some([self.ticks(14)?, self.ticks(15)?])
    }

    /// The same for the children that it has waited for.
    pub fn childrens_times(&self) -> Option<[Duration; 2]> {
        Some([self.ticks(16)?, self.ticks(17)?])
    }

    /// How many its process has.
    pub fn threads(&self) -> Option<u32> {
        self.field(20)
    }

    /// How long after the boot it started.
    pub fn started(&self) -> Option<Duration> {
        self.ticks(22)
    }

    /// Where it last ran.
    pub fn cpu(&self) -> Option<u32> {
        self.field(39)
    }

    /// One of the `SCHED_` constants.
    pub fn policy(&self) -> Option<i32> {
        self.field(41)
    }

    fn ticks(&self, number: usize) -> Option<Duration> {
        Duration::from_secs(self.field(number)?)
            .checked_div(rustix::param::clock_ticks_per_second() as u32)
    }

    /// Numbered as in the manual.
    fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        text::decimal(text::words(&self.text[self.name.end + 1..]).nth(number - 3)?)
    }
}
