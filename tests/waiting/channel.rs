//! The waiting calls that a channel's user expects.

use std::cell::Cell;
use std::iter::FusedIterator;
use std::marker::PhantomPinned;
use std::rc::Rc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use permitq::{
    ClosedFuture, Iter, Options, PushFuture, Refused, Rejected, ReserveManyFuture,
    ReserveOwnedFuture, StatsLevel, Wake,
};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::harness::{Item, Queue, Task, boom, unwinds, wake_ups};
use crate::sleeper::Sleeper;

tests! {
    every_backing:
        a_push_waits_for_a_place,
        a_refused_push_gives_the_item_back,
        a_push_waits_for_its_own_weight,
        a_push_is_counted_once,
        a_panicking_weigher_costs_a_push_no_place,
        an_owned_reservation_outlives_its_handle,
        many_places_come_all_at_once,
        too_many_places_are_refused_at_once,
        every_way_of_closing_ends_closed_async,
        closed_async_wakes_for_nothing_else,
        the_last_sender_wakes_every_sleeper,
        iter_ends_only_when_the_queue_is_finished,
        iter_ends_when_a_sender_panics;
}

/// `Send`, and none of `Sync`, `Unpin` or `Debug`.
type OnlySend = (Cell<u8>, Box<dyn FnOnce() + Send>, PhantomPinned);

assert_impl_all!(PushFuture<'static, OnlySend>: Send, Unpin, std::fmt::Debug);
assert_impl_all!(ReserveOwnedFuture<OnlySend>: Send, Sync, Unpin, std::fmt::Debug);
assert_impl_all!(ReserveManyFuture<'static, OnlySend>: Send, Sync, Unpin, std::fmt::Debug);
assert_impl_all!(ClosedFuture<'static, OnlySend>: Send, Sync, Unpin, std::fmt::Debug);
assert_impl_all!(Iter<'static, OnlySend>: Send, Unpin, FusedIterator, std::fmt::Debug);
assert_impl_all!(PushFuture<'static, u8>: Sync);
assert_not_impl_any!(PushFuture<'static, Rc<u8>>: Send, Sync);
assert_not_impl_any!(ReserveOwnedFuture<Rc<u8>>: Send, Sync);
assert_not_impl_any!(ReserveManyFuture<'static, Rc<u8>>: Send, Sync);
assert_not_impl_any!(ClosedFuture<'static, Rc<u8>>: Send, Sync);
assert_not_impl_any!(Iter<'static, Rc<u8>>: Send, Sync);

const MOMENT: Duration = Duration::from_millis(1);

#[track_caller]
fn refusal(pushed: Result<(), Rejected<Item>>) -> (Refused, Item) {
    let rejected = pushed.unwrap_err();
    (rejected.reason(), rejected.into_inner())
}

fn a_push_waits_for_a_place<Q: Queue>() {
    let mut queue = Q::full(1);
    let [first, second, third] = [(); 3].map(|()| queue.sender());
    let push = Sleeper::spawn(move || first.push(1));
    assert_eq!((queue.try_take(), push.join()), (Some(0), Ok(())));
    let push = Sleeper::spawn(move || second.push_timeout(Duration::from_secs(3600), 2));
    assert_eq!((queue.try_take(), push.join()), (Some(1), Ok(())));
    let push = Task::asleep(third.push_async(3));
    assert_eq!((queue.try_take(), push.woken()), (Some(2), Ok(())));
    assert_eq!(queue.drained(), [3]);
}

fn a_refused_push_gives_the_item_back<Q: Queue>() {
    for mut queue in [Q::empty(1), Q::budgeted(1, 100)] {
        queue.push_timeout(Duration::ZERO, 1).unwrap();
        for timeout in [Duration::ZERO, MOMENT] {
            assert_eq!(refusal(queue.push_timeout(timeout, 2)), (Refused::Full, 2));
        }
        let producer = queue.producer();
        let blocked = Sleeper::spawn(move || producer.push(3));
        let pending = Task::asleep(queue.push_async(4));
        queue.close();
        assert_eq!(refusal(blocked.join()), (Refused::Closed, 3));
        assert_eq!(refusal(pending.woken()), (Refused::Closed, 4));

        assert_eq!(queue.drained(), [1]);
        assert_eq!(refusal(queue.push(5)), (Refused::Closed, 5));
        assert_eq!(refusal(block_on(queue.push_async(6))), (Refused::Closed, 6));
        assert!(queue.is_finished());
    }
}

fn a_push_waits_for_its_own_weight<Q: Queue>() {
    let mut queue = Q::budgeted(8, 100);
    let to = queue.producer();
    assert_eq!(refusal(to.push(101)), (Refused::TooLarge, 101));
    assert_eq!(
        refusal(block_on(to.push_async(101))),
        (Refused::TooLarge, 101)
    );
    [20, 30, 40].into_iter().for_each(|n| to.push(n).unwrap());
    assert_eq!(refusal(to.push_timeout(MOMENT, 11)), (Refused::Full, 11));

    let push = Task::asleep(to.push_async(60));
    assert_eq!((queue.try_take(), push.wake_ups()), (Some(20), 0));
    assert_eq!((queue.try_take(), push.woken()), (Some(30), Ok(())));
    assert_eq!((to.bytes_in_use(), queue.drained()), (100, vec![40, 60]));
    assert_eq!(to.bytes_in_use(), 0);
}

fn a_push_is_counted_once<Q: Queue>() {
    let options = Options::new().byte_budget(100, |&item| item);
    let mut queue = Q::with(1, options.stats(StatsLevel::timed(1)));
    let to = queue.producer();
    to.push(1).unwrap();
    to.push_timeout(MOMENT, 1).unwrap_err();
    to.push(101).unwrap_err();
    drop(Task::asleep(to.push_async(1)));

    let mut push = Task::asleep(to.push_async(2));
    push.sleeps_again();
    queue.try_take().unwrap();
    to.try_push(1).unwrap();
    push.sleeps_again();
    queue.try_take().unwrap();
    push.woken().unwrap();

    let push = Task::asleep(to.push_async(3));
    to.close();
    push.woken().unwrap_err();
    let counts = to.read_stats().unwrap().counts;
    let refused = [
        counts.refused_full,
        counts.refused_too_large,
        counts.refused_closed,
    ];
    assert_eq!((counts.admitted, counts.declined, refused), (3, 0, [1; 3]));
}

fn a_panicking_weigher_costs_a_push_no_place<Q: Queue>() {
    let queue = Q::with(1, Options::new().byte_budget(100, |_| boom()));
    unwinds(|| queue.push(1));
    unwinds(|| block_on(queue.push_async(1)));
    assert_eq!((queue.in_use(), queue.bytes_in_use()), (0, 0));
}

fn an_owned_reservation_outlives_its_handle<Q: Queue>() {
    let mut queue = Q::full(1);
    let reserve = Task::asleep(queue.producer().reserve_owned_async());
    assert_eq!(queue.try_take(), Some(0));
    let place = reserve.woken().unwrap();
    let refused = Task::asleep(queue.producer().reserve_owned_async());
    queue.close();
    assert_eq!(refused.woken().unwrap_err(), Refused::Closed);
    thread::spawn(move || place.fill(1));
    assert_eq!(Vec::from_iter(queue.iter()), [1]);
}

fn many_places_come_all_at_once<Q: Queue>() {
    let mut queue = Q::full(4);
    let producer = queue.producer();
    let many = Task::asleep(producer.reserve_many_async(3));
    assert_eq!((queue.process_batch(2, drop), many.wake_ups()), (2, 0));
    assert_eq!(queue.try_take(), Some(2));
    let mut places = many.woken().unwrap();
    assert_eq!((places.len(), queue.in_use()), (3, 4));
    places.next().unwrap().fill(4);
    drop(places);
    assert_eq!((queue.drained(), queue.in_use()), (vec![3, 4], 0));
}

fn too_many_places_are_refused_at_once<Q: Queue>() {
    let queue = Q::full(4);
    let reserve = |count| block_on(queue.reserve_many_async(count)).map(|places| places.len());
    assert_eq!([5, usize::MAX].map(reserve), [Err(Refused::TooLarge); 2]);
    assert_eq!(reserve(0), Ok(0));
    queue.close();
    assert_eq!(reserve(1), Err(Refused::Closed));
}

fn every_way_of_closing_ends_closed_async<Q: Queue>() {
    let ways: [fn(Q) -> Option<Q>; 4] = [
        |queue| Some(queue).inspect(|queue| queue.close()),
        |mut queue| (queue.close_and_clear() == 1).then_some(queue),
        |queue| Some(queue).inspect(|queue| drop(queue.sender())),
        |_| None,
    ];
    for close in ways {
        let queue = Q::full(1);
        let producer = queue.producer();
        let waiters = [(); 3].map(|()| Task::asleep(producer.closed_async()));
        let _kept = close(queue);
        waiters.into_iter().for_each(Task::woken);
        assert_eq!(Task::new(producer.closed_async()).poll(), Poll::Ready(()));
    }
}

fn closed_async_wakes_for_nothing_else<Q: Queue>() {
    let mut queue = Q::full(1);
    let producer = queue.producer();
    let mut waiters = Vec::from([(); 3].map(|()| Task::asleep(producer.closed_async())));
    queue.try_push(queue.in_use()).unwrap_err();
    queue.try_take().unwrap();
    queue.push(1).unwrap();
    drop(waiters.remove(0));
    assert_eq!(wake_ups(&waiters), [0, 0]);
    waiters[0].sleeps_again();
    queue.close();
    queue.close();
    assert_eq!(wake_ups(&waiters), [1, 1]);
}

fn the_last_sender_wakes_every_sleeper<Q: Queue>() {
    let (full, mut empty, watched) = (Q::full(1), Q::empty(1), Q::empty(1));
    let senders = [full.sender(), empty.sender(), watched.sender()];
    let push = Task::asleep(full.push_async(1));
    let take = Task::asleep(empty.take_async());
    let wait = Task::asleep(watched.wait_async(1));
    drop(senders.clone());
    assert_eq!([push.wake_ups(), take.wake_ups(), wait.wake_ups()], [0; 3]);
    drop(senders);
    assert_eq!(refusal(push.woken()), (Refused::Closed, 1));
    assert_eq!((take.woken(), wait.woken()), (None, Wake::Finished));
}

fn iter_ends_only_when_the_queue_is_finished<Q: Queue>() {
    let mut queue = Q::empty(4);
    let sender = queue.sender();
    let (filled, unused) = (sender.try_reserve_owned(), sender.try_reserve_owned());
    sender.push(1).unwrap();
    drop(sender);
    let items = Sleeper::spawn(move || (Vec::from_iter(queue.iter()), queue.iter().next()));
    filled.unwrap().fill(2);
    items.disturb();
    drop(unused);
    assert_eq!(items.join(), (vec![1, 2], None));
}

fn iter_ends_when_a_sender_panics<Q: Queue>() {
    let mut queue = Q::empty(1);
    let sender = queue.sender();
    let thread = thread::spawn(move || {
        (0..3).for_each(|n| sender.push(n).unwrap());
        sender.put(boom)
    });
    assert_eq!(Vec::from_iter(queue.iter()), [0, 1, 2]);
    assert!(thread.join().is_err());
}
