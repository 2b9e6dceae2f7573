//! Moving items with the calls that sleep, on threads and on tokio's tasks.

use std::pin::Pin;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

use super::form::PUT;
use super::take::SINGLES;
use super::{Share, Shared, clones, sole};
use crate::contender::{Async, Blocking, Contender, DRAIN};
use crate::item::{Item, Tally};
use crate::job::{Job, Shape, per_item, percentile};
use crate::threads::{Role, time_together};

/// What one task does. Boxed, so that tokio's task machinery is compiled once.
type Task = Pin<Box<dyn Future<Output = Tally> + Send>>;

static ONE_THREAD: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().unwrap());
static TWO_THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .build()
        .unwrap()
});

/// Runs the tasks to their end. Returns the time that took, and what each received.
fn time_tasks(shape: Shape, tasks: Vec<Task>) -> (Duration, Vec<Tally>) {
    let runtime = if shape.one_thread {
        &*ONE_THREAD
    } else {
        &*TWO_THREADS
    };
    let start = Instant::now();
    let tasks: Vec<_> = tasks.into_iter().map(|task| runtime.spawn(task)).collect();
    let join = |task| Result::unwrap(runtime.block_on(task));
    let tallies = tasks.into_iter().map(join).collect();
    (start.elapsed(), tallies)
}

/// How many items each producer sends, and how many each consumer waits for.
fn quotas(shape: Shape, items: u64) -> (u64, u64) {
    let unit = items.div_ceil(shape.producers * shape.consumers);
    (unit * shape.consumers, unit * shape.producers)
}

fn wanted(quota: u64, tally: Tally) -> usize {
    DRAIN.min((quota - tally.count) as usize)
}

/// Producer threads feed consumer threads.
pub struct Threads<const FORM: u8, const TAKE: u8>;

impl<C: Blocking, const FORM: u8, const TAKE: u8> Job<C> for Threads<FORM, TAKE> {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        threads::<C, FORM, TAKE>(shape, items, sole)
    }
}

impl<C: Blocking<Rx: Clone>, const FORM: u8> Job<C> for Shared<Threads<FORM, SINGLES>> {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        threads::<C, FORM, SINGLES>(shape, items, clones)
    }
}

fn threads<C: Blocking, const FORM: u8, const TAKE: u8>(
    shape: Shape,
    items: u64,
    share: Share<C::Rx>,
) -> Vec<f64> {
    let (tx, rx) = C::open(shape);
    let (each, quota) = quotas(shape, items);
    let mut tallies = vec![Tally::default(); shape.consumers as usize];
    let mut roles: Vec<Role<'_>> = Vec::new();
    for _ in 0..shape.producers {
        let tx = tx.clone();
        roles.push(Box::new(move || {
            for number in 0..each {
                match FORM {
                    PUT => C::send_with(&tx, || number),
                    _ => C::send(&tx, number),
                }
            }
        }));
    }
    for (mut rx, result) in share(rx, shape.consumers).into_iter().zip(&mut tallies) {
        roles.push(Box::new(move || {
            let (mut tally, mut scratch) = (Tally::default(), Vec::new());
            while tally.count < quota {
                if TAKE == SINGLES {
                    tally.add(&C::receive(&mut rx));
                } else {
                    let wanted = wanted(quota, tally);
                    C::receive_many(&mut rx, &mut scratch, wanted, |item| tally.add(&item));
                }
            }
            *result = tally;
        }));
    }
    let elapsed = time_together(roles);
    Tally::check(&tallies, shape.producers, each);
    per_item(elapsed, each * shape.producers)
}

/// Producer tasks feed consumer tasks.
pub struct Tasks<const FORM: u8, const TAKE: u8, T = u64>(T);

impl<C: Async<T>, const FORM: u8, const TAKE: u8, T: Item> Job<C> for Tasks<FORM, TAKE, T> {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        tasks::<C, T, FORM, TAKE>(shape, items, sole)
    }
}

impl<C: Async<Rx: Clone>, const FORM: u8> Job<C> for Shared<Tasks<FORM, SINGLES>> {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        tasks::<C, u64, FORM, SINGLES>(shape, items, clones)
    }
}

fn tasks<C: Async<T>, T: Item, const FORM: u8, const TAKE: u8>(
    shape: Shape,
    items: u64,
    share: Share<C::Rx>,
) -> Vec<f64> {
    let (tx, rx) = C::open(shape);
    let (each, quota) = quotas(shape, items);
    let mut tasks: Vec<Task> = Vec::new();
    for _ in 0..shape.producers {
        let tx = tx.clone();
        tasks.push(Box::pin(async move {
            for number in 0..each {
                match FORM {
                    PUT => C::send_with(&tx, move || T::build(number)).await,
                    _ => C::send(&tx, T::build(number)).await,
                }
            }
            Tally::default()
        }));
    }
    for mut rx in share(rx, shape.consumers) {
        tasks.push(Box::pin(async move {
            let (mut tally, mut scratch) = (Tally::default(), Vec::new());
            while tally.count < quota {
                if TAKE == SINGLES {
                    tally.add(&C::receive(&mut rx).await);
                } else {
                    let wanted = wanted(quota, tally);
                    C::receive_many(&mut rx, &mut scratch, wanted, |item| tally.add(&item)).await;
                }
            }
            tally
        }));
    }
    let (elapsed, tallies) = time_tasks(shape, tasks);
    Tally::check(&tallies, shape.producers, each);
    per_item(elapsed, each * shape.producers)
}

/// Two threads pass one item back and forth. The time is for the round trip.
pub struct ThreadPingPong;

impl<C: Blocking> Job<C> for ThreadPingPong {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        let ((ping, mut pinged), (pong, mut ponged)) = (C::open(shape), C::open(shape));
        // So that no channel closes while its last item is still on the way.
        let _open = pong.clone();
        let mut result = Tally::default();
        let returned = &mut result;
        let elapsed = time_together(vec![
            Box::new(move || {
                let mut tally = Tally::default();
                for number in 0..items {
                    C::send(&ping, number);
                    tally.add(&C::receive(&mut ponged));
                }
                *returned = tally;
            }),
            Box::new(move || (0..items).for_each(|_| C::send(&pong, C::receive(&mut pinged)))),
        ]);
        Tally::check(&[result], 1, items);
        per_item(elapsed, items)
    }
}

/// The same, between two tasks.
pub struct TaskPingPong;

impl<C: Async> Job<C> for TaskPingPong {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        let ((ping, mut pinged), (pong, mut ponged)) = (C::open(shape), C::open(shape));
        let _open = pong.clone();
        let serve = async move {
            let mut tally = Tally::default();
            for number in 0..items {
                C::send(&ping, number).await;
                tally.add(&C::receive(&mut ponged).await);
            }
            tally
        };
        let answer = async move {
            for _ in 0..items {
                let number = C::receive(&mut pinged).await;
                C::send(&pong, number).await;
            }
            Tally::default()
        };
        let (elapsed, tallies) = time_tasks(shape, vec![Box::pin(serve), Box::pin(answer)]);
        Tally::check(&tallies, 1, items);
        per_item(elapsed, items)
    }
}

const LATENCIES: &[&str] = &["median", "99th percentile"];

/// Pushes each number after a sleep of the shape's pause, and returns when each was pushed.
fn push_slowly<C: Contender>(tx: &C::Tx, shape: Shape, items: u64) -> Vec<Instant> {
    let push = |number| {
        thread::sleep(shape.pause.unwrap());
        let now = Instant::now();
        while !C::push(tx, number) {
            thread::yield_now();
        }
        now
    };
    (0..items).map(push).collect()
}

fn latencies(pushed: &[Instant], received: &[(u64, Instant)]) -> Vec<f64> {
    let numbers = received.iter().map(|&(number, _)| number);
    assert!(
        numbers.eq(0..pushed.len() as u64),
        "what arrived is not what was sent"
    );
    let mut nanos: Vec<_> = std::iter::zip(pushed, received)
        .map(|(&pushed, &(_, received))| (received - pushed).as_nanos() as u64)
        .collect();
    vec![percentile(&mut nanos, 50), percentile(&mut nanos, 99)]
}

/// The time from a push to a sleeping thread having its item.
pub struct WakeThread;

impl<C: Blocking> Job<C> for WakeThread {
    const FIGURES: &[&str] = LATENCIES;

    fn run(shape: Shape, items: u64) -> Vec<f64> {
        let (tx, mut rx) = C::open(shape);
        let (mut pushed, mut received) = (Vec::new(), Vec::new());
        let (sender, pushes) = (tx.clone(), &mut pushed);
        time_together(vec![
            Box::new(move || *pushes = push_slowly::<C>(&sender, shape, items)),
            Box::new(|| received.extend((0..items).map(|_| (C::receive(&mut rx), Instant::now())))),
        ]);
        latencies(&pushed, &received)
    }
}

/// The same, from a thread to a sleeping task.
pub struct WakeTask;

impl<C: Async> Job<C> for WakeTask {
    const FIGURES: &[&str] = LATENCIES;

    fn run(shape: Shape, items: u64) -> Vec<f64> {
        let (tx, mut rx) = C::open(shape);
        let consumer: Pin<Box<dyn Future<Output = _> + Send>> = Box::pin(async move {
            let mut received = Vec::with_capacity(items as usize);
            for _ in 0..items {
                received.push((C::receive(&mut rx).await, Instant::now()));
            }
            received
        });
        let consumer = TWO_THREADS.spawn(consumer);
        let pushed = push_slowly::<C>(&tx, shape, items);
        latencies(&pushed, &TWO_THREADS.block_on(consumer).unwrap())
    }
}
