//! The pool and its batches, on real memory.

use perf_aio::{Batch, Pool};

const MIB: usize = 1 << 20;

fn take_all(pool: &Pool) -> Vec<Batch> {
    std::iter::from_fn(|| pool.try_take()).collect()
}

/// Runs `work`, and returns how many page faults this thread took or had made for it.
fn faults_during(work: impl FnOnce()) -> u64 {
    let count = || {
        let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
        stat.rsplit_once(')')
            .unwrap()
            .1
            .split(' ')
            .nth(8)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let before = count();
    work();
    count() - before
}

#[test]
fn grows_to_the_cap_and_no_further() {
    for (cap, count) in [(0, 2), (MIB, 2), (5 * MIB + 1, 5), (24 * MIB, 24)] {
        let pool = Pool::new(MIB, cap);
        assert_eq!(pool.peak_bytes(), 0);
        let batches = take_all(&pool);
        assert_eq!((batches.len(), pool.in_use()), (count, count));
        drop(batches);
        assert_eq!((pool.in_use(), pool.peak_bytes()), (0, count * MIB));
    }
}

#[test]
fn batches_are_aligned_distinct_and_outlive_the_pool() {
    let len = 300_001;
    let pool = Pool::new(len, 70 * len);
    // The second round has the buffers that replace the first few.
    let rounds = [(); 2].map(|()| {
        let mut batches = take_all(&pool);
        for (fill, batch) in (0..).zip(&mut batches) {
            assert_eq!((batch.as_ptr().addr() % 4096, batch.len()), (0, 0));
            batch.align_for(4095);
            batch.extend_from_slice(&vec![fill; len]);
        }
        (0..)
            .zip(&batches)
            .all(|(fill, batch)| **batch == *vec![fill; len])
    });
    assert_eq!(rounds, [true; 2]);
    let mut survivor = pool.take().unwrap();
    drop(pool);
    survivor.extend_from_slice(b"still here");
    assert_eq!(&*survivor, b"still here");
}

#[test]
fn the_latest_return_is_lent_first() {
    let pool = Pool::new(MIB, usize::MAX);
    let (first, second) = (pool.take().unwrap(), pool.take().unwrap());
    let address = second.as_ptr();
    drop((first, second));
    assert_eq!(pool.take().unwrap().as_ptr(), address);
    assert_eq!(pool.peak_bytes(), 2 * MIB);
}

#[test]
fn aligning_keeps_the_bytes_and_the_room() {
    let mut batch = Pool::new(10, 0).take().unwrap();
    batch.extend_from_slice(b"abcdef");
    batch.truncate(4);
    for position in [1, 4095, 4096, 12_345, u64::MAX] {
        batch.align_for(position);
        assert_eq!(batch.as_ptr().addr() as u64 % 4096, position % 4096);
        assert_eq!((&*batch, batch.room()), (&b"abcd"[..], 6));
    }
    batch.clear();
    assert_eq!(batch.room(), 10);
}

#[test]
#[should_panic(expected = "do not fit")]
fn overfilling_panics() {
    Pool::new(10, 0).take().unwrap().extend_from_slice(&[0; 11]);
}

#[test]
fn a_length_beyond_all_memory_is_an_error() {
    let pool = Pool::new(usize::MAX, usize::MAX);
    assert!(pool.try_take().is_none());
    assert!(pool.take().is_err());
    assert_eq!(pool.in_use(), 0);
}

#[test]
fn a_quiet_pool_commits_little_and_a_busy_one_commits_ahead() {
    let (pool, bytes) = (Pool::new(4 * MIB, 0), vec![1; 4 * MIB]);
    let quiet = faults_during(|| pool.take().unwrap().extend_from_slice(&bytes[..1000]));
    assert!(quiet < 100, "{quiet} pages for 1000 bytes");
    pool.take().unwrap().extend_from_slice(&bytes[..MIB]);
    let mut batch = pool.take().unwrap();
    let busy = faults_during(|| batch.extend_from_slice(&bytes));
    assert!(busy < 100, "{busy} faults while filling");
}

#[test]
fn a_lower_cap_frees_idle_batches_at_once_and_the_others_on_return() {
    let pool = Pool::new(MIB, 20 * MIB);
    let mut batches = take_all(&pool);
    batches.truncate(12);
    pool.set_cap(5 * MIB);
    assert_eq!((pool.held_bytes(), pool.cap_bytes()), (12 * MIB, 5 * MIB));
    batches.truncate(6);
    assert!(pool.try_take().is_none());
    batches.clear();
    assert_eq!((pool.held_bytes(), pool.peak_bytes()), (5 * MIB, 20 * MIB));
    pool.set_cap(9 * MIB);
    assert_eq!(take_all(&pool).len(), 9);
}

#[test]
fn shrinking_keeps_what_was_needed_since_the_last_time() {
    let pool = Pool::new(MIB, 20 * MIB);
    drop(take_all(&pool));
    pool.shrink(3 * MIB);
    assert_eq!(pool.held_bytes(), 20 * MIB);
    drop([(); 7].map(|()| pool.take().unwrap()));
    pool.shrink(3 * MIB);
    assert_eq!(pool.held_bytes(), 7 * MIB);
    pool.shrink(3 * MIB);
    assert_eq!(pool.held_bytes(), 3 * MIB);
}
