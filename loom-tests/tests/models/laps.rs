//! A ring of two slots coming round. Loom fails a write that is not ordered after the last read.

use permitq_loom::Producer;
use permitq_loom::Refused::Full;

use crate::fixture::{Fixture, push, put};
use crate::item::{Item, item};
use crate::queue::{Backing, Queue};
use crate::support::explore;

models!(all:
    a_push_reuses_a_slot,
    a_put_reuses_a_slot,
    a_batch_reuses_drained_slots,
    an_old_reservation_reuses_a_slot,
    a_fill_reuses_the_slot_that_a_retry_left,
    a_producer_stalled_in_its_store_refuses_nobody,
);

fn a_push_reuses_a_slot(backing: Backing) {
    reuse_one_slot(backing, |p| push(p, 3).is_ok());
}

fn a_put_reuses_a_slot(backing: Backing) {
    reuse_one_slot(backing, |p| put(p, 3).is_ok());
}

fn reuse_one_slot(backing: Backing, admit: fn(&Producer<Item>) -> bool) {
    explore(4, &[(false, vec![2]), (true, vec![2, 3])], move |order| {
        let queue = Fixture::new(backing, 2, &[1, 2]);
        let (taken, admitted) =
            order.race(queue.consuming(Queue::try_take), queue.producing(admit));
        assert_eq!(taken, Some(1));
        (admitted, queue.rest())
    });
}

fn a_batch_reuses_drained_slots(backing: Backing) {
    explore(
        3,
        &[(Some(Full), vec![]), (None, vec![3, 4])],
        move |order| {
            let queue = Fixture::new(backing, 2, &[1, 2]);
            let (drained, refused) = order.race(
                queue.consuming(|q| q.drain_up_to(2)),
                queue.producing(|p| p.try_push_batch((3..5).map(item)).refused),
            );
            assert_eq!(drained, [1, 2]);
            (refused, queue.rest())
        },
    );
}

/// The place was granted before the slot's last read, so only taking the position can order them.
fn an_old_reservation_reuses_a_slot(backing: Backing) {
    explore(3, &[vec![2, 3], vec![3, 2]], move |order| {
        let queue = Fixture::new(backing, 2, &[1]);
        let place = queue.producer.try_reserve_owned().unwrap();
        order.race(
            queue.consuming(|q| {
                assert_eq!(q.try_take(), Some(1));
                push(&q.producer(), 2).unwrap();
            }),
            || place.fill(item(3)),
        );
        queue.rest()
    });
}

/// A retry gives no place back, so only taking its new position can release its read.
fn a_fill_reuses_the_slot_that_a_retry_left(backing: Backing) {
    explore(3, &[vec![1, 2], vec![2, 1]], move |order| {
        let queue = Fixture::new(backing, 2, &[1]);
        let place = queue.producer.try_reserve_owned().unwrap();
        let (retried, ()) = order.race(queue.consuming(Queue::fail_once), || place.fill(item(2)));
        assert_eq!(retried, "retried");
        queue.rest()
    });
}

/// One producer can stop anywhere in its store. The other still gets the free place, and a lap later
/// the place that it has just emptied.
fn a_producer_stalled_in_its_store_refuses_nobody(backing: Backing) {
    let outcomes = [
        (Some(1), vec![2, 3]),
        (Some(2), vec![1, 3]),
        (Some(2), vec![3, 1]),
        (None, vec![1, 2]),
    ];
    explore(3, &outcomes, move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let (stalled, taken) = order.race(
            queue.producing(|p| put(p, 1)),
            queue.consuming(|q| {
                put(&q.producer(), 2).unwrap();
                q.try_take().inspect(|_| put(&q.producer(), 3).unwrap())
            }),
        );
        assert_eq!(stalled, Ok(()));
        (taken, queue.rest())
    });
}

/// The second item's place comes back first, and the next position maps to the first item's slot.
#[test]
fn a_slow_consumer_is_lapped() {
    explore(3, &[(Some(1), Some(2)), (Some(2), Some(1))], move |order| {
        let queue = Fixture::new(Backing::Mpmc, 2, &[1, 2]);
        let taken = order.race(
            queue.also_consuming(Queue::try_take),
            queue.consuming(|q| {
                let taken = q.try_take();
                push(&q.producer(), 3).unwrap();
                taken
            }),
        );
        queue.assert_rest(&[3]);
        taken
    });
}
