//! What an agent pays for a record: `cargo bench -p compare --bench paced`.

use std::convert::Infallible;
use std::time::Duration;

use compare::item::Record;
use compare::job::{Shape, SingleConsumer, Subject};
use compare::jobs::paced::{BATCH, Exporter, MAX_DELAY, Paced, Pipeline, clock_nanos};
use compare::settings::Settings;
use compare::table::{Report, row};
use permitq::{BatchWorker, MpscQueue, Producer};

struct Worker {
    producer: Producer<Record>,
    worker: BatchWorker<Record>,
}

impl Subject for Worker {
    type Class = SingleConsumer;
}

impl Pipeline for Worker {
    fn start(shape: Shape, mut exporter: Exporter) -> Self {
        let worker = BatchWorker::builder(MpscQueue::new(shape.capacity))
            .batch_size(BATCH)
            .max_delay(MAX_DELAY)
            .spawn(move |batch| {
                exporter.export(batch);
                Ok::<_, Infallible>(())
            })
            .unwrap();
        let producer = worker.producer();
        Self { producer, worker }
    }

    #[inline(always)]
    fn emit(&self, build: impl FnOnce() -> Record) -> bool {
        self.producer.try_put(build).is_ok()
    }

    fn finish(self) {
        self.worker.shutdown(Duration::MAX).unwrap();
    }
}

fn main() {
    let mut report = Report::new(Settings::from_args());
    let every = |micros| Shape::threads(1, 1).capacity(2048).pause_micros(micros);
    let rows = vec![
        row::<Worker, Paced>("Every 2 µs", every(2)).run_millis(60),
        row::<Worker, Paced>("Every 50 µs", every(50)).run_millis(220),
    ];
    report.compare("A paced record", rows);
    report.finish();
    println!(
        "Emitting includes {} ns of reading the clock.",
        clock_nanos()
    );
}
