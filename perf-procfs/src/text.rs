//! The small formats that `/proc` and sysfs share.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::FromStr;

/// The whole of a small file that reports no size, in two reads.
pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    // `take` hides the file, whose own `read_to_end` would first ask for its size.
    File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A small file's text, trimmed.
pub fn value(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&read(path).ok()?).trim().to_owned())
}

/// The number in a file. A cgroup's `max`, which means no limit, is none.
pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    decimal(read(path).ok()?.trim_ascii())
}

/// A file's lines, or none if it is unreadable. The kernel formats only what is asked for, so
/// stopping early saves its time too.
pub fn lines(path: impl AsRef<Path>) -> impl Iterator<Item = Vec<u8>> {
    let reader = File::open(path).map(|file| BufReader::with_capacity(1024, file));
    reader
        .into_iter()
        .flat_map(|reader| reader.split(b'\n').map_while(Result::ok))
}

/// What lies between white space.
pub fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

/// A number, or anything else that can be parsed.
#[inline]
pub fn decimal<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// With or without `0x`.
#[inline]
pub fn hex(word: &[u8]) -> Option<u64> {
    let digits = word.strip_prefix(b"0x").unwrap_or(word);
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// The number after the word `key`, as in `MemTotal: 1024 kB`.
pub fn number_after<T: FromStr>(text: &[u8], key: &str) -> Option<T> {
    decimal(
        words(text)
            .skip_while(|word| *word != key.as_bytes())
            .nth(1)?,
    )
}

/// At the first `separator`.
#[inline]
pub fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|&byte| byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

/// Undoes the kernel's three-digit octal escapes, for the bytes in `escaped` only.
pub fn unescape(mut text: &[u8], escaped: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        let code = (*first == b'\\')
            .then(|| u8::from_str_radix(str::from_utf8(rest.get(..3)?).ok()?, 8).ok())
            .flatten()
            .filter(|byte| escaped.contains(byte));
        plain.push(code.unwrap_or(*first));
        text = if code.is_some() { &rest[3..] } else { rest };
    }
    plain
}

/// A path is bytes.
pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The numbers of a directory's entries that are named `<prefix><number>`, ascending.
pub fn numbered(directory: impl AsRef<Path>, prefix: &str) -> Vec<u32> {
    let entries = std::fs::read_dir(directory).into_iter().flatten();
    let mut numbers: Vec<u32> = entries
        .map_while(Result::ok)
        .filter_map(|entry| {
            decimal(
                entry
                    .file_name()
                    .as_bytes()
                    .strip_prefix(prefix.as_bytes())?,
            )
        })
        .collect();
    numbers.sort_unstable();
    numbers
}
