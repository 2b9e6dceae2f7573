//! Moving items with the calls that do not wait.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread;
use std::time::Instant;

use crossbeam_utils::{Backoff, CachePadded};

use super::form::{BATCHES, PUSH, PUT};
use super::take::SINGLES;
use super::{Share, Shared, clones, sole};
use crate::contender::Contender;
use crate::item::{Item, Tally};
use crate::job::{Job, Shape, per_item};
use crate::threads::{Role, spin_for, time_together};

const BATCH: u64 = 32;
/// As many pause instructions as permitq's drain runs when it catches up with a producer.
const LINGER: u32 = 64;

/// Offers `next`, or a batch from it on. Returns how many went in.
#[inline(always)]
fn offer<C: Contender<T>, T: Item, const FORM: u8>(
    tx: &C::Tx,
    scratch: &mut Vec<T>,
    next: u64,
    end: u64,
) -> u64 {
    match FORM {
        PUSH => C::push(tx, T::build(next)).into(),
        PUT => C::put(tx, || T::build(next)).into(),
        _ => C::push_batch(tx, scratch, next..end.min(next + BATCH)) as u64,
    }
}

/// One thread admits, then takes or drains what it admitted.
pub struct RoundTrip<const FORM: u8, T = u64>(T);

impl<C: Contender<T>, const FORM: u8, T: Item> Job<C> for RoundTrip<FORM, T> {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        let (tx, mut rx) = black_box(C::open(shape));
        let (mut next, mut tally, mut scratch) = (0, Tally::default(), Vec::new());
        let start = Instant::now();
        while next < items {
            next += offer::<C, T, FORM>(&tx, &mut scratch, next, items);
            if FORM == BATCHES {
                C::drain(&mut rx, &mut scratch, BATCH as usize, |item| {
                    tally.add(&item)
                });
            } else if let Some(item) = C::take(&mut rx) {
                tally.add(&item);
            }
        }
        let elapsed = start.elapsed();
        Tally::check(&[tally], 1, items);
        per_item(elapsed, items)
    }
}

/// Producer threads feed a consumer thread. With a pause in the shape, its drains are paced.
pub struct Stream<const FORM: u8, const TAKE: u8, T = u64>(T);

impl<C: Contender<T>, const FORM: u8, const TAKE: u8, T: Item> Job<C> for Stream<FORM, TAKE, T> {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        stream::<C, T, FORM, TAKE>(shape, items, sole)
    }
}

impl<C: Contender<Rx: Clone>, const FORM: u8, const TAKE: u8> Job<C>
    for Shared<Stream<FORM, TAKE>>
{
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        stream::<C, u64, FORM, TAKE>(shape, items, clones)
    }
}

fn stream<C: Contender<T>, T: Item, const FORM: u8, const TAKE: u8>(
    shape: Shape,
    items: u64,
    share: Share<C::Rx>,
) -> Vec<f64> {
    let (tx, rx) = C::open(shape);
    let each = items / shape.producers;
    let producing = &CachePadded::new(AtomicU64::new(shape.producers));
    let mut tallies = vec![Tally::default(); shape.consumers as usize];
    let mut roles: Vec<Role<'_>> = Vec::new();
    for _ in 0..shape.producers {
        let tx = tx.clone();
        roles.push(Box::new(move || {
            produce::<C, T, FORM>(&tx, each);
            // Pairs with the `Acquire` in `consume`.
            producing.fetch_sub(1, Release);
        }));
    }
    for (rx, tally) in share(rx, shape.consumers).into_iter().zip(&mut tallies) {
        roles.push(Box::new(move || {
            *tally = consume::<C, T, TAKE>(rx, shape, producing);
        }));
    }
    let elapsed = time_together(roles);
    Tally::check(&tallies, shape.producers, each);
    per_item(elapsed, each * shape.producers)
}

#[inline(never)]
fn produce<C: Contender<T>, T: Item, const FORM: u8>(tx: &C::Tx, items: u64) {
    let (backoff, mut next, mut scratch) = (Backoff::new(), 0, Vec::new());
    while next < items {
        match offer::<C, T, FORM>(tx, &mut scratch, next, items) {
            0 => backoff.snooze(),
            admitted => {
                next += admitted;
                backoff.reset();
            }
        }
    }
}

/// Takes items until it finds none after the last producer has ended.
#[inline(never)]
fn consume<C: Contender<T>, T: Item, const TAKE: u8>(
    mut rx: C::Rx,
    shape: Shape,
    producing: &AtomicU64,
) -> Tally {
    let (mut tally, mut scratch, mut ended) = (Tally::default(), Vec::new(), false);
    loop {
        let taken = if TAKE == SINGLES {
            C::take(&mut rx).map(|item| tally.add(&item)).is_some() as usize
        } else {
            C::drain(&mut rx, &mut scratch, shape.drain, |item| tally.add(&item))
        };
        if taken == 0 {
            if ended {
                return tally;
            }
            // Pairs with each producer's `Release`, so that the next look sees all its items.
            ended = producing.load(Acquire) == 0;
        }
        if TAKE != SINGLES && taken < shape.drain || taken == 0 {
            stand_back(shape, taken, C::DRAIN_PAUSES);
        }
    }
}

/// What a consumer does on getting fewer items than it asked for.
#[inline]
fn stand_back(shape: Shape, taken: usize, drain_pauses: bool) {
    // The producers may be waiting for this core, which would cost them a time slice. Several
    // consumers can keep them off both cores while still finding the odd item.
    if shape.is_crowded() && (taken == 0 || shape.consumers > 1) {
        thread::yield_now();
    }
    match shape.pause {
        Some(pause) => spin_for(pause),
        None if taken > 0 && !drain_pauses => (0..LINGER).for_each(|_| spin_loop()),
        None => {}
    }
}

/// An uncontended atomic add: the yardstick for what an option costs.
pub(crate) fn atomic_add(_: Shape, items: u64) -> Vec<f64> {
    let counter = AtomicU64::new(0);
    let counter = black_box(&counter);
    let start = Instant::now();
    for _ in 0..items {
        counter.fetch_add(1, Relaxed);
    }
    per_item(start.elapsed(), items)
}
