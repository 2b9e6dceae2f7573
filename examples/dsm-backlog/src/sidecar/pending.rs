//! What has left the socket or the tables and is waiting for its bucket to be sent. It stays
//! bounded however long that takes, and never forgets the highest offset of a backlog it holds.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::payload::Batch;
use crate::backlog::BacklogKey;
use crate::checkpoint::{Bin, CheckpointKey, Sketches};
use crate::frame::Message;
use crate::segment::Contents;
use crate::service::Service;
use crate::time::Interval;
use crate::{Config, DropCounts, DropReason};

/// How many buckets of one backlog are kept.
const HISTORY: usize = 6;

pub(super) struct Pending {
    /// Each history is in order of time, and not empty.
    backlogs: BTreeMap<(Service, BacklogKey), Vec<(Interval, i64)>>,
    checkpoints: BTreeMap<(Interval, Service, CheckpointKey), Sketches>,
    /// The sidecar's own service, environment and version. They are filled in on the way in, so
    /// that a worker that spells them out shares its payloads with one that does not.
    own: [Arc<str>; 3],
    bucket: u64,
    /// Both limits are for each pair of tables.
    max_backlogs: usize,
    max_checkpoints: usize,
    /// Drops since the caller last took them.
    pub(super) drops: DropCounts,
}

impl Pending {
    pub(super) fn new(config: &Config, bucket: u64) -> Self {
        Self {
            backlogs: BTreeMap::new(),
            checkpoints: BTreeMap::new(),
            own: [&config.service, &config.env, &config.version].map(|part| part.as_str().into()),
            bucket,
            // In an outage the table's own backlogs come by the socket too.
            max_backlogs: config.max_pending_backlogs.max(config.tables.backlogs),
            max_checkpoints: config.max_pending_checkpoints,
            drops: DropCounts::default(),
        }
    }

    pub(super) fn add_message(&mut self, message: Message, pairs: usize) {
        self.add_for(&Service::default(), message, pairs);
    }

    fn add_for(&mut self, service: &Service, message: Message, pairs: usize) {
        match message {
            Message::Offset { time, offset, key } => {
                let full = self.backlogs.len() >= self.max_backlogs.saturating_mul(pairs);
                let key = (service.or(&self.own), key);
                if !full || self.backlogs.contains_key(&key) {
                    self.raise(Interval::around(time, self.bucket), key, offset);
                } else {
                    self.drops.add(DropReason::Overflow, 1);
                }
            }
            Message::Checkpoint { time, bins, key } => {
                let full = self.checkpoints.len() >= self.max_checkpoints.saturating_mul(pairs);
                let interval = Interval::around(time, self.bucket);
                match self
                    .checkpoints
                    .entry((interval, service.or(&self.own), key))
                {
                    Entry::Vacant(_) if full => self.drops.add(DropReason::Overflow, 1),
                    entry => count(entry.or_default(), bins.into_iter().map(|bin| (bin, 1))),
                }
            }
            Message::Drops { reason, count } => self.drops.add(reason, count),
            Message::ForService(service, message) => self.add_for(&service, *message, pairs),
        }
    }

    /// Never refuses: a segment is bounded itself, and is drained only when a batch can follow.
    pub(super) fn add_contents(&mut self, contents: Contents) {
        let service = contents.service.or(&self.own);
        for (interval, key, offset) in contents.backlogs {
            self.raise(interval, (service.clone(), key), offset);
        }
        for (interval, key, bins) in contents.checkpoints {
            let sketches = self.checkpoints.entry((interval, service.clone(), key));
            count(sketches.or_default(), bins);
        }
        self.drops.merge(&contents.drops);
    }

    fn raise(&mut self, interval: Interval, key: (Service, BacklogKey), offset: i64) {
        let history = self.backlogs.entry(key).or_default();
        match history.binary_search_by_key(&interval, |&(interval, _)| interval) {
            Ok(found) => history[found].1 = history[found].1.max(offset),
            Err(place) => history.insert(place, (interval, offset)),
        }
        if history.len() > HISTORY {
            // The oldest goes, unless it alone holds the highest offset, as after a rewind.
            let oldest_is_highest = history[1..].iter().all(|later| later.1 < history[0].1);
            history.remove(usize::from(oldest_is_highest));
            self.drops.add(DropReason::Superseded, 1);
        }
    }

    pub(super) fn has_due(&self, now: Option<u64>) -> bool {
        let backlogs = self
            .backlogs
            .values()
            .flatten()
            .map(|(interval, _)| interval);
        let checkpoints = self.checkpoints.keys().map(|(interval, ..)| interval);
        backlogs
            .chain(checkpoints)
            .any(|interval| interval.is_due(now))
    }

    /// Removes the buckets that are due, both kinds merged by start and duration.
    pub(super) fn take_due(&mut self, now: Option<u64>) -> Option<Batch> {
        let mut batch = Batch::default();
        self.backlogs.retain(|(service, key), history| {
            for (interval, offset) in history.extract_if(.., |(interval, _)| interval.is_due(now)) {
                let payload = batch.entry(service.clone()).or_default();
                payload.add_backlog(interval, key.clone(), offset);
            }
            !history.is_empty()
        });
        let due = self
            .checkpoints
            .extract_if(.., |(interval, ..), _| interval.is_due(now));
        for ((interval, service, key), sketches) in due {
            batch
                .entry(service)
                .or_default()
                .add_checkpoint(interval, key, sketches);
        }
        (!batch.is_empty()).then_some(batch)
    }
}

fn count(sketches: &mut Sketches, bins: impl IntoIterator<Item = (Bin, u64)>) {
    for (bin, count) in bins {
        bin.add_to(sketches, count);
    }
}
