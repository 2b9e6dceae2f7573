//! Drop-oldest admission: each item is delivered, handed back or still stored, exactly once.

use permitq_loom::Refused::{Closed, Full};

use crate::fixture::{Fixture, push};
use crate::queue::{Backing, Queue};
use crate::support::explore;

models!(many:
    eviction_against_a_consumer,
    eviction_against_eviction,
    eviction_against_a_push,
    eviction_against_close_and_clear,
    evicting_for_bytes_against_a_push,
);

fn eviction_against_a_consumer(backing: Backing) {
    let outcomes = [
        ((Ok(()), vec![1]), None, vec![2]),
        ((Ok(()), vec![1]), Some(2), vec![]),
        ((Ok(()), vec![]), Some(1), vec![2]),
        // The consumer has the item, and has not yet given the only place back.
        ((Err(Full), vec![]), Some(1), vec![]),
    ];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 1, &[1]);
        let (evicted, taken) = order.race(
            queue.also_consuming(|q| q.evict_for(2)),
            queue.consuming(Queue::try_take),
        );
        (evicted, taken, queue.rest())
    });
}

fn eviction_against_eviction(backing: Backing) {
    let outcomes = [
        ((Ok(()), vec![1]), (Ok(()), vec![2]), vec![3, 4]),
        ((Ok(()), vec![1]), (Ok(()), vec![2]), vec![4, 3]),
        ((Ok(()), vec![2]), (Ok(()), vec![1]), vec![3, 4]),
        ((Ok(()), vec![2]), (Ok(()), vec![1]), vec![4, 3]),
    ];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 2, &[1, 2]);
        let (first, second) = order.race(
            queue.also_consuming(|q| q.evict_for(3)),
            queue.consuming(|q| q.evict_for(4)),
        );
        (first, second, queue.rest())
    });
}

fn eviction_against_a_push(backing: Backing) {
    let mut outcomes = vec![
        ((Ok(()), vec![]), Err(Full), vec![2]),
        ((Ok(()), vec![1]), Ok(()), vec![2]),
    ];
    // A linked push holds its place before it stores, as a put does on any backing.
    outcomes.extend((backing == Backing::Linked).then_some(((Err(Full), vec![]), Ok(()), vec![1])));
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 1, &[]);
        let (evicted, pushed) = order.race(
            queue.consuming(|q| q.evict_for(2)),
            queue.producing(|p| push(p, 1)),
        );
        (evicted, pushed, queue.rest())
    });
}

fn eviction_against_close_and_clear(backing: Backing) {
    let outcomes = [
        ((Ok(()), vec![1]), 0),
        ((Ok(()), vec![1]), 1),
        ((Err(Closed), vec![]), 1),
    ];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 1, &[1]);
        let results = order.race(
            queue.also_consuming(|q| q.evict_for(2)),
            queue.consuming(Queue::close_and_clear),
        );
        queue.assert_rest(&[]);
        results
    });
}

/// Two items must go to make room, and a push gets in only after both have.
fn evicting_for_bytes_against_a_push(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::with_budget(backing, 3, 10, &[4, 5]);
        let ((result, evicted), pushed) = order.race(
            queue.consuming(|q| q.evict_for(7)),
            queue.producing(|p| push(p, 3).is_ok()),
        );
        assert_eq!((result, evicted), (Ok(()), vec![4, 5]));
        let rest = queue.rest();
        assert_eq!(rest.iter().sum::<u8>(), if pushed { 10 } else { 7 });
        pushed
    });
}
