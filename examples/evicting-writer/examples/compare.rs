//! Measures the writer beside the built-in ones, on the current directory's disk.

fn main() -> std::io::Result<()> {
    println!(
        "{}",
        perf_aio::bench::Bench::new().compare("evicting", evicting_writer::open)?
    );
    Ok(())
}
