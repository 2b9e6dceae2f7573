#![doc = include_str!("../README.md")]

#[cfg(not(unix))]
compile_error!("dsm-backlog is Unix only: it needs POSIX shared memory and Unix sockets");

mod backlog;
mod checkpoint;
mod drops;
mod fallback;
mod frame;
mod name;
mod recorder;
mod secret;
mod segment;
mod service;
mod sidecar;
mod stored;
mod table;
mod tags;
#[cfg(test)]
mod testing;
mod time;

/// The atomics under `table`. Tests compile that module over others.
mod sync {
    pub(crate) use std::sync::atomic::AtomicU64;
}

pub use backlog::Partition;
pub use checkpoint::{Checkpoint, pathway_hash};
pub use drops::{DropCounts, DropReason, Dropped};
pub use frame::FrameError;
pub use name::{Name, NameError};
pub use recorder::{Recorder, Route};
#[doc(hidden)]
pub use secret::hide_credentials;
pub use segment::{LAYOUT_VERSION, SegmentError, TableSizes};
pub use service::ServiceError;
#[doc(hidden)]
pub use sidecar::ManualDrain;
pub use sidecar::{AgentError, Config, Problem, Sidecar, StartError, Stats};
