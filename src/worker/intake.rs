//! The worker's only contact with a queue: looking at it, waiting on it, and cutting batches.

use std::boxed::Box;
use std::task::{Poll, Waker};

use super::machine::{Backlog, BatchLimit, Cut, Load, Source, Weighed};
use crate::meter::{Meter, either};
use crate::ops::consume;
use crate::ops::wait::{Wake, Watcher};
use crate::raw::{CloseOnFork, Consumer, Shared, Taker};
use crate::sleep::Attempt;
use crate::sync::Arc;
use crate::wake::{Waitable, Want};

/// The consuming end of a queue.
pub(crate) struct Intake<T> {
    consumer: Consumer<T>,
    watcher: Watcher,
    /// Called when what was awaited may have come.
    signal: Waker,
    /// A queue cannot be peeked at, so the item that did not fit the last batch waits here to start
    /// the next.
    carried: Option<Weighed<T>>,
    /// A key counts towards its limit while it has a reference to this.
    pub(super) quota: Option<std::sync::Arc<()>>,
    /// Dropping it takes a key out of its table, which runs the user's code.
    pub(super) entry: Option<Box<dyn Send>>,
    /// The worker does not run in a forked child, so nothing there would export an item.
    _close_on_fork: CloseOnFork<T>,
}

impl<T> Intake<T> {
    /// `worker` is the identity that the worker runs its user's code under.
    pub(super) fn new(consumer: Consumer<T>, signal: Waker, worker: usize) -> Self {
        consumer.shared().set_worker(worker);
        Self {
            _close_on_fork: CloseOnFork::new(consumer.shared()),
            consumer,
            watcher: Watcher::default(),
            signal,
            carried: None,
            quota: None,
            entry: None,
        }
    }

    pub(super) fn queue(&self) -> &Arc<Shared<T>> {
        self.consumer.shared()
    }

    /// Follows a cut that could not reach the next item, because its store was in flight. Returns whether
    /// that store has landed. If not, `waker` is likely to be called when it does.
    pub(super) fn has_store_landed(&mut self, waker: Option<&Waker>) -> bool {
        let queue = self.consumer.shared();
        let attempt = self.watcher.attempt(queue, Want::items(1), waker);
        // Another consumer may have had the item since the cut.
        matches!(attempt, Attempt::Ready(_)) || deliverable(queue) == 0
    }
}

impl<T> Source for Intake<T> {
    type Item = T;

    fn look(
        &mut self,
        BatchLimit {
            mut items,
            mut bytes,
        }: BatchLimit,
    ) -> Backlog {
        if let Some((_, carried)) = self.carried {
            (items, bytes) = (items - 1, bytes.saturating_sub(carried));
            if items == 0 || bytes == 0 {
                return Backlog::Enough;
            }
        }
        let (queue, is_carrying) = (self.consumer.shared(), self.carried.is_some());
        match self
            .watcher
            .poll(queue, Want { items, bytes }, &self.signal)
        {
            Poll::Ready(Wake::Finished) if !is_carrying => Backlog::Finished,
            Poll::Ready(_) => Backlog::Enough,
            // The queue does not know of the carried item. This test follows joining the sleepers, so a
            // close that it misses is signalled.
            Poll::Pending if is_carrying && queue.is_closed() => Backlog::Enough,
            Poll::Pending if is_carrying || deliverable(queue) > 0 => Backlog::TooFew,
            Poll::Pending => Backlog::Empty,
        }
    }

    fn cut(&mut self, load: &mut Load<T>, limit: BatchLimit) -> Cut {
        // Producers need not look for someone to wake during the export.
        self.watcher.cancel(self.consumer.shared());
        self.carried = self.carried.take().and_then(|item| load.add(item, limit));
        // Live producers must not keep a cut going, since it holds the worker's lock.
        let (stored, mut taken) = (self.stored(), 0);
        let is_weighed = self.queue().budget().is_some();
        either!(self.consumer.taker(), mut taker => {
            if !is_weighed {
                taken = consume::drain_into(&mut taker, &mut load.items, stored.min(limit.items));
            }
            while is_weighed && taken < stored && self.carried.is_none() && !load.is_full(limit) {
                let Some(item) = remove_weighed(&mut taker) else { break };
                taken += 1;
                self.carried = load.add(item, limit);
            }
        });
        Cut {
            taken,
            left: stored - taken,
            carrying: self.carried.is_some(),
        }
    }

    fn stored(&self) -> usize {
        either!(self.queue().engine(), engine => engine.stored())
    }

    fn byte_budget(&self) -> usize {
        self.queue().budget().map_or(usize::MAX, |it| it.limit())
    }

    fn try_retire(&mut self) -> bool {
        let is_empty = || self.carried.is_none() && self.stored() == 0;
        // While there are items, nobody need signal.
        let lease = self.queue().lease.get().filter(|_| is_empty());
        lease.is_some_and(|lease| lease.try_retire(is_empty))
    }

    fn close(&mut self) {
        self.queue().close();
        self.quota = None;
    }
}

impl<T> Drop for Intake<T> {
    fn drop(&mut self) {
        self.watcher.cancel(self.consumer.shared());
    }
}

/// How many places hold an item, and how many others are in use.
pub(super) fn queued_and_reserved<T>(queue: &Shared<T>) -> (usize, usize) {
    let word = either!(queue.engine(), engine => engine.exact_word());
    let in_use = queue.counter().in_use(word);
    // The linked queue's length is read after the word, so it may have grown past it.
    let queued = either!(queue.engine(), engine => engine.stored_as_of(word)).min(in_use);
    (queued, in_use - queued)
}

/// How many items `clear` and its kin have dropped, or were stored too late.
pub(super) fn discarded<T>(queue: &Shared<T>) -> u64 {
    either!(queue.engine(), engine => engine.discarded())
}

fn deliverable<T>(queue: &Shared<T>) -> usize {
    either!(queue.engine(), engine => engine.deliverable(engine.counter().load()))
}

fn remove_weighed<T, M: Meter<T>>(taker: &mut Taker<'_, T, M>) -> Option<Weighed<T>> {
    consume::remove(taker).map(|(item, tag)| (item, M::charged(tag)))
}
