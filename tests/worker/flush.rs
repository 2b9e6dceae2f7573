//! What a flush waits for, and what it says.

use std::future::{pending, ready};
use std::pin::pin;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use permitq::{Batch, Exporter, LinkedQueue, MpmcQueue, Options, WorkQueue, WorkerError};

use crate::rig::*;
use crate::sim::{NOTHING, Sim, Task, ms};

#[test]
fn it_exports_a_partial_batch() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let (worker, batches) = runner.recording(builder.batch_size(2));
        assert_eq!(flush(&worker), Ok(()));
        push(&producer, 1..=3);
        assert_eq!(flush(&worker), Ok(()));
        assert_eq!(so_far(&batches), [vec![1, 2], vec![3]]);
        push(&producer, [4]);
        assert_eq!(worker.flush(Duration::MAX), Ok(()));
        assert_eq!(so_far(&batches), [[4]]);
    });
}

#[test]
fn it_times_out_on_a_stuck_exporter_and_needs_no_place() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(2, Options::new());
        let (worker, gate) = runner.gated(builder.batch_size(1));
        push(&producer, [1]);
        assert_eq!(gate.arrival(), [1]);
        assert_eq!(timed_out(worker.flush(BRIEF)), [0, 0, 1, 0, 0]);
        push(&producer, 2..=3);
        assert_eq!(timed_out(worker.flush(BRIEF)), [0, 0, 1, 2, 0]);
        drop(gate);
        assert_eq!(flush(&worker), Ok(()));
        assert_eq!(tally(worker.report()), [3, 0, 0, 0, 0]);
    });
}

#[test]
fn later_items_neither_prolong_it_nor_are_hurried_by_it() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let (worker, mut sim) = Sim::with(builder.batch_size(2), ms(10), |_| Ok(()));
        push(&producer, 1..=3);
        let mut flush = Task::waiting(worker.flush_async(pending()));
        push(&producer, 4..=7);
        assert_eq!(sim.run(), [[1, 2]]);
        assert_eq!(sim.after(ms(10)), [[3, 4]]);
        assert!(!flush.is_woken());
        assert_eq!(sim.after(ms(10)), [[5, 6]]);
        assert_eq!(flush.poll(), Some(Ok(())));
        assert_eq!(sim.after(ms(10)), NOTHING);
    }
}

#[test]
fn it_does_not_wait_for_a_reservation() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let (worker, _batches) = runner.recording(builder);
        let _open = producer.try_reserve().unwrap();
        push(&producer, [1]);
        assert_eq!(flush(&worker), Ok(()));
        assert_eq!(tally(worker.report()), [1, 0, 0, 0, 1]);
    });
}

#[test]
fn one_that_timed_out_or_was_dropped_still_hurries_its_items() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::new(builder);
    push(&producer, [1]);
    sim.run();
    let result = Task::new(worker.flush_async(ready(()))).poll().unwrap();
    assert_eq!(timed_out(result), [0, 0, 0, 1, 0]);
    assert_eq!(sim.run(), [[1]]);
    push(&producer, [2]);
    drop(Task::waiting(worker.flush_async(pending())));
    assert_eq!(sim.run(), [[2]]);
}

#[test]
fn a_failure_is_reported_once_even_if_it_came_before_the_flush() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::with(builder.batch_size(2), Duration::ZERO, |_| Err(503));
    for (batches, items) in [(1, 2), (3, 6), (2, 4)] {
        push(&producer, 0..batches * 2);
        sim.run();
        assert_eq!(abandoned(sim.flush(&worker)), items);
        assert_eq!(sim.flush(&worker), Ok(()));
    }
}

#[test]
fn overlapping_flushes_each_hear_of_their_own_batches() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let odd_only = |batch: &mut Batch<u32>| if batch[0] % 2 == 1 { Ok(()) } else { Err(503) };
    let (worker, mut sim) = Sim::with(builder.batch_size(1), Duration::ZERO, odd_only);
    let mut flushes = [1, 2, 3, 4].map(|item| {
        push(&producer, [item]);
        Task::waiting(worker.flush_async(pending()))
    });
    drop(Task::waiting(worker.flush_async(pending())));
    sim.run();
    let [first, rest @ ..] = flushes.each_mut().map(|flush| flush.poll().unwrap());
    assert_eq!((first, rest.map(abandoned)), (Ok(()), [1, 1, 2]));
    assert_eq!(sim.flush(&worker), Ok(()));
}

#[test]
fn a_failure_outlives_a_flush_that_never_heard_of_it() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, |_| Err(503));
    push(&producer, [1]);
    let cancelled = Task::waiting(worker.flush_async(pending()));
    sim.run();
    drop(cancelled);
    assert_eq!(abandoned(sim.flush(&worker)), 1);
}

#[test]
fn it_does_not_wait_for_items_that_went_elsewhere() {
    fn check(mut queue: impl WorkQueue<u32> + Clone) {
        let (builder, producer) = over(queue.clone());
        let (worker, mut sim) = Sim::new(builder);
        for stolen in [1, 2] {
            push(&producer, 1..=2);
            let mut flush = Task::waiting(worker.flush_async(pending()));
            assert_eq!(queue.process_batch(stolen, drop), stolen);
            assert_eq!(sim.run().concat().len(), 2 - stolen);
            assert_eq!(flush.poll(), Some(Ok(())));
        }
        push(&producer, [3]);
        assert_eq!(sim.run(), NOTHING);
    }
    check(MpmcQueue::new(8));
    check(LinkedQueue::new(8));
}

#[test]
fn the_workers_own_thread_is_told_that_it_cannot_wait() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (slot, (sender, results)) = (Arc::new(OnceLock::<Worker>::new()), channel());
    let own = Arc::downgrade(&slot);
    let worker = Runner::Thread.start(builder.batch_size(1), move |_| {
        let own = own.upgrade().unwrap();
        let worker = own.get().unwrap();
        let _ = sender.send((flush(worker), shutdown(worker)));
        Ok(())
    });
    let worker = slot.get_or_init(|| worker);
    push(&producer, [1]);
    let refused = WorkerError::OwnThread;
    assert_eq!(next(&results), (Err(refused), Err(refused)));
    assert!(producer.is_closed());
    assert_eq!(tally(shutdown(worker).unwrap()), [1, 0, 0, 0, 0]);
}

#[test]
fn a_callers_broken_waker_harms_nobody_and_the_newest_waker_is_used() {
    struct Broken;
    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            explode("waker");
        }
    }
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::new(builder);
    push(&producer, [1]);
    let broken = Waker::from(Arc::new(Broken));
    let (mut first, mut moved) = (
        pin!(worker.flush_async(pending())),
        pin!(worker.flush_async(pending())),
    );
    for flush in [first.as_mut(), moved.as_mut()] {
        assert!(flush.poll(&mut Context::from_waker(&broken)).is_pending());
    }
    let mut moved = Task::waiting(moved);
    assert_eq!(sim.run(), [[1]]);
    assert_eq!(moved.poll(), Some(Ok(())));
}

#[test]
fn a_callers_waker_may_panic_again_as_its_panic_is_dropped() {
    struct Broken;
    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            std::panic::resume_unwind(Box::new(Payload));
        }
    }
    struct Payload;
    impl Drop for Payload {
        fn drop(&mut self) {
            explode("payload");
        }
    }
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::new(builder);
    push(&producer, [1]);
    let broken = Waker::from(Arc::new(Broken));
    let mut first = pin!(worker.flush_async(pending()));
    let mut cx = Context::from_waker(&broken);
    assert!(first.as_mut().poll(&mut cx).is_pending());
    let mut second = Task::waiting(worker.flush_async(pending()));
    assert_eq!(sim.run(), [[1]]);
    assert_eq!(second.poll(), Some(Ok(())));
}

#[test]
fn a_dropped_flush_lets_go_of_its_waker() {
    struct Idle;
    impl Wake for Idle {
        fn wake(self: Arc<Self>) {}
    }
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, _sim) = Sim::new(builder);
    push(&producer, [1]);
    let task = Arc::new(Idle);
    let mut flush = Box::pin(worker.flush_async(pending()));
    let polled = (flush.as_mut()).poll(&mut Context::from_waker(&Arc::clone(&task).into()));
    assert!(polled.is_pending());
    assert_eq!(Arc::strong_count(&task), 2);
    drop(flush);
    assert_eq!(Arc::strong_count(&task), 1);
}

#[tokio::test]
async fn the_worker_and_its_callers_share_one_tokio_thread() {
    use tokio::time::sleep;

    let (builder, producer) = Backing::Mpsc.builder(2, Options::new());
    let (sender, batches) = channel();
    let export = async move |batch: &mut Batch<u32>| {
        sleep(ms(1)).await;
        sender.send(batch.clone()).map_err(|_| 0)
    };
    let (worker, task) = builder.build_async(sleep, export).unwrap();
    let task = tokio::spawn(task);
    let owner = tokio::spawn(async move {
        for item in 1..=5 {
            producer.put_async(|| item).await.unwrap();
        }
        worker.flush_async(sleep(PATIENCE)).await.unwrap();
        assert_eq!(so_far(&batches).concat(), [1, 2, 3, 4, 5]);
        push(&producer, [6]);
        worker.shutdown_async(sleep(PATIENCE)).await.unwrap()
    });
    assert_eq!(tally(owner.await.unwrap()), [6, 0, 0, 0, 0]);
    task.await.unwrap();
}

#[test]
fn it_tells_its_own_losses_from_earlier_ones() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::pool(builder.batch_size(2), 1);
    for (last, expected) in [(1, (3, 2)), (0, (2, 2))] {
        push(&producer, [1, 1]);
        sim.run();
        sim.after(ms(1));
        push(&producer, [last]);
        let mut flush = Task::waiting(worker.flush_async(pending()));
        sim.run();
        sim.after(ms(1));
        assert_eq!(losses(flush.poll().unwrap()), expected);
    }
}

#[test]
fn flushes_that_timed_out_pass_their_losses_on() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::pool(builder.batch_size(1), 4);
    let mut flushes = [10, 1, 1, 2].map(|item| {
        push(&producer, [item]);
        let flush = Task::waiting(worker.flush_async(pending()));
        sim.run();
        flush
    });
    sim.after(ms(2));
    flushes[..3].fill_with(|| Task::new(pending()));
    sim.after(ms(8));
    assert_eq!(losses(flushes[3].poll().unwrap()), (2, 0));
}

#[test]
fn forty_thousand_flushes_at_once_are_all_answered() {
    let (builder, producer) = over(LinkedQueue::unbounded());
    let (worker, mut sim) = Sim::new(builder.batch_size(8));
    let flushes = Vec::from_iter((0..40_000).map(|item| {
        push(&producer, [item]);
        Task::waiting(worker.flush_async(pending()))
    }));
    assert_eq!(sim.run().len(), 5000);
    assert!(
        flushes
            .into_iter()
            .all(|mut flush| flush.poll() == Some(Ok(())))
    );
}

/// Requires that flushes with no time succeed, and again once there is an idle key.
fn check_flushes_need_no_time(worker: &Worker) {
    let keys = worker.keyed(2, |_: &u32| LinkedQueue::new(4));
    for key in 0..2 {
        assert_eq!(worker.flush(Duration::ZERO), Ok(()));
        assert_eq!(
            Task::new(worker.flush_async(ready(()))).poll(),
            Some(Ok(()))
        );
        keys.producer(&key).unwrap();
    }
}

#[test]
fn with_nothing_to_export_and_no_hook_it_needs_no_time() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(2, Options::new());
        let worker = runner.start(builder, |_| Ok(()));
        check_flushes_need_no_time(&worker);
        push(&producer, [1]);
        assert_eq!(flush(&worker), Ok(()));
        check_flushes_need_no_time(&worker);
    });
}

#[test]
fn with_nothing_to_export_and_no_hook_it_needs_no_worker() {
    let (worker, mut sim) = Sim::new(Backing::Mpsc.builder(2, Options::new()).0);
    check_flushes_need_no_time(&worker);
    let keys = worker.keyed(1, |_: &u32| LinkedQueue::new(4));
    push(&keys.producer(&0).unwrap(), [1]);
    assert_eq!(timed_out(worker.flush(Duration::ZERO)), [0, 0, 0, 1, 0]);
    assert_eq!(sim.flush(&worker), Ok(()));
    check_flushes_need_no_time(&worker);
}

#[test]
fn with_nothing_to_export_it_still_waits_for_a_hook() {
    struct Hooked(Receiver<()>);

    impl Exporter<u32> for Hooked {
        type Error = u16;

        fn export(&mut self, _: &mut Batch<u32>) -> Result<(), u16> {
            Ok(())
        }

        fn flush(&mut self) -> Result<(), u16> {
            _ = self.0.recv();
            Ok(())
        }
    }

    for runner in [Runner::Thread, Runner::Tokio] {
        let (release, released) = channel();
        let mut exporter = Some(Hooked(released));
        let builder = Backing::Mpsc.builder(2, Options::new()).0;
        let worker = runner.pool(builder, 1, move || exporter.take().unwrap());
        assert_eq!(timed_out(worker.flush(Duration::ZERO)), [0; 5]);
        assert_eq!(
            timed_out(Task::new(worker.flush_async(ready(()))).poll().unwrap()),
            [0; 5]
        );
        drop(release);
        assert_eq!(flush(&worker), Ok(()));
    }
}
