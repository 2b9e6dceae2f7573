//! The worker's only contact with its queue: looking at it, waiting on it, and cutting batches.

use std::fmt;
use std::task::{Poll, Waker};

use super::batch::{Batch, BatchLimit, Weighed};
use crate::meter::{Meter, either};
use crate::ops::consume;
use crate::ops::wait::{Wake, Watcher, as_consumer};
use crate::queue::Producer;
use crate::raw::{Consumer, Shared, Taker, Want};
use crate::sync::Arc;

/// Every call on the queue that takes no item.
pub(super) struct QueueView<T>(Arc<Shared<T>>);

impl<T> QueueView<T> {
    pub(super) fn producer(&self) -> Producer<T> {
        Producer::new(&self.0)
    }

    pub(super) fn close(&self) {
        self.0.close();
    }

    pub(super) fn close_on_drop(&self) -> CloseOnDrop<T> {
        CloseOnDrop(Self(Arc::clone(&self.0)))
    }

    /// How many items are stored. A ring counts stores in flight: a finished put may lie behind one.
    pub(super) fn stored(&self) -> usize {
        stored(&self.0)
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

    /// The size that the byte budget gives `item`. This runs the user's code.
    pub(super) fn weigh(&self, item: &T) -> usize {
        self.0.budget().map_or(0, |budget| budget.weigh(item))
    }

    #[cfg(feature = "stats")]
    pub(super) fn keeps_distributions(&self) -> bool {
        let recorder = self.0.meter().and_then(|meter| meter.recorder.as_ref());
        recorder.is_some_and(|recorder| recorder.is_timed())
    }

    /// Stores the items of `source`, reading each only with a place in hand. Returns how many
    /// elements it read, or `None` if it ran out of places or the queue is closed.
    pub(super) fn put_all(&self, source: impl Iterator<Item = Option<T>>) -> Option<usize> {
        if self.0.is_closed() {
            // Asking would count as a refusal in the queue's statistics.
            return None;
        }
        let put = self.producer().try_put_batch(source, |item| item);
        put.refused.is_none().then_some(put.admitted + put.declined)
    }

    /// Runs `call`, in which a put that would wait for this queue is refused: only the worker could
    /// end that wait.
    pub(super) fn as_consumer<R>(&self, call: impl FnOnce() -> R) -> R {
        as_consumer(&self.0, call)
    }

    /// Makes a put that would wait be refused in a forked child, where the worker does not run.
    pub(super) fn tie_to_process(&self) {
        self.0.tie_to_process();
    }

    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe(name, f)
    }
}

/// Dropping it closes the queue.
pub(super) struct CloseOnDrop<T>(QueueView<T>);

impl<T> Drop for CloseOnDrop<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// What one cut did to the queue.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// Items removed from the queue.
    pub(super) taken: usize,
    /// Items that were stored as the cut began, and are still in the queue.
    pub(super) left: usize,
    /// Whether the last item taken did not fit, and waits for the next batch.
    pub(super) carrying: bool,
}

impl Cut {
    /// Whether every item that was waiting as the cut began is now in a batch.
    pub(super) fn got_everything(self) -> bool {
        self.left == 0 && !self.carrying
    }
}

/// The consuming end of the queue.
pub(super) struct Intake<T> {
    consumer: Consumer<T>,
    watcher: Watcher,
    /// A queue cannot be peeked at, so the item that did not fit the last batch waits here to start
    /// the next.
    carried: Option<Weighed<T>>,
}

impl<T> Intake<T> {
    pub(super) fn new(consumer: Consumer<T>) -> Self {
        Self {
            consumer,
            watcher: Watcher::default(),
            carried: None,
        }
    }

    pub(super) fn view(&self) -> QueueView<T> {
        QueueView(Arc::clone(self.consumer.shared()))
    }

    /// Whether no item is waiting for a batch.
    pub(super) fn is_empty(&self) -> bool {
        self.carried.is_none() && stored(self.consumer.shared()) == 0
    }

    /// Whether there will never be another item.
    pub(super) fn is_finished(&self) -> bool {
        self.carried.is_none() && self.consumer.shared().is_finished()
    }

    /// Ready with `true` once there is any item, and with `false` once there never will be. Nothing
    /// may be carried.
    pub(super) fn poll_item(&mut self, waker: &Waker) -> Poll<bool> {
        self.poll_want(Want::items(1), Some(waker))
    }

    /// Ready with `true` once there is a full batch, or waiting longer would not make it fuller, and
    /// with `false` once there will never be another item.
    pub(super) fn poll_batch(&mut self, limit: BatchLimit, waker: &Waker) -> Poll<bool> {
        let BatchLimit { items, bytes } = limit;
        let Some((_, carried)) = self.carried else {
            return self.poll_want(Want { items, bytes }, Some(waker));
        };
        let rest = Want {
            items: items - 1,
            bytes: bytes.saturating_sub(carried),
        };
        // The queue does not know of the carried item. `is_closed` comes after joining the sleepers,
        // so a close that it misses wakes the worker.
        if rest.bytes == 0
            || self.poll_want(rest, Some(waker)).is_ready()
            || self.consumer.shared().is_closed()
        {
            return Poll::Ready(true);
        }
        Poll::Pending
    }

    /// Follows a cut that could not reach the next item, because its store was in flight. Ready once
    /// that store has landed.
    pub(super) fn poll_store(&mut self, waker: Option<&Waker>) -> Poll<()> {
        // If another consumer has had the item since the cut, no wake-up is coming.
        if self.poll_want(Want::items(1), waker).is_ready() || stored(self.consumer.shared()) == 0 {
            return Poll::Ready(());
        }
        Poll::Pending
    }

    /// Leaves the sleepers, so that producers stop looking for someone to wake.
    pub(super) fn stop_waiting(&mut self) {
        self.watcher.cancel(self.consumer.shared());
    }

    /// Fills `batch`, which is empty.
    pub(super) fn cut(&mut self, batch: &mut Batch<T>, limit: BatchLimit) -> Cut {
        self.carried = self.carried.take().and_then(|item| batch.add(item, limit));
        let weighed = self.consumer.shared().budget().is_some();
        either!(self.consumer.taker(), mut taker => {
            // Live producers must not keep a cut going, since it holds the ledger's lock.
            let stored = taker.engine().stored();
            let mut taken = 0;
            if weighed {
                while taken < stored && self.carried.is_none() && !batch.is_full(limit) {
                    let Some(item) = remove_weighed(&mut taker) else { break };
                    taken += 1;
                    self.carried = batch.add(item, limit);
                }
            } else {
                taken = consume::drain_into(&mut taker, &mut batch.items, stored.min(limit.items));
                batch.count = taken;
            }
            Cut { taken, left: stored - taken, carrying: self.carried.is_some() }
        })
    }

    fn poll_want(&mut self, want: Want, waker: Option<&Waker>) -> Poll<bool> {
        self.watcher
            .poll(self.consumer.shared(), want, waker)
            .map(|wake| wake != Wake::Finished)
    }
}

impl<T> Drop for Intake<T> {
    fn drop(&mut self) {
        self.stop_waiting();
    }
}

fn stored<T>(shared: &Shared<T>) -> usize {
    either!(shared.engine(), engine => engine.stored())
}

fn remove_weighed<T, M: Meter<T>>(taker: &mut Taker<'_, T, M>) -> Option<Weighed<T>> {
    consume::remove(taker).map(|(item, tag)| (item, M::charged(tag)))
}
