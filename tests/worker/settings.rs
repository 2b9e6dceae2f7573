//! The builder's defaults and checks, and the public types.

use std::error::Error;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use permitq::{
    Batch, BatchWorker, LinkedQueue, Options, WorkerBuildError, WorkerBuilder, WorkerError,
};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::rig::*;
use crate::sim::{Sim, ms};

assert_impl_all!(BatchWorker<std::cell::Cell<u8>>: Send, Sync, UnwindSafe, RefUnwindSafe);
assert_not_impl_any!(BatchWorker<std::rc::Rc<u8>>: Send, Sync);
assert_impl_all!(Batch<u8>: Send, Sync, Unpin, std::fmt::Debug);
assert_impl_all!(Batch<std::cell::Cell<u8>>: Send);
assert_not_impl_any!(Batch<std::cell::Cell<u8>>: Sync);
assert_not_impl_any!(Batch<std::rc::Rc<u8>>: Send, Sync);
// Each would let an exporter edit or replace its batch, or change what `batch.clone()` gives.
assert_not_impl_any!(Batch<u8>: Clone, Default, std::ops::DerefMut, AsMut<[u8]>, Extend<u8>);
assert_impl_all!(WorkerBuilder<u8, u8>: Send);
assert_impl_all!(WorkerBuilder<std::marker::PhantomPinned, u8>: Unpin);
assert_impl_all!(WorkerError: Error, Send, Sync);
assert_impl_all!(WorkerBuildError: Error, Send, Sync);

#[test]
fn a_bad_setting_is_named() {
    type Setting = fn(Builder) -> Builder;
    let cases: [(Setting, &str); 5] = [
        (|b| b.batch_size(0), "batch_size must be at least 1"),
        (|b| b.batch_bytes(0), "batch_bytes must be at least 1"),
        (|b| b.batch_bytes(1), "needs a queue with a byte budget"),
        (|b| b.backoff(ms(2), ms(1)), "the first backoff"),
        (
            |b| b.collect_every(ms(0), || [1], Some),
            "a period above zero",
        ),
    ];
    let builder = || Backing::Mpsc.builder(1, Options::new()).0;
    for (setting, cause) in cases {
        let spawned = setting(builder()).spawn(|_| Ok(()));
        let built = setting(builder()).build_async(tokio::time::sleep, async |_| Ok(()));
        for error in [spawned.err(), built.err()] {
            let message = error.expect(cause).to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
    let spawned = builder().thread_name("a\0b").spawn(|_| Ok(()));
    assert!(matches!(spawned, Err(WorkerBuildError::NulInThreadName)));
    let spawned = builder().export_timeout(ms(1)).spawn(|_| Ok(()));
    assert!(matches!(
        spawned,
        Err(WorkerBuildError::ExportTimeoutOnThread)
    ));
    let forty_years = Duration::from_secs(40 * 365 * 24 * 3600);
    assert!(
        builder()
            .export_timeout(forty_years)
            .spawn(|_| Ok(()))
            .is_ok()
    );
    for size in [0, 1025, usize::MAX] {
        let spawned = builder().spawn_pool(size, || |_: &mut Batch<u32>| Ok(()));
        let built = builder().build_async_pool(tokio::time::sleep, size, || {
            async |_: &mut Batch<u32>| Ok(())
        });
        for error in [spawned.err(), built.err()] {
            assert!(matches!(error, Some(WorkerBuildError::PoolSize)));
        }
    }
}

#[test]
fn the_defaults_are_as_documented() {
    let builder = BatchWorker::builder(LinkedQueue::unbounded());
    let (worker, mut sim) = Sim::with(builder, Duration::ZERO, |_| Err(503));
    push(&worker.producer(), 0..513);
    let _open = worker.producer().try_reserve_owned().unwrap();
    assert_eq!(sim.run(), [Vec::from_iter(0..512)]);
    let [delay, patience, pause] = sim.sleeps()[..] else {
        panic!("expected three timers");
    };
    assert_eq!((delay, patience), (ms(1000), ms(120_000)));
    assert!(ms(50) <= pause && pause <= ms(100));
    let attempts = [100, 200, 400].map(|step| sim.after(ms(step)).len());
    assert_eq!(attempts, [1, 1, 1]);
    assert_eq!(sim.after(ms(800)), [Vec::from_iter(0..512)]);
    assert_eq!(tally(worker.report()), [0, 0, 512, 1, 1]);
    sim.sleeps();
    drop(worker);
    sim.run();
    assert_eq!(sim.sleeps()[0], ms(5000));
}

#[test]
fn the_thread_is_named() {
    for name in [None, Some("span-export")] {
        let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
        let builder = name.into_iter().fold(builder, Builder::thread_name);
        let (sender, threads) = channel();
        let export = move |_: &mut Batch<u32>| sender.send(thread::current()).map_err(|_| 0);
        let _worker = Runner::Thread.start(builder, export);
        push(&producer, [1]);
        assert_eq!(next(&threads).name(), name.or(Some("permitq-worker")));
    }
}

#[test]
fn the_largest_sizes_allocate_nothing_for_themselves() {
    let (builder, producer) = Backing::Linked.builder(8, weighed(usize::MAX));
    let builder = builder.batch_size(usize::MAX).batch_bytes(usize::MAX);
    let (worker, batches) = Runner::Thread.recording(builder.drop_timeout(Duration::MAX));
    push(&producer, 1..=3);
    drop(worker);
    assert_eq!(so_far(&batches), [[1, 2, 3]]);
}

#[test]
fn debug_forms_and_messages_give_the_figures() {
    let (builder, producer) = Backing::Mpsc.builder(4, Options::new());
    assert!(format!("{builder:?}").starts_with("WorkerBuilder { batch_size: 512,"));
    let (worker, _sim) = Sim::new(builder);
    push(&producer, 1..=3);
    let described = "BatchWorker { capacity: Some(4), in_use: 3, closed: false, .. }";
    assert_eq!(format!("{worker:?}"), described);
    let error = worker.flush(Duration::ZERO).unwrap_err();
    assert_eq!(error.to_string(), "timed out with 3 items left");
}

#[test]
fn a_failure_can_be_logged() {
    use permitq::ExportFailure::{Error, Panicked, Stopped};

    assert_eq!(
        [Error(503), Panicked(Box::new(())), Stopped].map(|failure| failure.to_string()),
        [
            "the export failed: 503",
            "the export panicked",
            "the worker was stopped before the export"
        ]
    );
}

#[test]
fn an_error_need_not_be_send() {
    fn sendable(_: impl Send) {}
    fn builder() -> WorkerBuilder<u8, Box<dyn Error>> {
        BatchWorker::builder(LinkedQueue::unbounded())
    }
    sendable(builder().spawn(|_| Err("down".into())).unwrap());
    sendable(
        builder()
            .build_async(tokio::time::sleep, async |_| Err("down".into()))
            .unwrap(),
    );
}
