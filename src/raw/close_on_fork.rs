//! Closing a queue in a forked child, before `fork` returns there. That costs a put nothing.
//!
//! The fork handler can take no lock, so it walks a list of slots that only ever grows. A slot is used
//! again once its queue has gone.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};
use std::boxed::Box;
use std::sync::Mutex;
use std::vec::Vec;

use super::counter::Counter;
use super::per_process::PerProcess;
use super::shared::Shared;
use crate::sync::Arc;
use crate::sync::fork::Origin;

struct Slot {
    /// Null, or the counter of a queue that a [`CloseOnFork`] keeps alive.
    counter: AtomicPtr<Counter>,
    /// The process that put it there. Another library's fork handler may start a worker before ours runs.
    process: AtomicU32,
    /// Null, or a slot that has been leaked.
    older: AtomicPtr<Slot>,
}

/// Null, or a slot that has been leaked.
static NEWEST: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());
static VACANT: PerProcess<Mutex<Vec<&'static Slot>>> = PerProcess::new(Mutex::default);

/// While this lives, a forked child finds its copy of the queue closed.
pub(crate) struct CloseOnFork<T> {
    slot: &'static Slot,
    _queue: Arc<Shared<T>>,
}

impl<T> CloseOnFork<T> {
    pub(crate) fn new(queue: &Arc<Shared<T>>) -> Self {
        super::os::watch_forks();
        let vacant = VACANT.get().lock().ok().and_then(|mut vacant| vacant.pop());
        let slot = vacant.unwrap_or_else(add_slot);
        let counter = ptr::from_ref(queue.counter()).cast_mut();
        slot.process.store(Origin::here().id(), Relaxed);
        // Release pairs with `close_all`, which then sees the counter made, and whose it is.
        // No model needs this Release: none forks.
        slot.counter.store(counter, Release);
        Self {
            slot,
            _queue: Arc::clone(queue),
        }
    }
}

impl<T> Drop for CloseOnFork<T> {
    fn drop(&mut self) {
        // The queue's count of references is released after this, so whoever frees it has seen this.
        self.slot.counter.store(ptr::null_mut(), Relaxed);
        if let Ok(mut vacant) = VACANT.get().lock() {
            vacant.push(self.slot);
        }
    }
}

fn add_slot() -> &'static Slot {
    let slot: &'static Slot = Box::leak(Box::new(Slot {
        counter: AtomicPtr::default(),
        process: AtomicU32::new(0),
        older: AtomicPtr::default(),
    }));
    // Release pairs with `close_all`, which then sees the slot made.
    // No model needs this Release: none forks.
    let _ = NEWEST.fetch_update(Release, Relaxed, |older| {
        slot.older.store(older, Relaxed);
        Some(ptr::from_ref(slot).cast_mut())
    });
    slot
}

/// Wakes nobody, since every sleeper is the parent's.
///
/// # Safety
///
/// It is called from a child's fork handler.
#[cfg_attr(not(unix), allow(dead_code))]
pub(super) unsafe fn close_all() {
    // Acquire pairs with `add_slot`.
    // No model needs this Acquire: none forks.
    let mut next = NEWEST.load(Acquire);
    // SAFETY: slots are never freed.
    while let Some(slot) = unsafe { next.as_ref() } {
        // Acquire pairs with `CloseOnFork::new`.
        // No model needs this Acquire: none forks.
        let counter = slot.counter.load(Acquire);
        if !counter.is_null() && slot.process.load(Relaxed) != Origin::here().id() {
            // SAFETY: the slot is emptied before its queue can be freed. Only the parent's worker does that,
            // whose threads are gone, and whose future whoever forks must leave alone.
            unsafe { &*counter }.close(false);
        }
        next = slot.older.load(Relaxed);
    }
}
