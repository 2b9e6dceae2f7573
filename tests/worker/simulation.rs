//! The default rule against one trouble after another, beside whole batches retried for ever.
//!
//! A seed fixes everything. `PERMITQ_SEEDS` sets how many each test gets.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use permitq::{BatchWorker, MpscQueue, WorkerError};

use crate::backends::*;
use crate::rig::{Builder, Why};

/// Shorter than the default, so that a seed covers more patiences for its cost.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
enum Trouble {
    Outage,
    TokenBucket,
    Quota,
    BrownOut,
    Flapping,
    ShardDown,
    KeyDown,
}

impl Trouble {
    const ALL: [Self; 7] = [
        Self::Outage,
        Self::TokenBucket,
        Self::Quota,
        Self::BrownOut,
        Self::Flapping,
        Self::ShardDown,
        Self::KeyDown,
    ];

    /// A shard that stayed down for ten patiences would be a run of bad items.
    fn longest(self) -> Duration {
        match self {
            Self::Outage => PATIENCE * 15,
            _ => PATIENCE * 6,
        }
    }

    fn backend(self, dice: &mut Rng) -> Backend {
        match self {
            Self::Outage => Box::new(|_, _| false),
            Self::TokenBucket => token_bucket(pick(dice, [0.05, 0.5, 2.0]), pick(dice, [1.0, 5.0])),
            Self::Quota => quota(dice.u32(1..20), SECOND * dice.u32(10..90)),
            Self::BrownOut => brown_out(pick(dice, [30, 50, 90]), dice.u64(..)),
            Self::Flapping => flapping(SECOND * dice.u32(2..15), SECOND * dice.u32(20..90)),
            Self::ShardDown => rejecting(|item| item % 16 == 3),
            Self::KeyDown => {
                let key = dice.u32(..2);
                rejecting(move |item| item / KEY == key)
            }
        }
    }
}

fn pick<T, const N: usize>(dice: &mut Rng, choices: [T; N]) -> T {
    dice.choice(choices).unwrap()
}

#[derive(Debug)]
struct Scenario {
    seed: u64,
    pool: usize,
    keys: u32,
    batch_size: usize,
    /// The most items that a queue is offered in a second.
    rate: u32,
    troubles: Vec<(Trouble, Range<Duration>)>,
    bad: BTreeSet<u32>,
}

impl Scenario {
    /// `spell` chooses how long a trouble lasts, and the calm after it.
    fn new(seed: u64, spell: impl Fn(Trouble, &mut Rng) -> (Duration, Duration)) -> Self {
        let mut dice = Rng::with_seed(seed);
        let (mut order, mut start) = (Trouble::ALL, SECOND * 5);
        dice.shuffle(&mut order);
        let troubles = order.map(|trouble| {
            let (length, calm) = spell(trouble, &mut dice);
            let time = start..start + length;
            start = time.end + calm;
            (trouble, time)
        });
        let batch_size = pick(&mut dice, [1, 2, 3, 16, 64]);
        Self {
            seed,
            // Not left to chance, so that a few seeds cover each pairing.
            pool: [1, 4, 1, 2][seed as usize % 4],
            keys: [0, 0, 2, 2][seed as usize % 4],
            batch_size,
            rate: dice.u32(1..=batch_size.min(8) as u32),
            troubles: troubles.into(),
            bad: BTreeSet::new(),
        }
    }

    fn harsh(seed: u64) -> Self {
        Self::new(seed, |trouble, dice| {
            let calm = pick(dice, [Duration::ZERO, SECOND * 3, PATIENCE]);
            (trouble.longest().mul_f64(dice.f64()), calm)
        })
    }

    fn end(&self) -> Duration {
        self.troubles.last().unwrap().1.end
    }

    /// Runs to the end of the troubles, for `calm` beyond, and until the bad items are given up.
    fn play(&self, rule: fn(Builder) -> Builder, calm: Duration) -> Run {
        let (mut dice, bad) = (Rng::with_seed(!self.seed), self.bad.clone());
        let mut backends = vec![rejecting(move |item| bad.contains(&item))];
        for (trouble, time) in &self.troubles {
            backends.push(during(time.clone(), trouble.backend(&mut dice)));
        }
        let builder = BatchWorker::builder(MpscQueue::new(256))
            .batch_size(self.batch_size)
            .jitter_seed(self.seed);
        let mut run = Run::pool(rule(builder), self.pool, all_of(backends));
        let mut flushes = Vec::new();
        while run.now() < self.end() + calm || run.given_up().len() < self.bad.len() {
            assert!(run.now() < self.end() + PATIENCE * 50, "no verdict came");
            for key in 0..=self.keys {
                run.offer_to(key, dice.u32(..=self.rate));
            }
            if dice.u32(..100) == 0 {
                flushes.push((run.flush(), run.admitted.clone()));
            }
            flushes.retain_mut(|(flush, covered)| {
                let answer = flush.poll();
                answer.inspect(|&answer| assert_flushed(&run, answer, covered));
                answer.is_none()
            });
            run.sim.pass(SECOND);
        }
        run
    }

    /// Requires one verdict for each item, and the right one.
    fn finish(&self, run: &mut Run) {
        let mut flush = run.flush();
        let answer = run.wait(&mut flush, PATIENCE * 3).expect("it is stuck");
        assert_flushed(run, answer, &run.admitted);
        let mut shutdown = run.shutdown(pending());
        assert_eq!(run.wait(&mut shutdown, SECOND), Some(Ok(())));
        run.assert_settled(|item| self.bad.contains(&item));
        assert!(run.failures().iter().all(|call| call.1 == Why::Error(503)));
    }

    /// The queues that have one request in flight.
    fn ordered_keys(&self) -> impl Iterator<Item = u32> {
        u32::from(self.pool > 1)..=self.keys
    }
}

fn by_default(builder: Builder) -> Builder {
    builder.isolate_after(PATIENCE)
}

fn whole(builder: Builder) -> Builder {
    builder.retries(u32::MAX)
}

fn assert_flushed(run: &Run, answer: Result<(), WorkerError>, covered: &BTreeMap<u32, u32>) {
    let given_up = run.given_up();
    match answer {
        Err(WorkerError::Abandoned { items, .. }) => assert!(items <= given_up.len() as u64),
        other => other.unwrap(),
    }
    let is_covered = |&item: &u32| item % KEY < covered[&(item / KEY)];
    let settled = run.sent().into_iter().chain(given_up).filter(is_covered);
    assert_eq!(settled.count() as u32, covered.values().sum());
}

/// Requires that an item is overtaken only once it has failed alone, and none before the patience is spent.
fn assert_order(run: &Run, key: u32) {
    let (mut first_failures, mut failed_alone) = (BTreeMap::new(), Vec::new());
    let (mut next, mut has_searched) = (key * KEY, false);
    for request in run.requests().iter().filter(|r| r.items[0] / KEY == key) {
        let Request { at, items, .. } = request;
        assert!(items.is_sorted() && items[items.len() - 1] / KEY == key);
        if request.accepted {
            for skipped in next..items[0] {
                assert!(has_searched, "{skipped} was overtaken at {at:?}");
                assert!(failed_alone.contains(&skipped), "{skipped} at {at:?}");
            }
            next = next.max(items[items.len() - 1] + 1);
        } else {
            has_searched |=
                *at + LATENCY >= *first_failures.entry(items[0]).or_insert(*at) + PATIENCE;
            failed_alone.extend(items.first().filter(|_| items.len() == 1));
        }
    }
}

fn for_each_seed(scenario: impl Fn(u64) -> Scenario, test: impl Fn(&Scenario)) {
    let seeds = std::env::var("PERMITQ_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for scenario in (0..seeds).map(scenario) {
        println!("{scenario:?}");
        test(&scenario);
    }
}

#[test]
fn troubles_within_the_patience_are_met_exactly_as_by_whole_batches() {
    let mild = |seed| Scenario::new(seed, |_, dice| (PATIENCE.mul_f64(dice.f64()), MINUTE / 2));
    for_each_seed(mild, |scenario| {
        let mut runs = [by_default, whole].map(|rule| scenario.play(rule, Duration::ZERO));
        for run in &mut runs {
            scenario.finish(run);
        }
        let [ours, theirs] = runs.each_ref().map(Run::requests);
        let accepted = BTreeSet::from_iter(ours.iter().filter(|r| r.accepted).map(|r| &r.items));
        assert_eq!(ours.iter().find(|r| !accepted.contains(&r.items)), None);
        // A pool's batches that fail at the same moment may draw their jitter in either order.
        if scenario.pool == 1 {
            assert_eq!(ours.iter().zip(&*theirs).find(|(a, b)| a != b), None);
        }
        let sent = runs[0].sent();
        for key in scenario.ordered_keys() {
            assert!(sent.iter().filter(|&item| item / KEY == key).is_sorted());
        }
    });
}

#[test]
fn long_troubles_lose_nothing_and_cost_little_more_than_with_whole_batches() {
    for_each_seed(Scenario::harsh, |scenario| {
        let [ours, theirs] = [by_default, whole].map(|rule| {
            let mut run = scenario.play(rule, PATIENCE);
            scenario.finish(&mut run);
            run
        });
        for key in scenario.ordered_keys() {
            assert_order(&ours, key);
        }
        let [sent, requests] = [
            |run: &Run| run.sent().len(),
            |run: &Run| run.requests().len(),
        ]
        .map(|count| count(&ours) as f64 / count(&theirs) as f64);
        println!("{sent:.2} times the items, in {requests:.2} times the requests");
        assert!(sent >= 0.8 && requests <= 2.5);
    });
}

#[test]
fn bad_items_among_long_troubles_are_given_up_late_and_alone() {
    let with_bad_items = |seed| {
        let (mut scenario, mut dice) = (Scenario::harsh(seed), Rng::with_seed(seed));
        let item = |_| dice.u32(..=scenario.keys) * KEY + dice.u32(..256);
        scenario.bad = (0..4).map(item).collect();
        scenario
    };
    for_each_seed(with_bad_items, |scenario| {
        let mut run = scenario.play(by_default, PATIENCE);
        scenario.finish(&mut run);
        for key in scenario.ordered_keys() {
            assert_order(&run, key);
        }
        for &item in &scenario.bad {
            let requests = run.requests();
            let last = requests.iter().rfind(|r| r.items.contains(&item)).unwrap();
            assert_eq!(last.items, [item]);
            assert!(last.at + LATENCY >= run.overtaken_at(item).unwrap() + PATIENCE * 10);
        }
    });
}
