//! Made-up samples.

use super::{Encoder, pair};
use crate::call_chain::{CallChain, FIRST_CONTEXT, ReadLayout};
use crate::record::Kind;
use crate::stack::BRANCH_HW_INDEX;
use crate::wire::{MAX_RECORD_LEN, Put, cpu_mode, put_record};
use crate::{ReadFormat, SampleType};

const REGS_ABI_64: u64 = 2;
/// More than all fields of a fixed size take together, with 64 registers.
const FIXED_FIELDS_ROOM: usize = 1024;

/// What a made-up sample says. Only the fields that the event samples are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The instruction pointer.
    pub ip: u64,
    /// Whether `ip` is in the kernel.
    pub kernel: bool,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// When, in nanoseconds.
    pub time: u64,
    /// The data address.
    pub addr: u64,
    /// The CPU.
    pub cpu: u32,
    /// How many events the sample stands for.
    pub period: u64,
    /// Addresses, innermost first. The marker for user or kernel space is added if it is missing.
    pub callchain: &'a [u64],
    /// A tracepoint's fields.
    pub raw: &'a [u8],
    /// One value for each bit of the attr's `sample_regs_user`, or none.
    pub user_regs: &'a [u64],
    /// The user stack, which is padded or cut to the attr's `sample_stack_user`.
    pub user_stack: &'a [u8],
}

impl Sample<'_> {
    /// A sample in user space. The other fields are zero or empty until they are assigned.
    pub fn new(pid: u32, tid: u32, ip: u64, time: u64) -> Self {
        Self {
            pid,
            tid,
            ip,
            time,
            ..Self::default()
        }
    }
}

impl Encoder {
    /// Appends a sample. Fields that the event samples and [`Sample`] lacks are zero or empty.
    /// The call chain, the raw data and the stack are cut short where the record would pass 63 KiB.
    pub fn sample(&self, out: &mut Vec<u8>, sample: &Sample<'_>) {
        let limit = out.len() + MAX_RECORD_LEN - FIXED_FIELDS_ROOM;
        let room = |out: &[u8]| limit.saturating_sub(out.len());
        put_record(out, Kind::SAMPLE, cpu_mode(sample.kernel), |out| {
            self.put_leading_fields(out, sample);
            if self.samples(SampleType::READ) {
                self.put_counter(out);
            }
            if self.samples(SampleType::CALLCHAIN) {
                put_callchain(out, sample, room(out));
            }
            if self.samples(SampleType::RAW) {
                put_raw(out, sample.raw, room(out));
            }
            if self.samples(SampleType::BRANCH_STACK) {
                let has_index = self.attr.branch_sample_type & BRANCH_HW_INDEX != 0;
                out.put_zeros(if has_index { 16 } else { 8 });
            }
            if self.samples(SampleType::REGS_USER) {
                put_regs(out, sample.user_regs, self.attr.sample_regs_user);
            }
            if self.samples(SampleType::STACK_USER) {
                put_stack(
                    out,
                    sample.user_stack,
                    room(out).min(self.attr.sample_stack_user as usize),
                );
            }
            self.put_trailing_fields(out);
        });
    }

    fn put_leading_fields(&self, out: &mut Vec<u8>, sample: &Sample<'_>) {
        self.put_fields(
            out,
            &[
                (SampleType::IDENTIFIER, self.id),
                (SampleType::IP, sample.ip),
                (SampleType::TID, pair(sample.pid, sample.tid)),
                (SampleType::TIME, sample.time),
                (SampleType::ADDR, sample.addr),
                (SampleType::ID, self.id),
                (SampleType::STREAM_ID, self.id),
                (SampleType::CPU, pair(sample.cpu, 0)),
                (SampleType::PERIOD, sample.period),
            ],
        );
    }

    /// One counter that reads zero.
    pub(super) fn put_counter(&self, out: &mut Vec<u8>) {
        let format = self.attr.read_format();
        let layout = ReadLayout::new(format);
        if layout.group {
            out.put(&1_u64);
        }
        out.put_zeros(usize::from(layout.times_len) + 8);
        for (field, value) in [(ReadFormat::ID, self.id), (ReadFormat::LOST, 0)] {
            if format.contains(field) {
                out.put(&value);
            }
        }
    }

    fn put_trailing_fields(&self, out: &mut Vec<u8>) {
        self.put_fields(
            out,
            &[
                (SampleType::WEIGHT | SampleType::WEIGHT_STRUCT, 0),
                (SampleType::DATA_SRC, 0),
                (SampleType::TRANSACTION, 0),
                (SampleType::REGS_INTR, 0),
                (SampleType::PHYS_ADDR, 0),
                (SampleType::CGROUP, 0),
                (SampleType::DATA_PAGE_SIZE, 0),
                (SampleType::CODE_PAGE_SIZE, 0),
                (SampleType::AUX, 0),
            ],
        );
    }
}

fn put_callchain(out: &mut Vec<u8>, sample: &Sample<'_>, room: usize) {
    let frames = &sample.callchain[..sample.callchain.len().min(room / 8)];
    let unmarked = frames.first().is_some_and(|&first| first < FIRST_CONTEXT);
    out.put(&(frames.len() as u64 + u64::from(unmarked)));
    if unmarked {
        out.put(&if sample.kernel {
            CallChain::KERNEL_MARK
        } else {
            CallChain::USER_MARK
        });
    }
    out.put(frames);
}

fn put_raw(out: &mut Vec<u8>, raw: &[u8], room: usize) {
    let raw = &raw[..raw.len().min(room)];
    let padded = (raw.len() + 4).next_multiple_of(8) - 4;
    out.put_count(padded);
    out.put(raw);
    out.put_zeros(padded - raw.len());
}

fn put_regs(out: &mut Vec<u8>, values: &[u64], mask: u64) {
    if values.is_empty() {
        return out.put(&0_u64);
    }
    out.put(&REGS_ABI_64);
    let padded = values.iter().chain(std::iter::repeat(&0));
    padded
        .take(mask.count_ones() as usize)
        .for_each(|value| out.put(value));
}

fn put_stack(out: &mut Vec<u8>, stack: &[u8], room: usize) {
    let size = if stack.is_empty() { 0 } else { room & !7 };
    out.put(&(size as u64));
    if size > 0 {
        let used = stack.len().min(size);
        out.put(&stack[..used]);
        out.put_zeros(size - used);
        out.put(&(used as u64));
    }
}
