//! No call waits for a producer that has stopped in the middle of its store. Consumers sleep behind it, and wake
//! when the store lands.
#![cfg(target_os = "linux")]

#[allow(dead_code)]
#[path = "waiting/child.rs"]
mod child;
#[macro_use]
#[path = "waiting/harness.rs"]
mod harness;
#[allow(dead_code)]
#[path = "waiting/sleeper.rs"]
mod sleeper;
#[path = "support/stopped.rs"]
mod stopped;

use std::future::{pending, poll_fn};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{fs, thread};

use futures::StreamExt;
use permitq::{Batch, BatchWorker, TakeError, Wake, WorkerError};

use harness::{Item, Queue, Task};
use sleeper::{Sleeper, assert_undisturbed};
use stopped::{Stoppable, Stopped};

#[global_allocator]
static ALLOCATOR: Stoppable = Stoppable;

tests! {
    every_backing:
        takes_that_do_not_wait_find_nothing,
        a_second_stopped_producer_holds_nobody_up,
        a_sleeper_outlasts_later_pushes,
        take_timeout_sleeps,
        take_async_sleeps,
        the_stream_sleeps,
        wait_sleeps,
        wait_async_sleeps,
        a_closed_queue_waits_for_the_store,
        a_worker_thread_sleeps,
        a_worker_task_sleeps,
        a_flush_sleeps,
        a_flush_times_out,
        clearing_in_a_forked_child_gives_up_on_the_store;
    multi_consumer:
        each_of_several_takers_gets_an_item;
}

const HOUR: Duration = Duration::from_secs(3600);
const BRIEF: Duration = Duration::from_millis(2);

/// Runs `test` with the store of item 0 stopped, and again with later items stored meanwhile. It also
/// gets the number of items.
fn with_a_stopped_store<Q: Queue>(test: impl Fn(Q, Stopped, usize)) {
    for later in [0, 3] {
        println!("{later} later items");
        let (queue, stopped) = Stopped::in_first_store(|| Q::empty(1024), 0);
        (1..=later).for_each(|n| queue.try_push(n).unwrap());
        test(queue, stopped, 1 + later);
    }
}

fn takes_that_do_not_wait_find_nothing<Q: Queue>() {
    with_a_stopped_store(|mut queue: Q, stopped, count| {
        queue.try_push(count).unwrap();
        assert_eq!(queue.try_take(), None);
        assert_eq!(queue.try_recv(), Err(TakeError::Empty));
        assert_eq!(queue.drained(), []);
        assert_eq!(queue.process_batch(9, drop), 0);
        stopped.resume();
        assert_eq!(queue.drained(), Vec::from_iter(0..=count));
    });
}

/// The second stops in its own store. Past the linked queue's first block, it stops only if it looks at the
/// stalled slot, for which it would need the consumers' lock.
fn a_second_stopped_producer_holds_nobody_up<Q: Queue>() {
    for next in [1, 300] {
        let (mut queue, first) = Stopped::in_first_store(|| Q::empty(1024), 0);
        (1..next).for_each(|n| queue.try_push(n).unwrap());
        let sleep = |queue: &mut Q| {
            Task::asleep_after_yielding(poll_fn(|cx| queue.poll_take(cx)));
        };
        sleep(&mut queue);
        let second = first.and_another(&queue, next);

        queue.try_push(next + 1).unwrap();
        sleep(&mut queue);
        assert_eq!(queue.take_timeout(BRIEF), None);
        assert_eq!(queue.wait(1, BRIEF), Wake::TimedOut);

        let take = Task::asleep_after_yielding(queue.take_async());
        first.resume();
        assert_eq!(take.woken(), Some(0));
        second.resume();
        assert_eq!(queue.drained(), Vec::from_iter(1..=next + 1));
    }
}

fn a_sleeper_outlasts_later_pushes<Q: Queue>() {
    with_a_stopped_store(|mut queue: Q, stopped, count| {
        let producer = queue.producer();
        let take = Sleeper::spawn(move || (queue.take(), queue.drained()));
        for item in count..count + 2 {
            producer.try_push(item).unwrap();
            take.assert_undisturbed(|| {});
        }
        stopped.resume();
        assert_eq!(take.join(), (Some(0), Vec::from_iter(1..count + 2)));
    });
}

fn take_timeout_sleeps<Q: Queue>() {
    with_a_stopped_store(|mut queue: Q, stopped, count| {
        assert_eq!(queue.take_timeout(BRIEF), None);
        let take = Sleeper::spawn(move || (queue.take_timeout(HOUR), queue.drained()));
        take.assert_undisturbed(|| {});
        stopped.resume();
        assert_eq!(take.join(), (Some(0), Vec::from_iter(1..count)));
    });
}

fn take_async_sleeps<Q: Queue>() {
    with_a_stopped_store(|mut queue: Q, stopped, _| {
        drop(Task::asleep_after_yielding(queue.take_async()));
        let mut take = Task::asleep_after_yielding(queue.take_async());
        take.sleeps_again();
        stopped.resume();
        assert_eq!(take.woken(), Some(0));
    });
}

fn the_stream_sleeps<Q: Queue>() {
    with_a_stopped_store(|queue: Q, stopped, _| {
        let mut stream = queue.into_stream();
        drop(Task::asleep_after_yielding(stream.next()));
        let next = Task::asleep_after_yielding(stream.next());
        stopped.resume();
        assert_eq!(next.woken(), Some(0));
    });
}

fn wait_sleeps<Q: Queue>() {
    with_a_stopped_store(|mut queue: Q, stopped, count| {
        assert_eq!(queue.wait(1, BRIEF), Wake::TimedOut);
        let wait = Sleeper::spawn(move || (queue.wait(count, HOUR), queue.drained()));
        wait.assert_undisturbed(|| {});
        stopped.resume();
        assert_eq!(wait.join(), (Wake::Ready, Vec::from_iter(0..count)));
    });
}

fn wait_async_sleeps<Q: Queue>() {
    with_a_stopped_store(|queue: Q, stopped, count| {
        let waits =
            [1, count].map(|at_least| Task::asleep_after_yielding(queue.wait_async(at_least)));
        stopped.resume();
        assert_eq!(waits.map(Task::woken), [Wake::Ready; 2]);
    });
}

fn a_closed_queue_waits_for_the_store<Q: Queue>() {
    with_a_stopped_store(|mut queue: Q, stopped, count| {
        let sender = queue.sender();
        let items = Sleeper::spawn(move || Vec::from_iter(queue.iter()));
        drop(sender);
        items.assert_undisturbed(|| {});
        stopped.resume();
        assert_eq!(items.join(), Vec::from_iter(0..count));
    });
}

fn each_of_several_takers_gets_an_item<Q: Queue>() {
    with_a_stopped_store(|queue: Q, stopped, count| {
        let takers = Vec::from_iter((0..count).map(|_| {
            let mut queue = queue.another_consumer();
            Sleeper::spawn(move || queue.take().unwrap())
        }));
        stopped.resume();
        let mut items = Vec::from_iter(takers.into_iter().map(Sleeper::join));
        items.sort_unstable();
        assert_eq!(items, Vec::from_iter(0..count));
    });
}

/// A worker, its thread's directory in `/proc`, and the batches that it exports.
fn spawn_worker(
    queue: impl Queue,
    batch_size: usize,
) -> (BatchWorker<Item>, PathBuf, Receiver<Vec<Item>>) {
    static WORKERS: AtomicUsize = AtomicUsize::new(0);
    let name = format!("worker-{}", WORKERS.fetch_add(1, Relaxed));
    let (exported, batches) = channel();
    let worker = BatchWorker::builder(queue)
        .batch_size(batch_size)
        .max_delay(HOUR)
        .thread_name(&name)
        .spawn(move |batch| exported.send(batch.clone()))
        .unwrap();
    let is_worker =
        |proc: &PathBuf| fs::read_to_string(proc.join("comm")).is_ok_and(|it| it.trim() == name);
    loop {
        let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
        if let Some(proc) = threads.map(|entry| entry.path()).find(is_worker) {
            return (worker, proc, batches);
        }
        thread::yield_now();
    }
}

fn a_worker_thread_sleeps<Q: Queue>() {
    with_a_stopped_store(|queue: Q, stopped, count| {
        let (_worker, proc, batches) = spawn_worker(queue, count);
        assert_undisturbed(&proc, || {});
        stopped.resume();
        assert_eq!(batches.recv(), Ok(Vec::from_iter(0..count)));
    });
}

fn a_worker_task_sleeps<Q: Queue>() {
    with_a_stopped_store(|queue: Q, stopped, count| {
        let (exported, batches) = channel();
        let export = async move |batch: &mut Batch<Item>| exported.send(batch.clone());
        let (_worker, task) = BatchWorker::builder(queue)
            .batch_size(count)
            .build_async(|_| pending::<()>(), export)
            .unwrap();
        let mut task = Task::asleep_after_yielding(Box::pin(task));
        stopped.resume();
        assert_eq!(task.wake_ups(), 1);
        assert!(task.poll().is_pending());
        assert_eq!(batches.try_recv(), Ok(Vec::from_iter(0..count)));
    });
}

fn a_flush_sleeps<Q: Queue>() {
    with_a_stopped_store(|queue: Q, stopped, count| {
        let (worker, proc, batches) = spawn_worker(queue, 512);
        let worker = Arc::new(worker);
        let flusher = Arc::clone(&worker);
        let flush = thread::spawn(move || flusher.flush(HOUR));
        assert_undisturbed(&proc, || {});
        // It owes the later items, whose pushes have returned, but not the one in flight.
        assert!(count == 1 || !flush.is_finished());
        stopped.resume();
        flush.join().unwrap().unwrap();
        let mut items = Vec::from_iter(batches.try_iter().flatten());
        assert!(count == 1 || items.len() == count);
        worker.shutdown(HOUR).unwrap();
        items.extend(batches.try_iter().flatten());
        assert_eq!(items, Vec::from_iter(0..count));
    });
}

fn a_flush_times_out<Q: Queue>() {
    with_a_stopped_store(|queue: Q, stopped, count| {
        queue.try_push(count).unwrap();
        let (worker, _, batches) = spawn_worker(queue, 512);
        let flushed = worker.flush(BRIEF);
        assert!(matches!(flushed, Err(WorkerError::TimedOut { .. })));
        stopped.resume();
        worker.flush(HOUR).unwrap();
        assert!(batches.try_iter().flatten().eq(0..=count));
    });
}

fn clearing_in_a_forked_child_gives_up_on_the_store<Q: Queue>() {
    let (mut queue, stopped) = Stopped::in_first_store(|| Q::empty(1024), 7);
    let status = child::in_child(|| assert_eq!(queue.close_and_clear(), 0));
    assert!(status.success(), "the child ended with {status}");
    stopped.resume();
    assert_eq!(queue.try_take(), Some(7));
}
