//! Seeded random sequences of calls, compared step by step with a `VecDeque`.

use std::collections::VecDeque;
use std::ops::{Range, RangeFrom};

use permitq::{Admission, OwnedReservation, Producer, Refused, Rejected, Reservation};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::batches::{Hinted, tally};
use crate::support::thresholds::CAPACITIES;
use crate::support::{Door, Extras, Queue, Subject, Verdict, panic_now, strategy, unwinds};

#[derive(Clone, Copy, Debug)]
enum Call {
    Push,
    Put,
    Decline,
    PanicInPut,
    /// Declines the multiples of `decline`. With a `promise`, the hint is that and no upper bound.
    Batch {
        len: u32,
        decline: u32,
        promise: Option<usize>,
    },
    Reserve,
    ReserveOwned,
    ReserveMany(usize),
    Fill(usize),
    Release(usize),
    Take,
    ProcessBatch(usize),
    DrainInto(usize),
    Handle {
        fails: bool,
    },
    Succeed,
    /// Fails the next item, and puts this many pieces back. With none, abandons it.
    Fail {
        pieces: usize,
    },
    Clear,
    Close,
    CloseAndClear,
    /// Compares the counts. That credits deferred places, so a run without it leaves them deferred.
    Look,
    /// Pushes until this many places are free.
    FillUp(usize),
    /// A run of single takes.
    Takes(usize),
    /// This many pushes, each followed by a take.
    Turnover(usize),
    /// Reserves exactly the free places, or tries for one more, and gives them back.
    ReserveFree {
        extra: usize,
    },
}

fn calls() -> impl Strategy<Value = Call> {
    let count = || prop_oneof![3 => 0..4_usize, 1 => 0..70_usize];
    let batch = (count(), 2..50_u32, proptest::option::of(0..40_usize)).prop_map(
        |(len, decline, promise)| Call::Batch {
            len: len as u32,
            decline,
            promise,
        },
    );
    prop_oneof![
        12 => Just(Call::Push),
        12 => Just(Call::Put),
        3 => Just(Call::Decline),
        3 => Just(Call::PanicInPut),
        16 => batch,
        4 => Just(Call::Reserve),
        4 => Just(Call::ReserveOwned),
        4 => count().prop_map(Call::ReserveMany),
        14 => count().prop_map(Call::Fill),
        6 => count().prop_map(Call::Release),
        10 => Just(Call::Take),
        6 => count().prop_map(Call::ProcessBatch),
        6 => count().prop_map(Call::DrainInto),
        4 => any::<bool>().prop_map(|fails| Call::Handle { fails }),
        4 => Just(Call::Succeed),
        16 => (0..4_usize).prop_map(|pieces| Call::Fail { pieces }),
        2 => Just(Call::Clear),
        1 => Just(Call::Close),
        1 => Just(Call::CloseAndClear),
    ]
}

/// Long runs, mixed with every other call but those that close.
fn runs_and_calls() -> impl Strategy<Value = Call> {
    let run = || prop_oneof![1..4_usize, 14..20_usize, 62..68_usize, 253..260_usize];
    let keeps_open = |call: &Call| !matches!(call, Call::Close | Call::CloseAndClear);
    prop_oneof![
        10 => calls().prop_filter("it closes", keeps_open),
        3 => (0..3_usize).prop_map(Call::FillUp),
        4 => run().prop_map(Call::Takes),
        2 => run().prop_map(Call::Turnover),
        1 => (0..2_usize).prop_map(|extra| Call::ReserveFree { extra }),
        1 => Just(Call::Look),
    ]
}

#[derive(Default)]
struct Model {
    places: usize,
    /// Each item, with its failed attempts.
    stored: VecDeque<(u32, u32)>,
    reserved: usize,
    closed: bool,
    cleared: bool,
}

impl Model {
    fn in_use(&self) -> usize {
        self.stored.len() + self.reserved
    }

    fn room_for(&self, count: usize) -> Result<(), Refused> {
        if self.closed {
            Err(Refused::Closed)
        } else if self.in_use() + count > self.places {
            Err(Refused::Full)
        } else {
            Ok(())
        }
    }

    fn put(&mut self, item: u32) -> Result<(), Refused> {
        self.room_for(1).map(|()| self.stored.push_back((item, 0)))
    }

    fn reserve(&mut self, count: usize) -> Result<(), Refused> {
        self.room_for(count).map(|()| self.reserved += count)
    }

    fn take(&mut self, limit: usize) -> Vec<u32> {
        let count = limit.min(self.stored.len());
        self.stored.drain(..count).map(|(item, _)| item).collect()
    }

    fn fail(&mut self, pieces: &[u32]) -> Verdict<u32, ()> {
        let Some((item, failures)) = self.stored.pop_front() else {
            return Verdict::Empty;
        };
        let attempt = failures + 1;
        let abandoned = |item, requeued| Verdict::Abandoned {
            item,
            error: (),
            attempt,
            requeued,
        };
        for (requeued, &piece) in pieces.iter().enumerate() {
            if requeued > 0 && self.room_for(1).is_err() {
                return abandoned(piece, requeued);
            }
            self.stored.push_back((piece, attempt));
        }
        match pieces.len() {
            0 => abandoned(item, 0),
            requeued => Verdict::Retried {
                error: (),
                attempt,
                requeued,
            },
        }
    }
}

enum Held<'a> {
    Borrowed(Reservation<'a, u32>),
    Owned(OwnedReservation<u32>),
}

/// A queue and its model, side by side.
struct Pair<'q, 'p> {
    queue: Queue<'q, u32>,
    /// Lends the reservations that stay open while the queue is borrowed mutably.
    producer: &'p Producer<u32>,
    held: Vec<Held<'p>>,
    model: Model,
    /// Each call gets a block of a hundred item numbers.
    blocks: RangeFrom<u32>,
}

impl Pair<'_, '_> {
    fn apply(&mut self, call: Call) {
        let item = self.blocks.next().unwrap() * 100;
        let Self {
            queue,
            producer,
            held,
            model,
            ..
        } = self;
        match call {
            Call::Push => assert_eq!(
                queue.try_push(item).map_err(|rejected| rejected.reason()),
                model.put(item)
            ),
            Call::Put => assert_eq!(queue.try_put(|| item), model.put(item)),
            Call::Decline => assert_eq!(
                queue.try_put_if(|| None),
                model.room_for(1).map(|()| Admission::Declined)
            ),
            Call::PanicInPut => match model.room_for(1) {
                Ok(()) => unwinds(|| queue.try_put(|| panic_now())),
                refused => assert_eq!(queue.try_put(|| panic_now()), refused),
            },
            Call::Batch {
                len,
                decline,
                promise,
            } => self.batch(item..item + len, decline, promise),
            Call::Reserve => {
                let reserved = producer
                    .try_reserve()
                    .map(|place| held.push(Held::Borrowed(place)));
                assert_eq!(reserved, model.reserve(1));
            }
            Call::ReserveOwned => {
                let reserved = queue
                    .try_reserve_owned()
                    .map(|place| held.push(Held::Owned(place)));
                assert_eq!(reserved, model.reserve(1));
            }
            Call::ReserveMany(count) if count > queue.subject.total_places(model.places) => {
                assert_eq!(
                    queue.try_reserve_many(count).unwrap_err(),
                    Refused::TooLarge
                );
            }
            Call::ReserveMany(count) => {
                let reserved = producer
                    .try_reserve_many(count)
                    .map(|places| held.extend(places.map(Held::Borrowed)));
                assert_eq!(reserved, model.reserve(count));
            }
            Call::Fill(_) | Call::Release(_) if held.is_empty() => {}
            Call::Fill(index) => {
                match held.swap_remove(index % held.len()) {
                    Held::Borrowed(place) => place.fill(item),
                    Held::Owned(place) => place.fill(item),
                }
                model.reserved -= 1;
                model.stored.extend((!model.cleared).then_some((item, 0)));
            }
            Call::Release(index) => {
                held.swap_remove(index % held.len());
                model.reserved -= 1;
            }
            Call::Take => assert_eq!(queue.try_take(), model.take(1).pop()),
            Call::ProcessBatch(limit) | Call::DrainInto(limit) => {
                let (expected, mut seen) = (model.take(limit), Vec::new());
                let count = match call {
                    Call::DrainInto(_) => queue.drain_into(&mut seen, limit),
                    _ => queue.process_batch(limit, |item| seen.push(item)),
                };
                assert_eq!((count, seen), (expected.len(), expected));
            }
            Call::Handle { fails } => {
                let (expected, mut handled) = (model.take(1).pop(), None);
                let result = if fails { Err(()) } else { Ok(()) };
                let found = queue.process_or_handle(|_| result, |item, ()| handled = Some(item));
                assert_eq!(
                    (found, handled),
                    (expected.is_some(), expected.filter(|_| fails))
                );
            }
            Call::Succeed => {
                let expected = model
                    .take(1)
                    .pop()
                    .map_or(Verdict::Empty, |_| Verdict::Done);
                let mut unused = strategy(|_, (), _, _| unreachable!());
                assert_eq!(queue.process_or_retry(|_| Ok(()), &mut unused), expected);
            }
            Call::Fail { pieces } => {
                let pieces = Vec::from_iter((item..).take(pieces));
                let mut split = strategy(|failed, _, _, back| {
                    if pieces.is_empty() {
                        return Err(failed);
                    }
                    pieces
                        .iter()
                        .try_for_each(|&piece| back.retry(piece))
                        .map_err(Rejected::into_inner)
                });
                assert_eq!(
                    queue.process_or_retry(|_| Err(()), &mut split),
                    model.fail(&pieces)
                );
            }
            Call::Clear => assert_eq!(queue.clear(), model.take(usize::MAX).len()),
            Call::Close => {
                queue.close();
                model.closed = true;
            }
            Call::CloseAndClear => {
                assert_eq!(queue.close_and_clear(), model.take(usize::MAX).len());
                (model.closed, model.cleared) = (true, true);
            }
            Call::Look => self.assert_same_state(),
            Call::FillUp(spare) => {
                (model.in_use() + spare..model.places).for_each(|_| self.apply(Call::Push));
            }
            Call::Takes(count) => {
                (0..count.min(model.stored.len())).for_each(|_| self.apply(Call::Take));
            }
            Call::Turnover(count) => {
                for _ in 0..count {
                    self.apply(Call::Push);
                    self.apply(Call::Take);
                }
            }
            Call::ReserveFree { extra } => {
                let count = (model.places - model.in_use() + extra).min(model.places);
                assert_eq!(
                    queue.try_reserve_many(count).map(drop),
                    model.room_for(count)
                );
            }
        }
    }

    fn batch(&mut self, source: Range<u32>, decline: u32, promise: Option<usize>) {
        let build = |n| (n % decline != 0).then_some(n);
        let (mut rest, mut admitted, mut declined) = (source.clone(), 0, 0);
        let refused = loop {
            if promise.is_none() && rest.is_empty() {
                break None;
            }
            if let Err(reason) = self.model.room_for(1) {
                break Some(reason);
            }
            match rest.next().map(build) {
                None => break None,
                Some(None) => declined += 1,
                Some(Some(item)) => {
                    self.model.stored.push_back((item, 0));
                    admitted += 1;
                }
            }
        };
        let actual = if let Some(promise) = promise {
            let batch = self
                .queue
                .try_put_batch(Hinted::new(source, (promise, None)), build);
            (tally(&batch), batch.rest.left)
        } else {
            let batch = self.queue.try_put_batch(source, build);
            (tally(&batch), batch.rest)
        };
        assert_eq!(actual, ((admitted, declined, refused), rest));
    }

    fn assert_same_state(&self) {
        let (queue, model) = (&self.queue, &self.model);
        assert_eq!(
            (queue.in_use(), queue.is_closed()),
            (model.in_use(), model.closed)
        );
        assert_eq!(queue.is_finished(), model.closed && model.in_use() == 0);
    }
}

fn compare(subject: Subject, places: usize, calls: &[Call]) {
    subject.with(places, |queue| {
        let producer = &queue.producer();
        let model = Model {
            places,
            ..Model::default()
        };
        let mut pair = Pair {
            queue,
            producer,
            held: Vec::new(),
            model,
            blocks: 0..,
        };
        for &call in calls
            .iter()
            .chain(&[Call::DrainInto(usize::MAX), Call::Look])
        {
            pair.apply(call);
        }
    });
}

/// Runs `PERMITQ_SEEDS` cases, or 100, over `divisor`.
fn runner(divisor: u32, seed: u64) -> TestRunner {
    let seeds: u32 = std::env::var("PERMITQ_SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    TestRunner::new(Config {
        cases: seeds.div_ceil(divisor),
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    })
}

#[test]
fn any_sequence_of_calls_matches_the_model() {
    let cases = (prop_oneof![1..6_usize, 30..80_usize], vec(calls(), 0..120));
    let result = runner(1, 1).run(&cases, |(places, calls)| {
        let calls = Vec::from_iter(calls.into_iter().flat_map(|call| [call, Call::Look]));
        Subject::all().for_each(|subject| compare(subject, places, &calls));
        Ok(())
    });
    result.unwrap();
}

#[test]
fn long_runs_match_the_model_at_every_threshold() {
    // A queue with a budget defers nothing.
    let defers =
        |subject: &Subject| subject.door == Door::Queue && subject.extras != Extras::Budget;
    for places in CAPACITIES {
        let cases = (vec(runs_and_calls(), 0..60), vec(calls(), 0..6));
        let result = runner(25, places as u64).run(&cases, |(open, closed)| {
            let calls = [&open[..], &[Call::Close], &closed].concat();
            Subject::matching(defers).for_each(|subject| compare(subject, places, &calls));
            Ok(())
        });
        result.unwrap();
    }
}
