//! The counter, the storages, and all of the crate's unsafe code.
//!
//! What this module exports is sound however it is used. That rests on three rules:
//!
//! 1. A ring position is taken only against a held place, and a ring is at least as long as the
//!    capacity. On the single-consumer ring a place comes back only after its item has left its slot,
//!    so the ring cannot overrun. On the other, a producer also waits for its slot's turn.
//! 2. Only a guard that cannot be copied holds places outside this module: [`Places`], whose one
//!    constructor is unsafe, or [`QuickPlace`] and [`OwnedPlaces`]. Inside it, `give_back` is called only
//!    for a guard's places, or for that of an item that has left its slot.
//! 3. Removing needs a [`Taker`]. The single-consumer ring has one [`Consumer`], which lends one.
//!
//! No caller's code runs between taking a position and publishing it, and nor does `wake`. Nothing outside
//! this module needs to be read to check any of that.
//!
//! From the bottom up: `counter` and `tally`, `storage`, `engine`, `returns`, `opening`, `places`, and then the rest.

#![allow(unsafe_code)]

mod chase;
mod claim;
#[cfg(feature = "worker")]
mod close_on_fork;
mod counter;
mod engine;
mod opening;
#[cfg(feature = "std")]
mod os;
#[cfg(feature = "std")]
mod per_process;
mod places;
mod quick;
mod returns;
mod shared;
mod stage;
mod storage;
mod store_wait;
mod taker;
mod tally;
#[cfg(feature = "std")]
mod waitable;

#[cfg(feature = "worker")]
pub(crate) use close_on_fork::CloseOnFork;
pub(crate) use counter::Word;
pub(crate) use engine::Engine;
#[cfg(feature = "std")]
pub use per_process::PerProcess;
pub(crate) use places::Places;
#[cfg(feature = "std")]
pub(crate) use quick::push_quickly_from;
pub(crate) use quick::{QuickPlace, push_quickly};
pub(crate) use shared::{AnyPlaces, OwnedPlaces};
pub use shared::{Consumer, Shared};
pub(crate) use stage::Stage;
pub(crate) use storage::Kind;
pub(crate) use taker::Taker;
