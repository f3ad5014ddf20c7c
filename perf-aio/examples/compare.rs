//! Compares the built-in writers on the current directory's disk.
//!
//! `compare` writes made-up bytes at full speed. `compare FILE MB_PER_SECOND` replays a file at
//! that pace, and shows how much of it each writer loses.

use perf_aio::bench::Bench;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const USAGE: &str = "usage: compare [FILE MB_PER_SECOND], with a rate above zero";
    let bench = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => Bench::new(),
        [file, rate] => {
            let rate = rate
                .to_str()
                .and_then(|rate| rate.trim().parse::<f64>().ok());
            let rate = rate.filter(|&rate| rate > 0.0).ok_or(USAGE)?;
            Bench::new().replay(file).rate((rate * 1e6) as u64)
        }
        _ => return Err(USAGE.into()),
    };
    println!("{}", bench.built_in()?);
    Ok(())
}
