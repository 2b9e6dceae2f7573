//! Producers against each other, and against a consumer.

use permitq_loom::Refused::Full;

use crate::fixture::{Fixture, push, put};
use crate::item::item;
use crate::queue::{Backing, Queue};
use crate::support::explore;

models!(all:
    the_last_place_goes_to_one_producer,
    two_places_go_to_two_producers,
    reserving_many_takes_all_or_none,
    a_refused_request_refuses_nobody_else,
    a_batch_against_a_single_put,
    a_drain_sees_a_batch_in_order,
    a_retry_keeps_its_place_on_a_full_queue,
);
models!(many: two_consumers_share_the_items);

fn the_last_place_goes_to_one_producer(backing: Backing) {
    let outcomes = [(Ok(()), Err(Full), vec![1]), (Err(Full), Ok(()), vec![2])];
    explore(4, &outcomes, move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let (first, second) = order.race(
            queue.producing(|p| put(p, 1)),
            queue.producing(|p| push(p, 2)),
        );
        (first, second, queue.rest())
    });
}

fn two_places_go_to_two_producers(backing: Backing) {
    explore(3, &[vec![1, 2], vec![2, 1]], move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        order.race(
            queue.producing(|p| put(p, 1).unwrap()),
            queue.producing(|p| push(p, 2).unwrap()),
        );
        queue.rest()
    });
}

fn reserving_many_takes_all_or_none(backing: Backing) {
    let outcomes = [
        (Ok(()), Err(Full), vec![1, 2]),
        (Err(Full), Ok(()), vec![9]),
    ];
    explore(3, &outcomes, move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let (many, single) = order.race(
            queue.producing(|p| {
                let places = p.try_reserve_many(2)?;
                places.zip(1..).for_each(|(place, n)| place.fill(item(n)));
                Ok(())
            }),
            queue.producing(|p| put(p, 9)),
        );
        (many, single, queue.rest())
    });
}

fn a_refused_request_refuses_nobody_else(backing: Backing) {
    explore(4, &[(Err(Full), Ok(()))], move |order| {
        let queue = Fixture::new(backing, 2, &[1]);
        let results = order.race(
            queue.producing(|p| p.try_reserve_many(2).map(drop)),
            queue.producing(|p| put(p, 2)),
        );
        queue.assert_rest(&[1, 2]);
        results
    });
}

fn a_batch_against_a_single_put(backing: Backing) {
    let outcomes = [vec![1, 2, 3], vec![9, 1, 2], vec![1, 2, 9]];
    explore(3, &outcomes, move |order| {
        let queue = Fixture::new(backing, 3, &[]);
        let (mut batch, single) = order.race(
            queue.producing(|p| p.try_put_batch(1..4, |n| Some(item(n)))),
            queue.producing(|p| put(p, 9)),
        );
        let untouched = single.is_ok().then_some((Full, 3));
        assert_eq!(batch.refused.zip(batch.rest.next()), untouched);
        queue.rest()
    });
}

fn a_drain_sees_a_batch_in_order(backing: Backing) {
    explore(2, &[0, 1, 2, 3], move |order| {
        let queue = Fixture::new(backing, 3, &[]);
        let (drained, _) = order.race(
            queue.consuming(Queue::drain),
            queue.producing(|p| p.try_push_batch((1..4).map(item)).admitted),
        );
        assert_eq!([&drained[..], &queue.rest()].concat(), [1, 2, 3]);
        drained.len()
    });
}

fn a_retry_keeps_its_place_on_a_full_queue(backing: Backing) {
    explore(4, &[("retried", Err(Full))], move |order| {
        let queue = Fixture::new(backing, 2, &[1, 2]);
        let results = order.race(
            queue.consuming(Queue::fail_once),
            queue.producing(|p| put(p, 9)),
        );
        queue.assert_rest(&[2, 1]);
        results
    });
}

fn two_consumers_share_the_items(backing: Backing) {
    explore(3, &[(Some(1), Some(2)), (Some(2), Some(1))], move |order| {
        let queue = Fixture::new(backing, 2, &[1, 2]);
        let taken = order.race(
            queue.also_consuming(Queue::try_take),
            queue.consuming(Queue::try_take),
        );
        queue.assert_rest(&[]);
        taken
    });
}
