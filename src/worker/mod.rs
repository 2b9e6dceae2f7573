//! The batch worker: a consumer that gathers items, exports them, and answers flush and shutdown.
//!
//! From the bottom up:
//!
//! | Module | Job |
//! |---|---|
//! | `logging` | Calls the logger |
//! | `machine` | Every decision, with no lock, waker, clock or user code |
//! | `intake` | Looks at a queue, and cuts batches from it |
//! | `control` | The one lock, around the machine and its queues. It wakes whoever the machine has news for |
//! | `verdict` | Settles receipts |
//! | `batch` | What an exporter is given |
//! | `callbacks` | `on_failure` and its kin, the hand-over, and the end |
//! | `lane`, `collector` | Futures that do as the machine says, outside the lock |
//! | `driver` | Runs those futures and the timers, on threads or as one task |
//! | `receipt`, `keyed`, `builder`, `start`, `handle` | The public calls |
//!
//! | Word | Meaning |
//! |---|---|
//! | lane | One exporter at work |
//! | job | A batch, and the state of its retries |
//! | cut | To move items into a batch |
//! | settle | To give an item its verdict: exported, abandoned or lost |
//! | drain | To export everything, after the queue has closed |
//! | stop | To start no more exports, whatever is left |
//! | hand over | To pass what a stopped worker has left to `on_failure` |
//!
//! Locks are taken in this order: a callback's, a table of keys', the state's, an inbox's.

#![forbid(unsafe_code)]

mod batch;
mod builder;
mod callbacks;
mod collector;
mod control;
mod driver;
mod exporter;
mod handle;
mod intake;
mod keyed;
mod lane;
mod logging;
mod machine;
mod outcome;
mod receipt;
mod start;
#[cfg(feature = "stats")]
mod stats;
mod verdict;

pub use batch::Batch;
pub use builder::WorkerBuilder;
pub use exporter::{AsyncExporter, Exporter};
pub use handle::BatchWorker;
pub use keyed::Keyed;
pub use outcome::{ExportFailure, WorkerBuildError, WorkerError, WorkerReport};
pub use receipt::{Receipt, Tracked};
#[cfg(feature = "stats")]
pub use stats::WorkerStats;
pub use verdict::Delivery;
