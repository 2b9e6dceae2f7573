//! An exporter's hooks, and the owner's visits.

use std::future::pending;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use permitq::{AsyncExporter, Batch, Exporter, Options, WorkerError};

use crate::rig::*;
use crate::sim::{Clock, Task, ms};

#[derive(Debug, PartialEq)]
enum Call {
    Export(Vec<u32>),
    Flush,
    Shutdown,
    Drop,
}

/// Reports each call, and then gives the verdict that is set for it.
struct Probe {
    calls: Sender<Call>,
    export: fn() -> Result<(), u16>,
    flush: fn() -> Result<(), u16>,
    shutdown: fn() -> Result<(), u16>,
}

impl Exporter<u32> for Probe {
    type Error = u16;

    fn export(&mut self, batch: &mut Batch<u32>) -> Result<(), u16> {
        let _ = self.calls.send(Call::Export(batch.clone()));
        (self.export)()
    }

    fn flush(&mut self) -> Result<(), u16> {
        let _ = self.calls.send(Call::Flush);
        (self.flush)()
    }

    fn shutdown(&mut self) -> Result<(), u16> {
        let _ = self.calls.send(Call::Shutdown);
        (self.shutdown)()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let _ = self.calls.send(Call::Drop);
    }
}

fn probes() -> (impl Fn() -> Probe, Receiver<Call>) {
    let (calls, received) = channel();
    let make = move || Probe {
        calls: calls.clone(),
        export: || Ok(()),
        flush: || Ok(()),
        shutdown: || Ok(()),
    };
    (make, received)
}

fn visit(worker: &Worker, runner: Runner, change: fn(&mut Probe)) -> Result<(), WorkerError> {
    match runner {
        Runner::Thread => worker.with_exporter(change),
        _ => worker.with_exporter(move |outer: &mut Yielding<Probe>| change(&mut outer.0)),
    }
}

#[test]
fn the_hooks_follow_the_batches_that_they_cover() {
    everywhere(|backing, runner| {
        let ((builder, producer), (make, calls)) = (backing.builder(8, Options::new()), probes());
        let worker = runner.pool(builder, 1, make);
        push(&producer, 1..=2);
        flush(&worker).unwrap();
        assert_eq!(so_far(&calls), [Call::Export(vec![1, 2]), Call::Flush]);
        flush(&worker).unwrap();
        assert_eq!(so_far(&calls), [Call::Flush]);
        push(&producer, [3]);
        shutdown(&worker).unwrap();
        assert_eq!(
            so_far(&calls),
            [
                Call::Export(vec![3]),
                Call::Flush,
                Call::Shutdown,
                Call::Drop
            ]
        );
        assert_eq!((flush(&worker), so_far(&calls)), (Ok(()), vec![]));
    });
}

#[test]
fn every_exporter_of_a_pool_is_visited_flushed_and_shut_down() {
    everywhere(|backing, runner| {
        let (make, calls) = probes();
        let worker = runner.pool(backing.builder(8, Options::new()).0, 3, make);
        let count = |calls: &[Call], kind| calls.iter().filter(|&call| *call == kind).count();
        visit(&worker, runner, |probe| {
            probe.calls.send(Call::Export(vec![])).unwrap()
        })
        .unwrap();
        flush(&worker).unwrap();
        let seen = so_far(&calls);
        assert_eq!(
            [Call::Export(vec![]), Call::Flush].map(|kind| count(&seen, kind)),
            [3, 3]
        );
        shutdown(&worker).unwrap();
        let seen = so_far(&calls);
        assert_eq!(
            [Call::Flush, Call::Shutdown, Call::Drop].map(|kind| count(&seen, kind)),
            [3; 3]
        );
        assert_eq!(visit(&worker, runner, |_| {}), Err(WorkerError::Stopped));
    });
}

#[test]
fn a_hooks_error_is_reported_and_does_not_hide_a_loss() {
    everywhere(|backing, runner| {
        let (builder, producer) = backing.builder(8, Options::new());
        let (builder, failures) = with_failures(builder);
        let worker = runner.pool(builder, 1, probes().0);
        visit(&worker, runner, |probe| {
            (probe.export, probe.flush) = (|| Err(503), || Err(507))
        })
        .unwrap();
        push(&producer, [1]);
        assert_eq!(flush(&worker), Err(WorkerError::HookFailed));
        assert_eq!(
            so_far(&failures),
            [(vec![1], Why::Error(503)), (vec![], Why::Hook(507))]
        );

        visit(&worker, runner, |probe| {
            (probe.flush, probe.shutdown) = (|| Ok(()), || explode("hook"))
        })
        .unwrap();
        assert_eq!(losses(flush(&worker)), (1, 1));
        assert_eq!(shutdown(&worker), Err(WorkerError::HookFailed));
        assert_eq!(so_far(&failures), [(vec![], Why::Panicked("hook"))]);
        assert_eq!(shutdown(&worker).unwrap().panics, 1);
    });
}

#[test]
fn a_slow_hook_is_inside_the_callers_timeout() {
    struct Stuck(Receiver<()>);
    impl Exporter<u32> for Stuck {
        type Error = u16;

        fn export(&mut self, _: &mut Batch<u32>) -> Result<(), u16> {
            Ok(())
        }

        fn flush(&mut self) -> Result<(), u16> {
            let _ = self.0.recv();
            Ok(())
        }
    }
    let ((builder, _), (_release, stuck)) = (Backing::Mpsc.builder(8, Options::new()), channel());
    let worker = builder.spawn_exporter(Stuck(stuck)).unwrap();
    assert_eq!(timed_out(worker.flush(BRIEF)), [0; 5]);
    assert_eq!(timed_out(worker.shutdown(BRIEF)), [0; 5]);
}

#[test]
fn a_hung_async_hook_is_cancelled_by_the_export_timeout() {
    struct Hung;
    impl AsyncExporter<u32> for Hung {
        type Error = u16;

        async fn export(&mut self, _: &mut Batch<u32>) -> Result<(), u16> {
            Ok(())
        }

        async fn flush(&mut self) -> Result<(), u16> {
            pending().await
        }
    }
    let (builder, failures) = with_failures(Backing::Mpsc.builder(8, Options::new()).0);
    let clock = Clock::default();
    let built = builder
        .export_timeout(ms(10))
        .build_async_exporter(|time| clock.sleep(time), Hung);
    let (worker, task) = built.unwrap();
    let mut flush = Task::waiting(worker.flush_async(pending()));
    let mut task = Task::waiting(task);
    clock.advance(ms(10));
    task.poll();
    assert_eq!(flush.poll(), Some(Err(WorkerError::HookFailed)));
    assert_eq!(so_far(&failures), [(vec![], Why::TimedOut)]);
}

#[test]
fn a_visit_reaches_the_next_retry() {
    everywhere(|backing, runner| {
        let ((builder, producer), (make, calls)) = (backing.builder(1, Options::new()), probes());
        let worker = runner.pool(builder.retries(u32::MAX).backoff(ms(1), ms(1)), 1, make);
        visit(&worker, runner, |probe| probe.export = || Err(401)).unwrap();
        push(&producer, [1]);
        assert_eq!(
            [next(&calls), next(&calls)],
            [(); 2].map(|()| Call::Export(vec![1]))
        );
        visit(&worker, runner, |_| explode("visit")).unwrap();
        visit(&worker, runner, |probe| probe.export = || Ok(())).unwrap();
        assert_eq!((flush(&worker), worker.report().panics), (Ok(()), 1));
    });
}

#[test]
fn a_visit_to_another_type_is_refused() {
    let builder = || Backing::Mpsc.builder(1, Options::new()).0;
    for worker in [
        builder().spawn_exporter(probes().0()),
        builder().spawn(|_| Ok(())),
    ] {
        let visited = worker.unwrap().with_exporter(|_: &mut String| {});
        assert_eq!(visited, Err(WorkerError::WrongExporter));
    }
}

#[test]
fn a_stopped_worker_still_shuts_its_exporter_down() {
    let ((builder, producer), (make, calls)) = (Backing::Mpsc.builder(1, Options::new()), probes());
    let worker = builder.spawn_exporter(make()).unwrap();
    let _open = producer.try_reserve().unwrap();
    timed_out(worker.shutdown(Duration::ZERO));
    assert_eq!(shutdown(&worker), Err(WorkerError::Stopped));
    assert_eq!(so_far(&calls), [Call::Flush, Call::Shutdown, Call::Drop]);
}

#[test]
fn overlapping_flushes_do_not_prolong_a_shutdown() {
    struct SlowFlush(Clock);
    impl AsyncExporter<u32> for SlowFlush {
        type Error = u16;

        async fn export(&mut self, _: &mut Batch<u32>) -> Result<(), u16> {
            Ok(())
        }

        async fn flush(&mut self) -> Result<(), u16> {
            self.0.sleep(ms(5)).await;
            Ok(())
        }
    }
    let (clock, (builder, _)) = (Clock::default(), Backing::Mpsc.builder(8, Options::new()));
    let built = builder.build_async_exporter(|time| clock.sleep(time), SlowFlush(clock.clone()));
    let (worker, task) = built.unwrap();
    let mut task = Task::waiting(task);
    let mut flushes = vec![Task::waiting(worker.flush_async(pending()))];
    assert_eq!(task.poll(), None);
    let mut shutdown = Task::waiting(worker.shutdown_async(pending()));
    let ended = (0..10).any(|_| {
        flushes.push(Task::waiting(worker.flush_async(pending())));
        clock.advance(ms(5));
        task.poll().is_some()
    });
    assert!(ended && shutdown.poll().unwrap().is_ok());
    assert!(flushes.iter_mut().all(|flush| flush.poll() == Some(Ok(()))));
}
