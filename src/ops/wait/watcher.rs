//! One wait for a number of items, which outlasts stores in flight.

use std::task::{Poll, Waker};

use crate::meter::{Meter, either};
use crate::raw::{Engine, Shared};
use crate::sleep::{self, Attempt, Ticket, spins};
use crate::sync::tuning::STORE_DELAY;
use crate::sync::{HAS_CLOCK, Instant};
use crate::wake::{Waitable, Want, watchers};

/// Why [`wait`](crate::WorkQueue::wait) returned.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Wake {
    /// Enough items are stored, or at least one is and the queue is full or closed. It also counts as
    /// full while a sleeping producer needs more room than is free.
    Ready,
    /// The time ran out first. Fewer items may be stored.
    TimedOut,
    /// The queue is closed and every place is back: no item can ever arrive.
    Finished,
}

/// Its owner must [`cancel`](Self::cancel) it when giving up.
#[derive(Default)]
pub(crate) struct Watcher {
    ticket: Option<Ticket>,
    /// The store that the ticket's holder sleeps behind.
    behind: Option<u32>,
    recheck: Recheck,
}

/// How far a task has got with outwaiting a producer that may have missed its waker.
#[derive(Clone, Copy, Default)]
enum Recheck {
    #[default]
    NotBegun,
    Since(Instant),
    Done,
}

impl Watcher {
    /// With no waker, it only looks. `Ready` means that the items can be taken, and are not in flight.
    pub(crate) fn attempt<T>(
        &mut self,
        shared: &Shared<T>,
        want: Want,
        waker: Option<&Waker>,
    ) -> Attempt<Wake> {
        either!(shared.engine(), engine => self.attempt_in(engine, want, waker))
    }

    /// The same, for a task.
    pub(crate) fn poll<T>(&mut self, shared: &Shared<T>, want: Want, waker: &Waker) -> Poll<Wake> {
        let attempt = self.attempt(shared, want, Some(waker));
        self.for_task(shared, attempt, waker)
    }

    pub(super) fn attempt_in<T, M: Meter<T>>(
        &mut self,
        engine: &Engine<T, M>,
        want: Want,
        waker: Option<&Waker>,
    ) -> Attempt<Wake> {
        let wake = loop {
            if engine.is_finished() {
                break Wake::Finished;
            }
            let word = engine.load();
            let in_flight =
                watchers::due(engine, word, want).map(|count| engine.first_in_flight(word, count));
            match (in_flight, waker) {
                // Enough are stored, and all of them have landed.
                (Some(None), _) => break Wake::Ready,
                (_, None) => return Attempt::Pending,
                // Enough are stored, but one has yet to land. A running producer is a few instructions from
                // done, so look again before sleeping.
                (Some(Some(position)), Some(waker)) => {
                    if self.behind == Some(position)
                        || spins().all(|()| engine.is_in_flight(position))
                    {
                        self.sleep(engine, Want::NOTHING, Some(position), waker);
                        if engine.is_in_flight(position) {
                            return Attempt::Stalled;
                        }
                    }
                }
                // Too few are stored.
                (None, Some(waker)) => {
                    let word = self.sleep(engine, want, None, waker);
                    if !engine.is_finished_at(word) && watchers::due(engine, word, want).is_none() {
                        return Attempt::Pending;
                    }
                }
            }
        };
        self.leave(engine);
        Attempt::Ready(wake)
    }

    fn sleep<Q: Waitable>(
        &mut self,
        queue: &Q,
        want: Want,
        behind: Option<u32>,
        waker: &Waker,
    ) -> Q::Word {
        let (ticket, word) = watchers::sleep(queue, self.ticket, waker, want, behind);
        if (self.ticket, self.behind) != (Some(ticket), behind) {
            (self.ticket, self.behind, self.recheck) = (Some(ticket), behind, Recheck::NotBegun);
        }
        word
    }

    /// A task has no timer. So one that is stalled yields until the time has passed, is polled once more,
    /// and only then sleeps.
    #[inline]
    pub(super) fn for_task<T, R>(
        &mut self,
        shared: &Shared<T>,
        attempt: Attempt<R>,
        waker: &Waker,
    ) -> Poll<R> {
        match attempt {
            Attempt::Ready(result) => return Poll::Ready(result),
            Attempt::Pending => {}
            Attempt::Stalled => self.yield_unless_outwaited(shared, waker),
        }
        Poll::Pending
    }

    #[cold]
    fn yield_unless_outwaited<T>(&mut self, shared: &Shared<T>, waker: &Waker) {
        let since = match self.recheck {
            Recheck::Done => return,
            _ if !HAS_CLOCK => return waker.wake_by_ref(),
            Recheck::NotBegun => Instant::now(),
            Recheck::Since(since) => since,
        };
        self.recheck = Recheck::Since(since);
        if Instant::now().saturating_duration_since(since) >= STORE_DELAY {
            either!(shared.engine(), engine => watchers::outwait_stores(engine));
            self.recheck = Recheck::Done;
        }
        sleep::wake(waker.clone());
    }

    #[inline]
    pub(super) fn is_registered(&self) -> bool {
        self.ticket.is_some()
    }

    /// Leaves the watchers, so that producers stop looking for someone to wake.
    pub(crate) fn cancel<T>(&mut self, shared: &Shared<T>) {
        either!(shared.engine(), engine => self.leave(engine));
    }

    #[inline]
    pub(super) fn leave(&mut self, queue: &impl Waitable) {
        if let Some(ticket) = self.ticket.take() {
            self.behind = None;
            watchers::leave(queue, ticket);
        }
    }
}
