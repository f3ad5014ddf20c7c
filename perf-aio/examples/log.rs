//! A fast append-only log: `some-service | log FILE` appends standard input to `FILE`.
//!
//! One thread reads and another writes, so a stalling disk costs memory and does not hold up
//! the service. Whenever the input pauses, all of it is in the file.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use perf_aio::{AsyncWriter, Batch, Destination, Pool, WriterKind};

const BATCH_LEN: usize = 1 << 20;

fn main() -> io::Result<()> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or(io::Error::other("usage: log FILE"))?;
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.try_lock()?;
    let start = file.metadata()?.len();
    // An exact length leaves no junk after a kill, so the next run can append at the end.
    let opened = WriterKind::Direct.open(Destination::new(file, start).exact_length(true))?;
    if let Some(reason) = &opened.fallback {
        eprintln!("using the {} writer: {reason}", opened.kind);
    }

    let (sender, batches) = channel();
    let reader = thread::spawn(move || read_input(start, sender));
    let end = write_log(opened.writer, batches)?;
    eprintln!("appended {} bytes", end - start);
    reader.join().expect("the reader does not panic")
}

fn read_input(mut position: u64, batches: Sender<Batch>) -> io::Result<()> {
    let pool = Pool::new(BATCH_LEN, 64 * BATCH_LEN);
    // Large reads make large batches, which go to the disk without a copy.
    let _ = rustix::pipe::fcntl_setpipe_size(io::stdin(), BATCH_LEN);
    let mut input = BufReader::with_capacity(BATCH_LEN, io::stdin());
    while let bytes @ [_, ..] = input.fill_buf()? {
        let mut batch = pool.take()?;
        batch.align_for(position);
        batch.extend_from_slice(bytes);
        input.consume(batch.len());
        position += batch.len() as u64;
        batches.send(batch).map_err(io::Error::other)?;
    }
    Ok(())
}

fn write_log(mut writer: Box<dyn AsyncWriter>, batches: Receiver<Batch>) -> io::Result<u64> {
    while let Ok(first) = batches.recv() {
        writer.submit(first)?;
        batches
            .try_iter()
            .try_for_each(|batch| writer.submit(batch))?;
        writer.flush()?;
    }
    writer.finish()?;
    Ok(writer.written())
}
