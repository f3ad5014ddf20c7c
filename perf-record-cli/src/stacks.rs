//! What is said of the stacks at the end: how many are whole, and the cure if few are.

use crate::flags::Flags;
use perf_binaries::Runtime;
use perf_data::{Escaped, Mapping};
use perf_evsel::CallGraph;
use perf_session::perf_unwind::{Arch, End};
use perf_session::{EarlyEnd, StackQuality, Summary};

/// Fewer broken stacks say nothing: a short command shows little but the dynamic loader.
const FEWEST_BROKEN: u64 = 10;

/// The same for `-g`, where not even the loader's stacks are whole.
const FEWEST_SHORT: u64 = 50;

/// The stacks that end early for one reason, in whichever binary.
pub(crate) struct Reason {
    pub(crate) stacks: u64,
    /// The commonest binary, and how many others there are.
    pub(crate) places: String,
}

impl Reason {
    pub(crate) fn of(end: End, quality: &StackQuality) -> Self {
        let those: Vec<_> = quality
            .early_ends
            .iter()
            .filter(|early| early.end == end)
            .collect();
        Self {
            stacks: those.iter().map(|early| early.stacks).sum(),
            places: match those[..] {
                [] => String::new(),
                [only] => Escaped::new(&only.path).to_string(),
                [first, ..] => format!(
                    "{} (or in {} more)",
                    Escaped::new(&first.path),
                    those.len() - 1
                ),
            },
        }
    }
}

pub(crate) fn share_of_whole(summary: &Summary) -> Option<String> {
    let share = summary.stacks.reaches.percent_whole()?;
    Some(format!("{share:.1}% of the user stacks are whole"))
}

pub(crate) fn warnings(summary: &Summary, flags: &Flags) -> Vec<String> {
    let mut warnings = Vec::new();
    let larger = larger_copy(summary.stacks.copy_len, flags);
    let are_many = |broken: u64, all: u64| broken >= FEWEST_BROKEN && broken * 10 > all;
    if are_many(summary.stacks.cut_short, summary.stacks.copies) {
        let share = 100 * summary.stacks.cut_short / summary.stacks.copies;
        let cure = (larger.as_deref()).unwrap_or(
            "no more fits a sample, so build with -fno-omit-frame-pointer and add --unwind, which goes on by frame pointers",
        );
        warnings.push(format!(
            "{share}% of the stacks are deeper than their copy, and so cut short; {cure}"
        ));
    }
    warnings.extend(hint_at_unwinding(summary, flags));
    if flags.samples.unwind && Arch::CURRENT.is_none() {
        warnings.push(
            "--unwind knows only x86-64 and aarch64, so the stacks are by frame pointers".into(),
        );
    }
    let Some(quality) = &summary.stacks.quality else {
        return warnings;
    };
    if are_many(quality.stacks - quality.whole, quality.stacks)
        && let Some(commonest) = quality
            .early_ends
            .iter()
            .rev()
            .max_by_key(|early| Reason::of(early.end, quality).stacks)
    {
        let reason = Reason::of(commonest.end, quality);
        let share = 100 * reason.stacks / quality.stacks;
        warnings.push(format!(
            "{share}% of the stacks {}",
            explain(commonest, &reason.places, larger.as_deref())
        ));
    }
    if let count @ 1.. = quality.of_32_bit_processes {
        warnings.push(format!(
            "{count} samples are of 32-bit processes, whose stacks are by frame pointers"
        ));
    }
    warnings
}

fn hint_at_unwinding(summary: &Summary, flags: &Flags) -> Option<String> {
    let asks_for_all_frames = match flags.samples.call_graph {
        None => flags.samples.call_stacks,
        Some(method) => method == CallGraph::FRAME_POINTER,
    };
    let (all, short) = (summary.stacks.user_chains, summary.stacks.short_user_chains);
    let could_help = asks_for_all_frames && !flags.samples.unwind && Arch::CURRENT.is_some();
    (could_help && short >= FEWEST_SHORT && 2 * short > all).then(|| {
        let share = 100 * short / all;
        format!("{share}% of the user stacks have only one or two frames, as when code keeps no frame pointers; --unwind does without them")
    })
}

fn explain(early: &EarlyEnd, path: &str, larger_copy: Option<&str>) -> String {
    let mapping = Mapping {
        path: &early.path,
        ..Mapping::default()
    };
    let is_generated = mapping.is_generated_code() || early.path.is_empty();
    let name = early
        .path
        .rsplit(|&byte| byte == b'/')
        .next()
        .unwrap_or_default();
    let is_c_library = [&b"libc.so"[..], b"libc-2", b"ld-musl"]
        .iter()
        .any(|it| name.starts_with(it));
    let place = match is_generated {
        true => String::new(),
        false => format!(", and end in {path}"),
    };
    let too_deep = |cure| {
        format!(
            "are deeper than their copy{place}; {}",
            larger_copy.unwrap_or(cure)
        )
    };
    match early.end {
        End::CopyEnded | End::TooDeep => too_deep("no more fits a sample, so build all their code with -fno-omit-frame-pointer"),
        End::ChainBroken if is_c_library => too_deep("frame pointers have led that far, so if it has called main or a thread's function, only its own start is missing"),
        End::ChainBroken => too_deep("frame pointers have led that far, so build it with -fno-omit-frame-pointer too"),
        End::ChainFull => too_deep("beyond it, the kernel follows frame pointers only for kernel.perf_event_max_stack frames"),
        End::AbsentPage => format!(
            "end in {path}, at a page of the stack that was not in use, where the kernel's copy stops; build it with -fstack-clash-protection"
        ),
        End::HugeFrame => format!("end in {path}, at a frame that is larger than any copy; build it with -fno-omit-frame-pointer"),
        End::OtherStack => format!(
            "end in {path}, where they go on in another stack, which the kernel does not copy; \
             it gets there by frame pointers, so build all code that is called from there with -fno-omit-frame-pointer"
        ),
        End::NoTables if is_generated => format!("end in generated code without frame pointers{}", match early.runtime {
            Some(Runtime::Jvm) => "; give the JVM -XX:+PreserveFramePointer, as --jit does",
            Some(Runtime::LuaJit) => "; LuaJIT has whole stacks only in its interpreter, as with -joff",
            Some(_) => "",
            None => "; have the JIT keep them",
        }),
        End::NoTables => format!(
            "end in {path}, which has neither unwind tables nor frame pointers there; \
             build it with -fasynchronous-unwind-tables, and give its assembly code .cfi directives"
        ),
        End::Unreadable => format!("end in {path}, which could not be read; keep it in place and readable while you record"),
        End::UnknownCode => "lead to code whose mapping is not known; see whether records about mappings were lost, or left out by --synth".into(),
        _ => format!("end in {path}, whose unwind tables make no sense there; build it with frame pointers and use -g"),
    }
}

/// How to get one, if there is any.
fn larger_copy(copy_len: u32, flags: &Flags) -> Option<String> {
    if flags.tools.convert.is_some() {
        return Some(
            "record again with a larger size in --call-graph dwarf,BYTES, up to 65528".into(),
        );
    }
    let is_set_by_flags = matches!(flags.samples.call_graph, Some(CallGraph::Dwarf { .. }))
        || flags.samples.unwind
        || flags.events.off_cpu;
    let size = (copy_len * 4).clamp(16384, CallGraph::LARGEST_COPY);
    (copy_len < CallGraph::LARGEST_COPY - 2048).then(|| match is_set_by_flags {
        true => format!("try --call-graph dwarf,{size}"),
        false => "try a larger stack-size".into(),
    })
}
