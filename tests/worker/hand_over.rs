//! A stop hands over everything outside a running call, wherever it comes from and whatever is stuck.

use std::future::ready;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use permitq::{Batch, BatchWorker, Exporter, MpscQueue, Options};

use crate::rig::*;
use crate::sim::Sim;

/// Returns a call that says that it has begun, and is then stuck until the sender is dropped.
fn trap() -> (impl Fn() + Clone + Send + Sync, Receiver<()>, impl Sized) {
    let ((begin, begun), (release, released)) = (channel(), channel::<()>());
    let released = Arc::new(Mutex::new(released));
    let stick = move || {
        let _ = begin.send(());
        let _ = released.lock().unwrap().recv();
    };
    (stick, begun, release)
}

fn items(failures: &Receiver<(Vec<u32>, Why)>) -> Vec<u32> {
    failures.try_iter().flat_map(|(items, _)| items).collect()
}

struct Down;

impl Exporter<u32> for Down {
    type Error = u16;

    fn export(&mut self, _: &mut Batch<u32>) -> Result<(), u16> {
        Err(503)
    }
}

const STOPS: [fn(Worker); 3] = [
    drop,
    |worker| {
        timed_out(worker.shutdown(BRIEF));
        std::mem::forget(worker);
    },
    |worker| {
        timed_out(block_on(worker.shutdown_async(ready(()))));
        std::mem::forget(worker);
    },
];

#[test]
fn a_shutdown_in_an_outage_returns_after_everything_is_spooled() {
    for runner in [Runner::Thread, Runner::Tokio] {
        for stop in &STOPS[1..] {
            let (spool, spooled) = channel();
            let builder =
                BatchWorker::builder(MpscQueue::new(10_000)).on_failure(move |batch, _| {
                    thread::sleep(BRIEF);
                    spool.send(batch.len()).unwrap();
                });
            let worker = runner.start(builder, |_| Err(503));
            push(&worker.producer(), 0..10_000);
            stop(worker);
            assert_eq!(spooled.try_iter().sum::<usize>(), 10_000);
        }
    }
}

#[test]
fn a_stuck_visit_collector_or_retry_callback_holds_back_only_its_own_batch() {
    for stop in STOPS {
        for stuck in ["visit", "collector", "retry_if", "on_retry"] {
            let (stick, begun, _release) = trap();
            let (builder, producer) = Backing::Mpsc.builder(200, Options::new());
            let (builder, failures) =
                with_failures(builder.batch_size(10).retries(u32::MAX).drop_timeout(BRIEF));
            push(&producer, 0..100);
            let call = stick.clone();
            let builder = match stuck {
                "collector" => builder.collect_every(
                    BRIEF,
                    || 100..102,
                    move |item| {
                        if item == 101 {
                            call();
                        }
                        (item == 100).then_some(item)
                    },
                ),
                "retry_if" => builder.retry_if(move |_| {
                    call();
                    true
                }),
                "on_retry" => builder.on_retry(move |_| call()),
                _ => builder,
            };
            let worker = builder.spawn_exporter(Down).unwrap();
            if stuck == "visit" {
                worker.with_exporter(move |_: &mut Down| stick()).unwrap();
            }
            next(&begun);
            promptly(|| stop(worker));
            // Reading an error is part of the attempt, which keeps its batch.
            let first = if stuck == "retry_if" { 10 } else { 0 };
            let expected = first..100 + u32::from(stuck == "collector");
            assert!(items(&failures).into_iter().eq(expected), "{stuck}");
        }
    }
}

#[test]
fn a_stop_from_inside_the_worker_needs_no_other_lane() {
    for cause in ["drop", "maker"] {
        let (stick, begun, _release) = trap();
        let (builder, producer) = Backing::Mpsc.builder(200, Options::new());
        let (builder, failures) = with_failures(builder.batch_size(1).drop_timeout(BRIEF));
        push(&producer, 0..=100);
        let (give, given) = channel::<Worker>();
        let (mut given, size) = (Some(given), if cause == "drop" { 1 } else { 2 });
        let worker = Runner::Thread.pool(builder, size, move || {
            let Some(given) = given.take() else {
                next(&begun);
                explode("no connection");
            };
            let stick = stick.clone();
            move |_: &mut Batch<u32>| {
                drop(given.recv());
                stick();
                Ok(())
            }
        });
        let _kept = match cause {
            "drop" => give.send(worker).map(|()| None).unwrap(),
            _ => Some(worker),
        };
        drop(give);
        assert!((1..=100).all(|item| next(&failures) == (vec![item], Why::Stopped)));
    }
}

#[test]
fn a_reservation_filled_after_a_stop_is_handed_over_or_counted() {
    for backing in Backing::ALL {
        for options in [Options::new, || weighed(100)] {
            let (builder, producer) = backing.builder(8, options());
            let (worker, mut sim) = Sim::new(builder);
            let (late, unused) = (producer.try_reserve_owned(), producer.try_reserve());
            // This one's closure is still running as the worker ends.
            producer.try_put(|| sim.stop(&worker)[4] as u32).unwrap();
            late.unwrap().fill(1);
            drop(unused);
            assert_eq!((tally(worker.report()), worker.report().lost), ([0; 5], 2));
        }

        let (builder, producer) = backing.builder(8, Options::new());
        let (builder, failures) = with_failures(builder.batch_size(1));
        let (worker, gate) = Runner::Thread.gated(builder);
        push(&producer, [1]);
        let late = producer.try_reserve().unwrap();
        gate.arrival();
        timed_out(worker.shutdown(Duration::ZERO));
        late.fill(2);
        drop(worker);
        assert_eq!(items(&failures), [2]);
    }
}
