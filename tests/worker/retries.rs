//! What limits a retry: the server, the clock, a hung attempt and a shutdown.

use std::future::pending;
use std::time::Duration;

use permitq::Options;

use crate::rig::*;
use crate::sim::{NOTHING, Sim, Task, ms};

const MINUTE: Duration = Duration::from_secs(60);

fn builder() -> Builder {
    let builder = Backing::Mpsc.builder(8, Options::new()).0;
    builder
        .batch_size(1)
        .retries(u32::MAX)
        .drop_timeout(ms(5000))
}

/// A worker whose first attempt, at the item 1, has just failed. So will the next `failures - 1`.
fn failing(builder: Builder, failures: usize) -> (Worker, Sim) {
    let mut verdicts = std::iter::repeat_n(Err(503), failures);
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, move |_| {
        verdicts.next().unwrap_or(Ok(()))
    });
    push(&worker.producer(), [1]);
    assert_eq!(sim.run(), [[1]]);
    (worker, sim)
}

#[test]
fn a_servers_pause_replaces_the_backoff_with_up_to_a_fifth_added() {
    let (_worker, mut sim) = failing(builder().retry_after(|_| Some(ms(1000))), 1000);
    for _ in 0..300 {
        assert_eq!(sim.after(ms(999)), NOTHING);
        assert_eq!(sim.after(ms(201)), [[1]]);
    }
    let pauses = sim.sleeps();
    assert!(
        pauses.iter().any(|&pause| pause < ms(1050))
            && pauses.iter().any(|&pause| pause > ms(1150))
    );
}

#[test]
fn a_servers_pause_is_at_least_the_first_backoff_and_at_most_an_hour() {
    let year = MINUTE * 60 * 24 * 365;
    let cases = [
        (Duration::ZERO, ms(100)..=ms(120)),
        (MINUTE * 59, MINUTE * 59..=MINUTE * 60),
        (year * 300, MINUTE * 60..=MINUTE * 60),
        (Duration::MAX, MINUTE * 60..=MINUTE * 60),
    ];
    for (requested, expected) in cases {
        let (_worker, mut sim) = failing(builder().retry_after(move |_| Some(requested)), 1);
        assert!(matches!(sim.sleeps()[..], [pause] if expected.contains(&pause)));
        assert_eq!(sim.after(*expected.end()), [[1]]);
    }
}

#[test]
fn a_servers_pause_holds_back_every_exporter_of_a_pool() {
    let builder = builder().retry_after(|_| Some(MINUTE));
    let (worker, mut sim) = Sim::pool(builder, 16);
    push(&worker.producer(), [1]);
    assert_eq!([sim.run(), sim.after(ms(1))].concat(), [[1]]);
    push(&worker.producer(), [2, 4]);
    assert_eq!([sim.run(), sim.after(MINUTE - ms(1))].concat(), NOTHING);
    assert_eq!(sim.after(MINUTE / 5 + ms(1)), [[1], [2], [4]]);
}

#[test]
fn progress_renews_the_retries_and_their_time() {
    let limits: [fn(Builder) -> Builder; 3] = [
        |builder| builder,
        |builder| builder.retries(1),
        |builder| builder.retry_for(ms(150)),
    ];
    for limit in limits {
        let builder = permitq::BatchWorker::builder(permitq::MpscQueue::new(2048));
        let (worker, mut sim) = Sim::with(limit(builder), Duration::ZERO, |batch| {
            (0..batch.len().min(100)).for_each(|index| batch.mark_sent(index));
            if batch.len() <= 100 { Ok(()) } else { Err(429) }
        });
        push(&worker.producer(), 0..2048);
        (0..30).for_each(|_| drop(sim.after(ms(100))));
        assert_eq!(tally(worker.report()), [2048, 0, 0, 0, 0]);
    }
}

#[test]
fn a_shutdown_cuts_a_backoff_short() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let (paused, pauses) = std::sync::mpsc::channel();
        let builder = builder
            .batch_size(1)
            .retries(1)
            .backoff(MINUTE * 2, MINUTE * 2);
        let (worker, gate) = runner.gated(builder.on_retry(move |_| _ = paused.send(())));
        push(&producer, [1]);
        gate.release(Err(503));
        drop(gate);
        next(&pauses);
        assert_eq!(tally(shutdown(&worker).unwrap()), [1, 0, 0, 0, 0]);
    });
}

#[test]
fn later_backoffs_take_a_tenth_of_the_shutdowns_time() {
    let (worker, mut sim) = failing(builder().backoff(MINUTE, MINUTE), 2);
    let mut flush = Task::waiting(worker.flush_async(pending()));
    assert_eq!(sim.run(), NOTHING);
    let mut shutdown = Task::waiting(worker.shutdown_async(pending()));
    assert_eq!(sim.run(), [[1]]);
    assert_eq!(sim.after(ms(499)), NOTHING);
    assert_eq!(sim.after(ms(1)), [[1]]);
    assert_eq!(shutdown.poll().unwrap().unwrap().retries, 2);
    assert_eq!(flush.poll(), Some(Ok(())));
}

#[test]
fn a_shutdown_does_not_defy_a_server() {
    let (worker, mut sim) = failing(builder().retry_after(|_| Some(MINUTE)), 2);
    let mut shutdown = Task::waiting(worker.shutdown_async(pending()));
    for _ in 0..2 {
        assert_eq!([sim.run(), sim.after(MINUTE - ms(1))].concat(), NOTHING);
        assert_eq!(sim.after(MINUTE / 5 + ms(1)), [[1]]);
    }
    assert!(shutdown.poll().unwrap().is_ok());
}

#[test]
fn a_batch_is_given_up_once_its_next_retry_would_be_too_late() {
    let unlimited = permitq::BatchWorker::builder(permitq::MpscQueue::new(1));
    let builder = unlimited
        .retry_for(MINUTE * 100)
        .retry_after(|_| Some(MINUTE * 10));
    let (builder, failures) = with_failures(builder);
    let (worker, mut sim) = failing(builder, 1000);
    let mut paused = Duration::ZERO;
    // The delay's timer is the only short one, and the limit's the only long one.
    while let Some(pause) = sim
        .sleeps()
        .into_iter()
        .find(|time| (MINUTE..MINUTE * 13).contains(time) && worker.report().held == 1)
    {
        paused += pause;
        assert_eq!(sim.after(pause), [[1]]);
    }
    assert!(MINUTE * 88 < paused && paused <= MINUTE * 100, "{paused:?}");
    assert_eq!(so_far(&failures), [(vec![1], Why::Error(503))]);
    assert!(worker.report().retries >= 8);
}

#[test]
fn slow_attempts_count_against_the_time_limit() {
    let builder = builder().retry_for(MINUTE * 5).backoff(ms(0), ms(0));
    let (worker, mut sim) = Sim::with(builder, MINUTE * 2, |_| Err(503));
    push(&worker.producer(), [1]);
    sim.run();
    assert_eq!([(); 3].map(|()| sim.after(MINUTE * 2).len()), [1, 1, 0]);
    assert_eq!(tally(worker.report()), [0, 1, 0, 0, 0]);
}

#[test]
fn a_hung_attempt_is_cancelled_and_retried() {
    let builder = builder().batch_size(3).retries(1).backoff(ms(0), ms(0));
    let (builder, failures) = with_failures(builder.export_timeout(ms(100)));
    let (worker, mut sim) = Sim::exporting(builder, 1, async |_, batch| {
        if batch.len() == 3 {
            batch.mark_sent(2);
        }
        pending().await
    });
    push(&worker.producer(), 1..=3);
    assert_eq!(sim.run(), [[1, 2, 3]]);
    assert_eq!(sim.after(ms(99)), NOTHING);
    assert_eq!(sim.after(ms(1)), [[1, 2]]);
    assert_eq!(sim.after(ms(100)), NOTHING);
    assert_eq!(so_far(&failures), [(vec![1, 2], Why::TimedOut)]);
    let report = worker.report();
    assert_eq!(
        (tally(report), report.lost, report.retries),
        ([1, 2, 0, 0, 0], 0, 1)
    );
}

#[test]
fn a_servers_pause_outlives_the_batch_that_was_given_up() {
    let limits: [fn(Builder) -> Builder; 3] = [
        |builder| builder.retries(0),
        |builder| builder.retry_for(MINUTE / 2),
        |builder| builder.retry_if(|_| false),
    ];
    for limit in limits {
        let (worker, mut sim) = failing(limit(builder()).retry_after(|_| Some(MINUTE)), 2);
        push(&worker.producer(), [2]);
        let mut shutdown = Task::waiting(worker.shutdown_async(pending()));
        assert_eq!([sim.run(), sim.after(MINUTE - ms(1))].concat(), NOTHING);
        assert_eq!(tally(worker.report()), [0, 1, 0, 1, 0]);
        assert_eq!(sim.after(MINUTE / 5 + ms(1)), [[2]]);
        // With no batch left, the second pause holds up nothing.
        assert_eq!(abandoned(shutdown.poll().unwrap()), 2);
    }
}

#[test]
fn a_dropped_worker_that_drains_backs_off_as_usual_after_the_time_out() {
    let builder = builder().backoff(MINUTE, MINUTE).drain_after_timeout();
    let (worker, mut sim) = failing(builder, 1000);
    drop(worker);
    assert_eq!(sim.run(), [[1]]);
    assert_eq!(sim.after(ms(5000)), [[1]]);
    assert_eq!(sim.after(MINUTE / 2 - ms(1)), NOTHING);
    assert_eq!(sim.after(MINUTE / 2 + ms(1)), [[1]]);
}
