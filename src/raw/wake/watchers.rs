//! Consumers who wait until a number of items are stored.
//!
//! The least that any of them wants is published beside their lock. A put compares with that, so below
//! the threshold it takes no lock and wakes nobody. At the threshold they are all woken, and those who
//! want more sleep again.

use std::task::Waker;

use crate::meter::Meter;
use crate::raw::counter::{Sleeping, Word};
use crate::raw::engine::Engine;
use crate::sleep::{Crowd, Due, News, Ticket, WakeLock, drop_contained};
use crate::sync::AtomicUsize;
use crate::sync::Ordering::Relaxed;

/// What a watcher waits for: this many items, or at least one item and this many bytes in use.
#[derive(Clone, Copy)]
pub(crate) struct Want {
    pub(crate) items: usize,
    pub(crate) bytes: usize,
}

impl Want {
    /// No number of items or bytes is enough.
    pub(super) const NOTHING: Self = Self::items(usize::MAX);

    pub(crate) const fn items(items: usize) -> Self {
        Self {
            items,
            bytes: usize::MAX,
        }
    }
}

pub(super) struct Watchers {
    crowd: WakeLock<Crowd>,
    /// The least that any watcher wants. Both change under the lock, and raising the flag publishes them.
    least_items: AtomicUsize,
    least_bytes: AtomicUsize,
}

impl Watchers {
    pub(super) fn new() -> Self {
        Self {
            crowd: WakeLock::new(),
            least_items: AtomicUsize::new(Want::NOTHING.items),
            least_bytes: AtomicUsize::new(Want::NOTHING.bytes),
        }
    }

    #[inline]
    pub(super) fn least_want(&self) -> Want {
        Want {
            items: self.least_items.load(Relaxed),
            bytes: self.least_bytes.load(Relaxed),
        }
    }

    fn set_least_want(&self, want: Want) {
        self.least_items.store(want.items, Relaxed);
        self.least_bytes.store(want.bytes, Relaxed);
    }
}

impl<T, M: Meter<T>> Engine<T, M> {
    /// If `word` ends a wait for `want`, how many items the watcher should find. Some of them may still
    /// be in flight.
    #[inline]
    pub(crate) fn due(&self, word: Word, want: Want) -> Option<usize> {
        let stored = self.deliverable(word);
        if stored >= want.items {
            return Some(want.items);
        }
        // Waiting for more is pointless once producers cannot add any.
        let no_places = self.counter.available(word, 1).is_err();
        let no_bytes = self.meter.budget().is_some_and(|budget| {
            budget.used() >= want.bytes.min(budget.limit()) || budget.is_short()
        });
        (stored > 0 && (no_places || no_bytes || self.sleepers.producers.is_short_of_room()))
            .then_some(stored)
    }

    /// Joins the watchers in place of `ticket`. Returns the counter, at which the caller must look once
    /// more.
    pub(crate) fn await_items(
        &self,
        ticket: &mut Option<Ticket>,
        waker: &Waker,
        want: Want,
    ) -> Word {
        self.join_watchers(ticket, waker, want, None)
    }

    pub(super) fn join_watchers(
        &self,
        ticket: &mut Option<Ticket>,
        waker: &Waker,
        want: Want,
        behind: Option<u32>,
    ) -> Word {
        let (watchers, waker) = (&self.sleepers.watchers, waker.clone());
        let join = |crowd: &mut Crowd| {
            let old = crowd.line.leave(*ticket);
            let others = if crowd.line.first().is_some() {
                watchers.least_want()
            } else {
                want
            };
            watchers.set_least_want(Want {
                items: want.items.min(others.items),
                bytes: want.bytes.min(others.bytes),
            });
            if let Some(position) = behind {
                self.sleepers.stall.note(position);
            }
            *ticket = Some(crowd.line.join((), waker));
            (old, self.counter.raise(Sleeping::Watchers))
        };
        let (old, word) = watchers
            .crowd
            .change(join, |crowd, news| self.review_watchers(crowd, news));
        drop_contained(old);
        word
    }

    pub(crate) fn leave_watchers(&self, ticket: Ticket) {
        let leave = |crowd: &mut Crowd| crowd.line.leave(Some(ticket));
        drop_contained(
            self.sleepers
                .watchers
                .crowd
                .change(leave, |crowd, news| self.review_watchers(crowd, news)),
        );
    }

    #[cold]
    pub(super) fn wake_watchers(&self) {
        self.sleepers
            .watchers
            .crowd
            .notify(|crowd, news| self.review_watchers(crowd, news));
    }

    fn review_watchers(&self, crowd: &mut Crowd, news: News) -> Due {
        let due = crowd.review(news);
        let is_empty = crowd.line.first().is_none();
        if is_empty || news.events() > 0 {
            self.sleepers.watchers.set_least_want(Want::NOTHING);
            self.sleepers.stall.clear();
        }
        if is_empty && self.counter.peek().has(Sleeping::Watchers) {
            self.counter.lower(Sleeping::Watchers);
        }
        due
    }
}
