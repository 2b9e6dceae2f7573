//! Batches, over honest sources and lying ones.

use std::cell::Cell;
use std::ops::Range;

use permitq::{BatchAdmission, Refused};

use crate::admission::assert_works;
use crate::support::each;

type Hint = (usize, Option<usize>);

/// A range that gives the same `size_hint` whatever is left, and objects to a read past its end.
pub struct Hinted {
    pub left: Range<u32>,
    hint: Hint,
    ended: bool,
}

impl Hinted {
    pub fn new(left: Range<u32>, hint: Hint) -> Self {
        Self {
            left,
            hint,
            ended: false,
        }
    }
}

impl Iterator for Hinted {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        assert!(!self.ended, "the source was read again after it ended");
        let next = self.left.next();
        self.ended = next.is_none();
        next
    }

    fn size_hint(&self) -> Hint {
        self.hint
    }
}

pub fn tally<I>(batch: &BatchAdmission<I>) -> (usize, usize, Option<Refused>) {
    (batch.admitted, batch.declined, batch.refused)
}

#[test]
fn a_batch_admits_what_fits_and_leaves_the_rest() {
    for places in [1, 2, 31, 32, 33, 64, 65] {
        for offered in [0, 1, places - 1, places, places + 1, 100] {
            each(places as usize, |mut queue| {
                let fits = offered.min(places);
                let refused = (offered > places).then_some(Refused::Full);
                let batch = queue.try_push_batch(0..offered);
                assert_eq!(tally(&batch), (fits as usize, 0, refused));
                assert_eq!(batch.rest, fits..offered);
                assert_eq!(queue.in_use(), fits as usize);
                assert_eq!(queue.take_all(), Vec::from_iter(0..fits));
            });
        }
    }
}

#[test]
fn counters_that_do_not_fit_keep_their_counts() {
    each(3, |mut queue| {
        let mut counters = [4_u32, 0, 0, 2, 0, 9, 0, 6];
        let batch = queue.try_put_batch(&mut counters, |counter| {
            Some(std::mem::take(counter)).filter(|&delta| delta > 0)
        });
        assert_eq!(tally(&batch), (3, 3, Some(Refused::Full)));
        assert_eq!(batch.rest.len(), 2);
        assert_eq!(counters, [0, 0, 0, 0, 0, 0, 0, 6]);
        assert_eq!(queue.take_all(), [4, 2, 9]);
    });
}

#[test]
fn declined_elements_use_no_places() {
    each(2, |mut queue| {
        let batch = queue.try_put_batch(0..100, |n| (n == 50).then_some(n));
        assert_eq!(tally(&batch), (1, 99, None));
        assert_eq!(queue.take_all(), [50]);
        assert_works(&mut queue, 2);
    });
}

#[test]
fn a_source_known_to_be_empty_is_never_refused() {
    each(1, |queue| {
        queue.store([1]);
        assert_eq!(tally(&queue.try_push_batch(0..0_u32)), (0, 0, None));
        queue.close();
        assert_eq!(tally(&queue.try_push_batch(0..0)), (0, 0, None));
    });
}

#[test]
fn a_source_is_not_read_without_a_place_even_to_see_whether_it_ended() {
    each(3, |queue| {
        let batch = queue.try_push_batch(Hinted::new(0..3, (0, None)));
        assert_eq!(tally(&batch), (3, 0, Some(Refused::Full)));
        assert!(!batch.rest.ended);
    });
}

#[test]
fn a_batch_claims_what_the_hint_promises_from_1_to_32() {
    for (promised, claimed) in [(0, 1), (1, 1), (5, 5), (32, 32), (33, 32), (usize::MAX, 32)] {
        each(100, |queue| {
            let batch = queue.try_put_batch(Hinted::new(0..70, (promised, None)), |_| {
                assert_eq!(queue.in_use(), claimed);
                None::<u32>
            });
            assert_eq!((tally(&batch), queue.in_use()), ((0, 70, None), 0));
        });
    }
}

#[test]
fn a_lying_hint_loses_no_element_and_no_place() {
    let lies = [
        (usize::MAX, None),
        (usize::MAX, Some(usize::MAX)),
        (1, Some(1)),
        (0, Some(2)),
        (40, Some(3)),
    ];
    for lie in lies {
        each(50, |mut queue| {
            let short = queue.try_push_batch(Hinted::new(0..5, lie));
            assert_eq!((tally(&short), queue.in_use()), ((5, 0, None), 5));

            let long = queue.try_push_batch(Hinted::new(5..90, lie));
            assert_eq!(tally(&long), (45, 0, Some(Refused::Full)));
            assert_eq!(long.rest.left, 50..90);
            assert_eq!(queue.take_all(), Vec::from_iter(0..50));
            assert_works(&mut queue, 50);
        });
    }
}

#[test]
fn a_source_that_claims_to_be_empty_comes_back_whole() {
    each(4, |mut queue| {
        let batch = queue.try_push_batch(Hinted::new(0..3, (0, Some(0))));
        assert_eq!((tally(&batch), batch.rest.left), ((0, 0, None), 0..3));
        assert_works(&mut queue, 4);
    });
}

#[test]
fn a_close_during_a_batch_loses_nothing_that_it_took() {
    each(100, |mut queue| {
        let batch = queue.try_put_batch(0..100_u32, |n| {
            queue.close();
            Some(n)
        });
        let taken = batch.rest.start;
        assert!((1..=32).contains(&taken), "took {taken}");
        assert_eq!(tally(&batch), (taken as usize, 0, Some(Refused::Closed)));
        assert_eq!(queue.take_all(), Vec::from_iter(0..taken));
        assert!(queue.is_finished());
    });
}

#[test]
fn a_run_of_declines_neither_hides_an_item_nor_outlives_a_close() {
    each(100, |mut queue| {
        let producer = queue.producer();
        let batch = producer.try_put_batch(0..10_000_u32, |n| {
            if n == 32 {
                assert_eq!(queue.try_take(), Some(0));
                queue.close();
            }
            (n == 0).then_some(n)
        });
        assert_eq!((batch.admitted, batch.refused), (1, Some(Refused::Closed)));
        assert!(batch.rest.start <= 64, "went on to {}", batch.rest.start);
    });
}

#[test]
fn a_batch_keeps_source_order_around_puts_from_its_own_closure() {
    each(200, |mut queue| {
        let batch = queue.try_put_batch(0..50_u32, |n| {
            queue.store([100 + n]);
            Some(n)
        });
        assert_eq!(tally(&batch), (50, 0, None));
        let (outer, inner): (Vec<_>, Vec<_>) = queue.take_all().into_iter().partition(|&n| n < 100);
        assert_eq!(
            (outer, inner),
            (Vec::from_iter(0..50), Vec::from_iter(100..150))
        );
    });
}

/// A group is built on the stack, in at most 4 KiB unless one item is larger.
#[test]
fn large_items_go_in_smaller_groups() {
    fn check<const BYTES: usize>(group: usize) {
        each(40, |mut queue| {
            let first_claim = Cell::new(None);
            let batch = queue.try_put_batch(0..50_u8, |n| {
                first_claim.set(first_claim.get().or(Some(queue.in_use())));
                Some([n; BYTES])
            });
            assert_eq!(first_claim.get(), Some(group));
            assert_eq!(tally(&batch), (40, 0, Some(Refused::Full)));
            assert!(queue.take_all().into_iter().eq((0..40).map(|n| [n; BYTES])));
        });
    }
    check::<400>(8);
    check::<5000>(1);
}
