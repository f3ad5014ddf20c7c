//! Which runtime a process is, by the names of its binaries.

use crate::outside::as_path;

/// A runtime whose code is in no binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Runtime {
    /// Node.js.
    Node,
    /// HotSpot.
    Jvm,
    /// CPython.
    Python,
    /// .NET.
    DotNet,
    /// LuaJIT.
    LuaJit,
}

impl Runtime {
    /// The one that the binary at `path` is the core of.
    pub fn of_binary(path: &[u8]) -> Option<Self> {
        let name = as_path(path).file_name()?.as_encoded_bytes();
        let name = name.strip_prefix(b"lib").unwrap_or(name);
        let end = name.iter().position(|byte| !byte.is_ascii_alphabetic());
        let (stem, rest) = name.split_at(end.unwrap_or(name.len()));
        // Only a version or `.so` may follow: `node_exporter` is another program.
        if let [b'_' | b'-', next, ..] = rest
            && next.is_ascii_alphabetic()
        {
            return None;
        }
        Some(match stem {
            b"node" | b"nodejs" => Self::Node,
            b"jvm" => Self::Jvm,
            b"python" => Self::Python,
            b"coreclr" => Self::DotNet,
            b"luajit" => Self::LuaJit,
            _ => return None,
        })
    }
}

impl std::fmt::Display for Runtime {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Node => "node",
            Self::Jvm => "Java",
            Self::Python => "Python",
            Self::DotNet => ".NET",
            Self::LuaJit => "LuaJIT",
        })
    }
}
