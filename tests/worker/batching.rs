//! When a batch leaves, and what is in it.

use std::time::Duration;

use permitq::{LinkedQueue, Options, Refused};

use crate::rig::*;
use crate::sim::{NOTHING, Sim, ms};

#[test]
fn a_full_batch_leaves_by_itself() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let (worker, batches) = runner.recording(builder.batch_size(3));
        push(&producer, 1..=7);
        assert_eq!([next(&batches), next(&batches)], [[1, 2, 3], [4, 5, 6]]);
        assert_eq!(tally(shutdown(&worker).unwrap()), [7, 0, 0, 0, 0]);
        assert_eq!(so_far(&batches), [[7]]);
    });
}

#[test]
fn a_lone_item_leaves_after_the_delay() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let (_worker, batches) = runner.recording(builder.max_delay(BRIEF));
        for item in 1..=2 {
            push(&producer, [item]);
            assert_eq!(next(&batches), [item]);
        }
    });
}

#[test]
fn a_threads_timer_does_not_fire_early() {
    for delay in [PATIENCE * 10, Duration::MAX - ms(1)] {
        let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
        let (_worker, batches) = Runner::Thread.recording(builder.max_delay(delay));
        push(&producer, [1]);
        assert!(batches.recv_timeout(ms(30)).is_err());
    }
}

#[test]
fn only_the_first_put_and_the_one_that_fills_the_batch_wake_the_worker() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let (_worker, mut sim) = Sim::new(builder.batch_size(4));
        sim.run();
        let woke = Vec::from_iter((1..=8).filter(|&item| {
            push(&producer, [item]);
            let woken = sim.is_woken();
            sim.run();
            woken
        }));
        assert_eq!(woke, [1, 4, 8]);
    }
}

#[test]
fn no_put_wakes_a_worker_that_is_exporting() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let builder = builder.batch_size(4).max_delay(ms(100));
        let (_worker, mut sim) = Sim::with(builder, ms(50), |_| Ok(()));
        push(&producer, [1]);
        assert_eq!(sim.run(), NOTHING);
        assert_eq!(sim.after(ms(100)), [[1]]);
        push(&producer, 2..=5);
        assert!(!sim.is_woken());
        assert_eq!(sim.after(ms(50)), [[2, 3, 4, 5]]);
    }
}

#[test]
fn a_full_or_closed_queue_does_not_wait_for_a_full_batch() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(3, Options::new());
        let (_worker, mut sim) = Sim::new(builder);
        push(&producer, 1..=2);
        assert_eq!(sim.run(), NOTHING);
        push(&producer, [3]);
        assert_eq!(sim.run(), [[1, 2, 3]]);
        push(&producer, [4]);
        assert_eq!(sim.run(), NOTHING);
        producer.close();
        assert_eq!(sim.run(), [[4]]);
        assert!(sim.has_ended());
    }
}

#[test]
fn the_delay_runs_from_the_first_item_and_an_idle_worker_has_no_timer() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let (_worker, mut sim) = Sim::new(builder.max_delay(ms(100)));
        for _ in 0..2 {
            assert_eq!(sim.after(ms(1000)), NOTHING);
            assert_eq!(sim.sleeps(), []);
            push(&producer, [1]);
            assert_eq!(sim.run(), NOTHING);
            assert_eq!(sim.after(ms(99)), NOTHING);
            push(&producer, [2]);
            assert_eq!(sim.after(ms(1)), [[1, 2]]);
            assert_eq!(sim.sleeps(), [ms(100); 2]);
        }
    }
}

#[test]
fn a_slow_export_does_not_add_a_second_delay() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let builder = builder.batch_size(2).max_delay(ms(100));
    let (_worker, mut sim) = Sim::with(builder, ms(60), |_| Ok(()));
    push(&producer, 1..=2);
    assert_eq!(sim.run(), [[1, 2]]);
    push(&producer, [3]);
    assert_eq!(sim.after(ms(99)), NOTHING);
    assert_eq!(sim.after(ms(1)), [[3]]);
}

#[test]
fn what_a_batch_leaves_behind_is_timed_from_its_own_arrival() {
    for options in [Options::new(), weighed(100)] {
        let (builder, producer) = Backing::Mpsc.builder(8, options);
        let (_worker, mut sim) = Sim::new(builder.batch_size(2).max_delay(ms(100)));
        push(&producer, [1]);
        sim.run();
        sim.after(ms(70));
        push(&producer, 2..=3);
        assert_eq!(sim.run(), [[1, 2]]);
        assert_eq!(sim.after(ms(99)), NOTHING);
        assert_eq!(sim.after(ms(1)), [[3]]);
    }
}

#[test]
fn a_steady_load_just_above_the_batch_size_makes_only_full_batches() {
    // With the second latency the worker is never waiting when a batch fills.
    for latency in [0, 150].map(ms) {
        let (builder, producer) = Backing::Mpsc.builder(2048, Options::new());
        let builder = builder.batch_size(100).max_delay(ms(1000));
        let (_worker, mut sim) = Sim::with(builder, latency, |_| Ok(()));
        let mut sizes = Vec::new();
        for _ in 0..120 {
            push(&producer, 0..101);
            sizes.extend(
                [sim.run(), sim.after(ms(150))]
                    .concat()
                    .iter()
                    .map(Vec::len),
            );
        }
        assert!(
            sizes.len() >= 120 && sizes.iter().all(|&size| size == 100),
            "{sizes:?}"
        );
    }
}

#[test]
fn an_item_that_comes_well_after_a_full_batch_gets_a_whole_delay() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (_worker, mut sim) = Sim::new(builder.batch_size(2).max_delay(ms(1000)));
    let mut batches = Vec::new();
    for item in 1..=6 {
        push(&producer, [item]);
        for _ in 0..11 {
            batches.extend(sim.after(ms(50)));
        }
    }
    assert_eq!(batches, [[1, 2], [3, 4], [5, 6]]);
}

#[test]
fn what_arrived_during_an_export_keeps_its_deadline_behind_a_full_batch() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let builder = builder.batch_size(2).max_delay(ms(100));
    let (_worker, mut sim) = Sim::with(builder, ms(40), |_| Ok(()));
    push(&producer, 1..=2);
    assert_eq!(sim.run(), [[1, 2]]);
    push(&producer, 3..=5);
    assert_eq!(sim.after(ms(40)), [[3, 4]]);
    assert_eq!(sim.after(ms(59)), NOTHING);
    assert_eq!(sim.after(ms(1)), [[5]]);
}

#[test]
fn zero_and_endless_delays_never_reach_the_timer() {
    for (delay, expected) in [(Duration::ZERO, 1), (Duration::MAX, 0)] {
        let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
        let (_worker, mut sim) = Sim::new(builder.max_delay(delay));
        push(&producer, [1]);
        assert_eq!(sim.run().len(), expected);
        assert_eq!(sim.sleeps(), []);
    }
}

#[test]
fn the_future_yields_between_batches() {
    let (builder, producer) = over(LinkedQueue::unbounded());
    let (_worker, mut sim) = Sim::new(builder.batch_size(1));
    push(&producer, 1..=3);
    assert_eq!([sim.step(), sim.step()], [[[1]], [[2]]]);
}

#[test]
fn a_batch_gives_its_places_and_bytes_back_before_it_is_exported() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(2, weighed(100));
        // Before the worker starts, since the queue is full once the second push has its place.
        push(&producer, [10, 20]);
        let (_worker, gate) = runner.gated(builder);
        assert_eq!(gate.arrival(), [10, 20]);
        assert_eq!((producer.in_use(), producer.bytes_in_use()), (0, 0));
    });
}

#[test]
fn batches_are_cut_by_bytes_and_by_count() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(16, weighed(usize::MAX));
        push(&producer, [4, 6, 5, 6, 99, 11, 0, 0, 0, 0, 3, 7, 0]);
        let (worker, batches) = runner.recording(builder.batch_size(3).batch_bytes(10));
        assert_eq!(tally(shutdown(&worker).unwrap()), [13, 0, 0, 0, 0]);
        let expected: [&[u32]; 8] = [
            &[4, 6],
            &[5],
            &[6],
            &[99],
            &[11],
            &[0, 0, 0],
            &[0, 3, 7],
            &[0],
        ];
        assert_eq!(so_far(&batches), expected);
    });
}

#[test]
fn bytes_wake_the_worker() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, weighed(100));
        let (_worker, mut sim) = Sim::new(builder.batch_bytes(10));
        push(&producer, [4]);
        sim.run();
        push(&producer, [5]);
        assert!(!sim.is_woken());
        push(&producer, [1]);
        assert_eq!(sim.run(), [[4, 5, 1]]);
    }
}

#[test]
fn a_refusal_for_want_of_bytes_sends_the_batch() {
    let (builder, producer) = Backing::Mpsc.builder(8, weighed(10));
    let (_worker, mut sim) = Sim::new(builder);
    push(&producer, [6]);
    assert_eq!(sim.run(), NOTHING);
    assert_eq!(producer.try_push(6).unwrap_err().reason(), Refused::Full);
    assert_eq!(sim.run(), [[6]]);
}

/// A worker for batches of three items or ten bytes, holding a 6 that did not fit the last batch.
fn carrying(backing: Backing) -> (Worker, Sim) {
    let (builder, producer) = backing.builder(8, weighed(100));
    let (worker, mut sim) = Sim::new(builder.batch_size(3).batch_bytes(10).max_delay(ms(100)));
    push(&producer, [5, 6]);
    assert_eq!(sim.run(), [[5]]);
    assert_eq!(tally(worker.report()), [1, 0, 1, 0, 0]);
    (worker, sim)
}

#[test]
fn an_item_that_did_not_fit_counts_towards_the_next_batch() {
    for backing in Backing::ALL {
        let (worker, mut sim) = carrying(backing);
        push(&worker.producer(), [4]);
        assert_eq!(sim.run(), [[6, 4]]);

        let (worker, mut sim) = carrying(backing);
        push(&worker.producer(), [3]);
        assert_eq!(sim.run(), NOTHING);
        push(&worker.producer(), [0]);
        assert_eq!(sim.run(), [[6, 3, 0]]);
    }
}

#[test]
fn an_item_that_did_not_fit_is_not_forgotten() {
    for backing in Backing::ALL {
        let (_worker, mut sim) = carrying(backing);
        assert_eq!(sim.after(ms(100)), [[6]]);

        let (worker, mut sim) = carrying(backing);
        assert_eq!(timed_out(worker.flush(Duration::ZERO)), [1, 0, 1, 0, 0]);
        assert_eq!(sim.run(), [[6]]);

        let (worker, mut sim) = carrying(backing);
        let _open = worker.producer().try_reserve_owned().unwrap();
        worker.producer().close();
        assert_eq!(sim.run(), [[6]]);

        let (worker, sim) = carrying(backing);
        drop(sim);
        assert_eq!(tally(worker.report()), [1, 1, 0, 0, 0]);
    }
}

#[test]
fn an_oversized_item_behind_others_does_not_wait() {
    let (builder, producer) = Backing::Mpsc.builder(8, weighed(100));
    let (_worker, mut sim) = Sim::new(builder.batch_bytes(10));
    push(&producer, [1, 10]);
    assert_eq!(sim.run(), [[1], [10]]);
}
