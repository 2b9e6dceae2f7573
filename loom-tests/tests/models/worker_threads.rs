//! A worker on threads: its stop, and the hand-over that follows.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use loom::sync::mpsc::channel;
use permitq_loom::{BatchWorker, WorkerError};

use crate::fixture::push;
use crate::item::Item;
use crate::queue::Backing;
use crate::support::explore;
use crate::worker::builder;

// The queue plays no part in these races.
models!(any:
    a_stop_races_an_attempt_that_fails,
    a_stop_hands_over_beside_a_stuck_export,
);

/// The numbers that `on_failure` has had. Only the worker's own lock orders a caller against it.
type Spool = Arc<Mutex<Vec<u8>>>;

fn start(
    backing: Backing,
    mut export: impl FnMut() -> Result<(), ()> + Send + 'static,
) -> (BatchWorker<Item>, Spool) {
    let spool = Spool::default();
    let record = Arc::clone(&spool);
    let worker = builder(backing, 2)
        .batch_size(1)
        .retries(1)
        .backoff(Duration::MAX, Duration::MAX)
        // A timed wait would end at once in a model, so that for the hand-over must have no limit.
        .drop_timeout(Duration::MAX)
        .on_failure(move |batch, _| {
            record
                .lock()
                .unwrap()
                .extend(batch.into_iter().map(Item::number))
        })
        .spawn(move |_| export())
        .unwrap();
    (worker, spool)
}

/// The item may be queued, inside the export or between attempts. It is handed over once, unless the shutdown has
/// hurried both its attempts through.
fn a_stop_races_an_attempt_that_fails(backing: Backing) {
    explore(2, &["queued", "held", "given up"], move |_| {
        let (worker, spool) = start(backing, || Err(()));
        push(&worker.producer(), 1).unwrap();
        let report = match worker.shutdown(Duration::ZERO) {
            Err(WorkerError::TimedOut { report, .. }) => report,
            Err(WorkerError::Abandoned { items: 1, .. }) => return "given up",
            other => panic!("{other:?}"),
        };
        if report.queued == 1 {
            assert_eq!(*spool.lock().unwrap(), [1], "the shutdown returned first");
        }
        assert_eq!(worker.shutdown(Duration::MAX), Err(WorkerError::Stopped));
        assert_eq!(
            (spool.lock().unwrap().clone(), worker.report().abandoned),
            (vec![1], 1)
        );
        if report.queued == 1 { "queued" } else { "held" }
    });
}

fn a_stop_hands_over_beside_a_stuck_export(backing: Backing) {
    explore(2, &[vec![2, 1]], move |_| {
        let ((begin, begun), (release, released)) = (channel(), channel());
        let (worker, spool) = start(backing, move || {
            begin.send(()).unwrap();
            released.recv().unwrap();
            Err(())
        });
        for number in [1, 2] {
            push(&worker.producer(), number).unwrap();
        }
        begun.recv().unwrap();
        worker.shutdown(Duration::ZERO).unwrap_err();
        assert_eq!(*spool.lock().unwrap(), [2]);
        release.send(()).unwrap();
        assert_eq!(worker.shutdown(Duration::MAX), Err(WorkerError::Stopped));
        spool.lock().unwrap().clone()
    });
}
