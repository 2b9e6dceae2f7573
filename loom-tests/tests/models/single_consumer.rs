//! The single consumer, who has one waker and no turn.

use permitq_loom::Producer;

use crate::fixture::{Fixture, push};
use crate::queue::Backing::Mpsc;
use crate::support::explore;

#[test]
fn a_second_poll_against_a_producer() {
    explore(3, &[false, true], |order| {
        let queue = Fixture::new(Mpsc, 1, &[]);
        let take = queue.take_task().asleep().nudged();
        let (done, ()) = order.race(take.running(), queue.producing(|p| push(p, 1).unwrap()));
        assert_eq!(take.output(), Some(1));
        done
    });
}

#[test]
fn a_second_poll_against_close() {
    explore(3, &[false, true], |order| {
        let queue = Fixture::new(Mpsc, 1, &[]);
        let take = queue.take_task().asleep().nudged();
        let (done, ()) = order.race(take.running(), queue.producing(Producer::close));
        assert_eq!(take.output(), None);
        done
    });
}

/// The consumer takes the item and comes back for the next while the producer is still waking it.
#[test]
fn the_next_wait_against_a_slow_producer() {
    explore(3, &[[Some(1), Some(2)]], |order| {
        let queue = Fixture::new(Mpsc, 2, &[]);
        let take = queue.take_two_task().asleep().nudged();
        order.race(take.running(), queue.producing(|p| push(p, 1).unwrap()));
        assert!(!take.running()());
        push(&queue.producer, 2).unwrap();
        take.output()
    });
}

/// The producer may wake the task that has gone, and the one that follows must still get the item.
#[test]
fn a_change_of_task_against_a_producer() {
    explore(3, &[false, true], |order| {
        let queue = Fixture::new(Mpsc, 1, &[]);
        let (old, new) = (queue.take_task().asleep(), queue.take_task());
        let (cancel, run) = (old.cancelling(), new.running());
        let (done, ()) = order.race(
            || {
                cancel();
                run()
            },
            queue.producing(|p| push(p, 1).unwrap()),
        );
        assert_eq!(new.output(), Some(1));
        done
    });
}

#[test]
fn two_producers_wake_one_consumer() {
    explore(2, &[[Some(1), Some(2)], [Some(2), Some(1)]], |order| {
        let queue = Fixture::new(Mpsc, 2, &[]);
        let take = queue.take_two_task().asleep();
        order.race(
            queue.producing(|p| push(p, 1).unwrap()),
            queue.producing(|p| push(p, 2).unwrap()),
        );
        take.output()
    });
}
