//! Gathers the inbox and the tables into batches, whenever the outbox has a place for one.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use permitq::{MpscQueue, Refused, Sender, Wake, WorkQueue};

use super::pairs::Pairs;
use super::payload::Batch;
use super::pending::Pending;
use super::{Config, INBOX_CAPACITY, Report};
use crate::SegmentError;
use crate::frame::Message;
use crate::segment::Layout;
use crate::time::unix_nanos;

pub(super) struct Collector {
    pairs: Pairs,
    pending: Pending,
    outbox: Sender<Batch>,
    report: Arc<Report>,
    bucket: Duration,
}

impl Collector {
    /// Takes over whatever a crashed sidecar left.
    pub(super) fn new(
        config: &Config,
        layout: Layout,
        outbox: Sender<Batch>,
        report: Arc<Report>,
    ) -> Self {
        let mut pending = Pending::new(config, layout.bucket);
        let pairs = Pairs::new(config, layout, Arc::clone(&report));
        for contents in pairs.recover_all() {
            pending.add_contents(contents);
        }
        Self {
            pairs,
            pending,
            outbox,
            report,
            bucket: config.bucket,
        }
    }

    pub(super) fn create_segment(&mut self) -> Result<(), SegmentError> {
        self.pairs.create_unnamed()
    }

    pub(super) fn run(mut self, mut inbox: MpscQueue<Message>) {
        let tick = (self.bucket / 4).clamp(Duration::from_millis(1), Duration::from_millis(250));
        // Ticks follow the monotonic clock, so a step of the wall clock cannot hold one up.
        let mut last_tick = Instant::now();
        loop {
            let until_tick = tick.saturating_sub(last_tick.elapsed());
            if matches!(inbox.wait(INBOX_CAPACITY / 4, until_tick), Wake::Finished) {
                break;
            }
            let read = inbox.process_batch(INBOX_CAPACITY, |message| self.add(message));
            self.report.stats().socket_messages += read as u64;
            if last_tick.elapsed() >= tick {
                last_tick = Instant::now();
                self.flush(unix_nanos(SystemTime::now()));
                self.report.announce_drops(self.bucket);
            }
        }
        self.finish();
    }

    fn add(&mut self, message: Message) {
        if let Message::ForService(service, _) = &message
            && let Some(left) = self.pairs.create_for(service)
        {
            self.pending.add_contents(left);
        }
        self.pending.add_message(message, self.pairs.len());
    }

    pub(super) fn flush(&mut self, now: Option<u64>) {
        let Self { pairs, pending, .. } = self;
        pairs.check(now);
        if pairs.has_due(now) || pending.has_due(now) {
            // The drain is destructive, so it runs only with a place in hand. While the agent is
            // stalled the closure is not called, and the offsets stay in shared memory.
            let put = self.outbox.try_put_if(|| {
                pairs.drain_due(now, |contents| pending.add_contents(contents));
                pending.take_due(now)
            });
            if matches!(put, Err(Refused::Full)) {
                self.report.stats().deferred_drains += 1;
            }
        }
        self.publish_drops();
    }

    /// Sends every bucket, ended or not.
    fn finish(mut self) {
        let (pairs, pending) = (&mut self.pairs, &mut self.pending);
        // This waits no longer than delivery does: once that gives up, it empties the outbox.
        let put = self.outbox.put(|| {
            pairs.check(None);
            (pairs.drain_all()).for_each(|contents| pending.add_contents(contents));
            pending.take_due(None).unwrap_or_default()
        });
        debug_assert!(put.is_ok(), "only the collector closes the outbox");
        self.publish_drops();
    }

    fn publish_drops(&mut self) {
        let drops = mem::take(&mut self.pending.drops);
        self.report.stats().drops.merge(&drops);
    }
}

#[cfg(test)]
mod tests;
