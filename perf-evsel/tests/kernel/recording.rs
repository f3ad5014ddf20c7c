//! A recorder just large enough to count samples.

use std::os::fd::BorrowedFd;

use perf_evsel::{Error, Host, MappedRing, OpenEvents, Plan, Request, Role};
use perf_mmap::RingReader;
use testkit::{GETPPID_EVENT, Gated, workload};

const RECORD_SAMPLE: u32 = 9;

pub(crate) struct Recording {
    pub(crate) rings: Vec<MappedRing<perf_mmap::Ring>>,
    pub(crate) events: OpenEvents,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) event: usize,
    pub(crate) tid: u32,
}

pub(crate) fn map(
    fd: BorrowedFd<'_>,
    bytes: usize,
    role: Role,
) -> std::io::Result<perf_mmap::Ring> {
    if role == Role::Overwrite {
        perf_mmap::Ring::overwrite(&fd, bytes)
    } else {
        perf_mmap::Ring::forward(&fd, bytes)
    }
}

/// A workload that waits for orders, and a request for its `getppid` calls as `events`, where
/// each `@` stands for that tracepoint.
pub(crate) fn gated(events: &str) -> (Gated, Request) {
    let workload = Gated::spawn(&mut workload("gated"));
    let mut request = Request::default();
    request
        .events(&events.replace('@', GETPPID_EVENT))
        .target
        .pids = vec![workload.child.id()];
    (workload, request)
}

impl Recording {
    pub(crate) fn open(request: &Request, workload: Option<u32>) -> Result<Self, Error> {
        let mut request = request.clone();
        request.sampling.sample_identifier = true;
        let (events, rings) = Plan::new(&request, &Host::current())?.open(workload, map)?;
        events.start_tracking()?;
        events.start()?;
        Ok(Self { rings, events })
    }

    #[track_caller]
    pub(crate) fn start(request: &Request) -> Self {
        Self::open(request, None).unwrap()
    }

    /// Takes the type and body of each record out of the rings of a role.
    pub(crate) fn records(&mut self, role: Role) -> Vec<(u32, Vec<u8>)> {
        let mut records = Vec::new();
        for ring in self.rings.iter_mut().filter(|ring| ring.role == role) {
            ring.mapping.begin_pass().unwrap();
            while let Some(record) = ring.mapping.next_record().unwrap() {
                records.push((record.kind(), record.body().to_vec()));
            }
        }
        records
    }

    pub(crate) fn samples(&mut self, role: Role) -> Vec<Sample> {
        let events = self.events.events();
        // A sample starts with the id, the instruction pointer, the process and the thread.
        let sample = |(_, body): (u32, Vec<u8>)| {
            let id = u64::from_ne_bytes(body[..8].try_into().unwrap());
            Sample {
                event: events
                    .iter()
                    .position(|event| event.ids.contains(&id))
                    .unwrap(),
                tid: u32::from_ne_bytes(body[20..24].try_into().unwrap()),
            }
        };
        self.records(role)
            .into_iter()
            .filter(|(kind, _)| *kind == RECORD_SAMPLE)
            .map(sample)
            .collect()
    }

    /// The samples of each listed event since the last call.
    pub(crate) fn counts(&mut self, role: Role) -> Vec<u64> {
        let mut counts = vec![0; self.events.events().len()];
        self.samples(role)
            .iter()
            .for_each(|sample| counts[sample.event] += 1);
        counts
    }
}
