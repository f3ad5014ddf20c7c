//! A live line for a reading that takes long.

use crate::console::Console;
use crate::live_line;
use perf_profile::{Progress, Stage};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// Runs `read`, which reads this many recordings.
pub(super) fn shown<T>(
    console: &Console,
    recordings: usize,
    read: impl FnOnce(Progress) -> T,
) -> T {
    let progress = Progress::default();
    if console.is_quiet() || !live_line::is_possible() {
        return read(progress);
    }
    thread::scope(|scope| {
        let ((_until_done, done), watched) = (mpsc::channel::<()>(), progress.clone());
        // Without a thread there is only no line.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let (console, mut pause) = (Console::new(false, false), PATIENCE);
            while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                console.show_live_line(&describe(watched.stage(), recordings), false, true);
                pause = TICK;
            }
            console.close_live_line();
        });
        read(progress)
    })
}

fn describe(stage: Option<Stage>, recordings: usize) -> String {
    let which = |index: usize| match recordings {
        1 => String::new(),
        _ => format!("Recording {} of {recordings}. ", index + 1),
    };
    match stage {
        Some(Stage::Scanning {
            recording, samples, ..
        }) => format!("{}Reading: {samples} samples", which(recording)),
        Some(Stage::Counting {
            recording, percent, ..
        }) => format!("{}Counting stacks: {percent}%", which(recording)),
        Some(Stage::Naming { done, binaries, .. }) => {
            format!("Finding names: {done} of {binaries} binaries")
        }
        Some(Stage::Downloading { number, id, .. }) => {
            format!("Downloading debug file {number}: {id}")
        }
        _ => "Reading".into(),
    }
}
