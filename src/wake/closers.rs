//! Those who wait for `close`. They need no flag, since every `close` looks for them.

use std::task::Waker;

use super::{Sleepers, Waitable};
use crate::sleep::{Broadcast, Ticket, drop_contained};

/// The caller must then look once more.
pub(crate) fn sleep(queue: &impl Waitable, ticket: Option<Ticket>, waker: &Waker) -> Ticket {
    queue.watch_forks();
    let (sleepers, waker) = (queue.sleepers(), waker.clone());
    let (ticket, old) =
        (sleepers.closers).change(|waiters| waiters.sleep(ticket, waker), Broadcast::review);
    drop_contained(old);
    ticket
}

pub(crate) fn leave(sleepers: &Sleepers, ticket: Ticket) {
    drop_contained(
        (sleepers.closers).change(|waiters| waiters.list.remove(ticket), Broadcast::review),
    );
}

pub(super) fn notify(sleepers: &Sleepers) {
    sleepers.closers.notify(Broadcast::review);
}
