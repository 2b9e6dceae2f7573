//! Sleeping behind a store in flight, whose producer read the counter's flags before anyone slept.
//!
//! In most of these the consumer stores an item of its own first. If it then falls asleep, it can only
//! be behind the other store, with a later one landed already.

use permitq_loom::Wake;

use crate::fixture::{Fixture, push};
use crate::queue::Backing;
use crate::support::{Order, explore};
use crate::task::Task;

models!(all:
    a_taker_sleeps_behind_a_store,
    a_watcher_sleeps_behind_a_store,
    a_later_store_leaves_the_stall_awaited,
    a_watcher_sleeps_behind_one_store_and_then_another,
);

/// Races a push of 1 against a push of 2 and then `task`. Returns whether the task finished.
fn run_after_a_push<R: 'static>(order: &Order, queue: &Fixture, task: &Task<R>) -> bool {
    let run = task.running();
    let (done, ()) = order.race(
        queue.producing(|p| {
            push(p, 2).unwrap();
            run()
        }),
        queue.producing(|p| push(p, 1).unwrap()),
    );
    done
}

fn a_taker_sleeps_behind_a_store(backing: Backing) {
    let outcomes = [(false, Some(1)), (true, Some(1)), (true, Some(2))];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let take = queue.take_task();
        (run_after_a_push(order, &queue, &take), take.output())
    });
}

fn a_watcher_sleeps_behind_a_store(backing: Backing) {
    let outcomes = [(false, vec![1, 2]), (true, vec![1, 2]), (true, vec![2, 1])];
    explore(2, &outcomes, move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let wait = queue.wait_task(1);
        let done = run_after_a_push(order, &queue, &wait);
        assert_eq!(wait.output(), Wake::Ready);
        (done, queue.rest())
    });
}

/// The later store lands while the taker sleeps, and the earlier one must still wake it.
fn a_later_store_leaves_the_stall_awaited(backing: Backing) {
    explore(2, &[Some(1), Some(2)], move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let take = queue.take_task();
        let (run, run_again) = (take.running(), take.running());
        order.race(
            queue.producing(|p| {
                run();
                push(p, 2).unwrap();
                run_again();
            }),
            queue.producing(|p| push(p, 1).unwrap()),
        );
        take.output()
    });
}

/// The stall holds one position, and two are in flight.
fn a_watcher_sleeps_behind_one_store_and_then_another(backing: Backing) {
    // A linked store has twice the steps.
    let preemptions = if backing == Backing::Linked { 1 } else { 2 };
    explore(preemptions, &[false, true], move |order| {
        let queue = Fixture::new(backing, 2, &[]);
        let wait = queue.wait_task(2);
        let (done, (), ()) = order.race3(
            wait.running(),
            queue.producing(|p| push(p, 1).unwrap()),
            queue.producing(|p| push(p, 2).unwrap()),
        );
        assert_eq!(wait.output(), Wake::Ready);
        done
    });
}
