//! The bound is exact both ways, under contention.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;

use fastrand::Rng;
use permitq::{Admission, Refused};

use crate::pace::{Start, consume, consumers, deferring_subjects, rounds, subjects, until};
use crate::support::thresholds::CAPACITIES;
use crate::support::{Verdict, forever, maybe_yield};

/// Runs `body` on `count` threads at once, giving each its number.
fn together(count: usize, body: impl Fn(usize) + Sync) {
    let (start, body) = (&Start::new(count), &body);
    thread::scope(|scope| {
        for number in 0..count {
            scope.spawn(move || {
                start.wait();
                body(number);
            });
        }
    });
}

#[test]
fn no_more_places_are_held_than_the_capacity() {
    const PLACES: usize = 3;
    for subject in subjects() {
        subject.with::<u32, _>(PLACES, |queue| {
            let held = AtomicUsize::new(0);
            together(4, |number| {
                let mut rng = Rng::with_seed(number as u64);
                for _ in rounds(200) {
                    let count = rng.usize(1..=PLACES);
                    if let Ok(_places) = queue.try_reserve_many(count) {
                        assert!(held.fetch_add(count, Relaxed) + count <= PLACES);
                        maybe_yield(&mut rng, 64);
                        held.fetch_sub(count, Relaxed);
                    }
                    assert!(queue.in_use() <= PLACES);
                }
            });
            assert_eq!(queue.in_use(), 0);
        });
    }
}

/// A counter that subtracts first and backs out would fail this.
#[test]
fn a_refused_request_makes_nobody_else_fail() {
    for subject in subjects() {
        subject.with(3, |queue| {
            queue.store([0_u32]);
            // Two threads need one place each, and have two between them.
            together(4, |number| {
                for _ in rounds(200) {
                    if number % 2 == 0 {
                        assert_eq!(queue.try_put_if(|| None), Ok(Admission::Declined));
                    } else {
                        assert_eq!(queue.try_reserve_many(3).unwrap_err(), Refused::Full);
                    }
                }
            });
        });
    }
}

#[test]
fn a_queue_that_stays_full_builds_nothing() {
    for subject in subjects() {
        subject.with(2, |mut queue| {
            queue.store([1_u32, 2]);
            together(8, |_| {
                for _ in rounds(100) {
                    assert_eq!(queue.try_put(|| unreachable!()), Err(Refused::Full));
                    assert_eq!(queue.try_push_batch(0..9).rest, 0..9);
                    assert_eq!(queue.in_use(), 2);
                }
            });
            assert_eq!(queue.take_all(), [1, 2]);
        });
    }
}

#[test]
fn producers_never_get_the_place_of_a_retried_item() {
    for subject in subjects() {
        subject.with(1, |mut queue| {
            queue.store([7_u32]);
            let (producer, start) = (queue.producer(), Start::new(3));
            thread::scope(|scope| {
                for _ in 0..2 {
                    scope.spawn(|| {
                        start.wait();
                        rounds(200).for_each(|_| assert!(producer.try_push(0).is_err()));
                    });
                }
                start.wait();
                for attempt in rounds(200).map(|round| round as u32 + 1) {
                    let verdict = queue.process_or_retry(|_| Err(()), &mut forever());
                    assert_eq!(
                        verdict,
                        Verdict::Retried {
                            error: (),
                            attempt,
                            requeued: 1
                        }
                    );
                }
            });
            assert_eq!(queue.take_all(), [7]);
        });
    }
}

#[test]
fn the_bound_is_exact_beside_single_takes() {
    for (subject, places) in deferring_subjects().flat_map(|it| CAPACITIES.map(|n| (it, n))) {
        subject.with(places, |queue| {
            let (sender, producer) = (queue.sender(), queue.producer());
            // No fewer places are back than `ended`, and no more than `begun`.
            let (begun, ended) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
            let mut sent = 0;
            thread::scope(|scope| {
                // Dropping it ends the consumers, even if an assertion fails.
                let sender = sender;
                for mut queue in consumers(queue, 2) {
                    scope.spawn(move || {
                        consume(&mut queue, |queue| {
                            begun.fetch_add(1, SeqCst);
                            let found = queue.try_take().is_some();
                            match found {
                                true => ended.fetch_add(1, SeqCst),
                                false => begun.fetch_sub(1, SeqCst),
                            };
                            found
                        });
                    });
                }
                for _ in rounds(3 * places) {
                    until(|| {
                        let back = ended.load(SeqCst);
                        if sender.try_push(sent).is_err() {
                            assert!(sent >= back + places, "refused with a place free");
                            return false;
                        }
                        sent += 1;
                        assert!(sent <= begun.load(SeqCst) + places, "over the capacity");
                        true
                    });
                }
            });
            assert_eq!((ended.load(SeqCst), producer.is_closed()), (sent, true));
        });
    }
}
