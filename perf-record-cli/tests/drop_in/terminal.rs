//! The live line, as a terminal emulator shows it.

use crate::common::RECORDER;
use std::fs::{self, File};
use std::io::Write;
use std::num::NonZero;
use std::process::{Command, Stdio};
use std::time::Duration;
use testkit::{ChildGuard, GETPPID_EVENT, Scratch, require};

const ROWS: NonZero<u16> = NonZero::new(12).unwrap();
const COLUMNS: NonZero<u16> = NonZero::new(100).unwrap();

/// A shell with job control on a terminal of its own. In its script, `$R` is the recorder.
struct Terminal {
    dir: Scratch,
    script: ChildGuard,
    emulator: vt100::Parser,
    fed: usize,
}

impl Terminal {
    fn run(lines: &str) -> Self {
        let dir = Scratch::new();
        let prelude = format!("stty rows {ROWS} cols {COLUMNS} -echo; tty >tty; set -m");
        fs::write(dir.join("lines"), format!("{prelude}\n{lines}\necho END")).unwrap();
        let mut script = Command::new("script");
        script
            .args(["-qefc", "exec bash lines", "/dev/null"])
            .envs([("R", RECORDER), ("TERM", "xterm"), ("SHELL", "/bin/sh")])
            .env("WORKLOAD", testkit::workload_path())
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stdout(File::create(dir.join("sent")).unwrap());
        Self {
            script: ChildGuard::spawn(&mut script),
            dir,
            emulator: vt100::Parser::new(ROWS, COLUMNS, 0),
            fed: 0,
        }
    }

    fn sent(&self) -> Vec<u8> {
        fs::read(self.dir.join("sent")).unwrap()
    }

    fn screen(&mut self) -> String {
        let sent = self.sent();
        self.emulator.process(&sent[self.fed..]);
        self.fed = sent.len();
        self.emulator.screen().contents()
    }

    #[track_caller]
    fn wait_for(&mut self, words: &str) -> String {
        testkit::wait_until(words, || self.screen().contains(words));
        self.screen()
    }

    fn press(&mut self, keys: &str) {
        let input = self.script.stdin.as_mut().unwrap();
        input.write_all(keys.as_bytes()).unwrap();
    }

    /// Nothing of the line is left, and every row scrolls again.
    #[track_caller]
    fn assert_clean_at(&mut self, words: &str) {
        let screen = self.wait_for(words);
        assert!(
            !screen.contains(" lost") && !screen.contains("Waiting"),
            "{screen}"
        );
        let mut copy = vt100::Parser::new(ROWS, COLUMNS, 0);
        *copy.screen_mut() = self.emulator.screen().clone();
        copy.process(&[b'\n'; 50]);
        assert_eq!(
            copy.screen().cursor_position().0 + 1,
            copy.screen().size().0.get()
        );
    }
}

#[test]
fn whole_and_partial_lines_of_a_command_stay_as_they_are() {
    require!(PerfEvents, Cc);
    let mut terminal = Terminal::run(
        r#"$R -B sh -c 'seq 30; printf "name? "; read a; printf "$a\n10%%\r"; read a; printf "99%%\n"; seq 3; read a'"#,
    );
    let screen = terminal.wait_for("Recording 0:00:");
    let rows: Vec<_> = screen.lines().map(str::trim).collect();
    assert_eq!(rows[8..11], ["29", "30", "name?"], "{screen}");
    assert!(rows[11].ends_with(" MB, 0 lost"), "{screen}");
    terminal.press("me\n");
    terminal.wait_for("10%");
    let drawn = terminal.sent().len();
    testkit::wait_until("another drawing", || terminal.sent().len() > drawn);
    terminal.press("\n\n");
    terminal.assert_clean_at("END");
    let screen = terminal.screen();
    let rows: Vec<_> = screen.lines().map(str::trim_end).collect();
    assert!(
        rows.join("|")
            .contains("30|name? me|99%|1|2|3|[ perf record: Woken"),
        "{screen}"
    );
}

#[test]
fn a_full_screen_program_has_every_row() {
    require!(PerfEvents, Cc);
    let mut terminal = Terminal::run(
        r#"$R -B sh -c 'read a; stty -icanon; printf "\033[?1049h\033[Htop\033[12;1Hbottom"; read a
           printf "\033[?1049l"; stty icanon; echo back; read a'"#,
    );
    terminal.wait_for("Recording");
    terminal.press("\n");
    terminal.wait_for("bottom");
    std::thread::sleep(Duration::from_millis(1300));
    assert_eq!(terminal.screen(), format!("top{}bottom", "\n".repeat(11)));
    terminal.press("\n");
    terminal.wait_for("back");
    terminal.press("\n");
    terminal.assert_clean_at("END");
}

#[test]
fn the_terminal_is_clean_after_a_resize_a_suspension_and_a_fatal_signal() {
    require!(PerfEvents, Cc);
    let mut terminal = Terminal::run("$R -B sleep 100; echo suspended; read a; fg");
    terminal.wait_for("Recording");
    terminal
        .emulator
        .screen_mut()
        .set_size(NonZero::new(20).unwrap(), COLUMNS);
    let tty = fs::read_to_string(terminal.dir.join("tty")).unwrap();
    let resized = testkit::output(Command::new("stty").args(["-F", tty.trim(), "rows", "20"]));
    assert!(resized.status.success());
    testkit::wait_until("the line to move", || {
        let screen = terminal.screen();
        screen.lines().position(|row| row.contains("Recording")) == Some(19)
    });
    terminal.press("\x1a");
    terminal.assert_clean_at("suspended");
    terminal.press("\n");
    terminal.wait_for("Recording");
    terminal.press("\x1c");
    terminal.assert_clean_at("END");
    terminal.wait_for("Captured and wrote");
}

#[test]
fn nothing_is_drawn_in_the_background_on_a_dumb_terminal_or_with_quiet() {
    require!(PerfEvents, Cc);
    let terminals = [
        "$R -B sleep 1.5 & wait",
        "TERM=dumb $R -B sleep 1.5",
        "$R -qB sleep 1.5",
    ];
    for mut terminal in terminals.map(Terminal::run) {
        terminal.wait_for("END");
        assert!(terminal.dir.join("perf.data").exists());
        assert!(!terminal.sent().contains(&0x1b));
    }
}

#[test]
fn a_wait_at_the_end_shows_its_cause_and_what_is_left() {
    require!(Root, Tracefs, Cc);
    let record = format!("$R -B -m 64M -e {GETPPID_EVENT}");
    let mut terminal = Terminal::run(&format!(
        "{record} -o - $WORKLOAD getppid 1 40000 | (read a </dev/tty; cat >/dev/null)"
    ));
    terminal.wait_for("Waiting for the pipe's reader: ");
    terminal.press("\n");
    terminal.assert_clean_at("END");

    let mut terminal = Terminal::run(&format!("{record} -z22 $WORKLOAD getppid 1 300000"));
    let screen = terminal.wait_for("Waiting for compression: ");
    assert!(
        screen.contains(" MB left (Ctrl-C twice gives it up)"),
        "{screen}"
    );
    terminal.press("\x03");
    std::thread::sleep(Duration::from_millis(300));
    terminal.press("\x03");
    testkit::wait_timeout(&mut terminal.script, testkit::PATIENCE);
    terminal.assert_clean_at("");
    let kept = crate::common::check(terminal.dir.join("perf.data"))["samples"].as_u64();
    assert!(kept.unwrap() < 300_000);
}
