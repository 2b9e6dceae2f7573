//! Criterion benchmarks of each admission form. Refusals are timed in `compare`.

#![allow(missing_docs)] // `criterion_group!` makes a public function.

mod support;

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use permitq::{LinkedQueue, MpmcQueue, MpscQueue, WorkQueue};
use support::allocations;

const CAPACITY: usize = 1024;
const BATCH: u64 = 32;

/// Each form admits `items`, and the queue is then drained.
fn forms_on(criterion: &mut Criterion, backing: &str, mut queue: impl WorkQueue<u64>) {
    let mut group = criterion.benchmark_group(backing);
    let producer = queue.producer();
    macro_rules! form {
        ($name:literal, $items:expr, $admit:expr) => {
            let mut round_trip = || {
                $admit;
                let taken = queue.process_batch($items as usize, |item| _ = black_box(item));
                assert_eq!(taken as u64, $items);
            };
            println!(
                "{backing}/{}: {} allocations",
                $name,
                allocations::per_call(&mut round_trip)
            );
            group.throughput(Throughput::Elements($items));
            group.bench_function($name, |bencher| bencher.iter(&mut round_trip));
        };
    }
    form!("try_put", 1, producer.try_put(|| 1).unwrap());
    form!("try_put_if", 1, producer.try_put_if(|| Some(1)).unwrap());
    form!("try_put_sized", 1, producer.try_put_sized(8, || 1).unwrap());
    form!("try_push", 1, producer.try_push(1).unwrap());
    form!("put", 1, producer.put(|| 1).unwrap());
    form!("try_reserve", 1, producer.try_reserve().unwrap().fill(1));
    form!(
        "try_reserve_owned",
        1,
        producer.try_reserve_owned().unwrap().fill(1)
    );
    form!(
        "try_reserve_many",
        BATCH,
        producer
            .try_reserve_many(BATCH as usize)
            .unwrap()
            .for_each(|place| place.fill(1))
    );
    form!(
        "try_put_batch",
        BATCH,
        _ = producer.try_put_batch(0..BATCH, |value| Some(value + 1))
    );
    form!(
        "try_push_batch",
        BATCH,
        _ = producer.try_push_batch(0..BATCH)
    );
}

fn forms(criterion: &mut Criterion) {
    forms_on(criterion, "mpsc", MpscQueue::new(CAPACITY));
    forms_on(criterion, "mpmc", MpmcQueue::new(CAPACITY));
    forms_on(criterion, "linked", LinkedQueue::new(CAPACITY));
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20);
    targets = forms
}
criterion_main!(benches);
