//! The byte budget.
//!
//! It guards no memory, so every access is `Relaxed`. A sleeper sees a change because a write to the
//! permit counter always follows it.

use core::ops::Deref;

use crossbeam_utils::CachePadded;

use crate::error::Refused;
use crate::sync::Ordering::Relaxed;
use crate::sync::{Arc, AtomicUsize};

pub(crate) type Weigh<T> = Arc<dyn Fn(&T) -> usize + Send + Sync>;

pub(crate) struct Budget<T> {
    pub(crate) bytes: Bytes,
    weigh: Weigh<T>,
}

/// A budget's account.
pub(crate) struct Bytes {
    used: CachePadded<AtomicUsize>,
    /// Free bytes that only the longest sleeper may have.
    set_aside: AtomicUsize,
    /// The size last refused, until bytes come back; otherwise zero. A size and not a flag, so that
    /// one noted just after they came back is seen to fit.
    refused: AtomicUsize,
    limit: usize,
}

impl<T> Budget<T> {
    #[inline]
    pub(crate) fn new(limit: usize, weigh: Weigh<T>) -> Self {
        let bytes = Bytes {
            used: CachePadded::new(AtomicUsize::new(0)),
            set_aside: AtomicUsize::new(0),
            refused: AtomicUsize::new(0),
            limit,
        };
        Self { bytes, weigh }
    }

    #[inline]
    pub(crate) fn weigh(&self, item: &T) -> usize {
        (self.weigh)(item)
    }
}

impl<T> Deref for Budget<T> {
    type Target = Bytes;

    #[inline]
    fn deref(&self) -> &Bytes {
        &self.bytes
    }
}

impl Bytes {
    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    #[inline]
    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Whether `bytes` would fit now. Only reads.
    #[inline]
    pub(crate) fn check(&self, bytes: usize) -> Result<(), Refused> {
        if bytes > self.limit {
            return Err(Refused::TooLarge);
        }
        self.plus_on_offer(self.used(), bytes)
            .map(drop)
            .ok_or(Refused::Full)
    }

    /// Whether a call has been refused for want of bytes, and still would be.
    #[inline]
    pub(crate) fn is_short(&self) -> bool {
        let refused = self.refused.load(Relaxed);
        refused > 0 && self.check(refused).is_err()
    }

    /// Notes a refusal of `bytes`. Returns whether it is news: otherwise, this only reads.
    #[inline]
    pub(crate) fn run_short(&self, bytes: usize) -> bool {
        let news = !self.is_short();
        if news {
            self.refused.store(bytes.max(1), Relaxed);
        }
        news
    }

    /// Takes `bytes`, if they fit.
    #[inline]
    pub(crate) fn charge(&self, bytes: usize) -> Result<(), Refused> {
        let charged = self
            .used
            .fetch_update(Relaxed, Relaxed, |used| self.plus_on_offer(used, bytes));
        charged.map(drop).map_err(|_| Refused::Full)
    }

    /// If `bytes` would fit in place of `charged`, raises that charge to cover them and returns it.
    #[inline]
    pub(crate) fn exchange(&self, charged: usize, bytes: usize) -> Option<usize> {
        // Only growth has to leave alone what is set aside.
        let plus = if bytes > charged {
            Self::plus_on_offer
        } else {
            Self::plus
        };
        let raise = |used: usize| Some(plus(self, used - charged, bytes)?.max(used));
        self.used.fetch_update(Relaxed, Relaxed, raise).ok()?;
        Some(charged.max(bytes))
    }

    #[inline]
    fn plus(&self, used: usize, bytes: usize) -> Option<usize> {
        used.checked_add(bytes).filter(|&total| total <= self.limit)
    }

    #[inline]
    fn plus_on_offer(&self, used: usize, bytes: usize) -> Option<usize> {
        let total = self.plus(used, bytes)?;
        self.plus(total, self.set_aside.load(Relaxed))
            .map(|_| total)
    }

    /// Replaces a charge of `charged` with one of `size`, overdrawing if it must. Returns the new
    /// charge, which is less than `size` only if the total would not fit a `usize`.
    #[inline]
    pub(crate) fn settle(&self, charged: usize, size: usize) -> usize {
        if size <= charged {
            self.release(charged - size);
            return size;
        }
        let extra = size - charged;
        let (Ok(before) | Err(before)) = self
            .used
            .fetch_update(Relaxed, Relaxed, |used| Some(used.saturating_add(extra)));
        charged + extra.min(usize::MAX - before)
    }

    #[inline]
    pub(crate) fn release(&self, bytes: usize) {
        if bytes > 0 {
            self.used.fetch_sub(bytes, Relaxed);
            if self.refused.load(Relaxed) > 0 {
                self.refused.store(0, Relaxed);
            }
        }
    }
}

#[cfg(feature = "std")]
impl Bytes {
    /// Keeps `bytes` from everyone but [`charge_set_aside`](Self::charge_set_aside), until this is called
    /// with zero.
    #[inline]
    pub(crate) fn set_aside(&self, bytes: usize) {
        self.set_aside.store(bytes, Relaxed);
    }

    /// Takes `bytes` if `needed` are free, set aside or not. Returns whether it did.
    #[inline]
    pub(crate) fn charge_set_aside(&self, needed: usize, bytes: usize) -> bool {
        let charge = |used| self.plus(used, needed).map(|_| used + bytes);
        self.used.fetch_update(Relaxed, Relaxed, charge).is_ok()
    }
}
