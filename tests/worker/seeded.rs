//! Producers, flushes, failures and a shutdown at once, with seeded choices and yields.
//!
//! A seed fixes each thread's choices and where it yields, but not the system's schedule.
//! `PERMITQ_SEEDS` sets how many seeds each backing and runner gets.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use permitq::{Options, Producer, WorkerError};

use crate::rig::*;
use crate::yields::maybe_yield;

const PRODUCERS: u32 = 3;
const ITEMS_EACH: u32 = 30;
const BATCH_BYTES: usize = 12;
const YIELD_ODDS: usize = 8;

/// Every item that has left the worker, in order.
#[derive(Default)]
struct Record {
    settled: Vec<u32>,
    exported: u64,
}

fn size(item: &u32) -> usize {
    *item as usize % 16
}

#[test]
fn nothing_is_lost_repeated_or_reordered_and_every_flush_keeps_its_word() {
    let seeds = std::env::var("PERMITQ_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    everywhere(|backing, runner| {
        for seed in 0..seeds {
            println!("seed {seed}");
            scenario(backing, runner, seed);
        }
    });
}

fn scenario(backing: Backing, runner: Runner, seed: u64) {
    let mut dice = Rng::with_seed(seed);
    let record = Arc::new(Mutex::new(Record::default()));
    let worker = start(backing, runner, dice.fork(), &record);
    let cut_short = dice.usize(..3) == 0;
    let admitted = thread::scope(|scope| {
        let producers = Vec::from_iter((0..PRODUCERS).map(|id| {
            let (worker, record, dice) = (&worker, &record, dice.fork());
            scope.spawn(move || produce(worker, record, id, dice))
        }));
        if cut_short {
            (0..dice.usize(..100)).for_each(|_| maybe_yield(&mut dice, YIELD_ODDS));
            assert_got_through(shutdown(&worker).map(drop));
        }
        Vec::from_iter(producers.into_iter().map(|thread| thread.join().unwrap()))
    });
    assert_got_through(shutdown(&worker).map(drop));

    let Record { settled, exported } = &*record.lock().unwrap();
    for (id, admitted) in (0..).zip(admitted) {
        let own = settled.iter().filter(|&item| item / ITEMS_EACH == id);
        assert_eq!(Vec::from_iter(own.copied()), admitted);
    }
    let exported = *exported as usize;
    let expected = [exported, settled.len() - exported, 0, 0, 0];
    assert_eq!(
        (tally(worker.report()), worker.report().panics),
        (expected, 0)
    );
}

fn start(backing: Backing, runner: Runner, mut dice: Rng, record: &Arc<Mutex<Record>>) -> Worker {
    let (by_bytes, batch_size) = (dice.bool(), dice.usize(1..=6));
    let options = match by_bytes {
        true => Options::new().byte_budget(40, size),
        false => Options::new(),
    };
    let (mut builder, _) = backing.builder(dice.usize(1..=8), options);
    if by_bytes {
        builder = builder.batch_bytes(BATCH_BYTES);
    }
    let delays = [Duration::ZERO, Duration::from_micros(50), Duration::MAX];
    let (failed, sent) = (Arc::clone(record), Arc::clone(record));
    let builder = builder
        .batch_size(batch_size)
        .max_delay(delays[dice.usize(..3)])
        .retries(dice.u32(..2))
        .backoff(Duration::ZERO, Duration::ZERO)
        .on_failure(move |batch, _| failed.lock().unwrap().settled.extend(batch));
    // A failed assertion in here shows as a counted panic.
    runner.start(builder, move |batch| {
        assert!((1..=batch_size).contains(&batch.len()));
        let bytes: usize = batch.iter().map(size).sum();
        assert!(!by_bytes || batch.len() == 1 || bytes <= BATCH_BYTES);
        maybe_yield(&mut dice, YIELD_ODDS);
        if dice.usize(..5) == 0 {
            return Err(503);
        }
        let mut record = sent.lock().unwrap();
        record.exported += batch.len() as u64;
        record.settled.extend_from_slice(batch);
        Ok(())
    })
}

/// Returns the items that were admitted.
fn produce(worker: &Worker, record: &Mutex<Record>, id: u32, mut dice: Rng) -> Vec<u32> {
    let (producer, mut admitted) = (worker.producer(), Vec::new());
    for item in id * ITEMS_EACH..(id + 1) * ITEMS_EACH {
        maybe_yield(&mut dice, YIELD_ODDS);
        if admit(&producer, item, &mut dice) {
            admitted.push(item);
        }
        match dice.usize(..12) {
            0 => drop(worker.flush(Duration::ZERO).ok()),
            1 | 2 => {
                assert_got_through(flush(worker));
                let settled = BTreeSet::from_iter(record.lock().unwrap().settled.clone());
                assert!(admitted.iter().all(|item| settled.contains(item)));
            }
            _ => {}
        }
    }
    admitted
}

fn admit(producer: &Producer<u32>, item: u32, dice: &mut Rng) -> bool {
    match dice.usize(..4) {
        0 => producer.try_push(item).is_ok(),
        1 => producer.try_push_batch([item]).admitted == 1,
        _ => promptly(|| producer.reserve_timeout(PATIENCE)).is_ok_and(|place| {
            maybe_yield(dice, YIELD_ODDS);
            let fill = dice.usize(..8) > 0;
            if fill {
                place.fill(item);
            }
            fill
        }),
    }
}

fn assert_got_through(result: Result<(), WorkerError>) {
    let got_through = matches!(result, Ok(()) | Err(WorkerError::Abandoned { .. }));
    assert!(got_through, "{result:?}");
}
