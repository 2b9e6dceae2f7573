//! Item types that a slot's layout could get wrong.

use std::cell::Cell;

use permitq::Refused;

use crate::support::{Verdict, each, forever};

#[test]
fn zero_sized_items_are_counted_and_dropped_once() {
    thread_local!(static DROPS: Cell<usize> = const { Cell::new(0) });

    struct Token;

    impl Drop for Token {
        fn drop(&mut self) {
            DROPS.set(DROPS.get() + 1);
        }
    }

    each(40, |mut queue| {
        DROPS.set(0);
        queue.store([Token]);
        let batch = queue.try_put_batch(0..100_u32, |_| Some(Token));
        assert_eq!((batch.admitted, batch.refused), (39, Some(Refused::Full)));
        let verdict = queue.process_or_retry(|_| Err(()), &mut forever());
        assert!(matches!(verdict, Verdict::Retried { attempt: 1, .. }));
        assert_eq!((DROPS.get(), queue.in_use()), (0, 40));

        assert_eq!(queue.process_batch(35, drop), 35);
        assert_eq!((DROPS.get(), queue.in_use()), (35, 5));
        drop(queue);
        assert_eq!(DROPS.get(), 40);
    });
}

#[test]
fn over_aligned_items_arrive_intact() {
    #[derive(Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u32);

    each(11, |mut queue| {
        queue.store([Aligned(0)]);
        assert_eq!(
            queue.try_put_batch(1..11, |n| Some(Aligned(n))).admitted,
            10
        );
        assert_eq!(queue.take_all(), Vec::from_iter((0..11).map(Aligned)));
    });
}

#[test]
fn items_may_borrow() {
    let text = String::from("one two");
    each(2, |mut queue| {
        queue.store(text.split(' '));
        assert_eq!(queue.take_all(), ["one", "two"]);
    });
}

/// A debug build checks the alignment of each slot that it uses.
#[test]
fn highly_aligned_items_arrive_whole() {
    #[derive(Debug, PartialEq)]
    #[repr(align(512))]
    struct Aligned(u32);

    crate::support::each(3, |mut queue| {
        for first in [0, 3, 6] {
            queue.store((first..first + 3).map(Aligned));
            assert_eq!(queue.take_all(), [0, 1, 2].map(|n| Aligned(first + n)));
        }
    });
}
