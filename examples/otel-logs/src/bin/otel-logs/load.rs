//! The three loads, and one timed run of each.

use std::thread;
use std::time::{Duration, Instant};

use crate::allocations;
use crate::contender::{CONFIG, Contender, Pipeline};

/// Two batches, so the export thread works during a burst, and half the queue, so none is dropped.
const BURST: u64 = 1024;
const BURSTS: u64 = 50;
pub const EMITS: u64 = BURST * BURSTS;

#[derive(Clone, Copy)]
pub enum Load {
    /// The exporter is stuck and the queue is full, so every record is refused.
    Full,
    /// Bursts that fit the queue, with an untimed flush after each.
    Draining,
    /// No pauses, so records are dropped whenever the export thread falls behind.
    FlatOut,
}

/// The cost to the emitting thread, per emit.
pub struct Run {
    pub nanos: f64,
    pub allocations: f64,
    /// Of the timed records, by the end of the shutdown.
    pub exported: u64,
}

impl Load {
    pub const ALL: [Self; 3] = [Self::Full, Self::Draining, Self::FlatOut];

    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Draining => "draining",
            Self::FlatOut => "flat out",
        }
    }

    pub fn run(self, contender: Contender) -> Run {
        let pipeline = contender.start();
        let (mut time, mut allocated) = (Duration::ZERO, 0);
        let mut timed = |count: u64| {
            let start = Instant::now();
            allocated += allocations::measure(|| pipeline.emit(count)).1.allocations;
            time += start.elapsed();
        };
        let mut untimed = 0;
        match self {
            Self::Full => {
                let _stuck = pipeline.sink.gate.write();
                untimed = fill(&pipeline);
                timed(EMITS);
            }
            Self::Draining => (0..BURSTS).for_each(|_| {
                timed(BURST);
                pipeline.flush();
            }),
            Self::FlatOut => timed(EMITS),
        }
        Run {
            nanos: time.as_nanos() as f64 / EMITS as f64,
            allocations: allocated as f64 / EMITS as f64,
            exported: pipeline.finish().saturating_sub(untimed),
        }
    }
}

/// Gives the stuck exporter one batch, then fills the queue. Returns how many records that took.
fn fill(pipeline: &Pipeline) -> u64 {
    let (batch, queue) = (CONFIG.max_export_batch_size, CONFIG.max_queue_size);
    pipeline.emit(batch as u64);
    // Too short a pause would show in the table, as records exported from a full queue.
    thread::sleep(Duration::from_millis(20));
    pipeline.emit(queue as u64);
    (batch + queue) as u64
}
