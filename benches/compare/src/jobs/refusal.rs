//! Offering items to a full queue.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use crate::contender::Contender;
use crate::item::Item;
use crate::job::{Job, Shape, per_item};
use crate::threads::{Role, spin_for, time_together};

/// Where the call is: the values of a `SITE` parameter.
pub mod site {
    /// Inlined, so that the compiler can keep the queue's address in a register.
    pub const TIGHT_LOOP: u8 = 0;
    /// Behind a call, which also pays for whatever registers the inlined store needs saved.
    pub const OWN_FUNCTION: u8 = 1;
}

/// Each producer offers `items` items, and the time is for one offer on one thread. If the shape has
/// a pause, a consumer takes one item after each. Otherwise every offer is refused.
pub struct Refusal<const SITE: u8, T = u64>(T);

impl<C: Contender<T>, const SITE: u8, T: Item> Job<C> for Refusal<SITE, T> {
    fn run(shape: Shape, items: u64) -> Vec<f64> {
        let (tx, mut rx) = C::open(shape);
        let mut stored = 0;
        while C::push(&tx, T::build(0)) {
            stored += 1;
        }
        let offering = &CachePadded::new(AtomicU64::new(shape.producers));
        let (admitted, mut taken) = (&AtomicU64::new(0), 0);
        let mut roles: Vec<Role<'_>> = Vec::new();
        for _ in 0..shape.producers {
            let tx = tx.clone();
            roles.push(Box::new(move || {
                admitted.fetch_add(offer_all::<C, T, SITE>(&tx, items), Relaxed);
                offering.fetch_sub(1, Relaxed);
            }));
        }
        if let Some(pause) = shape.pause {
            let (rx, taken) = (&mut rx, &mut taken);
            roles.push(Box::new(move || {
                while offering.load(Relaxed) > 0 {
                    *taken += u64::from(C::take(rx).is_some());
                    spin_for(pause);
                }
            }));
        }
        let elapsed = time_together(roles);

        let admitted = admitted.load(Relaxed);
        assert!(shape.pause.is_some() || admitted == 0, "it was not full");
        taken += std::iter::from_fn(|| C::take(&mut rx)).count() as u64;
        assert_eq!(
            taken,
            stored + admitted,
            "what arrived is not what was sent"
        );
        per_item(elapsed, items)
    }
}

/// Returns how many were admitted.
#[inline(never)]
fn offer_all<C: Contender<T>, T: Item, const SITE: u8>(tx: &C::Tx, items: u64) -> u64 {
    // Opaque, so that the compiler cannot fit the function to this one caller.
    let own_function = black_box(offer::<C, T> as fn(&C::Tx, u64) -> bool);
    let admits = |&number: &u64| match SITE {
        site::TIGHT_LOOP => offer::<C, T>(tx, number),
        _ => own_function(tx, number),
    };
    (0..items).filter(admits).count() as u64
}

#[inline(always)]
fn offer<C: Contender<T>, T: Item>(tx: &C::Tx, number: u64) -> bool {
    C::put(tx, || T::build(number))
}
