//! Those who wait for `close`. Every `close` looks for them, so they need no flag in the counter.

use std::task::Waker;

use super::{Sleepers, Waitable};
use crate::sleep::{Broadcast, Ticket, drop_contained};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::fence;

/// The caller must then look once more.
pub(crate) fn sleep(queue: &impl Waitable, ticket: Option<Ticket>, waker: &Waker) -> Ticket {
    queue.watch_forks();
    let (sleepers, waker) = (queue.sleepers(), waker.clone());
    let join = |list: &mut Broadcast| {
        sleepers.has_had_closers.store(true, Relaxed);
        list.sleep(ticket, waker)
    };
    let (ticket, old) = sleepers.closers.change(join, Broadcast::review);
    drop_contained(old);
    ticket
}

pub(crate) fn leave(sleepers: &Sleepers, ticket: Ticket) {
    let leave = |list: &mut Broadcast| list.leave(ticket);
    drop_contained(sleepers.closers.change(leave, Broadcast::review));
}

#[inline]
pub(super) fn notify(sleepers: &Sleepers) {
    // Pairs with the fence that ends a sleeper's visit to the lock: either it sees the close, or this sees it.
    fence(SeqCst);
    if sleepers.has_had_closers.load(Relaxed) {
        sleepers.closers.notify(Broadcast::review);
    }
}
