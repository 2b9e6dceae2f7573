//! The rows of the README's feature table that are about behaviour.

use crossbeam_queue::ArrayQueue;
use permitq::{MaxRetries, MpmcQueue, MpscQueue, Outcome, WorkQueue};
use thingbuf::ThingBuf;
use thingbuf::mpsc::errors::TryRecvError as ThingbufError;
use tokio::sync::mpsc::{self, error::TryRecvError as TokioError};

#[test]
fn an_open_reservation_holds_up_later_items_only_in_thingbuf() {
    let mut queue = MpscQueue::new(4);
    let _open = queue.try_reserve_owned().unwrap();
    queue.try_push(1).unwrap();
    assert_eq!(queue.try_take(), Some(1));

    let (tx, mut rx) = mpsc::channel(4);
    let _open = tx.try_reserve().unwrap();
    tx.try_send(1).unwrap();
    assert_eq!(rx.try_recv(), Ok(1));

    // Its consumer may spin on the open slot, so let the slot go and look at the order instead.
    let buffer = ThingBuf::new(4);
    let mut open = buffer.push_ref().unwrap();
    buffer.push(1).unwrap();
    *open = 2;
    drop(open);
    assert_eq!([buffer.pop(), buffer.pop()], [Some(2), Some(1)]);
}

#[test]
fn a_dropped_reservation_delivers_an_item_only_in_thingbuf() {
    let mut queue = MpscQueue::<u8>::new(4);
    drop(queue.try_reserve().unwrap());
    assert_eq!(queue.try_take(), None);

    let (tx, mut rx) = mpsc::channel::<u8>(4);
    drop(tx.try_reserve().unwrap());
    assert_eq!(rx.try_recv(), Err(TokioError::Empty));

    let buffer = ThingBuf::<u8>::new(4);
    drop(buffer.push_ref().unwrap());
    assert_eq!(buffer.pop(), Some(0));
}

#[test]
fn a_producer_takes_a_failed_items_room_everywhere_but_in_permitq() {
    let mut queue = MpscQueue::new(1);
    let producer = queue.producer();
    producer.try_push(1).unwrap();
    let outcome = queue.process_or_retry(|_| producer.try_push(2), &mut MaxRetries::new(1));
    assert!(matches!(outcome, Outcome::Retried { .. }));
    assert_eq!(queue.try_take(), Some(1));

    let array = ArrayQueue::new(1);
    array.push(1).unwrap();
    let failed = array.pop().unwrap();
    array.push(2).unwrap();
    assert_eq!(array.push(failed), Err(1));

    let (tx, mut rx) = mpsc::channel(1);
    tx.try_send(1).unwrap();
    let failed = rx.try_recv().unwrap();
    tx.try_send(2).unwrap();
    assert!(tx.try_send(failed).is_err());

    let buffer = ThingBuf::new(1);
    buffer.push(1).unwrap();
    let failed = buffer.pop().unwrap();
    buffer.push(2).unwrap();
    assert!(buffer.push(failed).is_err());
}

#[test]
fn permitq_and_crossbeam_can_drop_the_oldest() {
    let (queue, mut evicted) = (MpmcQueue::new(1), None);
    queue.try_push(1).unwrap();
    queue
        .try_push_evicting(2, |oldest| evicted = Some(oldest))
        .unwrap();
    assert_eq!(evicted, Some(1));

    let array = ArrayQueue::new(1);
    array.push(1).unwrap();
    assert_eq!(array.force_push(2), Some(1));
}

#[test]
fn dropping_the_senders_closes_the_channels_and_permitq() {
    let queue = MpscQueue::<u8>::new(1);
    drop(queue.producer());
    assert!(!queue.is_closed());
    drop(queue.sender());
    assert!(queue.is_closed());

    let (_, mut rx) = mpsc::channel::<u8>(1);
    assert_eq!(rx.try_recv(), Err(TokioError::Disconnected));

    let (_, rx) = thingbuf::mpsc::channel::<u8>(1);
    assert_eq!(rx.try_recv(), Err(ThingbufError::Closed));
}

#[test]
fn thingbuf_reuses_an_items_allocation() {
    let buffer = ThingBuf::<String>::new(1);
    buffer.push_ref().unwrap().reserve(1000);
    drop(buffer.pop_ref().unwrap());
    assert!(buffer.push_ref().unwrap().capacity() >= 1000);
}
