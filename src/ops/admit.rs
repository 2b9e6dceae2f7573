//! Admitting one item: the place first, then its bytes, then the item.

use core::mem;

use crate::error::{Refused, Rejected};
use crate::meter::{Event, Meter};
use crate::raw::{Engine, Places};

/// What became of a place granted to [`try_put_if`](crate::WorkQueue::try_put_if).
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Admission {
    /// The closure built an item, and it is stored.
    Admitted,
    /// The closure returned `None`, and the place went back.
    Declined,
}

/// One held place, and the bytes charged with it. Dropping it gives both back.
pub(crate) struct HeldPlace<'a, T, M: Meter<T>> {
    place: Places<'a, T, M>,
    tag: M::Tag,
}

impl<'a, T, M: Meter<T>> HeldPlace<'a, T, M> {
    /// A place newly granted, with `charged` bytes.
    #[inline(always)]
    pub(crate) fn open(place: Places<'a, T, M>, charged: usize) -> Self {
        let tag = place.engine().meter.open(charged);
        Self { place, tag }
    }

    /// A place whose tag exists already, as that of an item just removed does.
    #[inline]
    pub(crate) fn inherit(place: Places<'a, T, M>, tag: M::Tag) -> Self {
        Self { place, tag }
    }

    #[inline]
    pub(crate) fn engine(&self) -> &'a Engine<T, M> {
        self.place.engine()
    }

    /// Takes over `bytes` that an evicted item was charged.
    pub(crate) fn absorb(&mut self, bytes: usize) {
        self.tag = M::recharged(self.tag, M::charged(self.tag) + bytes);
    }

    /// Raises this place's charge to `bytes`. Returns whether they fit the budget.
    pub(crate) fn cover(&mut self, bytes: usize) -> bool {
        self.engine().meter.budget().is_none_or(|budget| {
            let charged = budget.exchange(M::charged(self.tag), bytes);
            charged
                .map(|charged| self.tag = M::recharged(self.tag, charged))
                .is_some()
        })
    }

    /// Admits a new item. After `close_and_clear` it is dropped at once.
    ///
    /// Call this, `fill_weighed` or `store` once. They take `&mut self` and not `self` for speed: a
    /// move would copy fields that were only just written, which the processor does slowly.
    #[inline(always)]
    pub(crate) fn fill(&mut self, item: T) {
        let size = self.engine().meter.weigh(&item);
        self.fill_weighed(item, size);
    }

    #[inline(always)]
    pub(crate) fn fill_weighed(&mut self, item: T, size: usize) {
        let (engine, opened) = (self.engine(), self.tag);
        self.tag = engine.meter.settle(opened, size);
        // Recorded before a consumer can remove the item.
        engine.meter.admitted(opened, || engine.stored() + 1);
        if let Err(late) = self.store_settled(opened, item, 0) {
            engine.discard(late, M::Tag::default());
        }
    }

    /// Stores an item of `size` bytes. It comes back if the queue has been cleared.
    #[inline]
    pub(crate) fn store(&mut self, item: T, size: usize, failures: u32) -> Result<(), T> {
        let opened = self.tag;
        self.tag = self.engine().meter.settle(opened, size);
        self.store_settled(opened, item, failures)
    }

    #[inline(always)]
    fn store_settled(&mut self, opened: M::Tag, item: T, failures: u32) -> Result<(), T> {
        let settled = mem::take(&mut self.tag);
        if let Err(item) = self.place.store(item, settled, failures) {
            self.tag = settled;
            return Err(item);
        }
        if M::charged(settled) < M::charged(opened) {
            self.engine().announce_bytes();
        }
        Ok(())
    }
}

impl<T, M: Meter<T>> Drop for HeldPlace<'_, T, M> {
    #[inline(always)]
    fn drop(&mut self) {
        self.engine().meter.release(self.tag);
    }
}

/// Whether a place, and `bytes` of any budget, are free now.
#[inline]
fn has_room<T, M: Meter<T>>(engine: &Engine<T, M>, bytes: usize) -> Result<(), Refused> {
    let counter = engine.counter();
    let place = counter.available(counter.load(), 1).map(drop);
    let Some(budget) = engine.meter.budget() else {
        return place;
    };
    match (place, budget.check(bytes)) {
        // Of two reasons, give the one that waiting cannot mend.
        (Err(Refused::Full), Err(reason)) => Err(reason),
        (Ok(()), Err(Refused::Full)) => {
            // Items seldom add up to the budget exactly, so only a refusal shows it to be full.
            if budget.run_short(bytes) {
                engine.announce_shortage();
            }
            Err(Refused::Full)
        }
        (place, bytes) => place.and(bytes),
    }
}

/// Takes from `least` to `most` places for items of unknown size, which need one byte free.
#[inline(always)]
pub(crate) fn claim_unsized<T, M: Meter<T>>(
    engine: &Engine<T, M>,
    least: usize,
    most: usize,
) -> Result<Places<'_, T, M>, Refused> {
    if least > 0 && engine.meter.budget().is_some() {
        has_room(engine, 1)?;
    }
    engine.claim(least, most)
}

/// Takes `count` places and, if there is a budget, charges it `estimate` bytes for them. A refusal is
/// not counted.
#[inline(always)]
pub(crate) fn claim<T, M: Meter<T>>(
    engine: &Engine<T, M>,
    count: usize,
    estimate: Option<usize>,
) -> Result<Places<'_, T, M>, Refused> {
    if count > 1 && count > engine.counter().capacity() {
        return Err(Refused::TooLarge);
    }
    let Some((budget, bytes)) = engine.meter.budget().zip(estimate) else {
        return claim_unsized(engine, count, count);
    };
    has_room(engine, bytes)?;
    let places = engine.claim(count, count)?;
    budget.charge(bytes)?;
    engine.announce_shortage();
    Ok(places)
}

/// [`claim`] for one place, which then holds its bytes.
#[inline(always)]
pub(crate) fn hold<T, M: Meter<T>>(
    engine: &Engine<T, M>,
    estimate: Option<usize>,
) -> Result<HeldPlace<'_, T, M>, Refused> {
    let estimate = estimate.filter(|_| engine.meter.budget().is_some());
    Ok(HeldPlace::open(
        claim(engine, 1, estimate)?,
        estimate.unwrap_or(0),
    ))
}

/// Counts a refusal that is on its way to the caller.
#[inline(always)]
pub(crate) fn refuse<T, M: Meter<T>>(engine: &Engine<T, M>, reason: Refused) -> Refused {
    engine.meter.count(Event::Refused(reason));
    reason
}

#[inline(always)]
pub(crate) fn try_reserve<T, M: Meter<T>>(
    engine: &Engine<T, M>,
    estimate: Option<usize>,
) -> Result<HeldPlace<'_, T, M>, Refused> {
    hold(engine, estimate).map_err(|reason| refuse(engine, reason))
}

pub(crate) fn try_reserve_many<T, M: Meter<T>>(
    engine: &Engine<T, M>,
    count: usize,
) -> Result<Places<'_, T, M>, Refused> {
    claim(engine, count, None).map_err(|reason| refuse(engine, reason))
}

#[inline(always)]
pub(crate) fn try_push<T, M: Meter<T>>(engine: &Engine<T, M>, item: T) -> Result<(), Rejected<T>> {
    if engine.meter.budget().is_some() {
        return try_push_weighed(engine, item);
    }
    if M::ACTIVE {
        // Refuse before reading a clock.
        if let Err(reason) = has_room(engine, 0) {
            return Err(Rejected::new(item, refuse(engine, reason)));
        }
    }
    let tag = engine.meter.open(0);
    let pushed = engine.push(item, tag);
    match &pushed {
        Ok(()) => engine.meter.admitted(tag, || engine.stored().max(1)),
        Err(rejected) => engine.meter.count(Event::Refused(rejected.reason())),
    }
    pushed
}

#[inline(never)]
fn try_push_weighed<T, M: Meter<T>>(engine: &Engine<T, M>, item: T) -> Result<(), Rejected<T>> {
    let size = engine.meter.weigh(&item);
    match try_reserve(engine, Some(size)) {
        Ok(mut place) => place.fill_weighed(item, size),
        Err(reason) => return Err(Rejected::new(item, reason)),
    }
    Ok(())
}
