//! Programs that must not compile.
//!
//! Each has a twin that differs in one line and must compile, so it cannot be failing for some
//! other reason. Rustdoc checks the error codes too on nightly, or with `RUSTC_BOOTSTRAP=1`.

/// Two doctests of `$setup` and one more line: `$right`, or `$wrong`, which fails (with `$code`).
macro_rules! case {
    ($name:ident $(, $setup:expr)*; compiles: $right:expr, fails $($code:ident)?: $wrong:expr $(,)?) => {
        #[doc = concat!("```no_run\n", $($setup, "\n",)* $right, "\nuse permitq::*;\n```")]
        #[doc = concat!("```compile_fail", $(",", stringify!($code),)? "\n", $($setup, "\n",)* $wrong, "\nuse permitq::*;\n```")]
        mod $name {}
    };
}

case!(an_rc_item_cannot_cross_threads,
    "fn share(producer: impl Send + 'static) { std::thread::spawn(move || drop(producer)); }";
    compiles: "share(MpscQueue::<std::sync::Arc<u8>>::new(1).producer());",
    fails E0277: "share(MpscQueue::<std::rc::Rc<u8>>::new(1).producer());",
);

/// Each would lose or reorder an exporter's items.
macro_rules! batch_cannot {
    ($($name:ident $code:ident: $wrong:expr,)*) => {$(
        case!($name,
            "fn exporter(_: impl FnMut(&mut Batch<u8>)) {}";
            compiles: "exporter(|batch| for _ in batch.clone() {});",
            fails $code: concat!("exporter(|batch| { ", $wrong, "; });"),
        );
    )*};
}

batch_cannot! {
    a_batch_cannot_be_popped E0596: "batch.pop()",
    a_batch_cannot_be_drained E0596: "batch.drain(..)",
    a_batch_cannot_be_deduplicated E0596: "batch.dedup()",
    a_batch_cannot_be_sorted E0596: "batch.sort()",
    a_batch_cannot_be_overwritten E0594: "for item in batch { *item = 0 }",
    a_batch_cannot_be_taken_unawares E0277: "std::mem::take(batch)",
}

case!(the_single_consumer_cannot_be_cloned;
    compiles: "let second = MpmcQueue::<u8>::new(1).clone();",
    fails E0599: "let second = MpscQueue::<u8>::new(1).clone();",
);

case!(a_shared_handle_cannot_consume,
    "let queue = std::sync::Arc::new(MpscQueue::<u8>::new(1));";
    compiles: "queue.in_use();",
    fails E0596: "queue.try_take();",
);

case!(a_drain_cannot_start_a_second_consumer,
    "let (mut queue, mut other) = (MpscQueue::<u8>::new(1), MpscQueue::<u8>::new(1));";
    compiles: "queue.process_batch(1, |_| { other.try_take(); });",
    fails E0499: "queue.process_batch(1, |_| { queue.try_take(); });",
);

case!(a_producer_cannot_consume,
    "let mut producer = MpscQueue::<u8>::new(1).producer();";
    compiles: "producer.in_use();",
    fails E0599: "producer.try_take();",
);

case!(a_reservation_cannot_be_filled_twice,
    "let queue = MpscQueue::new(2);",
    "let (first, second) = (queue.try_reserve().unwrap(), queue.try_reserve().unwrap());",
    "first.fill(1);";
    compiles: "second.fill(2);",
    fails E0382: "first.fill(2);",
);

case!(an_owned_reservation_cannot_be_filled_and_released,
    "let queue = MpscQueue::new(2);",
    "let (first, second) = (queue.try_reserve_owned().unwrap(), queue.try_reserve_owned().unwrap());",
    "std::thread::spawn(move || first.fill(1));";
    compiles: "drop(second);",
    fails E0382: "drop(first);",
);

case!(a_refusal_cannot_be_filled,
    "let queue = MpscQueue::new(1);";
    compiles: "queue.try_reserve().unwrap().fill(1);",
    fails E0599: "queue.try_reserve().fill(1);",
);

case!(a_reservation_cannot_outlive_its_queue,
    "let queue = MpscQueue::<u8>::new(1);";
    compiles: "let place = queue.try_reserve_owned(); drop(queue); drop(place);",
    fails E0505: "let place = queue.try_reserve(); drop(queue); drop(place);",
);

case!(an_item_cannot_outlive_what_it_borrows;
    compiles: "let text = String::new(); let queue = MpscQueue::new(1); queue.try_push(&text);",
    fails E0597: "let queue = MpscQueue::new(1); let text = String::new(); queue.try_push(&text);",
);

case!(a_retry_queue_cannot_escape_its_call,
    "struct Keep<'k>(Option<&'k RetryQueue<'k, u8>>);",
    "impl RetryStrategy<u8, ()> for Keep<'_> {",
    "fn on_failure(&mut self, item: u8, _: &(), _: u32, queue: &mut RetryQueue<'_, u8>) -> Result<(), u8> {";
    compiles: "self.0 = None; Err(item) } }",
    fails: "self.0 = Some(queue); Err(item) } }",
);

case!(a_retry_queue_can_only_retry;
    compiles: "fn call(queue: &mut RetryQueue<'_, u8>) { queue.retry(1); }",
    fails E0599: "fn call(queue: &mut RetryQueue<'_, u8>) { queue.close(); }",
);

case!(a_strategy_cannot_be_left_out,
    "let mut queue = MpscQueue::<u8>::new(1);";
    compiles: "queue.process_or_retry(|_| Err(()), &mut MaxRetries::new(1));",
    fails E0277: "queue.process_or_retry(|_| Err(()), &mut None::<MaxRetries>);",
);

case!(the_trait_is_sealed,
    "struct Mine;",
    "trait Open<T> {}";
    compiles: "impl Open<u8> for Mine {}",
    fails E0277: "impl WorkQueue<u8> for Mine {}",
);

case!(the_seal_cannot_be_named;
    compiles: "use permitq::WorkQueue as _;",
    fails E0603: "use permitq::queue::sealed::Consumes as _;",
);

case!(a_refusal_may_gain_reasons;
    compiles: "|reason| match reason { Refused::Full | Refused::Closed | Refused::TooLarge => {} _ => {} };",
    fails E0004: "|reason| match reason { Refused::Full | Refused::Closed | Refused::TooLarge => {} };",
);

case!(an_outcome_may_gain_fields,
    "fn read(outcome: Outcome<u8, ()>) {";
    compiles: "if let Outcome::Abandoned { item, error, attempt, requeued, .. } = outcome {} }",
    fails E0638: "if let Outcome::Abandoned { item, error, attempt, requeued } = outcome {} }",
);

case!(a_batch_result_may_gain_fields,
    "let batch = MpscQueue::new(1).try_push_batch([1]);";
    compiles: "let BatchAdmission { admitted, declined, refused, rest, .. } = batch;",
    fails E0638: "let BatchAdmission { admitted, declined, refused, rest } = batch;",
);

case!(the_rest_of_a_batch_cannot_be_ignored,
    "#![deny(unused_must_use)]";
    compiles: "let _ = MpscQueue::new(1).try_push_batch([1, 2]);",
    fails: "MpscQueue::new(1).try_push_batch([1, 2]);",
);

case!(an_abandoned_item_cannot_be_ignored,
    "#![deny(unused_must_use)]",
    "let mut queue = MpscQueue::<u8>::new(1);";
    compiles: "let _ = queue.process_or_retry(|_| Err(()), &mut MaxRetries::new(0));",
    fails: "queue.process_or_retry(|_| Err(()), &mut MaxRetries::new(0));",
);

/// Through a covariant handle, a short-lived item could reach a consumer that expects a `'static`
/// one. Through a contravariant one, it could be taken as `'static`.
macro_rules! invariant {
    ($($name:ident: $handle:literal,)*) => {$(
        mod $name {
            case!(is_not_covariant,
                concat!("type Of<'q, 'item> = ", $handle, ";");
                compiles: "fn cast<'q, 'a>(handle: Of<'q, 'a>) -> Of<'q, 'a> { handle }",
                fails: "fn cast<'q, 'a>(handle: Of<'q, 'static>) -> Of<'q, 'a> { handle }",
            );
            case!(is_not_contravariant,
                concat!("type Of<'q, 'item> = ", $handle, ";");
                compiles: "fn cast<'q, 'a>(handle: Of<'q, 'static>) -> Of<'q, 'static> { handle }",
                fails: "fn cast<'q, 'a>(handle: Of<'q, 'a>) -> Of<'q, 'static> { handle }",
            );
        }
    )*};
}

invariant! {
    mpsc_queue: "MpscQueue<&'item u8>",
    mpmc_queue: "MpmcQueue<&'item u8>",
    linked_queue: "LinkedQueue<&'item u8>",
    producer: "Producer<&'item u8>",
    reservation: "Reservation<'q, &'item u8>",
    reservations: "Reservations<'q, &'item u8>",
    owned_reservation: "OwnedReservation<&'item u8>",
    retry_queue: "RetryQueue<'q, &'item u8>",
}
