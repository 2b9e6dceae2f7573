//! The byte budget, a second counter beside the places. An item's number is its size.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use permitq_loom::Refused::Full;
use permitq_loom::Wake;

use crate::fixture::{Fixture, push, put};
use crate::item::item;
use crate::queue::{Backing, Queue};
use crate::support::explore;

models!(all:
    the_last_bytes_go_to_one_producer,
    an_overdraft_against_a_push,
    a_take_wakes_a_producer_short_of_bytes,
    a_smaller_item_wakes_a_producer_short_of_bytes,
    a_producer_short_of_bytes_wakes_a_watcher,
    a_refusal_for_bytes_wakes_a_watcher,
    too_few_bytes_back_leaves_the_queue_full,
    reserving_the_last_bytes_wakes_a_watcher,
    an_item_that_takes_the_last_bytes_wakes_a_watcher,
    an_item_wakes_a_watcher_once_a_producer_is_short_of_bytes,
);

fn the_last_bytes_go_to_one_producer(backing: Backing) {
    let outcomes = [(Ok(()), Err(Full), vec![6]), (Err(Full), Ok(()), vec![7])];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::with_budget(backing, 2, 10, &[]);
        let (first, second) = order.race(
            queue.producing(|p| p.try_put_sized(6, || item(6))),
            queue.producing(|p| push(p, 7)),
        );
        (first, second, queue.rest())
    });
}

fn an_overdraft_against_a_push(backing: Backing) {
    explore(2, &[(Ok(()), 14), (Err(Full), 9)], move |order| {
        let queue = Fixture::with_budget(backing, 2, 10, &[]);
        let ((), pushed) = order.race(
            queue.producing(|p| p.try_put_sized(1, || item(9)).unwrap()),
            queue.producing(|p| push(p, 5)),
        );
        let bytes = queue.producer.bytes_in_use();
        assert_eq!(usize::from(queue.rest().iter().sum::<u8>()), bytes);
        (pushed, bytes)
    });
}

fn a_take_wakes_a_producer_short_of_bytes(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::with_budget(backing, 2, 10, &[6]);
        let put = queue.sized_put_task(7);
        let (done, _) = order.race(put.running(), queue.consuming(Queue::try_take));
        assert_eq!(put.output(), Ok(()));
        queue.assert_rest(&[7]);
        done
    });
}

/// No place comes back here, only the bytes by which the estimate was too high.
fn a_smaller_item_wakes_a_producer_short_of_bytes(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::with_budget(backing, 2, 10, &[]);
        let fill = fill_later(&queue, 9, 1);
        let put = queue.sized_put_task(7);
        let (done, _) = order.race(put.running(), fill);
        assert_eq!(put.output(), Ok(()));
        assert_eq!(queue.rest().len(), 2);
        done
    });
}

fn a_producer_short_of_bytes_wakes_a_watcher(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::with_budget(backing, 3, 10, &[6]);
        let (wait, put) = (queue.wait_task(3), queue.sized_put_task(7));
        let (done, _) = order.race(wait.running(), put.running());
        assert_eq!(wait.output(), Wake::Ready);
        assert_eq!(queue.handle().try_take(), Some(6));
        assert_eq!(put.output(), Ok(()));
        queue.assert_rest(&[7]);
        done
    });
}

fn a_refusal_for_bytes_wakes_a_watcher(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::with_budget(backing, 3, 10, &[6]);
        let wait = queue.wait_task(3);
        let (done, pushed) = order.race(wait.running(), queue.producing(|p| push(p, 7)));
        assert_eq!((pushed, wait.output()), (Err(Full), Wake::Ready));
        done
    });
}

/// Bytes coming back end the shortage, so the producer that still lacks them must report it anew.
fn too_few_bytes_back_leaves_the_queue_full(backing: Backing) {
    explore(2, &[Wake::Ready], move |order| {
        let queue = Fixture::with_budget(backing, 4, 10, &[2, 6]);
        let put = queue.sized_put_task(7);
        order.race(put.running(), queue.consuming(Queue::try_take));
        assert!(!put.running()());
        queue.wait_task(3).output()
    });
}

#[test]
fn a_shortage_ends_when_the_bytes_come_back() {
    explore(2, &[false, true], |order| {
        let queue = Fixture::with_budget(Backing::Mpsc, 4, 10, &[6]);
        let (granted, _) = order.race(
            queue.producing(|p| p.try_reserve_sized(7).is_ok()),
            queue.consuming(Queue::try_take),
        );
        push(&queue.producer, 1).unwrap();
        assert!(
            !queue.wait_task(3).running()(),
            "one byte of ten is not full"
        );
        granted
    });
}

fn reserving_the_last_bytes_wakes_a_watcher(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::with_budget(backing, 3, 10, &[6]);
        let wait = queue.wait_task(3);
        let reserve = queue.producing(|p| std::mem::forget(p.try_reserve_sized(4).unwrap()));
        let (done, ()) = order.race(wait.running(), reserve);
        assert_eq!(wait.output(), Wake::Ready);
        done
    });
}

/// A put's bytes are charged after its place is taken, so only its store can show them to the watcher.
fn an_item_that_takes_the_last_bytes_wakes_a_watcher(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::with_budget(backing, 3, 10, &[6]);
        let wait = queue.wait_task(3);
        let (done, ()) = order.race(wait.running(), queue.producing(|p| put(p, 4).unwrap()));
        assert_eq!(wait.output(), Wake::Ready);
        done
    });
}

/// Either may come last: the item that makes the queue worth draining, or the producer's sleep.
fn an_item_wakes_a_watcher_once_a_producer_is_short_of_bytes(backing: Backing) {
    explore(2, &[Wake::Ready], move |order| {
        let queue = Fixture::with_budget(backing, 3, 10, &[]);
        let fill = fill_later(&queue, 6, 6);
        let (wait, put) = (queue.wait_task(3).asleep(), queue.sized_put_task(7));
        order.race(fill, put.running());
        let wake = wait.output();
        assert_eq!(queue.handle().try_take(), Some(6));
        assert_eq!(put.output(), Ok(()));
        queue.assert_rest(&[7]);
        wake
    });
}

/// Reserves `estimate` bytes now, and returns a role that fills them with an item of `size`.
fn fill_later(queue: &Fixture, estimate: usize, size: u8) -> impl FnOnce() + use<> {
    // A sized reservation borrows its producer, so a future holds the two together.
    let producer = queue.producer.clone();
    let mut steps = Box::pin(async move {
        let place = producer.try_reserve_sized(estimate).unwrap();
        let mut turns = [Poll::Pending, Poll::Ready(())].into_iter();
        poll_fn(|_| turns.next().unwrap()).await;
        place.fill(item(size));
    });
    let mut step = move || steps.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(step().is_pending());
    move || assert!(step().is_ready())
}
