//! A series: what it is called, and the counter that the hot path adds to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Locality, Split};

/// What a client does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It sends records.
    Producer,
    /// It fetches records.
    Consumer,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Producer => "producer",
            Self::Consumer => "consumer",
        }
    }
}

/// A kind of traffic between brokers.
///
/// Reassignment is a subset of replication. Record such bytes once, as reassignment, and they show
/// in both meters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Sent by a leader to a follower.
    ReplicationOut,
    /// Received by a follower from its leader.
    ReplicationIn,
    /// Sent by a leader to a replica that is being added.
    ReassignmentOut,
    /// Received by a replica that is being added.
    ReassignmentIn,
}

impl Flow {
    /// Every flow, in the order of its discriminant.
    pub(crate) const ALL: [Self; 4] = [
        Self::ReplicationOut,
        Self::ReplicationIn,
        Self::ReassignmentOut,
        Self::ReassignmentIn,
    ];

    /// The flow that this one is a subset of.
    pub(crate) fn superset(self) -> Option<Self> {
        match self {
            Self::ReassignmentOut => Some(Self::ReplicationOut),
            Self::ReassignmentIn => Some(Self::ReplicationIn),
            Self::ReplicationOut | Self::ReplicationIn => None,
        }
    }
}

/// Where a broker's figures come from. Every output format says which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Source {
    /// Counted as the bytes moved.
    Measured,
    /// Worked out from the replica assignment.
    Derived,
}

impl Source {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Derived => "derived",
        }
    }
}

/// A held handle to one series. Clones add to the same series.
#[derive(Clone, Debug)]
pub struct Counter(Arc<Cells>);

/// One cell for each [`Locality`], on a cache line that no other series shares.
///
/// `Relaxed` is enough throughout: a cell publishes nothing but its own value, and every write is
/// a read-modify-write, so each added byte is taken exactly once.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Cells([AtomicU64; 3]);

impl Counter {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Counts `bytes` with one atomic add: no lock, allocation or clock.
    #[inline]
    pub fn add(&self, locality: Locality, bytes: u64) {
        self.0.0[locality as usize].fetch_add(bytes, Relaxed);
    }

    /// Reads and zeroes the cells. The caller must be able to store the result.
    pub(crate) fn take(&self) -> Split<u64> {
        let take = |locality: Locality| {
            let cell = &self.0.0[locality as usize];
            // An idle cell is only read, which spares a locked instruction.
            match cell.load(Relaxed) {
                0 => 0,
                _ => cell.swap(0, Relaxed),
            }
        };
        Split {
            in_rack: take(Locality::InRack),
            cross_rack: take(Locality::CrossRack),
            unknown: take(Locality::Unknown),
        }
    }
}

/// Names a client. No `id` stands for all the clients of that role beyond the cap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClientKey {
    pub(crate) role: Role,
    pub(crate) id: Option<String>,
}

/// Names a broker. No `id` stands for all the brokers of that source beyond the cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BrokerKey {
    pub(crate) source: Source,
    pub(crate) id: Option<i32>,
}

/// Which way bytes went over a client's connections.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Direction {
    Sent,
    Received,
}

/// What a series counts.
#[derive(Clone, Debug)]
pub(crate) enum Subject {
    /// One topic of a client, or with no `name` all its topics beyond the cap.
    Topic {
        client: ClientKey,
        name: Option<String>,
    },
    Wire {
        client: ClientKey,
        direction: Direction,
    },
    Broker {
        broker: BrokerKey,
        flow: Flow,
        registered_at: u64,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub(crate) subject: Subject,
    pub(crate) rack: Option<String>,
    pub(crate) counter: Counter,
}
