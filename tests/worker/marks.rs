//! What an exporter says of single items, and what their receipts then say.

use std::cell::Cell;
use std::future::{pending, ready};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use permitq::Delivery::{self, Abandoned, Exported, Lost, Rejected};
use permitq::{
    Batch, BatchWorker, MpscQueue, Receipt, Tracked, WorkQueue, WorkerBuilder, WorkerReport,
};

use crate::rig::*;
use crate::sim::{Sim, Task, ms};

const ZERO: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

type Rows = Batch<Tracked<u32>>;
type RowBuilder = WorkerBuilder<Tracked<u32>, u16>;
type Failures = Receiver<(Vec<u32>, Why)>;

/// A builder whose queue holds one full batch, of the items below `count`.
fn holding(count: u32) -> (Builder, Failures) {
    let queue = MpscQueue::new(count as usize);
    push(&queue.producer(), 0..count);
    let builder = BatchWorker::builder(queue).max_delay(ZERO);
    with_failures(builder.backoff(ms(10), ms(10)).jitter_seed(1))
}

/// A worker with receipts for the items 0 to 3, on a made-up clock.
struct Run {
    worker: BatchWorker<Tracked<u32>>,
    sim: Sim,
    receipts: [Receipt; 4],
    failures: Failures,
}

impl Run {
    fn new(
        configure: impl FnOnce(RowBuilder) -> RowBuilder,
        export: impl AsyncFnMut(&mut Rows) -> Result<(), u16> + 'static,
    ) -> Self {
        let (builder, receipts) = crate::receipts::four();
        let (sender, failures) = channel();
        let builder = builder.jitter_seed(1).on_failure(move |rows, failure| {
            _ = sender.send((rows.iter().map(|row| **row).collect(), why(failure)));
        });
        let mut sim = Sim::default();
        let clock = sim.clock.clone();
        let built = configure(builder).build_async(move |time| clock.sleep(time), export);
        let (worker, task) = built.unwrap();
        sim.task = Some(Task::new(task));
        sim.run();
        Self {
            worker,
            sim,
            receipts,
            failures,
        }
    }

    /// The report must agree with them.
    fn verdicts(&self) -> [Delivery; 4] {
        let verdicts = self.receipts.each_ref().map(|it| it.wait(ZERO).unwrap());
        let count = |of: &[Delivery]| verdicts.iter().filter(|it| of.contains(it)).count() as u64;
        let WorkerReport {
            exported,
            abandoned,
            lost,
            held,
            ..
        } = self.worker.report();
        let expected = [
            count(&[Exported]),
            count(&[Abandoned, Rejected]),
            count(&[Lost]),
        ];
        assert_eq!(([exported, abandoned, lost], held), (expected, 0));
        verdicts
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Success,
    Error,
    Panic,
    Timeout,
    Stop,
    DroppedFuture,
}

impl End {
    const FAILURES: [(Self, Why); 5] = [
        (Self::Error, Why::Error(503)),
        (Self::Panic, Why::Panicked("exporter")),
        (Self::Timeout, Why::TimedOut),
        (Self::Stop, Why::Stopped),
        (Self::DroppedFuture, Why::Stopped),
    ];

    async fn come(self) -> Result<(), u16> {
        match self {
            Self::Success => Ok(()),
            Self::Error => Err(503),
            Self::Panic => explode("exporter"),
            _ => pending().await,
        }
    }

    /// One attempt, which rejects item 1, sends item 2, may take the others, and ends so.
    fn after_marks(self, takes: bool) -> Run {
        println!("{self:?}");
        let once = |builder: RowBuilder| builder.retries(0).export_timeout(SECOND);
        let mut run = Run::new(once, async move |rows| {
            rows.mark_sent(2);
            rows.reject(1);
            let _body = takes.then(|| rows.take_without_retry());
            self.come().await
        });
        match self {
            Self::Stop => _ = run.sim.answer(run.worker.shutdown_async(ready(()))),
            Self::DroppedFuture => run.sim.task = None,
            _ => run.sim.pass(SECOND),
        }
        run
    }
}

#[test]
fn a_success_exports_all_that_was_not_rejected() {
    for takes in [false, true] {
        let run = End::Success.after_marks(takes);
        assert_eq!(run.verdicts(), [Exported, Rejected, Exported, Exported]);
        assert_eq!(so_far(&run.failures), [(vec![1], Why::Rejected)]);
    }
}

#[test]
fn marks_count_however_an_attempt_fails() {
    for (end, why) in End::FAILURES {
        let run = end.after_marks(false);
        assert_eq!(run.verdicts(), [Abandoned, Rejected, Exported, Abandoned]);
        assert_eq!(
            so_far(&run.failures),
            [(vec![1], Why::Rejected), (vec![0, 3], why)]
        );
    }
}

#[test]
fn a_failure_loses_what_was_taken_but_not_what_was_marked() {
    for (end, _) in End::FAILURES {
        let run = end.after_marks(true);
        assert_eq!(run.verdicts(), [Lost, Rejected, Exported, Lost]);
        let mut failures = so_far(&run.failures);
        failures.retain(|(items, _)| !items.is_empty());
        assert_eq!(failures, [(vec![1], Why::Rejected)]);
    }
}

#[test]
fn only_unmarked_items_are_retried_and_in_order() {
    for end in [End::Error, End::Panic, End::Timeout] {
        let builder = holding(6).0.export_timeout(SECOND);
        let (worker, mut sim) = Sim::exporting(builder, 1, async move |_, batch| {
            if batch.len() < 6 {
                return Ok(());
            }
            batch.mark_sent(4);
            batch.reject(1);
            end.come().await
        });
        assert_eq!(sim.run().len(), 1);
        let retries = [(); 5].map(|()| sim.after(SECOND).concat());
        assert_eq!(retries.concat(), [0, 2, 3, 5], "{end:?}");
        assert_eq!(tally(worker.report()), [5, 1, 0, 0, 0]);
    }
}

#[test]
fn an_items_last_mark_counts() {
    let run = Run::new(
        |it| it,
        async |rows| {
            (0..4).for_each(|index| rows.reject(index));
            (0..3).for_each(|index| rows.mark_sent(index));
            rows.reject(0);
            Err(503)
        },
    );
    assert_eq!(run.verdicts(), [Rejected, Exported, Exported, Rejected]);
    // The failure cost nothing, so it is not heard of.
    assert_eq!(so_far(&run.failures), [(vec![0, 3], Why::Rejected)]);
}

#[test]
fn taking_gives_the_unmarked_items_once() {
    let (sender, taken) = channel();
    let (worker, mut sim) = Sim::with(holding(4).0, ZERO, move |batch| {
        batch.reject(0);
        batch.mark_sent(2);
        let first = batch.take_without_retry();
        sender
            .send((first, batch.len(), batch.take_without_retry()))
            .unwrap();
        Err(503)
    });
    sim.pass(SECOND);
    assert_eq!(so_far(&taken), [(vec![1, 3], 0, vec![])]);
    assert_eq!(
        (tally(worker.report()), worker.report().lost),
        ([1, 1, 0, 0, 0], 2)
    );
}

/// Sends the multiples of three, and rejects their successors.
fn mark_by_value(batch: &Batch<u32>, index: usize, item: u32) {
    match item % 3 {
        0 => batch.mark_sent(index),
        1 => batch.reject(index),
        _ => {}
    }
}

/// Requires that a worker which `start` makes marks by value, and then fails.
fn check_marks_by_value(start: impl FnOnce(Builder) -> Worker) {
    let (builder, failures) = holding(6);
    let worker = start(builder.retries(0));
    assert_eq!(abandoned(flush(&worker)), 4);
    assert_eq!(tally(worker.report()), [2, 4, 0, 0, 0]);
    assert_eq!(
        so_far(&failures),
        [(vec![1, 4], Why::Rejected), (vec![2, 5], Why::Error(503))]
    );
}

#[test]
fn a_thread_marks_while_it_iterates() {
    check_marks_by_value(|builder| {
        Runner::Thread.start(builder, |batch| {
            for (index, &item) in batch.iter().enumerate() {
                mark_by_value(batch, index, item);
            }
            Err(503)
        })
    });
}

#[test]
fn a_spawned_task_marks_across_an_await() {
    check_marks_by_value(|builder| {
        let built = builder.build_async(tokio::time::sleep, async |batch| {
            for (index, item) in batch.iter().enumerate() {
                tokio::task::yield_now().await;
                mark_by_value(batch, index, *item);
            }
            Err(503)
        });
        let (worker, task) = built.unwrap();
        run_on_tokio(task);
        worker
    });
}

#[test]
fn scoped_threads_mark_one_batch() {
    check_marks_by_value(|builder| {
        Runner::Thread.start(builder, |batch| {
            let batch = &*batch;
            thread::scope(|scope| {
                for (index, item) in batch.iter().enumerate() {
                    scope.spawn(move || mark_by_value(batch, index, *item));
                }
            });
            Err(503)
        })
    });
}

#[test]
fn an_index_out_of_range_panics() {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    for mark in [Batch::<u32>::mark_sent, Batch::reject] {
        let (sender, panics) = channel();
        let (_worker, mut sim) = Sim::with(holding(3).0, ZERO, move |batch| {
            let try_mark = |batch: &Batch<u32>, index| {
                let result = catch_unwind(AssertUnwindSafe(|| mark(batch, index)));
                sender.send(result.is_err()).unwrap();
            };
            try_mark(batch, batch.len());
            try_mark(batch, batch.len() - 1);
            // The range shrinks with a retry, and with a take.
            if batch.len() == 2 {
                drop(batch.take_without_retry());
                try_mark(batch, 0);
            }
            Err(503)
        });
        sim.pass(SECOND);
        assert_eq!(so_far(&panics), [true, false, true, false, true]);
    }
}

#[test]
fn a_bulk_reply_rejects_its_rows_in_one_request() {
    let (builder, failures) = holding(512);
    let (worker, mut sim) = Sim::with(builder, ZERO, |batch| {
        (0..batch.len())
            .step_by(4)
            .for_each(|index| batch.reject(index));
        Ok(())
    });
    assert_eq!(sim.run(), [Vec::from_iter(0..512)]);
    assert_eq!(
        so_far(&failures),
        [((0..512).step_by(4).collect(), Why::Rejected)]
    );
    let report = worker.report();
    assert_eq!(
        (tally(report), report.retries, report.failing),
        ([384, 128, 0, 0, 0], 0, 0)
    );
    assert_eq!(abandoned(sim.flush(&worker)), 128);
}

#[test]
fn either_mark_renews_every_limit() {
    let limits: [fn(Builder) -> Builder; 3] = [
        |builder| builder.retries(2),
        |builder| builder.retry_for(ms(45)),
        |builder| builder.isolate_after(ms(45)),
    ];
    for limit in limits {
        for mark in [Batch::<u32>::mark_sent, Batch::reject] {
            let mut marks = [false, true].into_iter().cycle();
            let (worker, mut sim) = Sim::with(limit(holding(20).0), ZERO, move |batch| {
                if marks.next().unwrap() {
                    mark(batch, 0);
                }
                Err(503)
            });
            let attempts = Vec::from_iter((0..50).flat_map(|_| sim.after(ms(10))));
            // Nothing is given up early, and no search narrows a request.
            let expected = (0..40).map(|attempt| Vec::from_iter(attempt / 2..20));
            assert_eq!(attempts, Vec::from_iter(expected));
            assert_eq!(worker.report().left(), 0);
        }
    }
}

#[test]
fn only_a_sent_item_ends_a_run_of_failures() {
    let (worker, mut sim) = Sim::with(holding(4).0, ZERO, |batch| {
        match batch[0] {
            2 => batch.mark_sent(0),
            _ => batch.reject(0),
        }
        if batch[0] == 3 { Ok(()) } else { Err(503) }
    });
    let failing = [(); 4].map(|()| {
        assert_eq!(sim.after(ms(10)).len(), 1);
        worker.report().failing
    });
    assert_eq!(failing, [1, 2, 1, 1]);
}

/// What a backend does with the items other than 0, which it always fails.
type Others = Rc<Cell<fn(&Batch<u32>, usize)>>;

/// Offers an item a second, for `seconds`. Returns whether item 0 was given up in that time.
fn is_condemned(worker: &Worker, sim: &mut Sim, failures: &Failures, seconds: u32) -> bool {
    for item in 1..=seconds {
        _ = worker.producer().try_push(item);
        sim.pass(SECOND);
    }
    so_far(failures).contains(&(vec![0], Why::Error(500)))
}

fn with_a_suspect(patience: Duration, others: &Others) -> (Worker, Sim, Failures) {
    let (builder, failures) = holding(1);
    let builder = builder.backoff(ms(200), ms(200)).isolate_after(patience);
    let others = Rc::clone(others);
    let (worker, sim) = Sim::with(builder, ZERO, move |batch| {
        if batch[0] == 0 {
            return Err(500);
        }
        others.get()(batch, 0);
        Ok(())
    });
    (worker, sim, failures)
}

#[test]
fn a_rejection_is_no_strike_against_a_suspect() {
    let others: Others = Rc::new(Cell::new(Batch::mark_sent));
    let (worker, mut sim, failures) = with_a_suspect(SECOND, &others);
    // It is overtaken, so that it lacks only strikes.
    assert!(!is_condemned(&worker, &mut sim, &failures, 5));
    assert!(worker.report().exported > 0);
    others.set(Batch::reject);
    assert!(!is_condemned(&worker, &mut sim, &failures, 200));
    assert!(worker.report().abandoned > 100);
    others.set(Batch::mark_sent);
    assert!(is_condemned(&worker, &mut sim, &failures, 200));
}

#[test]
fn a_rejected_item_overtakes_no_suspect() {
    let others: Others = Rc::new(Cell::new(Batch::reject));
    let (worker, mut sim, failures) = with_a_suspect(SECOND, &others);
    assert!(!is_condemned(&worker, &mut sim, &failures, 20));
    assert!(worker.report().abandoned > 10);
    // One that has been overtaken would go first only about twice in a patience.
    let mut attempts = Vec::new();
    for _ in 0..50 {
        _ = worker.producer().try_push(1);
        attempts.extend(sim.after(ms(10)).concat());
    }
    let count = |wanted| attempts.iter().filter(|&&item| item == wanted).count();
    assert!(count(1) > 10 && count(0) * 2 > count(1), "{attempts:?}");
}

#[test]
fn split_if_blames_an_item_only_when_it_failed_alone() {
    for (mark, verdict) in [
        (Rows::mark_sent as fn(&Rows, usize), Exported),
        (Rows::reject, Rejected),
    ] {
        for (alone, last) in [(Ok(()), Exported), (Err(413), Rejected)] {
            let splitting = |builder: RowBuilder| builder.split_if(|&status| status == 413);
            let run = Run::new(splitting, async move |rows| {
                if rows.len() == 1 {
                    return alone;
                }
                (0..3).for_each(|index| mark(rows, index));
                Err(413)
            });
            assert_eq!(run.verdicts(), [verdict, verdict, verdict, last]);
            let is_blamed = so_far(&run.failures).contains(&(vec![3], Why::Error(413)));
            assert_eq!(is_blamed, alone.is_err());
        }
    }
}

#[test]
fn a_limit_or_retry_if_blames_no_item() {
    let rules: [fn(RowBuilder) -> RowBuilder; 3] = [
        |builder| builder.retries(2),
        |builder| builder.retry_for(SECOND),
        |builder| builder.retry_if(|_| false),
    ];
    for rule in rules {
        for size in [1, 4] {
            let configure = |builder| rule(builder).batch_size(size).split_if(|&it| it == 413);
            let mut run = Run::new(configure, async |_| Err(503));
            run.sim.pass(SECOND * 60);
            assert_eq!(run.verdicts(), [Abandoned; 4]);
        }
    }
}

#[test]
fn the_default_rule_blames_no_item_that_it_singles_out() {
    for (end, why) in End::FAILURES.into_iter().take(2) {
        let export = async move |rows: &mut Rows| {
            if rows.iter().any(|row| **row == 2) {
                end.come().await
            } else {
                Ok(())
            }
        };
        let impatient = |builder: RowBuilder| builder.isolate_after(SECOND).max_delay(ZERO);
        let mut run = Run::new(impatient, export);
        for _ in 0..600 {
            _ = run.worker.producer().try_push(Tracked::new(9).0);
            run.sim.pass(SECOND);
        }
        let verdicts = run.receipts.map(|receipt| receipt.wait(ZERO));
        assert_eq!(
            verdicts,
            [Exported, Exported, Abandoned, Exported].map(Some)
        );
        assert_eq!(so_far(&run.failures), [(vec![2], why)]);
    }
}

#[test]
fn a_closure_that_only_reads_needs_no_type() {
    fn slice(items: &[u32]) -> String {
        format!("{items:?}")
    }
    fn generic(items: impl AsRef<[u32]>) -> String {
        slice(items.as_ref())
    }
    let vector: fn(&Vec<u32>) -> String = |items| slice(items);

    let (sender, seen) = channel();
    let spawned = holding(2).0.spawn(move |batch| {
        let copy: Vec<u32> = batch.clone();
        let mut texts = vec![
            slice(&copy),
            slice(batch),
            vector(batch),
            generic(&batch),
            slice(&batch[..]),
            slice(&[batch[0], batch[1]]),
            slice(&Vec::from_iter(batch.iter().copied())),
            format!("{batch:?}"),
        ];
        let is_equal = *batch == [0, 1] && *batch == copy && *batch != [1, 0];
        let mut looped = Vec::new();
        for item in batch {
            looped.push(*item);
        }
        texts.push(slice(&looped));
        sender.send((texts, is_equal)).map_err(|_| 0)
    });
    assert_eq!(flush(&spawned.unwrap()), Ok(()));
    assert_eq!(next(&seen), (vec!["[0, 1]".to_owned(); 9], true));
}
