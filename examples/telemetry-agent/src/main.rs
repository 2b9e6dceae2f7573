//! One load through two pipelines, while the backend goes down for three seconds and rejects one count.
//!
//! Threads bump counters, a collector publishes each counter's delta, and an exporter sends them.
//! Reading a counter zeroes it, so a delta that is read and then refused or dropped is gone.
//!
//! By default, permitq's worker retries a failed batch whole, so an outage costs it neither items nor
//! their order. It looks for a bad item only after two minutes of failure, or in a shutdown, as here.

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{iter, thread};

use crossbeam_queue::ArrayQueue;
use permitq::{BatchWorker, MpscQueue, WorkerError};

const COUNTERS: usize = 10_000;
/// The backend rejects any request that has this counter's label. It is bumped once, at the end.
const BAD_COUNTER: usize = COUNTERS / 2;
const CAPACITY: usize = 2048;
const BATCH: usize = 512;
const THREADS: usize = 4;
const TICKS: usize = 400;
const BUMPS_PER_TICK: usize = 250;
const TICK: Duration = Duration::from_millis(10);
const PERIOD: Duration = Duration::from_millis(50);
const OUTAGE: Range<Duration> = Duration::from_millis(500)..Duration::from_millis(3500);
const SHUTDOWN: Duration = Duration::from_secs(3);

/// Counts on their way to the backend.
#[derive(Clone, PartialEq)]
struct Delta {
    counter: usize,
    count: u64,
}

/// An application's counters, and the backend that they are sent to.
struct World {
    started: Instant,
    counters: Vec<AtomicU64>,
    counted: AtomicU64,
    delivered: AtomicU64,
    /// Counts that the pipeline gave up, and said so.
    given_up: AtomicU64,
    /// The requests that met the outage, and the first one after it.
    outage_requests: Mutex<Vec<Vec<Delta>>>,
    is_back: AtomicBool,
    /// The most deltas in a request that was rejected for the bad one.
    largest_rejected: AtomicU64,
}

impl World {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            counters: Vec::from_iter((0..COUNTERS).map(|_| AtomicU64::new(0))),
            counted: AtomicU64::new(0),
            delivered: AtomicU64::new(0),
            given_up: AtomicU64::new(0),
            outage_requests: Mutex::default(),
            is_back: AtomicBool::new(false),
            largest_rejected: AtomicU64::new(0),
        }
    }

    fn run_load(&self) {
        let bump = |counter: usize| {
            self.counters[counter].fetch_add(1, Relaxed);
            self.counted.fetch_add(1, Relaxed);
        };
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    let mut counters = (0..COUNTERS).filter(|&at| at != BAD_COUNTER).cycle();
                    for _ in 0..TICKS {
                        counters.by_ref().take(BUMPS_PER_TICK).for_each(bump);
                        thread::sleep(TICK);
                    }
                });
            }
        });
        // The bad counter too, so that its delta has neighbours.
        (0..COUNTERS).for_each(bump);
    }

    /// The destructive read.
    fn read(&self, counter: usize) -> Option<Delta> {
        let count = self.counters[counter].swap(0, Relaxed);
        (count > 0).then_some(Delta { counter, count })
    }

    fn send(&self, deltas: &[Delta]) -> Result<(), &'static str> {
        let now = self.started.elapsed();
        if now >= OUTAGE.start && !self.is_back.swap(now >= OUTAGE.end, Relaxed) {
            self.outage_requests.lock().unwrap().push(deltas.to_vec());
        }
        if OUTAGE.contains(&now) {
            return Err("503");
        } else if deltas.iter().any(|delta| delta.counter == BAD_COUNTER) {
            self.largest_rejected
                .fetch_max(deltas.len() as u64, Relaxed);
            return Err("400");
        }
        self.delivered.fetch_add(sum(deltas), Relaxed);
        Ok(())
    }

    fn give_up(&self, deltas: &[Delta]) {
        self.given_up.fetch_add(sum(deltas), Relaxed);
    }
}

fn sum(deltas: &[Delta]) -> u64 {
    deltas.iter().map(|delta| delta.count).sum()
}

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

fn read_then_offer(world: &World) {
    let queue = &ArrayQueue::new(CAPACITY);
    thread::scope(|scope| {
        let load = scope.spawn(|| world.run_load());
        let collector = scope.spawn(move || {
            let has_counts = || world.counters.iter().any(|count| count.load(Relaxed) > 0);
            while !load.is_finished() || has_counts() {
                // The counter is already zero when the queue says no. Stopping there loses least.
                let mut deltas = (0..COUNTERS).filter_map(|counter| world.read(counter));
                let _refused = deltas.try_for_each(|delta| queue.push(delta));
                thread::sleep(PERIOD);
            }
        });
        while !collector.is_finished() || !queue.is_empty() {
            let batch = Vec::from_iter(iter::from_fn(|| queue.pop()).take(BATCH));
            let is_sent = [1, 100, 200, 400].into_iter().any(|backoff| {
                thread::sleep(Duration::from_millis(backoff));
                world.send(&batch).is_ok()
            });
            if !is_sent {
                world.give_up(&batch);
            }
        }
    });
}

/// No retry setting is touched.
fn place_then_read(world: &Arc<World>) -> Outcome {
    let [collected, exported, failed] = [(); 3].map(|()| Arc::clone(world));
    let worker = BatchWorker::builder(MpscQueue::new(CAPACITY))
        // A counter is read only when there is room for its delta. The rest keep their counts.
        .collect_every(
            PERIOD,
            || 0..COUNTERS,
            move |counter| collected.read(counter),
        )
        .on_failure(move |deltas, _| failed.give_up(&deltas))
        .spawn(move |deltas| exported.send(deltas))?;
    world.run_load();
    // This reads every counter once more, and sends the bad delta's neighbours. The bad one is
    // retried until the time is up, and then goes to `on_failure`.
    match worker.shutdown(SHUTDOWN) {
        Ok(_) | Err(WorkerError::TimedOut { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Prints a pipeline's row. Returns how many counts did not arrive.
fn report(out: &mut impl Write, name: &str, world: &World) -> io::Result<i128> {
    let [counted, delivered, given_up] = [&world.counted, &world.delivered, &world.given_up]
        .map(|total| i128::from(total.load(Relaxed)));
    let vanished = counted - delivered - given_up;
    writeln!(
        out,
        "{name:<40}{counted:>9}{delivered:>11}{given_up:>10}{vanished:>10}"
    )?;
    Ok(given_up + vanished.abs())
}

/// Prints what the backend saw of permitq's retries.
fn explain(out: &mut impl Write, world: &World) -> Outcome {
    let requests = world.outage_requests.lock().unwrap();
    if requests.iter().any(|request| *request != requests[0]) {
        return Err("permitq split a batch in the outage, or let another overtake it".into());
    }
    let (tries, rejected) = (requests.len(), world.largest_rejected.load(Relaxed));
    writeln!(
        out,
        "\nThe outage: permitq sent one batch {tries} times, whole, and nothing overtook it."
    )?;
    writeln!(
        out,
        "The bad count: it failed a batch of {rejected}. The shutdown sent the rest, and handed it over."
    )?;
    Ok(())
}

fn main() -> Outcome {
    run(&mut io::stdout()).or_else(|error| match error.downcast_ref().map(io::Error::kind) {
        Some(ErrorKind::BrokenPipe) => Ok(()), // A reader such as `head` has seen enough.
        _ => Err(error),
    })
}

fn run(out: &mut impl Write) -> Outcome {
    writeln!(
        out,
        "{THREADS} threads bump {COUNTERS} counters. The queue holds {CAPACITY} deltas."
    )?;
    writeln!(
        out,
        "The backend is down for 3 s, and always rejects one count.\n"
    )?;
    let (theirs, ours) = (World::new(), Arc::new(World::new()));
    thread::scope(|scope| {
        scope.spawn(|| read_then_offer(&theirs));
        place_then_read(&ours)
    })?;
    writeln!(out, "{:<40}  counted  delivered  given up  vanished", "")?;
    report(out, "ArrayQueue: read, offer, three retries", &theirs)?;
    if report(out, "permitq, with default settings", &ours)? != 1 {
        return Err("permitq did not deliver all but the rejected count".into());
    }
    explain(out, &ours)
}
