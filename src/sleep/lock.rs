//! A lock around sleepers, which whoever wakes them never waits for.
//!
//! Every visit to the lock ends with a **review**: a function that looks at the sleepers and at the
//! world, and names the next one who is due. That waker is called once the lock is released, and the
//! review is repeated for as long as more are due.
//!
//! `try_*` calls wake sleepers, and must not hang even in a forked child where the lock's holder no
//! longer exists. So they only try the lock. If it is held they leave their news beside it, and the
//! holder, who looks for news on the way out, reviews again on their behalf.

use std::sync::TryLockError;
use std::task::Waker;

use super::waker::wake;
use crate::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::fork::Origin;
use crate::sync::{AtomicUsize, Mutex, MutexGuard, fence, lock};

/// What has happened since the last review.
#[derive(Clone, Copy)]
pub(crate) struct News(usize);

impl News {
    const NONE: usize = 0;
    const MORE_ARE_DUE: usize = 1;
    const BROKEN_WAKER: usize = 2;
    const EVENT: usize = 4;

    /// How many times [`WakeLock::notify`] was called.
    #[inline]
    pub(crate) fn events(self) -> usize {
        self.0 / Self::EVENT
    }

    /// Whether a waker panicked, so that its sleeper may never come for what it was woken for.
    #[inline]
    pub(crate) fn has_broken_waker(self) -> bool {
        self.0 & Self::BROKEN_WAKER != 0
    }
}

/// A review's result.
pub(crate) struct Due {
    pub(crate) waker: Option<Waker>,
    /// Whether someone else is due after that one.
    pub(crate) more: bool,
}

impl Due {
    pub(crate) const NOBODY: Self = Self {
        waker: None,
        more: false,
    };
}

/// Sleepers that a forked child may find in its copy of the lock.
pub(crate) trait Inheritable {
    /// Gives up on those who slept before the fork. Their wakers must be leaked, neither called nor
    /// dropped: their executor's locks may be held for ever.
    fn forget_inherited(&mut self);
}

pub(crate) struct WakeLock<S> {
    /// With the process that they belong to, from the first visit on.
    sleepers: Mutex<(Origin, S)>,
    news: AtomicUsize,
}

type Guard<'a, S> = MutexGuard<'a, (Origin, S)>;

impl<S: Default + Inheritable> WakeLock<S> {
    /// On some systems a mutex allocates at its first use. So where that matters, `change` must come before `notify`.
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self {
            sleepers: Mutex::new((Origin::NOWHERE, S::default())),
            news: AtomicUsize::new(News::NONE),
        }
    }

    /// Waits for the lock, runs `change`, and reviews. Neither closure may run a caller's code.
    #[inline(always)]
    pub(crate) fn change<R>(
        &self,
        change: impl FnOnce(&mut S) -> R,
        review: impl Fn(&mut S, News) -> Due,
    ) -> R {
        let mut guard = of_this_process(lock(&self.sleepers));
        let result = change(&mut guard.1);
        self.review_once(guard, News::NONE, &review);
        self.review_news(review);
        result
    }

    /// Has the sleepers reviewed, because of an event. Neither blocks nor allocates.
    #[inline(always)]
    pub(crate) fn notify(&self, review: impl Fn(&mut S, News) -> Due) {
        match self.try_lock() {
            Some(guard) => self.review_once(guard, News::EVENT, &review),
            // Release pairs with `review_repeatedly`.
            None => _ = self.news.fetch_add(News::EVENT, Release),
        }
        self.review_news(review);
    }

    /// Has them reviewed because a waker has panicked, whose call had been put off.
    pub(crate) fn notify_broken_waker(&self, review: impl Fn(&mut S, News) -> Due) {
        self.news.fetch_or(News::BROKEN_WAKER, Relaxed);
        self.review_news(review);
    }

    #[inline(always)]
    fn review_once(
        &self,
        mut guard: Guard<'_, S>,
        news: usize,
        review: &impl Fn(&mut S, News) -> Due,
    ) {
        let due = review(&mut guard.1, News(news));
        drop(guard);
        if due.waker.is_some_and(|waker| !wake(waker)) {
            self.news.fetch_or(News::BROKEN_WAKER, Relaxed);
        } else if due.more {
            self.news.fetch_or(News::MORE_ARE_DUE, Relaxed);
        }
    }

    /// Reviews for as long as there is news and nobody else holds the lock.
    #[inline(always)]
    fn review_news(&self, review: impl Fn(&mut S, News) -> Due) {
        if self.has_news() {
            self.review_repeatedly(review);
        }
    }

    #[inline(never)]
    fn review_repeatedly(&self, review: impl Fn(&mut S, News) -> Due) {
        while let Some(guard) = self.try_lock() {
            // Acquire pairs with `notify`: the review sees the event.
            self.review_once(guard, self.news.swap(News::NONE, Acquire), &review);
            if !self.has_news() {
                break;
            }
        }
    }

    #[inline(always)]
    fn has_news(&self) -> bool {
        // Pairs with itself. It follows both leaving news and releasing the lock, so either the one who
        // left the news finds the lock free, or its holder finds the news.
        fence(SeqCst);
        self.news.load(Relaxed) != News::NONE
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<Guard<'_, S>> {
        Some(of_this_process(match self.sleepers.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        }))
    }
}

#[inline(always)]
fn of_this_process<S: Inheritable>(mut guard: Guard<'_, S>) -> Guard<'_, S> {
    #[cold]
    fn adopt<S: Inheritable>((origin, sleepers): &mut (Origin, S)) {
        sleepers.forget_inherited();
        *origin = Origin::here();
    }

    if guard.0.is_inherited() {
        adopt(&mut guard);
    }
    guard
}
