//! Under seeded faults, every count is in exactly one place: exported, handed to `on_failure`,
//! reported lost, or still in its counter.
//!
//! `PERMITQ_SEEDS` sets how many seeds each backing and runner gets.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use permitq::{Batch, Exporter, Options, WorkerError};

use crate::collectors::Counters;
use crate::rig::*;

const COUNTERS: usize = 40;
const STEPS: u32 = 300;

/// How many items went one way, and the sum of their counts.
#[derive(Default)]
struct Total {
    items: AtomicU32,
    counts: AtomicU32,
}

impl Total {
    fn add(&self, items: impl IntoIterator<Item = u32>) {
        for count in items {
            self.items.fetch_add(1, Relaxed);
            self.counts.fetch_add(count, Relaxed);
        }
    }
}

#[derive(Default)]
struct Totals {
    exported: Total,
    handed_over: Total,
    destroyed: Total,
}

struct Faulty(Rng, Arc<Totals>);

impl Exporter<u32> for Faulty {
    type Error = u16;

    fn export(&mut self, batch: &mut Batch<u32>) -> Result<(), u16> {
        let Self(dice, totals) = self;
        if dice.u8(..4) == 0 {
            thread::sleep(Duration::from_micros(dice.u64(..300)));
        }
        let part = dice.usize(..batch.len());
        let mut unmarked = Vec::new();
        for (index, &count) in batch.iter().enumerate() {
            match dice.u8(..if index < part { 3 } else { 1 }) {
                0 => unmarked.push(count),
                1 => batch.reject(index),
                _ => {
                    batch.mark_sent(index);
                    totals.exported.add([count]);
                }
            }
        }
        match dice.u8(..10) {
            0 | 1 => {}
            2 => totals.destroyed.add(batch.take_without_retry()),
            3 => {
                if dice.bool() {
                    totals.destroyed.add(batch.take_without_retry());
                }
                explode("exporter");
            }
            _ => {
                totals.exported.add(unmarked);
                return Ok(());
            }
        }
        Err(dice.u16(..4))
    }
}

#[test]
fn every_count_is_accounted_for() {
    let seeds = std::env::var("PERMITQ_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    everywhere(|backing, runner| {
        for seed in 0..seeds {
            println!("seed {seed}");
            scenario(backing, runner, Rng::with_seed(seed));
        }
    });
}

fn scenario(backing: Backing, runner: Runner, mut dice: Rng) {
    let counters = [(); 2].map(|()| Counters::new([0; COUNTERS]));
    let totals = Arc::new(Totals::default());
    let worker = start(backing, runner, &mut dice, &counters, &totals);
    let (producer, mut counted) = (worker.producer(), 0);
    let unread = || counters.iter().map(Counters::unread).sum::<u32>();
    let ways = [&totals.exported, &totals.handed_over, &totals.destroyed];
    let settled = || ways.iter().map(|way| way.counts.load(Relaxed)).sum::<u32>();
    for _ in 0..STEPS {
        let count = dice.u32(1..4);
        match dice.u8(..60) {
            0 => drop(worker.flush(Duration::ZERO).ok()),
            1 => {
                assert!(matches!(
                    flush(&worker),
                    Ok(()) | Err(WorkerError::Abandoned { .. })
                ));
                assert_eq!(settled(), counted);
            }
            2..6 => thread::yield_now(),
            6..20 => counted += producer.try_push(count).map_or(0, |()| count),
            _ => {
                counters[dice.usize(..2)].add(dice.usize(..COUNTERS), count);
                counted += count;
            }
        }
    }
    if dice.bool() {
        let _ = worker.shutdown(Duration::from_micros(dice.u64(..500)));
    }
    match shutdown(&worker) {
        Err(WorkerError::Stopped) => {}
        Ok(_) | Err(WorkerError::Abandoned { .. }) => assert_eq!(unread(), 0),
        Err(error) => panic!("{error}"),
    }
    assert_eq!(settled() + unread(), counted);
    let report = worker.report();
    let reported = [report.exported, report.abandoned, report.lost];
    assert_eq!(
        (reported, report.left()),
        (ways.map(|way| way.items.load(Relaxed).into()), 0)
    );
}

fn start(
    backing: Backing,
    runner: Runner,
    dice: &mut Rng,
    counters: &[Counters],
    totals: &Arc<Totals>,
) -> Worker {
    let by_bytes = dice.bool();
    let options = if by_bytes {
        weighed(30)
    } else {
        Options::new()
    };
    let (mut builder, _) = backing.builder(dice.usize(1..12), options);
    if by_bytes {
        builder = builder.batch_bytes(7);
    }
    let times = [Duration::from_micros(200), Duration::MAX];
    for counters in counters {
        builder = counters.collected(builder, times[dice.usize(..2)]);
    }
    let spool = Arc::clone(totals);
    let builder = builder
        .batch_size(dice.usize(1..7))
        .max_delay(times[dice.usize(..2)])
        .retries(dice.u32(..3))
        .backoff(Duration::ZERO, Duration::ZERO)
        .retry_if(|&status| status > 0)
        .retry_after(|&status| (status == 1).then_some(Duration::from_micros(100)))
        .on_failure(move |batch, _| spool.handed_over.add(batch));
    let (mut seeds, totals) = (dice.fork(), Arc::clone(totals));
    runner.pool(builder, dice.usize(1..5), move || {
        Faulty(seeds.fork(), Arc::clone(&totals))
    })
}
