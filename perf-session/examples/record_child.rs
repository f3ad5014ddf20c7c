//! Profiles a command with call stacks, into a compressed `perf.data`.
//!
//! `cargo run -p perf-session --example record_child -- COMMAND...`

use perf_aio::WriterKind;
use perf_compress::Zstd;
use perf_data::Output;
use perf_session::{Backend, Config, Session, Workload};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut config = Config::default();
    config.request.sampling.call_graph = Some("fp".parse()?);
    config.request.target.launches = true;
    let session = Session::new(config)?;

    let file = Output::new("perf.data").file()?;
    let backend = Backend::new(Box::new(file), |to| Ok(WriterKind::Direct.open(to)?.writer));
    let backend = backend.compressed(|| Ok(Box::new(Zstd::new(1)?)));
    let mut workload = Workload::hold(&Vec::from_iter(std::env::args_os().skip(1)))?;
    let summary = session.run(backend, Some(&mut workload), drop)?;
    eprintln!(
        "{} samples, {} lost, {}",
        summary.samples,
        summary.lost(),
        workload.wait()?
    );
    summary
        .failure
        .map_or(Ok(()), |failure| Err(failure.into()))
}
