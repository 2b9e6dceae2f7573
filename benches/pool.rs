//! A pool of 8 exporters against one, behind an endpoint that takes 50 ms for each batch.
//!
//! One thread puts `u64` items as fast as the worker takes them. A run is timed from its first put to
//! the end of its flush. Each round runs both sizes, which take turns to go first.

use std::convert::Infallible;
use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use permitq::{Batch, BatchWorker, MpscQueue, WorkerBuilder};
use tokio::runtime::Runtime;

const LATENCY: Duration = Duration::from_millis(50);
const CAPACITY: usize = 2048;
const BATCH_SIZE: usize = 512;
const POOL_SIZE: usize = 8;

/// An unoptimised build's times mean nothing, so it only shows that the program works.
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 5 };
const BATCHES_EACH: usize = if cfg!(debug_assertions) { 1 } else { 20 };

fn builder() -> WorkerBuilder<u64, Infallible> {
    BatchWorker::builder(MpscQueue::new(CAPACITY)).batch_size(BATCH_SIZE)
}

fn on_threads(exporters: usize) -> BatchWorker<u64> {
    let export = |_: &mut Batch<u64>| {
        thread::sleep(LATENCY);
        Ok(())
    };
    builder()
        .spawn_pool(exporters, move || export)
        .expect("the settings are valid")
}

fn on_tokio(runtime: &Runtime, exporters: usize) -> BatchWorker<u64> {
    let export = async |_: &mut Batch<u64>| {
        tokio::time::sleep(LATENCY).await;
        Ok(())
    };
    let built = builder().build_async_pool(tokio::time::sleep, exporters, move || export);
    let (worker, task) = built.expect("the settings are valid");
    runtime.spawn(task);
    worker
}

fn items_per_second(start_worker: &dyn Fn(usize) -> BatchWorker<u64>, exporters: usize) -> f64 {
    let (worker, items) = (
        start_worker(exporters),
        exporters * BATCHES_EACH * BATCH_SIZE,
    );
    let (producer, start) = (worker.producer(), Instant::now());
    for item in 0..items as u64 {
        producer.put(|| item).expect("the queue is open");
    }
    worker
        .flush(Duration::MAX)
        .expect("the endpoint never fails");
    let elapsed = start.elapsed();
    assert_eq!(worker.report().exported, items as u64);
    items as f64 / elapsed.as_secs_f64()
}

/// Prints the median rate of each size, and the median of the rounds' ratios.
fn row(
    out: &mut impl Write,
    name: &str,
    start_worker: &dyn Fn(usize) -> BatchWorker<u64>,
) -> io::Result<()> {
    let rounds = Vec::from_iter((0..ROUNDS).map(|round| {
        let mut sizes = [1, POOL_SIZE];
        sizes.rotate_left(round % 2);
        let mut rates = sizes.map(|size| items_per_second(start_worker, size));
        rates.rotate_right(round % 2);
        [rates[0], rates[1], rates[1] / rates[0]]
    }));
    let [one, pool, ratio] = [0, 1, 2].map(|column| {
        let mut values = Vec::from_iter(rounds.iter().map(|round| round[column]));
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    });
    writeln!(out, "| {name} | {one:.0} | {pool:.0} | {ratio:.2} |")
}

fn main() -> io::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(1).enable_time().build()?;
    let out = &mut io::stdout();
    writeln!(
        out,
        "| Items a second | 1 exporter | {POOL_SIZE} exporters | Ratio |\n|---|--:|--:|--:|"
    )?;
    row(out, "`spawn_pool`", &on_threads)?;
    row(out, "`build_async_pool` on tokio", &|size| {
        on_tokio(&runtime, size)
    })
}
