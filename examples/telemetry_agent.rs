//! One load through two queues, while the exporter stalls and then fails.
//!
//! Threads bump counters, a collector publishes each counter's delta, and an exporter sends them.
//! Reading a counter zeroes it, so a delta that is read and then refused is gone.

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{slice, thread};

use crossbeam_queue::ArrayQueue;
use permitq::{BatchWorker, MpscQueue};

const COUNTERS: usize = 10_000;
const CAPACITY: usize = 2048;
const THREADS: usize = 4;
const TICKS: usize = 600;
const BUMPS_PER_TICK: usize = 250;
const TICK: Duration = Duration::from_millis(2);
const PERIOD: Duration = Duration::from_millis(10);

/// Counts on their way to the backend.
struct Delta(u64);

struct Agent {
    counters: Vec<AtomicU64>,
    counted: AtomicU64,
    built: AtomicU64,
}

impl Agent {
    fn new() -> Self {
        Self {
            counters: Vec::from_iter((0..COUNTERS).map(|_| AtomicU64::new(0))),
            counted: AtomicU64::new(0),
            built: AtomicU64::new(0),
        }
    }

    fn run_load(&self) {
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    let mut counters = self.counters.iter().cycle();
                    for _ in 0..TICKS {
                        for counter in counters.by_ref().take(BUMPS_PER_TICK) {
                            counter.fetch_add(1, Relaxed);
                        }
                        self.counted.fetch_add(BUMPS_PER_TICK as u64, Relaxed);
                        thread::sleep(TICK);
                    }
                });
            }
        });
    }

    /// The destructive read.
    fn read(&self, counter: usize) -> Option<Delta> {
        let count = self.counters[counter].swap(0, Relaxed);
        (count > 0).then(|| {
            self.built.fetch_add(1, Relaxed);
            Delta(count)
        })
    }

    fn has_counts(&self) -> bool {
        self.counters
            .iter()
            .any(|counter| counter.load(Relaxed) > 0)
    }
}

/// Stalls from 200 to 500 ms after its start, and then fails until 800 ms.
struct Backend {
    started: Instant,
    counts: AtomicU64,
    deltas: AtomicU64,
}

impl Backend {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            counts: AtomicU64::new(0),
            deltas: AtomicU64::new(0),
        }
    }

    fn send(&self, deltas: &[Delta]) -> Result<(), &'static str> {
        match self.started.elapsed().as_millis() {
            now @ 200..500 => {
                thread::sleep(Duration::from_millis(500 - now as u64));
                Err("timed out")
            }
            500..800 => {
                thread::sleep(TICK);
                Err("503")
            }
            _ => {
                self.counts
                    .fetch_add(deltas.iter().map(|delta| delta.0).sum(), Relaxed);
                self.deltas.fetch_add(deltas.len() as u64, Relaxed);
                Ok(())
            }
        }
    }
}

type Pipeline = fn(Arc<Agent>, Arc<Backend>) -> Result<(), Box<dyn Error>>;

fn read_then_offer(agent: Arc<Agent>, backend: Arc<Backend>) -> Result<(), Box<dyn Error>> {
    let queue = ArrayQueue::new(CAPACITY);
    thread::scope(|scope| {
        let load = scope.spawn(|| agent.run_load());
        let (agent, queue) = (&agent, &queue);
        let collector = scope.spawn(move || {
            while !load.is_finished() || agent.has_counts() {
                // The counter is already zero when the queue says no. Stopping there loses least.
                let mut deltas = (0..COUNTERS).filter_map(|counter| agent.read(counter));
                let _refused = deltas.try_for_each(|delta| queue.push(delta));
                thread::sleep(PERIOD);
            }
        });
        while !collector.is_finished() || !queue.is_empty() {
            match queue.pop() {
                // This exporter never gives up either, so every loss is a refused delta.
                Some(delta) => while backend.send(slice::from_ref(&delta)).is_err() {},
                None => thread::sleep(TICK),
            }
        }
    });
    Ok(())
}

fn place_then_read(agent: Arc<Agent>, backend: Arc<Backend>) -> Result<(), Box<dyn Error>> {
    let collected = Arc::clone(&agent);
    let worker = BatchWorker::builder(MpscQueue::new(CAPACITY))
        // A counter is read only when there is room for its delta. The rest keep their counts.
        .collect_every(
            PERIOD,
            || 0..COUNTERS,
            move |counter| collected.read(counter),
        )
        .spawn(move |deltas| backend.send(deltas))?;
    agent.run_load();
    // This reads every counter once more.
    worker.shutdown(Duration::from_secs(60))?;
    Ok(())
}

/// Runs the load through `pipeline` and prints its row. Returns whether every count arrived.
fn report(out: &mut impl Write, name: &str, pipeline: Pipeline) -> Result<bool, Box<dyn Error>> {
    let (agent, backend) = (Arc::new(Agent::new()), Arc::new(Backend::new()));
    pipeline(Arc::clone(&agent), Arc::clone(&backend))?;
    let (counted, delivered) = (agent.counted.load(Relaxed), backend.counts.load(Relaxed));
    let lost = i128::from(counted) - i128::from(delivered);
    let wasted = agent.built.load(Relaxed) - backend.deltas.load(Relaxed);
    writeln!(
        out,
        "{name:<34}{counted:>9}{delivered:>11}{lost:>9}{wasted:>15}"
    )?;
    Ok(lost == 0)
}

fn main() -> Result<(), Box<dyn Error>> {
    run(&mut io::stdout()).or_else(|error| match error.downcast_ref().map(io::Error::kind) {
        Some(ErrorKind::BrokenPipe) => Ok(()), // A reader such as `head` has seen enough.
        _ => Err(error),
    })
}

fn run(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    writeln!(
        out,
        "{THREADS} threads bump {COUNTERS} counters. The queue holds {CAPACITY} deltas."
    )?;
    writeln!(
        out,
        "The exporter stalls for 300 ms, then fails for 300 ms.\n"
    )?;
    writeln!(
        out,
        "{:<34}{:>9}{:>11}{:>9}{:>15}",
        "", "counted", "delivered", "lost", "wasted builds"
    )?;
    report(out, "ArrayQueue: read, then offer", read_then_offer)?;
    if !report(out, "permitq: take a place, then read", place_then_read)? {
        return Err("permitq did not deliver exactly what was counted".into());
    }
    Ok(())
}
