//! What a put costs an application whose threads sometimes put at the same moment.

use std::time::{Duration, Instant};

use crate::contender::Contender;
use crate::item::Tally;
use crate::job::{Job, Shape, percentile};
use crate::threads::{Role, spin_for, time_together};

/// Each producer works for a random time up to the shape's pause, and then times one put. Nothing is taken
/// until the queue is nearly full, and that is not timed.
pub struct BesideRival;

impl<C: Contender> Job<C> for BesideRival {
    const FIGURES: &[&str] = &["mean", "99th percentile"];

    fn run(shape: Shape, items: u64) -> Vec<f64> {
        let (tx, mut rx) = C::open(shape);
        let each = shape.capacity as u64 / shape.producers - 1;
        let mut samples = Vec::new();
        // The first lap only touches the queue's memory.
        for lap in 0..=items.div_ceil(each) {
            let mut nanos = vec![vec![u64::MAX; each as usize]; shape.producers as usize];
            let put_all = |(seed, nanos): (u64, &mut Vec<u64>)| {
                let (tx, mut taken) = (tx.clone(), std::mem::take(nanos));
                move || {
                    put_each::<C>(&tx, seed, shape.pause.unwrap(), &mut taken);
                    taken
                }
            };
            let jobs = Vec::from_iter((lap * shape.producers..).zip(&mut nanos).map(put_all));
            let roles = jobs.into_iter().zip(&mut nanos);
            time_together(
                roles
                    .map(|(job, out)| Box::new(|| *out = job()) as Role<'_>)
                    .collect(),
            );

            let mut tally = Tally::default();
            std::iter::from_fn(|| C::take(&mut rx)).for_each(|item| tally.add(&item));
            Tally::check(&[tally], shape.producers, each);
            samples.extend(nanos.concat().into_iter().filter(|_| lap > 0));
        }
        let mean = samples.iter().sum::<u64>() as f64 / samples.len() as f64;
        vec![mean, percentile(&mut samples, 99)]
    }
}

#[inline(never)]
fn put_each<C: Contender>(tx: &C::Tx, seed: u64, most_work: Duration, nanos: &mut [u64]) {
    let mut dice = fastrand::Rng::with_seed(seed);
    for (number, nanos) in (0..).zip(nanos) {
        spin_for(most_work.mul_f32(dice.f32()));
        let start = Instant::now();
        assert!(C::put(tx, || number));
        *nanos = start.elapsed().as_nanos() as u64;
    }
}
