//! What a spool holds, and whether it has room. Puts and the spool's two threads share this.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use event_listener::Event;

use crate::error::Error;
use crate::store::Contents;

/// What a record counts beyond its length, so that empty ones are bounded too.
const OVERHEAD: u64 = 16;

/// What a [`Spool`](crate::Spool) has on disk, at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Records that have been synced, and not yet deleted.
    pub records: u64,
    /// The sum of their lengths.
    pub bytes: u64,
    /// Why its writes are failing, if they are. Puts are refused meanwhile.
    pub failure: Option<Error>,
}

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Writer,
    Feeder,
}

struct State {
    contents: Contents,
    /// How each side's last try failed.
    failures: [Option<Error>; 2],
}

/// The atomics publish nothing but themselves. A waiter's last look is ordered by the fences in `changed`.
pub(crate) struct Ledger {
    limit: u64,
    /// What counts against the limit: the records on disk, and those on their way there.
    charged: AtomicU64,
    is_failing: AtomicBool,
    pub(crate) is_dropped: AtomicBool,
    /// Notified when a put that was refused may be worth trying again.
    pub(crate) changed: Event,
    state: Mutex<State>,
}

impl Ledger {
    pub(crate) fn new(limit: u64, contents: Contents) -> Self {
        Self {
            limit,
            charged: AtomicU64::new(contents.bytes + contents.records * OVERHEAD),
            is_failing: AtomicBool::new(false),
            is_dropped: AtomicBool::new(false),
            changed: Event::new(),
            state: Mutex::new(State {
                contents,
                failures: [None, None],
            }),
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.charged.load(Relaxed) < self.limit && !self.is_failing.load(Relaxed)
    }

    pub(crate) fn charge(&self, record: &[u8]) {
        self.charged
            .fetch_add(record.len() as u64 + OVERHEAD, Relaxed);
    }

    pub(crate) fn refund(&self, records: u64, bytes: u64) {
        self.charged.fetch_sub(bytes + records * OVERHEAD, Relaxed);
        self.changed.notify(usize::MAX);
    }

    pub(crate) fn end(&self) -> u64 {
        self.state().contents.end
    }

    pub(crate) fn add(&self, records: u64, bytes: u64, end: u64) {
        let contents = &mut self.state().contents;
        contents.records += records;
        contents.bytes += bytes;
        contents.end = end;
    }

    pub(crate) fn remove(&self, records: u64, bytes: u64) {
        let mut state = self.state();
        state.contents.records -= records;
        state.contents.bytes -= bytes;
        drop(state);
        self.refund(records, bytes);
    }

    pub(crate) fn set_failure(&self, side: Side, failure: Option<Error>) {
        let mut state = self.state();
        state.failures[side as usize] = failure;
        let is_failing = state.failures.iter().any(Option::is_some);
        let was_failing = self.is_failing.swap(is_failing, Relaxed);
        drop(state);
        if was_failing && !is_failing {
            self.changed.notify(usize::MAX);
        }
    }

    pub(crate) fn report(&self) -> Report {
        let state = self.state();
        Report {
            records: state.contents.records,
            bytes: state.contents.bytes,
            failure: state.failures.iter().find_map(Option::clone),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
