//! Collectors: when a pass runs, and that it gets through.

use std::future::pending;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;
use std::time::Duration;

use permitq::{Batch, BatchWorker, MpscQueue, Options, WorkerError};

use crate::rig::*;
use crate::sim::{NOTHING, Sim, Task, ms};

/// Counters that a collector reads destructively. An item is a count.
#[derive(Clone)]
pub struct Counters(Arc<[AtomicU32]>);

impl Counters {
    pub fn new(counts: impl IntoIterator<Item = u32>) -> Self {
        Self(counts.into_iter().map(AtomicU32::new).collect())
    }

    pub fn collected(&self, builder: Builder, period: Duration) -> Builder {
        let (counters, len) = (Arc::clone(&self.0), self.0.len());
        let read =
            move |index: usize| Some(counters[index].swap(0, Relaxed)).filter(|&count| count > 0);
        builder.collect_every(period, move || 0..len, read)
    }

    pub fn add(&self, index: usize, count: u32) {
        self.0[index].fetch_add(count, Relaxed);
    }

    pub fn unread(&self) -> u32 {
        self.0.iter().map(|counter| counter.load(Relaxed)).sum()
    }
}

fn yielding(builder: Builder, period: Duration, items: Range<u32>) -> Builder {
    builder.collect_every(period, move || items.clone(), Some)
}

#[test]
fn each_collector_keeps_its_own_period() {
    let builder = Backing::Mpsc
        .builder(8, Options::new())
        .0
        .max_delay(Duration::ZERO);
    let (_worker, mut sim) = Sim::new(yielding(
        yielding(builder, ms(20_000), 1..3),
        ms(30_000),
        7..8,
    ));
    assert_eq!(sim.run(), NOTHING);
    let passes = [(); 6].map(|()| sim.after(ms(10_000)).concat());
    assert_eq!(passes, [&[][..], &[1, 2], &[7], &[1, 2], &[], &[7, 1, 2]]);
}

#[test]
fn a_flush_and_every_kind_of_end_cover_a_whole_pass_of_more_elements_than_places() {
    // Each returns the handle, if it keeps it.
    let ends: [fn(Worker) -> Option<Worker>; 3] = [
        |worker| shutdown(&worker).map(|_| Some(worker)).unwrap(),
        |_dropped| None,
        |worker| {
            worker.producer().close();
            Some(worker)
        },
    ];
    everywhere(|backing, runner| {
        for end in ends {
            let builder = backing
                .builder(64, Options::new())
                .0
                .batch_size(50)
                .drop_timeout(PATIENCE);
            let (worker, batches) = runner.recording(yielding(builder, Duration::MAX, 0..3000));
            flush(&worker).unwrap();
            assert!(so_far(&batches).concat().into_iter().eq(0..3000));
            let _kept = end(worker);
            assert!(batches.iter().flatten().eq(0..3000));
        }
    });
}

#[test]
fn a_pass_that_began_before_the_call_does_not_count() {
    for shut_down in [false, true] {
        let counters = Counters::new([1; 6]);
        let builder = Backing::Mpsc.builder(2, Options::new()).0.batch_size(2);
        let (worker, mut sim) =
            Sim::with(counters.collected(builder, ms(1000)), ms(10), |_| Ok(()));
        sim.run();
        assert_eq!(sim.after(ms(1000)), [[1, 1]]);
        counters.add(0, 9);
        let mut call = Task::waiting(async {
            match shut_down {
                true => worker.shutdown_async(pending()).await.map(drop),
                false => worker.flush_async(pending()).await,
            }
        });
        let batches = [(); 3].map(|()| sim.after(ms(10)).concat());
        assert_eq!((batches.concat(), call.poll()), (vec![1, 1, 1, 1, 9], None));
        sim.after(ms(10));
        assert_eq!(call.poll(), Some(Ok(())));
    }
}

#[test]
fn an_outage_leaves_the_counts_in_their_counters() {
    let counters = Counters::new([1; 100]);
    let builder = BatchWorker::builder(MpscQueue::new(8)).batch_size(4);
    let mut outage = std::iter::repeat_n(Err(503), 20);
    let export = move |_: &mut Batch<u32>| outage.next().unwrap_or(Ok(()));
    let (worker, mut sim) = Sim::with(counters.collected(builder, ms(10)), Duration::ZERO, export);
    sim.run();
    for _ in 0..20 {
        assert_eq!(sim.after(ms(5000)).len(), 1);
    }
    assert_eq!(
        (counters.unread(), tally(worker.report())),
        (92, [0, 0, 4, 4, 0])
    );
    sim.after(ms(5000));
    assert_eq!(
        (counters.unread(), tally(worker.report())),
        (0, [100, 0, 0, 0, 0])
    );
}

#[test]
fn neither_busy_producers_nor_open_reservations_starve_a_pass() {
    let (builder, producer) = Backing::Mpsc.builder(4, Options::new());
    let builder = yielding(builder.batch_size(2), Duration::MAX, 1..7);
    let (worker, mut sim) = Sim::with(builder, ms(1), |_| Ok(()));
    let (mut flush, mut exported) = (Task::waiting(worker.flush_async(pending())), Vec::new());
    for _ in 0..20 {
        while producer.try_push(0).is_ok() {}
        exported.extend(sim.after(ms(1)).concat());
    }
    // The producers get their share too.
    assert_eq!(
        exported[..18],
        [0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 3, 4, 0, 0, 0, 0, 5, 6]
    );
    assert_eq!(flush.poll(), Some(Ok(())));

    let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
    let (_worker, mut sim) = Sim::new(yielding(builder, ms(10), 1..4));
    let _open = producer.try_reserve().unwrap();
    sim.run();
    assert_eq!(sim.after(ms(10)), [[1, 2, 3]]);
}

#[test]
fn the_last_pass_is_cut_by_bytes_and_its_leftover_is_handed_over() {
    let (builder, _) = Backing::Mpsc.builder(8, weighed(100));
    let (builder, failures) =
        with_failures(yielding(builder.batch_bytes(10), Duration::MAX, 4..12));
    let (worker, mut sim) = Sim::with(builder, ms(1), |_| Ok(()));
    worker.producer().close();
    assert_eq!([sim.run(), sim.after(ms(1))], [[vec![4, 5]], [vec![6]]]);
    assert_eq!(tally(worker.report()), [2, 0, 2, 0, 0]);
    drop(sim);
    assert_eq!(
        so_far(&failures),
        [(vec![6], Why::Stopped), (vec![7], Why::Stopped)]
    );
    assert_eq!(tally(worker.report()), [2, 2, 0, 0, 0]);
}

#[test]
fn a_panic_is_reported_and_skips_only_its_element() {
    everywhere(|backing, runner| {
        let build = |element| {
            if element == 2 {
                explode("element")
            } else {
                Some(element)
            }
        };
        let builder =
            backing
                .builder(8, Options::new())
                .0
                .collect_every(Duration::MAX, || 1..4, build);
        let builder =
            builder.collect_every(Duration::MAX, || -> [u32; 0] { explode("source") }, Some);
        let (worker, batches) = runner.recording(builder);
        assert_eq!(flush(&worker), Err(WorkerError::CollectorPanicked));
        assert_eq!(shutdown(&worker), Err(WorkerError::CollectorPanicked));
        assert_eq!(
            (so_far(&batches).concat(), worker.report().panics),
            (vec![1, 3, 1, 3], 4)
        );
    });
}

#[test]
fn an_endless_source_holds_up_neither_the_executor_nor_a_stop() {
    for closed in [false, true] {
        let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
        let (worker, mut sim) =
            Sim::new(builder.collect_every(Duration::MAX, || 0_u64.., |_| None));
        if closed {
            producer.close();
        }
        timed_out(worker.flush(Duration::ZERO));
        (0..5).for_each(|_| assert_eq!(sim.step(), NOTHING));
        sim.stop(&worker);
        assert!(sim.has_ended());
    }
}

#[test]
fn passes_go_on_while_a_blocking_export_is_stuck() {
    let (sender, passes) = channel();
    let source = move || sender.send(()).map(|()| 1);
    let builder = Backing::Mpsc.builder(1000, Options::new()).0.batch_size(1);
    let (_worker, gate) = Runner::Thread.gated(builder.collect_every(BRIEF, source, Some));
    gate.arrival();
    (0..4).for_each(|_| next(&passes));
}

#[test]
fn a_long_last_pass_ends_at_the_drop_timeout() {
    let builder = Backing::Mpsc
        .builder(8, Options::new())
        .0
        .batch_size(1)
        .drop_timeout(ms(10));
    let (worker, mut sim) = Sim::new(yielding(builder, Duration::MAX, 0..100));
    drop(worker);
    let before = [(); 5].map(|()| sim.step()).concat().len();
    assert!(before > 0 && sim.after(ms(10)).len() <= 1 && sim.has_ended());
}

#[test]
fn a_stopped_worker_reads_no_further_element() {
    let ((arrive, arrivals), (go, gate)) = (channel(), channel::<()>());
    let read = move |index| {
        arrive.send(index).unwrap();
        let _ = gate.recv();
        Some(index)
    };
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (builder, failures) = with_failures(builder.collect_every(Duration::MAX, || 0..100, read));
    let worker = Runner::Thread.start(builder, |_| Ok(()));
    producer.close();
    assert_eq!(next(&arrivals), 0);
    timed_out(worker.shutdown(BRIEF));
    drop(go);
    assert_eq!(next(&failures), (vec![0], Why::Stopped));
    drop(worker);
    assert_eq!((so_far(&arrivals), so_far(&failures)), (vec![], vec![]));
}

#[test]
fn last_passes_share_batches() {
    for collectors in [200, 3000] {
        let builder = BatchWorker::builder(MpscQueue::new(2048));
        let builder = (0..collectors).fold(builder, |builder, item| {
            yielding(builder, ms(60_000), item..item + 1)
        });
        let (worker, mut sim) = Sim::new(builder);
        let mut shutdown = Task::waiting(worker.shutdown_async(pending()));
        let batches = sim.run();
        assert_eq!(batches.len() as u32, collectors.div_ceil(512));
        assert!(batches.concat().into_iter().eq(0..collectors));
        assert!(shutdown.poll().unwrap().is_ok());
    }
}

#[test]
fn a_late_pass_does_not_move_the_next() {
    const PERIOD: Duration = Duration::from_millis(200);
    let builder = Backing::Mpsc.builder(8, Options::new()).0;
    let (_worker, mut sim) = Sim::new(yielding(builder, PERIOD, 0..1));
    sim.run();
    // The grid is kept on the system's clock.
    std::thread::sleep(PERIOD + ms(20));
    sim.after(PERIOD);
    assert!(matches!(sim.sleeps()[..], [PERIOD, next] if next < PERIOD));
}

#[test]
fn an_item_that_cannot_be_weighed_is_still_sent_and_the_pass_goes_on() {
    everywhere(|backing, runner| {
        let weigh = |&item: &u32| if item == 3 { explode("size") } else { 1 };
        let (builder, _) = backing.builder(16, Options::new().byte_budget(1000, weigh));
        let (worker, batches) = runner.recording(yielding(builder, Duration::MAX, 0..100));
        flush(&worker).unwrap();
        let report = shutdown(&worker).unwrap();
        assert_eq!((report.exported, report.panics), (200, 2));
        assert!(batches.iter().flatten().eq((0..100).chain(0..100)));
    });
}

#[test]
fn a_cancelled_export_is_handed_over_before_what_a_collector_left() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (builder, failures) = with_failures(yielding(builder.batch_size(1), Duration::MAX, 0..0));
    let (worker, mut sim) = Sim::with(builder, ms(1), |_| Ok(()));
    push(&producer, 1..=2);
    drop(Task::waiting(worker.shutdown_async(pending())));
    assert_eq!(sim.run(), [[1]]);
    sim.stop(&worker);
    assert_eq!(
        so_far(&failures),
        [1, 2].map(|item| (vec![item], Why::Stopped))
    );
}
