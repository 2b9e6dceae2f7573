//! What has left the socket or the tables and is waiting for its bucket to be sent. It stays
//! bounded however long that takes, and never forgets the highest offset of a backlog it holds.

use std::collections::{BTreeMap, BTreeSet};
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
    pub(super) own: [Arc<str>; 3],
    bucket: u64,
    backlog_limit: Limit,
    checkpoint_limit: Limit,
    /// Drops since the caller last took them.
    pub(super) drops: DropCounts,
}

/// Bounds the keys from the socket, so that a service that the agent fails cannot take others' room.
struct Limit {
    each_pair: usize,
    ceiling: usize,
    held: BTreeMap<Service, usize>,
}

impl Limit {
    fn new(each_pair: usize, config: &Config) -> Self {
        Self {
            each_pair,
            ceiling: each_pair.saturating_mul(config.max_services.saturating_add(2)),
            held: BTreeMap::new(),
        }
    }

    fn admits(&self, service: &Service, total: usize, pairs: usize) -> bool {
        total < self.each_pair.saturating_mul(pairs)
            || total < self.ceiling && *self.held.get(service).unwrap_or(&0) < self.each_pair
    }

    fn add(&mut self, service: &Service) {
        *self.held.entry(service.clone()).or_default() += 1;
    }

    fn recount<'a>(&mut self, services: impl Iterator<Item = &'a Service>) {
        self.held.clear();
        services.for_each(|service| self.add(service));
    }
}

impl Pending {
    pub(super) fn new(config: &Config, bucket: u64) -> Self {
        Self {
            backlogs: BTreeMap::new(),
            checkpoints: BTreeMap::new(),
            own: [&config.service, &config.env, &config.version].map(|part| part.as_str().into()),
            bucket,
            // In an outage the table's own backlogs come by the socket too.
            backlog_limit: Limit::new(
                config.max_pending_backlogs.max(config.tables.backlogs),
                config,
            ),
            checkpoint_limit: Limit::new(config.max_pending_checkpoints, config),
            drops: DropCounts::default(),
        }
    }

    pub(super) fn add_message(&mut self, message: Message, pairs: usize) {
        self.add_for(&Service::default(), message, pairs);
    }

    fn add_for(&mut self, service: &Service, message: Message, pairs: usize) {
        match message {
            Message::Offset { time, offset, key } => {
                let key = (service.or(&self.own), key);
                let room = self
                    .backlog_limit
                    .admits(&key.0, self.backlogs.len(), pairs);
                if room || self.backlogs.contains_key(&key) {
                    self.raise(Interval::around(time, self.bucket), key, offset);
                } else {
                    self.drops.add(DropReason::Overflow, 1);
                }
            }
            Message::Checkpoint { time, bins, key } => {
                let key = (
                    Interval::around(time, self.bucket),
                    service.or(&self.own),
                    key,
                );
                let room = self
                    .checkpoint_limit
                    .admits(&key.1, self.checkpoints.len(), pairs);
                if room || self.checkpoints.contains_key(&key) {
                    self.count(key, bins.into_iter().map(|bin| (bin, 1)));
                } else {
                    self.drops.add(DropReason::Overflow, 1);
                }
            }
            Message::Drops { reason, count } => self.drops.add(reason, count),
            Message::ForService(service, message) => self.add_for(&service, *message, pairs),
        }
    }

    /// Never refuses: a segment is bounded itself, and is drained only when a batch can follow.
    pub(super) fn add_contents(&mut self, contents: Contents) {
        let service = (contents.service).or(contents.own.as_ref().unwrap_or(&self.own));
        for (interval, key, offset) in contents.backlogs {
            self.raise(interval, (service.clone(), key), offset);
        }
        for (interval, key, bins) in contents.checkpoints {
            self.count((interval, service.clone(), key), bins);
        }
        self.drops.merge(&contents.drops);
    }

    fn raise(&mut self, interval: Interval, key: (Service, BacklogKey), offset: i64) {
        let history = self.backlogs.entry(key).or_insert_with_key(|(service, _)| {
            self.backlog_limit.add(service);
            Vec::new()
        });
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

    fn count(
        &mut self,
        key: (Interval, Service, CheckpointKey),
        bins: impl IntoIterator<Item = (Bin, u64)>,
    ) {
        let sketches = self
            .checkpoints
            .entry(key)
            .or_insert_with_key(|(_, service, _)| {
                self.checkpoint_limit.add(service);
                Sketches::default()
            });
        for (bin, count) in bins {
            bin.add_to(sketches, count);
        }
    }

    /// The services that have a bucket to send.
    pub(super) fn due(&self, now: Option<u64>) -> BTreeSet<Service> {
        let backlogs = self.backlogs.iter().flat_map(|((service, _), history)| {
            history.iter().map(move |(interval, _)| (interval, service))
        });
        let checkpoints = self
            .checkpoints
            .keys()
            .map(|(interval, service, _)| (interval, service));
        let mut due = BTreeSet::new();
        for (interval, service) in backlogs.chain(checkpoints) {
            if interval.is_due(now) && !due.contains(service) {
                due.insert(service.clone());
            }
        }
        due
    }

    /// Everything that is waiting, for the spool.
    pub(super) fn copy(&self) -> Batch {
        let mut batch = Batch::default();
        for ((service, key), history) in &self.backlogs {
            let payload = batch.entry(service.clone()).or_default();
            for &(interval, offset) in history {
                payload.add_backlog(interval, key.clone(), offset);
            }
        }
        for ((interval, service, key), sketches) in &self.checkpoints {
            let payload = batch.entry(service.clone()).or_default();
            payload.add_checkpoint(*interval, key.clone(), sketches.clone());
        }
        batch
    }

    /// Removes the wanted services' buckets that are due, both kinds merged by start and duration.
    pub(super) fn take_due(
        &mut self,
        now: Option<u64>,
        wanted: impl Fn(&Service) -> bool,
    ) -> Batch {
        let mut batch = Batch::default();
        self.backlogs.retain(|(service, key), history| {
            if !wanted(service) {
                return true;
            }
            for (interval, offset) in history.extract_if(.., |(interval, _)| interval.is_due(now)) {
                let payload = batch.entry(service.clone()).or_default();
                payload.add_backlog(interval, key.clone(), offset);
            }
            !history.is_empty()
        });
        let due = self
            .checkpoints
            .extract_if(.., |(interval, service, _), _| {
                interval.is_due(now) && wanted(service)
            });
        for ((interval, service, key), sketches) in due {
            batch
                .entry(service)
                .or_default()
                .add_checkpoint(interval, key, sketches);
        }
        self.backlog_limit
            .recount(self.backlogs.keys().map(|key| &key.0));
        self.checkpoint_limit
            .recount(self.checkpoints.keys().map(|key| &key.1));
        batch
    }
}
