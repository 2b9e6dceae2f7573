//! Retiring a key beside its last producer, and settling a receipt beside its waiter.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;
use permitq_loom::{BatchWorker, Delivery, MpscQueue, Tracked};

use crate::support::explore;

/// The worker is never polled, so asking for a second key is what retires the first. Only one side of the race
/// uses the table of keys, whose lock loom cannot see.
fn a_last_producer_against_a_retirement(stores: bool, outcomes: &[bool]) {
    explore(3, outcomes, move |order| {
        let (worker, _task) = BatchWorker::builder(MpscQueue::<u8>::new(1))
            .max_delay(Duration::MAX)
            .build_async(|_| pending::<()>(), async |_| Ok::<_, ()>(()))
            .unwrap();
        let keys = worker.keyed(1, |_: &u8| MpscQueue::new(2));
        let (producer, rival) = (keys.producer(&1).unwrap(), keys.clone());
        let last_use = move || assert!(!stores || producer.try_push(7).is_ok());
        let ((), was_retired) = order.race(last_use, move || rival.producer(&2).is_ok());
        assert_eq!(keys.producer(&2).is_ok(), !stores);
        assert!(keys.producer(&1).is_ok());
        was_retired
    });
}

#[test]
fn a_key_with_an_item_is_never_retired() {
    a_last_producer_against_a_retirement(true, &[false]);
}

#[test]
fn an_empty_key_is_retired_whenever_its_last_producer_goes() {
    a_last_producer_against_a_retirement(false, &[false, true]);
}

#[test]
fn a_receipt_is_woken_and_sees_what_came_before_its_verdict() {
    explore(3, &[(Some(Delivery::Lost), true)], |order| {
        let ((item, receipt), written) = (Tracked::new(7), Arc::new(AtomicBool::new(false)));
        let read = Arc::clone(&written);
        let settle = move || {
            written.store(true, Relaxed);
            drop(item);
        };
        let wait = move || (receipt.wait(Duration::MAX), read.load(Relaxed));
        order.race(wait, settle).0
    });
}
