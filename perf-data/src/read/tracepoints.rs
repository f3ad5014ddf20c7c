//! Which tracepoints the TRACING_DATA feature describes.

use rustc_hash::FxHashMap;

use crate::wire::{take, until_nul};
use crate::{Feature, Features};

/// The longest name of a tracepoint or its system, each of which is a directory in tracefs.
const NAME_MAX: usize = 255;

/// `system:name` by tracepoint id. Empty if the feature is missing or not whole.
pub(super) fn tracepoint_names(features: &Features) -> FxHashMap<u64, String> {
    features
        .get(Feature::TRACING_DATA)
        .and_then(parse)
        .unwrap_or_default()
}

fn parse(data: &[u8]) -> Option<FxHashMap<u64, String>> {
    let data = &mut data.strip_prefix(b"\x17\x08\x44tracing")?;
    let _version = take_name(data)?;
    let _byte_order_and_sizes: [u8; 6] = take(data)?;
    for _header_file in 0..2 {
        take_name(data)?;
        take_file(data)?;
    }
    let mut names = FxHashMap::default();
    take_system(data, "ftrace", &mut names)?;
    for _ in 0..take::<u32>(data)? {
        let system = take_name(data)?;
        take_system(data, system, &mut names)?;
    }
    Some(names)
}

fn take_system(data: &mut &[u8], system: &str, names: &mut FxHashMap<u64, String>) -> Option<()> {
    for _ in 0..take::<u32>(data)? {
        let format = String::from_utf8_lossy(take_file(data)?);
        let field = |label| format.lines().find_map(|line| line.strip_prefix(label));
        names.insert(
            field("ID: ")?.parse().ok()?,
            format!("{system}:{}", field("name: ")?),
        );
    }
    Some(())
}

fn take_name<'a>(data: &mut &'a [u8]) -> Option<&'a str> {
    let name = until_nul(data);
    data.split_off(..=name.len().min(NAME_MAX))?;
    str::from_utf8(name)
        .ok()
        .filter(|name| name.len() <= NAME_MAX)
}

fn take_file<'a>(data: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(take::<u64>(data)?).ok()?;
    data.split_off(..len)
}
