//! Gathers the inbox and the tables into a parcel for each service whose queue has a place.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use permitq::{MpscQueue, Wake, WorkQueue};

use super::delivery::{Lane, Outbox};
use super::pairs::Pairs;
use super::parcel::Parcel;
use super::payload::Batch;
use super::pending::Pending;
use super::spool::{Source, Spool};
use super::{Config, INBOX_CAPACITY, Report};
use crate::frame::Message;
use crate::segment::Layout;
use crate::service::Service;
use crate::time::unix_nanos;
use crate::{DropCounts, SegmentError};

pub(super) struct Collector {
    pairs: Pairs,
    pending: Pending,
    outbox: Outbox,
    /// The parcels that were unsettled at the last save.
    parcels: Vec<Arc<Parcel>>,
    spool: Arc<Spool>,
    messages: u64,
    /// The messages and the unannounced drops at the last save.
    saved: (u64, DropCounts),
    /// With much waiting, saving at every tick would leave no time for the inbox.
    next_save: Instant,
    report: Arc<Report>,
    bucket: Duration,
}

impl Collector {
    /// Takes over whatever the last sidecar left.
    pub(super) fn new(
        config: &Config,
        mut layout: Layout,
        outbox: Outbox,
        (spool, parcels): (Arc<Spool>, Vec<Arc<Parcel>>),
        report: Arc<Report>,
    ) -> Self {
        let mut pending = Pending::new(config, layout.bucket);
        layout.own = Some(pending.own.clone());
        let pairs = Pairs::new(config, layout, Arc::clone(&report));
        for contents in pairs.recover_all() {
            pending.add_contents(contents);
        }
        let mut collector = Self {
            pairs,
            pending,
            outbox,
            parcels,
            spool,
            messages: 0,
            saved: Default::default(),
            next_save: Instant::now(),
            report,
            bucket: config.bucket,
        };
        collector.save();
        for parcel in &collector.parcels {
            collector.put(parcel, Lane::Unbounded);
        }
        collector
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
                if self.has_changed() && Instant::now() >= self.next_save {
                    self.save();
                }
            }
        }
        self.finish();
    }

    fn add(&mut self, message: Message) {
        self.messages += 1;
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
        let own = pending.own.clone();
        let mut due = pending.due(now);
        due.extend(pairs.due(now).map(|service| service.or(&own)));
        // The drain is destructive, so it runs only with a place in hand. While the agent fails a
        // service there is none, and its offsets stay in shared memory.
        let mut places = BTreeMap::new();
        for service in due {
            let queue = (self.outbox)(&service, Lane::Bounded);
            match queue.and_then(|queue| queue.try_reserve_owned().ok()) {
                Some(place) => drop(places.insert(service, place)),
                None => self.report.stats().deferred_drains += 1,
            }
        }
        if !places.is_empty() {
            self.spool.note_taken(Source::Tables);
            let has_place = |service: &_| places.contains_key(service);
            let wanted = |service: &Service| has_place(&service.or(&own));
            pairs.drain_due(now, wanted, |contents| pending.add_contents(contents));
            let batch = pending.take_due(now, has_place);
            for parcel in self.pack(batch) {
                let place = places.remove(&parcel.service);
                place.expect("only these were taken").fill(parcel);
            }
        }
        self.publish_drops();
    }

    /// Sends every bucket, ended or not.
    fn finish(mut self) {
        let Self {
            pairs,
            pending,
            spool,
            ..
        } = &mut self;
        spool.note_taken(Source::Tables);
        pairs.check(None);
        (pairs.drain_all()).for_each(|contents| pending.add_contents(contents));
        let batch = pending.take_due(None, |_| true);
        for parcel in self.pack(batch) {
            // One that neither takes stays in the spool.
            let _ = self.put(&parcel, Lane::Bounded) || self.put(&parcel, Lane::Unbounded);
        }
    }

    fn put(&self, parcel: &Arc<Parcel>, lane: Lane) -> bool {
        let queue = (self.outbox)(&parcel.service, lane);
        queue.is_some_and(|queue| queue.try_put(|| Arc::clone(parcel)).is_ok())
    }

    /// Saves the parcels before any can be sent, so that a successor knows which it may repeat.
    fn pack(&mut self, batch: Batch) -> Vec<Arc<Parcel>> {
        let pack = |(service, payload)| Parcel::new(service, payload, 0);
        let parcels = Vec::from_iter(batch.into_iter().map(pack));
        self.parcels.extend_from_slice(&parcels);
        self.save();
        parcels
    }

    fn has_changed(&self) -> bool {
        self.saved != (self.messages, self.report.unannounced())
            || self.parcels.iter().any(|parcel| parcel.is_settled())
            || !self.spool.is_current()
    }

    fn save(&mut self) {
        let started = Instant::now();
        self.publish_drops();
        self.parcels.retain(|parcel| !parcel.is_settled());
        self.saved = (self.messages, self.report.unannounced());
        (self.spool).save(self.messages, &self.parcels, self.pending.copy());
        self.next_save = started + 4 * started.elapsed();
    }

    fn publish_drops(&mut self) {
        let drops = mem::take(&mut self.pending.drops);
        self.report.stats().drops.merge(&drops);
    }
}

#[cfg(test)]
mod tests;
