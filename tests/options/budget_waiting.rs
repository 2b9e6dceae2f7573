//! Sleeping for bytes, and waking because they ran out.

use std::time::Duration;

use futures::FutureExt;
use permitq::{Refused, Wake};

use crate::harness::{Queue, Task, never_built};
use crate::pieces::retry_as;

tests! {
    every_backing:
        a_sized_wait_times_out_or_fails_at_once,
        a_producer_sleeps_until_enough_bytes_are_free,
        an_unsized_put_sleeps_until_one_byte_is_free,
        a_small_request_waits_its_turn_behind_a_large_one,
        an_unused_estimate_wakes_a_producer,
        a_retry_that_shrinks_wakes_a_producer,
        an_item_that_spends_the_budget_wakes_a_watcher,
        a_bare_reservation_that_spends_the_budget_wakes_a_watcher,
        a_producer_asleep_for_bytes_wakes_a_watcher,
        a_refusal_for_bytes_means_full_until_some_come_back,
        an_old_refusal_does_not_make_a_later_queue_full,
        a_spent_budget_with_no_item_is_not_ready;
}

fn a_sized_wait_times_out_or_fails_at_once<Q: Queue>() {
    let queue = Q::budgeted(2, 10);
    let reserve = |estimate, timeout| queue.reserve_sized_timeout(estimate, timeout);
    let _held = reserve(6, Duration::ZERO).unwrap();
    assert_eq!(
        reserve(5, Duration::from_millis(5)).unwrap_err(),
        Refused::Full
    );
    assert_eq!((queue.in_use(), queue.bytes_in_use()), (1, 6));
    let _last = reserve(4, Duration::MAX).unwrap();
    assert_eq!(reserve(11, Duration::MAX).unwrap_err(), Refused::TooLarge);
}

fn a_producer_sleeps_until_enough_bytes_are_free<Q: Queue>() {
    let mut queue = Q::budgeted(8, 10);
    let producer = queue.producer();
    assert_eq!(queue.try_push_batch([2, 3, 4]).admitted, 3);
    let mut reserve = Task::asleep(producer.reserve_sized_async(6));
    assert_eq!(queue.try_take(), Some(2));
    reserve.sleeps_again();
    assert_eq!(queue.try_take(), Some(3));
    let _held = reserve.woken().unwrap();
    assert_eq!(queue.bytes_in_use(), 10);
}

fn an_unsized_put_sleeps_until_one_byte_is_free<Q: Queue>() {
    let mut queue = Q::budgeted(8, 10);
    let producer = queue.producer();
    assert_eq!(queue.try_push_batch([1, 9]).admitted, 2);
    let put = Task::asleep(producer.put_async(|| 5));
    assert_eq!(queue.try_take(), Some(1));
    assert_eq!((put.woken(), queue.bytes_in_use()), (Ok(()), 14));

    let put = Task::asleep(producer.put_async(never_built));
    queue.close();
    assert_eq!(put.woken(), Err(Refused::Closed));
}

fn a_small_request_waits_its_turn_behind_a_large_one<Q: Queue>() {
    let mut queue = Q::budgeted(8, 10);
    let producer = queue.producer();
    assert_eq!(queue.try_push_batch([3, 7]).admitted, 2);
    let [mut large, small] = [9, 3].map(|bytes| Task::asleep(producer.reserve_sized_async(bytes)));
    assert_eq!(queue.try_take(), Some(3));
    large.sleeps_again();
    assert_eq!((small.wake_ups(), queue.try_take()), (0, Some(7)));
    drop(large.woken().unwrap());
    assert!(small.woken().is_ok());
}

fn an_unused_estimate_wakes_a_producer<Q: Queue>() {
    for (item, wake_ups) in [(None, 1), (Some(7), 1), (Some(8), 0), (Some(9), 0)] {
        let queue = Q::budgeted(8, 10);
        let held = queue.try_reserve_sized(8).unwrap();
        let mut reserve = Task::asleep(queue.reserve_sized_async(3));
        match item {
            Some(item) => held.fill(item),
            None => drop(held),
        }
        assert_eq!(reserve.wake_ups(), wake_ups);
        assert_eq!(reserve.poll().is_ready(), wake_ups == 1);
    }
}

fn a_retry_that_shrinks_wakes_a_producer<Q: Queue>() {
    let mut queue = Q::budgeted(8, 10);
    let producer = queue.producer();
    queue.try_push(10).unwrap();
    let reserve = Task::asleep(producer.reserve_sized_async(4));
    assert_eq!(retry_as(&mut queue, &[6]), [Ok(())]);
    assert!(reserve.woken().is_ok());
}

fn an_item_that_spends_the_budget_wakes_a_watcher<Q: Queue>() {
    for last in [1, 50] {
        let queue = Q::budgeted(8, 10);
        let wait = Task::asleep(queue.wait_async(8));
        queue.try_push(9).unwrap();
        assert_eq!(wait.wake_ups(), 0);
        queue.try_put(|| last).unwrap();
        assert_eq!(wait.woken(), Wake::Ready);
    }
}

fn a_bare_reservation_that_spends_the_budget_wakes_a_watcher<Q: Queue>() {
    let queue = Q::budgeted(8, 10);
    queue.try_push(4).unwrap();
    let wait = Task::asleep(queue.wait_async(8));
    let _held = queue.try_reserve_sized(6).unwrap();
    assert_eq!(queue.wait_async(8).now_or_never(), Some(Wake::Ready));
    assert_eq!(wait.woken(), Wake::Ready);
}

/// Otherwise each would wait for the other.
fn a_producer_asleep_for_bytes_wakes_a_watcher<Q: Queue>() {
    let queue = Q::budgeted(8, 10);
    queue.try_push(6).unwrap();
    let wait = Task::asleep(queue.wait_async(8));
    let _reserve = Task::asleep(queue.reserve_sized_async(6));
    assert_eq!(wait.woken(), Wake::Ready);
}

fn a_refusal_for_bytes_means_full_until_some_come_back<Q: Queue>() {
    let mut queue = Q::budgeted(8, 10);
    assert_eq!(queue.try_push_batch([0, 1, 5]).admitted, 3);
    let wait = Task::asleep(queue.wait_async(8));
    assert_eq!(queue.try_put_sized(11, never_built), Err(Refused::TooLarge));
    assert_eq!(wait.wake_ups(), 0);
    assert_eq!(queue.try_put_sized(5, never_built), Err(Refused::Full));
    assert_eq!(wait.woken(), Wake::Ready);

    for (item, then) in [(0, Wake::Ready), (1, Wake::TimedOut)] {
        assert_eq!(queue.try_take(), Some(item));
        assert_eq!(queue.wait(8, Duration::ZERO), then);
    }
}

fn an_old_refusal_does_not_make_a_later_queue_full<Q: Queue>() {
    let mut queue = Q::budgeted(8, 10);
    queue.try_push(6).unwrap();
    assert_eq!(queue.try_put_sized(5, never_built), Err(Refused::Full));
    assert_eq!(queue.try_take(), Some(6));
    queue.try_push(6).unwrap();
    assert_eq!(queue.wait(8, Duration::ZERO), Wake::TimedOut);
}

fn a_spent_budget_with_no_item_is_not_ready<Q: Queue>() {
    let queue = Q::budgeted(8, 10);
    let held = queue.try_reserve_sized(10).unwrap();
    let wait = Task::asleep(queue.wait_async(8));
    let _reserve = Task::asleep(queue.reserve_sized_async(6));
    assert_eq!(wait.wake_ups(), 0);
    held.fill(10);
    assert_eq!(wait.woken(), Wake::Ready);
}
