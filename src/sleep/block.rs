//! Running a wait on the calling thread.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::waker::wake_deferred;
use crate::sync::tuning::{SPINS, YIELDS};
use crate::sync::{HAS_CLOCK, Instant, Parker, Unparker, pause, thread};

/// How long a stalled thread first sleeps. Each time after that is twice as long, up to the longest.
const FIRST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_secs(1);

/// One try at ending a wait.
pub(crate) enum Attempt<R> {
    Ready(R),
    /// The waker will be called.
    Pending,
    /// It is behind a store in flight, whose producer may just have missed the waker. So it must look again
    /// after a while.
    Stalled,
}

impl<R> From<Poll<R>> for Attempt<R> {
    #[inline]
    fn from(poll: Poll<R>) -> Self {
        match poll {
            Poll::Ready(result) => Self::Ready(result),
            Poll::Pending => Self::Pending,
        }
    }
}

/// A waker that unparks a thread. It needs no `thread::current()`, which aborts late in a thread's exit.
pub(crate) struct ThreadWaker(Unparker);

impl ThreadWaker {
    pub(crate) fn of(parker: &Parker) -> Waker {
        Arc::new(Self(parker.unparker().clone())).into()
    }
}

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Tries `step` until it is ready, or for `timeout`. One too long for the clock never ends.
///
/// `step` gets no waker while it is only being tried, and one once the thread is about to sleep.
#[inline]
pub(crate) fn block<R, A: Into<Attempt<R>>>(
    timeout: Duration,
    mut step: impl FnMut(Option<&Waker>) -> A,
) -> Option<R> {
    match step(None).into() {
        Attempt::Ready(result) => Some(result),
        _ if timeout.is_zero() => None,
        _ => spin_then_sleep(timeout, &mut |waker| step(waker).into()),
    }
}

/// The moments at which to look again before going to sleep, which costs two system calls. Each one
/// comes after a pause twice as long as the last.
pub(crate) fn spins() -> impl Iterator<Item = ()> {
    (0..SPINS).map(|doublings| pause(1 << doublings))
}

#[cold]
fn spin_then_sleep<R>(
    timeout: Duration,
    step: &mut dyn FnMut(Option<&Waker>) -> Attempt<R>,
) -> Option<R> {
    let deadline = (timeout < Duration::MAX)
        .then(|| Instant::now().checked_add(timeout))
        .flatten();
    let time_left = || deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let has_expired = || time_left() == Some(Duration::ZERO);

    let mut moments = spins().chain((0..YIELDS).map(|_| thread::yield_now()));
    while !has_expired() && moments.next().is_some() {
        if let Attempt::Ready(result) = step(None) {
            return Some(result);
        }
    }
    if has_expired() {
        return None;
    }

    let (parker, mut next_nap) = (Parker::new(), FIRST_NAP);
    let waker = ThreadWaker::of(&parker);
    loop {
        let nap = match step(Some(&waker)) {
            Attempt::Ready(result) => return Some(result),
            Attempt::Pending => None,
            Attempt::Stalled => {
                // The producer may need this processor.
                thread::yield_now();
                if !HAS_CLOCK {
                    // A timed sleep would read it.
                    wake_deferred();
                    continue;
                }
                let nap = next_nap;
                next_nap = LONGEST_NAP.min(2 * nap);
                Some(nap)
            }
        };
        wake_deferred();
        match time_left().into_iter().chain(nap).min() {
            None => parker.park(),
            Some(Duration::ZERO) => return None,
            Some(time) => parker.park_timeout(time),
        }
    }
}
