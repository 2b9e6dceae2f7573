//! The admission-only handle that closes the queue when the last one goes.

use core::fmt;
#[cfg(feature = "std")]
use core::time::Duration;

use super::calls::admission_calls;
use super::producer::Producer;
use super::sealed::{Admits, Private};
use crate::meter::dispatch;
use crate::raw::Shared;
use crate::sync::Arc;

/// A [`Producer`] that is counted, as a channel's sender is: **dropping the last one closes the
/// queue**, also during a panic.
///
/// ```
/// let (sender, queue) = permitq::channel(2);
/// for first in [1, 3] {
///     let sender = sender.clone();
///     std::thread::spawn(move || (first..first + 2).try_for_each(|n| sender.push(n)));
/// }
/// drop(sender);
/// assert_eq!(queue.into_iter().sum::<u32>(), 10);
/// ```
pub struct Sender<T> {
    shared: Arc<Shared<T>>,
}

impl<T> Sender<T> {
    pub(super) fn new(shared: &Arc<Shared<T>>) -> Self {
        shared.add_sender();
        Self {
            shared: Arc::clone(shared),
        }
    }

    /// A handle that does not keep the queue open, like a channel's weak sender.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let queue = MpscQueue::<u8>::new(1);
    /// let sender = queue.sender();
    /// let weak = sender.producer();
    /// drop(sender);
    /// assert!(weak.is_closed());
    /// ```
    pub fn producer(&self) -> Producer<T> {
        Producer::new(&self.shared)
    }

    admission_calls!(pub, "let tx = queue.sender();", "let tx = queue.sender();");
}

impl<T> Admits<T> for Sender<T> {
    #[inline(always)]
    fn permitq_shared(&self, _: Private) -> &Arc<Shared<T>> {
        &self.shared
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self::new(&self.shared)
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.shared.remove_sender();
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shared.describe("Sender", f)
    }
}
