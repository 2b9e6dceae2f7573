//! A queue in a forked child, where every other thread has vanished in the middle of what it did.
#![cfg(unix)]

#[path = "waiting/child.rs"]
mod child;
#[allow(unused_macros)]
#[path = "waiting/harness.rs"]
mod harness;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::task::Waker;
use std::time::Duration;
use std::{mem, thread};

use permitq::{
    LinkedQueue, MpmcQueue, MpscQueue, Options, Producer, Refused, StatsLevel, Wake, WorkQueue,
};

use child::in_child;
use harness::{Item, Queue, Task, never_built, poll_with, waker, watchdog};

/// Makes every `try_*` admission call until the queue is full, then closes it.
fn admit_until_full(producer: &Producer<Item>) {
    let calls: [fn(&Producer<Item>) -> bool; 9] = [
        |to| to.try_put_if(|| None).is_ok(),
        |to| to.try_reserve_many(2).is_ok(),
        |to| to.try_reserve_sized(2).map(|place| place.fill(1)).is_ok(),
        |to| to.try_reserve_owned().map(|place| place.fill(1)).is_ok(),
        |to| to.try_reserve().map(|place| place.fill(1)).is_ok(),
        |to| to.try_put_sized(1, || 1).is_ok(),
        |to| to.try_push_batch([1, 1]).admitted > 0,
        |to| to.try_push(1).is_ok(),
        |to| to.try_put(|| 1).is_ok(),
    ];
    while calls.map(|call| call(producer)).contains(&true) {}
    assert_eq!(producer.try_put(never_built), Err(Refused::Full));
    producer.close();
    assert_eq!(producer.try_put(never_built), Err(Refused::Closed));
}

#[track_caller]
fn passes_in_child(call: impl FnOnce()) {
    let status = in_child(call);
    assert!(status.success(), "the child ended with {status}");
}

#[test]
fn admission_never_hangs_beside_busy_threads() {
    let budgeted = Options::new().byte_budget(12, |&item| item);
    for options in [Options::new(), budgeted.stats(StatsLevel::timed(1))] {
        watchdog(|| {
            let mut queue = MpscQueue::with(16, options);
            let producer = &queue.producer();
            let moment = Duration::from_micros(100);
            thread::scope(|scope| {
                scope.spawn(|| while producer.put(|| 1).is_ok() {});
                scope.spawn(|| {
                    while producer.try_push_batch([1; 3]).refused != Some(Refused::Closed) {
                        // Joins the line of sleepers and leaves it, under their lock.
                        let _ = poll_with(&mut producer.put_async(|| 1), Waker::noop());
                        let _ = producer.put_timeout(moment, || 1);
                    }
                });
                scope.spawn(|| {
                    while queue.take().is_some() {
                        queue.wait(4, moment);
                        queue.process_batch(8, drop);
                        // With timing on, this holds the locks that a timed put wants.
                        queue.read_stats();
                    }
                });
                let failure = (0..40)
                    .map(|_| in_child(|| admit_until_full(producer)))
                    .find(|end| !end.success());
                producer.close();
                assert_eq!(failure, None);
            });
        });
    }
}

/// Stalls a thread inside an allocation, on request.
struct Stalling;

thread_local! {
    static STALL_NEXT: Cell<bool> = const { Cell::new(false) };
}
static STALLED: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static ALLOCATOR: Stalling = Stalling;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Stalling {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if STALL_NEXT.take() {
            STALLED.store(true, SeqCst);
            await_stalled(false);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

fn await_stalled(stalled: bool) {
    while STALLED.load(SeqCst) != stalled {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Runs `child` in a fork taken while `parent`'s thread is stalled, at its request.
fn fork_while_stalled(parent: impl FnOnce() + Send, child: impl FnOnce()) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let turn = ONE_AT_A_TIME.lock().unwrap();
    let status = thread::scope(|scope| {
        scope.spawn(parent);
        await_stalled(true);
        let status = in_child(child);
        STALLED.store(false, SeqCst);
        status
    });
    drop(turn);
    assert!(status.success(), "the child ended with {status}");
}

/// A line of sleepers grows under its lock, so stalling that allocation keeps the lock held.
fn fork_with_the_line_locked<F: Future + Unpin>(
    producer: &Producer<Item>,
    sleeper: impl Fn() -> F + Sync,
) {
    let join_the_line = || {
        let mut line = [(); 64].map(|()| sleeper());
        for (position, future) in line.iter_mut().enumerate() {
            // The first sleeper raises the flag that makes the child's calls want the lock.
            if position == 1 {
                STALL_NEXT.set(true);
            }
            assert!(poll_with(future, Waker::noop()).is_pending());
        }
    };
    fork_while_stalled(join_the_line, || admit_until_full(producer));
}

#[test]
fn admission_never_hangs_on_the_sleepers_lock() {
    watchdog(|| {
        let queue = MpscQueue::empty(8);
        fork_with_the_line_locked(&queue.producer(), || queue.wait_async(2));

        let queue = MpscQueue::budgeted(8, 100);
        let _held = queue.try_reserve_sized(1).unwrap();
        fork_with_the_line_locked(&queue.producer(), || queue.reserve_sized_async(100));
    });
}

#[test]
fn a_sleeper_from_before_the_fork_swallows_no_wake_up() {
    let mut queue = MpscQueue::full(1);
    let producer = queue.producer();
    let inherited = Task::asleep(producer.put_async(never_built));
    passes_in_child(|| {
        let put = Task::asleep(producer.put_async(|| 1));
        assert_eq!(queue.try_take(), Some(0));
        assert_eq!((inherited.wake_ups(), put.woken()), (0, Ok(())));
    });
}

#[test]
fn a_waker_from_before_the_fork_is_neither_called_nor_dropped() {
    /// Takes an executor's lock when it is dropped, as waking its last waker also does.
    struct Scheduled;

    static EXECUTOR: Mutex<()> = Mutex::new(());

    impl Drop for Scheduled {
        fn drop(&mut self) {
            drop(EXECUTOR.lock());
        }
    }

    let mut queue = MpscQueue::empty(8);
    let (producer, task) = (queue.producer(), Scheduled);
    let mut take = queue.take_async();
    let scheduling = waker(move || _ = std::hint::black_box(&task));
    assert!(poll_with(&mut take, &scheduling).is_pending());
    drop(scheduling);

    let _locked = EXECUTOR.lock().unwrap();
    passes_in_child(|| admit_until_full(&producer));
}

#[test]
fn a_place_held_at_the_fork_stays_in_use_and_the_parent_sees_nothing() {
    watchdog(|| {
        let mut queue = MpscQueue::empty(4);
        let (producer, building) = (queue.producer(), Barrier::new(2));
        queue.try_push(1).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| producer.try_put(|| [building.wait(), building.wait()].len()));
            building.wait();
            let status = in_child(|| {
                assert_eq!(queue.try_push_batch(7..).admitted, 2);
                queue.close();
                assert_eq!(
                    [(); 4].map(|()| queue.try_take()),
                    [Some(1), Some(7), Some(8), None]
                );
                assert_eq!((queue.in_use(), queue.is_finished()), (1, false));
            });
            building.wait();
            assert!(status.success(), "the child ended with {status}");
        });
        assert_eq!((queue.drained(), queue.is_closed()), (vec![1, 2], false));
    });
}

fn the_child_starts_afresh<Q: Queue>() {
    let timed = || Q::with(4, Options::new().stats(StatsLevel::timed(1)));
    let mut queue = timed();
    let producer = queue.producer();
    assert_eq!(queue.try_push_batch(0..).admitted, 4);
    let put = Task::asleep(producer.put_async(|| 4));

    passes_in_child(|| {
        mem::forget(mem::replace(&mut queue, timed()));
        let producer = queue.producer();
        assert_eq!(queue.wait(1, Duration::from_millis(1)), Wake::TimedOut);
        let take = Task::asleep(queue.take_async());
        producer.put(|| 7).unwrap();
        assert_eq!(take.woken(), Some(7));
        let stats = queue.read_stats().unwrap();
        assert_eq!(
            (stats.counts.admitted, stats.queue_nanos.unwrap().count),
            (1, 1)
        );
    });
    assert_eq!((queue.drained(), put.woken()), (vec![0, 1, 2, 3], Ok(())));
}

#[test]
fn the_child_starts_afresh_on_every_backing() {
    the_child_starts_afresh::<MpscQueue<_>>();
    the_child_starts_afresh::<MpmcQueue<_>>();
    the_child_starts_afresh::<LinkedQueue<_>>();
}

/// Leaves a waiter for `count` places first in line, and passed over until room is kept for it.
fn inherit_an_overdue_waiter<Q: Queue>(count: usize, places_in_child: usize) {
    for mut queue in [Q::empty(8), Q::budgeted(8, 100)] {
        let producer = queue.producer();
        assert_eq!(queue.try_push_batch([1; 8]).admitted, 8);
        let mut waiter = Some(Task::asleep(producer.reserve_many_async(count)));
        while queue.try_take().is_some() && queue.try_push(1).is_ok() {}

        for dropped in [false, true] {
            passes_in_child(|| {
                drop(waiter.take_if(|_| dropped));
                assert_eq!(queue.drained().len(), 7);
                let admitted = queue.try_push_batch([1; 9]).admitted;
                assert!((places_in_child..=8).contains(&admitted), "{admitted}");
                let put = Task::asleep(producer.push_async(2));
                assert_eq!((queue.try_take(), put.woken()), (Some(1), Ok(())));
            });
        }
        assert_eq!(queue.drained().len(), 7);
        assert_eq!(waiter.unwrap().woken().unwrap().len(), count);
    }
}

#[test]
fn an_inherited_grant_costs_the_child_no_more_than_its_place() {
    inherit_an_overdue_waiter::<MpscQueue<_>>(1, 7);
    inherit_an_overdue_waiter::<MpmcQueue<_>>(1, 7);
    inherit_an_overdue_waiter::<LinkedQueue<_>>(1, 7);
}

#[test]
fn places_set_aside_at_the_fork_come_back_to_the_child() {
    inherit_an_overdue_waiter::<MpscQueue<_>>(5, 8);
    inherit_an_overdue_waiter::<MpmcQueue<_>>(5, 8);
    inherit_an_overdue_waiter::<LinkedQueue<_>>(5, 8);
}

#[test]
fn bytes_set_aside_at_the_fork_come_back_to_the_child() {
    let mut queue = MpscQueue::budgeted(100, 80);
    let producer = queue.producer();
    while queue.try_push(10).is_ok() {}
    let _large = Task::asleep(producer.push_async(50));
    while queue.try_take().is_some() && queue.try_push(10).is_ok() {}
    passes_in_child(|| assert_eq!((queue.drained().len(), queue.try_push(80)), (7, Ok(()))));
}

#[test]
fn the_single_consumer_sleeps_afresh_in_the_child() {
    let mut queue = MpscQueue::empty(2);
    let producer = queue.producer();
    let mut take = Task::asleep(queue.take_async());
    passes_in_child(|| {
        producer.try_push(1).unwrap();
        assert_eq!(take.wake_ups(), 0);
    });
    passes_in_child(|| {
        take.sleeps_again();
        producer.try_push(2).unwrap();
        assert_eq!((take.wake_ups(), take.poll()), (1, Some(2).into()));
    });
    producer.try_push(3).unwrap();
    assert_eq!(take.woken(), Some(3));
}
