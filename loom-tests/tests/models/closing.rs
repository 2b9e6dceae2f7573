//! `close`, `clear`, `close_and_clear` and the last handle, against whatever is in flight.

use std::rc::Rc;

use loom::cell::Cell;
use permitq_loom::Options;
use permitq_loom::Refused::Closed;

use crate::fixture::{Fixture, push, put};
use crate::item::{all_dropped, item};
use crate::queue::{Backing, Queue};
use crate::support::explore;

models!(all:
    a_put_against_close,
    a_fill_against_close,
    a_retry_against_close,
    finished_comes_after_the_last_item,
    seeing_the_close_shows_what_came_before,
    a_push_against_close_and_clear,
    a_fill_against_close_and_clear,
    a_batch_against_close_and_clear,
    clear_against_a_put,
    a_fill_against_dropping_the_last_handle,
);
models!(many:
    a_retry_against_close_and_clear,
    clear_against_another_consumer,
    one_of_two_dropped_handles_clears,
);

/// Closes, then takes what it can. Returns that, and whether the queue then says it is finished.
fn close_and_drain(queue: &mut Queue) -> (Vec<u8>, bool) {
    queue.producer().close();
    (queue.drain(), queue.is_finished())
}

/// Also checks that nothing is delivered afterwards.
fn close_and_clear(queue: &mut Queue) -> usize {
    let discarded = queue.close_and_clear();
    assert_eq!(queue.try_take(), None);
    discarded
}

/// Nothing is stranded: every item is dropped and every place back, with no further call.
fn assert_cleared(queue: Fixture) {
    assert!(all_dropped() && queue.handle().is_finished());
    queue.assert_rest(&[]);
}

fn a_put_against_close(backing: Backing) {
    let outcomes = [
        (Err(Closed), (vec![], true), vec![]),
        (Ok(()), (vec![], false), vec![1]),
        (Ok(()), (vec![1], true), vec![]),
    ];
    explore(3, &outcomes, move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let (put, drained) = order.race(
            queue.producing(|p| put(p, 1)),
            queue.consuming(close_and_drain),
        );
        (put, drained, queue.rest())
    });
}

fn a_fill_against_close(backing: Backing) {
    let outcomes = [((vec![], false), vec![1]), ((vec![1], true), vec![])];
    explore(3, &outcomes, move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let place = queue.producer.try_reserve_owned().unwrap();
        let (drained, ()) = order.race(queue.consuming(close_and_drain), || place.fill(item(1)));
        (drained, queue.rest())
    });
}

fn a_retry_against_close(backing: Backing) {
    explore(3, &[("retried", 1)], move |order| {
        let queue = Fixture::new(backing, 1, &[1]);
        let results = order.race(
            queue.consuming(Queue::fail_once),
            queue.producing(|p| {
                p.close();
                p.in_use()
            }),
        );
        queue.assert_rest(&[1]);
        results
    });
}

fn finished_comes_after_the_last_item(backing: Backing) {
    let outcomes = [(None, false), (Some(1), false), (Some(1), true)];
    explore(3, &outcomes, move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let (seen, ()) = order.race(
            queue.consuming(|q| (q.try_take(), q.is_finished())),
            queue.producing(|p| {
                push(p, 1).unwrap();
                p.close();
            }),
        );
        assert_eq!(queue.rest().is_empty(), seen.0.is_some());
        seen
    });
}

fn seeing_the_close_shows_what_came_before(backing: Backing) {
    explore(3, &[None, Some("why")], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let written = Rc::new(Cell::new(""));
        let read = Rc::clone(&written);
        let ((), reason) = order.race(
            queue.producing(move |p| {
                written.set("why");
                p.close();
            }),
            queue.producing(move |p| p.is_closed().then(|| read.get())),
        );
        reason
    });
}

fn a_push_against_close_and_clear(backing: Backing) {
    explore(3, &[(Ok(()), 1), (Err(Closed), 0)], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let results = order.race(
            queue.producing(|p| push(p, 1).inspect_err(|_| assert!(p.is_closed()))),
            queue.consuming(close_and_clear),
        );
        assert_cleared(queue);
        results
    });
}

fn a_fill_against_close_and_clear(backing: Backing) {
    explore(3, &[0, 1], move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let place = queue.producer.try_reserve_owned().unwrap();
        let (discarded, ()) = order.race(queue.consuming(close_and_clear), || place.fill(item(1)));
        assert_cleared(queue);
        discarded
    });
}

fn a_batch_against_close_and_clear(backing: Backing) {
    let outcomes = [(0, 0), (2, 0), (2, 2)];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let results = order.race(
            queue.producing(|p| p.try_push_batch((1..3).map(item)).admitted),
            queue.consuming(close_and_clear),
        );
        assert_cleared(queue);
        results
    });
}

fn a_retry_against_close_and_clear(backing: Backing) {
    let outcomes = [("empty", 1), ("abandoned", 0), ("retried", 1)];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 1, &[1]);
        let results = order.race(
            queue.also_consuming(Queue::fail_once),
            queue.consuming(close_and_clear),
        );
        assert_cleared(queue);
        results
    });
}

fn clear_against_a_put(backing: Backing) {
    explore(3, &[(1, vec![2]), (2, vec![])], move |order| {
        let queue = Fixture::new(backing, 2, &[1]);
        let (discarded, ()) = order.race(
            queue.consuming(Queue::clear),
            queue.producing(|p| put(p, 2).unwrap()),
        );
        (discarded, queue.rest())
    });
}

fn clear_against_another_consumer(backing: Backing) {
    explore(2, &[(None, 2), (Some(1), 1), (Some(2), 1)], move |order| {
        let queue = Fixture::new(backing, 2, &[1, 2]);
        let results = order.race(
            queue.also_consuming(Queue::try_take),
            queue.consuming(Queue::clear),
        );
        queue.assert_rest(&[]);
        results
    });
}

fn a_fill_against_dropping_the_last_handle(backing: Backing) {
    // The outcome is whether the fill's own thread found the item already dropped.
    explore(3, &[false, true], move |order| {
        let queue = Queue::new(backing, 1, Options::new());
        let producer = queue.producer();
        let place = producer.try_reserve_owned().unwrap();
        let fill = || {
            place.fill(item(1));
            all_dropped()
        };
        let (dropped_by_then, ()) = order.race(fill, || drop(queue));
        assert!(all_dropped() && producer.is_closed() && producer.in_use() == 0);
        dropped_by_then
    });
}

/// The count of handles is relaxed, so the one that clears may not have seen the other's take.
fn one_of_two_dropped_handles_clears(backing: Backing) {
    explore(3, &[Some(1)], move |order| {
        let mut queue = Queue::new(backing, 2, Options::new());
        let (other, producer) = (queue.another_handle(), queue.producer());
        push(&producer, 1).unwrap();
        let push_and_take = move || {
            push(&queue.producer(), 2).unwrap();
            queue.try_take()
        };
        let (taken, ()) = order.race(push_and_take, || drop(other));
        assert!(all_dropped() && producer.is_closed() && producer.in_use() == 0);
        taken
    });
}
