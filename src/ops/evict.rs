//! Drop-oldest admission.

use super::admit::{self, HeldPlace};
use crate::error::{Refused, Rejected};
use crate::meter::{Event, Meter};
use crate::raw::{Engine, Taker};
use crate::sync::Backoff;

pub(crate) fn try_put_evicting<T, M: Meter<T>>(
    engine: &Engine<T, M>,
    build: impl FnOnce() -> T,
    evicted: impl FnMut(T),
) -> Result<(), Refused> {
    hold_evicting(engine, None, evicted).map(|mut place| place.fill(build()))
}

pub(crate) fn try_push_evicting<T, M: Meter<T>>(
    engine: &Engine<T, M>,
    item: T,
    evicted: impl FnMut(T),
) -> Result<(), Rejected<T>> {
    let size = engine.meter.weigh(&item);
    match hold_evicting(engine, Some(size), evicted) {
        Ok(mut place) => {
            place.fill_weighed(item, size);
            Ok(())
        }
        Err(reason) => Err(Rejected::new(item, reason)),
    }
}

/// Takes a free place, or else evicts until an item's place and bytes are enough.
fn hold_evicting<T, M: Meter<T>>(
    engine: &Engine<T, M>,
    estimate: Option<usize>,
    mut evicted: impl FnMut(T),
) -> Result<HeldPlace<'_, T, M>, Refused> {
    let backoff = Backoff::new();
    // One evicted place, and every evicted byte. A rival that took them would undo the evictions.
    let mut held: Option<HeldPlace<'_, T, M>> = None;
    let is_enough = |held: &mut HeldPlace<'_, T, M>| held.cover(estimate.unwrap_or(1));
    loop {
        let has_stayed_empty = engine.empty_since_now();
        if let Some(place) = held.take_if(is_enough) {
            return Ok(place);
        }
        if held.is_none() {
            match admit::hold(engine, estimate) {
                Err(Refused::Full) => {}
                granted => return granted.map_err(|reason| admit::refuse(engine, reason)),
            }
        }
        let Some((((oldest, tag), _), place)) = Taker::take_shared(engine) else {
            if has_stayed_empty() {
                return Err(admit::refuse(engine, Refused::Full));
            }
            // Either a store is in flight, or a consumer came first and a place may be free.
            backoff.snooze();
            continue;
        };
        engine.meter.count(Event::Evicted);
        held.get_or_insert_with(|| HeldPlace::open(place, 0))
            .absorb(M::charged(tag));
        let granted = held.take_if(is_enough);
        evicted(oldest);
        if let Some(place) = granted {
            return Ok(place);
        }
    }
}
