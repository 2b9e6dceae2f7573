//! The single consumer's one waker, which needs no line and no lock.
//!
//! The counter's flag for takers says who may touch the waker:
//!
//! | `occupied` | Flag | The cell belongs to |
//! |---|---|---|
//! | no | down | The consumer, who may put a waker in and raise the flag |
//! | yes | up | Nobody, until someone lowers the flag |
//! | yes | down | The consumer until it raises the flag, and then whoever lowers it, until the waker is out |

use std::mem;
use std::task::Waker;

use crate::raw::counter::{Counter, Sleeping, Word};
use crate::sleep::{drop_contained, nesting};
use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::fork::Origin;
use crate::sync::{AtomicBool, UnsafeCell};

pub(super) struct Bell {
    occupied: AtomicBool,
    sleeper: UnsafeCell<Option<(Waker, Origin)>>,
}

// SAFETY: the cell has one owner at a time, by the table above, and a `Waker` is `Send`.
unsafe impl Sync for Bell {}

impl Bell {
    pub(super) fn new() -> Self {
        Self {
            occupied: AtomicBool::new(false),
            sleeper: UnsafeCell::new(None),
        }
    }

    /// Puts `waker` in, and returns the counter as the flag went up. `None` if another thread has yet to
    /// finish taking the last one out.
    ///
    /// # Safety
    ///
    /// `counter` is this bell's queue's, and nothing else ever raises its flag for takers. Calls of this
    /// function happen one after another.
    #[inline]
    pub(super) unsafe fn hang(&self, counter: &Counter, waker: &Waker) -> Option<Word> {
        let waker = waker.clone();
        // SAFETY: the same conditions as this function's.
        unsafe { self.take_down(counter) };
        // Acquire pairs with `take`: the cell's last read comes before this write.
        if self.occupied.load(Acquire) {
            return None;
        }
        // SAFETY: the bell is not occupied, so the cell is the consumer's. It holds nothing to drop.
        self.sleeper
            .with_mut(|cell| unsafe { cell.write(Some((waker, Origin::here()))) });
        self.occupied.store(true, Relaxed);
        Some(counter.raise(Sleeping::Takers))
    }

    /// Wakes the consumer, if it is asleep.
    ///
    /// # Safety
    ///
    /// `counter` is this bell's queue's, and only [`hang`](Self::hang) ever raises its flag for takers.
    #[inline]
    pub(super) unsafe fn ring(&self, counter: &Counter) {
        // SAFETY: the same conditions as this function's.
        if let Some(waker) = unsafe { self.take(counter) } {
            nesting::wake(waker);
        }
    }

    /// Drops the waker, if it is still there.
    ///
    /// # Safety
    ///
    /// As for [`ring`](Self::ring).
    #[inline]
    pub(super) unsafe fn take_down(&self, counter: &Counter) {
        if self.occupied.load(Relaxed) {
            // SAFETY: the same conditions as this function's.
            drop_contained(unsafe { self.take(counter) });
        }
    }

    /// # Safety
    ///
    /// As for [`ring`](Self::ring).
    #[inline]
    unsafe fn take(&self, counter: &Counter) -> Option<Waker> {
        if !counter.lower(Sleeping::Takers) {
            return None;
        }
        // SAFETY: this thread lowered the flag, so the cell is its own, and that acquired the write.
        let sleeper = self.sleeper.with_mut(|cell| unsafe { (*cell).take() });
        // Release pairs with `hang`.
        self.occupied.store(false, Release);
        let (waker, origin) = sleeper?;
        if origin.is_inherited() {
            // It fell asleep before a fork. Its executor's locks may be held for ever.
            mem::forget(waker);
            return None;
        }
        Some(waker)
    }
}
