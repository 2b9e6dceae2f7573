//! Knowing when a key's queue has no producer left, so that the worker can retire it.

use std::sync::Arc;
use std::task::Waker;

use super::wake;
use crate::sync::AtomicU64;
use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::fork::Origin;

/// No hold will be granted again.
const RETIRED: u64 = 1;
/// The last holder to go must signal.
const AWAITED: u64 = 2;
/// A hold has been granted since the worker last looked.
const USED: u64 = 4;
const HOLDER: u64 = 8;

/// Counts those who may yet put an item into a queue.
pub(crate) struct Lease {
    word: AtomicU64,
    signal: Waker,
    origin: Origin,
}

impl Lease {
    pub(crate) fn new(signal: Waker) -> Arc<Self> {
        Arc::new(Self {
            word: AtomicU64::new(0),
            signal,
            origin: Origin::here(),
        })
    }

    /// `None` once it is retired.
    pub(crate) fn hold(self: &Arc<Self>) -> Option<Hold> {
        let add = |word| (word & RETIRED == 0).then_some((word + HOLDER) | USED);
        self.word.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Hold(Arc::clone(self)))
    }

    /// Retires it, if nobody held it while `is_empty` said yes. If somebody did, the last to go signals.
    pub(crate) fn try_retire(&self, is_empty: impl FnOnce() -> bool) -> bool {
        let watch = |word| Some(word & !USED | AWAITED);
        // Acquire pairs with `Hold::drop`, so that `is_empty` sees what every former holder stored.
        let seen = self.word.fetch_update(Acquire, Relaxed, watch);
        let retire = || {
            self.word
                .compare_exchange(AWAITED, RETIRED, Relaxed, Relaxed)
        };
        seen.is_ok_and(|word| word < HOLDER) && is_empty() && retire().is_ok()
    }
}

/// Keeps a key from being retired.
pub(crate) struct Hold(Arc<Lease>);

impl Drop for Hold {
    fn drop(&mut self) {
        let is_last = |word| word / HOLDER == 1;
        let leave = |word| Some((word - HOLDER) & if is_last(word) { !AWAITED } else { !0 });
        // Release pairs with `try_retire`.
        // No model needs this Release: in each, the put wakes the worker, and that ends with a fence.
        let before = self.0.word.fetch_update(Release, Relaxed, leave);
        // A forked child has no worker, and may have inherited the signal's lock held.
        if before.is_ok_and(|word| is_last(word) && word & AWAITED != 0)
            && !self.0.origin.is_inherited()
        {
            wake(self.0.signal.clone());
        }
    }
}
