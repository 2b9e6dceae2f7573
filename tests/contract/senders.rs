//! Dropping the last `Sender` closes the queue, and nothing else about handles does.

use permitq::Refused;

use crate::support::{each, panic_now, unwinds};

#[test]
fn only_the_last_sender_closes_and_items_stay() {
    each(4, |mut queue| {
        let (first, second) = (queue.sender(), queue.sender());
        let clone = first.clone();
        for (item, sender) in [first, second, clone].into_iter().enumerate() {
            assert_eq!(sender.try_push(item), Ok(()));
        }
        assert_eq!(queue.try_put(|| 3), Err(Refused::Closed));
        assert!(!queue.is_finished());
        assert_eq!(
            (queue.take_all(), queue.is_finished()),
            (vec![0, 1, 2], true)
        );
    });
}

#[test]
fn producers_are_not_counted() {
    each::<u8>(1, |queue| {
        drop(queue.producer());
        let sender = queue.sender();
        drop((queue.producer(), sender.producer(), queue.second_consumer()));
        assert!(!queue.is_closed());
        let weak = [queue.producer(), sender.producer()];
        drop(sender);
        assert_eq!(weak.map(|to| to.try_put(|| 1)), [Err(Refused::Closed); 2]);
    });
}

#[test]
fn a_panic_that_drops_the_last_sender_closes() {
    each::<u8>(1, |queue| {
        let sender = queue.sender();
        unwinds(move || sender.try_put(|| panic_now()));
        assert!(queue.is_finished());
    });
}

#[test]
fn a_new_sender_does_not_reopen() {
    each(1, |queue| {
        drop(queue.sender());
        assert_eq!(queue.sender().try_put(|| 1), Err(Refused::Closed));
    });
}

#[test]
fn a_reservation_outlives_the_last_sender() {
    each(1, |mut queue| {
        let place = queue.sender().try_reserve_owned().unwrap();
        assert_eq!((queue.is_closed(), queue.is_finished()), (true, false));
        place.fill(1);
        assert_eq!((queue.take_all(), queue.is_finished()), (vec![1], true));
    });
}
