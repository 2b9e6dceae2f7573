//! Tasks that share one thread with a worker also share its queue.

use std::future::pending;
use std::sync::mpsc::channel;

use futures::executor::LocalPool;
use futures::future::BoxFuture;
use futures::task::SpawnExt;
use permitq::Batch;
use permitq::BatchWorker;
use tokio::runtime::Builder;

use crate::harness::{Item, Queue};

tests! {
    every_backing:
        on_a_current_thread_runtime,
        on_a_runtime_with_one_worker_thread,
        on_a_plain_executor;
}

const TASKS: usize = 8;

/// Capacities, each with a batch size.
const SIZES: [(usize, usize); 6] = [(1, 512), (4, 4), (16, 4), (64, 4), (200, 50), (1024, 512)];

type Job = BoxFuture<'static, ()>;

/// `run` spawns the jobs, and returns when all have ended.
fn assert_fair<Q: Queue>(run: impl Fn(Vec<Job>)) {
    let mut unfair = Vec::new();
    for (capacity, batch_size) in SIZES {
        let queue = Q::empty(capacity);
        let (producer, (exported, ids)) = (queue.producer(), channel());
        let (closer, total) = (queue.producer(), 4000 + 40 * capacity);
        let mut seen = 0;
        let export = async move |batch: &mut Batch<Item>| {
            seen += batch.len();
            if seen >= total {
                closer.close();
            }
            exported.send(batch.clone())
        };
        let (_worker, task) = BatchWorker::builder(queue)
            .batch_size(batch_size)
            .build_async(|_| pending::<()>(), export)
            .unwrap();
        let mut jobs: Vec<Job> = vec![Box::pin(task)];
        for id in 0..TASKS {
            let producer = producer.clone();
            jobs.push(Box::pin(async move {
                while producer.put_async(|| id).await.is_ok() {}
            }));
        }
        run(jobs);

        let mut shares = [0; TASKS];
        ids.try_iter().flatten().for_each(|id| shares[id] += 1);
        let (least, most) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
        assert!(shares.iter().sum::<usize>() >= total);
        if *most > 2 * least {
            unfair.push(format!(
                "capacity {capacity}, batches of {batch_size}: {shares:?}"
            ));
        }
    }
    assert!(unfair.is_empty(), "{unfair:#?}");
}

fn run_on_tokio(builder: &mut Builder, jobs: Vec<Job>) {
    // Spawning from a task keeps the first job from running before the last exists.
    let all = async {
        for job in Vec::from_iter(jobs.into_iter().map(tokio::spawn)) {
            job.await.unwrap();
        }
    };
    let runtime = builder.build().unwrap();
    runtime.block_on(runtime.spawn(all)).unwrap();
}

fn on_a_current_thread_runtime<Q: Queue>() {
    assert_fair::<Q>(|jobs| run_on_tokio(&mut Builder::new_current_thread(), jobs));
}

fn on_a_runtime_with_one_worker_thread<Q: Queue>() {
    assert_fair::<Q>(|jobs| run_on_tokio(Builder::new_multi_thread().worker_threads(1), jobs));
}

fn on_a_plain_executor<Q: Queue>() {
    assert_fair::<Q>(|jobs| {
        let mut pool = LocalPool::new();
        for job in jobs {
            pool.spawner().spawn(job).unwrap();
        }
        pool.run();
    });
}
