//! The line that tells of a command that mostly waited, which its CPU profile does not show.

use crate::flags::CommandLine;
use crate::resolve;
use perf_session::{OffCpu, Session, Summary};
use std::time::Duration;

/// In a shorter run, starting and ending the command count for too much.
const SHORTEST_RUN: Duration = Duration::from_secs(1);

/// Call it once the command has been waited for.
pub(crate) fn line(summary: &Summary, command_line: &CommandLine) -> Option<String> {
    // The events miss tasks that they do not follow, such as setuid programs, and the kernel's
    // account misses those that nobody waited for.
    let running = summary.cpu_time?.max(childrens_cpu_time());
    let waiting = mostly_waiting(summary.duration, running)?;
    (summary.off_cpu.is_none() && takes_off_cpu(command_line)).then(|| {
        format!(
            "The command waited for at least {:.1} of its {:.1} s; --off-cpu records that time too",
            (waiting.as_secs_f64() * 10.0).floor() / 10.0,
            summary.duration.as_secs_f64()
        )
    })
}

/// The time in which no thread ran, if that is most. It is more where threads ran side by side.
fn mostly_waiting(elapsed: Duration, running: Duration) -> Option<Duration> {
    (elapsed >= SHORTEST_RUN && running < elapsed / 2).then(|| elapsed - running)
}

fn takes_off_cpu(command_line: &CommandLine) -> bool {
    resolve::config(command_line, None).is_ok_and(|mut config| {
        config.off_cpu = Some(OffCpu::default());
        Session::new(config).is_ok()
    })
}

#[allow(unsafe_code)]
fn childrens_cpu_time() -> Duration {
    // SAFETY: all zeros are a valid `rusage`, and it outlives the call that fills it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
        .iter()
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_most_of_a_run_that_is_long_enough_counts() {
        let ms = Duration::from_millis;
        let runs = [(29_000, 4000), (2000, 1000), (2000, 7000), (900, 1)];
        let waiting = runs.map(|(elapsed, running)| mostly_waiting(ms(elapsed), ms(running)));
        assert_eq!(waiting, [Some(ms(25_000)), None, None, None]);
    }
}
