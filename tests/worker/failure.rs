//! Retries, backoff, giving up, and panics.

use std::collections::BTreeSet;
use std::future::{pending, ready};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use permitq::{BatchWorker, MpscQueue, Options, Refused};

use crate::rig::*;
use crate::sim::{NOTHING, Sim, Task, ms};

#[test]
fn a_failed_batch_is_retried_ahead_of_later_items_and_then_handed_over() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let builder = builder.batch_size(2).retries(2).backoff(ms(1), ms(1));
        let (builder, failures) = with_failures(builder);
        let (worker, gate) = runner.gated(builder);
        push(&producer, 1..=4);
        let attempts = [Err(501), Err(502), Err(503), Err(504), Ok(())].map(|verdict| {
            gate.release(verdict);
            gate.arrival()
        });
        assert_eq!(attempts, [[1, 2], [1, 2], [1, 2], [3, 4], [3, 4]]);
        assert_eq!(abandoned(flush(&worker)), 2);
        assert_eq!(so_far(&failures), [(vec![1, 2], Why::Error(503))]);
        let report = worker.report();
        assert_eq!(tally(report), [2, 2, 0, 0, 0]);
        assert_eq!((report.retries, report.panics), (3, 0));
    });
}

#[test]
fn pauses_double_up_to_the_cap_and_start_again_for_each_batch() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let builder = builder.batch_size(1).retries(5).backoff(ms(100), ms(700));
    let (_worker, mut sim) = Sim::with(builder, Duration::ZERO, |_| Err(503));
    for item in 1..=2 {
        push(&producer, [item]);
        assert_eq!(sim.run(), [[item]]);
        for step in [100, 200, 400, 700, 700].map(ms) {
            let [pause] = sim.sleeps()[..] else {
                panic!("expected one timer");
            };
            assert!(step / 2 <= pause && pause <= step, "{pause:?} of {step:?}");
            assert_eq!(sim.after(pause - Duration::from_nanos(1)), NOTHING);
            assert_eq!(sim.after(Duration::from_nanos(1)), [[item]]);
        }
        assert_eq!(sim.sleeps(), []);
    }
}

#[test]
fn pauses_spread_over_the_upper_half_of_the_step() {
    let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
    let builder = builder.retries(u32::MAX).backoff(ms(1000), ms(1000));
    let (_worker, mut sim) = Sim::with(builder, Duration::ZERO, |_| Err(503));
    push(&producer, [1]);
    for _ in 0..500 {
        assert_eq!(sim.after(ms(1000)), [[1]]);
    }
    // Chance leaves one of the five tenths empty once in 10^47 runs.
    let tenth = |pause: &Duration| pause.as_millis().min(999) / 100;
    let tenths = BTreeSet::from_iter(sim.sleeps().iter().map(tenth));
    assert_eq!(Vec::from_iter(tenths), [5, 6, 7, 8, 9]);
}

#[test]
fn the_longest_backoff_does_not_overflow_and_can_be_stopped() {
    let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
    let builder = builder.retries(2).backoff(Duration::MAX, Duration::MAX);
    let (builder, failures) = with_failures(builder);
    // Like many a real timer, it panics if the sum overflows.
    let timer = |time| {
        let _deadline = Instant::now() + time;
        pending::<()>()
    };
    let (worker, task) = builder.build_async(timer, async |_| Err(503)).unwrap();
    let mut task = Task::new(task);
    push(&producer, [1]);
    while task.is_woken() {
        assert_eq!(task.poll(), None);
    }
    let mut shutdown = Task::waiting(worker.shutdown_async(ready(())));
    assert!((0..9).any(|_| task.poll().is_some()));
    assert_eq!(timed_out(shutdown.poll().unwrap()), [0, 0, 1, 0, 0]);
    assert_eq!(so_far(&failures), [(vec![1], Why::Stopped)]);
    assert_eq!(worker.report().panics, 0);
}

#[test]
fn only_errors_that_pass_the_test_are_retried() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let builder = builder.batch_size(1).retries(1).backoff(ms(0), ms(0));
    let builder = builder.retry_if(|&status| match status {
        0 => explode("retry_if"),
        _ => status >= 500,
    });
    let (builder, failures) = with_failures(builder);
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, |batch| Err(batch[0] as u16));
    push(&producer, [400, 0, 503]);
    assert_eq!(sim.run(), [[400], [0], [503], [503]]);
    let expected = [
        (vec![400], Why::Error(400)),
        (vec![0], Why::Panicked("retry_if")),
        (vec![503], Why::Error(503)),
    ];
    assert_eq!(so_far(&failures), expected);
    assert_eq!(worker.report().panics, 1);
}

#[test]
fn a_retry_gets_what_is_unmarked_and_an_emptied_batch_is_not_a_success() {
    let (builder, producer) = Backing::Mpsc.builder(3, Options::new());
    let (builder, failures) = with_failures(builder.retries(9).backoff(ms(0), ms(0)));
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, |batch| {
        match batch[0] {
            2 => return Ok(()),
            6 => drop(batch.take_without_retry()),
            _ => batch.mark_sent(0),
        }
        Err(503)
    });
    push(&producer, 1..=3);
    assert_eq!(sim.run(), [vec![1, 2, 3], vec![2, 3]]);
    assert_eq!(tally(worker.report()), [3, 0, 0, 0, 0]);
    push(&producer, 4..=6);
    assert_eq!(sim.run(), [vec![4, 5, 6], vec![5, 6], vec![6]]);
    assert_eq!(so_far(&failures), [(vec![], Why::Error(503))]);
    assert_eq!(tally(worker.report()), [5, 0, 0, 0, 0]);
    assert_eq!(
        (worker.report().lost, abandoned(sim.flush(&worker))),
        (1, 1)
    );
}

#[test]
fn items_that_a_failing_exporter_sent_count_as_exported() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(10, Options::new());
        let (builder, failures) = with_failures(builder);
        let worker = runner.start(builder, |batch| {
            (0..9).for_each(|index| batch.mark_sent(index));
            Err(503)
        });
        push(&producer, 1..=10);
        assert_eq!(abandoned(flush(&worker)), 1);
        assert_eq!(tally(worker.report()), [9, 1, 0, 0, 0]);
        assert_eq!(so_far(&failures), [(vec![10], Why::Error(503))]);
    });
}

#[test]
fn items_taken_by_an_export_that_never_finished_are_counted_apart() {
    type Interrupt = fn(&Worker, Sim);
    let stop: Interrupt = |worker, mut sim| _ = sim.stop(worker);
    let panic: Interrupt = |_, mut sim| drop(sim.after(ms(10)));
    let cases = [
        (stop, Why::Stopped),
        (|_, sim| drop(sim), Why::Stopped),
        (panic, Why::Panicked("exporter")),
    ];
    for (interrupt, why) in cases {
        let (builder, producer) = Backing::Mpsc.builder(3, Options::new());
        let (builder, failures) = with_failures(builder);
        let (worker, mut sim) = Sim::exporting(builder, 1, async |clock, batch| {
            let _body = batch.take_without_retry();
            clock.sleep(ms(10)).await;
            explode("exporter")
        });
        push(&producer, 1..=3);
        sim.run();
        interrupt(&worker, sim);
        assert_eq!(so_far(&failures), [(vec![], why)]);
        assert_eq!((tally(worker.report()), worker.report().lost), ([0; 5], 3));
    }
}

#[test]
fn the_workers_own_code_is_refused_a_wait_for_its_full_queue() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(1, Options::new());
        let ((sender, results), own) = (channel(), producer.clone());
        let log = move || {
            let _fills_the_queue = own.try_reserve();
            let waited = futures::FutureExt::now_or_never(own.put_async(|| 0));
            let _ = sender.send((own.put(|| 0), waited));
        };
        let (on_failure, retry_if) = (log.clone(), log.clone());
        let builder = builder
            .retries(1)
            .on_failure(move |_, _| on_failure())
            .retry_if(move |_| {
                retry_if();
                false
            });
        let _worker = runner.start(builder, move |_| {
            log();
            Err(503)
        });
        push(&producer, [1]);
        for _ in 0..3 {
            assert_eq!(
                next(&results),
                (Err(Refused::Full), Some(Err(Refused::Full)))
            );
        }
    });
}

#[test]
fn a_panicking_exporter_loses_one_batch_loudly_and_the_worker_goes_on() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let (builder, failures) = with_failures(builder.batch_size(2).retries(9));
        let worker = runner.start(builder, |batch| match batch[0] {
            1 => explode("exporter"),
            _ => Ok(()),
        });
        push(&producer, 1..=3);
        assert_eq!(abandoned(flush(&worker)), 2);
        assert_eq!(so_far(&failures), [(vec![1, 2], Why::Panicked("exporter"))]);
        let report = shutdown(&worker).unwrap();
        assert_eq!(tally(report), [1, 2, 0, 0, 0]);
        assert_eq!((report.retries, report.panics), (0, 1));
    });
}

#[test]
fn a_panicking_callback_is_counted() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let builder = builder.batch_size(1).on_failure(|_, _| explode("callback"));
        let worker = runner.start(builder, |_| Err(503));
        push(&producer, 1..=2);
        assert_eq!(abandoned(flush(&worker)), 2);
        assert_eq!(shutdown(&worker).unwrap().panics, 2);
    });
}

#[test]
fn an_item_that_panics_as_it_is_dropped_is_counted_and_not_exported_twice() {
    struct Item(u32);
    impl Drop for Item {
        fn drop(&mut self) {
            if self.0 == 1 {
                explode("destructor");
            }
        }
    }
    let (sender, batches) = channel();
    let worker = BatchWorker::builder(MpscQueue::<Item>::new(8))
        .batch_size(2)
        .max_delay(Duration::MAX)
        .spawn(move |batch| sender.send(Vec::from_iter(batch.iter().map(|item| item.0))))
        .unwrap();
    assert_eq!(
        worker.producer().try_push_batch((1..5).map(Item)).admitted,
        4
    );
    let report = worker.shutdown(PATIENCE).unwrap();
    assert_eq!((report.exported, report.panics), (4, 1));
    assert_eq!(so_far(&batches), [[1, 2], [3, 4]]);
}
