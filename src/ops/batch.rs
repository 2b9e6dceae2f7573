//! Admitting from an iterator, a group of places at a time.

use core::fmt;
use core::mem::MaybeUninit;

use super::admit;
use crate::error::Refused;
use crate::meter::{Event, Meter};
use crate::raw::{Engine, Stage};
use crate::sync::tuning::GROUP;

/// The most stack that a group of more than one item is built in.
const STAGE_BYTES: usize = 4096;

/// How far a batch got.
///
/// ```
/// use permitq::{MpscQueue, Refused, WorkQueue};
///
/// let queue = MpscQueue::new(2);
/// let batch = queue.try_push_batch(1..=5);
/// assert_eq!((batch.admitted, batch.refused), (2, Some(Refused::Full)));
/// assert_eq!(batch.rest.collect::<Vec<_>>(), [3, 4, 5]);
/// ```
#[must_use = "a batch may stop early, and `rest` holds what it did not take"]
#[non_exhaustive]
pub struct BatchAdmission<I> {
    /// Elements that became items.
    pub admitted: usize,
    /// Elements for which the closure returned `None`.
    pub declined: usize,
    /// Why the batch stopped. `None` if the source ended, or its `size_hint` says nothing is left.
    pub refused: Option<Refused>,
    /// The source, at the first element that the batch did not take.
    pub rest: I,
}

impl<I> fmt::Debug for BatchAdmission<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchAdmission")
            .field("admitted", &self.admitted)
            .field("declined", &self.declined)
            .field("refused", &self.refused)
            .finish_non_exhaustive()
    }
}

#[inline]
pub(crate) fn try_put_batch<T, M: Meter<T>, I: Iterator>(
    engine: &Engine<T, M>,
    source: I,
    build: impl FnMut(I::Item) -> Option<T>,
) -> BatchAdmission<I> {
    // An array's length cannot depend on `T`, so choose among three.
    match STAGE_BYTES / size_of::<(T, M::Tag)>().max(1) {
        GROUP.. => put_in_groups::<T, M, I, GROUP>(engine, source, build),
        8.. => put_in_groups::<T, M, I, 8>(engine, source, build),
        _ => put_in_groups::<T, M, I, 1>(engine, source, build),
    }
}

#[inline]
fn put_in_groups<T, M: Meter<T>, I: Iterator, const N: usize>(
    engine: &Engine<T, M>,
    mut source: I,
    mut build: impl FnMut(I::Item) -> Option<T>,
) -> BatchAdmission<I> {
    let mut buffer = [const { MaybeUninit::uninit() }; N];
    let budget = engine.meter.budget();
    let (mut admitted, mut declined) = (0, 0);
    let refused = 'source: loop {
        let (promised, at_most) = source.size_hint();
        if at_most == Some(0) {
            break None;
        }
        let places = match admit::claim_unsized(engine, 1, promised.clamp(1, N)) {
            Ok(places) => places,
            Err(reason) => break Some(admit::refuse(engine, reason)),
        };
        // One element per place, declined or not: an endless run of declines must neither keep
        // built items from the consumer nor outlive a `close`.
        let turns = places.len();
        let mut stage = Stage::new(places, &mut buffer);
        for turn in 0..turns {
            // Each item of unknown size needs a byte free, as the claim made sure for the first.
            if turn > 0 && budget.is_some_and(|budget| budget.check(1).is_err()) {
                break;
            }
            let Some(element) = source.next() else {
                break 'source None;
            };
            let opened = engine.meter.open(0);
            if let Some(item) = build(element) {
                let tag = engine.meter.settle(opened, engine.meter.weigh(&item));
                stage.push(item, tag);
                engine
                    .meter
                    .admitted(opened, || engine.stored() + stage.len());
                admitted += 1;
            } else {
                engine.meter.count(Event::Declined);
                declined += 1;
            }
        }
    };
    BatchAdmission {
        admitted,
        declined,
        refused,
        rest: source,
    }
}
