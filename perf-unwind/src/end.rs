//! Why a walk ends.

/// Why a walk ended. All but the first mean that outer frames are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum End {
    /// It reached the thread's outermost frame.
    Root,
    /// The sample has no stack, as while the kernel starts or ends a program.
    NoStack,
    /// The stack goes on beyond the copy.
    CopyEnded,
    /// The same, for a copy that has stopped early at a page which is not in memory. Only the
    /// walk's caller can tell that, from how much it had asked for.
    AbsentPage,
    /// Frame pointers led on beyond the copy, up to a function that keeps none.
    ChainBroken,
    /// The same, up to the kernel's limit on the frames that it follows.
    ChainFull,
    /// The last frame alone is larger than any copy that the kernel makes.
    HugeFrame,
    /// It goes on in another stack: that of a goroutine, or the one that a signal interrupted.
    OtherStack,
    /// The last frame's code has no tables, and neither its instructions nor frame pointers lead on.
    NoTables,
    /// The last frame's binary is gone or damaged, and has no frame pointers.
    Unreadable,
    /// The last frame's table makes no sense, or needs a register that is not known.
    BadTable,
    /// The next address is in no known code.
    UnknownCode,
    /// There are over 8,192 frames.
    TooDeep,
}
