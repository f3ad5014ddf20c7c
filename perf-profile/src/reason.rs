//! What the names on a stack tell: why a thread waited, what woke it, and which function is the program's own.

use crate::binary::FrameKind;

/// What a thread waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Reason {
    /// It did not wait.
    #[default]
    None,
    Lock,
    Disk,
    Peer,
    Timer,
    Child,
    Cpu,
    Other,
}

/// Parts of the names of the kernel's functions.
const WAITS: [(Reason, &[&str]); 5] = [
    (
        Reason::Disk,
        &[
            "io_schedule",
            "folio_wait",
            "wait_on_",
            "submit_bio_wait",
            "blk_",
            "jbd2_",
            "balance_dirty",
            "dio_rw",
            "_io_wait",
            "completion_io",
            "xlog_wait",
        ],
    ),
    (Reason::Timer, &["nanosleep", "msleep", "timerfd_read"]),
    (
        Reason::Child,
        &["sys_wait", "kernel_wait", "vfork_done", "kernel_clone"],
    ),
    (
        Reason::Peer,
        &[
            "pipe_read",
            "pipe_write",
            "unix_",
            "sk_wait",
            "sk_stream_wait",
            "_accept",
            "wait_for_more_packets",
            "inet_stream_connect",
            "ep_poll",
            "epoll_wait",
            "do_select",
            "do_sys_poll",
            "tty_read",
            "eventfd_read",
            "fifo_open",
            "msgrcv",
        ],
    ),
    (
        Reason::Lock,
        &[
            "futex",
            "rwsem_down",
            "mutex_lock",
            "locks_lock",
            "fcntl_setlk",
            "semtimedop",
        ],
    ),
];
/// Whole names of the C library's functions, for stacks without the kernel's frames.
const CALLS: [(Reason, &[&str]); 4] = [
    (Reason::Timer, &["nanosleep", "clock_nanosleep"]),
    (Reason::Child, &["wait4", "waitid", "waitpid"]),
    (
        Reason::Peer,
        &[
            "accept",
            "accept4",
            "connect",
            "epoll_wait",
            "epoll_pwait",
            "poll",
            "ppoll",
            "select",
            "pselect",
            "recv",
            "recvfrom",
            "recvmsg",
        ],
    ),
    (
        Reason::Lock,
        &[
            "pthread_mutex_lock",
            "pthread_mutex_timedlock",
            "pthread_cond_wait",
            "pthread_cond_timedwait",
            "pthread_cond_clockwait",
            "pthread_rwlock_rdlock",
            "pthread_rwlock_wrlock",
            "sem_wait",
            "runtime.futex",
        ],
    ),
];
const WAKES: [(Reason, &[&str]); 4] = [
    (
        Reason::Timer,
        &[
            "hrtimer_wakeup",
            "process_timeout",
            "timerfd_",
            "posix_timer",
            "it_real_fn",
        ],
    ),
    (
        Reason::Disk,
        &[
            "bio_endio",
            "blk_update_request",
            "blk_mq_complete",
            "end_io",
            "end_writeback",
            "dio_complete",
        ],
    ),
    (
        Reason::Peer,
        &[
            "net_rx_action",
            "netif_receive_skb",
            "_v4_rcv",
            "_v6_rcv",
            "udp_rcv",
        ],
    ),
    // What an interrupt has stopped has nothing to do with it.
    (
        Reason::Other,
        &["asm_sysvec_", "asm_common_interrupt", "_64_irq"],
    ),
];

fn listed(table: &[(Reason, &[&str])], name: &str) -> Option<Reason> {
    let found = table
        .iter()
        .find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
    found.map(|&(reason, _)| reason)
}

impl Reason {
    /// What a function on a waiting stack says. An inner one overrules an outer one.
    pub(crate) fn of_waiting_in(name: &str, kind: FrameKind) -> Option<Self> {
        match kind {
            FrameKind::WaitCause => {
                perf_offcpu::is_wait_for_cpu(name.as_bytes()).then_some(Self::Cpu)
            }
            FrameKind::Kernel => listed(&WAITS, name),
            _ if name.contains("pthread_join") || name.contains("pthread_clockjoin") => {
                Some(Self::Child)
            }
            _ => {
                (CALLS.iter()).find_map(|(reason, names)| names.contains(&name).then_some(*reason))
            }
        }
    }

    /// The same for the kernel's stack at a wake-up.
    pub(crate) fn of_waking_in(name: &str) -> Option<Self> {
        listed(&WAKES, name)
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Lock => "lock",
            Self::Disk => "disk",
            Self::Peer => "peer",
            Self::Timer => "timer",
            Self::Child => "child",
            Self::Cpu => "CPU",
            Self::Other => "other",
        }
    }
}

/// How near a function is to what a programmer has written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Ownership {
    NoCode,
    Kernel,
    Runtime,
    Library,
    Program,
}

const RUNTIME_LIBRARIES: [&str; 9] = [
    "libc.",
    "libc-",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc",
    "ld-",
    "libm.",
    "[vdso]",
];
/// The standard libraries of C++, Rust and Go, and the C library in a static program.
const RUNTIME_PREFIXES: [&str; 19] = [
    "std::",
    "<std::",
    "core::",
    "<core::",
    "alloc::",
    "<alloc::",
    "hashbrown::",
    "operator new",
    "operator delete",
    "__",
    "_start",
    "pthread_",
    "runtime.",
    "runtime/",
    "sync.",
    "syscall.",
    "internal/",
    "os.",
    "time.",
];
const C_FUNCTIONS: [&str; 16] = [
    "read",
    "write",
    "poll",
    "select",
    "epoll_wait",
    "recv",
    "accept",
    "fsync",
    "sleep",
    "usleep",
    "nanosleep",
    "clock_nanosleep",
    "wait4",
    "waitpid",
    "syscall",
    "malloc",
];

impl Ownership {
    /// `label` and `path` are of its binary.
    pub(crate) fn of(name: &str, kind: FrameKind, (label, path): (&str, &[u8])) -> Self {
        let begins =
            |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        let is_installed = label.contains(".so")
            && [&b"/lib"[..], b"/usr/lib"]
                .iter()
                .any(|it| path.starts_with(it));
        match kind {
            FrameKind::Kernel => Self::Kernel,
            FrameKind::Generated => Self::Program,
            FrameKind::User
                if begins(label, &RUNTIME_LIBRARIES)
                    || begins(name, &RUNTIME_PREFIXES)
                    || C_FUNCTIONS.contains(&name)
                    || name.ends_with("@plt") =>
            {
                Self::Runtime
            }
            // Where it is all that a program has on a stack, the library says more.
            FrameKind::User if is_installed || name == "main" => Self::Library,
            FrameKind::User => Self::Program,
            _ => Self::NoCode,
        }
    }
}
