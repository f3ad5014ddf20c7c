use super::*;
use perf_aio::Pool;

const BATCH: u64 = 64 << 10;
const OFFSET: u64 = 1000;

/// It takes bytes up to a position.
struct Small {
    written: u64,
    size: u64,
    panics: bool,
}

impl AsyncWriter for Small {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        let end = self.written + batch.len() as u64;
        self.written = end.min(self.size);
        assert!(end <= self.size || !self.panics, "made-up bug");
        match end <= self.size {
            true => Ok(()),
            false => Err(io::ErrorKind::StorageFull.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn written(&self) -> u64 {
        self.written
    }
}

/// Opens a stream, and gives it eight batches and a flush.
fn fill(writer: &mut Writer, stream: usize, size: u64, panics: bool) {
    let file = Small {
        written: OFFSET,
        size,
        panics,
    };
    writer.send(stream, Order::Open(Box::new(file), OFFSET));
    let pool = Pool::new(BATCH as usize, usize::MAX);
    for _ in 0..8 {
        let mut batch = pool.take().unwrap();
        batch.extend_from_slice(&vec![0; BATCH as usize]);
        writer.send(stream, Order::Write(batch));
    }
    writer.send(stream, Order::Flush);
}

fn reports(writer: &mut Writer) -> Vec<Report> {
    std::iter::from_fn(|| writer.next_report()).collect()
}

fn close(writer: &mut Writer, stream: usize) -> Closed {
    writer.send(stream, Order::Close);
    match <[_; 1]>::try_from(reports(writer)) {
        Ok([Report::Closed(closed)]) if closed.stream == stream => closed,
        _ => panic!("closing gives one report"),
    }
}

#[test]
fn a_file_fails_once_and_is_torn_while_its_neighbour_is_whole() {
    let (mut writer, size) = (Writer::default(), OFFSET + 5 * BATCH + 100);
    fill(&mut writer, 3, size, false);
    assert!(matches!(
        &reports(&mut writer)[..],
        [Report::Failed(cause), Report::Flushed] if cause.kind() == io::ErrorKind::StorageFull
    ));
    fill(&mut writer, 4, u64::MAX, false);
    assert!(matches!(reports(&mut writer)[..], [Report::Flushed]));

    // The last boundary that leaves room for mending.
    assert_eq!(
        close(&mut writer, 3).end,
        StreamEnd::torn(OFFSET + 3 * BATCH, size)
    );
    let whole = close(&mut writer, 4);
    assert_eq!(whole.end, StreamEnd::whole(OFFSET + 8 * BATCH));
    assert!(whole.failure.is_none());
}

#[test]
fn a_panic_tears_the_file_where_it_was_last_known_to_be_written() {
    let mut writer = Writer::default();
    fill(&mut writer, 0, OFFSET + BATCH + 100, true);
    assert!(matches!(
        reports(&mut writer)[..],
        [Report::Failed(_), Report::Flushed]
    ));
    let closed = close(&mut writer, 0);
    assert_eq!(closed.end, StreamEnd::torn(OFFSET, OFFSET + BATCH));
    assert!(closed.failure.unwrap().to_string().contains("made-up bug"));
}
