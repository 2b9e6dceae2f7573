//! Exact counts that threads keep apart, so that no count is a contended write.

use std::array;
use std::boxed::Box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::shards::{SHARDS, Shard};
use crate::error::Refused;
use crate::meter::event::Event;

/// What has happened to a queue's items since it was made.
///
/// At rest, `admitted` is exactly `processed + abandoned + evicted + discarded` plus the items
/// stored. While calls are running, a reading is not one instant.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Counts {
    /// Items admitted, and the pieces after the first that a retry strategy put back.
    pub admitted: u64,
    /// Closures that returned `None`.
    pub declined: u64,
    /// Calls refused as [`Refused::Full`]. A batch counts once, and a wait only if it times out.
    pub refused_full: u64,
    /// Calls refused as [`Refused::Closed`].
    pub refused_closed: u64,
    /// Calls refused as [`Refused::TooLarge`].
    pub refused_too_large: u64,
    /// Items handed to a consumer, other than those retried or abandoned.
    pub processed: u64,
    /// Failed attempts after which the item, or a piece of it, went back.
    pub retried: u64,
    /// Failed attempts after which nothing went back. These two follow the queue, not the
    /// [`Outcome`](crate::Outcome): an item that a strategy keeps for itself is counted here.
    pub abandoned: u64,
    /// Items that drop-oldest admission removed.
    pub evicted: u64,
    /// Items dropped by `clear` or `close_and_clear`, or for arriving after the latter.
    pub discarded: u64,
}

/// One counter per kind of event, then one that paces sampling.
const TICKS: usize = 10;

pub(super) struct Counters(Box<[CachePadded<[AtomicU64; TICKS + 1]>; SHARDS]>);

impl Counters {
    pub(super) fn new() -> Self {
        Self(Box::new(array::from_fn(|_| CachePadded::default())))
    }

    #[inline(always)]
    pub(super) fn add(&self, event: Event, times: u64) {
        self.bump(column(event), times);
    }

    /// How many times this thread's shard had called this before.
    #[inline]
    pub(super) fn tick(&self) -> u64 {
        self.bump(TICKS, 1)
    }

    #[inline(always)]
    fn bump(&self, column: usize, times: u64) -> u64 {
        let shard = Shard::current();
        shard.bump(&self.0[shard.index()][column], times)
    }

    pub(super) fn read(&self) -> Counts {
        let total = |event| {
            self.0
                .iter()
                .map(|shard| shard[column(event)].load(Relaxed))
                .sum()
        };
        Counts {
            admitted: total(Event::Admitted),
            declined: total(Event::Declined),
            refused_full: total(Event::Refused(Refused::Full)),
            refused_closed: total(Event::Refused(Refused::Closed)),
            refused_too_large: total(Event::Refused(Refused::TooLarge)),
            processed: total(Event::Processed),
            retried: total(Event::Retried),
            abandoned: total(Event::Abandoned),
            evicted: total(Event::Evicted),
            discarded: total(Event::Discarded),
        }
    }
}

#[inline]
fn column(event: Event) -> usize {
    match event {
        Event::Refused(Refused::Full) => 0,
        Event::Refused(Refused::Closed) => 1,
        Event::Refused(Refused::TooLarge) => 2,
        Event::Admitted => 3,
        Event::Declined => 4,
        Event::Processed => 5,
        Event::Retried => 6,
        Event::Abandoned => 7,
        Event::Evicted => 8,
        Event::Discarded => 9,
    }
}
