//! Consumers sleep behind a producer that has stopped in the middle of its store, and wake when the
//! store lands.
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

use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{fs, thread};

use futures::StreamExt;
use permitq::{Batch, BatchWorker, Wake};

use harness::{Item, Queue, Task};
use sleeper::{Sleeper, assert_undisturbed};
use stopped::{Stoppable, Stopped};

#[global_allocator]
static ALLOCATOR: Stoppable = Stoppable;

tests! {
    every_backing:
        take_timeout_sleeps,
        take_async_sleeps,
        the_stream_sleeps,
        wait_sleeps,
        wait_async_sleeps,
        a_closed_queue_waits_for_the_store,
        a_worker_thread_sleeps,
        a_worker_task_sleeps,
        a_flush_sleeps;
    multi_consumer:
        each_of_several_takers_gets_an_item;
}

const HOUR: Duration = Duration::from_secs(3600);

/// Runs `test` with the store of item 0 stopped, and again with later items stored meanwhile. It also
/// gets the number of items that have yet to be taken.
fn with_a_stopped_store<Q: Queue>(test: impl Fn(Q, Stopped, usize)) {
    for later in [0, 3] {
        println!("{later} later items");
        let (mut queue, stopped) = Stopped::in_first_store(|| Q::empty(1024), 0);
        (1..=later).for_each(|n| queue.try_push(n).unwrap());
        // Only a ring hides the items behind a store.
        let visible = queue.drained().len();
        assert_eq!(visible, if stopped.is_in_a_ring() { 0 } else { later });
        test(queue, stopped, 1 + later - visible);
    }
}

fn take_timeout_sleeps<Q: Queue>() {
    with_a_stopped_store(|mut queue: Q, stopped, count| {
        assert_eq!(queue.take_timeout(Duration::from_millis(2)), None);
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
        assert_eq!(queue.wait(1, Duration::from_millis(2)), Wake::TimedOut);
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

/// Items so large that a block has pages of its own, and so can be protected as a ring is.
#[test]
fn a_linked_queues_timeouts_hold_behind_a_half_written_item() {
    use permitq::{LinkedQueue, WorkQueue, WorkerError};

    harness::watchdog(|| {
        let (mut queue, brief) = (LinkedQueue::new(8), Duration::from_millis(2));
        let mut other = queue.clone();
        let push_first =
            || assert!(other.try_push([0_u8; 4096]).is_ok() && other.try_take().is_some());
        let stopped = Stopped::in_linked_slot(&queue, push_first, [1; 4096]);
        queue.try_push([2; 4096]).unwrap();

        assert!(queue.take_timeout(brief).is_none());
        assert_eq!(queue.wait(1, brief), Wake::TimedOut);
        drop(Task::asleep_after_yielding(queue.take_async()));
        let (exported, firsts) = channel();
        let export = move |batch: &mut Batch<[u8; 4096]>| {
            batch.iter().try_for_each(|item| exported.send(item[0]))
        };
        let worker = BatchWorker::builder(queue).spawn(export).unwrap();
        assert!(matches!(
            worker.flush(brief),
            Err(WorkerError::TimedOut { .. })
        ));

        stopped.resume();
        worker.flush(HOUR).unwrap();
        assert_eq!(Vec::from_iter(firsts.try_iter()), [1, 2]);
    });
}

#[test]
fn clearing_in_a_forked_child_gives_up_on_a_store_that_will_never_end() {
    use permitq::{MpscQueue, WorkQueue};

    let (mut queue, stopped) = Stopped::in_first_store(|| MpscQueue::new(1024), 7);
    let status = child::in_child(|| assert_eq!(queue.close_and_clear(), 0));
    assert!(status.success(), "the child ended with {status}");
    stopped.resume();
    assert_eq!(queue.try_take(), Some(7));
}
