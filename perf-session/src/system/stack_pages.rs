//! The kernel's copy of a stack stops at a page that is not in memory, such as the unused part of a large array.
//!
//! Reading that page once has the kernel map its shared page of zeros there, so later copies go on past it.
#![allow(unsafe_code)]

use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{io, thread};

const MOST_WAITING: usize = 256;
const MOST_REMEMBERED: usize = 8192;
const LARGEST_COPY: usize = 1 << 16;

/// A thread, and a part of its stack.
type Request = (u32, Range<u64>);

#[derive(Default)]
pub(crate) struct StackPages {
    /// Each thread's page is asked for once.
    asked: Mutex<FxHashSet<(u32, u64)>>,
    /// A read can wait for the other process, so it has a thread, from when it is first needed.
    reader: OnceLock<SyncSender<Request>>,
}

impl StackPages {
    /// Never waits for the other process.
    #[cold]
    pub(crate) fn bring_in(&self, tid: u32, addresses: Range<u64>) {
        let key = (tid, addresses.start >> 12);
        let mut asked = self.asked.lock().unwrap_or_else(PoisonError::into_inner);
        if asked.len() == MOST_REMEMBERED {
            asked.clear();
        }
        let reader = self.reader.get_or_init(|| {
            let (sender, requests) = sync_channel(MOST_WAITING);
            // Without it, these stacks only stay cut.
            let _ = thread::Builder::new()
                .name("stack-pages".into())
                .spawn(|| serve(requests));
            sender
        });
        if !asked.contains(&key) && reader.try_send((tid, addresses)).is_ok() {
            asked.insert(key);
        }
    }
}

fn serve(requests: Receiver<Request>) {
    let (mut discarded, mut refused) = (vec![0; LARGEST_COPY], FxHashSet::default());
    for (tid, addresses) in requests {
        let len = addresses
            .end
            .saturating_sub(addresses.start)
            .min(LARGEST_COPY as u64);
        // A security module may log each refusal.
        if !refused.contains(&tid)
            && read(tid, addresses.start, &mut discarded[..len as usize])
                .is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied)
        {
            if refused.len() == MOST_REMEMBERED {
                refused.clear();
            }
            refused.insert(tid);
        }
    }
}

/// Unlike `/proc/PID/mem`, this stops at guard pages and at a device's memory.
fn read(tid: u32, address: u64, into: &mut [u8]) -> io::Result<()> {
    let remote = libc::iovec {
        iov_base: std::ptr::without_provenance_mut(address as usize),
        iov_len: into.len(),
    };
    let local = libc::iovec {
        iov_base: into.as_mut_ptr().cast(),
        ..remote
    };
    // SAFETY: the kernel writes only to `into`, and checks the other process's address itself.
    match unsafe { libc::process_vm_readv(tid.cast_signed(), &local, 1, &remote, 1, 0) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
