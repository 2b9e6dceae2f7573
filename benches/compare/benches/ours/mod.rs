//! permitq's queues, through the best call that they have for each job.

use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use compare::contender::{Async, Blocking, Contender, DRAIN};
use compare::item::Item;
use compare::job::{self, QueueOption, Shape, Subject};
use permitq::{LinkedQueue, MpmcQueue, MpscQueue, Options, Producer, StatsLevel, WorkQueue};

pub trait Backing: 'static {
    type Class;
    type Queue<T: Item>: WorkQueue<T> + Send + 'static;

    fn make<T: Item>(capacity: usize, options: Options<T>) -> Self::Queue<T>;
}

macro_rules! backing {
    ($alias:ident, $queue:ident, $class:ident) => {
        #[allow(dead_code)] // No target runs every backing.
        pub type $alias = Permitq<$queue<()>>;

        impl Backing for $queue<()> {
            type Class = job::$class;
            type Queue<T: Item> = $queue<T>;

            fn make<T: Item>(capacity: usize, options: Options<T>) -> $queue<T> {
                $queue::with_options(capacity.min($queue::<T>::MAX_CAPACITY), options).unwrap()
            }
        }
    };
}

backing!(Mpsc, MpscQueue, SingleConsumer);
backing!(Mpmc, MpmcQueue, MultiConsumer);
backing!(Linked, LinkedQueue, Linked);

/// Drains with `process_batch`, or with `drain_into`.
pub struct Permitq<B, const DRAIN_INTO: bool = false>(PhantomData<B>);

impl<B: Backing, const DRAIN_INTO: bool> Subject for Permitq<B, DRAIN_INTO> {
    type Class = B::Class;
}

impl<T: Item, B: Backing, const DRAIN_INTO: bool> Contender<T> for Permitq<B, DRAIN_INTO> {
    const DRAIN_PAUSES: bool = true;
    type Tx = Producer<T>;
    type Rx = B::Queue<T>;

    fn open(shape: Shape) -> (Self::Tx, Self::Rx) {
        let options = Options::new();
        let options = match shape.option {
            None => options,
            Some(QueueOption::Counts) => options.stats(StatsLevel::counts()),
            Some(QueueOption::TimingOneIn(items)) => options.stats(StatsLevel::timed(items)),
            Some(QueueOption::ByteBudget) => options.byte_budget(1 << 20, |_| 8),
            Some(QueueOption::ByteBudgetAndCounts) => options
                .byte_budget(1 << 20, |_| 8)
                .stats(StatsLevel::counts()),
        };
        let queue = B::make(shape.capacity, options);
        (queue.producer(), queue)
    }

    #[inline(always)]
    fn push(tx: &Self::Tx, item: T) -> bool {
        tx.try_push(item).is_ok()
    }

    #[inline(always)]
    fn take(rx: &mut Self::Rx) -> Option<T> {
        rx.try_take()
    }

    #[inline(always)]
    fn put(tx: &Self::Tx, build: impl FnOnce() -> T) -> bool {
        tx.try_put(build).is_ok()
    }

    #[inline(always)]
    fn push_batch(tx: &Self::Tx, _: &mut Vec<T>, numbers: Range<u64>) -> usize {
        tx.try_push_batch(numbers.map(T::build)).admitted
    }

    #[inline(always)]
    fn drain(rx: &mut Self::Rx, scratch: &mut Vec<T>, limit: usize, each: impl FnMut(T)) -> usize {
        if DRAIN_INTO {
            rx.drain_into(scratch, limit);
            scratch.drain(..).map(each).count()
        } else {
            rx.process_batch(limit, each)
        }
    }
}

impl<B: Backing> Blocking for Permitq<B> {
    #[inline(always)]
    fn send(tx: &Self::Tx, item: u64) {
        tx.push(item).unwrap();
    }

    #[inline(always)]
    fn send_with(tx: &Self::Tx, build: impl FnOnce() -> u64) {
        tx.put(build).unwrap();
    }

    #[inline(always)]
    fn receive(rx: &mut Self::Rx) -> u64 {
        rx.take().unwrap()
    }

    #[inline(always)]
    fn receive_many(rx: &mut Self::Rx, _: &mut Vec<u64>, wanted: usize, each: impl FnMut(u64)) {
        rx.wait(wanted, Duration::MAX);
        rx.process_batch(DRAIN, each);
    }
}

impl<T: Item, B: Backing> Async<T> for Permitq<B> {
    async fn send(tx: &Self::Tx, item: T) {
        tx.push_async(item).await.unwrap();
    }

    async fn send_with(tx: &Self::Tx, build: impl FnOnce() -> T + Send) {
        tx.put_async(build).await.unwrap();
    }

    async fn receive(rx: &mut Self::Rx) -> T {
        rx.take_async().await.unwrap()
    }

    async fn receive_many(
        rx: &mut Self::Rx,
        _: &mut Vec<T>,
        wanted: usize,
        each: impl FnMut(T) + Send,
    ) {
        rx.wait_async(wanted).await;
        rx.process_batch(DRAIN, each);
    }
}
