//! Consumers who wait for one item.
//!
//! A review wakes the longest sleeper if more items are stored than have been spoken for by those woken
//! already. So when a woken taker leaves without its item, the next review passes the item on.

use std::task::Waker;

use crate::meter::Meter;
use crate::raw::counter::{Sleeping, Word};
use crate::raw::engine::Engine;
use crate::raw::taker::Taker;
use crate::sleep::{Due, Line, News, Ticket, drop_contained, nesting};

impl<T, M: Meter<T>> Taker<'_, T, M> {
    /// Has the single consumer woken by the next store, or by the end. Returns the counter, in which the
    /// caller must look for both once more. `None` if it must sleep somewhere else.
    #[inline]
    pub(crate) fn hang_bell(&mut self, waker: &Waker) -> Option<Word> {
        let engine = self.engine();
        // Deep inside other wakers it sleeps in a line, since only a line's wake-ups can be left to an
        // outer call.
        if engine.storage.is_multi_consumer() || nesting::is_deep() {
            return None;
        }
        // SAFETY: a single-consumer queue has one `Taker`, which is borrowed mutably, and `await_item`
        // keeps out of its line, so nothing else raises the flag.
        unsafe { engine.sleepers.bell.hang(&engine.counter, waker) }
    }
}

impl<T, M: Meter<T>> Engine<T, M> {
    #[inline]
    pub(crate) fn take_down_bell(&self) {
        if !self.storage.is_multi_consumer() {
            // SAFETY: on a single-consumer queue, only the bell raises the flag.
            unsafe { self.sleepers.bell.take_down(&self.counter) };
        }
    }

    /// Joins the takers, or keeps the turn of `ticket`. The waker is called at once if an item is there
    /// already. `None` if the queue has a single consumer, and so no such line.
    #[inline]
    pub(crate) fn await_item(&self, ticket: Option<Ticket>, waker: &Waker) -> Option<Ticket> {
        self.storage
            .is_multi_consumer()
            .then(|| self.join_takers(ticket, waker))
    }

    #[inline(never)]
    fn join_takers(&self, ticket: Option<Ticket>, waker: &Waker) -> Ticket {
        let waker = waker.clone();
        let sleep = |line: &mut Line<()>| line.join_or_stay(ticket, (), waker);
        let (ticket, old) = self
            .sleepers
            .takers
            .change(sleep, |line, news| self.review_takers(line, news));
        drop_contained(old);
        ticket
    }

    pub(crate) fn leave_takers(&self, ticket: Ticket) {
        let leave = |line: &mut Line<()>| line.leave(Some(ticket));
        drop_contained(
            self.sleepers
                .takers
                .change(leave, |line, news| self.review_takers(line, news)),
        );
    }

    #[inline]
    pub(super) fn wake_takers(&self) {
        if self.storage.is_multi_consumer() {
            self.sleepers
                .takers
                .notify(|line, news| self.review_takers(line, news));
        } else {
            // SAFETY: on a single-consumer queue, only the bell raises the flag.
            unsafe { self.sleepers.bell.ring(&self.counter) };
        }
    }

    fn review_takers(&self, line: &mut Line<()>, news: News) -> Due {
        if news.has_broken_waker() {
            line.remove_woken(|()| true);
        }
        let Some(first) = line.first_asleep() else {
            // The flag comes down only once a call has found it up for nothing. Until then, a taker
            // that sleeps again need not raise it.
            if news.events() > 0 {
                self.counter.lower(Sleeping::Takers);
            }
            return Due::NOBODY;
        };
        let word = self.load_with_flag(Sleeping::Takers, true);
        let items = if self.counter.is_finished(word) {
            usize::MAX
        } else {
            self.deliverable(word)
        };
        if items <= line.woken() {
            return Due::NOBODY;
        }
        let waker = line.wake(first);
        Due {
            waker,
            more: line.first_asleep().is_some() && items > line.woken(),
        }
    }
}
