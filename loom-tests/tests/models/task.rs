//! An executor for one future, which polls it only when it has been woken.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use loom::sync::atomic::AtomicBool;
use permitq_loom::Refused;

use crate::fixture::Fixture;
use crate::item::{Item, item};

pub struct Task<R> {
    state: Rc<RefCell<State<R>>>,
    woken: Arc<Woken>,
}

enum State<R> {
    Running(Pin<Box<dyn Future<Output = R>>>),
    Done(R),
    Cancelled,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.swap(true, Release);
    }
}

impl<R> Task<R> {
    pub fn new(future: impl Future<Output = R> + 'static) -> Self {
        Self {
            state: Rc::new(RefCell::new(State::Running(Box::pin(future)))),
            woken: Arc::new(Woken(AtomicBool::new(true))),
        }
    }

    /// Puts the task to sleep before the race begins.
    pub fn asleep(self) -> Self {
        assert!(!self.running()(), "the task had nothing to wait for");
        self
    }

    /// Has the task polled again for no reason, as `select!` does.
    pub fn nudged(self) -> Self {
        Waker::from(Arc::clone(&self.woken)).wake();
        self
    }

    /// A role that polls until the task is done or asleep, and returns whether it is done.
    pub fn running(&self) -> impl FnOnce() -> bool + use<R> {
        let (state, woken) = (Rc::clone(&self.state), Arc::clone(&self.woken));
        move || {
            let waker = Waker::from(Arc::clone(&woken));
            let mut state = state.borrow_mut();
            let mut polls = 0;
            while let State::Running(future) = &mut *state {
                if !woken.0.swap(false, Acquire) {
                    return false;
                }
                polls += 1;
                if polls > 2 {
                    // A stalled future wakes itself once. One that does so again is waiting for another thread.
                    loom::thread::yield_now();
                }
                if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker))
                {
                    *state = State::Done(output);
                }
            }
            true
        }
    }

    /// A role that drops the future.
    pub fn cancelling(&self) -> impl FnOnce() + use<R> {
        let state = Rc::clone(&self.state);
        move || drop(state.replace(State::Cancelled))
    }

    /// The output, which the wake-ups sent so far must be enough to reach.
    #[track_caller]
    pub fn output(self) -> R {
        self.running()();
        match self.state.replace(State::Cancelled) {
            State::Done(output) => output,
            State::Running(_) => panic!("a wake-up was lost"),
            State::Cancelled => panic!("the task was cancelled"),
        }
    }
}

// A fixture's handle is lent to one role or task at a time.
#[allow(clippy::await_holding_refcell_ref)]
impl Fixture {
    pub fn put_task(&self, number: u8) -> Task<Result<(), Refused>> {
        let producer = self.producer.clone();
        Task::new(async move { producer.put_async(|| item(number)).await })
    }

    /// Reserves `size` bytes, and fills them with the item of that size.
    pub fn sized_put_task(&self, size: u8) -> Task<Result<(), Refused>> {
        let producer = self.producer.clone();
        Task::new(async move {
            let place = producer.reserve_sized_async(size.into()).await?;
            place.fill(item(size));
            Ok(())
        })
    }

    /// Reserves a place for each of `numbers`, all at once, and fills them.
    pub fn put_many_task(&self, numbers: &'static [u8]) -> Task<Result<(), Refused>> {
        let producer = self.producer.clone();
        Task::new(async move {
            let places = producer.reserve_many_async(numbers.len()).await?;
            places
                .zip(numbers)
                .for_each(|(place, &n)| place.fill(item(n)));
            Ok(())
        })
    }

    /// Waits for one item, and then for another.
    pub fn take_two_task(&self) -> Task<[Option<u8>; 2]> {
        let queue = self.lend();
        Task::new(async move {
            let mut queue = queue.borrow_mut();
            let first = queue.take_async().await.map(Item::number);
            [first, queue.take_async().await.map(Item::number)]
        })
    }

    pub fn take_task(&self) -> Task<Option<u8>> {
        let queue = self.lend();
        Task::new(async move { queue.borrow_mut().take_async().await.map(Item::number) })
    }

    /// Takes through a handle of its own.
    pub fn other_take_task(&self) -> Task<Option<u8>> {
        let mut queue = self.handle().another_handle();
        Task::new(async move { queue.take_async().await.map(Item::number) })
    }

    pub fn wait_task(&self, at_least: usize) -> Task<permitq_loom::Wake> {
        let queue = self.lend();
        Task::new(async move { queue.borrow().wait_async(at_least).await })
    }
}
