//! The primitives that the library synchronises with.
//!
//! `loom-tests` compiles these same sources with `--cfg permitq_loom`, which swaps in loom's.

#[cfg(feature = "std")]
pub(crate) mod fork;
#[cfg(permitq_loom)]
mod model;
#[cfg(not(permitq_loom))]
mod real;
mod stand_back;

pub(crate) use core::sync::atomic::Ordering;

#[cfg(permitq_loom)]
pub(crate) use model::*;
#[cfg(not(permitq_loom))]
pub(crate) use real::*;
pub(crate) use stand_back::StandBack;
