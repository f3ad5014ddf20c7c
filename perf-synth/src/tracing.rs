//! The formats that a reader needs to decode tracepoint samples.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::{Error, text};

/// The body of the TRACING_DATA feature for these `(system, event)` pairs.
pub fn tracing_data(tracefs: &Path, tracepoints: &[(String, String)]) -> Result<Vec<u8>, Error> {
    let mut systems: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (system, event) in tracepoints {
        systems.entry(system).or_default().insert(event);
    }
    let events = tracefs.join("events");

    let mut out = b"\x17\x08\x44tracing0.6\0".to_vec();
    out.extend([
        u8::from(cfg!(target_endian = "big")),
        size_of::<usize>() as u8,
    ]);
    push_count(&mut out, rustix::param::page_size());
    for header in ["header_page", "header_event"] {
        push_name(&mut out, header);
        push_file(&mut out, &events.join(header))?;
    }
    let ftrace = systems.remove("ftrace").unwrap_or_default();
    push_formats(&mut out, &events.join("ftrace"), &ftrace)?;
    push_count(&mut out, systems.len());
    for (system, names) in &systems {
        push_name(&mut out, system);
        push_formats(&mut out, &events.join(system), names)?;
    }
    // No kernel symbols.
    push_count(&mut out, 0);
    // Without these strings, fields that point to one are shown as addresses.
    let strings = text::read(tracefs.join("printk_formats")).unwrap_or_default();
    push_count(&mut out, strings.len());
    out.extend(strings);
    // No saved command lines: COMM records name the threads.
    out.extend(0u64.to_ne_bytes());
    Ok(out)
}

fn push_formats(out: &mut Vec<u8>, system: &Path, names: &BTreeSet<&str>) -> Result<(), Error> {
    push_count(out, names.len());
    names
        .iter()
        .try_for_each(|name| push_file(out, &system.join(name).join("format")))
}

fn push_count(out: &mut Vec<u8>, count: usize) {
    out.extend((count as u32).to_ne_bytes());
}

fn push_name(out: &mut Vec<u8>, name: &str) {
    out.extend(name.bytes().chain([0]));
}

fn push_file(out: &mut Vec<u8>, path: &Path) -> Result<(), Error> {
    let contents = text::read(path).map_err(|source| Error::Tracefs {
        path: path.to_owned(),
        source,
    })?;
    out.extend((contents.len() as u64).to_ne_bytes());
    out.extend(contents);
    Ok(())
}
