//! What a telemetry agent pays: records emitted at a steady pace, and exported in batches by a thread
//! that is otherwise asleep.

use std::hint::spin_loop;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

use crate::item::{Item, Record, Tally};
use crate::job::{Job, Shape, percentile};
use crate::threads::on_core;

/// The records in an export.
pub const BATCH: usize = 512;
/// The longest that a record waits for its batch.
pub const MAX_DELAY: Duration = Duration::from_secs(1);
/// The pace of the untimed first lap, which touches the queue's memory.
const WARM_UP_PAUSE: Duration = Duration::from_micros(2);

/// A queue, and a thread that passes its records to an [`Exporter`].
pub trait Pipeline: Send {
    fn start(shape: Shape, exporter: Exporter) -> Self;
    /// Does not wait.
    fn emit(&self, build: impl FnOnce() -> Record) -> bool;
    /// Returns once every record has been exported.
    fn finish(self);
}

/// Reads each record, and measures the processor time of the thread that calls it.
pub struct Exporter {
    tally: Tally,
    warm_up: u64,
    total: u64,
    /// The count and the thread's clock at the first export after the warm-up.
    start: Option<(u64, Duration)>,
    /// Gets the tally and the processor time for a record, after the last record.
    report: mpsc::Sender<(Tally, f64)>,
}

impl Exporter {
    /// How many records are still to come.
    pub fn awaited(&self) -> usize {
        self.total.saturating_sub(self.tally.count) as usize
    }

    pub fn export(&mut self, batch: &[Record]) {
        batch.iter().for_each(|record| self.tally.add(record));
        let count = self.tally.count;
        if count >= self.total {
            let (since, clock) = self.start.expect("a run is longer than one export");
            let nanos = (thread_time() - clock).as_nanos() as f64 / (count - since) as f64;
            self.report.send((self.tally, nanos)).unwrap();
        } else if count >= self.warm_up && self.start.is_none() {
            self.start = Some((count, thread_time()));
        }
    }
}

fn thread_time() -> Duration {
    ThreadTime::now().as_duration()
}

/// One record after each of the shape's pauses.
pub struct Paced;

impl<P: Pipeline> Job<P> for Paced {
    const FIGURES: &[&str] = &[
        "emitting, mean",
        "emitting, 99th percentile",
        "consumer's processor time",
        "both threads in all",
    ];

    fn run(shape: Shape, items: u64) -> Vec<f64> {
        let warm_up = shape.capacity as u64;
        // More than a queueful, so that no consumer can take the whole run in one export.
        let total = warm_up + items.max(2 * warm_up).next_multiple_of(BATCH as u64);
        let (report, reports) = mpsc::channel();
        let exporter = Exporter {
            tally: Tally::default(),
            warm_up,
            total,
            start: None,
            report,
        };
        let pipeline = on_core(1, move || P::start(shape, exporter));
        let mut emits = on_core(0, move || {
            let mut nanos = vec![u64::MAX; total as usize];
            let (first_lap, rest) = nanos.split_at_mut(warm_up as usize);
            emit_each(&pipeline, 0, WARM_UP_PAUSE, first_lap);
            emit_each(&pipeline, warm_up, shape.pause.unwrap(), rest);
            pipeline.finish();
            nanos.split_off(warm_up as usize)
        });

        let (tally, consumer) = reports.try_recv().expect("every record arrives");
        Tally::check(&[tally], 1, total);
        let mean = emits.iter().sum::<u64>() as f64 / emits.len() as f64;
        vec![mean, percentile(&mut emits, 99), consumer, mean + consumer]
    }
}

/// Emits a record for each of `nanos`, and writes there how long that took.
#[inline(never)]
fn emit_each(pipeline: &impl Pipeline, first: u64, period: Duration, nanos: &mut [u64]) {
    for (number, nanos) in (first..).zip(nanos) {
        let start = Instant::now();
        // An agent would drop the record. Charging for the wait keeps that from looking cheap.
        while !pipeline.emit(|| Record::build(number)) {
            thread::yield_now();
        }
        *nanos = start.elapsed().as_nanos() as u64;
        while start.elapsed() < period {
            spin_loop();
        }
    }
}

/// The median time between two readings of the clock, which every emitting figure includes.
pub fn clock_nanos() -> f64 {
    let reading = |_| Instant::now().elapsed().as_nanos() as u64;
    percentile(&mut Vec::from_iter((0..10_000).map(reading)), 50)
}
