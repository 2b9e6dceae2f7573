//! Running the collectors' passes, as the machine orders.
//!
//! An element is read only when its item has somewhere to go: a place in the queue, or room in a batch.
//! Each item goes there before the next is read, so a collector that gets stuck holds none.

use std::boxed::Box;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use std::vec::Vec;

use super::callbacks::Callbacks;
use super::control::Control;
use super::machine::{CollectorCommand, Progress, Weighed};

/// The most elements that a pass reads before it lets other tasks run.
const STRETCH: usize = 1024;

/// Making one element's item panicked.
struct Panicked;

/// A collector's two closures and its pass, with their types erased. Each element of the pass comes
/// out as its item, or as `None` if it was declined.
trait Source<T>: Iterator<Item = Result<Option<T>, Panicked>> + Send {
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

pub(super) struct Collector<T> {
    pub(super) period: Duration,
    source: Box<dyn Source<T>>,
}

impl<T> Collector<T> {
    pub(super) fn new<I: Iterator + Send + 'static>(
        period: Duration,
        make_source: impl FnMut() -> I + Send + 'static,
        build: impl FnMut(I::Item) -> Option<T> + Send + 'static,
    ) -> Self {
        let source = Box::new(Closures {
            make_source,
            pass: None,
            build,
        });
        Self { period, source }
    }
}

/// Runs every collector until the worker is drained or stopped. `waker` wakes this future.
pub(super) async fn run<T, E>(
    mut collectors: Vec<Collector<T>>,
    waker: Waker,
    // Last, so that the collectors are dropped before the worker ends.
    callbacks: Arc<Callbacks<T, E>>,
) {
    let control = &*callbacks.control;
    loop {
        let command = poll_fn(|_| control.update(|state| state.poll_collector(&waker))).await;
        let (CollectorCommand::Begin(index)
        | CollectorCommand::Store(index)
        | CollectorCommand::Read(index)) = command
        else {
            break;
        };
        let source = &mut *collectors[index].source;
        let progress = Pass {
            index,
            source,
            control,
        }
        .run_stretch(command);
        control.update(|state| {
            (state.machine).handle_progress(index, progress, control.queue.stored())
        });
        control.let_others_run().await;
    }
    // A task's lanes cancel their exports first, so that no batch is missed or out of order.
    control.let_others_run().await;
    callbacks.hand_over();
    if control.contain(|| drop(collectors)).is_none() {
        control.stop();
    }
}

struct Pass<'a, T> {
    index: usize,
    source: &'a mut dyn Source<T>,
    control: &'a Control<T>,
}

impl<T> Pass<'_, T> {
    fn run_stretch(mut self, command: CollectorCommand) -> Progress {
        let progress = self.contain(|pass| match command {
            CollectorCommand::Read(_) => pass.fill_batch(),
            CollectorCommand::Begin(_) => {
                pass.source.begin_pass();
                pass.fill_queue()
            }
            _ => pass.fill_queue(),
        });
        // A panic that gets this far is the source's own, so the pass cannot go on.
        let progress = progress.unwrap_or(Progress::SourceEnded);
        if progress == Progress::SourceEnded {
            self.contain(|pass| pass.source.end_pass());
        }
        progress
    }

    fn fill_queue(&mut self) -> Progress {
        let (queue, mut place) = (&self.control.queue, None);
        for _ in 0..STRETCH {
            if self.source.size_hint().1 == Some(0) {
                return Progress::SourceEnded;
            }
            // A declined element leaves its place for the next.
            place = place.or_else(|| queue.try_reserve());
            if place.is_none() || self.control.is_stopped() {
                return Progress::OutOfRoom;
            }
            match self.read() {
                None => return Progress::SourceEnded,
                Some(None) => queue.count_declined(),
                Some(Some((item, bytes))) => {
                    (place.take().expect("it was tested")).fill_weighed(item, bytes)
                }
            }
        }
        Progress::Paused
    }

    fn fill_batch(&mut self) -> Progress {
        for _ in 0..STRETCH {
            if self.control.is_stopped() {
                return Progress::OutOfRoom;
            }
            let Some(item) = self.read() else {
                return Progress::SourceEnded;
            };
            let hand_in =
                |item| (self.control).update(|state| state.machine.handle_collected(item));
            if item.map(hand_in) == Some(false) {
                return Progress::OutOfRoom;
            }
        }
        Progress::Paused
    }

    /// The next element's item, if it has one. `None` at the end of the source.
    fn read(&mut self) -> Option<Option<Weighed<T>>> {
        let item = self.source.next()?.unwrap_or_else(|Panicked| {
            self.count_panic();
            None
        });
        Some(item.map(|item| {
            // The read cannot be undone, so an item that cannot be weighed goes as one of no size.
            let bytes = self.control.contain(|| self.control.queue.weigh(&item));
            (item, bytes.unwrap_or(0))
        }))
    }

    fn contain<R>(&mut self, call: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let control = self.control;
        let panic = match control.catch(|| call(self)) {
            Ok(result) => return Some(result),
            Err(panic) => panic,
        };
        self.count_panic();
        control.contain(|| drop(panic));
        None
    }

    fn count_panic(&self) {
        (self.control).update(|state| state.machine.handle_collector_panic(self.index));
    }
}
