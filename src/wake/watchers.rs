//! Consumers who wait until a number of items are stored, or behind a store in flight.
//!
//! The least that any of them wants is published beside their lock. A put compares with that, so below
//! the threshold it takes no lock and wakes nobody. At the threshold they are all woken, and those who
//! want more sleep again.
//!
//! A producer reads the counter's flags when it takes its position, which is before it writes its slot. If
//! it is descheduled in between, a consumer that raises a flag now has come too late. So that consumer
//! notes the position in the **stall**, at which every producer glances after its write. Without a fence,
//! which would double the cost of a push, the glance can miss the note while the write is still on its way
//! to the consumer. So the consumer must look again a little later.

use std::task::Waker;

use super::{Flag, Hints, Waitable};
use crate::meter::Bytes;
use crate::sleep::{Broadcast, Due, News, Ticket, drop_contained};
use crate::sync::Ordering::Relaxed;

/// Set in a stall that holds a position.
const AWAITED: u64 = 1 << 32;

/// What a watcher waits for: this many items, or at least one item and this many bytes in use.
#[derive(Clone, Copy)]
pub(crate) struct Want {
    pub(crate) items: usize,
    pub(crate) bytes: usize,
}

impl Want {
    /// No number of items or bytes is enough.
    pub(crate) const NOTHING: Self = Self::items(usize::MAX);

    pub(crate) const fn items(items: usize) -> Self {
        Self {
            items,
            bytes: usize::MAX,
        }
    }
}

impl Hints {
    #[inline]
    fn least_want(&self) -> Want {
        Want {
            items: self.least_items.load(Relaxed),
            bytes: self.least_bytes.load(Relaxed),
        }
    }

    #[inline]
    fn set_least_want(&self, want: Want) {
        self.least_items.store(want.items, Relaxed);
        self.least_bytes.store(want.bytes, Relaxed);
    }
}

/// If `word` ends a wait for `want`, how many items the watcher should find. Some of them may still be in
/// flight.
#[inline]
pub(crate) fn due<Q: Waitable>(queue: &Q, word: Q::Word, want: Want) -> Option<usize> {
    let stored = queue.deliverable(word);
    if stored >= want.items {
        return Some(want.items);
    }
    // Waiting for more is pointless once producers cannot add any.
    let is_spent =
        |bytes: &Bytes| bytes.used() >= want.bytes.min(bytes.limit()) || bytes.is_short();
    let no_bytes = queue.bytes().is_some_and(is_spent);
    let is_full =
        !queue.admits(word) || no_bytes || queue.sleepers().hints.short_of_room.load(Relaxed);
    (stored > 0 && is_full).then_some(stored)
}

#[inline]
pub(super) fn is_any_due<Q: Waitable>(queue: &Q, word: Q::Word) -> bool {
    due(queue, word, queue.sleepers().hints.least_want()).is_some()
}

#[inline]
pub(super) fn has_stall_ended(queue: &impl Waitable) -> bool {
    let stall = queue.sleepers().hints.stall.load();
    stall != 0 && queue.may_have_landed(stall as u32)
}

/// Sleeps until `want` is met, or the store at the position `behind` lands. The ticket stays the same for
/// as long as its holder has not been woken. Returns the counter, at which the caller must look once more.
pub(crate) fn sleep<Q: Waitable>(
    queue: &Q,
    ticket: Option<Ticket>,
    waker: &Waker,
    want: Want,
    behind: Option<u32>,
) -> (Ticket, Q::Word) {
    queue.watch_forks();
    let (sleepers, waker) = (queue.sleepers(), waker.clone());
    let join = |waiters: &mut Broadcast| {
        let (ticket, old) = waiters.sleep(ticket, waker);
        let others = match waiters.len() {
            1 => want,
            _ => sleepers.hints.least_want(),
        };
        sleepers.hints.set_least_want(Want {
            items: want.items.min(others.items),
            bytes: want.bytes.min(others.bytes),
        });
        // One position is enough. If another is here already, one of the two has landed, since each was the
        // oldest in flight. That is either this one, which its consumer is about to see, or the other, for
        // which the next store wakes everyone.
        if let Some(position) = behind.filter(|_| sleepers.hints.stall.load() == 0) {
            sleepers.hints.stall.store(AWAITED | u64::from(position));
        }
        (ticket, old, queue.raise(Flag::Watchers))
    };
    let (ticket, old, word) = sleepers
        .watchers
        .change(join, |list, news| review(queue, list, news));
    drop_contained(old);
    (ticket, word)
}

/// Says that enough time has passed for a write that missed the stall to have arrived.
pub(crate) fn outwait_stores(queue: &impl Waitable) {
    queue.sleepers().hints.stall.outwait_stores();
}

#[inline(never)]
pub(crate) fn leave<Q: Waitable>(queue: &Q, ticket: Ticket) {
    // The flag is up for as long as anyone is in the list.
    if Q::has(queue.load(), Flag::Watchers) {
        let watchers = &queue.sleepers().watchers;
        let leave = |list: &mut Broadcast| list.leave(ticket);
        drop_contained(watchers.change(leave, |list, news| review(queue, list, news)));
    }
}

#[cold]
#[inline(never)]
pub(super) fn notify(queue: &impl Waitable) {
    let watchers = &queue.sleepers().watchers;
    watchers.notify(|list, news| review(queue, list, news));
}

#[inline]
fn review<Q: Waitable>(queue: &Q, waiters: &mut Broadcast, news: News) -> Due {
    let (sleepers, due) = (queue.sleepers(), waiters.review(news));
    if waiters.len() == 0 || news.events() > 0 {
        sleepers.hints.set_least_want(Want::NOTHING);
        if sleepers.hints.stall.load() != 0 {
            sleepers.hints.stall.store(0);
        }
    }
    if waiters.len() == 0 && Q::has(queue.load(), Flag::Watchers) {
        queue.lower(Flag::Watchers);
    }
    due
}
