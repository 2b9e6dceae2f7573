//! What the sidecar tells its owner.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::mem::{self, Discriminant};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::parcel::{MAX_SENDS, Parcel};
use crate::service::Service;
use crate::{AgentError, DropCounts, DropReason, FrameError, SegmentError};

/// With these, a problem whose text never stops changing cannot fill a log.
const MAX_CHANGES: u32 = 10;
const CHANGES_PERIOD: Duration = Duration::from_secs(60);
/// The longest that a drop goes unannounced once it is counted.
const MAX_DROPS_PERIOD: Duration = Duration::from_secs(10);

/// A sidecar's counts since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Payloads that the agent accepted.
    pub payloads: u64,
    /// Backlogs in those payloads, counted once for each bucket.
    pub backlogs: u64,
    /// Checkpoints in those payloads, counted as they were recorded.
    pub checkpoints: u64,
    /// Checkpoints that Datadog may have counted twice: they were sent again after no answer, a
    /// 502, a 504 or a crash.
    pub maybe_twice: u64,
    /// Checkpoints that may have arrived, though the agent accepted no request with them.
    pub unconfirmed: u64,
    /// Backlogs and checkpoints that a stop left in the spool, for the next sidecar of this name.
    pub saved: u64,
    /// Valid messages from the socket.
    pub socket_messages: u64,
    /// Times that a drain was due, and put off because its service's queue to the agent was full.
    pub deferred_drains: u64,
    /// Of the socket's messages, those whose service could have no tables, because
    /// [`max_services`](crate::Config::max_services) others had. They are sent like any other.
    pub over_service_cap: u64,
    /// What the sidecar and its workers dropped.
    pub drops: DropCounts,
}

/// Something that the sidecar survived and an operator should know.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// A datagram was dropped.
    #[error("bad socket frame: {0}")]
    Frame(FrameError),
    /// The socket could not be read.
    #[error("cannot read the socket: {0}")]
    Socket(std::io::Error),
    /// A segment was damaged or unreadable, and gives way to a new one.
    #[error("replacing the tables: {0}")]
    BadSegment(SegmentError),
    /// This many values in a segment failed their checks.
    #[error("the segment is corrupt: {0} values did not resolve")]
    Unresolved(u64),
    /// There are no tables for now, and workers use the socket.
    #[error("cannot create the tables: {0}")]
    NoSegment(SegmentError),
    /// A request failed.
    #[error(transparent)]
    Agent(AgentError),
    /// Follows [`Agent`](Self::Agent) if the answer had a body: up to 256 bytes of it.
    #[error("the agent said {0:?}")]
    AgentSaid(String),
    /// A payload was accepted after this many requests had failed.
    #[error("the agent is accepting payloads again (failed requests: {0})")]
    Recovered(u64),
    /// What has been dropped since the last such report.
    #[error("dropped: {}", .0.above_zero())]
    Dropped(DropCounts),
    /// A service has to stay on the socket, because this many have tables.
    #[error("the limit on services with tables ({0}) is reached: the others use the socket")]
    ServiceCap(usize),
    /// What is waiting to be sent could not be saved. It is still sent, but a crash would lose it.
    #[error("cannot save what is waiting to be sent: {0}")]
    NoSpool(std::io::Error),
    /// What the last sidecar saved could not be read. The message says where the file is kept.
    #[error("cannot read what the last sidecar saved: {0}")]
    BadSpool(std::io::Error),
    /// The last sidecar drained its tables after its last save.
    #[error(
        "the last sidecar's spool is out of date: some of it may be sent twice, and what it lost is unknown"
    )]
    StaleSpool,
    /// This many checkpoints are given up, and counted in [`Stats::unconfirmed`].
    #[error("{0} checkpoints may or may not have arrived, and are not sent again")]
    Unconfirmed(u64),
    /// The socket or the lock file was removed, and is back.
    #[error("{} was removed, and has been created again", .0.display())]
    Restored(std::path::PathBuf),
    /// The socket or the lock file was removed, and the sidecar is still trying to create it.
    #[error("the socket or the lock file was removed: {0}")]
    NotRestored(crate::StartError),
}

/// The problems of one kind, thinned out so that a long outage or a flood cannot fill a log.
#[derive(Default)]
struct Series {
    count: u64,
    last_told: String,
    /// When the present period began, and how many changes of text it has let through.
    changes: Option<(Instant, u32)>,
}

impl Series {
    /// Whether to pass on the next problem, which reads as `text`.
    fn admit(&mut self, text: String) -> bool {
        self.count += 1;
        (self.changes).take_if(|(since, _)| since.elapsed() >= CHANGES_PERIOD);
        let (_, changes) = self.changes.get_or_insert_with(|| (Instant::now(), 0));
        if text != self.last_told && *changes < MAX_CHANGES {
            *changes += 1;
        } else if !self.count.is_power_of_two() {
            return false;
        }
        self.last_told = text;
        true
    }
}

pub(super) struct Report {
    stats: Mutex<Stats>,
    series: Mutex<HashMap<Discriminant<Problem>, Series>>,
    /// The failures since all was last well, and the services that are being retried.
    outage: Mutex<(Series, HashSet<Service>)>,
    /// The drops that have been announced, and when the last were.
    announced: Mutex<(DropCounts, Option<Instant>)>,
    on_problem: Box<dyn Fn(&Problem) + Send + Sync>,
}

impl Report {
    pub(super) fn new(on_problem: impl Fn(&Problem) + Send + Sync + 'static) -> Self {
        Self {
            stats: Mutex::default(),
            series: Mutex::default(),
            outage: Mutex::default(),
            announced: Mutex::default(),
            on_problem: Box::new(on_problem),
        }
    }

    pub(super) fn stats(&self) -> MutexGuard<'_, Stats> {
        lock(&self.stats)
    }

    pub(super) fn dropped(&self, reason: DropReason, count: u64) {
        self.stats().drops.add(reason, count);
    }

    pub(super) fn problem(&self, problem: Problem) {
        let (kind, text) = (mem::discriminant(&problem), problem.to_string());
        if lock(&self.series).entry(kind).or_default().admit(text) {
            self.tell(&problem);
        }
    }

    /// The next problem of this kind is news again.
    pub(super) fn is_over(&self, kind: Discriminant<Problem>) {
        lock(&self.series).remove(&kind);
    }

    pub(super) fn agent_failed(&self, parcel: &Parcel, error: AgentError, words: String) {
        let mut outage = lock(&self.outage);
        outage.1.insert(parcel.service.clone());
        if outage.0.admit(format!("{error} {words}")) {
            self.tell(&Problem::Agent(error));
            if !words.is_empty() {
                self.tell(&Problem::AgentSaid(words));
            }
        }
    }

    pub(super) fn agent_accepted(&self, parcel: &Parcel) {
        let (series, failing) = &mut *lock(&self.outage);
        failing.remove(&parcel.service);
        if failing.is_empty() && series.count > 0 {
            self.tell(&Problem::Recovered(mem::take(series).count));
        }
        self.settle(parcel, |stats| {
            stats.payloads += 1;
            stats.backlogs += parcel.payload.backlogs;
            stats.checkpoints += parcel.payload.checkpoints;
            count_repeats(stats, parcel);
        });
    }

    /// The agent has accepted its offsets, and its sketches may not be sent again.
    pub(super) fn unconfirmed(&self, parcel: &Parcel) {
        self.abandon(parcel, |stats| {
            stats.payloads += 1;
            stats.backlogs += parcel.payload.backlogs;
            count_unconfirmed(stats, parcel);
        });
    }

    pub(super) fn gave_up(&self, parcel: &Parcel, reason: DropReason) {
        self.abandon(parcel, |stats| count_drops(stats, parcel, reason));
    }

    fn abandon(&self, parcel: &Parcel, count: impl FnOnce(&mut Stats)) {
        lock(&self.outage).1.remove(&parcel.service);
        let checkpoints = parcel.payload.checkpoints;
        if self.settle(parcel, count) && parcel.sends() > 0 && checkpoints > 0 {
            self.problem(Problem::Unconfirmed(checkpoints));
        }
    }

    /// Whether the parcel was unsettled. If so, it is for [`left_at_stop`](Self::left_at_stop).
    pub(super) fn claim(&self, parcel: &Parcel) -> bool {
        self.settle(parcel, |_| {})
    }

    pub(super) fn left_at_stop(&self, parcel: &Parcel, saved: bool) {
        let (stats, payload) = (&mut *self.stats(), &parcel.payload);
        if saved {
            stats.saved += payload.backlogs + payload.checkpoints;
        } else {
            count_drops(stats, parcel, DropReason::Undelivered);
        }
    }

    /// Counts a parcel once. It is settled under the lock, so that the final counts cannot miss it.
    fn settle(&self, parcel: &Parcel, count: impl FnOnce(&mut Stats)) -> bool {
        let mut stats = self.stats();
        parcel.settle().then(|| count(&mut stats)).is_some()
    }

    pub(super) fn unannounced(&self) -> DropCounts {
        let announced = lock(&self.announced);
        self.stats().drops.since(&announced.0)
    }

    /// Tells of the drops since the last time, unless that was less than `period` ago.
    pub(super) fn announce_drops(&self, period: Duration) {
        let (told, when) = &mut *lock(&self.announced);
        let drops = self.stats().drops.clone();
        let period = period.min(MAX_DROPS_PERIOD);
        if drops != *told && when.is_none_or(|when| when.elapsed() >= period) {
            self.tell(&Problem::Dropped(drops.since(told)));
            (*told, *when) = (drops, Some(Instant::now()));
        }
    }

    pub(super) fn tell(&self, problem: &Problem) {
        // A log that panics must not take a thread, and the offsets it holds, with it.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| (self.on_problem)(problem)));
    }
}

fn count_repeats(stats: &mut Stats, parcel: &Parcel) {
    if parcel.sends() >= MAX_SENDS {
        stats.maybe_twice += parcel.payload.checkpoints;
    }
}

fn count_unconfirmed(stats: &mut Stats, parcel: &Parcel) {
    stats.unconfirmed += parcel.payload.checkpoints;
    count_repeats(stats, parcel);
}

fn count_drops(stats: &mut Stats, parcel: &Parcel, reason: DropReason) {
    stats.drops.add(reason, parcel.payload.backlogs);
    match parcel.sends() {
        0 => stats.drops.add(reason, parcel.payload.checkpoints),
        _ => count_unconfirmed(stats, parcel),
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stats().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_gets_through_a_long_series_but_endless_change_does_not() {
        let mut series = Series::default();
        let repeats = (0..200).filter(|_| series.admit("refused".into()));
        assert_eq!(repeats.count(), 8);
        assert!(series.admit("403".into()) && !series.admit("403".into()));
        let changes = (0..50).filter(|n| series.admit(format!("403, request {n}")));
        assert_eq!(changes.count(), MAX_CHANGES as usize - 2);
    }
}
