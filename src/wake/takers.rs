//! Consumers who take turns for single items.
//!
//! A review wakes the longest sleeper if more items are stored than have been spoken for by those woken
//! already. So when a woken taker leaves without its item, the next review passes the item on.

use std::task::Waker;

use super::{Flag, Waitable, load_with_flag};
use crate::sleep::{Due, Inheritable, News, Ticket, WaitList, drop_contained};

#[derive(Default)]
pub(super) struct Takers {
    list: WaitList,
    /// Those who have been woken, and have yet to leave or sleep again. Too few only costs a wake-up.
    woken: usize,
}

impl Takers {
    /// Follows the return of a ticket's holder, who was `asleep` or else had been woken.
    fn note_return(&mut self, asleep: &Option<Waker>) {
        self.woken = self.woken.saturating_sub(asleep.is_none().into());
    }
}

impl Inheritable for Takers {
    fn forget_inherited(&mut self) {
        self.list.forget_inherited();
        self.woken = 0;
    }
}

/// Joins, or keeps the turn of `ticket`. The waker is called at once if an item is there already.
#[inline(never)]
pub(crate) fn sleep(queue: &impl Waitable, ticket: Option<Ticket>, waker: &Waker) -> Ticket {
    queue.watch_forks();
    let waker = waker.clone();
    let sleep = |takers: &mut Takers| {
        let (kept, old) = takers.list.sleep(ticket, waker);
        if ticket.is_some() {
            takers.note_return(&old);
        }
        (kept, old)
    };
    let (ticket, old) =
        (queue.sleepers().takers).change(sleep, |takers, news| review(queue, takers, news));
    drop_contained(old);
    ticket
}

pub(crate) fn leave(queue: &impl Waitable, ticket: Ticket) {
    let leave = |takers: &mut Takers| {
        let old = takers.list.remove(ticket);
        takers.note_return(&old);
        old
    };
    drop_contained(
        (queue.sleepers().takers).change(leave, |takers, news| review(queue, takers, news)),
    );
}

pub(super) fn notify(queue: &impl Waitable) {
    (queue.sleepers().takers).notify(|takers, news| review(queue, takers, news));
}

fn review(queue: &impl Waitable, takers: &mut Takers, news: News) -> Due {
    if news.has_broken_waker() {
        takers.woken = 0;
    }
    if takers.list.is_empty() {
        // The flag comes down only once a call has found it up for nothing. Until then, a taker that
        // sleeps again need not raise it.
        if news.events() > 0 {
            queue.lower(Flag::Takers);
        }
        return Due::NOBODY;
    }
    let word = load_with_flag(queue, Flag::Takers, true);
    let items = match queue.is_finished_at(word) {
        true => usize::MAX,
        false => queue.deliverable(word),
    };
    if items <= takers.woken {
        return Due::NOBODY;
    }
    takers.woken += 1;
    Due {
        waker: takers.list.pop_first(),
        more: !takers.list.is_empty() && items > takers.woken,
    }
}
