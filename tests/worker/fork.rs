//! A worker's handle in a forked child.

use std::future::pending;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use permitq::{Options, Refused, StatsLevel, WorkerError, WorkerReport};

use crate::child::in_child;
use crate::rig::*;
use crate::sim::{Sim, Task};

#[test]
fn the_child_never_waits_for_the_parents_worker() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new().stats(StatsLevel::counts()));
        let (worker, gate) =
            Runner::Thread.gated(builder.batch_size(1).drop_timeout(Duration::MAX));
        push(&producer, 1..=2);
        gate.arrival();
        // This thread is often holding the worker's lock at the instant of the fork.
        let worker = Arc::new(worker);
        let (shared, watched) = (Arc::clone(&worker), producer.clone());
        let reader = thread::spawn(move || {
            while !watched.is_closed() {
                shared.report();
            }
        });
        for _ in 0..5 {
            let status = in_child(|| {
                let forked = WorkerError::Forked;
                assert_eq!(worker.flush(Duration::MAX), Err(forked));
                assert_eq!(worker.shutdown(Duration::MAX), Err(forked));
                let mut flush = Task::new(worker.flush_async(pending()));
                assert_eq!(flush.poll(), Some(Err(forked)));
                assert_eq!(worker.report(), WorkerReport::default());
                assert_eq!(worker.read_stats(), None);
            });
            assert!(status.success(), "the child ended with {status}");
        }
        producer.close();
        reader.join().unwrap();
        drop(gate);
        assert_eq!(tally(shutdown(&worker).unwrap()), [2, 0, 0, 0, 0]);
    }
}

#[test]
fn the_child_drops_the_old_worker_and_starts_afresh() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, batches) = Runner::Thread.recording(builder.drop_timeout(Duration::MAX));
    push(&producer, [1]);
    let mut worker = Some(worker);
    let status = in_child(|| {
        drop(worker.take());

        // A future, since `std` may hold a lock of its own while another test's thread is starting.
        let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
        let (fresh, mut sim) = Sim::new(builder);
        push(&producer, [3]);
        let mut flush = Task::waiting(fresh.flush_async(pending()));
        assert_eq!(sim.run(), [[3]]);
        assert_eq!(flush.poll(), Some(Ok(())));
    });
    assert!(status.success(), "the child ended with {status}");
    push(&producer, [4]);
    drop(worker);
    assert_eq!(so_far(&batches), [[1, 4]]);
}

#[test]
fn an_inherited_producer_is_refused_from_its_first_put() {
    for backing in Backing::ALL {
        for options in [Options::new, || weighed(100)] {
            let (builder, producer) = backing.builder(2, options());
            let (_worker, gate) = Runner::Thread.gated(builder.batch_size(1));
            push(&producer, [1]);
            gate.arrival();
            // The queue is empty, then half full, then full.
            for item in 2..=4 {
                let status = in_child(|| {
                    let closed = Err(Refused::Closed);
                    assert_eq!(producer.try_put(|| unreachable!()), closed);
                    assert_eq!(producer.put(|| unreachable!()), closed);
                    let mut put = Task::new(producer.put_async(|| unreachable!()));
                    assert_eq!(put.poll(), Some(closed));
                });
                assert!(status.success(), "the child ended with {status}");
                assert_eq!(producer.try_push(item).is_ok(), item < 4);
            }
        }
    }
}

#[test]
fn a_fork_closes_only_the_queues_of_running_workers() {
    let (builder, _) = Backing::Mpsc.builder(1, Options::new());
    drop(Runner::Thread.recording(builder));
    let (_unstarted, producer) = Backing::Mpsc.builder(1, Options::new());
    let status = in_child(|| push(&producer, [1]));
    assert!(status.success(), "the child ended with {status}");
}

#[test]
fn a_worker_started_in_the_child_is_waited_for() {
    let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
    let mut builder = Some(builder);
    let status = in_child(|| {
        let (_worker, mut sim) = Sim::new(builder.take().unwrap());
        push(&producer, [1]);
        let mut put = Task::waiting(producer.put_async(|| 2));
        assert_eq!(sim.run(), [[1]]);
        assert_eq!(put.poll(), Some(Ok(())));
    });
    assert!(status.success(), "the child ended with {status}");
}
