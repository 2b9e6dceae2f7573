//! The receiving side: a subscription, or one snapshot.

use std::collections::BTreeSet;
use std::io::{BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use permitq::{MpscQueue, Options, StatsLevel, Wake, WorkQueue};

use crate::stats::timed;
use crate::wire::{Frame, read_body};
use crate::{Delta, Error, Key, Keys, Recorder, Report, Stat, Table};

/// With this many messages waiting for a refresh, the receiver stops reading.
const INBOX_MESSAGES: usize = 16;

/// A copy of some rows that follows the source. A thread reads messages; `refresh` applies them.
#[derive(Debug)]
pub struct Subscription {
    table: Table,
    inbox: MpscQueue<Delta>,
    recorder: Arc<Recorder>,
    socket: TcpStream,
    reader: Option<JoinHandle<Result<(), Error>>>,
}

/// What a [`Subscription::refresh`] found.
#[derive(Debug, Eq, PartialEq)]
pub enum Refresh {
    /// Messages were applied, and named these keys.
    Changed(BTreeSet<Key>),
    /// No message came in time.
    Idle,
    /// The stream is over, and every message is applied.
    Ended,
}

impl Subscription {
    /// Subscribes to `keys`. The first message is their snapshot.
    pub fn open(publisher: SocketAddr, keys: Keys) -> Result<Self, Error> {
        let socket = request(publisher, &Frame::Subscribe(keys))?;
        let options = Options::new().stats(StatsLevel::timed(1));
        let inbox = MpscQueue::with_options(INBOX_MESSAGES, options).expect("a small capacity");
        let recorder = Arc::<Recorder>::default();
        let reader = thread::Builder::new().spawn({
            let (input, inbox, recorder) = (socket.try_clone()?, inbox.sender(), recorder.clone());
            move || {
                read_messages(input, &recorder, |delta| {
                    inbox.push(delta).map_err(|_| Error::Disconnected)
                })
            }
        })?;
        Ok(Self {
            table: Table::default(),
            inbox,
            recorder,
            socket,
            reader: Some(reader),
        })
    }

    /// Waits up to `timeout` for a message, then applies all that are queued.
    ///
    /// A failed connection is reported once, after the messages that came before the failure.
    pub fn refresh(&mut self, timeout: Duration) -> Result<Refresh, Error> {
        match self.inbox.wait(1, timeout) {
            Wake::Ready => Ok(self.recorder.time(Stat::RefreshNanos, || {
                let mut applied = Vec::new();
                self.inbox.process_batch(INBOX_MESSAGES, |delta| {
                    self.table.apply(&delta);
                    applied.push(delta);
                });
                let changes = applied.iter().flat_map(|delta| &delta.changes);
                Refresh::Changed(changes.map(|&(key, _)| key).collect())
            })),
            Wake::Finished => {
                if let Some(reader) = self.reader.take() {
                    reader.join().expect("the reader does not panic")?;
                }
                Ok(Refresh::Ended)
            }
            _ => Ok(Refresh::Idle),
        }
    }

    /// The rows as of the last refresh.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Whether `messages` are waiting for a refresh, or come to be within `timeout`.
    pub fn wait_for(&self, messages: usize, timeout: Duration) -> bool {
        self.inbox.wait(messages, timeout) == Wake::Ready && self.inbox.in_use() >= messages
    }

    /// This receiver's statistics since the last report.
    pub fn report(&self) -> Report {
        let inbox = self.inbox.read_stats().unwrap_or_default();
        self.recorder
            .report_with([(Stat::ProcessUpdateNanos, inbox.process_nanos)])
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // Wakes the reader. It fails only if the connection is already gone.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// Fetches `keys` once. The message is applied as it arrives, so there is no `RefreshNanos`.
pub fn fetch_snapshot(
    publisher: SocketAddr,
    keys: Keys,
    recorder: &Recorder,
) -> Result<Table, Error> {
    let mut table: Option<Table> = None;
    read_messages(
        request(publisher, &Frame::Snapshot(keys))?,
        recorder,
        |delta| {
            recorder.time(Stat::ProcessUpdateNanos, || {
                table.get_or_insert_default().apply(&delta)
            });
            Ok(())
        },
    )?;
    table.ok_or(Error::Disconnected)
}

fn request(publisher: SocketAddr, frame: &Frame) -> Result<TcpStream, Error> {
    let mut socket = TcpStream::connect(publisher)?;
    socket.write_all(&frame.encode())?;
    Ok(socket)
}

/// Joins frames into deltas until `End`, and checks that each starts where the last one ended.
fn read_messages(
    input: impl Read,
    recorder: &Recorder,
    mut deliver: impl FnMut(Delta) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut input = BufReader::new(input);
    let mut at = 0;
    let mut unfinished: Option<Delta> = None;
    loop {
        // The clock starts once the bytes are here: waiting for the publisher is not parsing.
        let body = read_body(&mut input)?;
        let (frame, nanos) = timed(|| Frame::parse(&body));
        let (mut part, last) = match frame? {
            Frame::Rows { part, last } => (part, last),
            Frame::End if unfinished.is_none() => return Ok(()),
            _ => return Err(Error::Malformed("expected rows")),
        };
        recorder.record(Stat::DeserializationNanos, nanos);
        if part.since != at {
            return Err(Error::OutOfStep {
                at,
                since: part.since,
            });
        }
        let delta = unfinished.get_or_insert(Delta {
            changes: Vec::new(),
            ..part
        });
        if part.through != delta.through {
            return Err(Error::Malformed(
                "the frames of one delta end at different cycles",
            ));
        }
        delta.changes.append(&mut part.changes);
        if let Some(delta) = unfinished.take_if(|_| last) {
            at = delta.through;
            deliver(delta)?;
        }
    }
}
