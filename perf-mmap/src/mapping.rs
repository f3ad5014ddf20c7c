//! A ring's pages, mapped from a perf descriptor.
#![allow(unsafe_code)]

use crate::claim::Claim;
use crate::memory::Memory;
use crate::sync::{AtomicU64, Ordering};
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page as ControlPage;
use perf_event_open_sys::ioctls;
use rustix::param::page_size;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

/// How to turn the CPU's cycle counter into the times in records; see perf_event_open(2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimeConversion {
    /// `time_shift`.
    pub shift: u16,
    /// `time_mult`.
    pub mult: u32,
    /// `time_zero`.
    pub zero: u64,
    /// `time_cycles` and `time_mask`, where the counter is shorter than 64 bits.
    pub short_counter: Option<(u64, u64)>,
}

/// One control page, then the data area. The mapping keeps the event alive.
pub(crate) struct Mapping {
    pages: MmapRaw,
    size: usize,
    /// Only an overwrite ring needs its descriptor again, to pause.
    event: Option<OwnedFd>,
    /// Last, so that it is given up after the pages.
    _claim: Claim,
}

impl Mapping {
    pub(crate) fn forward(event: &impl AsRawFd, size: usize) -> io::Result<Self> {
        let (event, claim) = perf_event(event)?;
        Ok(Self {
            pages: options(size)?.map_raw(&event)?,
            size,
            event: None,
            _claim: claim,
        })
    }

    /// A mapping whose tail cannot be written is what tells the kernel to overwrite.
    pub(crate) fn overwrite(event: &impl AsRawFd, size: usize) -> io::Result<Self> {
        let (event, claim) = perf_event(event)?;
        let pages = options(size)?.map_raw_read_only(&event)?;
        Ok(Self {
            pages,
            size,
            event: Some(event.try_clone_to_owned()?),
            _claim: claim,
        })
    }

    #[inline]
    fn atomic(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset < self.pages.len());
        // SAFETY: the word is aligned and inside the mapping, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.pages.as_mut_ptr().add(offset).cast()) }
    }

    pub(crate) fn time_conversion(&self) -> Option<TimeConversion> {
        // SAFETY: the mapping begins with a whole, aligned control page, and any bits are valid.
        let read = || unsafe { self.pages.as_ptr().cast::<ControlPage>().read_volatile() };
        let mut page = read();
        // The kernel makes `lock` odd while it updates the page, and then even again.
        loop {
            let again = read();
            if again.lock == page.lock && page.lock.is_multiple_of(2) {
                break;
            }
            page = again;
        }
        // SAFETY: both members of the union are plain bits.
        let can = unsafe { page.__bindgen_anon_1.__bindgen_anon_1 };
        (can.cap_user_time_zero() == 1).then(|| TimeConversion {
            shift: page.time_shift,
            mult: page.time_mult,
            zero: page.time_zero,
            short_counter: (can.cap_user_time_short() == 1)
                .then_some((page.time_cycles, page.time_mask)),
        })
    }
}

fn options(size: usize) -> io::Result<MmapOptions> {
    if !size.is_power_of_two() || size < page_size() {
        let problem =
            format!("a ring's size must be a power of two and at least one page, not {size}");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    let mut options = MmapOptions::new();
    options.len(page_size() + size);
    Ok(options)
}

/// Any other file could be shorter than the mapping, and reading it would raise SIGBUS.
fn perf_event(event: &impl AsRawFd) -> io::Result<(BorrowedFd<'_>, Claim)> {
    let mut id = 0;
    // SAFETY: this ioctl writes one u64, and no other kind of file knows its number.
    if unsafe { ioctls::ID(event.as_raw_fd(), &mut id) } < 0 {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "the descriptor is not a perf event",
        ));
    }
    // SAFETY: the ioctl found the descriptor open. It is used only while the ring is being mapped,
    // and I/O safety forbids closing a descriptor that is lent to a call, by number or otherwise.
    let event = unsafe { BorrowedFd::borrow_raw(event.as_raw_fd()) };
    Ok((event, Claim::new(id)?))
}

impl Memory for Mapping {
    fn size(&self) -> usize {
        self.size
    }

    fn head(&self) -> &AtomicU64 {
        self.atomic(offset_of!(ControlPage, data_head))
    }

    fn tail(&self) -> &AtomicU64 {
        self.atomic(offset_of!(ControlPage, data_tail))
    }

    #[inline]
    fn word(&self, offset: usize) -> [u8; 8] {
        self.atomic(self.pages.len() - self.size + offset)
            .load(Ordering::Relaxed)
            .to_ne_bytes()
    }

    unsafe fn bytes(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.size);
        let start = self.pages.len() - self.size + range.start;
        // SAFETY: the range is inside the mapping, and the caller rules out writes to it.
        unsafe { std::slice::from_raw_parts(self.pages.as_ptr().add(start), range.len()) }
    }

    fn set_paused(&self, paused: bool) -> io::Result<()> {
        let event = self.event.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: this ioctl takes its argument by value.
        match unsafe { ioctls::PAUSE_OUTPUT(event.as_raw_fd(), paused.into()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
