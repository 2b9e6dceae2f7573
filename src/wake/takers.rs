//! Consumers who wait for single items.
//!
//! Several take turns. A review wakes the longest sleeper if more items are stored than have been spoken for by
//! those woken already. So when a woken taker leaves without its item, the next review passes the item on.
//!
//! A sole consumer has only a waker, which any store takes. Once woken, it has nothing to leave.

use std::mem;
use std::task::Waker;

use super::{Flag, Waitable, load_with_flag};
use crate::meter::out_of_line;
use crate::sleep::{Due, Inheritable, News, Ticket, WaitList, drop_contained};

#[derive(Default)]
pub(super) struct Takers {
    several: WaitList,
    sole: Option<Waker>,
}

impl Inheritable for Takers {
    fn forget_inherited(&mut self) {
        self.several.forget_inherited(None);
        mem::forget(self.sole.take());
    }
}

/// Joins, or keeps the turn of `ticket`. The waker is called at once if an item is there already.
#[inline(never)]
pub(crate) fn sleep(queue: &impl Waitable, ticket: Option<Ticket>, waker: &Waker) -> Ticket {
    queue.watch_forks();
    let waker = waker.clone();
    change(queue, |it| it.several.sleep(ticket, waker, |_, _| ()))
}

#[inline(never)]
pub(crate) fn leave(queue: &impl Waitable, ticket: Ticket) {
    let leave = |it: &mut Takers| it.several.leave(ticket)?.1;
    change(queue, |it| ((), leave(it)));
}

/// Replaces the sole consumer's waker. Returns the counter, at which the caller must look once more.
#[inline(always)]
pub(crate) fn sleep_alone<Q: Waitable>(queue: &Q, waker: &Waker) -> Q::Word {
    queue.watch_forks();
    let (takers, waker) = (&queue.sleepers().takers, waker.clone());
    let sleep = |it: &mut Takers| (it.sole.replace(waker), queue.raise(Flag::Takers));
    let (old, word) = takers.change(sleep, |it, news| review_sole(queue, it, news));
    drop_contained(old);
    word
}

#[inline(always)]
pub(crate) fn leave_alone<Q: Waitable>(queue: &Q) {
    // The flag is up for as long as the waker is there.
    if Q::has(queue.load(), Flag::Takers) {
        let takers = &queue.sleepers().takers;
        let review = |it: &mut Takers, news| review_sole(queue, it, news);
        out_of_line(|| drop_contained(takers.change(|it| take_sole(queue, it), review)));
    }
}

#[inline(always)]
pub(super) fn notify(queue: &impl Waitable) {
    let takers = &queue.sleepers().takers;
    match queue.is_multi_consumer() {
        true => out_of_line(move || takers.notify(|it, news| review(queue, &mut it.several, news))),
        false => out_of_line(move || takers.notify(|it, news| review_sole(queue, it, news))),
    }
}

/// `change` also returns a waker to drop.
#[inline(always)]
fn change<R>(queue: &impl Waitable, change: impl FnOnce(&mut Takers) -> (R, Option<Waker>)) -> R {
    let takers = &queue.sleepers().takers;
    let (result, old) = takers.change(change, |it, news| review(queue, &mut it.several, news));
    drop_contained(old);
    result
}

#[inline(always)]
fn take_sole(queue: &impl Waitable, takers: &mut Takers) -> Option<Waker> {
    queue.lower(Flag::Takers);
    takers.sole.take()
}

#[inline(always)]
fn review_sole(queue: &impl Waitable, takers: &mut Takers, news: News) -> Due {
    let waker = (news.events() > 0)
        .then(|| take_sole(queue, takers))
        .flatten();
    Due { waker, more: false }
}

#[inline]
fn review<Q: Waitable>(queue: &Q, list: &mut WaitList, news: News) -> Due {
    if news.has_broken_waker() {
        list.forget_woken(None);
    }
    let word = load_with_flag(queue, Flag::Takers, list.asleep() > 0);
    let items = match queue.is_finished_at(word) {
        true => usize::MAX,
        false => queue.deliverable(word),
    };
    let waker = (items > list.woken()).then(|| list.wake_next()).flatten();
    if list.asleep() == 0 && Q::has(word, Flag::Takers) {
        queue.lower(Flag::Takers);
    }
    let more = list.asleep() > 0 && items > list.woken();
    Due { waker, more }
}
