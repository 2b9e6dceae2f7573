//! A bounded work queue that takes a place **before** it builds the item. A refused item is never
//! built, and a destructive read is never lost.
//!
//! ```
//! use permitq::{MpscQueue, WorkQueue};
//!
//! let mut queue = MpscQueue::new(1);
//! let producer = queue.producer();
//! producer.try_put(|| "built").unwrap();
//! assert!(producer.try_put(|| unreachable!("the queue is full")).is_err());
//! assert_eq!(queue.try_take(), Some("built"));
//! ```
//!
//! Start with [`MpscQueue`], whose calls are those of [`WorkQueue`]. [`MpmcQueue`] and [`LinkedQueue`]
//! add several consumers, and drop-oldest admission. Other threads admit through a [`Producer`], or the
//! [`Sender`] of a [`channel`]. [`BatchWorker`] carries the items to a backend.
//!
//! | Feature | Adds |
//! |---|---|
//! | `std` (default) | Blocking and async waiting. The rest is `no_std` with `alloc` |
//! | `worker` (default) | `BatchWorker`, and all that goes with it |
//! | `log` (default) | The worker [warns of trouble](guide::worker#warnings) through the `log` facade |
//! | `stream` | `WorkQueue::into_stream` |
//! | `sink` | `Sender::into_sink` |
//! | `stats` | `Options::stats`, `read_stats` and their types |
//! | `tokio` | The futures and the stream [yield to tokio's other tasks](guide::waiting#on-tokio) |
//!
//! The [`guide`] is the manual, with [the promises and their limits](guide::promises).

#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
// A few calls of the core serve only the worker. The other builds find the code that is truly dead.
#![cfg_attr(
    all(feature = "std", not(feature = "worker")),
    allow(dead_code, unused_imports)
)]

extern crate alloc;
#[cfg(any(feature = "std", permitq_loom))]
extern crate std;

#[cfg(not(target_has_atomic = "64"))]
compile_error!("permitq needs 64-bit atomics");

#[cfg(doctest)]
mod compile_fail;
mod error;
#[cfg(any(doc, doctest))]
pub mod guide;
mod meter;
mod ops;
mod queue;
mod raw;
#[cfg(feature = "std")]
mod sleep;
mod sync;
#[cfg(feature = "std")]
mod wake;
#[cfg(feature = "worker")]
mod worker;

pub use error::{CapacityError, Refused, Rejected, TakeError};
#[cfg(feature = "stats")]
pub use meter::stats::{Counts, Distribution, Stats, StatsLevel};
pub use ops::admit::Admission;
pub use ops::batch::BatchAdmission;
pub use ops::reserve::{OwnedReservation, Reservation, Reservations};
pub use ops::retry::{MaxRetries, Outcome, RetryQueue, RetryStrategy};
#[cfg(feature = "std")]
pub use ops::wait::{
    ClosedFuture, IntoIter, Iter, PushFuture, PutFuture, ReserveFuture, ReserveManyFuture,
    ReserveOwnedFuture, TakeFuture, WaitFuture, Wake,
};
#[cfg(feature = "sink")]
pub use queue::PutSink;
#[cfg(feature = "stream")]
pub use queue::TakeStream;
pub use queue::{LinkedQueue, MpmcQueue, MpscQueue, Options, Producer, Sender, WorkQueue, channel};
#[cfg(feature = "std")]
pub use raw::PerProcess;
#[cfg(all(feature = "stats", feature = "worker"))]
pub use worker::WorkerStats;
#[cfg(feature = "worker")]
pub use worker::{
    AsyncExporter, Batch, BatchWorker, Delivery, ExportFailure, Exporter, Keyed, Receipt, Tracked,
    WorkerBuildError, WorkerBuilder, WorkerError, WorkerReport,
};
