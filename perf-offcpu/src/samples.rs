//! Waits as the samples of perf's `offcpu-time` event.

use super::ledger::Waited;
use crate::event::Cause;
use crate::stored::StoredWaker;
use perf_data::{Attr, AttrFlags, CallChain, CpuTime, Encoder, Event, Ksymbol, Sample, SampleType};

/// The software event `bpf-output`, which is what perf's own `--off-cpu` stores.
const BPF_OUTPUT: u64 = 10;
const DUMMY: u64 = 9;

/// A made-up innermost frame shows the cause in every reader. No kernel has code at these addresses.
const PREEMPTED: (u64, &[u8]) = (0xfffe_0000_0000_0000, b"[preempted]");
const EARLIER: (u64, &[u8]) = (0xfffe_0000_0000_1000, b"[already blocked]");
const WITHOUT_STACK: (u64, &[u8]) = (0xfffe_0000_0000_2000, b"[blocked]");
const RUNNABLE: (u64, &[u8]) = (0xfffe_0000_0000_3000, b"[runnable]");
const FRAMES: [(u64, &[u8]); 4] = [PREEMPTED, EARLIER, WITHOUT_STACK, RUNNABLE];

/// Whether `name` is that of such a frame.
pub fn is_cause_frame(name: &[u8]) -> bool {
    FRAMES.iter().any(|&(_, known)| known == name)
}

/// Whether it is that of a thread which lacks nothing but a CPU.
pub fn is_wait_for_cpu(name: &[u8]) -> bool {
    [PREEMPTED.1, RUNNABLE.1].contains(&name)
}

/// Writes waits and running times as records.
pub struct WaitEncoder {
    waits: Encoder,
    wakers: Option<Encoder>,
}

/// Makes a software event of it, with the fields that are stored.
fn stored(event: &mut Event, config: u64) -> Encoder {
    let attr = &mut event.attr;
    (attr.kind, attr.config) = (Attr::TYPE_SOFTWARE, config);
    attr.describe_unwound(false);
    attr.set_sample_type(
        (attr.sample_type() - SampleType::RAW)
            | SampleType::ADDR
            | SampleType::PERIOD
            | SampleType::CALLCHAIN,
    );
    attr.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, false);
    Encoder::new(attr).id(event.ids.first().copied().unwrap_or(0))
}

impl WaitEncoder {
    /// Turns the event that samples context switches into the one that is stored.
    pub fn replacing(event: &mut Event) -> Self {
        Self {
            waits: stored(event, BPF_OUTPUT),
            wakers: None,
        }
    }

    /// The same for the two that sample wake-ups. The second will have no samples.
    pub fn store_wakers(&mut self, by_tasks: &mut Event, by_any: &mut Event) {
        self.wakers = Some(stored(by_tasks, BPF_OUTPUT));
        stored(by_any, DUMMY);
    }

    /// Appends the records that name the made-up frames. `encoder` is that of the first event.
    pub fn name_causes(encoder: &Encoder, out: &mut Vec<u8>) {
        for (start, name) in FRAMES {
            let symbol = Ksymbol {
                start,
                len: 16,
                kind: Ksymbol::BPF,
                unregister: false,
                name,
            };
            encoder.ksymbol(out, &symbol);
        }
    }

    /// Appends a thread's running time.
    pub fn ran(&self, (ran, time): &(CpuTime, u64), out: &mut Vec<u8>) {
        self.waits.at(*time).cpu_time(out, ran);
    }

    /// Appends a sample, after that of its waker.
    pub fn waited(&self, waited: &Waited, out: &mut Vec<u8>) {
        if let Some((waker, encoder)) = waited.waker.as_ref().zip(self.wakers.as_ref()) {
            let mut sample = Sample::new(
                waker.thread.pid,
                waker.thread.tid,
                waker.stack.get(1).copied().unwrap_or(0),
                waited.time,
            );
            sample.kernel = waker.stack.first() != Some(&CallChain::USER_MARK);
            sample.addr = StoredWaker {
                kind: waker.kind,
                woken: waited.thread.tid,
            }
            .address();
            (sample.period, sample.callchain) = (waited.nanoseconds, &waker.stack);
            encoder.sample(out, &sample);
        }
        let stack = waited.stop.stack.as_deref().unwrap_or_default();
        let cause = match waited.stop.cause {
            Cause::Preempted => Some(PREEMPTED),
            Cause::Runnable => Some(RUNNABLE),
            Cause::Earlier => Some(EARLIER),
            Cause::Blocked => (stack.len() < 2).then_some(WITHOUT_STACK),
        };
        let chain = match cause {
            Some((address, _)) => {
                let rest = stack
                    .strip_prefix(&[CallChain::KERNEL_MARK])
                    .unwrap_or(stack);
                &[&[CallChain::KERNEL_MARK, address], rest].concat()
            }
            None => stack,
        };
        let mut sample = Sample::new(waited.thread.pid, waited.thread.tid, chain[1], waited.time);
        sample.kernel = chain[0] == CallChain::KERNEL_MARK;
        (sample.cpu, sample.period, sample.callchain) =
            (waited.stop.cpu, waited.nanoseconds, chain);
        sample.addr = waited.timing.address(waited.time, waited.nanoseconds);
        self.waits.sample(out, &sample);
    }
}
