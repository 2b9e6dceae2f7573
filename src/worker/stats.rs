//! The distributions of a worker's exports.

use std::time::Instant;

use super::outcome::WorkerReport;
use crate::meter::stats::{Distribution, Histogram, Stats};
use crate::raw::Shared;

/// One reading of a worker and its queue, from [`read_stats`](crate::BatchWorker::read_stats).
///
/// The distributions need [`StatsLevel::timed`](crate::StatsLevel::timed). They cover every batch
/// of `queue.interval`, whatever the sampling of items, and are `None` if there were none.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct WorkerStats {
    /// The queue's own reading. Its `processed` counts the items that the worker has taken.
    pub queue: Stats,
    /// Totals since the worker started.
    pub report: WorkerReport,
    /// In the exporter: one sample for each attempt, failed or not.
    pub export_nanos: Option<Distribution>,
    /// Items in each batch.
    pub batch_items: Option<Distribution>,
    /// Bytes in each batch. Needs a byte budget, which may be `usize::MAX`.
    pub batch_bytes: Option<Distribution>,
}

pub(super) struct Exports {
    nanos: Histogram,
    items: Histogram,
    bytes: Option<Histogram>,
}

impl Exports {
    /// `None` unless the queue keeps distributions.
    pub(super) fn new<T>(queue: &Shared<T>) -> Option<Self> {
        queue.meter()?.recorder.as_ref()?.is_timed().then(|| Self {
            nanos: Histogram::new(),
            items: Histogram::new(),
            bytes: queue.budget().map(|_| Histogram::new()),
        })
    }

    pub(super) fn record_batch(&self, items: usize, bytes: usize) {
        self.items.record(items as u64);
        if let Some(histogram) = &self.bytes {
            histogram.record(bytes as u64);
        }
    }

    /// Times an attempt, until the result is dropped.
    pub(super) fn time(&self) -> Timing<'_> {
        Timing(&self.nanos, Instant::now())
    }
}

pub(super) struct Timing<'a>(&'a Histogram, Instant);

impl Drop for Timing<'_> {
    fn drop(&mut self) {
        self.0.record(self.1.elapsed().as_nanos() as u64);
    }
}

impl WorkerStats {
    /// Ends the interval.
    pub(super) fn read(queue: Stats, report: WorkerReport, exports: Option<&Exports>) -> Self {
        Self {
            queue,
            report,
            export_nanos: exports.and_then(|exports| exports.nanos.take()),
            batch_items: exports.and_then(|exports| exports.items.take()),
            batch_bytes: exports.and_then(|exports| exports.bytes.as_ref()?.take()),
        }
    }
}
