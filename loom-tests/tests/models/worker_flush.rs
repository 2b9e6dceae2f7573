//! A flush against batches that settle out of order, and against a collector's pass.
//!
//! The worker runs as a future, as in `worker`, and the flush on another thread.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use permitq_loom::{Batch, BatchWorker};

use crate::fixture::push;
use crate::item::{Item, item};
use crate::queue::Backing;
use crate::support::explore;
use crate::worker::{block_on, builder};

models!(all:
    a_flush_outlasts_an_older_batch_that_settles_last,
    a_flush_covers_a_pass_that_runs_out_of_places,
);

/// The numbers exported so far. Only the worker's own lock orders a flush against it.
type Exported = Rc<RefCell<Vec<u8>>>;

/// Two exporters take an item each, and the first waits until the second has settled. The flush may
/// begin before or after that.
fn a_flush_outlasts_an_older_batch_that_settles_last(backing: Backing) {
    explore(2, &[0, 1], move |order| {
        let exported = Exported::default();
        let record = Rc::clone(&exported);
        let make_exporter = move || {
            let record = Rc::clone(&record);
            async move |batch: &mut Batch<Item>| {
                let number = batch.take_without_retry().remove(0).number();
                if number == 1 {
                    // Long enough for the other to settle its batch, and then to run its hook.
                    for _ in 0..3 {
                        let_the_other_exporter_run().await;
                    }
                }
                record.borrow_mut().push(number);
                Ok(())
            }
        };
        let pool = builder(backing, 2).batch_size(1);
        let (worker, work) = pool
            .build_async_pool(|_| pending::<()>(), 2, make_exporter)
            .unwrap();
        for number in [1, 2] {
            push(&worker.producer(), number).unwrap();
        }
        let flush = move || {
            let settled_before = worker.report().exported;
            assert_eq!(flush_and_close(&worker, &exported), [2, 1]);
            settled_before
        };
        order.race(flush, || block_on(work)).0
    });
}

/// The first element goes through the queue of one, and the second straight into a batch.
fn a_flush_covers_a_pass_that_runs_out_of_places(backing: Backing) {
    explore(2, &[vec![1, 2]], move |order| {
        let exported = Exported::default();
        let record = Rc::clone(&exported);
        let export = async move |batch: &mut Batch<Item>| {
            record
                .borrow_mut()
                .extend(batch.take_without_retry().into_iter().map(Item::number));
            Ok(())
        };
        let (worker, work) = builder(backing, 1)
            .collect_every(Duration::MAX, || [1, 2], |number| Some(item(number)))
            .build_async(|_| pending::<()>(), export)
            .unwrap();
        let flush = move || flush_and_close(&worker, &exported);
        order.race(flush, || block_on(work)).0
    });
}

/// Returns what had been exported when the flush returned.
fn flush_and_close(worker: &BatchWorker<Item>, exported: &Exported) -> Vec<u8> {
    block_on(worker.flush_async(pending())).unwrap();
    let at_flush = exported.borrow().clone();
    // The close only ends the worker. Its races have models of their own.
    loom::skip_branch();
    worker.producer().close();
    at_flush
}

async fn let_the_other_exporter_run() {
    let polled = Cell::new(false);
    poll_fn(|cx| {
        if polled.replace(true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
