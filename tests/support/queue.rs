//! One type for every subject. Closures pass as trait objects, so the library is compiled once per
//! item type, not once per test.

use std::sync::{Arc, Mutex};

use permitq::{
    Admission, BatchAdmission, LinkedQueue, MpmcQueue, MpscQueue, OwnedReservation, Producer,
    Refused, Rejected, Reservation, Reservations, RetryStrategy, Sender, WorkQueue,
};

use super::{Door, Subject, Verdict};

pub(super) enum Handle<T> {
    Mpsc(MpscQueue<T>),
    Mpmc(MpmcQueue<T>),
    Linked(LinkedQueue<T>),
}

type Ballast<'a, T> = Mutex<Option<Reservations<'a, T>>>;

/// A consuming handle of some [`Subject`], with the calls of [`WorkQueue`].
pub struct Queue<'a, T> {
    pub subject: Subject,
    handle: Handle<T>,
    /// Takes the admission calls, if the subject says so.
    producer: Option<Producer<T>>,
    /// Places kept from the test, and left out of `in_use` and `is_finished`.
    ballast: Option<Arc<Ballast<'a, T>>>,
}

macro_rules! on_handle {
    ($handle:expr, $queue:ident => $call:expr) => {
        match $handle {
            Handle::Mpsc($queue) => $call,
            Handle::Mpmc($queue) => $call,
            Handle::Linked($queue) => $call,
        }
    };
}

macro_rules! at_door {
    ($this:expr, $door:ident => $call:expr) => {
        match &$this.producer {
            Some($door) => $call,
            None => on_handle!(&$this.handle, $door => $call),
        }
    };
}

/// Calls that take no closure, and so pass straight through.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        pub fn $name(&self, $($argument: $type),*) -> $result {
            at_door!(self, door => door.$name($($argument),*))
        }
    )*};
}

/// Lets an `FnOnce` go behind `&mut dyn FnMut`, without allocating.
fn once<A, R>(call: impl FnOnce(A) -> R) -> impl FnMut(A) -> R {
    let mut call = Some(call);
    move |argument| call.take().expect("called twice")(argument)
}

fn thunk<R>(call: impl FnOnce() -> R) -> impl FnMut() -> R {
    let mut call = once(|()| call());
    move || call(())
}

impl<'a, T> Queue<'a, T> {
    pub(super) fn new(subject: Subject, handle: Handle<T>) -> Self {
        let producer = (subject.door == Door::Producer)
            .then(|| on_handle!(&handle, queue => queue.producer()));
        Self {
            subject,
            handle,
            producer,
            ballast: None,
        }
    }

    pub(super) fn with_ballast(mut self, ballast: Reservations<'a, T>) -> Self {
        self.ballast = Some(Arc::new(Mutex::new(Some(ballast))));
        self
    }

    /// A clone of the handle, unless the backing has a single consumer.
    pub fn second_consumer(&self) -> Option<Self> {
        let handle = match &self.handle {
            Handle::Mpsc(_) => return None,
            Handle::Mpmc(queue) => Handle::Mpmc(queue.clone()),
            Handle::Linked(queue) => Handle::Linked(queue.clone()),
        };
        Some(Self {
            ballast: self.ballast.clone(),
            ..Self::new(self.subject, handle)
        })
    }

    /// Pushes items that must fit.
    #[track_caller]
    pub fn store(&self, items: impl IntoIterator<Item = T>) {
        for item in items {
            self.try_push(item).unwrap();
        }
    }

    /// Takes every visible item.
    pub fn take_all(&mut self) -> Vec<T> {
        std::iter::from_fn(|| self.try_take()).collect()
    }

    forward! {
        fn try_push(item: T) -> Result<(), Rejected<T>>;
        fn try_reserve() -> Result<Reservation<'_, T>, Refused>;
        fn try_reserve_sized(estimate: usize) -> Result<Reservation<'_, T>, Refused>;
        fn try_reserve_many(count: usize) -> Result<Reservations<'_, T>, Refused>;
        fn try_reserve_owned() -> Result<OwnedReservation<T>, Refused>;
        fn close() -> ();
        fn is_closed() -> bool;
        fn capacity() -> Option<usize>;
        fn byte_budget() -> Option<usize>;
        fn bytes_in_use() -> usize;
    }

    pub fn try_put(&self, build: impl FnOnce() -> T) -> Result<(), Refused> {
        let build: &mut dyn FnMut() -> T = &mut thunk(build);
        at_door!(self, door => door.try_put(build))
    }

    pub fn try_put_sized(&self, estimate: usize, build: impl FnOnce() -> T) -> Result<(), Refused> {
        let build: &mut dyn FnMut() -> T = &mut thunk(build);
        at_door!(self, door => door.try_put_sized(estimate, build))
    }

    pub fn try_put_if(&self, build: impl FnOnce() -> Option<T>) -> Result<Admission, Refused> {
        let build: &mut dyn FnMut() -> Option<T> = &mut thunk(build);
        at_door!(self, door => door.try_put_if(build))
    }

    pub fn try_put_batch<I: IntoIterator>(
        &self,
        source: I,
        mut build: impl FnMut(I::Item) -> Option<T>,
    ) -> BatchAdmission<I::IntoIter> {
        let build: &mut dyn FnMut(I::Item) -> Option<T> = &mut build;
        at_door!(self, door => door.try_put_batch(source, build))
    }

    pub fn try_push_batch<I: IntoIterator<Item = T>>(
        &self,
        items: I,
    ) -> BatchAdmission<I::IntoIter> {
        at_door!(self, door => door.try_push_batch(items))
    }

    pub fn in_use(&self) -> usize {
        let ballast = self.ballast.as_ref().map(|ballast| ballast.lock().unwrap());
        let held = ballast.as_deref().and_then(Option::as_ref);
        at_door!(self, door => door.in_use()) - held.map_or(0, ExactSizeIterator::len)
    }

    pub fn is_finished(&self) -> bool {
        if let Some(ballast) = self.ballast.as_ref().filter(|_| self.is_closed()) {
            // Nothing can claim these places any more.
            ballast.lock().unwrap().take();
        }
        on_handle!(&self.handle, queue => queue.is_finished())
    }

    pub fn producer(&self) -> Producer<T> {
        on_handle!(&self.handle, queue => queue.producer())
    }

    pub fn sender(&self) -> Sender<T> {
        on_handle!(&self.handle, queue => queue.sender())
    }

    pub fn try_take(&mut self) -> Option<T> {
        on_handle!(&mut self.handle, queue => queue.try_take())
    }

    pub fn process<R>(&mut self, work: impl FnOnce(T) -> R) -> Option<R> {
        let work: &mut dyn FnMut(T) -> R = &mut once(work);
        on_handle!(&mut self.handle, queue => queue.process(work))
    }

    pub fn process_batch(&mut self, limit: usize, mut work: impl FnMut(T)) -> usize {
        let work: &mut dyn FnMut(T) = &mut work;
        on_handle!(&mut self.handle, queue => queue.process_batch(limit, work))
    }

    pub fn drain_into(&mut self, items: &mut Vec<T>, limit: usize) -> usize {
        on_handle!(&mut self.handle, queue => queue.drain_into(items, limit))
    }

    pub fn process_or_handle<E>(
        &mut self,
        mut work: impl FnMut(&mut T) -> Result<(), E>,
        mut handle: impl FnMut(T, E),
    ) -> bool {
        let work: &mut dyn FnMut(&mut T) -> Result<(), E> = &mut work;
        let handle: &mut dyn FnMut(T, E) = &mut handle;
        on_handle!(&mut self.handle, queue => queue.process_or_handle(work, handle))
    }

    pub fn process_or_retry<E>(
        &mut self,
        mut work: impl FnMut(&mut T) -> Result<(), E>,
        strategy: &mut dyn RetryStrategy<T, E>,
    ) -> Verdict<T, E> {
        let work: &mut dyn FnMut(&mut T) -> Result<(), E> = &mut work;
        on_handle!(&mut self.handle, queue => queue.process_or_retry(work, strategy)).into()
    }

    pub fn clear(&mut self) -> usize {
        on_handle!(&mut self.handle, queue => queue.clear())
    }

    pub fn close_and_clear(&mut self) -> usize {
        on_handle!(&mut self.handle, queue => queue.close_and_clear())
    }
}
