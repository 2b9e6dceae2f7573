//! `try_put` and `try_push`, as a caller's code holds them.
//!
//! Only the refusal and the [common store](crate::raw::QuickPlace) are inlined. The closure is never
//! passed to the rest, because whatever it borrows would then have to be saved to the stack before the
//! refusal is even tested.

use core::mem::{self, ManuallyDrop};

use super::admit::{self, Admission};
use super::reserve::Reservation;
use crate::error::{Refused, Rejected};
use crate::meter::{Either, Event, Meter, Metered, Tag, either, out_of_line};
use crate::raw::{QuickPlace, Shared, Word, push_quickly};

/// A larger item is stored by a call. That costs little beside the copy, and writing it to either a slot
/// or the stack in line would double the caller's code.
const INLINE_BYTES: usize = 64;

#[inline(always)]
pub(crate) fn try_put_if<T>(
    shared: &Shared<T>,
    build: impl FnOnce() -> Option<T>,
) -> Result<Admission, Refused> {
    let seen = shared.counter().peek();
    if seen.is_plainly_full() {
        return Err(Refused::Full);
    }
    let mut held = ManuallyDrop::new(Held {
        metered: None,
        reservation: None,
    });
    let quick = QuickPlace::claim(shared, seen);
    if quick.is_none() {
        reserve(shared, &mut held, seen)?;
    }
    // Only the closure runs with something to clean up. If it cannot panic, the caller has no unwinding
    // code, and the compiler can leave saving its registers until after the refusal.
    let reserved = Reserved(&mut held);
    let Some(item) = build() else {
        decline(shared, reserved);
        return Ok(Admission::Declined);
    };
    match quick {
        Some(place) if size_of::<T>() <= INLINE_BYTES => {
            mem::forget(reserved);
            place.fill(item, ());
        }
        quick => fill(quick, reserved, item),
    }
    Ok(Admission::Admitted)
}

/// The call's place, unless it has a quick one in a queue without options.
struct Held<'a, T> {
    /// In a queue with options, for an item that is not timed.
    metered: Option<QuickPlace<'a, T, Metered<T>>>,
    reservation: Option<Reservation<'a, T>>,
}

/// What the call holds stays on the caller's stack, since moving it is slow. Dropping this gives it back.
struct Reserved<'r, 'a, T>(&'r mut Held<'a, T>);

impl<T> Drop for Reserved<'_, '_, T> {
    fn drop(&mut self) {
        (self.0.metered, self.0.reservation) = (None, None);
    }
}

#[cold]
#[inline(never)]
fn reserve<'a, T>(
    shared: &'a Shared<T>,
    into: &mut Held<'a, T>,
    seen: Word,
) -> Result<(), Refused> {
    if let Either::Metered(engine) = shared.engine() {
        let has_a_byte = engine
            .meter
            .budget()
            .is_none_or(|budget| budget.check(1).is_ok());
        if let Some(place) = (has_a_byte && !engine.meter.is_timed())
            .then(|| QuickPlace::claim_one_of_many(engine, seen))
            .flatten()
        {
            into.metered = Some(place);
            return Ok(());
        }
    }
    out_of_line(move || {
        into.reservation = Some(Reservation::try_new(shared, None)?);
        Ok(())
    })
}

#[inline(never)]
fn fill<T>(quick: Option<QuickPlace<'_, T>>, reserved: Reserved<'_, '_, T>, item: T) {
    if let Some(place) = quick {
        mem::forget(reserved);
        place.fill(item, ());
    } else if let Some(place) = &mut reserved.0.reservation {
        place.fill_unmoved(item);
    } else if let Some(place) = reserved.0.metered.take() {
        mem::forget(reserved);
        let meter = &place.engine().meter;
        let tag = meter.settle(Tag::default(), meter.weigh(&item));
        meter.count(Event::Admitted);
        place.fill(item, tag);
    }
}

#[inline(never)]
fn decline<T>(shared: &Shared<T>, _reserved: Reserved<'_, '_, T>) {
    if let Some(meter) = shared.meter() {
        meter.count(Event::Declined);
    }
}

#[inline(always)]
pub(crate) fn try_push<T>(shared: &Shared<T>, item: T) -> Result<(), Rejected<T>> {
    let seen = shared.counter().peek();
    if seen.is_plainly_full() {
        return Err(Rejected::new(item, Refused::Full));
    }
    match push_quickly(shared, seen, item) {
        Ok(()) => Ok(()),
        Err(item) => push(shared, item),
    }
}

#[cold]
#[inline(never)]
fn push<T>(shared: &Shared<T>, item: T) -> Result<(), Rejected<T>> {
    either!(shared.engine(), engine => admit::try_push(engine, item))
}
