//! The work of serving or cancelling a line grows with its length, and no faster.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use fastrand::Rng;
use futures::executor::LocalPool;
use futures::future::BoxFuture;
use futures::task::LocalSpawnExt;
use permitq::{MpscQueue, Producer, WorkQueue};

use crate::harness::{Queue, Task, poll_with, waker};

tests! {
    every_backing:
        each_waiting_put_is_polled_a_few_times,
        cancelling_in_any_order_wakes_nobody_and_keeps_the_order,
        wakers_that_drop_their_tasks_take_a_bounded_stack,
        a_line_woken_from_the_end_of_a_pipeline_takes_a_bounded_stack,
        a_waker_that_feeds_its_own_consumer_takes_a_bounded_stack,
        nobody_is_woken_past_the_first_sleeper,
        wakers_never_nest;
    multi_consumer:
        woken_takers_that_lose_their_items_and_give_up_leave_the_rest_in_order;
}

fn each_waiting_put_is_polled_a_few_times<Q: Queue>() {
    const WAITERS: usize = 1000;
    let queues: [fn() -> Q; 5] = [
        || Q::empty(16),
        || Q::budgeted(1, usize::MAX),
        || Q::budgeted(16, usize::MAX),
        || Q::budgeted(2000, 10),
        || Q::budgeted(2000, 160),
    ];
    for (case, new) in queues.into_iter().enumerate() {
        for (weighed, limit) in [(false, 1), (false, 16), (true, 1), (true, 16)] {
            let (mut queue, mut pool, polls) = (new(), LocalPool::new(), Rc::new(Cell::new(0)));
            while queue.try_push(10).is_ok() {}
            let mut left = queue.in_use() + WAITERS;
            for _ in 0..WAITERS {
                let (producer, polls) = (queue.producer(), Rc::clone(&polls));
                let counted = async move {
                    let mut put = pin!(async {
                        match weighed {
                            true => producer.push_async(10).await.unwrap(),
                            false => producer.put_async(|| 10).await.unwrap(),
                        }
                    });
                    poll_fn(|cx| {
                        polls.set(polls.get() + 1);
                        put.as_mut().poll(cx)
                    })
                    .await;
                };
                pool.spawner().spawn_local(counted).unwrap();
            }
            while left > 0 {
                pool.run_until_stalled();
                let taken = queue.process_batch(limit, drop);
                assert!(taken > 0, "{left} puts sleep beside an empty queue");
                left -= taken;
            }
            let polls = polls.get();
            assert!(
                polls <= 3 * WAITERS,
                "{polls} polls: queue {case}, weighed {weighed}, {limit} at a time"
            );
        }
    }
}

fn cancelling_in_any_order_wakes_nobody_and_keeps_the_order<Q: Queue>() {
    let mut queue = Q::full(1);
    let producer = queue.producer();
    let mut line = Vec::from_iter((1..=5000).map(|n| (n, Task::asleep(producer.push_async(n)))));
    Rng::with_seed(1).shuffle(&mut line);
    for (_, cancelled) in line.drain(50..) {
        assert_eq!(cancelled.wake_ups(), 0);
    }
    line.sort_by_key(|&(n, _)| n);
    let mut stored = 0;
    for (n, waiter) in line {
        assert_eq!((waiter.wake_ups(), queue.try_take()), (0, Some(stored)));
        assert_eq!(waiter.woken(), Ok(()));
        stored = n;
    }
}

/// An executor that has gone drops each task that is woken, and that wakes the next in line.
fn wakers_that_drop_their_tasks_take_a_bounded_stack<Q: Queue>() {
    let push: fn(&Q) -> BoxFuture<'static, ()> = |queue| {
        let producer = queue.producer();
        Box::pin(async move { producer.push_async(1).await.unwrap() })
    };
    let closed: fn(&Q) -> BoxFuture<'static, ()> = |queue| {
        let producer = queue.producer();
        Box::pin(async move { producer.closed_async().await })
    };
    let take: fn(&mut Q) = |queue| assert_eq!(queue.try_take(), Some(0));
    let close: fn(&mut Q) = |queue| queue.close();
    for (wait, event) in [(push, take), (push, close), (closed, close)] {
        let (mut queue, alive) = (Q::full(1), Arc::new(()));
        (0..20_000).for_each(|_| orphan(wait(&queue), &alive));
        event(&mut queue);
        assert_eq!(Arc::strong_count(&alive), 1, "some were never woken");
    }
}

/// Each stage's consumer is dropped when woken, and that closes the next stage, from inside the waker.
fn a_line_woken_from_the_end_of_a_pipeline_takes_a_bounded_stack<Q: Queue>() {
    let (last, alive) = (Q::full(1), Arc::new(()));
    for _ in 0..20_000 {
        let producer = last.producer();
        orphan(async move { producer.closed_async().await }, &alive);
    }
    let mut next = last.sender();
    for _ in 0..40 {
        let mut stage = MpscQueue::empty(1);
        let output = mem::replace(&mut next, stage.sender());
        let forward = async move { output.try_push(stage.take_async().await.unwrap()).unwrap() };
        orphan(forward, &alive);
    }
    drop(next);
    assert_eq!(Arc::strong_count(&alive), 1, "some were never woken");
}

/// Puts `future` to sleep with a waker that owns it. Each one holds `alive` until it is dropped.
fn orphan(future: impl Future<Output = ()> + Send + 'static, alive: &Arc<()>) {
    let task = Arc::new((Mutex::new(Box::pin(future)), Arc::clone(alive)));
    let owned = Arc::clone(&task);
    let owner = waker(move || _ = Arc::strong_count(&owned));
    assert!(poll_with(&mut *task.0.lock().unwrap(), &owner).is_pending());
}

/// An executor that polls on the spot, and then stores the next item, wakes itself from inside itself.
fn a_waker_that_feeds_its_own_consumer_takes_a_bounded_stack<Q: Queue>() {
    const ITEMS: usize = 20_000;

    struct OnTheSpot {
        consumer: Mutex<BoxFuture<'static, ()>>,
        producer: Producer<usize>,
        stored: AtomicUsize,
    }

    impl Wake for OnTheSpot {
        fn wake(self: Arc<Self>) {
            let waker = Waker::from(Arc::clone(&self));
            if poll_with(&mut *self.consumer.lock().unwrap(), &waker).is_pending() {
                let next = self.stored.fetch_add(1, Relaxed);
                self.producer.try_push(next).unwrap();
            }
        }
    }

    let mut queue = Q::empty(1);
    let executor = Arc::new(OnTheSpot {
        producer: queue.producer(),
        consumer: Mutex::new(Box::pin(async move {
            for item in 0..ITEMS {
                assert_eq!(queue.take_async().await, Some(item));
            }
        })),
        stored: AtomicUsize::new(0),
    });
    executor.wake_by_ref();
    assert_eq!(executor.stored.load(Relaxed), ITEMS);
    assert!(executor.producer.is_closed(), "the consumer never ended");
}

/// So no return of room costs a walk along the list.
fn nobody_is_woken_past_the_first_sleeper<Q: Queue>() {
    let mut queue = Q::budgeted(3, 100);
    let producer = queue.producer();
    assert_eq!(producer.try_push_batch([5, 5, 80]).admitted, 3);
    let [large, small] = [50, 5].map(|item| Task::asleep(producer.push_async(item)));
    assert_eq!(queue.try_take(), Some(5));
    assert_eq!([large.wake_ups(), small.wake_ups()], [0, 0]);
    assert_eq!(queue.drained(), [5, 80]);
    assert_eq!([large.woken(), small.woken()], [Ok(()), Ok(())]);
}

/// Each of many queues has a waker that closes the next.
fn wakers_never_nest<Q: Queue>() {
    let queues = Vec::from_iter((0..2000).map(|_| Q::empty(1)));
    let running = Arc::new(AtomicUsize::new(0));
    let _sleepers = Vec::from_iter(queues.windows(2).map(|pair| {
        let (next, running) = (pair[1].producer(), Arc::clone(&running));
        let close_next = waker(move || {
            if running.fetch_add(1, Relaxed) == 0 {
                next.close();
            }
            running.fetch_sub(1, Relaxed);
        });
        let mut closed = pair[0].closed_async();
        assert!(poll_with(&mut closed, &close_next).is_pending());
        closed
    }));
    queues[0].close();
    assert!(queues.iter().all(|queue| queue.is_closed()));
}

fn woken_takers_that_lose_their_items_and_give_up_leave_the_rest_in_order<Q: Queue>() {
    const HALF: usize = 40_000;
    let mut queue = Q::empty(HALF);
    let mut handles = Vec::from_iter((0..2 * HALF).map(|_| queue.another_consumer()));
    let mut takers = Vec::from_iter(handles.iter_mut().map(|it| Task::asleep(it.take_async())));
    assert_eq!(queue.try_push_batch(0..HALF).admitted, HALF);
    assert_eq!(queue.drained().len(), HALF);
    for mut taker in takers.drain(..HALF) {
        assert_eq!(taker.wake_ups(), 1);
        taker.sleeps_again();
    }
    queue.try_push(7).unwrap();
    assert!(takers[1..].iter().all(|taker| taker.wake_ups() == 0));
    assert_eq!(takers.swap_remove(0).woken(), Some(7));
}

/// A line that closed each gap would write to hundreds of pages for one cancellation.
#[cfg(target_os = "linux")]
#[test]
fn cancelling_one_of_200_000_writes_to_a_few_pages() {
    use crate::child::{in_child, pages_written};
    use crate::harness::never_built;

    let status = in_child(|| {
        let queue = MpscQueue::full(1);
        let mut line = Vec::from_iter((0..200_000).map(|_| queue.put_async(never_built)));
        for put in &mut line {
            assert!(poll_with(put, Waker::noop()).is_pending());
        }
        let mut gapless = vec![1_u64; line.len()];
        assert!(pages_written(|| _ = gapless.remove(0)) > 20);

        Rng::with_seed(1).shuffle(&mut line);
        while !line.is_empty() {
            assert!(pages_written(|| drop(line.pop())) <= 20);
            line.truncate(line.len().saturating_sub(40_000));
        }
    });
    assert!(status.success(), "the child ended with {status}");
}
