//! The admission-only handle.

use core::fmt;
#[cfg(feature = "std")]
use core::time::Duration;

use super::calls::admission_calls;
use super::sealed::{Admits, Private};
use crate::meter::dispatch;
use crate::raw::Shared;
use crate::sync::Arc;

/// A handle that can only admit. It is the same type for every backing.
///
/// **Producers are not counted**, so one may live in a static, and dropping them all closes nothing.
/// Call [`close`](Self::close), or use a [`Sender`](crate::Sender), which closes as a channel's does.
///
/// ```
/// use permitq::{MpscQueue, WorkQueue};
///
/// let mut queue = MpscQueue::new(8);
/// let producer = queue.producer();
/// std::thread::spawn(move || {
///     producer.try_put(|| "hello").unwrap();
///     producer.close();
/// })
/// .join()
/// .unwrap();
/// assert_eq!(queue.try_take(), Some("hello"));
/// assert!(queue.is_finished());
/// ```
pub struct Producer<T> {
    shared: Arc<Shared<T>>,
    #[cfg(feature = "worker")]
    _key: Option<crate::sleep::Hold>,
}

impl<T> Producer<T> {
    pub(crate) fn new(shared: &Arc<Shared<T>>) -> Self {
        Self {
            shared: Arc::clone(shared),
            #[cfg(feature = "worker")]
            _key: shared.hold_key(),
        }
    }

    admission_calls!(
        pub,
        "let tx = queue.producer();",
        "let tx = queue.producer();"
    );
}

impl<T> Admits<T> for Producer<T> {
    #[inline(always)]
    fn permitq_shared(&self, _: Private) -> &Arc<Shared<T>> {
        &self.shared
    }
}

impl<T> Clone for Producer<T> {
    fn clone(&self) -> Self {
        Self::new(&self.shared)
    }
}

impl<T> fmt::Debug for Producer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shared.describe("Producer", f)
    }
}
