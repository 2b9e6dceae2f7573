//! The first producer in line is passed over only so often.

use std::time::Duration;

use futures::FutureExt;
use permitq::{Producer, Refused, Wake};

use crate::harness::{Item, Queue, Task, never_built, wake_ups};
use crate::sleeper::Sleeper;

tests! {
    every_backing:
        every_newcomer_gives_way_by_the_fourth_return,
        every_kind_of_waiter_is_granted_its_place,
        a_blocked_thread_is_granted_its_place,
        a_line_is_served_in_order_against_a_newcomer,
        a_future_that_is_polled_again_keeps_its_turn,
        bytes_add_up_for_a_large_item,
        places_add_up_for_a_large_reservation,
        a_large_request_is_not_starved_by_small_sleepers,
        a_cancelled_grant_passes_to_the_next_in_line,
        a_cancelled_grant_gives_its_bytes_back,
        cancelling_frees_what_was_set_aside,
        closing_refuses_a_grant_and_a_set_aside,
        a_wait_ends_when_the_free_places_are_set_aside;
}

/// The return of room by which the first in line has it.
const TURNS: usize = 4;
const WAITER: Item = 77;

/// Takes an item and lets `newcomer` refill the queue, until it is refused. Returns how many turns
/// that took.
#[track_caller]
fn turns_until_refused<Q: Queue>(queue: &mut Q, mut newcomer: impl FnMut(&Q) -> bool) -> usize {
    let refused = |_: &usize| {
        queue.try_take().unwrap();
        !newcomer(queue)
    };
    (1..=TURNS)
        .find(refused)
        .expect("the first in line was passed over too often")
}

/// Pushes `item` after each take until the room is kept for the first in line.
#[track_caller]
fn pass_over<Q: Queue>(queue: &mut Q, item: Item) {
    turns_until_refused(queue, |queue| queue.try_push(item).is_ok());
}

/// A queue whose budget of `10 * count` bytes is spent on items of 10, with places to spare.
fn full_of_tens<Q: Queue>(count: usize) -> Q {
    let queue = Q::budgeted(2 * count, 10 * count);
    (0..count).for_each(|_| queue.try_push(10).unwrap());
    queue
}

fn every_newcomer_gives_way_by_the_fourth_return<Q: Queue>() {
    let newcomers: [fn(&Producer<Item>) -> bool; 8] = [
        |to| to.try_push(1).is_ok(),
        |to| to.try_put(|| 1).is_ok(),
        |to| to.try_put_sized(1, || 1).is_ok(),
        |to| to.try_push_batch([1, 1]).admitted > 0,
        |to| to.try_reserve_owned().map(|place| place.fill(1)).is_ok(),
        |to| {
            let places = to.try_reserve_many(1);
            places.is_ok_and(|mut places| places.next().map(|place| place.fill(1)).is_some())
        },
        |to| to.push_timeout(Duration::ZERO, 1).is_ok(),
        |to| to.put_async(|| 1).now_or_never().is_some(),
    ];
    for newcomer in newcomers {
        for (capacity, polled) in [(1, false), (1, true), (2, true), (300, false), (300, true)] {
            for mut queue in [Q::empty(capacity), Q::budgeted(capacity, usize::MAX)] {
                let producer = queue.producer();
                while producer.try_push(1).is_ok() {}
                let mut waiter = Task::asleep(producer.put_async(|| WAITER));
                turns_until_refused(&mut queue, |_| {
                    let admitted = newcomer(&producer);
                    if admitted && polled {
                        waiter.sleeps_again();
                    }
                    admitted
                });
                assert_eq!(waiter.woken(), Ok(()));
                let items = queue.drained();
                assert_eq!((items.len(), items.last()), (capacity, Some(&WAITER)));
            }
        }
    }
}

fn every_kind_of_waiter_is_granted_its_place<Q: Queue>() {
    fn granted<F: Future + Unpin>(queue: &mut impl Queue, future: F) -> F::Output {
        queue.try_push(1).unwrap();
        let waiter = Task::asleep(future);
        pass_over(queue, 1);
        waiter.woken()
    }

    for mut queue in [Q::empty(1), Q::budgeted(1, 100)] {
        let (to, queue) = (queue.producer(), &mut queue);
        granted(queue, to.push_async(2)).unwrap();
        assert_eq!(queue.drained(), [2]);
        granted(queue, to.reserve_async()).unwrap().fill(3);
        assert_eq!(queue.drained(), [3]);
        granted(queue, to.reserve_sized_async(9)).unwrap().fill(4);
        assert_eq!(queue.drained(), [4]);
        granted(queue, to.reserve_owned_async()).unwrap().fill(5);
        assert_eq!(queue.drained(), [5]);
        assert_eq!(granted(queue, to.reserve_many_async(1)).unwrap().len(), 1);
        assert_eq!((queue.in_use(), queue.bytes_in_use()), (0, 0));
    }
}

fn a_blocked_thread_is_granted_its_place<Q: Queue>() {
    let mut queue = Q::full(1);
    let producer = queue.producer();
    let waiter = Sleeper::spawn(move || producer.push(WAITER));
    turns_until_refused(&mut queue, |queue| {
        let admitted = queue.try_push(1).is_ok();
        if admitted {
            waiter.disturb();
        }
        admitted
    });
    assert_eq!((waiter.join(), queue.drained()), (Ok(()), vec![WAITER]));
}

fn a_line_is_served_in_order_against_a_newcomer<Q: Queue>() {
    let mut queue = Q::full(1);
    let producer = queue.producer();
    let line = Vec::from_iter((0..20).map(|n| Task::asleep(producer.push_async(n))));
    for waiter in line {
        pass_over(&mut queue, WAITER);
        assert_eq!(waiter.woken(), Ok(()));
    }
    assert_eq!(queue.drained(), [19]);
}

fn a_future_that_is_polled_again_keeps_its_turn<Q: Queue>() {
    let mut queue = Q::full(1);
    let producer = queue.producer();
    let mut line = Vec::from_iter((1..=3).map(|n| Task::asleep(producer.push_async(n))));
    for oldest in 0..3 {
        line.iter_mut().rev().for_each(Task::sleeps_again);
        line[0].sleeps_again();
        assert_eq!(queue.try_take(), Some(oldest));
        assert_eq!(wake_ups(&line), [1, 0, 0][..line.len()]);
        assert_eq!(line.remove(0).woken(), Ok(()));
    }
}

fn bytes_add_up_for_a_large_item<Q: Queue>() {
    for size in [20, 25, 500, 1000] {
        let mut queue = full_of_tens::<Q>(100);
        let producer = queue.producer();
        let large = Task::asleep(producer.push_async(size));
        pass_over(&mut queue, 10);
        for _ in 1..size.div_ceil(10) {
            assert_eq!(large.wake_ups(), 0);
            assert_eq!(queue.try_put(never_built), Err(Refused::Full));
            assert_eq!(queue.try_reserve_sized(1).unwrap_err(), Refused::Full);
            assert_eq!(queue.try_take(), Some(10));
        }
        assert!(queue.try_push(10).is_err());
        assert_eq!(large.woken(), Ok(()));
        assert_eq!(queue.bytes_in_use(), 1000 - size % 10);
        assert_eq!(
            (queue.drained().pop(), queue.bytes_in_use()),
            (Some(size), 0)
        );
        assert_eq!(queue.try_push(1000), Ok(()));
    }
}

fn places_add_up_for_a_large_reservation<Q: Queue>() {
    for (capacity, count) in [(2, 2), (16, 5), (16, 16), (300, 299)] {
        let mut queue = Q::full(capacity);
        let producer = queue.producer();
        let many = Task::asleep(producer.reserve_many_async(count));
        pass_over(&mut queue, 1);
        for _ in 1..count {
            assert_eq!(many.wake_ups(), 0);
            assert_eq!(queue.try_put(never_built), Err(Refused::Full));
            assert_eq!(queue.try_push_batch(0..9).admitted, 0);
            queue.try_take().unwrap();
        }
        assert_eq!(queue.try_put(never_built), Err(Refused::Full));
        assert_eq!(many.woken().unwrap().len(), count);
        assert_eq!(queue.try_push_batch(0..).admitted, count);
    }
}

fn a_large_request_is_not_starved_by_small_sleepers<Q: Queue>() {
    let mut queue = full_of_tens::<Q>(100);
    let producer = queue.producer();
    let large = Task::asleep(producer.push_async(20));
    let mut small = Vec::from_iter((0..10).map(|_| Task::asleep(producer.push_async(10))));
    // One more return than usual, since it needs the bytes of two.
    for _ in 0..=TURNS {
        if large.wake_ups() == 0 {
            queue.try_take().unwrap();
            small.retain_mut(|task| task.wake_ups() == 0 || task.poll().is_pending());
        }
    }
    assert_eq!(large.woken(), Ok(()));
}

fn a_cancelled_grant_passes_to_the_next_in_line<Q: Queue>() {
    let mut queue = Q::full(1);
    let producer = queue.producer();
    let first = Task::asleep(producer.put_async(never_built));
    let second = Task::asleep(producer.push_async(WAITER));
    pass_over(&mut queue, 1);
    assert_eq!((second.wake_ups(), queue.in_use()), (0, 1));
    drop(first);
    assert_eq!((second.woken(), queue.drained()), (Ok(()), vec![WAITER]));
    assert_eq!(queue.try_push_batch(0..).admitted, 1);
}

fn a_cancelled_grant_gives_its_bytes_back<Q: Queue>() {
    let mut queue = full_of_tens::<Q>(10);
    let producer = queue.producer();
    let first = Task::asleep(producer.push_async(10));
    pass_over(&mut queue, 10);
    drop(first);
    assert_eq!((queue.in_use(), queue.bytes_in_use()), (9, 90));
    assert_eq!(queue.try_push(10), Ok(()));
}

fn cancelling_frees_what_was_set_aside<Q: Queue>() {
    fn check<F: Future + Unpin>(mut queue: impl Queue, large: F) {
        let producer = queue.producer();
        let large = Task::asleep(large);
        pass_over(&mut queue, 10);
        let behind = [(); 3].map(|()| Task::asleep(producer.push_async(10)));
        queue.try_take().unwrap();
        assert_eq!(wake_ups(&behind), [0, 0, 0]);
        drop(large);
        assert_eq!(wake_ups(&behind), [1, 1, 0]);
        let [first, second, _] = behind;
        assert_eq!((first.woken(), second.woken()), (Ok(()), Ok(())));
        assert_eq!((queue.in_use(), queue.drained().len()), (8, 8));
    }

    let (places, bytes) = (Q::full(8), full_of_tens::<Q>(8));
    let (to_places, to_bytes) = (places.producer(), bytes.producer());
    check(places, to_places.reserve_many_async(5));
    check(bytes, to_bytes.push_async(50));
}

fn closing_refuses_a_grant_and_a_set_aside<Q: Queue>() {
    for count in [1, 5] {
        let mut queue = Q::full(8);
        let producer = queue.producer();
        let waiter = Task::asleep(producer.reserve_many_async(count));
        pass_over(&mut queue, 1);
        queue.close();
        assert_eq!(queue.drained().len(), 7);
        let mut take = Task::new(queue.take_async());
        let ended = take.poll().is_ready();
        assert_eq!(waiter.woken().unwrap_err(), Refused::Closed);
        assert!(ended || take.woken().is_none());
        assert_eq!((producer.in_use(), producer.is_closed()), (0, true));
    }
}

/// Otherwise the consumer would wait for more items, and the producer for more room.
fn a_wait_ends_when_the_free_places_are_set_aside<Q: Queue>() {
    let mut queue = Q::full(8);
    let producer = queue.producer();
    let _many = Task::asleep(producer.reserve_many_async(5));
    pass_over(&mut queue, 1);
    assert_eq!(queue.wait(8, Duration::MAX), Wake::Ready);
}
