//! Item types that a slot's layout could get wrong.

use std::cell::Cell;
use std::thread;

use permitq::{LinkedQueue, MpmcQueue, MpscQueue, Refused, WorkQueue};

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

/// An unoptimised build copies an item from frame to frame. An overflow aborts the suite.
#[test]
#[cfg_attr(miri, ignore)]
fn items_of_16_kib_need_at_most_768_kib_of_stack() {
    type Large = [u8; 16 << 10];
    static ITEM: Large = [7; 16 << 10];

    fn check<Q: WorkQueue<Large> + Send + 'static>(mut queue: Q) {
        // A frame each, since calls that are inlined into one function add up.
        let calls: [fn(&mut Q); 9] = [
            |queue| assert!(queue.try_push(ITEM).is_ok()),
            |queue| assert!(queue.push(ITEM).is_ok()),
            |queue| queue.try_put(|| ITEM).unwrap(),
            |queue| queue.try_reserve().unwrap().fill(ITEM),
            |queue| assert_eq!(queue.try_put_batch(0..9, |_| Some(ITEM)).admitted, 9),
            |queue| assert!(queue.try_take().is_some()),
            |queue| assert!(queue.take().is_some()),
            |queue| assert_eq!(queue.process_batch(4, drop), 4),
            |queue| assert_eq!(queue.drain_into(&mut Vec::new(), 4), 4),
        ];
        let run = move || calls.iter().for_each(|call| call(&mut queue));
        let small = thread::Builder::new().stack_size(768 << 10);
        small.spawn(run).unwrap().join().unwrap();
    }
    check(MpscQueue::new(16));
    check(MpmcQueue::new(16));
    check(LinkedQueue::new(16));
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
