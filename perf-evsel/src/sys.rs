//! The system calls that have no safe wrapper elsewhere.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use perf_data::Attr;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP};
use perf_event_open_sys::{ioctls, perf_event_open};

/// Where an event is opened. `None` means any task, or any CPU.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site<'a> {
    pub(crate) tid: Option<u32>,
    pub(crate) cpu: Option<u32>,
    pub(crate) cgroup: Option<BorrowedFd<'a>>,
    pub(crate) leader: Option<BorrowedFd<'a>>,
}

/// `perf_event_open`, or a test's stand-in for another kernel.
pub(crate) type OpenEvent = fn(&Attr, Site<'_>) -> io::Result<OwnedFd>;

/// Likewise for sending an event's records to another's ring.
pub(crate) type SetOutput = fn(&OwnedFd, &OwnedFd) -> io::Result<()>;

/// The kernel's spelling of a task or a CPU, with -1 for any.
pub(crate) fn or_any(number: Option<u32>) -> i32 {
    number.map_or(-1, |number| number.try_into().unwrap_or(i32::MAX))
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

pub(crate) fn open_event(attr: &Attr, site: Site<'_>) -> io::Result<OwnedFd> {
    // The kernel writes its own size into an attr that is too long for it.
    let mut attr = *attr;
    attr.size = attr.size.min(size_of::<Attr>() as u32);
    let (task, flags) = match site.cgroup {
        Some(cgroup) => (
            cgroup.as_raw_fd(),
            PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP,
        ),
        None => (or_any(site.tid), PERF_FLAG_FD_CLOEXEC),
    };
    let (cpu, leader) = (
        or_any(site.cpu),
        site.leader.map_or(-1, |fd| fd.as_raw_fd()),
    );
    // SAFETY: the attr is writable and as long as its `size` says; the rest are integers.
    let fd = checked(unsafe {
        perf_event_open((&raw mut attr).cast(), task, cpu, leader, flags.into())
    })?;
    // SAFETY: the call made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Opens one event as it is, with no fallback: for all that runs on `cpu`, or else for this thread.
pub fn open_plain(attr: &Attr, cpu: Option<u32>) -> io::Result<OwnedFd> {
    let tid = cpu.is_none().then_some(0);
    open_event(
        attr,
        Site {
            tid,
            cpu,
            ..Site::default()
        },
    )
}

pub(crate) fn set_enabled(event: &OwnedFd, on: bool) -> io::Result<()> {
    let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: both requests take flags, not a pointer.
    checked(unsafe { request(event.as_raw_fd(), 0) }).map(drop)
}

pub(crate) fn set_output(event: &OwnedFd, ring_owner: &OwnedFd) -> io::Result<()> {
    // SAFETY: the request takes a descriptor, not a pointer.
    checked(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring_owner.as_raw_fd()) }).map(drop)
}

pub(crate) fn set_filter(event: &OwnedFd, filter: &CStr) -> io::Result<()> {
    // SAFETY: the request only reads the string, up to its NUL.
    checked(unsafe { ioctls::SET_FILTER(event.as_raw_fd(), filter.as_ptr().cast_mut()) }).map(drop)
}

pub(crate) fn event_id(event: &OwnedFd) -> io::Result<u64> {
    let mut id = 0u64;
    // SAFETY: the request writes one u64.
    checked(unsafe { ioctls::ID(event.as_raw_fd(), &raw mut id) })?;
    Ok(id)
}

/// Asks the name service, which also knows the users that `/etc/passwd` does not list.
pub(crate) fn user_id(name: &str) -> Option<u32> {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    use_only_passwd_file();
    let name = CString::new(name).ok()?;
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; 64 << 10];
    let mut found = ptr::null_mut();
    // SAFETY: each pointer is to live memory of the size given. `found` ends up null, or pointing
    // at `entry`, which is then filled in.
    unsafe {
        libc::getpwnam_r(
            name.as_ptr(),
            entry.as_mut_ptr(),
            strings.as_mut_ptr(),
            strings.len(),
            &raw mut found,
        );
        found.as_ref().map(|entry| entry.pw_uid)
    }
}

/// A static program would load the machine's name services, which are made for another C library.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn use_only_passwd_file() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> c_int;
    }
    // SAFETY: both are strings that live for ever.
    unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
}
