//! The names of functions in BPF type information, as the kernel's `btf.rst` lays it out.

use crate::text;

/// The name of each type, by its id, up to the first type that makes no sense.
pub(super) fn type_names(btf: &[u8]) -> Vec<&[u8]> {
    // Id 0 is `void`, which is not stored.
    let mut names = vec![&b""[..]];
    if let Some((mut types, strings)) = section(btf, 8).zip(section(btf, 16)) {
        names.extend(std::iter::from_fn(|| {
            let (name, _) = text::split_once(strings.get(word(types, 0)?..)?, 0)?;
            types = types.get(type_len(word(types, 4)?)?..)?;
            Some(name)
        }));
    }
    names
}

/// The section whose offset and length are at this place in the header.
fn section(btf: &[u8], at: usize) -> Option<&[u8]> {
    let after_header = btf.get(word(btf, 4)?..)?;
    after_header
        .get(word(btf, at)?..)?
        .get(..word(btf, at + 4)?)
}

fn type_len(info: usize) -> Option<usize> {
    let members = info & 0xffff;
    let tail = match info >> 24 & 0x1f {
        // Pointer, forward, typedef, qualifiers, function, float, type tag.
        2 | 7..=12 | 16 | 18 => 0,
        // Integer, variable, declaration tag.
        1 | 14 | 17 => 4,
        // Array.
        3 => 12,
        // Enumeration, prototype.
        6 | 13 => 8 * members,
        // Struct, union, data section, 64-bit enumeration.
        4 | 5 | 15 | 19 => 12 * members,
        _ => return None,
    };
    Some(12 + tail)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}
