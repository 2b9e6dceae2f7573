//! The calls that do not wait, and their promises, over every backing. Races are in `tests/stress`,
//! and promises about memory in `tests/memory.rs`.

#[path = "../support/mod.rs"]
mod support;

mod admission;
mod batches;
mod capacity;
mod clearing;
mod closing;
mod consumption;
mod deferred;
mod items;
mod model;
mod panics;
mod positions;
mod reservations;
mod retries;
mod senders;
mod texts;
mod traits;
