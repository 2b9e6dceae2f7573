//! The worker's only contact with its queue: looking at it, waiting on it, and cutting batches.

use std::fmt;
use std::task::{Poll, Waker};
use std::vec::Vec;

use super::machine::{Awaited, BatchLimit, Cut, Load, Sight, Weighed};
use crate::meter::{Event, Meter, either};
use crate::ops::consume;
use crate::ops::reserve::Reservation;
use crate::ops::wait::{Wake, Watcher};
use crate::queue::Producer;
use crate::raw::{CloseOnFork, Consumer, Shared, Taker};
use crate::sleep::{Attempt, Lease};
use crate::sync::Arc;
use crate::wake::{Waitable, Want, producers};

/// Every call on the queue that takes no item.
pub(super) struct QueueView<T>(Arc<Shared<T>>);

impl<T> QueueView<T> {
    pub(super) fn of(consumer: &Consumer<T>) -> Self {
        Self(Arc::clone(consumer.shared()))
    }

    pub(super) fn producer(&self) -> Producer<T> {
        Producer::new(&self.0)
    }

    /// `None` if the queue's key has been retired.
    pub(super) fn leased_producer(&self) -> Option<Producer<T>> {
        self.0.hold_key().map(|_hold| self.producer())
    }

    pub(super) fn set_lease(&self, lease: std::sync::Arc<Lease>) {
        self.0.lease.get_or_init(|| lease);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    pub(super) fn close(&self) {
        self.0.close();
    }

    /// How many items are stored or in flight: a finished put may lie behind one.
    pub(super) fn stored(&self) -> usize {
        either!(self.0.engine(), engine => engine.stored())
    }

    /// How many places hold an item, and how many others are in use.
    pub(super) fn queued_and_reserved(&self) -> (usize, usize) {
        let counter = self.0.counter();
        let word = either!(self.0.engine(), engine => engine.exact_word());
        let in_use = counter.in_use(word);
        // The linked queue's length is read after the word, so it may have grown past it.
        let queued = either!(self.0.engine(), engine => engine.stored_as_of(word)).min(in_use);
        (queued, in_use - queued)
    }

    pub(super) fn weighs_items(&self) -> bool {
        self.0.budget().is_some()
    }

    pub(super) fn byte_budget(&self) -> usize {
        self.0.budget().map_or(usize::MAX, |budget| budget.limit())
    }

    /// The size that the byte budget gives `item`. This runs the user's code.
    pub(super) fn weigh(&self, item: &T) -> usize {
        self.0.budget().map_or(0, |budget| budget.weigh(item))
    }

    #[cfg(feature = "stats")]
    pub(super) fn keeps_distributions(&self) -> bool {
        let recorder = self.0.meter().and_then(|meter| meter.recorder.as_ref());
        recorder.is_some_and(|recorder| recorder.is_timed())
    }

    /// A place for a collector's next item, unless the queue is full or closed.
    pub(super) fn try_reserve(&self) -> Option<Reservation<'_, T>> {
        // Asking a closed queue would count as a refusal in its statistics.
        (!self.0.is_closed()).then(|| Reservation::try_new(&self.0, None).ok())?
    }

    pub(super) fn notify_broken_waker(&self) {
        either!(self.0.engine(), engine => producers::notify_broken_waker(engine));
    }

    pub(super) fn count_declined(&self) {
        if let Some(meter) = self.0.meter() {
            meter.count(Event::Declined);
        }
    }

    /// How many items `clear` and its kin have dropped, or were stored too late.
    pub(super) fn discarded(&self) -> u64 {
        either!(self.0.engine(), engine => engine.discarded())
    }

    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe(name, f)
    }
}

impl<T> Clone for QueueView<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for QueueView<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The consuming end of a queue.
pub(super) struct Intake<T> {
    pub(super) view: QueueView<T>,
    consumer: Consumer<T>,
    watcher: Watcher,
    /// Called when what was awaited may have come.
    signal: Waker,
    /// A queue cannot be peeked at, so the item that did not fit the last batch waits here to start
    /// the next.
    carried: Option<Weighed<T>>,
    /// The worker does not run in a forked child, so nothing there would export an item.
    _close_on_fork: CloseOnFork<T>,
}

impl<T> Intake<T> {
    /// `worker` is the identity that the worker runs its user's code under.
    pub(super) fn new(consumer: Consumer<T>, signal: Waker, worker: usize) -> Self {
        consumer.shared().set_worker(worker);
        Self {
            view: QueueView::of(&consumer),
            _close_on_fork: CloseOnFork::new(consumer.shared()),
            consumer,
            watcher: Watcher::default(),
            signal,
            carried: None,
        }
    }

    pub(super) fn look(&mut self, awaited: Awaited, limit: BatchLimit) -> Sight {
        let BatchLimit { items, bytes } = limit;
        let want = match (awaited, &self.carried) {
            (Awaited::AnyItem, Some(_)) => return Sight::Found,
            (Awaited::AnyItem, None) => Want::items(1),
            (Awaited::FullBatch, None) => Want { items, bytes },
            (Awaited::FullBatch, Some((_, carried))) if *carried >= bytes => return Sight::Found,
            (Awaited::FullBatch, Some((_, carried))) => Want {
                items: items - 1,
                bytes: bytes - carried,
            },
        };
        let (shared, is_carrying) = (self.consumer.shared(), self.carried.is_some());
        match self.watcher.poll(shared, want, &self.signal) {
            Poll::Ready(Wake::Finished) if !is_carrying => Sight::Finished,
            Poll::Ready(_) => Sight::Found,
            // The queue does not know of the carried item. This test follows joining the sleepers, so a
            // close that it misses is signalled.
            Poll::Pending if is_carrying && shared.is_closed() => Sight::Found,
            Poll::Pending if is_carrying || deliverable(shared) > 0 => Sight::TooFew,
            Poll::Pending => Sight::Empty,
        }
    }

    /// Retires the queue's key, if it is empty and has no producer. The last producer to go signals.
    pub(super) fn try_retire(&self) -> bool {
        let is_empty = || self.carried.is_none() && self.view.stored() == 0;
        // While there are items, nobody need signal.
        is_empty() && (self.view.0.lease.get()).is_some_and(|lease| lease.try_retire(is_empty))
    }

    /// Follows a cut that could not reach the next item, because its store was in flight. Returns whether
    /// that store has landed. If not, `waker` is likely to be called when it does.
    pub(super) fn has_store_landed(&mut self, waker: Option<&Waker>) -> bool {
        let shared = self.consumer.shared();
        let attempt = self.watcher.attempt(shared, Want::items(1), waker);
        // Another consumer may have had the item since the cut.
        matches!(attempt, Attempt::Ready(_)) || deliverable(shared) == 0
    }

    /// Moves one batch out of the queue, into `buffer`, which is empty.
    pub(super) fn cut(&mut self, buffer: Vec<T>, limit: BatchLimit) -> (Load<T>, Cut) {
        // Producers need not look for someone to wake during the export.
        self.watcher.cancel(self.consumer.shared());
        let mut load = Load::new(buffer);
        self.carried = self.carried.take().and_then(|item| load.add(item, limit));
        let weighed = self.view.weighs_items();
        either!(self.consumer.taker(), taker => {
            let mut taker = taker.without_waiting();
            // Live producers must not keep a cut going, since it holds the worker's lock.
            let stored = taker.engine().stored();
            let mut taken = 0;
            if weighed {
                while taken < stored && self.carried.is_none() && !load.is_full(limit) {
                    let Some(item) = remove_weighed(&mut taker) else { break };
                    taken += 1;
                    self.carried = load.add(item, limit);
                }
            } else {
                taken = consume::drain_into(&mut taker, &mut load.items, stored.min(limit.items));
            }
            (load, Cut { taken, left: stored - taken, carrying: self.carried.is_some() })
        })
    }
}

impl<T> Drop for Intake<T> {
    fn drop(&mut self) {
        self.watcher.cancel(self.consumer.shared());
    }
}

fn deliverable<T>(shared: &Shared<T>) -> usize {
    either!(shared.engine(), engine => engine.deliverable(engine.counter().load()))
}

fn remove_weighed<T, M: Meter<T>>(taker: &mut Taker<'_, T, M>) -> Option<Weighed<T>> {
    consume::remove(taker).map(|(item, tag)| (item, M::charged(tag)))
}
