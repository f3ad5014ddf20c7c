//! perf's `--control` protocol: commands in on one descriptor, acknowledgements out on another.

use crate::Handle;
use crate::durations::{CONTROL_BACK_OFF, PAUSE_PER_COMMAND};
use crate::handover::command::{Action, LONGEST_COMMAND, Lines, parse};
use crate::handover::message::Message;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc;
use std::time::Duration;

const ACK: &[u8; 5] = b"ack\n\0";
/// As long as `ACK`, so that a controller written for perf stays in step.
const NAK: &[u8; 5] = b"nak\n\0";
const MOST_WARNINGS: usize = 5;

/// A command without a line end counts as whole after this silence.
const SILENCE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// A channel on which another program steers a session.
///
/// The commands are `enable [event]`, `disable [event]`, `snapshot`, `evlist [-v|-g|-F]`, `ping`
/// and `stop`. Each ends with a newline or a NUL, and is at most 4096 bytes long. Once it is
/// done, it is acknowledged with `ack\n\0`, but a snapshot that was not saved with `nak\n\0`.
/// Anything else is ignored.
#[derive(Debug)]
pub struct Control {
    commands: OwnedFd,
    acks: Option<OwnedFd>,
}

impl Control {
    /// Reads commands from `commands` until it ends, which does not end the recording.
    pub fn new(commands: OwnedFd, acks: Option<OwnedFd>) -> Self {
        Self { commands, acks }
    }

    /// Returns when the controller is gone, or `session_over` hangs up.
    pub(crate) fn serve(&self, handle: &Handle, session_over: BorrowedFd<'_>) {
        let mut server = Server {
            control: self,
            handle,
            warnings: 0,
        };
        if let Err(cause) = server.read_commands(session_over) {
            server.warn(|| format!("cannot read control commands: {cause}; the recording goes on"));
        }
    }
}

struct Server<'a> {
    control: &'a Control,
    handle: &'a Handle,
    warnings: usize,
}

impl Server<'_> {
    fn read_commands(&mut self, session_over: BorrowedFd<'_>) -> io::Result<()> {
        let (mut lines, mut buffer) = (Lines::default(), [0; LONGEST_COMMAND]);
        loop {
            let mut polled = [self.control.commands.as_fd(), session_over]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let read = match poll(&mut polled, lines.is_within_a_line().then_some(&SILENCE)) {
                Ok(_) if !polled[1].revents().is_empty() => return Ok(()),
                Ok(0) => {
                    self.obey(&lines.end());
                    continue;
                }
                ready => ready.and_then(|_| rustix::io::read(&self.control.commands, &mut buffer)),
            };
            match read {
                Ok(0) => {
                    self.obey(&lines.end());
                    return Ok(());
                }
                Ok(len) => {
                    let (flooded, mut obeyed) = (len == buffer.len(), false);
                    for line in buffer[..len].iter().filter_map(|&byte| lines.push(byte)) {
                        let is_command = self.obey(&line);
                        obeyed |= is_command;
                        if is_command && flooded {
                            pause(PAUSE_PER_COMMAND, session_over);
                        }
                    }
                    if flooded || !obeyed {
                        pause(CONTROL_BACK_OFF, session_over);
                    }
                }
                Err(Errno::INTR | Errno::AGAIN) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
    }

    fn obey(&mut self, line: &[u8]) -> bool {
        let text = String::from_utf8_lossy(line);
        let Some(action) = parse(&text).filter(|_| line.len() <= LONGEST_COMMAND) else {
            if !text.trim().is_empty() {
                self.warn(|| {
                    let start: String = text.chars().take(40).collect();
                    format!("unknown control command {start:?}; use enable, disable, snapshot, evlist, ping or stop")
                });
            }
            return false;
        };
        let cannot_fail = action != Action::Snapshot;
        let (completion, done) = mpsc::channel();
        self.handle.tell(Message::Request(action, Some(completion)));
        self.reply(if done.recv().is_ok() || cannot_fail {
            ACK
        } else {
            NAK
        });
        true
    }

    /// A controller that has gone, or does not read its acknowledgements, must not hold us up.
    fn reply(&self, reply: &[u8]) {
        let Some(acks) = &self.control.acks else {
            return;
        };
        let mut polled = [PollFd::new(acks, PollFlags::OUT)];
        if poll(&mut polled, Some(&Timespec::default())).is_ok()
            && polled[0].revents() == PollFlags::OUT
        {
            let _ = rustix::io::write(acks, reply);
        }
    }

    /// The text is made only if it is shown, since a flood asks for one at every line.
    fn warn(&mut self, text: impl FnOnce() -> String) {
        self.warnings += 1;
        if self.warnings <= MOST_WARNINGS {
            self.handle.warn(text());
        }
    }
}

/// Sleeps, but no longer than the session lasts.
fn pause(time: Duration, session_over: BorrowedFd<'_>) {
    let mut polled = [PollFd::from_borrowed_fd(session_over, PollFlags::IN)];
    // A failure only shortens the pause.
    let _ = poll(&mut polled, Some(&time.try_into().unwrap_or_default()));
}
