//! A single take may defer its place. No call can tell.
//!
//! Most calls credit what is deferred, so each test makes its own the first after the takes.

use permitq::{Refused, Rejected};

use crate::support::thresholds::{CAPACITIES, runs};
use crate::support::{Backing, Door, Extras, Queue, Subject, Verdict, strategy};

fn subjects() -> impl Iterator<Item = Subject> {
    Subject::matching(|subject| {
        (subject.extras, subject.door) == (Extras::Plain, Door::Queue)
            && subject.backing != Backing::Unbounded
    })
}

/// Runs `test` on queues that held `0..capacity` until `taken` single takes, with those two numbers.
fn after_takes(test: impl Fn(Queue<usize>, usize, usize)) {
    for subject in subjects() {
        for capacity in CAPACITIES {
            for taken in runs(capacity) {
                println!("capacity {capacity}, {taken} taken");
                subject.with(capacity, |mut queue| {
                    assert_eq!(queue.try_push_batch(0..capacity).admitted, capacity);
                    (0..taken).for_each(|n| assert_eq!(queue.try_take(), Some(n)));
                    test(queue, capacity, taken);
                });
            }
        }
    }
}

#[test]
fn exactly_the_places_taken_are_admitted_again() {
    after_takes(|queue, _, taken| {
        queue.store(0..taken);
        assert_eq!(queue.try_put(|| unreachable!()), Err(Refused::Full));
    });
    after_takes(|queue, _, taken| assert_eq!(queue.try_push_batch(0..).admitted, taken));
    after_takes(|queue, _, taken| assert_eq!(queue.try_reserve_many(taken).unwrap().len(), taken));
    after_takes(|queue, _, taken| assert!(queue.try_reserve_many(taken + 1).is_err()));
}

#[test]
fn in_use_is_exact() {
    after_takes(|queue, capacity, taken| assert_eq!(queue.in_use(), capacity - taken));
}

#[test]
fn a_closed_queue_finishes_with_its_last_take() {
    after_takes(|mut queue, capacity, taken| {
        queue.close();
        assert_eq!(queue.try_put(|| unreachable!()), Err(Refused::Closed));
        for n in taken..capacity {
            assert_eq!((queue.is_finished(), queue.try_take()), (false, Some(n)));
        }
        assert!(queue.is_finished());
    });
}

#[test]
fn clearing_counts_items_and_not_places() {
    after_takes(|mut queue, capacity, taken| {
        assert_eq!(queue.clear(), capacity - taken);
        assert_eq!(queue.try_push_batch(0..).admitted, capacity);
    });
    after_takes(|mut queue, capacity, taken| {
        assert_eq!(
            (queue.close_and_clear(), queue.is_finished()),
            (capacity - taken, true)
        );
    });
}

#[test]
fn a_retry_splits_into_every_free_place() {
    after_takes(|mut queue, capacity, taken| {
        let mut split = strategy(|_, _, _, back| {
            (0..).try_for_each(|piece| back.retry(piece).map_err(Rejected::into_inner))
        });
        match queue.process_or_retry(|_| Err(()), &mut split) {
            Verdict::Abandoned { requeued, .. } => assert_eq!(requeued, taken + 1),
            verdict => assert_eq!((verdict, taken), (Verdict::Empty, capacity)),
        }
    });
}

/// The multi-consumer ring claims up to 32 items with one swap.
#[test]
fn drain_into_stops_at_its_limit_on_every_lap() {
    for subject in subjects() {
        subject.with(100, |mut queue| {
            let (mut items, mut sent) = (Vec::new(), 0);
            for limit in [0, 1, 31, 32, 33, 63, 64, 65, 98, 99, usize::MAX].repeat(2) {
                sent += queue.try_push_batch(sent..).admitted;
                assert_eq!(sent - items.len(), 100);
                items.extend([queue.try_take().unwrap(), queue.try_take().unwrap()]);
                assert_eq!(queue.drain_into(&mut items, limit), limit.min(98));
            }
            assert_eq!(items, Vec::from_iter(0..sent));
        });
    }
}
