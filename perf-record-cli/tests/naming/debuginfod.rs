//! `perf-view --debuginfod`, against servers on loopback.

use crate::common::{Folded, at_home, prepared, succeeded};
use crate::{ALL_NAMED, SERVER};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use testkit::{Scratch, program, require};

fn recorded() -> Scratch {
    let dir = prepared(
        &SERVER,
        "mkdir served; cc -O2 -g -static -o served/p p.c; strip -o p served/p",
    );
    assert_eq!(Folded::of(&dir, "./p").weight(ALL_NAMED), 0);
    dir
}

/// The folded stacks, and then the warnings.
fn view(dir: &Scratch, port: u16, flags: &[&str]) -> String {
    let mut viewer = Command::new(env!("CARGO_BIN_EXE_perf-view"));
    at_home(&mut viewer, dir)
        .args(["--format", "folded", "--no-inline"])
        .args(flags);
    viewer
        .env("DEBUGINFOD_URLS", format!("http://127.0.0.1:{port}"))
        .env("DEBUGINFOD_TIMEOUT", "2")
        .env("no_proxy", "*");
    let output = testkit::output(
        viewer
            .env_remove("XDG_CACHE_HOME")
            .env_remove("DEBUGINFOD_CACHE_PATH"),
    );
    String::from_utf8_lossy(&output.stdout).replace(' ', ";") + &succeeded(&output)
}

/// One that gives every request this answer, or none. Each request comes out of the channel.
fn serving(answer: Option<Vec<u8>>) -> (u16, mpsc::Receiver<TcpStream>) {
    let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = (
                stream.read(&mut [0; 4096]),
                seen.send(stream.try_clone().unwrap()),
            );
            let _ = answer.as_ref().map(|answer| stream.write_all(answer));
        }
    });
    (port, requests)
}

#[test]
fn names_are_downloaded_only_on_request_and_then_stay() {
    require!(PerfEvents, Cc);
    let Some(server) = program("debuginfod") else {
        return;
    };
    let (dir, (unused, requests)) = (recorded(), serving(None));
    assert!(!view(&dir, unused, &[]).contains(ALL_NAMED) && requests.try_recv().is_err());
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut server = Command::new(server);
    at_home(&mut server, &dir)
        .env_remove("DEBUGINFOD_URLS")
        .args(["-F", "-d", ":memory:", "served", "-p", &port.to_string()]);
    let mut server = server
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let has_scanned = || {
        let (mut stream, mut metrics) =
            (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
        stream
            .write_all(b"GET /metrics HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut metrics))
            .ok()?;
        (metrics.contains("found_debuginfo_total")
            && metrics.contains("thread_busy{role=\"scan\"} 0"))
        .then_some(())
    };
    testkit::wait_until("the server has scanned", || has_scanned().is_some());
    let downloaded = view(&dir, port, &["--debuginfod"]);
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(
        downloaded.contains(ALL_NAMED) && !downloaded.contains("warning"),
        "{downloaded}"
    );
    assert!(view(&dir, unused, &[]).contains(ALL_NAMED));
}

#[test]
fn a_miss_and_a_wrong_file_are_remembered_and_a_stalled_server_is_given_up() {
    require!(PerfEvents, Cc);
    let Some(_) = program("debuginfod-find") else {
        return;
    };
    let other = std::fs::read("/bin/sh").unwrap();
    let wrong = [
        format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", other.len()).into_bytes(),
        other,
    ]
    .concat();
    let miss = b"HTTP/1.0 404 Not Found\r\nContent-Length: 0\r\n\r\n".to_vec();
    for (answer, warning, asked) in [
        (Some(miss), "stripped", 1),
        (Some(wrong), "another file", 1),
        (None, "do not answer", 2),
    ] {
        let (dir, (port, requests)) = (recorded(), serving(answer));
        let first = view(&dir, port, &["--debuginfod"]);
        assert!(first.contains(warning) && first.contains("p+0x"), "{first}");
        view(&dir, port, &["--debuginfod"]);
        assert_eq!(requests.try_iter().count(), asked, "{warning}");
    }
}
