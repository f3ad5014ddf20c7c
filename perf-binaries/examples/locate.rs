//! Says which of a recording's binaries can still be found.
//!
//! `cargo run -p perf-binaries --example locate -- [perf.data]`

use perf_binaries::{Cache, Locator};
use perf_data::Escaped;
use perf_data::read::Reader;

fn main() -> Result<(), perf_data::read::Error> {
    let path = std::env::args_os().nth(1).unwrap_or("perf.data".into());
    let entries = Reader::open(path)?.header().features.build_id_entries();
    let locator = Locator::new(Cache::default_directory());
    for entry in entries.iter().filter(|entry| !entry.kernel) {
        let found = locator.locate(entry.id, &entry.path);
        let image = found.image.map_or("missing", |_| "found");
        let (others, path) = (found.others.len(), Escaped::new(&entry.path));
        println!("{image:7}  {others} more files  {path}");
    }
    Ok(())
}
