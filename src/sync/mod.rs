//! The primitives that the library synchronises with.
//!
//! `loom-tests` compiles these same sources with `--cfg permitq_loom`, which swaps in loom's.

mod cas_backoff;
#[cfg(feature = "std")]
pub(crate) mod fork;
#[cfg(permitq_loom)]
mod model;
#[cfg(not(permitq_loom))]
mod real;
#[cfg(all(feature = "std", not(permitq_loom)))]
mod stall_word;

pub(crate) use core::sync::atomic::Ordering;

pub(crate) use cas_backoff::CasBackoff;
#[cfg(permitq_loom)]
pub(crate) use model::*;
#[cfg(not(permitq_loom))]
pub(crate) use real::*;

/// Takes a lock whether or not a holder has panicked. The library outlives a panic in a caller's code,
/// so its locks must too.
#[cfg(feature = "std")]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poison| poison.into_inner())
}

/// Reading the clock panics on bare WebAssembly.
#[cfg(feature = "std")]
pub(crate) const HAS_CLOCK: bool = cfg!(not(all(target_family = "wasm", target_os = "unknown")));
