//! What the test suites share. The two allocators stand apart, for the binaries that install them.

// Each suite uses only a part.
#![allow(dead_code, unused_imports)]

mod panics;
mod queue;
mod retry;
mod subject;
pub mod thresholds;
mod tracked;
mod yields;

pub use panics::{panic_now, unwinds};
pub use queue::Queue;
pub use retry::{Verdict, forever, strategy};
pub use subject::{Backing, Door, Extras, Subject, each};
pub use tracked::{Ledger, Tracked};
pub use yields::maybe_yield;
