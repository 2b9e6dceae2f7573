//! Two ways to build a batching exporter from a peer.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

use crate::contender::{Blocking, Contender};
use crate::item::Record;
use crate::job::Shape;
use crate::jobs::paced::{BATCH, Exporter, MAX_DELAY, Pipeline};

/// The consumer sleeps in `recv`, so any record may have to wake it.
pub struct RecvLoop<C: Contender<Record>> {
    tx: C::Tx,
    consumer: JoinHandle<()>,
}

impl<C: Blocking<Record>> Pipeline for RecvLoop<C> {
    fn start(shape: Shape, mut exporter: Exporter) -> Self {
        let (tx, mut rx) = C::open(shape);
        let consumer = thread::spawn(move || {
            let mut batch = Vec::with_capacity(BATCH);
            while exporter.awaited() > 0 {
                batch.extend((0..exporter.awaited().min(BATCH)).map(|_| C::receive(&mut rx)));
                exporter.export(&batch);
                batch.clear();
            }
        });
        Self { tx, consumer }
    }

    #[inline(always)]
    fn emit(&self, build: impl FnOnce() -> Record) -> bool {
        C::put(&self.tx, build)
    }

    fn finish(self) {
        self.consumer.join().unwrap();
    }
}

/// Producers count their records and wake the consumer once a batch, as in OpenTelemetry's batch
/// processors.
pub struct Threshold<C: Contender<Record>> {
    tx: C::Tx,
    emitted: AtomicUsize,
    consumer: JoinHandle<()>,
}

impl<C: Contender<Record>> Pipeline for Threshold<C> {
    fn start(shape: Shape, mut exporter: Exporter) -> Self {
        let (tx, mut rx) = C::open(shape);
        let consumer = thread::spawn(move || {
            let (mut batch, mut scratch) = (Vec::with_capacity(BATCH), Vec::new());
            while exporter.awaited() > 0 {
                let drained = C::drain(&mut rx, &mut scratch, BATCH, |record| batch.push(record));
                exporter.export(&batch);
                batch.clear();
                if drained < BATCH && exporter.awaited() > 0 {
                    thread::park_timeout(MAX_DELAY);
                }
            }
        });
        Self {
            tx,
            emitted: AtomicUsize::new(0),
            consumer,
        }
    }

    #[inline(always)]
    fn emit(&self, build: impl FnOnce() -> Record) -> bool {
        let admitted = C::put(&self.tx, build);
        if admitted && self.emitted.fetch_add(1, Relaxed) % BATCH == BATCH - 1 {
            self.consumer.thread().unpark();
        }
        admitted
    }

    fn finish(self) {
        self.consumer.thread().unpark();
        self.consumer.join().unwrap();
    }
}
