//! `relay FOLDER URL` posts the lines of its standard input to `URL`, through a spool in `FOLDER`.
//!
//! It prints each line's number once that line is on disk. From then on the line survives a crash, and the next run
//! sends it. A request's body is a batch of lines, each ending in LF.
//!
//! Lines are bytes, and end at LF, CRLF or the end of the input. Blank ones and invalid UTF-8 are sent as they are.
//! A leading UTF-8 byte-order mark is dropped. A UTF-16 one is an error, as is a line above 1 MiB.

use std::error::Error;
use std::io::{self, BufRead, Read, Write};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{env, fmt, thread};

use permitq::{BatchWorker, Delivery, ExportFailure, MpscQueue, Receipt, Refused, Tracked};
use permitq_spool::Spool;
use ureq::http::Uri;

const SPOOL_BYTES: u64 = 1 << 30;
const LINE_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    match relay().inspect_err(|error| warn(error)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn relay() -> Outcome {
    let arguments = Vec::from_iter(env::args_os().skip(1));
    let [folder, url] = match &arguments[..] {
        [folder, url] if !folder.to_string_lossy().contains("://") => [folder, url],
        _ => return Err("usage: relay FOLDER URL".into()),
    };
    let url = parse_url(url.as_encoded_bytes())?;
    let client = ureq::Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .max_redirects(0) // A redirected POST would lose its body.
        .proxy(None)
        .build()
        .new_agent();

    let worker = BatchWorker::builder(MpscQueue::new(2048))
        .receipts()
        // These blame what was sent. Every other error is retried.
        .split_if(|error| matches!(error, ureq::Error::StatusCode(400 | 413 | 422)))
        .on_retry(|why| warn(why))
        .on_failure(|lines, why: ExportFailure<_>| {
            warn(format_args!("{} not sent: {why}", lines.len()))
        })
        .spawn(move |lines| post(&client, &url, lines))?;
    let spool = Spool::open(folder, SPOOL_BYTES, worker.producer())?;

    // Reading runs ahead of the acknowledgements, so that many lines share a sync.
    let (sender, receipts) = mpsc::sync_channel(8192);
    let outcome = thread::scope(|scope| {
        let acknowledger = scope.spawn(|| acknowledge(receipts, &spool));
        let read = read_lines(&spool, sender);
        acknowledger.join().expect("it does not panic").and(read)
    });
    while outcome.is_ok() && spool.report().records > 0 {
        thread::sleep(Duration::from_millis(50));
    }

    // The worker stops first, so that the spool's drop deletes all that was sent.
    let stopped = worker.shutdown(TIMEOUT);
    drop(spool);
    outcome?;
    stopped?;
    Ok(())
}

/// No message repeats the URL, which may hold a password.
fn parse_url(text: &[u8]) -> Outcome<Uri> {
    let url = Uri::try_from(text).map_err(|error| format!("the URL is not valid: {error}"))?;
    let (Some("http"), Some(authority)) = (url.scheme_str(), url.authority()) else {
        return Err("the URL must begin with http://, as this build has no TLS".into());
    };
    let has_port = !authority.as_str().ends_with(authority.host());
    if authority.host().is_empty() || has_port && matches!(url.port_u16(), None | Some(0)) {
        return Err("the URL needs a host, and any port must be from 1 to 65535".into());
    }
    Ok(url)
}

fn post(client: &ureq::Agent, url: &Uri, lines: &[Tracked<Vec<u8>>]) -> Result<(), ureq::Error> {
    let mut body = Vec::new();
    for line in lines {
        body.extend_from_slice(line);
        body.push(b'\n');
    }
    // ureq takes a redirect for a success.
    match client
        .post(url)
        .content_type("text/plain")
        .send(body)?
        .status()
    {
        status if status.is_success() => Ok(()),
        status => Err(ureq::Error::StatusCode(status.as_u16())),
    }
}

fn read_lines(spool: &Spool, receipts: SyncSender<Receipt>) -> Outcome {
    let mut input = io::stdin().lock();
    for number in 1_u64.. {
        let mut buffer = Vec::new();
        // The margin is for a byte-order mark and a CRLF.
        let mut bounded = input.by_ref().take(LINE_BYTES as u64 + 8);
        let read = bounded.read_until(b'\n', &mut buffer);
        read.map_err(|error| format!("cannot read line {number}: {error}"))?;
        let line = match (number, &buffer[..]) {
            (1, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) => {
                return Err("the input is UTF-16: convert it to UTF-8".into());
            }
            (1, [0xEF, 0xBB, 0xBF, line @ ..]) | (_, line) => line,
        };
        let line = match line {
            [] => break,
            [line @ .., b'\r', b'\n'] | [line @ .., b'\n'] | line => line,
        };
        if line.len() > LINE_BYTES {
            return Err(format!("line {number} is longer than {LINE_BYTES} bytes").into());
        }
        let receipt = loop {
            match spool.put_timeout(TIMEOUT, || line.to_vec()) {
                Err(Refused::Full) => warn_of_wait(spool),
                result => break result?,
            }
        };
        receipts.send(receipt)?;
    }
    Ok(())
}

fn acknowledge(receipts: Receiver<Receipt>, spool: &Spool) -> Outcome {
    for (number, receipt) in (1_u64..).zip(receipts) {
        loop {
            match receipt.wait(TIMEOUT) {
                Some(Delivery::Exported) => break,
                Some(verdict) => {
                    return Err(format!("line {number} is not saved: {verdict:?}").into());
                }
                None => warn_of_wait(spool),
            }
        }
        writeln!(io::stdout(), "{number}")
            .map_err(|error| format!("cannot acknowledge: {error}"))?;
    }
    Ok(())
}

fn warn_of_wait(spool: &Spool) {
    match spool.report().failure {
        Some(failure) => warn(failure),
        None => warn("waiting for the spool, which is full or slow"),
    }
}

/// Unlike `eprintln!`, this does not panic if nobody is reading.
fn warn(message: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "relay: {message}");
}
