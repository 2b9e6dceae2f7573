//! `close`, `clear`, `close_and_clear` and drop, against producers that are still running.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{iter, thread};

use fastrand::Rng;
use permitq::{MpmcQueue, Producer, Refused, WorkQueue};

use crate::pace::{Start, consume, consumers, rounds, subjects, until};
use crate::support::{Queue, Verdict, forever, maybe_yield};

const PLACES: usize = 256;

/// Counts items without ordering any memory, so it hides no race from a sanitizer.
#[derive(Default)]
struct Census {
    made: AtomicUsize,
    dropped: AtomicUsize,
}

impl Census {
    fn item(&self) -> Item<'_> {
        self.made.fetch_add(1, Relaxed);
        Box::new(Counted(self))
    }

    fn made(&self) -> usize {
        self.made.load(Relaxed)
    }

    fn dropped(&self) -> usize {
        self.dropped.load(Relaxed)
    }
}

struct Counted<'a>(&'a Census);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dropped.fetch_add(1, Relaxed);
    }
}

/// Boxed, so that a sanitizer sees a double drop or a leak.
type Item<'a> = Box<Counted<'a>>;

/// Admits by random calls until the queue closes. Returns how many items it was told went in.
fn produce<'a>(producer: &Producer<Item<'a>>, census: &'a Census, mut rng: Rng) -> usize {
    let (mut admitted, mut refused) = (0, None);
    while refused != Some(Refused::Closed) {
        until(|| {
            let single = |result: Result<(), Refused>| (usize::from(result.is_ok()), result.err());
            let count;
            (count, refused) = match rng.usize(..4) {
                0 => single(
                    producer
                        .try_push(census.item())
                        .map_err(|rejected| rejected.reason()),
                ),
                1 => single(producer.try_put(|| census.item())),
                2 => single(producer.try_reserve().map(|place| {
                    maybe_yield(&mut rng, 16);
                    place.fill(census.item());
                })),
                _ => {
                    let batch = producer.try_put_batch(0..5, |_| Some(census.item()));
                    (batch.admitted, batch.refused)
                }
            };
            admitted += count;
            refused != Some(Refused::Full)
        });
    }
    admitted
}

/// Calls `race` in rounds, each time with a new queue that two producers have begun to fill. It
/// must close the queue. Afterwards `check` gets its result and the number admitted, and every item
/// must have been dropped although a producer still keeps the queue's memory.
fn against_producers<R>(race: impl Fn(Queue<Item>, &mut Rng) -> R, check: impl Fn(R, usize)) {
    for subject in subjects() {
        for round in rounds(3) {
            let census = &Census::default();
            subject.with(PLACES, |queue| {
                let (producer, start) = (&queue.producer(), &Start::new(3));
                let mut rng = Rng::with_seed(round as u64);
                thread::scope(|scope| {
                    let senders = [rng.fork(), rng.fork()].map(|rng| {
                        scope.spawn(move || {
                            start.wait();
                            produce(producer, census, rng)
                        })
                    });
                    let head_start = rng.usize(..20);
                    start.wait();
                    until(|| census.made() >= head_start);
                    let result = race(queue, &mut rng);
                    check(
                        result,
                        senders.map(|sender| sender.join().unwrap()).iter().sum(),
                    );
                });
                assert_eq!(
                    (census.dropped(), producer.bytes_in_use()),
                    (census.made(), 0)
                );
            });
        }
    }
}

#[test]
fn the_last_item_is_delivered_when_put_and_close_race_the_consumer() {
    against_producers(
        |mut queue, rng| {
            let (closer, mut delivered) = (queue.producer(), 0);
            let early = rng.bool();
            thread::scope(|scope| {
                if early {
                    closer.close();
                } else {
                    scope.spawn(|| closer.close());
                }
                consume(&mut queue, |queue| {
                    queue.try_take().inspect(|_| delivered += 1).is_some()
                });
            });
            delivered
        },
        |delivered, admitted| assert_eq!(delivered, admitted),
    );
}

#[test]
fn nothing_is_delivered_after_close_and_clear() {
    against_producers(
        |queue, _| {
            let mut handles = consumers(queue, 2);
            let (mut closer, cleared) = (handles.pop().unwrap(), &AtomicBool::new(false));
            thread::scope(|scope| {
                for mut other in handles {
                    scope.spawn(move || {
                        until(|| {
                            let late = cleared.load(Acquire);
                            let verdict = other.process_or_retry(|_| Err(()), &mut forever());
                            assert!(!late || matches!(verdict, Verdict::Empty));
                            other.is_finished()
                        });
                    });
                }
                let discarded = closer.close_and_clear();
                // Release pairs with the load above: a call that follows it starts after the clear.
                cleared.store(true, Release);
                until(|| {
                    assert!(closer.try_take().is_none());
                    assert_eq!(closer.process_batch(9, drop), 0);
                    closer.is_finished()
                });
                discarded
            })
        },
        |discarded, admitted| assert!(discarded <= admitted),
    );
}

#[test]
fn dropping_the_queue_strands_no_item() {
    against_producers(|queue, _| drop(queue), |(), _| {});
}

#[test]
fn every_item_is_either_cleared_or_delivered() {
    against_producers(
        |mut queue, rng| {
            let mut removed = 0;
            for _ in 0..rng.usize(..8) {
                removed += queue.clear() + queue.process_batch(3, drop);
            }
            queue.close();
            until(|| {
                removed += queue.clear();
                queue.is_finished()
            });
            removed
        },
        |removed, admitted| assert_eq!(removed, admitted),
    );
}

#[test]
fn clear_waits_for_earlier_stores_to_reach_the_items_behind_them() {
    against_producers(
        |mut queue, _| {
            // This thread's item may sit behind a position that another producer has yet to publish.
            static OWN: Census = Census {
                made: AtomicUsize::new(0),
                dropped: AtomicUsize::new(0),
            };
            for _ in 0..20 {
                let _refused = queue.try_put(|| OWN.item());
                queue.clear();
                assert_eq!(OWN.dropped(), OWN.made());
            }
        },
        |(), _| {},
    );
}

/// Only the multi-consumer ring promises this: the linked queue counts items, not positions.
#[test]
fn clear_spares_a_later_item_when_a_rival_takes_the_last_earlier_one() {
    /// Holds `clear` at its first item, until the later one has been stored.
    struct Gate<'a>(&'a [Start; 2]);

    impl Drop for Gate<'_> {
        fn drop(&mut self) {
            self.0.iter().for_each(Start::wait);
        }
    }

    for round in rounds(300) {
        let (steps, later) = (&[Start::new(2), Start::new(2)], 2 + round % 16);
        let mut queue = MpmcQueue::new(32);
        for number in 0..later {
            let gate = (number == 0).then(|| Gate(steps));
            queue.try_push((number, gate)).unwrap();
        }
        let mut rival = queue.clone();
        let last_taken = thread::scope(|scope| {
            let taker = scope.spawn(move || {
                steps[0].wait();
                rival.try_push((later, None)).unwrap();
                steps[1].wait();
                iter::from_fn(|| rival.try_take()).last()
            });
            queue.clear();
            taker.join().unwrap()
        });
        assert_eq!(last_taken.map(|(number, _)| number), Some(later));
    }
}
