//! What the worker is offered, and what its verdicts do.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use permitq::{Batch, BatchWorker, LinkedQueue};
use permitq_spool::Spool;

use crate::support::*;

fn numbered(count: u64, size: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |id| record(id, size))
}

fn sorted(ids: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    ids
}

#[test]
fn the_backlog_goes_first_and_feeding_resumes_after_a_lull() {
    let (folder, (worker, sent)) = (folder(), collector());
    save(&open_unfed(&folder).unwrap(), numbered(5000, 200));
    let spool = Spool::open(&folder, NO_LIMIT, worker.producer()).unwrap();
    for id in 5000..5003 {
        save(&spool, [record(id, 200)]);
        wait_until_empty(&spool);
    }
    assert_eq!(spool.report().bytes, 0);
    assert_eq!(
        ids(&Vec::from_iter(sent.try_iter())),
        Vec::from_iter(0..5003)
    );
}

#[test]
fn abandoned_records_come_back_and_rejected_ones_do_not() {
    let folder = folder();
    let (sender, sent) = mpsc::channel();
    let mut seen = HashSet::new();
    let worker = builder().retries(0).spawn(move |batch| {
        let mut result = Ok(());
        for (index, id) in batch.iter().map(|it| id_of(it)).enumerate() {
            match (id % 3, seen.insert(id)) {
                (0, true) => batch.reject(index),
                (1, true) => result = Err(()),
                _ => {
                    sender.send(id).unwrap();
                    batch.mark_sent(index);
                }
            }
        }
        result
    });
    let worker = worker.unwrap();
    let spool = Spool::open(&folder, NO_LIMIT, worker.producer()).unwrap();
    save(&spool, numbered(2000, 200));
    wait_until_empty(&spool);
    assert_eq!(
        sorted(sent.try_iter()),
        sorted((0..2000).filter(|id| id % 3 != 0))
    );
}

#[test]
fn lost_records_stay_and_come_back() {
    let folder = folder();
    let (sender, offers) = mpsc::channel();
    // With no receipts, a worker loses every record.
    let worker = BatchWorker::builder(LinkedQueue::new(8)).max_delay(Duration::ZERO);
    let worker = worker
        .spawn(move |batch: &mut Batch<Record>| sender.send(id_of(&batch[0])))
        .unwrap();
    let spool = Spool::open(&folder, NO_LIMIT, worker.producer()).unwrap();
    save(&spool, [record(7, 8)]);
    assert_eq!([(); 2].map(|()| offers.recv_timeout(PATIENCE)), [Ok(7); 2]);
    drop(spool);
    assert_eq!(ids(&drain(&folder)), [7]);
}

#[test]
fn a_bad_record_holds_up_no_other_under_the_default_rule() {
    let folder = folder();
    let (sender, sent) = mpsc::channel();
    let brief = Duration::from_millis(2);
    let worker = builder()
        .isolate_after(10 * brief)
        .backoff(brief, brief)
        .drop_timeout(Duration::ZERO);
    let worker = worker.spawn(move |batch| match batch.iter().any(|it| id_of(it) == 5) {
        true => Err(()),
        false => batch
            .iter()
            .try_for_each(|it| sender.send(id_of(it)).map_err(drop)),
    });
    let worker = worker.unwrap();
    let spool = Spool::open(&folder, 2 * MIB as u64, worker.producer()).unwrap();
    // More than the limit, and than the window.
    save(&spool, numbered(1000, 10_000));
    wait_until(|| spool.report().records == 1);
    drop((worker, spool));
    assert_eq!(
        sorted(sent.try_iter()),
        sorted((0..1000).filter(|&id| id != 5))
    );
    assert_eq!(ids(&drain(&folder)), [5]);
}

#[test]
fn a_pool_may_settle_out_of_order() {
    let folder = folder();
    let (sender, sent) = mpsc::channel();
    let is_held = Arc::new(AtomicBool::new(true));
    let held = Arc::clone(&is_held);
    let exporter = move || {
        let (sender, is_held) = (sender.clone(), Arc::clone(&held));
        move |batch: &mut Batch<Record>| {
            wait_until(|| id_of(&batch[0]) != 0 || !is_held.load(Relaxed));
            batch
                .iter()
                .try_for_each(|it| sender.send(id_of(it)).map_err(drop))
        }
    };
    let worker = builder().batch_size(10).spawn_pool(3, exporter).unwrap();
    let spool = Spool::open(&folder, NO_LIMIT, worker.producer()).unwrap();
    save(&spool, numbered(3000, 200));
    wait_until(|| (1..=10).contains(&spool.report().records));
    is_held.store(false, Relaxed);
    wait_until_empty(&spool);
    assert_eq!(sorted(sent.try_iter()), Vec::from_iter(0..3000));
}

#[test]
fn an_unbounded_queue_is_given_one_window() {
    let folder = folder();
    let (gate, is_open) = mpsc::channel::<()>();
    let worker = BatchWorker::builder(LinkedQueue::unbounded())
        .receipts()
        .batch_size(1);
    let worker = worker
        .spawn(move |_| is_open.recv().or(Ok::<_, ()>(())))
        .unwrap();
    let spool = Spool::open(&folder, NO_LIMIT, worker.producer()).unwrap();
    save(&spool, numbered(48, MIB / 4));
    wait_until(|| worker.producer().in_use() >= 31);
    thread::sleep(Duration::from_millis(100));
    assert_eq!(worker.producer().in_use(), 31);
    drop(gate);
    wait_until_empty(&spool);
    assert_eq!(worker.shutdown(PATIENCE).unwrap().exported, 48);
}

/// Stops in mid-flow several times. Returns all that was sent.
fn stop_repeatedly(stop: impl Fn(Worker, Spool)) -> Vec<u64> {
    let folder = folder();
    save(&open_unfed(&folder).unwrap(), numbered(20_000, 50));
    let mut all = Vec::new();
    for _ in 0..3 {
        let (worker, sent) = collector();
        let spool = Spool::open(&folder, NO_LIMIT, worker.producer()).unwrap();
        all.push(sent.recv_timeout(PATIENCE).unwrap());
        stop(worker, spool);
        all.extend(sent.try_iter());
        // The next run needs something to send, however far this one got.
        save(&open_unfed(&folder).unwrap(), [record(u64::MAX, 8)]);
    }
    all.extend(drain(&folder));
    ids(&all).into_iter().filter(|&id| id != u64::MAX).collect()
}

#[test]
fn a_clean_stop_sends_nothing_twice() {
    let sent = stop_repeatedly(|worker, spool| {
        worker.shutdown(PATIENCE).unwrap();
        drop(spool);
    });
    assert!(sent == Vec::from_iter(0..20_000));
}

#[test]
fn the_other_order_repeats_no_more_than_the_worker_held() {
    let sent = stop_repeatedly(|worker, spool| {
        drop(spool);
        worker.shutdown(PATIENCE).unwrap();
    });
    assert!(sent.len() <= 20_000 + 3 * (2048 + 512));
    assert_eq!(HashSet::<u64>::from_iter(sent).len(), 20_000);
}
