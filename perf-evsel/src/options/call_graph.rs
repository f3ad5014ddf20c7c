//! `--call-graph`.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::text::{choices, fold, nearest, number, quoted};

/// How the user part of a call stack is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallGraph {
    /// No call stacks.
    Off,
    /// The kernel follows frame pointers.
    FramePointer {
        /// The most frames to keep, if fewer than the system's limit.
        max_frames: Option<u16>,
    },
    /// The kernel copies the stack, for the reader to unwind.
    Dwarf {
        /// How much to copy.
        stack_bytes: u32,
    },
    /// The CPU's last branch record holds the calls.
    Lbr,
    /// The kernel follows frame pointers as the thread returns to user space, once for all the
    /// samples since it left, and stores the frames in a record of their own.
    Deferred {
        /// The most frames in the sample itself, if fewer than the system's limit.
        max_frames: Option<u16>,
    },
}

impl CallGraph {
    /// What `-g` means: frame pointers, to any depth.
    pub const FRAME_POINTER: Self = Self::FramePointer { max_frames: None };
    /// What `dwarf` means with no size.
    pub const DWARF: Self = Self::Dwarf { stack_bytes: 8192 };
    /// The most bytes of a stack copy: a record's size is 16 bits, and a copy is a multiple of 8.
    pub const LARGEST_COPY: u32 = 65528;

    /// Reads the size of a stack copy, in bytes or with a `K`.
    pub(crate) fn stack_bytes(text: &str) -> Result<u32> {
        let folded = fold(text);
        let bytes = match ["k", "kb", "kib"]
            .iter()
            .find_map(|k| folded.strip_suffix(k))
        {
            Some(kib) => number(kib).and_then(|n| n.checked_mul(1024)),
            None => number(&folded),
        };
        match bytes.and_then(|bytes| u32::try_from(bytes).ok()) {
            Some(bytes @ 1..=Self::LARGEST_COPY) => Ok(bytes.next_multiple_of(8)),
            _ => Err(Error::usage(format!(
                "{} is not a stack size; give 8 to {} bytes",
                quoted(text),
                Self::LARGEST_COPY
            ))),
        }
    }

    /// Reads what follows `fp,`: a limit on frames, `defer`, or both.
    fn frame_pointer(options: &str) -> Result<Self> {
        let (mut max_frames, mut defers) = (None, false);
        for option in options.split(',') {
            match nearest(option, ["defer"]) {
                Some(word) if fold(option) == word => defers = true,
                Some(word) => {
                    return Err(Error::usage(format!(
                        "unknown option {} of fp; did you mean '{word}'?",
                        quoted(option)
                    )));
                }
                None if max_frames.is_none() => max_frames = Some(Self::max_frames(option)?),
                None => return Err(Error::usage("fp takes one number of frames, and 'defer'")),
            }
        }
        Ok(match defers {
            true => Self::Deferred { max_frames },
            false => Self::FramePointer { max_frames },
        })
    }

    /// Reads a limit on the number of frames.
    pub(crate) fn max_frames(text: &str) -> Result<u16> {
        number(text).and_then(|n| n.try_into().ok()).ok_or_else(|| {
            let text = quoted(text);
            Error::usage(format!("{text} is not a number of frames; give 1 to 65535"))
        })
    }
}

/// Reads `fp[,frames][,defer]`, `dwarf[,bytes]`, `lbr` or `no`.
impl FromStr for CallGraph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mode, size) = text.split_once(',').unwrap_or((text, ""));
        match (fold(mode).as_str(), size.trim()) {
            ("fp", "") => Ok(Self::FRAME_POINTER),
            ("fp", options) => Self::frame_pointer(options),
            ("dwarf" | "lbr", option) if fold(option) == "defer" => Err(Error::usage(
                "only frame pointers can be deferred; write fp,defer",
            )),
            ("dwarf", "") => Ok(Self::DWARF),
            ("dwarf", bytes) => Ok(Self::Dwarf {
                stack_bytes: Self::stack_bytes(bytes)?,
            }),
            ("lbr", "") => Ok(Self::Lbr),
            ("no" | "none", "") => Ok(Self::Off),
            (mode @ ("lbr" | "no" | "none"), _) => Err(Error::usage(format!(
                "call graph mode '{mode}' takes no size; only 'fp' and 'dwarf' do"
            ))),
            _ => Err(Error::usage(format!(
                "unknown call graph mode {}; {}",
                quoted(mode),
                choices(mode, ["fp", "dwarf", "lbr", "no"])
            ))),
        }
    }
}
