//! Running the collectors' passes, as the machine orders.
//!
//! An element is read only when its item has somewhere to go: a place in the queue, or room in a batch.
//! Each item goes there before the next is read, so a collector that gets stuck holds none.

use std::boxed::Box;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use std::vec::Vec;

use super::callbacks::Callbacks;
use super::control::Control;
use super::machine::{Progress, Stretch, Weighed};
use crate::meter::{Event, Meter};
use crate::ops::reserve::Reservation;

/// The most elements that a pass reads before it lets other tasks run.
const STRETCH: usize = 1024;

/// A collector's two closures and its pass, with their types erased.
trait Elements<T>: Send {
    /// Drops the pass, and begins another if one `is_wanted`.
    fn reset(&mut self, is_wanted: bool);

    /// Whether the pass is known to be over, without reading it.
    fn is_exhausted(&self) -> bool;

    /// The next element's item, if it has one. `None` at the end of the pass.
    fn read(&mut self, control: &Control<T>, has_panicked: &mut bool) -> Option<Option<T>>;
}

struct Closures<M, I, B> {
    make_source: M,
    pass: Option<I>,
    build: B,
}

impl<T, M, I, B> Elements<T> for Closures<M, I, B>
where
    M: FnMut() -> I + Send,
    I: Iterator + Send,
    B: FnMut(I::Item) -> Option<T> + Send,
{
    fn reset(&mut self, is_wanted: bool) {
        drop(self.pass.take());
        self.pass = is_wanted.then(&mut self.make_source);
    }

    fn is_exhausted(&self) -> bool {
        self.pass
            .as_ref()
            .is_none_or(|it| it.size_hint().1 == Some(0))
    }

    fn read(&mut self, control: &Control<T>, has_panicked: &mut bool) -> Option<Option<T>> {
        let element = self.pass.as_mut()?.next()?;
        // One bad element must not starve those behind it.
        let built = control.contain(|| (self.build)(element));
        *has_panicked |= built.is_none();
        Some(built.flatten())
    }
}

pub(crate) struct Collector<T> {
    pub(super) period: Duration,
    elements: Box<dyn Elements<T>>,
    /// Whether the stretch in progress has missed an element.
    has_panicked: bool,
}

/// All that a driver runs besides the exporters.
pub(super) type Parts<T, E> = (Arc<Callbacks<T, E>>, Vec<Collector<T>>);

/// Runs every collector until the worker is drained or stopped. `waker` wakes this future.
pub(super) async fn run<T, E>(
    mut collectors: Vec<Collector<T>>,
    waker: Waker,
    // Last, so that the collectors are dropped before the worker ends.
    callbacks: Arc<Callbacks<T, E>>,
) {
    let control = &*callbacks.control;
    let next = || poll_fn(|_| control.update(|state| state.poll_collector(&waker)));
    while let Some((index, stretch)) = next().await {
        let (progress, has_panicked) = collectors[index].run(stretch, control);
        control.tell(|machine| machine.handle_stretch(index, progress, has_panicked));
        control.let_others_run().await;
    }
    callbacks.hand_over_in_turn().await;
    if control.contain(|| drop(collectors)).is_none() {
        control.stop();
    }
}

impl<T> Collector<T> {
    pub(super) fn new<I: Iterator + Send + 'static>(
        period: Duration,
        make_source: impl FnMut() -> I + Send + 'static,
        build: impl FnMut(I::Item) -> Option<T> + Send + 'static,
    ) -> Self {
        let elements = Box::new(Closures {
            make_source,
            pass: None,
            build,
        });
        Self {
            period,
            elements,
            has_panicked: false,
        }
    }

    /// Returns why the stretch ended, and whether anything in it panicked.
    fn run(&mut self, stretch: Stretch, control: &Control<T>) -> (Progress, bool) {
        self.has_panicked = false;
        let read = control.contain(|| {
            if stretch == Stretch::First {
                self.elements.reset(true);
            }
            self.read_stretch(stretch == Stretch::Direct, control)
        });
        // A panic that gets this far is the source's own, so the pass cannot go on.
        let progress = read.unwrap_or(Progress::SourceEnded);
        if progress == Progress::SourceEnded {
            self.has_panicked |= control.contain(|| self.elements.reset(false)).is_none();
        }
        (progress, self.has_panicked || read.is_none())
    }

    fn read_stretch(&mut self, is_direct: bool, control: &Control<T>) -> Progress {
        let (queue, mut place) = (&*control.queue, None);
        for _ in 0..STRETCH {
            if self.elements.is_exhausted() {
                return Progress::SourceEnded;
            }
            // A declined element leaves its place for the next. Asking a closed queue would count as a
            // refusal in its statistics.
            if place.is_none() && !is_direct && !queue.is_closed() {
                place = Reservation::try_new(queue, None).ok();
            }
            if place.is_none() && !is_direct || control.is_stopped() {
                return Progress::OutOfRoom;
            }
            let Some(item) = self.elements.read(control, &mut self.has_panicked) else {
                return Progress::SourceEnded;
            };
            let Some((item, bytes)) = item.map(|item| weigh(item, control)) else {
                if let Some(meter) = queue.meter().filter(|_| !is_direct) {
                    meter.count(Event::Declined);
                }
                continue;
            };
            if let Some(place) = place.take() {
                place.fill_weighed(item, bytes);
            } else if !control.tell(|machine| machine.handle_collected((item, bytes))) {
                return Progress::OutOfRoom;
            }
        }
        Progress::Paused
    }
}

/// The read cannot be undone, so an item whose size function panics goes as one of no size.
fn weigh<T>(item: T, control: &Control<T>) -> Weighed<T> {
    let budget = control.queue.budget();
    let bytes = budget.and_then(|budget| control.contain(|| budget.weigh(&item)));
    (item, bytes.unwrap_or(0))
}
