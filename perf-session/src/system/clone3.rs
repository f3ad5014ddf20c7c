//! Threads under a seccomp filter that is older than `clone3`.
#![allow(unsafe_code)]

use crate::Error;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};
use std::io;

/// Lets this thread start others where a seccomp filter answers `clone3` with EPERM, as older
/// container runtimes do. Elsewhere it changes nothing.
///
/// glibc falls back to `clone` only on ENOSYS, so this adds a filter that gives that answer; the
/// call stays forbidden. Later children inherit the filter and `no_new_privs`, so make the
/// [`Workload`](crate::Workload) first.
pub fn prepare_for_threads() -> Result<(), Error> {
    if !cfg!(target_env = "gnu") || !is_forbidden() {
        return Ok(());
    }
    // An older glibc does not use the call.
    let starts_threads = || std::thread::Builder::new().spawn(|| ()).is_ok();
    if starts_threads() {
        return Ok(());
    }
    answer_with_enosys().map_err(|_| Error::System {
        action: "start a thread".into(),
        cause: io::Error::new(
            io::ErrorKind::PermissionDenied,
            "a seccomp filter answers clone3 with EPERM; use a profile that allows the call or answers ENOSYS",
        ),
    })
}

fn is_forbidden() -> bool {
    // SAFETY: the kernel refuses arguments of size 0 before it reads them.
    let result = unsafe { libc::syscall(libc::SYS_clone3, 0usize, 0usize) };
    result < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
}

/// Of two filters that both give an errno, the later one decides which.
fn answer_with_enosys() -> io::Result<()> {
    let rule = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut rules = [
        // The number of the call is the first word.
        rule(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        rule(BPF_JMP | BPF_JEQ, libc::SYS_clone3 as u32, 1),
        rule(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = sock_fprog {
        len: rules.len() as u16,
        filter: rules.as_mut_ptr(),
    };
    rustix::thread::set_no_new_privs(true)?;
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel copies `program` and `rules`, which outlive the call.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
