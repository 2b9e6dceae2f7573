//! Runs the `relay` example against a server of its own. `.ci/relay` builds the example, and then runs these.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// In place of a status: the server closes the connection with no answer.
const HANG_UP: u16 = 0;
const PASSWORD: &str = "hunter2";

/// Keeps the bodies that it answers with 200. A line `bad` gets a 422.
#[derive(Default)]
struct Server {
    status: AtomicU16,
    requests: AtomicU64,
    received: Mutex<Vec<u8>>,
}

impl Server {
    fn answer(&self, mut stream: &TcpStream) -> io::Result<()> {
        let (mut reader, mut length) = (BufReader::new(stream), 0);
        for header in reader.by_ref().lines() {
            match header?.split_once(": ") {
                Some(("content-length", value)) => length = value.parse().unwrap(),
                None if length > 0 => break,
                _ => {}
            }
        }
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        let is_bad = body.split(|&byte| byte == b'\n').any(|line| line == b"bad");
        let status = if is_bad {
            422
        } else {
            self.status.load(Relaxed)
        };
        if status == 200 {
            self.received.lock().unwrap().extend(body);
        }
        self.requests.fetch_add(1, Relaxed);
        if status == HANG_UP {
            return Ok(());
        }
        let headers = "location: /\r\ncontent-length: 0\r\nconnection: close";
        write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n")
    }
}

struct Rig {
    server: Arc<Server>,
    folder: PathBuf,
    url: String,
}

impl Rig {
    fn new(name: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://me:{PASSWORD}@{}/", listener.local_addr().unwrap());
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("relay-{name}"));
        let _ = fs::remove_dir_all(&folder);
        let server = Arc::new(Server::default());
        server.status.store(200, Relaxed);
        let shared = Arc::clone(&server);
        // A killed relay breaks its connection.
        thread::spawn(move || {
            listener
                .incoming()
                .for_each(|it| _ = shared.answer(&it.unwrap()))
        });
        Self {
            server,
            folder,
            url,
        }
    }

    fn start(&self) -> Child {
        let tests = env::current_exe().unwrap();
        let mut command = Command::new(tests.parent().unwrap().with_file_name("examples/relay"));
        command.arg(&self.folder).arg(&self.url);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.spawn().expect("the example is built")
    }

    fn run(&self, input: &[u8]) -> Output {
        let mut relay = self.start();
        // It may fail before it has read everything.
        let _ = relay.stdin.take().unwrap().write_all(input);
        wait_on(&mut relay, |relay| relay.try_wait().unwrap().is_some());
        relay.wait_with_output().unwrap()
    }

    fn take_received(&self) -> Vec<u8> {
        self.server.received.lock().unwrap().split_off(0)
    }
}

fn wait_on(relay: &mut Child, mut is_done: impl FnMut(&mut Child) -> bool) {
    let start = Instant::now();
    while !is_done(relay) {
        if start.elapsed() > Duration::from_secs(20) {
            relay.kill().unwrap();
            panic!("the relay is stuck");
        }
        thread::sleep(Duration::from_millis(2));
    }
}

fn messages(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(!text.contains(PASSWORD), "{text}");
    text
}

#[test]
#[ignore = "needs the example to be built: run .ci/relay"]
fn every_acknowledged_line_arrives_through_an_outage_and_kills() {
    let (rig, mut acknowledged) = (Rig::new("kills"), Vec::new());
    let server = &rig.server;
    for (run, status) in [200, 503, HANG_UP, 200, 302, 401, 200, 429]
        .into_iter()
        .enumerate()
    {
        server.status.store(status, Relaxed);
        let requests = server.requests.load(Relaxed);
        let mut relay = rig.start();
        let (mut input, output) = (relay.stdin.take().unwrap(), relay.stdout.take().unwrap());
        let count = AtomicU64::new(0);
        thread::scope(|scope| {
            // The input never ends, so the kill finds lines at every stage.
            scope.spawn(move || {
                (1..).try_for_each(|n| input.write_all(format!("{run} {n}\n").as_bytes()))
            });
            scope.spawn(|| {
                for number in BufReader::new(output).lines() {
                    acknowledged.push(format!("{run} {}", number.unwrap()));
                    count.fetch_add(1, Relaxed);
                }
            });
            wait_on(&mut relay, |_| {
                count.load(Relaxed) > 2000 && server.requests.load(Relaxed) > requests + 1
            });
            relay.kill().unwrap();
        });
        messages(&relay.wait_with_output().unwrap());
    }

    // The outage ends while the last run is waiting for its spool to drain.
    let requests = server.requests.load(Relaxed);
    let mut relay = rig.start();
    drop(relay.stdin.take());
    wait_on(&mut relay, |_| server.requests.load(Relaxed) > requests + 1);
    server.status.store(200, Relaxed);
    wait_on(&mut relay, |relay| relay.try_wait().unwrap().is_some());
    assert!(relay.wait().unwrap().success());

    let received = String::from_utf8(rig.take_received()).unwrap();
    let arrived: HashSet<&str> = received.lines().collect();
    let lost = acknowledged
        .iter()
        .filter(|line| !arrived.contains(line.as_str()));
    assert_eq!(
        lost.count(),
        0,
        "lost, of {} acknowledged",
        acknowledged.len()
    );

    assert!(rig.run(b"").status.success());
    assert_eq!(rig.take_received(), b"", "a clean stop repeats nothing");
}

#[test]
#[ignore = "needs the example to be built: run .ci/relay"]
fn lines_are_bytes() {
    let rig = Rig::new("bytes");
    let output = rig.run(b"\xEF\xBB\xBFa\r\n\n\xFF\0\nb\rc\nlast");
    assert!(output.status.success(), "{}", messages(&output));
    assert_eq!(output.stdout, b"1\n2\n3\n4\n5\n");
    assert_eq!(rig.take_received(), b"a\n\n\xFF\0\nb\rc\nlast\n");

    for (input, cause, received) in [
        (&b"a\nbad\nc\n"[..], "422", &b"a\nc\n"[..]),
        (b"\xFF\xFEa\0\n\0", "UTF-16", b""),
        (&vec![b'x'; 2 << 20], "line 1 is longer", b""),
    ] {
        let output = rig.run(input);
        assert!(messages(&output).contains(cause), "{output:?}");
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(rig.take_received(), received);
    }
}

#[test]
#[ignore = "needs the example to be built: run .ci/relay"]
fn a_bad_url_is_named_without_its_password() {
    let mut rig = Rig::new("arguments");
    let good = rig.url.clone();
    for (url, cause) in [
        (good.replace("http", "https"), "http://"),
        (good.replace('@', " @"), "not valid"),
        (format!("{}00000", good.trim_end_matches('/')), "port"),
    ] {
        rig.url = url;
        let output = rig.run(b"");
        assert!(messages(&output).contains(cause), "{output:?}");
        assert!(!output.status.success() && !rig.folder.exists());
    }
}
