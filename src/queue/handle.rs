//! What every consuming handle holds, whatever its backing.

#[cfg(feature = "std")]
use core::task::{Context, Poll};

#[cfg(feature = "std")]
use crate::ops::wait::Poller;
use crate::raw::Consumer;

#[allow(missing_debug_implementations)] // Public only for the sealed trait's signatures.
pub struct Handle<T> {
    #[cfg(feature = "std")]
    poller: Poller<T>,
    pub(super) consumer: Consumer<T>,
}

impl<T> Handle<T> {
    pub(super) fn new(consumer: Consumer<T>) -> Self {
        Self {
            #[cfg(feature = "std")]
            poller: Poller::new(),
            consumer,
        }
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.poller.poll(&mut self.consumer, cx)
    }
}
