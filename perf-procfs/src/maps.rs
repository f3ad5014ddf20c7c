//! The lines of a process's `maps`.

use std::ops::Range;

use crate::text;

/// `start-end rwxp offset major:minor inode   path`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapsLine<'a> {
    /// Where it is.
    pub addresses: Range<u64>,
    /// `r`, `w` and `x`, each or `-`, and then `s` for shared or `p` for private.
    pub permissions: [u8; 4],
    /// In the file.
    pub offset: u64,
    /// The major and the minor number.
    pub device: (u32, u32),
    /// 0 where there is no file.
    pub inode: u64,
    /// As it is written, so with `\012` for a newline.
    pub path: &'a [u8],
}

impl<'a> MapsLine<'a> {
    /// Reads a line without its end.
    #[inline]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = text::split_once(fields.next()?, b'-')?;
        let (start, end) = (text::hex(start)?, text::hex(end)?);
        let (permissions, offset) = (fields.next()?.try_into().ok()?, text::hex(fields.next()?)?);
        let (major, minor) = text::split_once(fields.next()?, b':')?;
        let number = |digits| text::hex(digits)?.try_into().ok();
        Some(Self {
            addresses: (start <= end).then_some(start..end)?,
            permissions,
            offset,
            device: (number(major)?, number(minor)?),
            inode: text::decimal(fields.next()?)?,
            path: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }

    /// Whether it is executable.
    pub fn is_code(&self) -> bool {
        self.permissions[2] != b'-'
    }
}
