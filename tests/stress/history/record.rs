//! Histories of real threads making seeded random calls.

use std::collections::HashSet;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::{mem, thread};

use fastrand::Rng;
use permitq::{OwnedReservation, Producer, Refused};

use super::checker::is_allowed;
use super::{Call, Id, Span};
use crate::pace::{Start, consumers, deferring_subjects, rounds, subjects};
use crate::support::thresholds::CAPACITIES;
use crate::support::{Queue, Subject, Verdict, forever, maybe_yield};

const THREADS: usize = 3;
const CALLS: u32 = 100;
/// One closure in this many yields, which holds its call open while other threads run.
const YIELD_ODDS: usize = 10;

/// Callers hold back above this many stored items, since the search must try their possible orders.
const BACKLOG: i32 = 5;

/// One thread's handles.
struct Caller<'a> {
    producer: Producer<Id>,
    consumer: Option<Queue<'a, Id>>,
    reservation: Option<OwnedReservation<Id>>,
    rng: Rng,
    /// Whether to leave `in_use`, which credits deferred places, until the last calls.
    keeps_deferring: bool,
}

impl Caller<'_> {
    /// Makes one random call. An item that it admits is `id`.
    fn call(&mut self, id: Id, may_close: bool) -> Call {
        let Self {
            producer,
            consumer,
            reservation,
            rng,
            keeps_deferring,
        } = self;
        let may_count = may_close || !*keeps_deferring;
        let put =
            |result: Result<(), Refused>| result.map_or_else(Call::Refusal, |()| Call::Put(id));
        match (rng.usize(..16), consumer) {
            (0..5, Some(queue)) => queue.try_take().map_or(Call::Nothing, Call::Take),
            (5..7, Some(queue)) => retry(queue, rng),
            (7, Some(queue)) if may_count && rng.bool() => Call::InUse(queue.in_use()),
            (7, Some(queue)) => Call::IsFinished(queue.is_finished()),
            (8, _) if may_close => {
                producer.close();
                Call::Close
            }
            (9..12, _) => match reservation.take() {
                None => producer
                    .try_reserve_owned()
                    .map_or_else(Call::Refusal, |place| {
                        *reservation = Some(place);
                        Call::Reserve
                    }),
                Some(_) if rng.usize(..3) == 0 => Call::Release,
                Some(place) => {
                    place.fill(id);
                    Call::Fill(id)
                }
            },
            (choice, _) if choice % 2 == 0 => {
                put(producer.try_push(id).map_err(|rejected| rejected.reason()))
            }
            _ => put(producer.try_put(|| {
                maybe_yield(rng, YIELD_ODDS);
                id
            })),
        }
    }

    fn record(&mut self, number: u32, clock: &AtomicU32, stored: &AtomicI32) -> Vec<Span> {
        let span = |turn| {
            maybe_yield(&mut self.rng, 4 * YIELD_ODDS);
            let crowded = stored.load(Relaxed) > BACKLOG;
            // SeqCst makes a call that ends before another starts also happen before it.
            let start = clock.fetch_add(1, SeqCst);
            let call = match &mut self.consumer {
                Some(queue) if crowded => queue.try_take().map_or(Call::Nothing, Call::Take),
                None if crowded => {
                    thread::yield_now();
                    return None;
                }
                _ => self.call(number * CALLS + turn, turn > CALLS * 9 / 10),
            };
            let end = clock.fetch_add(1, SeqCst);
            match call {
                Call::Put(_) | Call::Fill(_) => _ = stored.fetch_add(1, Relaxed),
                Call::Take(_) => _ = stored.fetch_sub(1, Relaxed),
                _ => {}
            }
            Some(Span { start, end, call })
        };
        (0..CALLS).filter_map(span).collect()
    }
}

fn retry(queue: &mut Queue<Id>, rng: &mut Rng) -> Call {
    let mut call = Call::Nothing;
    let fail = |id: &mut Id| {
        call = Call::Retry(*id);
        maybe_yield(rng, YIELD_ODDS);
        Err(())
    };
    let verdict = queue.process_or_retry(fail, &mut forever());
    assert!(
        matches!(verdict, Verdict::Empty | Verdict::Retried { .. }),
        "{verdict:?}"
    );
    call
}

/// The queue starts empty, after `takes` single takes, all but the first of which defer their places.
fn record(subject: Subject, capacity: usize, takes: usize, seed: usize) -> Vec<Vec<Span>> {
    subject.with(capacity, |mut queue| {
        queue.store(0..takes as Id);
        assert_eq!(queue.take_all().len(), takes);
        let producer = queue.producer();
        let mut handles = consumers(queue, THREADS);
        let mut rng = Rng::with_seed(seed as u64);
        // These outlive the threads: dropping a handle or a reservation would be an unrecorded call.
        let mut callers = Vec::from_iter((0..THREADS).map(|_| Caller {
            producer: producer.clone(),
            consumer: handles.pop(),
            reservation: None,
            rng: rng.fork(),
            keeps_deferring: takes > 0,
        }));
        let (clock, start) = (&AtomicU32::new(0), &Start::new(THREADS));
        let stored = &AtomicI32::new(0);
        thread::scope(|scope| {
            let threads = Vec::from_iter(callers.iter_mut().zip(0..).map(|(caller, number)| {
                scope.spawn(move || {
                    start.wait();
                    caller.record(number, clock, stored)
                })
            }));
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        })
    })
}

#[test]
fn recorded_histories_keep_the_promises() {
    let (mut kinds, mut overlapped) = (HashSet::new(), false);
    for subject in subjects() {
        for seed in rounds(8) {
            let capacity = 1 + seed % 4;
            let history = record(subject, capacity, 0, seed);
            assert!(
                is_allowed(capacity, &history),
                "capacity {capacity}, seed {seed}: {history:?}"
            );
            for span in history.iter().flatten() {
                kinds.insert(mem::discriminant(&span.call));
                overlapped |= span.end > span.start + 1;
            }
        }
    }
    assert_eq!(kinds.len(), 11, "some kind of call was never recorded");
    assert!(overlapped, "no two calls ever overlapped");
}

/// Nearly every place starts out deferred, so the producers run out and credit them beside the takes.
/// At the larger capacities, the tally also fills up.
#[test]
fn histories_that_start_with_deferred_places_keep_the_promises() {
    for subject in deferring_subjects() {
        for capacity in CAPACITIES {
            for seed in rounds(4) {
                let takes = capacity.min(256).saturating_sub(seed % 4 * 4).max(1);
                let history = record(subject, capacity, takes, seed);
                assert!(
                    is_allowed(capacity, &history),
                    "capacity {capacity}, seed {seed}: {history:?}"
                );
            }
        }
    }
}

#[test]
fn a_recorded_history_with_one_item_changed_is_rejected() {
    for subject in subjects() {
        let mut history = record(subject, 2, 0, 0);
        // The last take in time, so that the search must exhaust everything before it.
        let takes = history
            .iter_mut()
            .flatten()
            .filter(|span| matches!(span.call, Call::Take(_)));
        let Some(last) = takes.max_by_key(|span| span.end) else {
            continue;
        };
        last.call = Call::Take(Id::MAX);
        return assert!(!is_allowed(2, &history));
    }
    panic!("no history had a take");
}
