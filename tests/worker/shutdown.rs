//! Shutting down, on request and on drop.

use std::future::{Pending, pending};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, Sender, TryRecvError, channel};
use std::thread;
use std::time::Duration;

use permitq::{Options, Producer, Refused, WorkerError};

use crate::rig::*;
use crate::sim::{NOTHING, Sim, Task, ms};

#[test]
fn it_closes_drains_and_drops_the_exporter() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let (worker, batches) = runner.recording(builder);
        push(&producer, 1..=3);
        assert_eq!(tally(shutdown(&worker).unwrap()), [3, 0, 0, 0, 0]);
        assert_eq!(batches.try_recv(), Ok(vec![1, 2, 3]));
        assert_eq!(batches.try_recv(), Err(TryRecvError::Disconnected));
        assert_eq!(producer.try_put(|| 4), Err(Refused::Closed));

        assert_eq!(worker.shutdown(Duration::MAX), Ok(worker.report()));
        assert_eq!(worker.flush(Duration::ZERO), Ok(()));
    });
}

#[test]
fn it_honours_open_reservations() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let (worker, mut sim) = Sim::new(builder);
        let [filled, dropped] = [(); 2].map(|()| producer.try_reserve().unwrap());
        push(&producer, [1]);
        let mut shutdown = Task::waiting(worker.shutdown_async(pending()));
        assert_eq!(sim.run(), [[1]]);
        filled.fill(2);
        assert_eq!(sim.run(), [[2]]);
        assert!(!shutdown.is_woken());
        drop(dropped);
        assert_eq!(sim.run(), NOTHING);
        assert_eq!(tally(shutdown.poll().unwrap().unwrap()), [2, 0, 0, 0, 0]);
    }
}

#[test]
fn it_says_when_the_last_batches_were_given_up() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let worker = runner.start(builder, |_| Err(503));
        push(&producer, 1..=3);
        assert_eq!(abandoned(shutdown(&worker)), 3);
        assert_eq!(tally(shutdown(&worker).unwrap()), [0, 3, 0, 0, 0]);
    });
}

#[test]
fn with_the_exporter_stuck_it_reports_exactly_what_was_left() {
    // An exporter that blocks an executor holds up the hand-over too, until the caller gives up on that.
    let runners = [Runner::Thread, Runner::Thread, Runner::Tokio];
    Backing::ALL
        .into_iter()
        .zip(runners)
        .for_each(|(backing, runner)| {
            let (builder, producer) = backing.builder(16, Options::new());
            let (builder, failures) = with_failures(builder.batch_size(2));
            let (worker, gate) = runner.gated(builder);
            push(&producer, 1..=9);
            let _open = producer.try_reserve().unwrap();
            gate.release(Ok(()));
            gate.release(Err(400));
            assert_eq!([(); 3].map(|()| gate.arrival()), [[1, 2], [3, 4], [5, 6]]);

            assert_eq!(timed_out(worker.shutdown(BRIEF)), [2, 2, 2, 3, 1]);
            assert_eq!(flush(&worker), Err(WorkerError::Stopped));
            gate.release(Ok(()));
            assert_eq!(shutdown(&worker), Err(WorkerError::Stopped));
            let expected = [
                (vec![3, 4], Why::Error(400)),
                (vec![7, 8], Why::Stopped),
                (vec![9], Why::Stopped),
            ];
            assert_eq!(so_far(&failures), expected);
            assert_eq!(tally(worker.report()), [4, 5, 0, 0, 1]);
        });
}

#[test]
fn a_time_out_cancels_a_pending_export_or_a_pause_and_ends_flushes() {
    for latency in [ms(1000), Duration::ZERO] {
        let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
        let builder = builder.batch_size(1).retries(9).backoff(ms(900), ms(900));
        let (builder, failures) = with_failures(builder);
        let (worker, mut sim) = Sim::with(builder, latency, |_| Err(503));
        push(&producer, 1..=2);
        let mut flush = Task::waiting(worker.flush_async(pending()));
        let mut shutdown = Task::waiting(worker.shutdown_async(sim.clock.sleep(ms(50))));
        assert_eq!(sim.run(), [[1]]);
        sim.after(ms(50));
        assert_eq!(shutdown.poll(), None, "it waits for the hand-over");
        assert_eq!(flush.poll(), Some(Err(WorkerError::Stopped)));
        assert_eq!(sim.run(), NOTHING);
        assert_eq!(timed_out(shutdown.poll().unwrap()), [0, 0, 1, 1, 0]);
        assert!(sim.has_ended());
        let expected = [(vec![1], Why::Stopped), (vec![2], Why::Stopped)];
        assert_eq!(so_far(&failures), expected);
    }
}

#[test]
fn a_cancelled_shutdown_leaves_the_worker_draining() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::new(builder);
    push(&producer, [1]);
    drop(Task::waiting(worker.shutdown_async(pending())));
    assert_eq!(sim.run(), [[1]]);
    assert_eq!(tally(shutdown(&worker).unwrap()), [1, 0, 0, 0, 0]);
}

#[test]
fn dropping_a_spawned_worker_waits_for_the_drain() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let (worker, batches) = Runner::Thread.recording(builder.drop_timeout(PATIENCE));
        push(&producer, 1..=2);
        promptly(|| drop(worker));
        assert_eq!(batches.try_recv(), Ok(vec![1, 2]));
        assert_eq!(batches.try_recv(), Err(TryRecvError::Disconnected));
    }
}

#[test]
fn a_drop_gives_up_on_a_stuck_exporter() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (builder, failures) = with_failures(builder.batch_size(1).drop_timeout(BRIEF));
    let (worker, gate) = Runner::Thread.gated(builder);
    push(&producer, 1..=2);
    gate.arrival();
    drop(worker);
    drop(gate);
    assert_eq!(next(&failures), (vec![2], Why::Stopped));
}

#[test]
fn a_drop_does_not_wait_again_after_a_time_out() {
    let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
    let (worker, gate) = Runner::Thread.gated(builder.drop_timeout(PATIENCE));
    push(&producer, [1]);
    gate.arrival();
    assert_eq!(timed_out(worker.shutdown(BRIEF)), [0, 0, 1, 0, 0]);
    promptly(|| drop(worker));
}

#[test]
fn a_worker_dropped_on_its_own_thread_drains_and_keeps_the_time_itself() {
    for (drop_timeout, reserve) in [(PATIENCE, false), (BRIEF, true)] {
        let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
        let ((hand_over, handed), (sender, batches)) = (channel::<Worker>(), channel());
        let builder = builder.batch_size(1).drop_timeout(drop_timeout);
        let worker = Runner::Thread.start(builder, move |batch| {
            drop(handed.recv());
            sender.send(batch.clone()).map_err(|_| 0)
        });
        push(&producer, [1]);
        let _open = reserve.then(|| producer.try_reserve().unwrap());
        if !reserve {
            push(&producer, [2]);
        }
        hand_over.send(worker).unwrap();
        drop(hand_over);
        assert_eq!(promptly(|| next(&batches)), [1]);
        if !reserve {
            assert_eq!(next(&batches), [2]);
        }
        let ended = batches.recv_timeout(PATIENCE);
        assert_eq!(ended, Err(RecvTimeoutError::Disconnected));
    }
}

#[test]
fn a_future_whose_handle_is_dropped_drains_until_the_drop_timeout() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (builder, failures) = with_failures(builder.batch_size(1).drop_timeout(ms(150)));
    let (worker, mut sim) = Sim::with(builder, ms(100), |_| Ok(()));
    push(&producer, 1..=3);
    assert_eq!(sim.run(), [[1]]);
    drop(worker);
    assert!(producer.is_closed());
    sim.run();
    assert_eq!(sim.after(ms(100)), [[2]]);
    sim.after(ms(49));
    assert!(!sim.has_ended());
    sim.after(ms(1));
    assert!(sim.has_ended());
    let expected = [(vec![2], Why::Stopped), (vec![3], Why::Stopped)];
    assert_eq!(so_far(&failures), expected);
}

#[test]
fn dropping_the_future_hands_every_item_to_the_callback() {
    for backing in Backing::ALL {
        for polled in [false, true] {
            let (builder, producer) = backing.builder(8, Options::new());
            let (builder, failures) = with_failures(builder.batch_size(2));
            let (worker, mut sim) = Sim::with(builder, ms(1), |_| Ok(()));
            push(&producer, 1..=3);
            let mut flush = Task::waiting(worker.flush_async(pending()));
            if polled {
                assert_eq!(sim.run(), [[1, 2]]);
            }
            drop(sim);
            let expected = [(vec![1, 2], Why::Stopped), (vec![3], Why::Stopped)];
            assert_eq!(so_far(&failures), expected);
            assert_eq!(flush.poll(), Some(Err(WorkerError::Stopped)));
            assert_eq!(shutdown(&worker), Err(WorkerError::Stopped));
            assert_eq!(tally(worker.report()), [0, 3, 0, 0, 0]);
            assert_eq!(worker.report().panics, 0);
            assert!(producer.is_closed());
        }
    }
}

#[test]
fn a_panicking_timer_stops_the_worker_and_says_so() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (builder, failures) = with_failures(builder.max_delay(ms(1)));
    let timer = |_| -> Pending<()> { explode("timer") };
    let (worker, task) = builder.build_async(timer, async |_| Ok(())).unwrap();
    push(&producer, [1]);
    assert!(catch_unwind(AssertUnwindSafe(|| Task::new(task).poll())).is_err());
    assert_eq!(so_far(&failures), [(vec![1], Why::Stopped)]);
    assert_eq!(shutdown(&worker), Err(WorkerError::Stopped));
    assert_eq!(worker.report().panics, 1);
}

#[test]
fn an_exporter_that_panics_as_it_is_dropped_is_no_clean_end() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            explode("destructor");
        }
    }
    let (bomb, (builder, _)) = (Bomb, Backing::Mpsc.builder(8, Options::new()));
    let worker = Runner::Thread.start(builder, move |_| {
        let _owned = &bomb;
        Ok(())
    });
    assert_eq!(shutdown(&worker), Err(WorkerError::Stopped));
    assert_eq!(worker.report().panics, 1);
}

#[test]
fn a_callback_that_panics_as_it_is_dropped_is_no_clean_end() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            explode("destructor");
        }
    }
    let (bomb, (builder, _)) = (Bomb, Backing::Mpsc.builder(8, Options::new()));
    let builder = builder.on_failure(move |_, _| {
        let _owned = &bomb;
    });
    let worker = Runner::Thread.start(builder, |_| Ok(()));
    assert_eq!(shutdown(&worker), Err(WorkerError::Stopped));
    assert_eq!(worker.report().panics, 1);
}

#[test]
fn a_shutdown_from_a_guard_is_clean_during_an_unrelated_panic() {
    struct Guard<F: FnMut()>(F);
    impl<F: FnMut()> Drop for Guard<F> {
        fn drop(&mut self) {
            self.0();
        }
    }
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (worker, mut sim) = Sim::new(builder);
    push(&producer, [1]);
    let mut result = None;
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        let _guard = Guard(|| {
            let mut shutdown = Task::new(worker.shutdown_async(pending()));
            shutdown.poll();
            sim.run();
            result = shutdown.poll();
        });
        explode("unrelated");
    }));
    assert!(unwound.is_err());
    let report = result.unwrap().unwrap();
    assert_eq!((report.exported, report.panics), (1, 0));
}

/// `on_failure` takes far longer than the drop's timeout, as a spool on a slow disk does.
fn slowly_spooling(builder: Builder) -> (Builder, std::sync::mpsc::Receiver<Vec<u32>>) {
    let (spool, spooled) = channel();
    let builder = builder
        .batch_size(2)
        .drop_timeout(BRIEF)
        .on_failure(move |batch, _| {
            thread::sleep(BRIEF * 3);
            let _ = spool.send(batch);
        });
    (builder, spooled)
}

#[test]
fn a_drop_in_an_outage_returns_after_everything_is_spooled() {
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(8, Options::new());
        let (builder, spooled) = slowly_spooling(builder);
        let (asked, paused) = channel();
        let builder = builder
            .retries(1)
            .retry_after(move |_| asked.send(()).ok().map(|()| PATIENCE * 2));
        let worker = Runner::Thread.start(builder, |_| Err(503));
        push(&producer, 1..=7);
        next(&paused);
        promptly(|| drop(worker));
        assert_eq!(so_far(&spooled).concat(), [1, 2, 3, 4, 5, 6, 7]);
    }
}

#[test]
fn a_drop_spools_all_but_the_stuck_export() {
    for shut_down_first in [false, true] {
        let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
        let (builder, spooled) = slowly_spooling(builder);
        let (worker, gate) = Runner::Thread.gated(builder);
        push(&producer, 1..=7);
        gate.arrival();
        if shut_down_first {
            timed_out(worker.shutdown(BRIEF));
        }
        promptly(|| drop(worker));
        assert_eq!(so_far(&spooled).concat(), [3, 4, 5, 6, 7]);
    }
}

#[test]
fn a_drop_does_not_wait_for_ever_for_a_stuck_callback() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (spool, spooled) = std::sync::mpsc::sync_channel(0);
    let builder = builder.batch_size(1).drop_timeout(BRIEF);
    let (worker, gate) =
        Runner::Thread.gated(builder.on_failure(move |batch, _| spool.send(batch).unwrap()));
    push(&producer, 1..=2);
    gate.arrival();
    promptly(|| drop(worker));
    assert_eq!(next(&spooled), [2]);
}

#[test]
fn a_draining_worker_outlives_a_time_out_and_a_drop() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let builder = builder
            .batch_size(1)
            .drop_timeout(Duration::ZERO)
            .drain_after_timeout();
        let (builder, failures) = with_failures(builder);
        let (worker, gate) = runner.gated(builder);
        push(&producer, 1..=3);
        assert_eq!(gate.arrival(), [1]);
        assert_eq!(timed_out(worker.shutdown(BRIEF)), [0, 0, 1, 2, 0]);
        drop(worker);
        for item in 2..=3 {
            gate.release(Ok(()));
            assert_eq!(gate.arrival(), [item]);
        }
        drop(gate);
        assert_eq!(
            failures.recv_timeout(PATIENCE),
            Err(RecvTimeoutError::Disconnected)
        );
    });
}

#[test]
fn an_exporter_that_puts_as_its_future_is_dropped_is_refused() {
    struct Farewell(Producer<u32>, Sender<Result<(), Refused>>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            self.1.send(self.0.put_timeout(BRIEF, || 9)).unwrap();
        }
    }
    for polled in [false, true] {
        let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
        let (sender, results) = channel();
        let farewell = Farewell(producer.clone(), sender);
        let (_worker, mut sim) = Sim::with(builder, ms(1), move |_| {
            let _owned = &farewell;
            Ok(())
        });
        push(&producer, [1]);
        if polled {
            assert_eq!(sim.run(), [[1]]);
            push(&producer, [2]);
        }
        drop(sim);
        assert_eq!(so_far(&results), [Err(Refused::Closed)]);
    }
}

#[test]
fn a_drop_waits_for_a_batch_that_failed_after_the_time_out() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let ((begin, begun), (spool, spooled)) = (channel(), channel());
    let builder = builder.batch_size(1).on_failure(move |batch, _| {
        begin.send(()).unwrap();
        thread::sleep(BRIEF * 25);
        spool.send(batch).unwrap();
    });
    let (worker, gate) = Runner::Thread.gated(builder);
    push(&producer, [1]);
    gate.arrival();
    timed_out(worker.shutdown(BRIEF));
    // There is nothing to hand over, so that is soon done.
    thread::sleep(BRIEF * 10);
    gate.release(Err(503));
    next(&begun);
    promptly(|| drop(worker));
    assert_eq!(so_far(&spooled), [[1]]);
}
