//! One line on the terminal that is drawn again and again.
//!
//! A command writes to the same terminal, and we cannot know what or when. Beside one, the line is
//! therefore on the last row, which is kept out of scrolling, and the cursor always goes back.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp, tcgetwinsize};
use std::io::{self, IsTerminal, Write};

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Plain letters, whatever colours and character set the command chose. Restoring undoes it.
const PLAIN: &str = "\x1b[m\x1b(B";
const ERASE_ROW: &str = "\x1b[2K";
const SCROLL_ALL_ROWS: &str = "\x1b7\x1b[r\x1b8";
/// Down, which scrolls on the last row, and up again. Unlike a newline, it keeps the column.
const MAKE_ROOM: &str = "\x0b\x1b[A";
const ERASE_BELOW: &str = "\x1b7\x1b[B\r\x1b[m\x1b[J\x1b8";

#[derive(Clone, Copy, PartialEq)]
struct Size {
    rows: u16,
    columns: u16,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Hidden,
    AtCursor,
    OnLastRow(Size),
    /// A program took the screen over, so the text could not be erased.
    LeftBehind,
    Closed,
}

#[derive(Default)]
pub(crate) struct LiveLine(State);

/// Whether standard error is a terminal that knows the codes above.
pub(crate) fn is_possible() -> bool {
    io::stderr().is_terminal()
        && std::env::var_os("TERM").is_some_and(|name| !name.is_empty() && name != "dumb")
}

/// Whether a write to standard error would return, which it does not after Ctrl-S.
pub(crate) fn takes_output() -> bool {
    let stderr = io::stderr();
    let mut watched = [PollFd::new(&stderr, PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())) == Ok(1)
}

impl LiveLine {
    /// Draws the line, or takes it away while it would disturb. `shared` says that others write to
    /// the terminal too. Unless `refresh` is set, a line that is in its place is left as it is.
    pub(crate) fn show(&mut self, text: &str, shared: bool, refresh: bool) {
        if self.0 == State::Closed || !takes_output() {
            return;
        }
        let size = size();
        let has_a_row_to_spare = size.is_some_and(|size| size.rows >= 4);
        if !in_foreground() || shared && (is_taken_over() || !has_a_row_to_spare) {
            return self.hide();
        }
        let state = size
            .filter(|_| shared)
            .map_or(State::AtCursor, State::OnLastRow);
        if state == self.0 && !refresh {
            return;
        }
        // The last column would make some terminals wrap.
        let width = usize::from(size.map_or(80, |size| size.columns) - 1);
        let mut codes = match state == self.0 {
            true => String::new(),
            false => self.erasure(),
        };
        codes += &match state {
            // The rows are set anew each time, as the command may have reset them. On the right,
            // a line that is left behind is out of the way of the next output.
            State::OnLastRow(Size { rows, .. }) => format!(
                "{SCROLL_ALL_ROWS}{MAKE_ROOM}{SAVE_CURSOR}\x1b[1;{}r\x1b[{rows};1H\
                 {PLAIN}{ERASE_ROW}{text:>width$.width$}{RESTORE_CURSOR}",
                rows - 1
            ),
            _ => format!("\r{ERASE_ROW}{text:.width$}"),
        };
        write(&codes);
        self.0 = state;
    }

    /// Takes the line away until it is shown again.
    pub(crate) fn hide(&mut self) {
        match self.0 {
            State::Hidden | State::Closed => {}
            State::LeftBehind if is_taken_over() || !in_foreground() => {}
            // The last row may be the program's by now.
            State::OnLastRow(_) if is_taken_over() => {
                write(SCROLL_ALL_ROWS);
                self.0 = State::LeftBehind;
            }
            _ => {
                write(&self.erasure());
                self.0 = State::Hidden;
            }
        }
    }

    /// A message is about to be written at the cursor.
    pub(crate) fn make_way(&mut self) {
        if self.0 == State::AtCursor {
            self.hide();
        }
    }

    /// Takes the line away for good.
    pub(crate) fn close(&mut self) {
        self.hide();
        self.0 = State::Closed;
    }

    fn erasure(&self) -> String {
        match self.0 {
            State::Hidden | State::Closed => String::new(),
            State::AtCursor => format!("\r{ERASE_ROW}"),
            State::OnLastRow(drawn) if Some(drawn) == size() => format!(
                "{SAVE_CURSOR}\x1b[r\x1b[{};1H{PLAIN}{ERASE_ROW}{RESTORE_CURSOR}",
                drawn.rows
            ),
            // All that is known is that the line was below the cursor.
            State::OnLastRow(_) | State::LeftBehind => {
                format!("{SCROLL_ALL_ROWS}{MAKE_ROOM}{ERASE_BELOW}")
            }
        }
    }
}

/// One write, so that the command's output cannot land inside.
fn write(codes: &str) {
    let _ = io::stderr().write_all(codes.as_bytes());
}

fn size() -> Option<Size> {
    let size = tcgetwinsize(io::stderr()).ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some(Size {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}

/// A terminal that does not control us has no background.
fn in_foreground() -> bool {
    let group = tcgetpgrp(io::stderr()).ok();
    group.is_none_or(|group| group == rustix::process::getpgrp())
}

/// Editors, pagers and prompts that place the cursor themselves read single keys.
fn is_taken_over() -> bool {
    tcgetattr(io::stderr()).is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON))
}
