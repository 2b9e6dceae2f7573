//! The multi-consumer ring's `drain_into`, which makes a run of items its own with one swap.

use permitq_loom::Refused::Full;

use crate::fixture::{Fixture, push};
use crate::queue::{Backing::Mpmc, Queue};
use crate::support::explore;

#[test]
fn a_run_against_a_take() {
    let outcomes = [(vec![1, 2], Some(3)), (vec![2, 3], Some(1))];
    explore(3, &outcomes, |order| {
        let queue = Fixture::new(Mpmc, 4, &[1, 2, 3]);
        let taken = order.race(
            queue.also_consuming(|q| q.drain_run(2)),
            queue.consuming(Queue::try_take),
        );
        queue.assert_rest(&[]);
        taken
    });
}

#[test]
fn two_runs_share_no_item() {
    explore(
        3,
        &[(vec![1, 2], vec![3]), (vec![3], vec![1, 2])],
        |order| {
            let queue = Fixture::new(Mpmc, 4, &[1, 2, 3]);
            let taken = order.race(
                queue.also_consuming(|q| q.drain_run(2)),
                queue.consuming(|q| q.drain_run(2)),
            );
            queue.assert_rest(&[]);
            taken
        },
    );
}

#[test]
fn a_run_ends_at_a_store_in_flight() {
    explore(3, &[(vec![1], vec![2]), (vec![1, 2], vec![])], |order| {
        let queue = Fixture::new(Mpmc, 2, &[1]);
        let (run, ()) = order.race(
            queue.consuming(|q| q.drain_run(2)),
            queue.producing(|p| push(p, 2).unwrap()),
        );
        (run, queue.rest())
    });
}

#[test]
fn a_push_reuses_the_slots_of_a_run() {
    explore(3, &[(Err(Full), vec![]), (Ok(()), vec![3])], |order| {
        let queue = Fixture::new(Mpmc, 2, &[1, 2]);
        let (run, pushed) = order.race(
            queue.consuming(|q| q.drain_run(2)),
            queue.producing(|p| push(p, 3)),
        );
        assert_eq!(run, [1, 2]);
        (pushed, queue.rest())
    });
}

/// Two places come back while the run is still unread, and the next positions map to its slots.
#[test]
fn a_slow_run_is_lapped() {
    let outcomes = [
        (vec![1, 2], vec![3, 4], vec![5, 6]),
        (vec![3, 4], vec![1, 2], vec![5, 6]),
    ];
    explore(2, &outcomes, |order| {
        let queue = Fixture::new(Mpmc, 4, &[1, 2, 3, 4]);
        let (slow, lapping) = order.race(
            queue.also_consuming(|q| q.drain_run(2)),
            queue.consuming(|q| {
                let run = q.drain_run(2);
                push(&q.producer(), 5).unwrap();
                push(&q.producer(), 6).unwrap();
                run
            }),
        );
        (slow, lapping, queue.rest())
    });
}
