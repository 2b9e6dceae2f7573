//! Wakers that say which of many things woke them.

use std::mem;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::vec::Vec;

use crate::sync::{Mutex, lock};

/// The numbers that have been signalled, and whom to wake for the next. Its lock is held for a few
/// instructions, so a producer that signals never waits for a batch to be cut.
pub(crate) struct Inbox(Mutex<(Vec<u64>, Option<Waker>)>);

impl Inbox {
    pub(crate) fn new() -> Arc<Self> {
        // A signal from the worker's own queue does not allocate.
        Arc::new(Self(Mutex::new((Vec::with_capacity(4), None))))
    }

    /// A waker that signals `number`.
    pub(crate) fn signal_for(self: &Arc<Self>, number: u64) -> Waker {
        Arc::new(Signal(Arc::clone(self), number)).into()
    }

    /// Moves the numbers signalled to `signals`. If there is a `reader`, the next signal wakes it instead.
    pub(crate) fn read(&self, signals: &mut impl Extend<u64>, reader: Option<&Waker>) {
        // Declared first, so that the one that it replaces is dropped outside the lock.
        let mut reader = reader.cloned();
        let (numbers, waker) = &mut *lock(&self.0);
        signals.extend(numbers.drain(..));
        if reader.is_some() {
            mem::swap(waker, &mut reader);
        }
    }

    /// Leaves the numbers for whoever reads next.
    pub(crate) fn forget_reader(&self) -> Option<Waker> {
        lock(&self.0).1.take()
    }
}

/// Wakes the reader, and signals nothing.
impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        self.forget_reader().into_iter().for_each(Waker::wake);
    }
}

struct Signal(Arc<Inbox>, u64);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let reader = {
            let (numbers, reader) = &mut *lock(&self.0.0);
            numbers.push(self.1);
            reader.take()
        };
        // This waker stands in for the reader, so the call is not put off as a nested one would be.
        reader.into_iter().for_each(Waker::wake);
    }
}
