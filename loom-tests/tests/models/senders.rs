//! The last `Sender` closes the queue, and `closed_async` hears of it.

use std::rc::Rc;

use loom::cell::Cell;
use permitq_loom::Refused::Closed;
use permitq_loom::{Producer, Sender};

use crate::fixture::{Fixture, put};
use crate::item::{Item, item};
use crate::queue::Backing;
use crate::support::explore;
use crate::task::Task;

models!(all:
    the_last_sender_against_a_put,
    no_senders_item_is_shut_out,
    the_last_sender_ends_a_takers_wait,
    the_close_shows_what_every_sender_did,
    close_wakes_whoever_awaits_it,
    close_against_the_first_listener,
    close_against_a_listener_that_leaves,
);

fn closed_task(queue: &Fixture) -> Task<()> {
    let producer = queue.producer.clone();
    Task::new(async move { producer.closed_async().await })
}

/// A `Producer` does not keep the queue open, but a place that it was granted does.
fn the_last_sender_against_a_put(backing: Backing) {
    explore(2, &[(Ok(()), Some(1)), (Err(Closed), None)], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let sender = queue.handle().sender();
        let take = queue.take_task().asleep();
        let ((), put) = order.race(|| drop(sender), queue.producing(|p| put(p, 1)));
        let taken = take.output();
        assert!(queue.handle().is_finished());
        (put, taken)
    });
}

fn no_senders_item_is_shut_out(backing: Backing) {
    explore(2, &[vec![1, 2], vec![2, 1]], move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let send = |number| {
            let sender = queue.handle().sender();
            move || sender.try_push(item(number)).unwrap()
        };
        order.race(send(1), send(2));
        assert!(queue.producer.is_closed());
        queue.rest()
    });
}

fn the_last_sender_ends_a_takers_wait(backing: Backing) {
    explore(1, &[false, true], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let (sender, take) = (queue.handle().sender(), queue.take_two_task());
        let (done, ()) = order.race(take.running(), move || sender.try_push(item(1)).unwrap());
        assert_eq!(take.output(), [Some(1), None]);
        done
    });
}

/// Loom fails a read of the cell that is not ordered after the write.
fn the_close_shows_what_every_sender_did(backing: Backing) {
    explore(2, &[None, Some("done")], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let [one, other]: [Sender<Item>; 2] = [(); 2].map(|()| queue.handle().sender());
        let written = Rc::new(Cell::new(""));
        let read = Rc::clone(&written);
        let ((), (), seen) = order.race3(
            move || {
                written.set("done");
                drop(one);
            },
            || drop(other),
            queue.producing(move |p| p.is_closed().then(|| read.get())),
        );
        seen
    });
}

fn close_wakes_whoever_awaits_it(backing: Backing) {
    explore(3, &[false, true], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let (sleeper, newcomer) = (closed_task(&queue).asleep(), closed_task(&queue));
        let (done, ()) = order.race(newcomer.running(), queue.producing(Producer::close));
        sleeper.output();
        newcomer.output();
        done
    });
}

/// `close` does not visit a list that nobody has ever joined.
fn close_against_the_first_listener(backing: Backing) {
    explore(3, &[false, true], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let first = closed_task(&queue);
        let (done, ()) = order.race(first.running(), queue.producing(Producer::close));
        first.output();
        done
    });
}

/// `close` only tries the lock, so the one who holds it must wake the other.
fn close_against_a_listener_that_leaves(backing: Backing) {
    explore(3, &[true], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let [staying, leaving] = [(); 2].map(|()| closed_task(&queue).asleep());
        order.race(leaving.cancelling(), queue.producing(Producer::close));
        staying.running()()
    });
}
