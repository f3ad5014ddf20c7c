//! A lane's sleep: until a ring reaches its mark, an order comes, or the next tick.

use crate::binaries::Spotter;
use crate::durations::{LIVELY_FOR, LIVELY_SLEEP};
use crate::handover::ring::Ring;
use crate::stages::lane::Wake;
use perf_evsel::Role;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The descriptors of one ring that have not hung up. All of them wake together, so only the last
/// is polled; that keeps a sleep cheap with thousands of threads.
struct Watch {
    descriptors: Vec<Arc<OwnedFd>>,
    follows_target: bool,
}

pub(super) struct Waiter {
    watches: Vec<Watch>,
    tick: Duration,
    next_tick: Instant,
    began: Instant,
    hang_up_reported: bool,
}

impl Waiter {
    pub(super) fn new<'a>(rings: impl Iterator<Item = &'a Ring>, tick: Duration) -> Self {
        let polled =
            rings.filter(|ring| ring.role != Role::Overwrite && !ring.descriptors.is_empty());
        let watches = polled.map(|ring| Watch {
            descriptors: ring.descriptors.clone(),
            follows_target: ring.role == Role::Forward,
        });
        Self {
            watches: watches.collect(),
            tick,
            next_tick: Instant::now() + tick,
            began: Instant::now(),
            hang_up_reported: false,
        }
    }

    /// True once: when the last task that feeds these rings is gone.
    pub(super) fn just_hung_up(&mut self) -> bool {
        let hung_up = !self.watches.iter().any(|watch| watch.follows_target);
        hung_up && !std::mem::replace(&mut self.hang_up_reported, true)
    }

    pub(super) fn wait(&mut self, waker: &OwnedFd, spotter: Option<&Spotter>) -> io::Result<Wake> {
        let mut timeout = self.next_tick.saturating_duration_since(Instant::now());
        let last_binary = spotter.map(|spotter| spotter.last_seen().unwrap_or(self.began));
        if last_binary.is_some_and(|seen| seen.elapsed() < LIVELY_FOR) {
            timeout = timeout.min(LIVELY_SLEEP);
        }
        let polled = self
            .watches
            .iter()
            .filter_map(|watch| watch.descriptors.last().map(|fd| &**fd));
        let ready = poll_for(polled.chain([waker]), timeout)?;
        for (watch, events) in self.watches.iter_mut().zip(&ready) {
            if events.intersects(GONE) {
                watch.drop_hung_up()?;
            }
        }
        self.watches.retain(|watch| !watch.descriptors.is_empty());
        let ordered = ready.last().is_some_and(|events| !events.is_empty())
            && rustix::io::read(waker, &mut [0; 8]).is_ok();
        let now = Instant::now();
        let tick = now >= self.next_tick;
        if tick {
            self.next_tick = now + self.tick;
        }
        Ok(Wake { ordered, tick })
    }
}

const GONE: PollFlags = PollFlags::HUP.union(PollFlags::ERR);

impl Watch {
    /// Drops hung-up descriptors up to the next live one. Polling that one takes its wake-up,
    /// which is harmless because a pass follows.
    fn drop_hung_up(&mut self) -> io::Result<()> {
        while let Some(last) = self.descriptors.last() {
            if !poll_for([&**last].into_iter(), Duration::ZERO)?[0].intersects(GONE) {
                break;
            }
            self.descriptors.pop();
        }
        Ok(())
    }
}

fn poll_for<'a>(
    descriptors: impl Iterator<Item = &'a OwnedFd>,
    timeout: Duration,
) -> io::Result<Vec<PollFlags>> {
    let mut polled: Vec<_> = descriptors
        .map(|fd| PollFd::new(fd, PollFlags::IN))
        .collect();
    match poll(
        &mut polled,
        Some(&Timespec::try_from(timeout).map_err(io::Error::other)?),
    ) {
        Ok(_) | Err(Errno::INTR) => Ok(polled.iter().map(PollFd::revents).collect()),
        Err(cause) => Err(cause.into()),
    }
}
