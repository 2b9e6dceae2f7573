//! The tally, where single takes defer their places. Every model ends by counting the places, so a
//! credit that is lost or paid twice fails it.

use permitq_loom::Producer;
use permitq_loom::Refused::{Closed, Full};

use crate::fixture::{Fixture, push, put};
use crate::item::item;
use crate::queue::{Backing, Queue};
use crate::support::explore;
use crate::task::Task;

models!(all:
    a_credit_passes_a_slot_on,
    the_consumers_credit_passes_a_slot_on,
    a_deferred_place_is_never_refused,
    two_credits_pay_once,
    a_deferring_take_against_close,
    a_reopening_against_close,
    a_closed_queue_is_finished_before_its_credit,
    a_deferring_take_against_a_sleeper,
    a_reopening_against_a_sleeper,
    a_credit_against_a_retry,
    a_credit_against_a_reopening,
    a_credit_against_a_full_tally,
    a_stalled_credit_cannot_go_stale,
    a_stalled_credit_against_a_take_and_a_put,
);
models!(many:
    two_takes_defer_at_once,
    two_takes_reopen_at_once,
    a_consumer_fills_a_tally_that_another_reopened,
    a_place_deferred_after_anothers_reopening_is_never_refused,
);

/// A queue that holds `stored`, and whose tally is open and empty. One more place must be free.
fn open(backing: Backing, capacity: usize, stored: &[u8]) -> Fixture {
    let queue = Fixture::new(backing, capacity, &[0]);
    for _ in 0..3 {
        queue.assert_take(0);
        push(&queue.producer, 0).unwrap();
    }
    for &number in stored {
        push(&queue.producer, number).unwrap();
    }
    // The fourth take opens the tally.
    queue.assert_take(0);
    queue
}

/// Like [`open`], but the tally has been credited, so the next take tries to reopen it.
fn frozen(backing: Backing, capacity: usize, stored: &[u8]) -> Fixture {
    let queue = open(backing, capacity, stored);
    assert_eq!(queue.producer.in_use(), stored.len());
    queue
}

fn take_two(queue: &mut Queue) {
    assert_eq!([queue.try_take(), queue.try_take()], [Some(1), Some(2)]);
}

fn a_credit_passes_a_slot_on(backing: Backing) {
    reuse_a_deferred_slot(backing, |_| ());
}

/// The producer may find the place in the counter, and never touch the tally.
fn the_consumers_credit_passes_a_slot_on(backing: Backing) {
    reuse_a_deferred_slot(backing, |q| assert!(q.producer().in_use() <= 2));
}

/// The third item goes into the first one's slot.
fn reuse_a_deferred_slot(backing: Backing, after_take: fn(&Queue)) {
    let outcomes = [(Err(Full), vec![2]), (Ok(()), vec![2, 3])];
    explore(2, &outcomes, move |order| {
        let queue = open(backing, 2, &[1]);
        let ((), pushed) = order.race(
            queue.consuming(move |q| {
                assert_eq!(q.try_take(), Some(1));
                after_take(q);
            }),
            queue.producing(|p| push(p, 2).and_then(|()| push(p, 3))),
        );
        (pushed, queue.rest())
    });
}

/// The consumer wants its place back while the other producer is anywhere in its credit.
fn a_deferred_place_is_never_refused(backing: Backing) {
    explore(2, &[vec![2, 3], vec![3, 2]], move |order| {
        let queue = open(backing, 2, &[1]);
        order.race(
            queue.consuming(|q| {
                assert_eq!(q.try_take(), Some(1));
                push(&q.producer(), 2).unwrap();
            }),
            queue.producing(|p| put(p, 3).unwrap()),
        );
        queue.rest()
    });
}

fn two_credits_pay_once(backing: Backing) {
    explore(2, &[vec![2, 3], vec![3, 2]], move |order| {
        let queue = open(backing, 2, &[1]);
        queue.assert_take(1);
        order.race(
            queue.producing(|p| push(p, 2).unwrap()),
            queue.producing(|p| push(p, 3).unwrap()),
        );
        assert_eq!(push(&queue.producer, 4), Err(Full));
        queue.rest()
    });
}

fn a_deferring_take_against_close(backing: Backing) {
    finish(backing, open);
}

fn a_reopening_against_close(backing: Backing) {
    finish(backing, frozen);
}

/// The consumer takes the last item and goes to sleep, so it must be told of the end.
fn finish(backing: Backing, start: fn(Backing, usize, &[u8]) -> Fixture) {
    explore(2, &[false, true], move |order| {
        let queue = start(backing, 2, &[1]);
        let take = queue.take_two_task();
        let (done, ()) = order.race(take.running(), queue.producing(Producer::close));
        assert_eq!(take.output(), [Some(1), None]);
        assert_eq!(push(&queue.producer, 2), Err(Closed));
        queue.assert_rest(&[]);
        done
    });
}

/// `close` may stall between closing and crediting. Whoever sees it closed must see it finished.
fn a_closed_queue_is_finished_before_its_credit(backing: Backing) {
    explore(3, &[None, Some(true)], move |order| {
        let queue = open(backing, 2, &[1]);
        queue.assert_take(1);
        let (finished, ()) = order.race(
            queue.consuming(|q| q.producer().is_closed().then(|| q.is_finished())),
            queue.producing(Producer::close),
        );
        queue.assert_rest(&[]);
        finished
    });
}

fn a_deferring_take_against_a_sleeper(backing: Backing) {
    free_room_for_a_sleeper(backing, open);
}

/// The first take may reopen the tally just before the sleeper raises its flag.
fn a_reopening_against_a_sleeper(backing: Backing) {
    free_room_for_a_sleeper(backing, frozen);
}

/// The sleeper needs both takes' places, so neither may be left in the tally.
fn free_room_for_a_sleeper(backing: Backing, start: fn(Backing, usize, &[u8]) -> Fixture) {
    explore(2, &[false, true], move |order| {
        let queue = start(backing, 3, &[1, 2]);
        let producer = queue.producer.clone();
        let reserve = Task::new(async move { producer.reserve_many_async(3).await.map(drop) });
        let (done, ()) = order.race(reserve.running(), queue.consuming(take_two));
        assert_eq!(reserve.output(), Ok(()));
        queue.assert_rest(&[]);
        done
    });
}

/// The retry keeps its place, though on the multi-consumer ring it writes the tally's word.
fn a_credit_against_a_retry(backing: Backing) {
    let outcomes = [vec![2, 3, 4], vec![3, 4, 2]];
    explore(2, &outcomes, move |order| {
        let queue = open(backing, 3, &[1, 2]);
        queue.assert_take(1);
        let results = order.race(
            queue.consuming(Queue::fail_once),
            queue.producing(|p| p.try_push_batch((3..5).map(item)).admitted),
        );
        assert_eq!(results, ("retried", 2));
        assert_eq!(push(&queue.producer, 5), Err(Full));
        queue.rest()
    });
}

/// The flag may be up while the reopener still holds its pin.
fn a_credit_against_a_reopening(backing: Backing) {
    explore(3, &[0, 1, 2], move |order| {
        let queue = frozen(backing, 3, &[1, 2]);
        let ((), in_use) = order.race(queue.consuming(take_two), queue.producing(Producer::in_use));
        queue.assert_rest(&[]);
        in_use
    });
}

/// The take that finds the tally full credits it too, and reopens it.
fn a_credit_against_a_full_tally(backing: Backing) {
    explore(2, &[3, 4], move |order| {
        let queue = open(backing, 4, &[1, 2, 3]);
        take_two(&mut queue.handle());
        let (taken, admitted) = order.race(
            queue.consuming(Queue::try_take),
            queue.producing(|p| p.try_push_batch((4..8).map(item)).admitted),
        );
        assert_eq!(taken, Some(3));
        assert_eq!(queue.rest().len(), admitted);
        admitted
    });
}

/// One credit reads its number and stalls. The consumer pays that number, and tries to reopen.
fn a_stalled_credit_cannot_go_stale(backing: Backing) {
    explore(2, &[0, 1, 2], move |order| {
        let queue = open(backing, 4, &[3, 1, 2]);
        queue.assert_take(3);
        let (in_use, ()) = order.race(
            queue.producing(Producer::in_use),
            queue.consuming(|q| {
                assert_eq!(q.producer().in_use(), 2);
                take_two(q);
            }),
        );
        queue.assert_rest(&[]);
        in_use
    });
}

/// The same, with the second credit and the reopening on different threads.
fn a_stalled_credit_against_a_take_and_a_put(backing: Backing) {
    explore(1, &[(Some(2), Ok(()))], move |order| {
        let queue = open(backing, 3, &[1, 2]);
        queue.assert_take(1);
        let (_, taken, pushed) = order.race3(
            queue.producing(|p| assert!(p.in_use() <= 2)),
            queue.consuming(Queue::try_take),
            queue.producing(|p| push(p, 3)),
        );
        queue.assert_rest(&[3]);
        (taken, pushed)
    });
}

fn two_takes_defer_at_once(backing: Backing) {
    take_side_by_side(backing, open);
}

fn two_takes_reopen_at_once(backing: Backing) {
    take_side_by_side(backing, frozen);
}

fn take_side_by_side(backing: Backing, start: fn(Backing, usize, &[u8]) -> Fixture) {
    explore(3, &[(Some(1), Some(2)), (Some(2), Some(1))], move |order| {
        let queue = start(backing, 3, &[1, 2]);
        let taken = order.race(
            queue.also_consuming(Queue::try_take),
            queue.consuming(Queue::try_take),
        );
        queue.assert_rest(&[]);
        taken
    });
}

/// Its credit has never looked at the flag, so only the tally can show it that the flag is up.
fn a_consumer_fills_a_tally_that_another_reopened(backing: Backing) {
    explore(1, &[Some(1), Some(2), Some(3), Some(4)], move |order| {
        let queue = frozen(backing, 5, &[1, 2, 3, 4]);
        let (taken, _) = order.race(
            queue.also_consuming(Queue::try_take),
            queue.consuming(|q| [(); 3].map(|()| q.try_take().unwrap())),
        );
        queue.assert_rest(&[]);
        taken
    });
}

/// The counter read "full" until the other consumer reopened, so only the tally can show that it is not.
fn a_place_deferred_after_anothers_reopening_is_never_refused(backing: Backing) {
    explore(2, &[Some(1), Some(2)], move |order| {
        let queue = frozen(backing, 3, &[1, 2]);
        push(&queue.producer, 3).unwrap();
        let (taken, ()) = order.race(
            queue.also_consuming(Queue::try_take),
            queue.consuming(|q| {
                q.try_take().unwrap();
                push(&q.producer(), 4).unwrap();
            }),
        );
        queue.assert_rest(&[3, 4]);
        taken
    });
}
