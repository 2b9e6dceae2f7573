//! Sleepers and evictions see the places that single takes have deferred.

use std::thread;

use permitq::Wake;

use crate::harness::{Queue, Task, wake_ups};
use crate::thresholds::{CAPACITIES, runs};

tests! {
    every_backing:
        a_put_sleeps_only_when_full_and_wakes_at_the_next_take,
        a_large_reservation_hears_of_every_take,
        a_wait_counts_items_and_not_deferred_places,
        blocked_senders_deliver_everything_in_order;
    multi_consumer:
        nothing_is_evicted_while_a_place_is_free,
        the_last_take_ends_the_other_consumers_wait;
}

/// Runs `test` on queues that were full until `taken` single takes, with their capacity and `taken`.
fn after_takes<Q: Queue>(test: impl Fn(Q, usize, usize)) {
    for capacity in CAPACITIES {
        for taken in runs(capacity) {
            println!("capacity {capacity}, {taken} taken");
            let mut queue = Q::full(capacity);
            (0..taken).for_each(|n| assert_eq!(queue.try_take(), Some(n)));
            test(queue, capacity, taken);
        }
    }
}

fn a_put_sleeps_only_when_full_and_wakes_at_the_next_take<Q: Queue>() {
    after_takes(|mut queue: Q, _, taken| {
        let producer = queue.producer();
        (0..taken).for_each(|n| assert!(Task::new(producer.push_async(n)).poll().is_ready()));
        for _ in 0..3 {
            let line = [1, 2].map(|n| Task::asleep(producer.push_async(n)));
            queue.try_take().unwrap();
            assert_eq!(wake_ups(&line), [1, 0]);
            let [first, _] = line;
            assert_eq!(first.woken(), Ok(()));
        }
    });
}

fn a_large_reservation_hears_of_every_take<Q: Queue>() {
    after_takes(|mut queue: Q, capacity, taken| {
        let producer = queue.producer();
        let count = capacity.min(taken + 3);
        let mut many = Task::new(producer.reserve_many_async(count));
        assert_eq!(many.poll().is_ready(), count == taken);
        for free in taken + 1..=count {
            queue.try_take().unwrap();
            assert_eq!(many.wake_ups(), usize::from(free == count));
        }
        assert!(count == taken || many.woken().is_ok());
    });
}

fn a_wait_counts_items_and_not_deferred_places<Q: Queue>() {
    after_takes(|queue: Q, capacity, taken| {
        // Above the capacity, only a full queue ends the wait.
        for (at_least, pushes) in [(capacity - taken + 1, 1), (usize::MAX, taken - 1)] {
            if pushes > 0 {
                let wait = Task::asleep(queue.wait_async(at_least));
                for n in 0..pushes {
                    assert_eq!(wait.wake_ups(), 0);
                    queue.try_push(n).unwrap();
                }
                assert_eq!(wait.woken(), Wake::Ready);
            }
        }
    });
}

fn blocked_senders_deliver_everything_in_order<Q: Queue>() {
    const EACH: usize = 1500;
    for capacity in CAPACITIES {
        let mut queue = Q::empty(capacity);
        for (id, sender) in [(); 2].map(|()| queue.sender()).into_iter().enumerate() {
            thread::spawn(move || (0..EACH).try_for_each(|n| sender.push(2 * n + id)));
        }
        let mut next = [0; 2];
        for item in queue.iter() {
            assert_eq!(item / 2, next[item % 2]);
            next[item % 2] += 1;
        }
        assert_eq!((next, queue.in_use()), ([EACH; 2], 0));
    }
}

fn nothing_is_evicted_while_a_place_is_free<Q: Queue>() {
    after_takes(|queue: Q, capacity, taken| {
        for n in capacity..capacity + taken {
            assert_eq!(queue.push_evicting(n), (Ok(()), vec![]));
        }
        assert_eq!(queue.put_evicting(|| 0), (Ok(()), vec![taken]));
        assert_eq!(queue.in_use(), capacity);
    });
}

fn the_last_take_ends_the_other_consumers_wait<Q: Queue>() {
    after_takes(|mut queue: Q, _, _| {
        let place = queue.try_reserve_owned().unwrap();
        while queue.try_take().is_some() {}
        let mut other = queue.another_consumer();
        let mut take = Task::asleep(other.take_async());
        queue.close();
        take.sleeps_again();
        place.fill(1);
        assert_eq!((queue.try_take(), take.woken()), (Some(1), None));
    });
}
