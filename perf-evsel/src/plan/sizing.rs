//! How large the rings should be.

use perf_data::{Attr, AttrFlags, SampleType as Field};

use super::{Planned, Role};
use crate::error::{Error, Result};
use crate::event::names;
use crate::host::{Capability, Host};
use crate::options::CallGraph;
use crate::request::Sampling;

const SMALLEST: usize = 512 << 10;
const LARGEST: usize = 32 << 20;
const MOST_IN_ALL: usize = 256 << 20;
const LARGEST_BY_REQUEST: usize = 1 << 30;
const SIDE_BAND_ONLY: (usize, usize) = (64 << 10, 256 << 10);
/// A ring holds what arrives in this fraction of a second.
const PASSES_A_SECOND: u64 = 10;
/// The same for `--unwind`. Its samples are large even at the default rate, and each 8 MiB of ring
/// adds 2 ms to the start.
const PASSES_A_SECOND_UNWINDING: u64 = 32;
/// At a low rate, a ring of stack copies holds half a second's worth, up to this size or number of
/// samples. Otherwise every few samples would wake the reader, which costs more than they do.
const FOR_SLOW_COPIES: (u64, u64) = (2 << 20, 64);
/// A ring that fills more often than this is tight: a reader without priority can wait that long for a CPU.
const TIGHT_FILLS_A_SECOND: u64 = 60;
/// A tight ring wakes its reader this many times as it fills, and not only when it is half full.
const WAKES_A_FILL: u64 = 8;
/// The bytes a second from one CPU whose every tracepoint hit is sampled.
const FLAT_OUT: u64 = 80_000_000;
/// About the most samples a second that the kernel takes of a clock or a counter.
const FASTEST: u64 = 100_000;
/// The most hits a second that are expected of a tracepoint whose samples are large.
const FASTEST_LARGE: u64 = 40_000;
/// The context switches a second on a CPU whose threads do nothing else, if each copies a stack.
const FASTEST_SWITCHES: u64 = 120_000;
/// Such copies come at gigabytes a second, and fill a ring of the usual largest size in 7 ms.
const LARGEST_FOR_SWITCHES: usize = 64 << 20;

/// What goes into a ring.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub(crate) role: Role,
    pub(crate) has_samples: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Sizing {
    /// The user chose the size, so a smaller one will not do.
    pub(crate) is_fixed: bool,
    forward: usize,
    overwrite: usize,
    most_in_all: usize,
    /// Context switches and deferred frames make the side band as busy as a tracepoint.
    busy_side_band: bool,
    /// The smallest ring that holds the largest sample.
    pub(crate) for_one_sample: usize,
}

pub(crate) fn page_size() -> usize {
    rustix::param::page_size()
}

/// A size as `-m` takes it.
pub(crate) fn spell(bytes: usize) -> String {
    if bytes.is_multiple_of(1 << 20) {
        format!("{}M", bytes >> 20)
    } else {
        format!("{}K", bytes >> 10)
    }
}

impl Sizing {
    pub(super) fn new(
        events: &[Planned],
        options: &Sampling,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        if options
            .rings
            .bytes
            .is_some_and(|bytes| bytes > LARGEST_BY_REQUEST)
        {
            return Err(Error::usage(
                "the kernel maps no ring above 1 GiB; give a smaller -m",
            ));
        }
        let fixed = options
            .rings
            .bytes
            .map(|bytes| bytes.next_power_of_two().max(page_size()));
        let size = |role| fixed.unwrap_or_else(|| for_data_rate(events, role, options));
        let largest_sample = events
            .iter()
            .map(|planned| sample_bytes(&planned.event.attr))
            .max();
        let sizing = Self {
            is_fixed: fixed.is_some(),
            forward: size(Role::Forward),
            overwrite: size(Role::Overwrite),
            most_in_all: options.rings.budget.unwrap_or(usize::MAX).min(MOST_IN_ALL),
            busy_side_band: options.records.switch_events
                || options.off_cpu
                || events
                    .iter()
                    .any(|planned| planned.event.attr.has(AttrFlags::DEFER_OUTPUT)),
            // The kernel never fills a ring's last byte.
            for_one_sample: (largest_sample.unwrap_or(0) as usize + 1).next_power_of_two(),
        };
        if let Some(bytes) = fixed.filter(|&bytes| bytes < sizing.for_one_sample) {
            notes.push(format!(
                "a ring of {} cannot hold one sample, so they will be lost; use -m {} or more",
                spell(bytes),
                spell(sizing.for_one_sample * 8)
            ));
        }
        Ok(sizing)
    }

    /// The data bytes of a ring, when none may be larger than `cap`.
    pub(crate) fn bytes(&self, load: Load, cap: usize) -> usize {
        match load.role {
            Role::Trigger => page_size(),
            Role::Overwrite => self.overwrite.min(cap),
            Role::Forward if load.has_samples || self.busy_side_band => self.forward.min(cap),
            Role::Forward => cap.clamp(SIDE_BAND_ONLY.0, SIDE_BAND_ONLY.1),
        }
    }

    /// The cap to try first.
    pub(crate) fn first_cap(&self, loads: &[Load], host: &Host) -> usize {
        let total = |cap| {
            loads
                .iter()
                .map(|&load| self.bytes(load, cap))
                .sum::<usize>()
        };
        let mut cap = self.forward.max(self.overwrite);
        if self.is_fixed {
            return cap;
        }
        let allowance = (cap > SMALLEST).then(|| locked_allowance(host)).flatten();
        while cap > SMALLEST && allowance.is_some_and(|allowance| total(cap) > allowance)
            || cap > self.for_one_sample.max(SIDE_BAND_ONLY.0) && total(cap) > self.most_in_all
        {
            cap /= 2;
        }
        cap
    }
}

/// Gives stack copies the largest size, if each CPU can then still have the ring that its samples call for.
pub(super) fn grow_copies(events: &mut [Planned], options: &Sampling, host: &Host) {
    let mut grown = events.to_vec();
    for Planned { event, .. } in &mut grown {
        if event.attr.sample_stack_user > 0 && event.overrides.stack_bytes.is_none() {
            event.attr.sample_stack_user = CallGraph::LARGEST_COPY;
        }
    }
    let cpus = &events[0].cpus;
    let is_steady =
        |it: &Planned| it.role() == Role::Forward && samples_a_second(&it.event.attr).is_some();
    if cpus.contains(&None) || !grown.iter().all(is_steady) {
        return;
    }
    let ring = ((steady_bytes(&grown) / PASSES_A_SECOND_UNWINDING) as usize)
        .max(SMALLEST)
        .next_power_of_two();
    let room = [options.rings.budget, locked_allowance(host)]
        .into_iter()
        .flatten()
        .fold(MOST_IN_ALL, usize::min);
    let fits = match options.rings.bytes {
        Some(fixed) => ring <= fixed.next_power_of_two(),
        None => ring * cpus.len() <= room,
    };
    // Rates that take the largest rings lose samples soonest.
    if fits && ring < LARGEST {
        events.clone_from_slice(&grown);
    }
}

/// What a busy CPU puts into its forward ring in a second, from the events that have a rate.
fn steady_bytes(events: &[Planned]) -> u64 {
    let forward = events.iter().filter(|it| it.role() == Role::Forward);
    let of_event = |Planned { event, .. }: &Planned| {
        Some(samples_a_second(&event.attr)?.min(FASTEST) * sample_bytes(&event.attr))
    };
    forward.filter_map(of_event).sum()
}

/// The size of each CPU's ring, if the limit on locked memory makes it tight for these events.
pub(super) fn tight_ring(events: &[Planned], options: &Sampling, host: &Host) -> Option<u64> {
    let needed = steady_bytes(events) / TIGHT_FILLS_A_SECOND;
    let cpus = &events[0].cpus;
    if options.rings.bytes.is_some() || needed <= SMALLEST as u64 || cpus.contains(&None) {
        return None;
    }
    let share = locked_allowance(host)?.checked_div(cpus.len())?;
    Some(1 << share.max(SMALLEST).ilog2()).filter(|&bytes| bytes < needed)
}

/// After how many samples an event wakes the reader of a tight ring.
pub(crate) fn samples_a_wake(attr: &Attr, ring_bytes: u64) -> u32 {
    (ring_bytes / WAKES_A_FILL / sample_bytes(attr)).max(1) as u32
}

/// What this process may lock in rings, unless there is no limit. Taking it all costs other
/// profilers nothing: even the smallest rings use up the user's share, and each process has a
/// `ulimit -l` of its own on top of that.
fn locked_allowance(host: &Host) -> Option<usize> {
    if host.has(Capability::IpcLock) || host.paranoid()? < 0 {
        return None;
    }
    let for_each_cpu = host
        .sysctl::<usize>("perf_event_mlock_kb")?
        .saturating_mul(1024);
    let for_all = for_each_cpu.saturating_mul(host.online_cpus().ok()?.iter().count());
    Some(for_all.saturating_add(host.locked_memory_limit()?))
}

fn for_data_rate(events: &[Planned], role: Role, options: &Sampling) -> usize {
    let (mut steady, mut burst, mut largest) = (0u64, 0, LARGEST);
    for planned in events.iter().filter(|planned| planned.role() == role) {
        let attr = &planned.event.attr;
        match samples_a_second(attr) {
            Some(samples) => steady += samples.min(FASTEST) * sample_bytes(attr),
            None if planned.event.is_off_cpu && attr.sample_stack_user > 0 => {
                burst = burst
                    .max(FLAT_OUT)
                    .max(FASTEST_SWITCHES * sample_bytes(attr));
                largest = LARGEST_FOR_SWITCHES;
            }
            // Taking these samples is what limits their rate, so two such events give no more than one.
            None => burst = burst.max(FLAT_OUT).max(FASTEST_LARGE * sample_bytes(attr)),
        }
    }
    let passes = match role {
        Role::Forward if options.stacks.unwind => PASSES_A_SECOND_UNWINDING,
        _ => PASSES_A_SECOND,
    };
    let copy = events
        .iter()
        .map(|it| it.event.attr.sample_stack_user)
        .max()
        .unwrap_or(0);
    let for_slow_copies = FOR_SLOW_COPIES.0.max(FOR_SLOW_COPIES.1 * u64::from(copy));
    let least = match role {
        Role::Forward if copy > 0 => (steady / 2).clamp(SMALLEST as u64, for_slow_copies),
        _ => SMALLEST as u64,
    };
    let bytes = ((steady + burst) / passes).clamp(least, largest as u64);
    (bytes as usize).next_power_of_two()
}

/// The rate on a busy CPU, or `None` if only the workload limits it.
fn samples_a_second(attr: &Attr) -> Option<u64> {
    let occurrences = match (attr.kind, attr.config) {
        _ if attr.has(AttrFlags::CONTEXT_SWITCH) => return None,
        (Attr::TYPE_SOFTWARE, names::DUMMY) => return Some(0),
        _ if attr.has(AttrFlags::FREQ) || attr.sample_period == 0 => {
            return Some(attr.sample_period);
        }
        (Attr::TYPE_SOFTWARE, names::CPU_CLOCK | names::TASK_CLOCK) => 1_000_000_000,
        (Attr::TYPE_TRACEPOINT, _) => return None,
        _ if attr.sample_period == 1 => return None,
        (Attr::TYPE_SOFTWARE | Attr::TYPE_BREAKPOINT, _) => 1_000_000,
        _ => 3_000_000_000,
    };
    Some(occurrences / attr.sample_period)
}

/// The size of a typical sample in the ring, where a stack copy is always padded.
fn sample_bytes(attr: &Attr) -> u64 {
    let fields = attr.sample_type();
    let if_sampled = |field, words| if fields.contains(field) { words } else { 0 };
    let words = 1
        + fields.bits().count_ones()
        + attr.sample_regs_user.count_ones()
        + attr.sample_regs_intr.count_ones()
        + if_sampled(Field::RAW, 8)
        + if_sampled(Field::CALLCHAIN, 32)
        + if_sampled(Field::BRANCH_STACK, 3 * 32);
    (8 * words + attr.sample_stack_user)
        .min(u16::MAX.into())
        .into()
}
