//! A stand-in for the agent on loopback. It decodes payloads with types of its own, so that it does
//! not share a mistake with the encoder. The tests use it too.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_bytes::ByteBuf;

const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
#[allow(
    dead_code,
    reason = "decoding is the check on the fields that nothing reads"
)]
pub struct Payload {
    pub env: String,
    pub service: String,
    pub version: String,
    pub lang: String,
    pub tracer_version: String,
    pub stats: Vec<Bucket>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
#[allow(dead_code, reason = "as for `Payload`")]
pub struct Bucket {
    pub start: u64,
    pub duration: u64,
    pub stats: Vec<Point>,
    pub backlogs: Option<Vec<Backlog>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
#[allow(dead_code, reason = "as for `Payload`")]
pub struct Point {
    pub edge_tags: Vec<String>,
    pub hash: u64,
    pub parent_hash: u64,
    pub pathway_latency: ByteBuf,
    pub edge_latency: ByteBuf,
    pub payload_size: ByteBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Backlog {
    pub tags: Vec<String>,
    pub value: i64,
}

pub struct Receiver {
    address: SocketAddr,
    accepted: Arc<Mutex<Vec<Payload>>>,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Receiver {
    /// `answer` gives the status for each valid payload, or `None` to hang up without one.
    pub fn start(answer: impl Fn(&Payload) -> Option<u16> + Send + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let mut receiver = Self {
            address: listener.local_addr()?,
            accepted: Arc::default(),
            stopping: Arc::default(),
            thread: None,
        };
        let (accepted, stopping) = (receiver.accepted.clone(), receiver.stopping.clone());
        receiver.thread = Some(thread::spawn(move || {
            let streams = listener.incoming().take_while(|_| !stopping.load(SeqCst));
            for mut stream in streams.flatten() {
                let _ = stream.set_read_timeout(Some(Duration::from_secs(30)));
                let status = read_request(&stream).map_or(Some(400), |payload| {
                    let status = answer(&payload);
                    if matches!(status, Some(200..300)) {
                        accepted.lock().expect("no holder panics").push(payload);
                    }
                    status
                });
                if let Some(status) = status {
                    let head = format!("HTTP/1.1 {status} -\r\nContent-Length: 0\r\n\r\n");
                    let _ = stream.write_all(head.as_bytes());
                }
            }
        }));
        Ok(receiver)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The payloads that were answered with a success.
    pub fn payloads(&self) -> Vec<Payload> {
        self.accepted.lock().expect("no holder panics").clone()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        // A connection wakes the thread from `accept`.
        if let (Ok(_), Some(thread)) = (TcpStream::connect(self.address), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

pub fn read_request(stream: impl Read) -> Result<Payload, Box<dyn Error>> {
    let mut reader = BufReader::new(stream.take(MAX_BYTES));
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && reader.read_until(b'\n', &mut head)? > 0 {}
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head)?;
    let header = |name: &str| {
        let found = request
            .headers
            .iter()
            .find(|h| h.name.eq_ignore_ascii_case(name));
        found.and_then(|header| str::from_utf8(header.value).ok())
    };
    let expected = (request.method, request.path) == (Some("POST"), Some("/v0.1/pipeline_stats"))
        && header("Content-Type") == Some("application/msgpack")
        && header("Content-Encoding") == Some("gzip")
        && header("Datadog-Meta-Lang").is_some();
    let length = header("Content-Length").filter(|_| expected);
    let mut body = Vec::new();
    (reader.take(length.ok_or("not a stats request")?.parse()?)).read_to_end(&mut body)?;
    let mut msgpack = Vec::new();
    GzDecoder::new(&body[..])
        .take(MAX_BYTES)
        .read_to_end(&mut msgpack)?;
    Ok(rmp_serde::from_slice(&msgpack)?)
}
