//! One-off snapshot requests, which queue up for one worker.

use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use permitq::{MpmcQueue, Options, StatsLevel, WorkQueue};

use super::MAX_CONNECTIONS;
use super::outbox::Outbox;
use super::source::Source;
use crate::Keys;
use crate::stats::{nanos_since, timed};
use crate::wire::encode_delta;

const MAX_ROWS_PER_REPORT: usize = 4096;

/// The life of one snapshot request.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct SnapshotRow {
    /// When it was received.
    pub request_time: SystemTime,
    /// From then until the worker was free and had the table.
    pub queue_nanos: u64,
    /// Copying the rows.
    pub snapshot_nanos: u64,
    /// Encoding them and handing them to the connection.
    pub write_nanos: u64,
    /// The size of every frame of that write.
    pub write_bytes: u64,
}

#[derive(Debug)]
struct Request {
    keys: Keys,
    outbox: Outbox,
    time: SystemTime,
    received: Instant,
}

#[derive(Debug)]
pub(super) struct Snapshots {
    requests: MpmcQueue<Request>,
    log: MpmcQueue<SnapshotRow>,
}

impl Snapshots {
    pub(super) fn new() -> Self {
        let counted = Options::new().stats(StatsLevel::counts());
        Self {
            // A connection makes one request, so this never fills.
            requests: MpmcQueue::new(MAX_CONNECTIONS),
            log: MpmcQueue::with_options(MAX_ROWS_PER_REPORT, counted).expect("a small capacity"),
        }
    }

    /// Returns whether the request was queued, which after `close` it is not.
    pub(super) fn request(&self, keys: Keys, outbox: Outbox) -> bool {
        let (time, received) = (SystemTime::now(), Instant::now());
        self.requests
            .try_push(Request {
                keys,
                outbox,
                time,
                received,
            })
            .is_ok()
    }

    /// Serves requests in order, until closed and none is left.
    pub(super) fn run(&self, source: &Mutex<Source>) {
        for request in self.requests.clone().iter() {
            let source = source.lock();
            let queue_nanos = nanos_since(request.received);
            let (snapshot, snapshot_nanos) = timed(|| source.table.snapshot(&request.keys));
            drop(source);
            let (write_bytes, write_nanos) = timed(|| {
                let encoded = encode_delta(&snapshot, &request.keys).into();
                request.outbox.send(&encoded);
                encoded.len() as u64
            });
            // The log counts the rows that it refuses.
            let _ = self.log.try_push(SnapshotRow {
                request_time: request.time,
                queue_nanos,
                snapshot_nanos,
                write_nanos,
                write_bytes,
            });
        }
    }

    pub(super) fn close(&self) {
        self.requests.close();
    }

    /// The rows since the last report, and how many have ever found the log full.
    pub(super) fn report(&self) -> (Vec<SnapshotRow>, u64) {
        let mut rows = Vec::new();
        self.log.clone().drain_into(&mut rows, MAX_ROWS_PER_REPORT);
        (
            rows,
            self.log
                .read_stats()
                .unwrap_or_default()
                .counts
                .refused_full,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::super::outbox::tests::connected;
    use super::*;
    use crate::ALL_KEYS;

    #[test]
    fn queue_nanos_covers_the_wait_for_the_worker_and_for_earlier_requests() {
        let mut source = Source::new(MpmcQueue::new(2));
        source.tick(&Vec::from_iter((0..5000).map(|key| (key, Some(1)))));
        let snapshots = Snapshots::new();
        let (outboxes, _pumps): (Vec<_>, Vec<_>) = (0..3).map(|_| connected(1)).unzip();
        for outbox in outboxes {
            assert!(snapshots.request(ALL_KEYS, outbox));
        }
        snapshots.close();
        let ((), mut waited) = timed(|| std::thread::sleep(std::time::Duration::from_millis(5)));
        snapshots.run(&Mutex::new(source));

        let (rows, _) = snapshots.report();
        assert_eq!(rows.len(), 3);
        for row in rows {
            assert!(row.queue_nanos >= waited, "{row:?} waited {waited}");
            waited += row.snapshot_nanos + row.write_nanos;
        }
    }
}
