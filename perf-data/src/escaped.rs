//! Text from outside, made safe to show.

use std::ffi::OsStr;
use std::fmt::{self, Write};

/// Displays a path, a name or other bytes so that they cannot act on a terminal or start a line.
///
/// Control characters and invalid UTF-8 are escaped. All other text stays as it is, backslashes
/// too, so escaping twice does no harm.
///
/// ```
/// use perf_data::Escaped;
///
/// assert_eq!(Escaped::new(b"a\n\x1b[2J\xff").to_string(), r"a\n\x1b[2J\xff");
/// assert_eq!(Escaped::new("\t\r\x7f\u{9b}").to_string(), r"\t\r\x7f\u{9b}");
/// assert_eq!(Escaped::path(r"größe\n 'x'.data").to_string(), r"größe\n 'x'.data");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(&'a [u8]);

impl<'a> Escaped<'a> {
    /// For bytes and strings.
    pub fn new(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Escaped(text.as_ref())
    }

    /// For paths and other strings of the operating system.
    pub fn path(path: &'a (impl AsRef<OsStr> + ?Sized)) -> Self {
        Escaped(path.as_ref().as_encoded_bytes())
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    c if !c.is_control() => f.write_char(c)?,
                    '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default())?,
                    c if c.is_ascii() => write!(f, "\\x{:02x}", u32::from(c))?,
                    c => write!(f, "{}", c.escape_unicode())?,
                }
            }
            for byte in chunk.invalid() {
                write!(f, "\\x{byte:02x}")?;
            }
        }
        Ok(())
    }
}
