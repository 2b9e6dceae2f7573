//! `split_if` and `on_retry`.

use std::sync::mpsc::channel;
use std::time::Duration;

use permitq::{Batch, BatchWorker, MpscQueue, Options};

use crate::rig::*;
use crate::sim::{NOTHING, Sim, Task, ms};

const BAD: u32 = 3;

fn splitting() -> Builder {
    let builder = Backing::Mpsc.builder(4, Options::new()).0;
    builder.split_if(|&status| status == 413)
}

#[test]
fn a_batch_is_halved_at_once_and_in_order_down_to_its_bad_item() {
    let builder = splitting()
        .retry_if(|_| explode("it is asked second"))
        .on_retry(|_| explode("no retry"));
    let (builder, failures) = with_failures(builder.retries(1));
    let reject = |batch: &mut Batch<u32>| {
        if batch.contains(&BAD) {
            Err(413)
        } else {
            Ok(())
        }
    };
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, reject);
    push(&worker.producer(), 1..=4);
    let expected: [&[u32]; 5] = [&[1, 2, 3, 4], &[1, 2], &[3, 4], &[3], &[4]];
    assert_eq!(
        (sim.run(), sim.sleeps()),
        (expected.map(Vec::from).into(), vec![])
    );
    assert_eq!(so_far(&failures), [(vec![BAD], Why::Error(413))]);
    let report = worker.report();
    assert_eq!(
        (tally(report), report.retries, report.panics),
        ([3, 1, 0, 0, 0], 0, 0)
    );
}

#[test]
fn a_flush_waits_for_both_halves_and_each_has_its_own_retries() {
    let builder = splitting().retries(1).backoff(ms(10), ms(10));
    let mut verdicts = [Err(413), Err(503), Ok(()), Err(503), Ok(())].into_iter();
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, move |_| verdicts.next().unwrap());
    push(&worker.producer(), 1..=2);
    let mut flush = Task::waiting(worker.flush_async(std::future::pending()));
    assert_eq!(sim.run(), [vec![1, 2], vec![1]]);
    assert_eq!(
        (sim.after(ms(10)), flush.poll()),
        (vec![vec![1], vec![2]], None)
    );
    assert_eq!(
        (sim.after(ms(10)), flush.poll()),
        (vec![vec![2]], Some(Ok(())))
    );
}

#[test]
fn a_stop_hands_over_the_halves_behind_a_stuck_export() {
    let (builder, failures) = with_failures(splitting());
    let (worker, gate) = Runner::Thread.gated(builder);
    push(&worker.producer(), 1..=4);
    (0..2).for_each(|_| gate.release(Err(413)));
    assert_eq!([(); 3].map(|()| gate.arrival().len()), [4, 2, 1]);
    timed_out(worker.shutdown(BRIEF));
    assert_eq!(so_far(&failures), [(vec![2, 3, 4], Why::Stopped)]);
}

#[test]
fn it_works_under_the_default_rule_after_an_outage() {
    let builder = BatchWorker::builder(MpscQueue::new(100)).split_if(|&status| status == 413);
    let (builder, failures) = with_failures(builder);
    let mut outage = std::iter::repeat_n(Err(503), 9);
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, move |batch| {
        (outage.next()).unwrap_or(if batch.contains(&40) {
            Err(413)
        } else {
            Ok(())
        })
    });
    push(&worker.producer(), 0..100);
    sim.pass(ms(60_000));
    assert_eq!(so_far(&failures), [(vec![40], Why::Error(413))]);
    assert_eq!(tally(worker.report()), [99, 1, 0, 0, 0]);
}

#[test]
fn each_retry_is_heard_of_and_counted_until_a_success() {
    let (sender, heard) = channel();
    let builder = splitting().batch_size(1).retries(2).backoff(ms(10), ms(10));
    let builder = builder.on_retry(move |why| sender.send(why.to_string()).unwrap());
    let mut verdicts = [501, 502, 503].map(Err).into_iter();
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, move |_| {
        verdicts.next().unwrap_or(Ok(()))
    });
    push(&worker.producer(), [1]);
    for failing in 1..=3 {
        assert_eq!(
            (sim.after(ms(10)).len(), worker.report().failing),
            (1, failing)
        );
    }
    assert_eq!(sim.after(ms(10)), NOTHING);
    assert_eq!(
        so_far(&heard),
        ["the export failed: 501", "the export failed: 502"]
    );
    push(&worker.producer(), [2]);
    assert_eq!((sim.run().len(), worker.report().failing), (1, 0));
}
