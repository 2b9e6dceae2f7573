//! Running a collector's passes. The ledger's `passes` says when, and on whose task.
//!
//! An element is read only when its item has somewhere to go: a place in the queue, or room in a
//! lane's batch.

use std::boxed::Box;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Duration;

use super::batch::{Batch, BatchLimit, Weighed};
use super::control::{Control, lock};
use super::ledger::Ledger;
use super::task::yield_now;
use super::timer::{Deadline, Timer};

/// The most elements that a pass reads before it lets other tasks run.
const STRETCH: usize = 1024;

/// Making one element's item panicked.
pub(super) struct Panicked;

/// A collector's two closures and its pass, with their types erased. Each element of the pass comes
/// out as its item, or as `None` if it was declined.
pub(super) trait Source<T>: Iterator<Item = Result<Option<T>, Panicked>> + Send {
    fn begin_pass(&mut self);
    fn end_pass(&mut self);
}

struct Closures<M, I, B> {
    make_source: M,
    pass: Option<I>,
    build: B,
}

impl<T, M, I: Iterator, B: FnMut(I::Item) -> Option<T>> Iterator for Closures<M, I, B> {
    type Item = Result<Option<T>, Panicked>;

    fn next(&mut self) -> Option<Self::Item> {
        let element = self.pass.as_mut()?.next()?;
        // One bad element must not starve those behind it.
        let built = catch_unwind(AssertUnwindSafe(|| (self.build)(element)));
        Some(built.map_err(|_| Panicked))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.pass.as_ref().map_or((0, Some(0)), I::size_hint)
    }
}

impl<T, M, I, B> Source<T> for Closures<M, I, B>
where
    M: FnMut() -> I + Send,
    I: Iterator + Send,
    B: FnMut(I::Item) -> Option<T> + Send,
{
    fn begin_pass(&mut self) {
        self.pass = Some((self.make_source)());
    }

    fn end_pass(&mut self) {
        drop(self.pass.take());
    }
}

/// Why a stretch of a pass ended.
#[derive(PartialEq)]
enum Progress {
    /// It has read [`STRETCH`] elements.
    Paused,
    /// Also if the queue has closed, or the worker has stopped.
    OutOfRoom,
    SourceEnded,
}

pub(super) struct Collector<T> {
    index: usize,
    pub(super) period: Duration,
    /// Never contended: the ledger gives a pass to one task at a time.
    source: Mutex<Box<dyn Source<T>>>,
    /// The item that did not fit the last batch read from this collector. It starts the next.
    carried: Mutex<Option<Weighed<T>>>,
}

impl<T> Collector<T> {
    pub(super) fn new<I: Iterator + Send + 'static>(
        index: usize,
        period: Duration,
        make_source: impl FnMut() -> I + Send + 'static,
        build: impl FnMut(I::Item) -> Option<T> + Send + 'static,
    ) -> Self {
        let closures = Closures {
            make_source,
            pass: None,
            build,
        };
        Self {
            index,
            period,
            source: Mutex::new(Box::new(closures)),
            carried: Mutex::new(None),
        }
    }

    /// The collector's own task: begins each pass, and takes it as far as the queue has places.
    pub(super) async fn run<F: Future>(
        &self,
        control: &Control<T>,
        timer: &Timer<impl FnMut(Duration) -> F>,
    ) {
        let mut period = timer.after(self.period);
        while poll_fn(|cx| {
            let over = period.has_passed(cx);
            control.update(|ledger| ledger.poll_begin_pass(self.index, over, cx.waker()))
        })
        .await
        {
            if let Deadline::Passed = period {
                period = timer.after(self.period);
            }
            self.contain(control, || lock(&self.source).begin_pass());
            self.read(control, || self.fill_queue(control)).await;
            // Passes that are asked for back to back must not starve the lanes.
            yield_now().await;
        }
    }

    /// Takes a stalled pass's turn: reads from it into `batch`, which is empty.
    pub(super) async fn take_turn(
        &self,
        control: &Control<T>,
        batch: &mut Batch<T>,
        limit: BatchLimit,
    ) {
        if let Some(item) = self.take_carried() {
            batch.add(item, limit);
        }
        self.read(control, || self.fill_batch(control, batch, limit))
            .await;
    }

    pub(super) fn take_carried(&self) -> Option<Weighed<T>> {
        lock(&self.carried).take()
    }

    /// Runs `stretch` until the pass ends or stalls, and tells the ledger which.
    async fn read(&self, control: &Control<T>, mut stretch: impl FnMut() -> Progress) {
        let mut progress = stretch();
        while progress == Progress::Paused {
            yield_now().await;
            progress = stretch();
        }
        let record = if progress == Progress::SourceEnded {
            self.contain(control, || lock(&self.source).end_pass());
            Ledger::end_pass
        } else {
            Ledger::stall_pass
        };
        control.update(|ledger| record(ledger, self.index, control.queue.stored()));
    }

    fn fill_queue(&self, control: &Control<T>) -> Progress {
        let fill = || {
            let mut source = lock(&self.source);
            let items = source
                .by_ref()
                .map(|built| self.unless_panicked(control, built));
            match control.queue.put_all(items.take(STRETCH)) {
                None => Progress::OutOfRoom,
                Some(STRETCH) => Progress::Paused,
                Some(_) => Progress::SourceEnded,
            }
        };
        self.contain(control, fill).unwrap_or(Progress::SourceEnded)
    }

    fn fill_batch(
        &self,
        control: &Control<T>,
        batch: &mut Batch<T>,
        limit: BatchLimit,
    ) -> Progress {
        let mut collected = 0;
        let fill = || {
            let mut source = lock(&self.source);
            for _ in 0..STRETCH {
                if batch.is_full(limit) || control.is_stopped() {
                    return Progress::OutOfRoom;
                }
                let Some(built) = source.next() else {
                    return Progress::SourceEnded;
                };
                let Some(item) = self.unless_panicked(control, built) else {
                    continue;
                };
                let bytes = control.contain(|| control.queue.weigh(&item)).unwrap_or(0);
                collected += 1;
                if let Some(too_large) = batch.add((item, bytes), limit) {
                    *lock(&self.carried) = Some(too_large);
                    return Progress::OutOfRoom;
                }
            }
            Progress::Paused
        };
        let progress = self.contain(control, fill).unwrap_or(Progress::SourceEnded);
        control.update(|ledger| ledger.record_collected(collected));
        progress
    }

    fn unless_panicked(
        &self,
        control: &Control<T>,
        built: Result<Option<T>, Panicked>,
    ) -> Option<T> {
        built.map_err(|Panicked| self.count_panic(control)).ok()?
    }

    /// A panic that gets this far is the source's own, so the pass cannot go on.
    fn contain<R>(&self, control: &Control<T>, call: impl FnOnce() -> R) -> Option<R> {
        control
            .catch(call)
            .map_err(|_| self.count_panic(control))
            .ok()
    }

    fn count_panic(&self, control: &Control<T>) {
        control.update(|ledger| ledger.count_collector_panic(self.index));
    }
}
