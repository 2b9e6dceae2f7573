//! Producers keep their turns. Under loom, the first in line is granted its room, or has it set aside,
//! the second time that any comes back.

use std::cell::Cell;
use std::rc::Rc;

use permitq_loom::Refused::{self, Closed, Full};
use permitq_loom::{Producer, Wake};

use crate::fixture::{Fixture, push};
use crate::queue::{Backing, Queue};
use crate::support::explore;
use crate::task::Task;

models!(all:
    a_second_poll_keeps_its_turn,
    a_sleeper_that_loses_its_place_keeps_its_turn,
    a_grant_against_a_newcomer,
    a_grant_against_its_sleepers_poll,
    a_grant_against_its_sleepers_cancellation,
    a_grant_against_close,
    a_cancelled_grant_against_a_joining_sleeper,
    a_cancelled_grant_against_close,
    a_granted_sleeper_against_close,
    a_cancelled_grant_returns_its_bytes,
    places_set_aside_refuse_a_newcomer,
    places_set_aside_beside_a_budget_refuse_a_newcomer,
    places_are_set_aside_by_the_time_the_take_returns,
    bytes_set_aside_refuse_a_newcomer,
    places_set_aside_against_a_cancellation,
    reserving_many_against_two_returns,
    a_finished_queue_has_nothing_set_aside,
);

type Put = Task<Result<(), Refused>>;

/// Takes `oldest`, and has a newcomer steal its room with `new`.
fn pass_over(queue: &Fixture, oldest: u8, new: u8) {
    queue.assert_take(oldest);
    push(&queue.producer, new).unwrap();
}

/// A queue of one place that holds 3, and a sleeper with 2 whose grant the next take makes.
fn passed_over(backing: Backing) -> (Fixture, Put) {
    let queue = Fixture::new(backing, 1, &[1]);
    let sleeper = queue.put_task(2).asleep();
    pass_over(&queue, 1, 3);
    (queue, sleeper.asleep())
}

/// An empty queue, whose one place has been granted to a sleeper with 2.
fn granted(backing: Backing) -> (Fixture, Put) {
    let (queue, sleeper) = passed_over(backing);
    queue.assert_take(3);
    assert_eq!(push(&queue.producer, 4), Err(Full));
    (queue, sleeper)
}

/// Adds a sleeper with 4 and 5 to a queue that is full with 1 and 2. It leaves the queue holding 3,
/// with the other place set aside.
fn set_a_place_aside(queue: &Fixture) -> Put {
    let sleeper = queue.put_many_task(&[4, 5]).asleep();
    pass_over(queue, 1, 3);
    queue.assert_take(2);
    sleeper
}

fn a_second_poll_keeps_its_turn(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::new(backing, 1, &[1]);
        let first = queue.put_task(2).asleep().nudged();
        let second = queue.put_task(3).asleep();
        let (done, _) = order.race(first.running(), queue.consuming(Queue::try_take));
        assert_eq!(first.output(), Ok(()));
        queue.assert_take(2);
        assert_eq!(second.output(), Ok(()));
        queue.assert_rest(&[3]);
        done
    });
}

fn a_sleeper_that_loses_its_place_keeps_its_turn(backing: Backing) {
    explore(2, &[vec![2, 3], vec![4, 2, 3]], move |order| {
        let queue = Fixture::new(backing, 1, &[1]);
        let [first, second] = [2, 3].map(|n| queue.put_task(n).asleep());
        queue.assert_take(1);
        let _ = order.race(first.running(), queue.producing(|p| push(p, 4)));
        let next = || {
            // The second has the earlier chance, should it be woken out of turn.
            second.running()();
            first.running()();
            queue.handle().try_take()
        };
        std::iter::from_fn(next).collect::<Vec<_>>()
    });
}

/// A newcomer can slip in between the place's return and the review, but only that once.
fn a_grant_against_a_newcomer(backing: Backing) {
    explore(3, &[Ok(()), Err(Full)], move |order| {
        let (queue, sleeper) = passed_over(backing);
        let (_, pushed) = order.race(
            queue.consuming(Queue::try_take),
            queue.producing(|p| push(p, 4)),
        );
        if pushed.is_ok() {
            queue.assert_take(4);
        }
        assert_eq!(push(&queue.producer, 5), Err(Full));
        assert_eq!(sleeper.output(), Ok(()));
        queue.assert_rest(&[2]);
        pushed
    });
}

/// The sleeper may claim the place for itself just as a review takes it on its behalf.
fn a_grant_against_its_sleepers_poll(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let (queue, sleeper) = passed_over(backing);
        let sleeper = sleeper.nudged();
        let (done, _) = order.race(sleeper.running(), queue.consuming(Queue::try_take));
        assert_eq!(sleeper.output(), Ok(()));
        queue.assert_rest(&[2]);
        done
    });
}

fn a_grant_against_its_sleepers_cancellation(backing: Backing) {
    explore(3, &[Ok(())], move |order| {
        let (queue, first) = passed_over(backing);
        let second = queue.put_task(4).asleep();
        order.race(first.cancelling(), queue.consuming(Queue::try_take));
        let put = second.output();
        queue.assert_rest(&[4]);
        put
    });
}

fn a_grant_against_close(backing: Backing) {
    explore(2, &[Err(Closed)], move |order| {
        let (queue, sleeper) = passed_over(backing);
        order.race(
            queue.consuming(Queue::try_take),
            queue.producing(Producer::close),
        );
        let put = sleeper.output();
        assert!(queue.handle().is_finished());
        put
    });
}

fn a_cancelled_grant_against_a_joining_sleeper(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let (queue, first) = granted(backing);
        let second = queue.put_task(4);
        let ((), done) = order.race(first.cancelling(), second.running());
        assert_eq!(second.output(), Ok(()));
        queue.assert_rest(&[4]);
        done
    });
}

/// The grant is the last place out, so its return may be what finishes the queue.
fn a_cancelled_grant_against_close(backing: Backing) {
    explore(2, &[Wake::Finished], move |order| {
        let (queue, sleeper) = granted(backing);
        let wait = queue.wait_task(1).asleep();
        order.race(sleeper.cancelling(), queue.producing(Producer::close));
        wait.output()
    });
}

fn a_granted_sleeper_against_close(backing: Backing) {
    explore(2, &[(Ok(()), Some(2)), (Err(Closed), None)], move |order| {
        let (queue, sleeper) = granted(backing);
        let take = queue.take_task().asleep();
        order.race(sleeper.running(), queue.producing(Producer::close));
        let results = (sleeper.output(), take.output());
        assert!(queue.handle().is_finished());
        results
    });
}

/// A budget of 10 that holds 3, and a sleeper for whom 8 are set aside.
fn bytes_set_aside(backing: Backing) -> (Fixture, Put) {
    let queue = Fixture::with_budget(backing, 4, 10, &[4, 5]);
    let sleeper = queue.sized_put_task(8).asleep();
    pass_over(&queue, 4, 3);
    queue.assert_take(5);
    (queue, sleeper)
}

fn a_cancelled_grant_returns_its_bytes(backing: Backing) {
    explore(2, &[Ok(())], move |order| {
        let (queue, first) = bytes_set_aside(backing);
        let second = queue.sized_put_task(9).asleep();
        order.race(first.cancelling(), queue.consuming(Queue::try_take));
        let put = second.output();
        queue.assert_rest(&[9]);
        put
    });
}

fn places_set_aside_refuse_a_newcomer(backing: Backing) {
    refuse_a_newcomer(move || Fixture::new(backing, 2, &[1, 2]));
}

/// A metered queue's flag for set-aside places is always up, so the grant cannot be one swap.
fn places_set_aside_beside_a_budget_refuse_a_newcomer(backing: Backing) {
    refuse_a_newcomer(move || Fixture::with_budget(backing, 2, 100, &[1, 2]));
}

fn refuse_a_newcomer(start: impl Fn() -> Fixture + Send + Sync + 'static) {
    explore(2, &[Err(Full)], move |order| {
        let queue = start();
        let sleeper = set_a_place_aside(&queue);
        let (_, pushed) = order.race(
            queue.consuming(Queue::try_take),
            queue.producing(|p| push(p, 6)),
        );
        if pushed.is_ok() {
            queue.assert_take(6);
        }
        assert_eq!(sleeper.output(), Ok(()));
        queue.assert_rest(&[4, 5]);
        pushed
    });
}

/// Nothing but time orders the newcomer after the take, so the counter must show it what is set aside.
fn places_are_set_aside_by_the_time_the_take_returns(backing: Backing) {
    let outcomes = [(false, Ok(())), (false, Err(Full)), (true, Err(Full))];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 2, &[1, 2]);
        let _sleeper = queue.put_many_task(&[4, 5]).asleep();
        pass_over(&queue, 1, 3);
        let returned = Rc::new(Cell::new(false));
        let has_returned = Rc::clone(&returned);
        let (_, results) = order.race(
            queue.consuming(move |q| returned.set(q.try_take().is_some())),
            queue.producing(move |p| (has_returned.get(), push(p, 6))),
        );
        results
    });
}

fn bytes_set_aside_refuse_a_newcomer(backing: Backing) {
    explore(2, &[Err(Full)], move |order| {
        let (queue, sleeper) = bytes_set_aside(backing);
        let (_, pushed) = order.race(
            queue.consuming(Queue::try_take),
            queue.producing(|p| push(p, 6)),
        );
        assert_eq!(sleeper.output(), Ok(()));
        queue.assert_rest(&[8]);
        pushed
    });
}

/// No place comes back here: one only stops being set aside.
fn places_set_aside_against_a_cancellation(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::new(backing, 2, &[1, 2]);
        let (first, second) = (set_a_place_aside(&queue), queue.put_task(6));
        let ((), done) = order.race(first.cancelling(), second.running());
        assert_eq!(second.output(), Ok(()));
        queue.assert_rest(&[3, 6]);
        done
    });
}

fn reserving_many_against_two_returns(backing: Backing) {
    explore(1, &[false, true], move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let [one, other] = [(); 2].map(|()| queue.producer.try_reserve_owned().unwrap());
        let put = queue.put_many_task(&[1, 2]);
        let (done, (), ()) = order.race3(put.running(), || drop(one), || drop(other));
        assert_eq!(put.output(), Ok(()));
        queue.assert_rest(&[1, 2]);
        done
    });
}

fn a_finished_queue_has_nothing_set_aside(backing: Backing) {
    explore(2, &[false, true], move |order| {
        let queue = Fixture::new(backing, 2, &[1, 2]);
        let _sleeper = set_a_place_aside(&queue);
        let producer = queue.producer.clone();
        let look = move |queue: &mut Queue| {
            queue.try_take();
            let is_finished = queue.is_finished();
            assert!(!is_finished || producer.in_use() == 0);
            is_finished
        };
        order
            .race(queue.consuming(look), queue.producing(Producer::close))
            .0
    });
}
