//! The shipped forward ring, against a model of the kernel, in every interleaving.
#![allow(unsafe_code, dead_code, unreachable_pub)]

#[path = "../src/forward.rs"]
mod forward;
#[path = "../src/lookahead.rs"]
mod lookahead;
#[path = "../src/memory.rs"]
mod memory;
#[path = "../src/reader.rs"]
mod reader;
mod sync {
    pub(crate) use loom::sync::atomic::{AtomicU64, Ordering, fence};
}

use forward::Forward;
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use memory::Memory;
use reader::RingReader;
use std::ops::Range;
use sync::{AtomicU64, Ordering};

const WORDS: usize = 4;
/// The counters pass `u64::MAX`, and the first record wraps.
const START: u64 = u64::MAX - 7;

struct Pages {
    head: AtomicU64,
    tail: AtomicU64,
    data: std::cell::UnsafeCell<[[u8; 8]; WORDS]>,
    /// One cell a word, through which loom sees each access to `data` and reports a race.
    accesses: [UnsafeCell<()>; WORDS],
    /// The same words, for those who read them while the kernel may be writing.
    words: [AtomicU64; WORDS],
}

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for Pages {}

impl Pages {
    fn new() -> Arc<Self> {
        let (head, tail) = (AtomicU64::new(START), AtomicU64::new(START));
        Arc::new(Self {
            head,
            tail,
            data: Default::default(),
            accesses: Default::default(),
            words: Default::default(),
        })
    }

    /// Writes as the kernel does: tail, data, barrier, head. It keeps its own copy of the head too;
    /// a load of the shared one here would hide the reader's loads from loom's search.
    fn write(&self, own_head: &mut u64, record: &[[u8; 8]]) -> bool {
        let head = *own_head;
        let unread = head.wrapping_sub(self.tail.load(Ordering::Acquire)) as usize / 8;
        if unread + record.len() > WORDS {
            return false;
        }
        sync::fence(Ordering::Release);
        for (index, word) in record.iter().enumerate() {
            let at = (head as usize / 8 + index) % WORDS;
            self.words[at].store(u64::from_ne_bytes(*word), Ordering::Relaxed);
            // SAFETY: loom runs one thread at a time, and fails the model on a race.
            self.accesses[at]
                .with_mut(|_| unsafe { self.data.get().cast::<[u8; 8]>().add(at).write(*word) });
        }
        *own_head = head.wrapping_add(record.len() as u64 * 8);
        self.head.store(*own_head, Ordering::Release);
        true
    }
}

impl Memory for Arc<Pages> {
    fn size(&self) -> usize {
        WORDS * 8
    }
    fn head(&self) -> &AtomicU64 {
        &self.head
    }
    fn tail(&self) -> &AtomicU64 {
        &self.tail
    }
    fn word(&self, offset: usize) -> [u8; 8] {
        self.words[offset / 8].load(Ordering::Relaxed).to_ne_bytes()
    }
    unsafe fn bytes(&self, range: Range<usize>) -> &[u8] {
        self.accesses[range.start / 8..range.end / 8]
            .iter()
            .for_each(|cell| cell.with(|_| ()));
        // SAFETY: the line above checked the bounds, and that no write races.
        unsafe {
            std::slice::from_raw_parts(self.data.get().cast::<u8>().add(range.start), range.len())
        }
    }
    fn set_paused(&self, _: bool) -> std::io::Result<()> {
        unreachable!("a forward ring never pauses")
    }
}

fn record(number: u8) -> [[u8; 8]; 2] {
    let [a, b] = 16u16.to_ne_bytes();
    [[number, 0, 0, 0, 0, 0, a, b], [number; 8]]
}

fn write_three(pages: Arc<Pages>) -> thread::JoinHandle<Vec<u8>> {
    let mut head = START;
    thread::spawn(move || {
        (1..=3)
            .map(record)
            .filter(|record| pages.write(&mut head, record))
            .flatten()
            .flatten()
            .collect()
    })
}

fn drain(ring: &mut impl RingReader, read: &mut Vec<u8>) {
    ring.begin_pass().unwrap();
    while let Some(record) = ring.pending().unwrap().get(..16) {
        read.extend_from_slice(record);
        ring.release(16).unwrap();
    }
}

#[test]
fn no_record_is_torn_or_repeated() {
    static REUSED_SPACE: std::sync::OnceLock<()> = std::sync::OnceLock::new();
    loom::model(|| {
        let pages = Pages::new();
        let mut ring = Forward::new(pages.clone());
        let kernel = write_three(pages);
        let mut read = Vec::new();
        drain(&mut ring, &mut read);
        drain(&mut ring, &mut read);
        let written = kernel.join().unwrap();
        drain(&mut ring, &mut read);
        assert_eq!(read, written);
        if written.len() > WORDS * 8 {
            REUSED_SPACE.get_or_init(|| ());
        }
    });
    assert!(REUSED_SPACE.get().is_some(), "the threads never took turns");
}

#[test]
fn a_ring_may_be_dropped_while_a_write_is_in_flight() {
    loom::model(|| {
        let pages = Pages::new();
        let mut ring = Forward::new(pages.clone());
        let kernel = write_three(pages);
        let mut read = Vec::new();
        drain(&mut ring, &mut read);
        drop(ring);
        assert!(kernel.join().unwrap().starts_with(&read));
    });
}

#[test]
fn a_look_from_another_thread_misses_nothing_and_sees_nothing_torn() {
    static WAS_OVERTAKEN: std::sync::OnceLock<()> = std::sync::OnceLock::new();
    loom::model(|| {
        let (pages, mut head) = (Pages::new(), START);
        let mut ring = Forward::new(pages.clone());
        let ahead = std::sync::Arc::<dyn reader::Lookahead>::from(ring.lookahead().unwrap());
        let seen = Arc::new(loom::sync::Mutex::new(Vec::new()));
        let look = move || {
            let note = &mut |bytes: &[u8]| {
                for found in bytes.chunks(16) {
                    assert_eq!(found, record(found[0]).as_flattened());
                    seen.lock().unwrap().push(found[0]);
                }
            };
            assert!(ahead.catch_up(|_| true, note));
            seen.lock().unwrap().clone()
        };
        assert!(pages.write(&mut head, &record(1)) && pages.write(&mut head, &record(2)));
        let other = thread::spawn(look.clone());

        // The reader frees the space, the kernel fills it again, and the ring goes.
        look();
        drain(&mut ring, &mut Vec::new());
        assert!(pages.write(&mut head, &record(3)));
        drop((ring, pages));
        let seen = other.join().unwrap();
        assert!(seen.contains(&1) && seen.contains(&2), "{seen:?}");
        if seen.contains(&3) {
            WAS_OVERTAKEN.get_or_init(|| ());
        }
        assert!(look().contains(&3));
    });
    assert!(
        WAS_OVERTAKEN.get().is_some(),
        "the threads never took turns"
    );
}
