//! What the signals that end a recording mean, the first and the later ones.

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, c_int};
use std::time::{Duration, Instant};

/// `timeout` and `sudo` pass a signal on that we also got from the terminal or as a member of
/// their group. A repeat this soon is that, and not impatience.
const ECHO: Duration = Duration::from_millis(100);

/// A wrapper answers Ctrl-C with a SIGTERM of its own within this time.
const FOLLOW_UP: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Nothing,
    /// Finish the file, and leave the command alone.
    Finish,
    /// Finish the file, and send the command SIGTERM.
    Stop,
    /// Give up what is not yet written, but let the command take its time.
    GiveUp,
    /// Wait for nothing.
    Leave,
}

#[derive(Default)]
pub(crate) struct Stopping {
    /// The last signal that counted.
    last: Option<(c_int, Instant)>,
    gave_up: bool,
}

/// Whether the signal asks for the command's end too. Any other may mean something else to the
/// command, as SIGQUIT does to Java and SIGUSR1 to dd.
pub(crate) fn ends_the_command(signal: c_int) -> bool {
    matches!(signal, SIGINT | SIGTERM | SIGHUP)
}

impl Stopping {
    pub(crate) fn step(&mut self, signal: c_int, now: Instant) -> Step {
        let step = match self.last {
            None if !ends_the_command(signal) => Step::Finish,
            None => Step::Stop,
            Some((last, _)) if ends_the_command(signal) && !ends_the_command(last) => Step::Stop,
            // Timers and closing terminals send several, and nobody is there to be impatient.
            _ if !matches!(signal, SIGINT | SIGTERM | SIGQUIT) => return Step::Nothing,
            Some((last, at)) if now - at < if last == signal { ECHO } else { FOLLOW_UP } => {
                return Step::Nothing;
            }
            _ if std::mem::replace(&mut self.gave_up, true) => Step::Leave,
            _ => Step::GiveUp,
        };
        self.last = Some((signal, now));
        step
    }
}

#[cfg(test)]
mod tests {
    use super::{Step::*, *};

    #[test]
    fn only_a_person_counts_as_impatient() {
        let (mut stopping, began) = (Stopping::default(), Instant::now());
        for (signal, milliseconds, step) in [
            (libc::SIGXCPU, 0, Finish),
            (libc::SIGXCPU, 1000, Nothing),
            (SIGINT, 2000, Stop),
            (SIGINT, 2010, Nothing),
            (SIGTERM, 2500, Nothing),
            (SIGHUP, 4000, Nothing),
            (SIGINT, 5000, GiveUp),
            (SIGTERM, 5200, Nothing),
            (SIGINT, 5300, Leave),
        ] {
            let now = began + Duration::from_millis(milliseconds);
            assert_eq!(stopping.step(signal, now), step, "{milliseconds}");
        }
    }
}
