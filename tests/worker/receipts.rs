//! What each item's receipt says.

use std::future::{pending, ready};
use std::sync::mpsc::channel;
use std::time::Duration;

use permitq::Delivery::{self, Abandoned, Exported, Lost, Rejected};
use permitq::{BatchWorker, MpmcQueue, MpscQueue, Receipt, Tracked, WorkQueue, WorkerBuilder};

use crate::rig::{PATIENCE, explode};
use crate::sim::{Clock, Task};

type Batch = permitq::Batch<Tracked<u32>>;

/// A builder whose queue holds the items 0 to 3.
pub fn four() -> (WorkerBuilder<Tracked<u32>, u16>, [Receipt; 4]) {
    let queue = MpscQueue::new(4);
    let receipts = [0, 1, 2, 3].map(|item| {
        let (item, receipt) = Tracked::new(item);
        queue.try_push(item).unwrap();
        receipt
    });
    (BatchWorker::builder(queue).receipts(), receipts)
}

fn now(receipts: &[Receipt; 4]) -> [Option<Delivery>; 4] {
    receipts
        .each_ref()
        .map(|receipt| receipt.wait(Duration::ZERO))
}

/// The verdicts after one attempt, which the report must agree with.
fn verdicts(export: impl FnMut(&mut Batch) -> Result<(), u16> + Send + 'static) -> [Delivery; 4] {
    let (builder, receipts) = four();
    let worker = builder.retries(0).spawn(export).unwrap();
    let verdicts = receipts.map(|receipt| receipt.wait(PATIENCE).unwrap());
    let count = |wanted| verdicts.iter().filter(|&&it| it == wanted).count() as u64;
    let report = worker.report();
    assert_eq!(
        [report.exported, report.abandoned, report.lost],
        [Exported, Abandoned, Lost].map(count)
    );
    verdicts
}

#[test]
fn a_success_exports_every_item_wherever_it_has_gone() {
    assert_eq!(verdicts(|_| Ok(())), [Exported; 4]);
    let mut kept = Vec::new();
    let keep_two = move |batch: &mut Batch| {
        kept.extend(batch.take_without_retry());
        kept.pop().map(Tracked::into_inner);
        kept.pop();
        Ok(())
    };
    assert_eq!(verdicts(keep_two), [Exported; 4]);
}

#[test]
fn a_partly_sent_batch_is_settled_by_item_in_any_order() {
    let export = |batch: &mut Batch| {
        batch.mark_sent(2);
        batch.mark_sent(0);
        Err(503)
    };
    assert_eq!(verdicts(export), [Exported, Abandoned, Exported, Abandoned]);
}

#[test]
fn items_taken_by_an_attempt_that_did_not_say_it_sent_them_are_lost() {
    let take_all = |batch: &mut Batch| {
        drop(batch.take_without_retry());
        Err(503)
    };
    assert_eq!(verdicts(take_all), [Lost; 4]);
    let panic = |batch: &mut Batch| {
        let _body = batch.take_without_retry();
        explode("the exporter");
    };
    assert_eq!(verdicts(panic), [Lost; 4]);
}

#[test]
fn an_item_that_was_put_back_does_not_spoil_the_verdicts_of_others() {
    let (builder, receipts) = four();
    let (spool, spooled) = channel();
    let builder = builder
        .retries(0)
        .max_delay(Duration::MAX)
        .on_failure(move |batch, _| _ = spool.send(batch));
    let send_nines = |batch: &mut Batch| {
        if let Some(index) = batch.iter().position(|item| **item == 9) {
            batch.mark_sent(index);
        }
        Err(503)
    };
    let worker = builder.spawn(send_nines).unwrap();
    assert_eq!(receipts[0].wait(PATIENCE), Some(Abandoned));
    let (old, (new, receipt)) = (spooled.recv().unwrap().remove(0), Tracked::new(9));
    assert_eq!(worker.producer().try_push_batch([old, new]).admitted, 2);
    assert!(worker.flush(PATIENCE).is_err());
    assert_eq!(receipt.wait(PATIENCE), Some(Exported));
}

#[test]
fn retries_and_splits_settle_nothing_early() {
    let (builder, receipts) = four();
    let mut outage = 0..6;
    let worker = builder
        .backoff(Duration::ZERO, Duration::ZERO)
        .split_if(|status| *status == 400)
        .spawn(move |batch| match outage.next() {
            Some(_) => Err(503),
            None if batch.iter().any(|item| **item == 2) => Err(400),
            None => Ok(()),
        });
    assert!(worker.unwrap().flush(PATIENCE).is_err());
    assert_eq!(
        now(&receipts),
        [Exported, Exported, Rejected, Exported].map(Some)
    );
}

#[test]
fn abandoned_comes_only_after_on_failure() {
    let (builder, receipts) = four();
    let ((entered, has_entered), (release, released)) = (channel(), channel());
    let spool = move |batch, _| {
        drop(batch);
        entered.send(()).unwrap();
        released.recv().unwrap()
    };
    let _worker = builder.retries(0).on_failure(spool).spawn(|_| Err(503));
    has_entered.recv().unwrap();
    assert_eq!(now(&receipts), [None; 4]);
    release.send(()).unwrap();
    assert_eq!(receipts[3].wait(PATIENCE), Some(Abandoned));
}

#[test]
fn a_stop_or_a_dropped_future_leaves_no_receipt_waiting() {
    for drops_the_future in [false, true] {
        let (builder, receipts) = four();
        let export = async |batch: &mut Batch| {
            let _body = batch.take_without_retry();
            pending().await
        };
        let clock = Clock::default();
        let built = builder
            .batch_size(2)
            .build_async(|time| clock.sleep(time), export);
        let (worker, task) = built.unwrap();
        let mut task = Task::waiting(task);
        let mut receipts = receipts.map(Task::waiting);
        if drops_the_future {
            drop(task);
        } else {
            let _stop = Task::waiting(worker.shutdown_async(ready(())));
            while task.is_woken() && task.poll().is_none() {}
        }
        let verdicts = receipts.each_mut().map(Task::poll);
        assert_eq!(verdicts, [Lost, Lost, Abandoned, Abandoned].map(Some));
    }
}

#[test]
fn receipts_need_no_delay_and_dropping_one_cancels_nothing() {
    let (builder, _) = four();
    let clock = Clock::default();
    let built = builder.build_async(|time| clock.sleep(time), async |_| Ok(()));
    let (worker, task) = built.unwrap();
    let mut task = Task::waiting(task);
    let (item, receipt) = Tracked::new(4);
    let mut receipt = Task::waiting(receipt);
    worker.producer().try_push(item).unwrap();
    while task.is_woken() && task.poll().is_none() {}
    assert_eq!(
        (receipt.poll(), worker.report().exported),
        (Some(Exported), 5)
    );
}

#[test]
fn an_item_dropped_by_its_queue_is_lost() {
    let mut queue = MpmcQueue::new(1);
    let [(stored, cleared), (late, refused)] = [1, 2].map(Tracked::new);
    queue.try_push(stored).unwrap();
    let mut cleared = Task::waiting(cleared);
    assert!(queue.try_push(late).is_err());
    queue.clear();
    assert_eq!(
        (cleared.poll(), refused.wait(PATIENCE)),
        (Some(Lost), Some(Lost))
    );
}
