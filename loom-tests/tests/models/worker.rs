//! The batch worker against a put: flush, shutdown, and a shutdown that runs out of time.
//!
//! The worker runs here as a future. It has no timer that could make up for a lost wake-up, so that shows as a deadlock.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::sync::{Condvar, Mutex};
use permitq_loom::Refused::Closed;
use permitq_loom::{Batch, BatchWorker, Options, WorkerBuilder, WorkerError};

use crate::fixture::{push, put};
use crate::item::{Item, all_dropped};
use crate::queue::{Backing, Queue};
use crate::support::explore;

models!(all:
    a_flush_races_a_put,
    a_flush_races_the_worker_taking_its_item,
    a_shutdown_races_a_put,
    a_shutdown_that_times_out_accounts_for_a_racing_put,
);

/// The racing put may hold the earlier position, still unwritten, as the flush begins.
///
/// The flush and the worker share a thread: a third makes far too many schedules, and the next model
/// sets those two against each other.
fn a_flush_races_a_put(backing: Backing) {
    let outcomes = [vec![1], vec![1, 2], vec![2, 1]].map(Poll::Ready);
    explore(2, &outcomes, move |order| {
        let (owner, work) = start(backing, 3);
        let (flusher, producer) = (Rc::clone(&owner), owner.worker.producer());
        let flush_and_work = move || {
            let mut flush = pin!(flusher.push_flush_and_close());
            let (mut work, mut at_flush) = (pin!(work), Poll::Pending);
            block_on(poll_fn(|cx| {
                if at_flush.is_pending() {
                    at_flush = flush.as_mut().poll(cx);
                }
                work.as_mut().poll(cx)
            }));
            at_flush
        };
        let (at_flush, raced) = order.race(flush_and_work, move || put(&producer, 2));
        assert_eq!(owner.exported().len(), 1 + usize::from(raced.is_ok()));
        at_flush
    });
}

/// The item may be queued, held or exported as the flush sets its mark.
fn a_flush_races_the_worker_taking_its_item(backing: Backing) {
    // A queue of one is full, so the worker takes the item unasked. In one of two it must be asked.
    for capacity in [1, 2] {
        explore(2, &[vec![1]], move |order| {
            let (owner, work) = start(backing, capacity);
            let flush = move || block_on(owner.push_flush_and_close());
            order.race(flush, || block_on(work)).0
        });
    }
}

fn a_shutdown_races_a_put(backing: Backing) {
    let outcomes = [(Ok(()), vec![1]), (Err(Closed), vec![])];
    explore(1, &outcomes, move |order| {
        let (owner, work) = start(backing, 3);
        let producer = owner.worker.producer();
        let shut_down = move || {
            let report = owner.worker.shutdown(Duration::MAX).unwrap();
            let exported = owner.exported();
            assert_eq!((report.exported, report.left()), (exported.len() as u64, 0));
            exported
        };
        let (raced, exported, ()) =
            order.race3(move || put(&producer, 1), shut_down, || block_on(work));
        (raced, exported)
    });
}

/// An admitted item is in the report once, and one that the worker had not taken is never exported.
fn a_shutdown_that_times_out_accounts_for_a_racing_put(backing: Backing) {
    let outcomes = ["refused", "reserved", "queued", "held", "exported"];
    explore(1, &outcomes, move |order| {
        let (owner, work) = start(backing, 1);
        let (closer, producer) = (Rc::clone(&owner), owner.worker.producer());
        let shut_down = move || match closer.worker.shutdown(Duration::ZERO) {
            Ok(report) | Err(WorkerError::TimedOut { report, .. }) => report,
            Err(error) => panic!("{error}"),
        };
        let (raced, report, ()) =
            order.race3(move || put(&producer, 1), shut_down, || block_on(work));
        assert!(all_dropped(), "an item leaked");
        let counts = (report.reserved, report.queued, report.held, report.exported);
        match (raced, counts, owner.exported().len()) {
            (Err(Closed), (0, 0, 0, 0), 0) => "refused",
            (Ok(()), (1, 0, 0, 0), 0) => "reserved",
            (Ok(()), (0, 1, 0, 0), 0) => "queued",
            (Ok(()), (0, 0, 1, 0), 1) => "held",
            (Ok(()), (0, 0, 0, 1), 1) => "exported",
            other => panic!("the report was wrong: {other:?}"),
        }
    });
}

struct Owner {
    worker: BatchWorker<Item>,
    /// Behind loom's lock, so that another thread can run between a cut and its export.
    exported: Rc<Mutex<Vec<u8>>>,
}

impl Owner {
    fn exported(&self) -> Vec<u8> {
        self.exported.lock().unwrap().clone()
    }

    /// Returns what had been exported when the flush returned.
    async fn push_flush_and_close(&self) -> Vec<u8> {
        let producer = self.worker.producer();
        push(&producer, 1).unwrap();
        self.worker.flush_async(pending()).await.unwrap();
        let exported = self.exported();
        // The close only ends the worker. Its races have models of their own.
        loom::skip_branch();
        producer.close();
        exported
    }
}

/// A builder with no delay.
pub fn builder(backing: Backing, capacity: usize) -> WorkerBuilder<Item, ()> {
    let builder = match Queue::new(backing, capacity, Options::new()) {
        Queue::Mpsc(queue) => BatchWorker::builder(queue),
        Queue::Mpmc(queue) => BatchWorker::builder(queue),
        Queue::Linked(queue) => BatchWorker::builder(queue),
    };
    builder.max_delay(Duration::MAX)
}

fn start(backing: Backing, capacity: usize) -> (Rc<Owner>, impl Future<Output = ()>) {
    let exported = Rc::new(Mutex::new(Vec::new()));
    let record = Rc::clone(&exported);
    let export = async move |batch: &mut Batch<Item>| {
        let numbers = batch.take_without_retry().into_iter().map(Item::number);
        record.lock().unwrap().extend(numbers);
        Ok::<_, ()>(())
    };
    let (worker, task) = builder(backing, capacity)
        .build_async(|_| pending::<()>(), export)
        .unwrap();
    (Rc::new(Owner { worker, exported }), task)
}

#[derive(Default)]
struct Bell {
    rung: Mutex<bool>,
    ringing: Condvar,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *self.rung.lock().unwrap() = true;
        self.ringing.notify_one();
    }
}

pub fn block_on<R>(task: impl Future<Output = R>) -> R {
    let bell = Arc::new(Bell::default());
    let (waker, mut task) = (Waker::from(Arc::clone(&bell)), pin!(task));
    loop {
        if let Poll::Ready(output) = task.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let mut rung = bell.rung.lock().unwrap();
        let at_once = *rung;
        while !std::mem::take(&mut *rung) {
            rung = bell.ringing.wait(rung).unwrap();
        }
        drop(rung);
        if at_once {
            // A future that wakes itself may be waiting for another thread.
            loom::thread::yield_now();
        }
    }
}
