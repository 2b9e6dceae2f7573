//! Handing items to a consumer.

use alloc::vec::Vec;

use crate::meter::{Either, Meter, out_of_line_into};
use crate::raw::{Consumer, Engine, Taker};

/// Accounts for an item that is leaving for good.
#[inline(always)]
fn deliver<T, M: Meter<T>>(engine: &Engine<T, M>, tag: M::Tag) {
    engine.meter.dequeued(tag);
    engine.meter.deliver(1, M::charged(tag));
}

#[inline(always)]
pub(crate) fn try_take<T>(consumer: &mut Consumer<T>) -> Option<T> {
    match consumer.taker() {
        Either::Plain(mut taker) => take(&mut taker),
        Either::Metered(mut taker) => out_of_line_into(None, move || take(&mut taker)),
    }
}

/// Removes one item and frees its place.
#[inline(always)]
pub(crate) fn take<T, M: Meter<T>>(taker: &mut Taker<'_, T, M>) -> Option<T> {
    let engine = taker.engine();
    taker.take_and_free(move |tag| deliver(engine, tag))
}

/// Like [`take`], with the item's tag.
#[inline(always)]
pub(crate) fn remove<T, M: Meter<T>>(taker: &mut Taker<'_, T, M>) -> Option<(T, M::Tag)> {
    let (engine, mut kept) = (taker.engine(), M::Tag::default());
    let item = taker.take_and_free(|tag| {
        deliver(engine, tag);
        kept = tag;
    })?;
    Some((item, kept))
}

#[inline]
pub(crate) fn process<T, M: Meter<T>, R>(
    taker: &mut Taker<'_, T, M>,
    work: impl FnOnce(T) -> R,
) -> Option<R> {
    let (item, tag) = remove(taker)?;
    Some(taker.engine().meter.timed(tag, || work(item)))
}

#[inline]
pub(crate) fn process_batch<T, M: Meter<T>>(
    taker: &mut Taker<'_, T, M>,
    limit: usize,
    mut work: impl FnMut(T),
) -> usize {
    let engine = taker.engine();
    taker.drain(limit, |item, tag| {
        engine.meter.dequeued(tag);
        engine.meter.timed(tag, || work(item));
    })
}

#[inline]
pub(crate) fn drain_into<T, M: Meter<T>>(
    taker: &mut Taker<'_, T, M>,
    items: &mut Vec<T>,
    limit: usize,
) -> usize {
    let meter = &taker.engine().meter;
    if !meter.is_timed() {
        return taker.drain_into(items, limit);
    }
    // Timing an item takes a lock, which must not be done while a position is held.
    taker.drain(limit, |item, tag| {
        meter.dequeued(tag);
        items.push(item);
    })
}
