//! The batch worker.
//!
//! `rig` runs it for real, on every backing and as a thread or on two executors. `sim` polls it by
//! hand on a made-up clock, for what must happen at an exact time or must not happen at all.

mod backends;
mod balance;
mod batching;
#[cfg(unix)]
#[path = "../waiting/child.rs"]
mod child;
mod collectors;
mod default_rule;
mod exporters;
mod failure;
mod flush;
#[cfg(unix)]
mod fork;
mod hand_over;
mod keys;
mod marks;
mod pool;
mod receipts;
mod reentry;
mod retries;
mod rig;
mod seeded;
mod settings;
mod sharing;
mod shutdown;
mod sim;
mod simulation;
mod splitting;
mod stats;
#[path = "../support/yields.rs"]
mod yields;
