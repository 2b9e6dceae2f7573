//! Every admitted item arrives once, in its producer's order.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use permitq::Producer;

use crate::pace::{consume, consumers, deferring_subjects, rounds, subjects, until};
use crate::support::thresholds::CAPACITIES;
use crate::support::{Queue, Subject, Verdict, forever, maybe_yield, panic_now, unwinds};

const PRODUCERS: usize = 3;

/// A producer's number and a sequence number. Boxed, so that a sanitizer sees a double drop or a leak.
type Item = Box<(usize, usize)>;

/// Offers items from `next` on, by a random call. Returns how many were admitted.
fn offer(producer: &Producer<Item>, rng: &mut Rng, number: usize, next: usize) -> usize {
    let item = |sequence| Box::new((number, sequence));
    match rng.usize(..7) {
        0 => producer.try_push(item(next)).map_or(0, |()| 1),
        1 => producer
            .try_put(|| {
                maybe_yield(rng, 32);
                item(next)
            })
            .map_or(0, |()| 1),
        2 => producer
            .try_reserve_owned()
            .map(|place| place.fill(item(next)))
            .map_or(0, |()| 1),
        3 => producer.try_reserve_many(2).map_or(0, |places| {
            places
                .zip(next..)
                .for_each(|(place, sequence)| place.fill(item(sequence)));
            2
        }),
        4 => {
            // A batch that panics keeps what it had built.
            let mut built = 0;
            unwinds(|| {
                let _refused = producer.try_put_batch(next..next + 9, |sequence| {
                    if built == 2 {
                        panic_now();
                    }
                    built += 1;
                    Some(item(sequence))
                });
                panic_now()
            });
            built
        }
        _ => {
            producer
                .try_push_batch((next..next + rng.usize(1..=40)).map(item))
                .admitted
        }
    }
}

/// Takes some items by a random call, which with `retries` may fail instead.
fn receive(queue: &mut Queue<Item>, rng: &mut Rng, retries: bool, seen: &mut Vec<Item>) -> bool {
    match rng.usize(..if retries { 6 } else { 4 }) {
        0 => queue.try_take().map(|item| seen.push(item)).is_some(),
        1 => queue.process_batch(rng.usize(1..=50), |item| seen.push(item)) > 0,
        2 => queue.drain_into(seen, rng.usize(1..=50)) > 0,
        3 => queue.process_or_handle(|_| Err(()), |item, ()| seen.push(item)),
        _ => match queue.process_or_retry(|_| Err(()), &mut forever()) {
            Verdict::Empty => false,
            Verdict::Retried { .. } => true,
            verdict => panic!("a retry was refused: {verdict:?}"),
        },
    }
}

/// Checks that each item arrives once. Returns what each consumer saw, in order.
fn exchange(subject: Subject, places: usize, retries: bool) -> Vec<Vec<Item>> {
    subject.with(places, |queue| {
        let producer = &queue.producer();
        let mut rng = Rng::with_seed(places as u64);
        let (sent, seen) = thread::scope(|scope| {
            let takers = Vec::from_iter(consumers(queue, 2).into_iter().map(|mut queue| {
                let (mut rng, mut seen) = (rng.fork(), Vec::new());
                scope.spawn(move || {
                    consume(&mut queue, |queue| {
                        receive(queue, &mut rng, retries, &mut seen)
                    });
                    seen
                })
            }));
            let senders = Vec::from_iter((0..PRODUCERS).map(|number| {
                let (mut rng, mut sent) = (rng.fork(), 0);
                scope.spawn(move || {
                    for _ in rounds(4) {
                        until(|| {
                            let admitted = offer(producer, &mut rng, number, sent);
                            sent += admitted;
                            admitted > 0
                        });
                    }
                    sent
                })
            }));
            let sent = Vec::from_iter(senders.into_iter().map(|sender| sender.join().unwrap()));
            producer.close();
            (
                sent,
                Vec::from_iter(takers.into_iter().map(|taker| taker.join().unwrap())),
            )
        });

        let mut arrived = Vec::from_iter(seen.iter().flatten().map(|item| **item));
        arrived.sort_unstable();
        let expected = (0..PRODUCERS)
            .flat_map(|number| (0..sent[number]).map(move |sequence| (number, sequence)));
        assert!(
            arrived.into_iter().eq(expected),
            "lost or repeated an item, of {sent:?}"
        );
        assert_eq!(producer.bytes_in_use(), 0);
        seen
    })
}

#[test]
fn each_producers_items_arrive_once_and_in_order() {
    for subject in subjects() {
        // At a power of two, a ring has no spare slot to hide an early reuse.
        for places in [2, 64] {
            for seen in exchange(subject, places, false) {
                for number in 0..PRODUCERS {
                    assert!(seen.iter().filter(|item| item.0 == number).is_sorted());
                }
            }
        }
    }
}

#[test]
fn retried_items_arrive_once() {
    for subject in subjects() {
        exchange(subject, 4, true);
    }
}

#[test]
fn items_arrive_once_at_every_threshold() {
    for subject in deferring_subjects() {
        for places in CAPACITIES {
            exchange(subject, places, true);
        }
    }
}

#[test]
fn a_counter_read_inside_the_closure_loses_no_count() {
    for subject in subjects() {
        subject.with(2, |mut queue| {
            let (producer, counter) = (queue.producer(), AtomicU64::new(0));
            let mut delivered = 0;
            let counted: u64 = thread::scope(|scope| {
                let collectors = [(); 2].map(|()| {
                    scope.spawn(|| {
                        let mut counted = 0;
                        for _ in rounds(200) {
                            counter.fetch_add(1, Relaxed);
                            counted += 1;
                            let _refused = producer.try_put(|| counter.swap(0, Relaxed));
                        }
                        counted
                    })
                });
                for _ in rounds(200) {
                    delivered += queue.try_take().unwrap_or(0);
                }
                collectors
                    .into_iter()
                    .map(|collector| collector.join().unwrap())
                    .sum()
            });
            delivered += queue.take_all().iter().sum::<u64>();
            assert_eq!(delivered + counter.into_inner(), counted);
        });
    }
}
