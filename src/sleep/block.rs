//! Running a wait on the calling thread.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::parker::Parker;
use crate::sync::tuning::{SPINS, YIELDS};
use crate::sync::{Instant, pause, thread};

/// Polls `step` until it is ready, or for `timeout`. One too long for the clock never ends.
///
/// `step` gets no waker while it is only being tried, and one once the thread is about to sleep.
#[inline]
pub(crate) fn block<R>(
    timeout: Duration,
    mut step: impl FnMut(Option<&Waker>) -> Poll<R>,
) -> Option<R> {
    match step(None) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => spin_then_sleep(timeout, &mut step),
    }
}

/// The moments at which to look again before going to sleep, which costs two system calls. Each one
/// comes after a pause twice as long as the last, and the final few after a yield.
pub(crate) fn moments() -> impl Iterator<Item = ()> {
    let spins = (0..SPINS).map(|doublings| pause(1 << doublings));
    spins.chain((0..YIELDS).map(|_| thread::yield_now()))
}

#[cold]
fn spin_then_sleep<R>(
    timeout: Duration,
    step: &mut dyn FnMut(Option<&Waker>) -> Poll<R>,
) -> Option<R> {
    let deadline = (timeout < Duration::MAX)
        .then(|| Instant::now().checked_add(timeout))
        .flatten();
    let has_expired = || deadline.is_some_and(|deadline| deadline <= Instant::now());

    let mut moments = moments();
    while !has_expired() && moments.next().is_some() {
        if let Poll::Ready(result) = step(None) {
            return Some(result);
        }
    }
    if has_expired() {
        return None;
    }

    let parker = Parker::current();
    let waker = Waker::from(Arc::clone(&parker));
    loop {
        if let Poll::Ready(result) = step(Some(&waker)) {
            return Some(result);
        }
        if has_expired() {
            return None;
        }
        parker.sleep(deadline);
    }
}
