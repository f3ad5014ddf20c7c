//! The records that only a recorder writes. They have no trailer.

use super::{Encoder, MAX_COMM_LEN};
use crate::record::Kind;
use crate::wire::{MAX_RECORD_LEN, Put, put_record};

/// What is left of a record after its header and a count.
const LIST_ROOM: usize = MAX_RECORD_LEN - 16;
const MAX_LABEL_LEN: usize = 4095;
const UPDATE_UNIT: u64 = 0;
const UPDATE_SCALE: u64 = 1;
const UPDATE_NAME: u64 = 2;

/// How to turn cycle stamps into times, from the fields of a ring's control page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeConv {
    /// `time_shift`.
    pub shift: u64,
    /// `time_mult`.
    pub mult: u64,
    /// `time_zero`.
    pub zero: u64,
    /// `time_cycles`.
    pub cycles: u64,
    /// `time_mask`.
    pub mask: u64,
    /// `cap_user_time_short`.
    pub short: bool,
}

/// Where one descriptor was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IdIndexEntry {
    /// Its id, which must be among an event's.
    pub id: u64,
    /// The index of its ring.
    pub ring: u64,
    /// Its CPU, or -1 for any.
    pub cpu: i32,
    /// Its thread, or -1 for any.
    pub tid: i32,
}

impl Encoder {
    /// Says how to convert cycle stamps. Only for a ring that has `cap_user_time_zero`.
    pub fn time_conv(&self, out: &mut Vec<u8>, conv: &TimeConv) {
        put_record(out, Kind::TIME_CONV, 0, |out| {
            out.put(&[conv.shift, conv.mult, conv.zero, conv.cycles, conv.mask]);
            out.put(&[true, conv.short]);
            out.put_zeros(6);
        });
    }

    /// Lists the descriptors, in as many records as it takes.
    pub fn id_index(&self, out: &mut Vec<u8>, entries: &[IdIndexEntry]) {
        for entries in entries.chunks(LIST_ROOM / 32) {
            put_record(out, Kind::ID_INDEX, 0, |out| {
                out.put(&(entries.len() as u64));
                for entry in entries {
                    out.put(&[entry.id, entry.ring]);
                    out.put(&[i64::from(entry.cpu), i64::from(entry.tid)]);
                }
            });
        }
    }

    /// Lists the recorded threads (-1 for any) and their names.
    /// Readers take only one such record, which holds the first 2729.
    pub fn thread_map(&self, out: &mut Vec<u8>, threads: &[(i32, &[u8])]) {
        let threads = threads.iter().take(LIST_ROOM / 24);
        put_record(out, Kind::THREAD_MAP, 0, |out| {
            out.put(&(threads.len() as u64));
            for &(tid, name) in threads {
                out.put(&i64::from(tid));
                out.put_text(name, MAX_COMM_LEN, 16);
            }
        });
    }

    /// Lists the recorded CPUs (-1 for any), up to 32756 of them.
    pub fn cpu_map(&self, out: &mut Vec<u8>, cpus: &[i32]) {
        const PLAIN_LIST: u16 = 0;
        let cpus = cpus.iter().take(LIST_ROOM / 2);
        let len = 4 + 2 * cpus.len();
        put_record(out, Kind::CPU_MAP, 0, |out| {
            out.put(&[PLAIN_LIST, cpus.len() as u16]);
            cpus.for_each(|&cpu| out.put(&(cpu as u16)));
            out.put_zeros(len.next_multiple_of(8) - len);
        });
    }

    /// Gives the event that owns `id` a unit, a scale, or both.
    pub fn event_update(&self, out: &mut Vec<u8>, id: u64, unit: Option<&str>, scale: Option<f64>) {
        if let Some(unit) = unit {
            put_label(out, UPDATE_UNIT, id, unit);
        }
        if let Some(scale) = scale {
            put_record(out, Kind::EVENT_UPDATE, 0, |out| {
                out.put(&[UPDATE_SCALE, id, scale.to_bits()])
            });
        }
    }

    /// Names the event that owns `id`.
    pub(crate) fn event_name(out: &mut Vec<u8>, id: u64, name: &str) {
        put_label(out, UPDATE_NAME, id, name);
    }

    /// Marks the end of the synthesized records. perf before 6.0 cannot read past it.
    pub fn finished_init(&self, out: &mut Vec<u8>) {
        put_record(out, Kind::FINISHED_INIT, 0, |_| {});
    }
}

fn put_label(out: &mut Vec<u8>, update: u64, id: u64, label: &str) {
    put_record(out, Kind::EVENT_UPDATE, 0, |out| {
        out.put(&[update, id]);
        out.put_text(label.as_bytes(), MAX_LABEL_LEN, 8);
    });
}
