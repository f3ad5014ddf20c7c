//! Prints the frames at hexadecimal offsets in a file, innermost first.

use perf_binaries::Locator;
use perf_symbols::{Address, Namer, Options, Placement};
use std::os::unix::ffi::OsStrExt;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let path = std::fs::canonicalize(arguments.next().ok_or("usage: name FILE OFFSET...")?)?;
    let mut addresses = Vec::new();
    for word in arguments {
        let offset = u64::from_str_radix(word.to_string_lossy().trim_start_matches("0x"), 16)?;
        addresses.push(Address {
            offset,
            is_return: false,
        });
    }
    addresses.sort_by_key(Address::inside);

    let locator = Locator::new(None);
    let id = locator.keep_file(&path, None)?;
    let options = Options {
        inline: true,
        demangle: true,
        source_lines: true,
    };
    let (found, _) = Namer::new(&locator, options).in_file(
        path.as_os_str().as_bytes(),
        Some(id),
        Placement::default(),
        &addresses,
    );
    for (address, found) in addresses.iter().zip(found) {
        for frame in found.inlined.iter().chain([&found.function]) {
            let source = frame
                .source
                .as_ref()
                .map(|(file, line)| format!(" at {file}:{line}"));
            println!(
                "{:#x} {}{}",
                address.offset,
                frame.name,
                source.unwrap_or_default()
            );
        }
    }
    Ok(())
}
