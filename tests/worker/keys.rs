//! A queue for each key. An item's key is its thousands.

use std::future::pending;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use permitq::{Batch, Keyed, LinkedQueue, MpscQueue, Options, Refused, WorkQueue};

use crate::rig::*;
use crate::sim::{NOTHING, Sim, Task, ms};

fn builder() -> Builder {
    Worker::builder(MpscQueue::new(4)).max_delay(ms(10))
}

fn keys(worker: &Worker, limit: usize) -> Keyed<u32, u32> {
    worker.keyed(limit, |_| LinkedQueue::new(4))
}

fn put(keys: &Keyed<u32, u32>, item: u32) -> Result<(), Refused> {
    keys.producer(&(item / 1000))?.try_put(|| item)
}

static_assertions::assert_impl_all!(Keyed<String, std::cell::Cell<u8>>: Clone, Send, Sync);

#[test]
fn a_batch_never_mixes_queues_and_a_flush_covers_them_all() {
    everywhere(|backing, runner| {
        let (builder, own) = backing.builder(4, Options::new());
        let (worker, batches) = runner.recording(builder);
        let keys = keys(&worker, 10);
        push(&own, [1]);
        for item in [1001, 2001, 1002] {
            put(&keys, item).unwrap();
        }
        assert_eq!(worker.report().queued, 4);
        flush(&worker).unwrap();
        let mut batches = so_far(&batches);
        batches.sort();
        assert_eq!(batches, [vec![1], vec![1001, 1002], vec![2001]]);

        let kept = keys.producer(&1).unwrap();
        put(&keys, 3001).unwrap();
        assert_eq!(shutdown(&worker).unwrap().exported, 5);
        assert_eq!(kept.try_put(|| 1003), Err(Refused::Closed));
        assert_eq!(put(&keys, 4001), Err(Refused::Closed));
    });
}

#[test]
fn each_key_has_its_own_delay() {
    let (worker, mut sim) = Sim::new(builder());
    let keys = keys(&worker, 10);
    put(&keys, 1001).unwrap();
    assert_eq!(sim.run(), NOTHING);
    assert_eq!(sim.after(ms(6)), NOTHING);
    put(&keys, 2001).unwrap();
    assert_eq!(sim.run(), NOTHING);
    assert_eq!(sim.after(ms(4)), [[1001]]);
    assert_eq!(sim.after(ms(6)), [[2001]]);
}

#[test]
fn a_key_that_is_down_fills_only_its_own_queue() {
    let builder = builder().batch_size(2).backoff(ms(1000), ms(1000));
    let (worker, mut sim) = Sim::exporting(builder, 4, async |_, batch| match batch[0] / 1000 {
        1 => Err(503),
        _ => Ok(()),
    });
    let keys = keys(&worker, 10);
    let mut admitted = 0;
    for item in 0..20 {
        admitted += usize::from(put(&keys, 1000 + item).is_ok());
        put(&keys, 2000 + item).unwrap();
        sim.pass(ms(11));
    }
    // One batch and a queue, though three more exporters are idle.
    assert_eq!(admitted, 5);
    let report = worker.report();
    assert_eq!((report.exported, report.failing), (20, 1));
}

#[test]
fn a_servers_pause_holds_one_key_and_outlives_its_items() {
    let builder = builder().retries(0).retry_after(|_| Some(ms(1000)));
    let (worker, mut sim) = Sim::with(builder, ms(0), |batch| match batch[0] {
        1001 => Err(429),
        _ => Ok(()),
    });
    let keys = keys(&worker, 10);
    put(&keys, 1001).unwrap();
    sim.pass(ms(50));
    put(&keys, 1002).unwrap();
    put(&keys, 2001).unwrap();
    sim.pass(ms(900));
    assert_eq!(worker.report().exported, 1);
    sim.pass(ms(400));
    assert_eq!(worker.report().exported, 2);
}

/// Keys from 1 on take a second to fail, and key 0 rejects the item 13.
fn beside_failing_keys(builder: Builder) -> (Worker, Sim, Keyed<u32, u32>) {
    let (worker, mut sim) = Sim::exporting(builder, 4, async |clock, batch| {
        if batch[0] < 1000 {
            return if batch.contains(&13) {
                Err(400)
            } else {
                Ok(())
            };
        }
        clock.sleep(ms(1000)).await;
        Err(504)
    });
    let keys = keys(&worker, 100);
    (1..=12).for_each(|key| put(&keys, key * 1000).unwrap());
    sim.pass(ms(4000));
    (worker, sim, keys)
}

#[test]
fn a_split_does_not_put_a_key_behind_those_that_are_failing() {
    let builder = builder()
        .backoff(ms(1), ms(1))
        .split_if(|status| *status == 400);
    let (worker, mut sim, keys) = beside_failing_keys(builder);
    (11..15).for_each(|item| put(&keys, item).unwrap());
    sim.pass(ms(10));
    assert_eq!(
        (worker.report().exported, worker.report().abandoned),
        (3, 1)
    );
}

#[test]
fn a_key_that_failed_and_was_retired_is_still_known_to_be_failing() {
    let (worker, mut sim, keys) = beside_failing_keys(builder().retries(0));
    sim.pass(ms(1000));
    assert_eq!(tally(worker.report()), [0, 12, 0, 0, 0]);
    (1..=12).for_each(|key| put(&keys, key * 1000).unwrap());
    sim.pass(ms(20));
    put(&keys, 7).unwrap();
    sim.pass(ms(10));
    assert_eq!(worker.report().exported, 1);
}

#[test]
fn a_key_that_failed_is_dropped_as_soon_as_it_is_empty() {
    let (worker, mut sim) = Sim::with(builder().retries(0), ms(0), |_| Err(503));
    let keys = worker.keyed(10, |_: &Arc<u8>| LinkedQueue::new(4));
    let key = Arc::new(0);
    push(&keys.producer(&key).unwrap(), [1]);
    sim.pass(ms(9));
    assert!(Arc::strong_count(&key) > 1);
    sim.pass(ms(1));
    assert_eq!((worker.report().abandoned, Arc::strong_count(&key)), (1, 1));
}

#[test]
fn failing_keys_never_hold_the_whole_pool() {
    let (worker, mut sim, keys) = beside_failing_keys(builder().backoff(ms(1), ms(1)));
    for sent in 1..=100 {
        put(&keys, 7).unwrap();
        sim.pass(ms(10));
        assert_eq!(worker.report().exported, sent);
    }
}

#[test]
fn a_key_that_hangs_holds_one_exporter() {
    let (worker, mut sim) = Sim::exporting(builder().batch_size(1), 4, async |_, batch| {
        if batch[0] < 2000 {
            pending().await
        } else {
            Ok(())
        }
    });
    let keys = keys(&worker, 10);
    (1000..1004).for_each(|item| put(&keys, item).unwrap());
    assert_eq!(sim.run(), [[1000]]);
    assert_eq!(tally(worker.report()), [0, 0, 1, 3, 0]);
    put(&keys, 2000).unwrap();
    assert_eq!(sim.run(), [[2000]]);
}

#[test]
fn busy_keys_take_turns() {
    let (worker, mut sim) = Sim::new(builder().batch_size(1));
    let keys = keys(&worker, 10);
    for item in [1000, 1001, 1002, 2000, 2001, 2002] {
        put(&keys, item).unwrap();
    }
    assert_eq!(sim.run().concat(), [1000, 2000, 1001, 2001, 1002, 2002]);
}

#[test]
fn only_a_key_with_nothing_left_is_retired() {
    let (worker, mut sim) = Sim::with(builder(), ms(5), |_| Ok(()));
    let keys = keys(&worker, 1);
    let assert_taken = || assert_eq!(keys.producer(&2).unwrap_err(), Refused::Full);

    let producer = keys.producer(&1).unwrap();
    let clone = producer.clone();
    drop(producer);
    assert_taken();
    let mut reserve = Task::new(clone.reserve_owned_async());
    drop(clone);
    assert_taken();
    let place = reserve.poll().unwrap().unwrap();
    drop(reserve);
    assert_taken();
    place.fill(1001);
    assert_taken();
    sim.run();
    assert_eq!(sim.after(ms(10)), [[1001]]);
    assert_taken();
    sim.after(ms(5));
    assert!(keys.producer(&2).is_ok());
}

#[test]
fn the_worker_drops_a_retired_key_and_then_sleeps() {
    let (worker, mut sim) = Sim::new(builder());
    let (keys, key) = (
        worker.keyed(1, |_: &Arc<u8>| LinkedQueue::new(4)),
        Arc::new(0),
    );
    let producer = keys.producer(&key).unwrap();
    push(&producer, [1]);
    sim.pass(ms(100));
    sim.sleeps();
    sim.pass(ms(100_000));
    assert!(sim.sleeps().is_empty() && Arc::strong_count(&key) > 1);
    drop(producer);
    sim.run();
    assert_eq!(Arc::strong_count(&key), 1);
}

#[test]
fn no_item_falls_into_a_retirement() {
    const EACH: u32 = 5000;
    let queues = Arc::new(AtomicUsize::new(0));
    let worker = builder()
        .max_delay(ms(0))
        .spawn_pool(2, || |_: &mut Batch<u32>| Ok(()));
    let (worker, made) = (worker.unwrap(), Arc::clone(&queues));
    let keys = worker.keyed(100, move |_: &u32| {
        made.fetch_add(1, SeqCst);
        MpscQueue::new(2)
    });
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for item in 0..EACH {
                    keys.producer(&(item % 3)).unwrap().put(|| item).unwrap();
                    if item % 500 == 0 {
                        flush(&worker).unwrap();
                    }
                }
            });
        }
    });
    assert_eq!(
        tally(shutdown(&worker).unwrap()),
        [3 * EACH as usize, 0, 0, 0, 0]
    );
    assert!(queues.load(SeqCst) > 3, "no key was retired");
}

/// A key that sometimes lets other threads run in the middle of a look-up.
#[derive(Clone, Eq, PartialEq)]
struct Dawdler(usize);

impl Hash for Dawdler {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        if fastrand::u8(..4) == 0 {
            thread::sleep(Duration::from_micros(20));
        }
        self.0.hash(hasher);
    }
}

#[test]
fn a_key_that_is_retiring_is_not_refused_at_the_limit() {
    for (limit, threads) in [(1, 2), (1, 4), (2, 4), (3, 3)] {
        let queues = Arc::new(AtomicUsize::new(0));
        let worker = builder()
            .max_delay(ms(0))
            .spawn_pool(2, || |_: &mut _| Ok(()));
        let (worker, made) = (worker.unwrap(), Arc::clone(&queues));
        let keys = worker.keyed(limit, move |_: &Dawdler| {
            made.fetch_add(1, SeqCst);
            LinkedQueue::new(4)
        });
        let (start, admitted) = (Instant::now(), AtomicUsize::new(0));
        // There are never more keys than the limit, and each retires whenever it is let go.
        let ask = |key: usize| {
            while start.elapsed() < ms(500) || queues.load(SeqCst) < 100 {
                assert!(start.elapsed() < PATIENCE, "keys are not being retired");
                let producer = keys.producer(&Dawdler(key % limit)).unwrap();
                if fastrand::u8(..16) == 0 && producer.try_push(0).is_ok() {
                    admitted.fetch_add(1, SeqCst);
                }
            }
        };
        thread::scope(|scope| {
            for key in 0..threads {
                scope.spawn(move || ask(key));
            }
        });
        let report = shutdown(&worker).unwrap();
        assert_eq!(tally(report), [admitted.into_inner(), 0, 0, 0, 0]);
    }
}

#[test]
fn a_stop_hands_over_every_key() {
    let (builder, failures) = with_failures(builder());
    let (worker, mut sim) = Sim::with(builder, ms(0), |_| Err(503));
    let keys = keys(&worker, 10);
    put(&keys, 1001).unwrap();
    sim.pass(ms(20));
    put(&keys, 1002).unwrap();
    put(&keys, 2001).unwrap();
    sim.stop(&worker);
    let handed = Vec::from_iter(so_far(&failures).into_iter().map(|failure| failure.0));
    assert_eq!(handed, [[1001], [1002], [2001]]);
}

#[test]
fn closing_the_workers_own_queue_closes_its_keys() {
    let queue = MpscQueue::new(4);
    let sender = queue.sender();
    let (worker, mut sim) = Sim::new(Worker::builder(queue));
    let producer = keys(&worker, 10).producer(&1).unwrap();
    push(&producer, [1001]);
    drop(sender);
    assert_eq!(sim.run(), [[1001]]);
    assert!(sim.has_ended() && producer.is_closed());
}

#[test]
#[should_panic = "needs a byte budget on each key's queue"]
fn batches_by_bytes_need_a_budget_on_each_key() {
    let (builder, _) = Backing::Mpsc.builder(4, weighed(100));
    let (worker, _sim) = Sim::new(builder.batch_bytes(10));
    let _ = keys(&worker, 1).producer(&1);
}

#[cfg(unix)]
#[test]
fn a_forked_child_finds_every_key_closed() {
    let (worker, _sim) = Sim::new(builder());
    let keys = keys(&worker, 10);
    let producer = keys.producer(&1).unwrap();
    let status = crate::child::in_child(|| {
        assert_eq!(producer.try_put(|| 1001), Err(Refused::Closed));
        assert_eq!(put(&keys, 2001), Err(Refused::Closed));
    });
    assert!(status.success(), "the child ended with {status}");
}
