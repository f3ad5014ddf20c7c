//! Names from outside, as text that is safe in every format.

use perf_data::Escaped;

/// Longer names are cut.
pub(crate) const LONGEST_NAME: usize = 16 << 10;

/// Escapes all that could act on a terminal, end a line, reorder it or break XML.
pub fn safe(bytes: &[u8]) -> String {
    let mut text = Escaped::new(&bytes[..bytes.len().min(LONGEST_NAME)]).to_string();
    let is_harmful = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
    if text.contains(is_harmful) {
        let escape = |c: char| match is_harmful(c) {
            true => c.escape_unicode().to_string(),
            false => c.into(),
        };
        text = text.chars().map(escape).collect();
    }
    match text.trim().is_empty() {
        true => "[no name]".into(),
        false => text,
    }
}

pub(crate) fn hex(word: &[u8]) -> Option<u64> {
    let digits = word
        .strip_prefix(b"0x")
        .or(word.strip_prefix(b"0X"))
        .unwrap_or(word);
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
