//! The batch worker: a consumer that gathers items, exports them, and answers flush and shutdown.
//!
//! Each exporter runs in a `lane`. A lane with nothing to do polls the `dispatcher`, which cuts the
//! next batch from the `queue`. Each `collector` runs beside the lanes, and feeds the queue. Lanes
//! and collectors are futures, and what they share is the `crew`. They run on a `thread` each, or
//! together as one `task` on the caller's executor.
//!
//! The owner's `handle` meets them in the `ledger`, so a flush or a shutdown never takes a place.
//!
//! | Word | Meaning |
//! |---|---|
//! | cut | To move items into a batch |
//! | settle | To give a batch's last items their verdict: exported, abandoned or lost |
//! | drain | To export everything, after the queue has closed |
//! | stop | To start no more exports, whatever is left |
//! | hand over | To pass what a stopped worker has left to `on_failure` |
//!
//! Locks are taken in this order: the dispatcher's, a collector's, `on_failure`'s, the ledger's.

#![forbid(unsafe_code)]

mod batch;
mod builder;
mod collector;
mod control;
mod crew;
mod dispatcher;
mod exporter;
mod handle;
mod lane;
mod ledger;
mod outcome;
mod queue;
mod retry;
mod start;
#[cfg(feature = "stats")]
mod stats;
mod task;
mod thread;
mod timer;
mod watch;

pub use builder::WorkerBuilder;
pub use exporter::{AsyncExporter, Exporter};
pub use handle::BatchWorker;
pub use outcome::{ExportFailure, WorkerBuildError, WorkerError, WorkerReport};
#[cfg(feature = "stats")]
pub use stats::WorkerStats;
