//! What a queue can have besides its capacity.

use core::fmt;
use core::panic::{RefUnwindSafe, UnwindSafe};

use crate::error::CapacityError;
#[cfg(feature = "stats")]
use crate::meter::stats::StatsLevel;
use crate::meter::{Budget, Metered, Weigh};
use crate::sync::Arc;

/// A byte budget and statistics, for a queue's `with_options`. A queue pays only for what it has.
///
/// ```
/// use permitq::{MpscQueue, Options, WorkQueue};
///
/// let queue = MpscQueue::with_options(1000, Options::new().byte_budget(1 << 20, String::len))?;
/// assert_eq!(queue.byte_budget(), Some(1 << 20));
/// # Ok::<(), permitq::CapacityError>(())
/// ```
#[must_use]
pub struct Options<T> {
    budget: Option<(usize, Weigh<T>)>,
    #[cfg(feature = "stats")]
    stats: Option<StatsLevel>,
}

// Nothing calls `weigh` until a queue has it, and a queue survives its panic.
impl<T> UnwindSafe for Options<T> {}
impl<T> RefUnwindSafe for Options<T> {}

impl<T> Options<T> {
    /// No budget and no statistics.
    ///
    /// ```
    /// # use permitq::{MpscQueue, Options, WorkQueue};
    /// let queue = MpscQueue::<u8>::with_options(8, Options::new()).unwrap();
    /// assert_eq!(queue.byte_budget(), None);
    /// ```
    pub const fn new() -> Self {
        Self {
            budget: None,
            #[cfg(feature = "stats")]
            stats: None,
        }
    }

    /// Bounds the queue by `bytes` as well as by count. `weigh` gives a built item's size; a closure
    /// may need its parameter's type written out. The queue owns `weigh`, so one that captures the
    /// queue's own handle or producer leaks both.
    ///
    /// An item over its estimate is still stored, because granted means stored. The budget is then
    /// overdrawn, and admits nothing until consumers have brought it back.
    /// [The guide](crate::guide::overflow#byte-budgets) says what each call is charged, and which
    /// promises a budget relaxes.
    ///
    /// ```
    /// # use permitq::{MpscQueue, Options, Refused, WorkQueue};
    /// let queue = MpscQueue::with_options(100, Options::new().byte_budget(8, String::len)).unwrap();
    /// queue.try_put_sized(4, || "longer than planned".to_owned()).unwrap();
    /// assert_eq!(queue.bytes_in_use(), 19);
    /// assert_eq!(queue.try_put(String::new), Err(Refused::Full));
    /// ```
    pub fn byte_budget(
        mut self,
        bytes: usize,
        weigh: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.budget = Some((bytes, Arc::new(weigh)));
        self
    }

    /// Keeps statistics, to be read with [`read_stats`](crate::WorkQueue::read_stats).
    ///
    /// ```
    /// # use permitq::{MpscQueue, Options, StatsLevel, WorkQueue};
    /// let queue = MpscQueue::with_options(8, Options::new().stats(StatsLevel::counts())).unwrap();
    /// queue.try_push('a').unwrap();
    /// assert_eq!(queue.read_stats().unwrap().counts.admitted, 1);
    /// ```
    #[cfg(feature = "stats")]
    pub fn stats(mut self, level: StatsLevel) -> Self {
        self.stats = Some(level);
        self
    }

    pub(crate) fn into_meter(self) -> Result<Option<Metered<T>>, CapacityError> {
        if let Some((0, _)) = self.budget {
            return Err(CapacityError::ZeroBudget);
        }
        let meter = Metered {
            budget: self.budget.map(|(bytes, weigh)| Budget::new(bytes, weigh)),
            #[cfg(feature = "stats")]
            recorder: self
                .stats
                .map(crate::meter::stats::Recorder::new)
                .transpose()?,
        };
        Ok(meter.if_active())
    }
}

impl<T> Default for Options<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Options<T> {
    fn clone(&self) -> Self {
        Self {
            budget: self.budget.clone(),
            #[cfg(feature = "stats")]
            stats: self.stats,
        }
    }
}

impl<T> fmt::Debug for Options<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("Options");
        options.field("byte_budget", &self.budget.as_ref().map(|(bytes, _)| bytes));
        #[cfg(feature = "stats")]
        options.field("stats", &self.stats);
        options.finish()
    }
}
