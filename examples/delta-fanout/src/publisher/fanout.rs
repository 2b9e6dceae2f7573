//! Coalesces pending deltas, and propagates them to the subscribers.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use permitq::{MpmcQueue, Options, StatsLevel, Wake, WorkQueue};

use super::outbox::{Encoded, Outbox};
use super::source::{Source, compact};
use crate::wire::encode_delta;
use crate::{Delta, Error, Keys, Recorder, Report, Stat};

/// `audience` is locked before `source`, and by whoever removes deltas.
#[derive(Debug)]
pub(super) struct Fanout {
    audience: Mutex<Audience>,
    pub(super) source: Mutex<Source>,
    pending: MpmcQueue<Delta>,
    capacity: usize,
    recorder: Recorder,
}

#[derive(Debug)]
struct Audience {
    groups: Vec<Group>,
    last_sent: Instant,
}

/// Subscribers to the same keys, who get the same bytes.
#[derive(Debug)]
struct Group {
    keys: Keys,
    outboxes: Vec<Outbox>,
}

impl Fanout {
    pub(super) fn new(capacity: usize) -> Result<Self, Error> {
        // The budget refuses nothing. It is there so that the queue weighs what is pending.
        let options = Options::new()
            .byte_budget(usize::MAX, Delta::heap_bytes)
            .stats(StatsLevel::timed(1));
        let pending = MpmcQueue::with_options(capacity, options)
            .ok()
            // A queue of one would still be full after compaction.
            .filter(|_| capacity >= 2)
            .ok_or(Error::Config("max_pending_deltas must be from 2 to 2^24"))?;
        Ok(Self {
            audience: Mutex::new(Audience {
                groups: Vec::new(),
                last_sent: Instant::now(),
            }),
            source: Mutex::new(Source::new(pending.clone())),
            pending,
            capacity,
            recorder: Recorder::default(),
        })
    }

    /// Sends once per `interval`, and compacts in between, until closed.
    pub(super) fn run(&self, interval: Duration) {
        while self.pending.wait(1, Duration::MAX) == Wake::Ready && !self.pending.is_closed() {
            let left = interval.saturating_sub(self.audience.lock().last_sent.elapsed());
            if left.is_zero() {
                self.flush(None);
            } else if self.pending.wait(self.capacity, left) == Wake::Ready {
                let _audience = self.audience.lock();
                // A flush may have emptied the queue since.
                if self.pending.in_use() == self.capacity {
                    // The last place may be a tick's that is still building its delta.
                    drop(self.source.lock());
                    let work = || compact(&self.pending, self.capacity);
                    self.recorder.time(Stat::AggregateNanos, work);
                }
            }
        }
    }

    /// Sends what is pending to the subscribers, then a snapshot of the same cycle to `joiner`.
    pub(super) fn flush(&self, joiner: Option<(Keys, Outbox)>) {
        let Audience { groups, last_sent } = &mut *self.audience.lock();
        groups.retain_mut(|group| {
            group.outboxes.retain(Outbox::is_open);
            !group.outboxes.is_empty()
        });

        // No tick can fall between the last delta and the snapshot.
        let mut source = self.source.lock();
        let deltas = source.take_deltas(!groups.is_empty() || joiner.is_some());
        let joiner = joiner.map(|(keys, outbox)| {
            let snapshot = self
                .recorder
                .time(Stat::SnapshotNanos, || source.table.snapshot(&keys));
            let outboxes = vec![outbox];
            (snapshot, Group { keys, outboxes })
        });
        drop(source);

        if !groups.is_empty() && !deltas.is_empty() {
            let update = self
                .recorder
                .time(Stat::AggregateNanos, || Delta::coalesce(deltas));
            self.propagate(&update.expect("there were deltas"), groups);
        }
        if let Some((snapshot, mut new)) = joiner {
            self.propagate(&snapshot, std::slice::from_mut(&mut new));
            match groups.iter_mut().find(|group| group.keys == new.keys) {
                Some(group) => group.outboxes.append(&mut new.outboxes),
                None => groups.push(new),
            }
        }
        *last_sent = Instant::now();
        if self.pending.is_closed() {
            groups.clear();
        }
    }

    fn propagate(&self, message: &Delta, groups: &mut [Group]) {
        self.recorder.time(Stat::PropagateNanos, || {
            groups
                .iter_mut()
                .for_each(|group| self.write(message, group));
        });
    }

    fn write(&self, message: &Delta, group: &mut Group) {
        let bytes = self.recorder.time(Stat::WriteNanos, || {
            let encoded = Encoded::from(encode_delta(message, &group.keys));
            group.outboxes.retain(|outbox| outbox.send(&encoded));
            encoded.len()
        });
        for _ in &group.outboxes {
            self.recorder.record(Stat::WriteBytes, bytes as u64);
        }
    }

    /// Sends the last update and ends every stream. The source must have stopped ticking.
    pub(super) fn close(&self) {
        // Before closing, since keys that were refused still need a place.
        self.flush(None);
        self.pending.close();
        self.flush(None);
    }

    /// Ends the interval. Also returns how many ticks have ever found the queue full.
    pub(super) fn report(&self) -> (Report, u64) {
        let queue = self.pending.read_stats().unwrap_or_default();
        let report = self.recorder.report_with([
            (Stat::EnqueueNanos, queue.enqueue_nanos),
            (Stat::PendingDeltaCount, queue.pending_items),
            (Stat::PendingDeltaBytes, queue.pending_bytes),
        ]);
        (report, queue.counts.refused_full)
    }
}
