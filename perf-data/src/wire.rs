//! Integers and strings in the recorder's byte order.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const MAX_PATH_LEN: usize = 4095;

pub(crate) const MISC_KERNEL: u16 = 1;
const MISC_USER: u16 = 2;

pub(crate) fn cpu_mode(kernel: bool) -> u16 {
    if kernel { MISC_KERNEL } else { MISC_USER }
}

/// Appends to a buffer.
pub(crate) trait Put {
    fn put<T: IntoBytes + Immutable + ?Sized>(&mut self, value: &T);
    /// At most `max` bytes of text, a NUL, and zeros up to a multiple of `align`.
    fn put_text(&mut self, text: &[u8], max: usize, align: usize);
    /// The length-prefixed string of feature sections.
    fn put_str(&mut self, text: &[u8]);
    fn put_count(&mut self, count: usize);
    fn put_zeros(&mut self, count: usize);
}

/// perf misjudges the length of some sections unless strings are padded this far.
const STR_ALIGN: usize = 64;

impl Put for Vec<u8> {
    fn put<T: IntoBytes + Immutable + ?Sized>(&mut self, value: &T) {
        self.extend_from_slice(value.as_bytes());
    }

    fn put_text(&mut self, text: &[u8], max: usize, align: usize) {
        let text = until_nul(&text[..text.len().min(max)]);
        self.put(text);
        self.put_zeros(align - text.len() % align);
    }

    fn put_str(&mut self, text: &[u8]) {
        let text = until_nul(text);
        self.put_count((text.len() + 1).next_multiple_of(STR_ALIGN));
        self.put_text(text, usize::MAX, STR_ALIGN);
    }

    fn put_count(&mut self, count: usize) {
        self.put(&(count as u32));
    }

    fn put_zeros(&mut self, count: usize) {
        self.resize(self.len() + count, 0);
    }
}

pub(crate) fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or(text)
}

/// The value at `offset`, which need not be aligned.
#[inline]
pub(crate) fn value_at<T: FromBytes>(bytes: &[u8], offset: usize) -> Option<T> {
    take(&mut bytes.get(offset..)?)
}

/// Takes a value off the front of `bytes`.
#[inline]
pub(crate) fn take<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
    let (value, rest) = T::read_from_prefix(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

/// Appends a record whose body `fill` writes. The caller keeps it within a `u16` length.
pub(crate) fn put_record(
    out: &mut Vec<u8>,
    kind: crate::record::Kind,
    misc: u16,
    fill: impl FnOnce(&mut Vec<u8>),
) {
    let start = out.len();
    out.put(&kind.0);
    out.put(&[misc, 0]);
    fill(out);
    let len = out.len() - start;
    debug_assert!(len <= usize::from(u16::MAX));
    out[start + 6..start + 8].copy_from_slice(&(len as u16).to_ne_bytes());
}

/// The longest record whose length is a multiple of 8.
pub(crate) const MAX_RECORD_LEN: usize = 65528;

/// Moves past `count` things of `each` bytes, and returns them.
#[inline]
pub(crate) fn skip<'a>(bytes: &mut &'a [u8], count: u64, each: u8) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(count.checked_mul(each.into())?).ok()?)
}
