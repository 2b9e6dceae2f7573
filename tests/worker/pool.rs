//! Several exports in flight.

use std::collections::HashSet;
use std::future::pending;
use std::rc::Rc;
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier};
use std::thread;

use permitq::{Batch, Options, WorkerError};

use crate::rig::*;
use crate::sim::{Sim, Task, ms};

#[test]
fn each_exporter_is_made_on_its_own_thread_and_all_run_at_once() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let (all_four, (sender, threads)) = (Arc::new(Barrier::new(4)), channel());
        let make = move || {
            let (all_four, sender) = (Arc::clone(&all_four), sender.clone());
            let made_on = Rc::new(thread::current().id());
            move |_: &mut Batch<u32>| {
                all_four.wait();
                sender
                    .send((*made_on, thread::current().id()))
                    .map_err(|_| 0)
            }
        };
        let worker = builder.batch_size(2).spawn_pool(4, make).unwrap();
        push(&producer, 1..=8);
        let threads: HashSet<_> = (0..4).map(|_| next(&threads)).collect();
        assert!(threads.len() == 4 && threads.iter().all(|(made, ran)| made == ran));
        assert_eq!(tally(shutdown(&worker).unwrap()), [8, 0, 0, 0, 0]);
    }
}

#[test]
fn an_idle_thread_takes_over_the_wait_from_one_that_is_stuck() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (all, (sender, batches)) = (Arc::new(Barrier::new(4)), channel());
    let stuck = Arc::clone(&all);
    let worker = Runner::Thread.pool(builder.max_delay(BRIEF), 3, move || {
        let (stuck, sender) = (Arc::clone(&stuck), sender.clone());
        move |batch: &mut Batch<u32>| {
            let _ = sender.send(batch.clone());
            stuck.wait();
            Ok(())
        }
    });
    // A thread that was still starting would take over by chance.
    flush(&worker).unwrap();
    thread::sleep(BRIEF * 10);
    for item in 1..=3 {
        push(&producer, [item]);
        assert_eq!(next(&batches), [item]);
    }
    all.wait();
}

#[test]
fn memory_is_the_queue_plus_a_batch_for_each_exporter() {
    let (builder, producer) = Backing::Mpsc.builder(4, Options::new());
    let (worker, mut sim) = Sim::pool(builder.batch_size(2), 3);
    while producer.try_push(100).is_ok() {
        sim.run();
    }
    assert_eq!(tally(worker.report()), [0, 0, 6, 4, 0]);
}

#[test]
fn a_light_load_fills_one_batch_at_a_time() {
    let (builder, producer) = Backing::Mpsc.builder(64, Options::new());
    let (_worker, mut sim) = Sim::pool(builder.batch_size(4).max_delay(ms(100)), 8);
    let mut batches = Vec::new();
    for _ in 0..10 {
        push(&producer, [0]);
        batches.extend([sim.run(), sim.after(ms(10))].concat());
    }
    batches.extend(sim.after(ms(100)));
    assert_eq!(Vec::from_iter(batches.iter().map(Vec::len)), [4, 4, 2]);
}

#[test]
fn a_flush_waits_for_its_oldest_batch_and_for_no_later_one() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let (worker, mut sim) = Sim::pool(builder.batch_size(1), 5);
        push(&producer, [30, 10, 20]);
        let mut flush = Task::waiting(worker.flush_async(pending()));
        // One of the later batches fails early, and the other outlasts the flush.
        push(&producer, [5, 1000]);
        assert_eq!(sim.run(), [[30], [10], [20], [5], [1000]]);
        sim.after(ms(29));
        assert_eq!(
            (flush.poll(), tally(worker.report())),
            (None, [2, 1, 2, 0, 0])
        );
        sim.after(ms(1));
        assert_eq!(flush.poll(), Some(Ok(())));

        let mut flush = Task::waiting(worker.flush_async(pending()));
        sim.after(ms(970));
        assert_eq!(losses(flush.poll().unwrap()), (1, 1));
    }
}

#[test]
fn a_stopped_pool_hands_over_every_batch_in_order() {
    for dropped in [false, true] {
        let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
        let (builder, failures) = with_failures(builder.batch_size(1));
        let (worker, mut sim) = Sim::pool(builder, 2);
        push(&producer, [2, 4, 6]);
        sim.run();
        if !dropped {
            assert_eq!(sim.stop(&worker), [0, 0, 2, 1, 0]);
            assert!(sim.has_ended());
        }
        drop(sim);
        assert_eq!(
            so_far(&failures),
            [2, 4, 6].map(|item| (vec![item], Why::Stopped))
        );
    }
}

#[test]
fn an_exporter_that_cannot_be_made_stops_the_worker() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let mut made = 0;
        let worker = runner.pool(builder, 2, move || {
            made += 1;
            if made == 2 {
                explode("no connection");
            }
            |_: &mut Batch<u32>| Ok(())
        });
        assert_eq!(shutdown(&worker), Err(WorkerError::Stopped));
        assert!(producer.is_closed() && worker.report().panics == 1);
    });
}
