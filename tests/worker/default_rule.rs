//! With no retry setting, an outage loses nothing and a bad item takes no good one with it.

use std::cell::RefCell;
use std::future::pending;
use std::ops::Range;
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use permitq::{BatchWorker, MpscQueue, Options, WorkQueue};

use crate::rig::*;
use crate::sim::{Clock, Sim, Task, ms};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Log {
    requests: Vec<Duration>,
    sent: Vec<u32>,
}

/// A worker, whose requests take a millisecond, and a producer of ascending items.
struct Run {
    worker: Worker,
    sim: Sim,
    log: Rc<RefCell<Log>>,
    failures: Receiver<(Vec<u32>, Why)>,
    admitted: u32,
}

fn defaults() -> Builder {
    BatchWorker::builder(MpscQueue::new(2048))
}

impl Run {
    fn new(
        builder: Builder,
        size: usize,
        accepts: impl FnMut(&[u32], Duration) -> bool + 'static,
    ) -> Self {
        let (builder, failures) = with_failures(builder);
        let (log, accepts) = (
            Rc::new(RefCell::new(Log::default())),
            Rc::new(RefCell::new(accepts)),
        );
        let record = Rc::clone(&log);
        let (worker, sim) = Sim::exporting(
            builder,
            size,
            async move |clock: &Clock, batch: &mut Vec<u32>| {
                record.borrow_mut().requests.push(clock.now());
                let accepted = accepts.borrow_mut()(batch, clock.now());
                clock.sleep(ms(1)).await;
                record
                    .borrow_mut()
                    .sent
                    .extend(batch.iter().filter(|_| accepted));
                if accepted { Ok(()) } else { Err(503) }
            },
        );
        Self {
            worker,
            sim,
            log,
            failures,
            admitted: 0,
        }
    }

    fn offer(&mut self, items: u32) {
        let items = self.admitted..self.admitted + items;
        self.admitted += self.worker.producer().try_push_batch(items).admitted as u32;
    }

    /// Offers `items` every second.
    fn load(&mut self, items: u32, time: Duration) {
        for _ in 0..time.as_secs() {
            self.offer(items);
            self.sim.pass(SECOND);
        }
    }

    /// Returns the answer, unless that takes longer than `time`.
    fn call(
        &mut self,
        shut_down: bool,
        time: Duration,
    ) -> Option<Result<(), permitq::WorkerError>> {
        let mut call = Task::new(async {
            match shut_down {
                true => self.worker.shutdown_async(pending()).await.map(drop),
                false => self.worker.flush_async(pending()).await,
            }
        });
        (0..time.as_millis() / 50).find_map(|_| {
            self.sim.pass(ms(50));
            call.poll()
        })
    }

    /// Requires that `bad` were given up, and every other item sent once.
    fn assert_settled(&self, bad: impl Fn(u32) -> bool) {
        let mut given_up = Vec::from_iter(self.failures.try_iter().flat_map(|(items, why)| {
            assert_eq!(why, Why::Error(503));
            items
        }));
        let mut sent = self.log.borrow().sent.clone();
        given_up.sort();
        sent.sort();
        let expected: (Vec<_>, Vec<_>) = (0..self.admitted).partition(|&item| bad(item));
        assert_eq!(given_up, expected.0);
        assert!(
            sent == expected.1,
            "{} of {} sent",
            sent.len(),
            expected.1.len()
        );
    }

    /// How many items arrived before an older one.
    fn overtakers(&self) -> usize {
        let mut least = u32::MAX;
        let overtook = |&&item: &&u32| {
            least = least.min(item);
            item > least
        };
        self.log.borrow().sent.iter().rev().filter(overtook).count()
    }

    fn requests_in(&self, time: Range<Duration>) -> usize {
        let log = self.log.borrow();
        log.requests.iter().filter(|at| time.contains(at)).count()
    }
}

fn rejecting(bad: impl Fn(u32) -> bool) -> impl FnMut(&[u32], Duration) -> bool {
    move |batch, _| !batch.iter().any(|&item| bad(item))
}

#[test]
fn an_outage_of_seconds_or_hours_loses_nothing_and_is_met_at_the_backoffs_pace() {
    for (length, rate) in [(SECOND * 20, 1500), (SECOND * 20, 3), (HOUR * 2, 50)] {
        for (pool, batch_size) in [(1, 512), (1, 1), (4, 100)] {
            let outage = SECOND * 5..SECOND * 5 + length;
            let down = outage.clone();
            let builder = defaults().batch_size(batch_size);
            let mut run = Run::new(builder, pool, move |_, now| !down.contains(&now));
            run.load(rate.min(batch_size as u32 * 50), outage.end);
            assert!(run.worker.report().held <= (pool * batch_size).max(2 * batch_size).max(64));
            assert!(run.worker.report().failing > 4);
            run.sim.pass(SECOND * 10);
            run.assert_settled(|_| false);
            assert_eq!(run.worker.report().failing, 0);
            assert!(pool > 1 || run.overtakers() <= 1);
            assert!(run.requests_in(outage) <= 4 * pool + 3 + length.as_millis() as usize / 2500);
        }
    }
}

#[test]
fn an_outage_loses_nothing_while_a_caller_waits() {
    for (shut_down, items) in [
        (false, 1),
        (false, 30),
        (false, 2000),
        (true, 1),
        (true, 2000),
    ] {
        let mut run = Run::new(defaults(), 4, |_, now| now < ms(1500) || now > SECOND * 60);
        run.load(10, SECOND * 2);
        run.offer(items);
        assert_eq!(run.call(shut_down, SECOND * 70), Some(Ok(())));
        run.assert_settled(|_| false);
    }
}

#[test]
fn a_second_outage_during_the_recovery_loses_nothing() {
    for successes in 1..9 {
        let mut left = successes;
        let mut run = Run::new(defaults(), 1, move |_, now| {
            let is_blip = now > SECOND * 10 && left > 0;
            left -= u32::from(is_blip);
            is_blip || now > SECOND * 60
        });
        run.offer(512);
        assert_eq!(run.call(false, SECOND * 70), Some(Ok(())));
        run.assert_settled(|_| false);
        assert!(run.overtakers() <= 2);
    }
}

type Bad = fn(u32) -> bool;

const BAD: [Bad; 9] = [
    |item| item == 0,
    |item| item == 300,
    |item| item == 511,
    |item| item == 0 || item == 511,
    |item| item < 5,
    |item| (50..70).contains(&item),
    |item| (500..512).contains(&item),
    |item| item < 512 && item % 10 == 7,
    |item| (20..220).contains(&item),
];

#[test]
fn only_bad_items_are_given_up() {
    for bad in BAD {
        for (pool, batch_size) in [(1, 512), (4, 512), (1, 128)] {
            let mut run = Run::new(defaults().batch_size(batch_size), pool, rejecting(bad));
            run.offer(512);
            run.load(200, SECOND * 120);
            run.sim.pass(SECOND * 2);
            run.assert_settled(bad);
        }
    }
}

#[test]
fn batches_of_nothing_but_bad_items_do_not_hide_the_good_ones_behind() {
    for (batch_size, run_length) in [(1, 1), (1, 40), (4, 12), (512, 700)] {
        let bad = move |item| item < run_length;
        let mut run = Run::new(defaults().batch_size(batch_size), 1, rejecting(bad));
        run.load(100, SECOND * 300);
        run.sim.pass(SECOND * 5);
        run.assert_settled(bad);
    }
}

#[test]
fn a_steady_share_of_bad_items_refuses_no_good_one() {
    let bad = |item| item % 1000 == 7;
    let mut run = Run::new(defaults(), 1, rejecting(bad));
    run.load(500, SECOND * 60);
    assert!(run.call(true, SECOND * 5).is_some());
    assert_eq!(run.admitted, 30_000);
    run.assert_settled(bad);
}

#[test]
fn a_caller_hears_of_bad_items_within_seconds() {
    for bad in BAD {
        for (shut_down, idle) in [(false, 0), (true, 0), (false, 600), (true, 600)] {
            let mut run = Run::new(defaults(), 1, rejecting(bad));
            run.offer(512);
            run.sim.pass(SECOND * idle);
            let answer = run.call(shut_down, SECOND * 30).expect("it has no answer");
            assert_eq!(
                abandoned(answer),
                (0..512).filter(|&item| bad(item)).count() as u64
            );
            run.assert_settled(bad);
        }
    }
}

#[test]
fn one_bad_item_fits_in_a_timeout_of_five_seconds() {
    for bad in &BAD[..3] {
        for shut_down in [false, true] {
            let mut run = Run::new(defaults(), 1, rejecting(*bad));
            run.offer(512);
            assert_eq!(abandoned(run.call(shut_down, SECOND * 5).unwrap()), 1);
        }
    }
}

#[test]
fn a_lone_bad_item_looks_like_an_outage_until_another_goes_through() {
    let mut run = Run::new(defaults(), 1, rejecting(|item| item == 0));
    run.offer(1);
    assert_eq!(run.call(false, SECOND * 100), None);
    run.offer(1);
    assert_eq!(abandoned(run.call(false, SECOND * 20).unwrap()), 1);
    run.assert_settled(|item| item == 0);
}

#[test]
fn a_limit_on_size_loses_nothing() {
    for most in [1, 100, 511] {
        let mut run = Run::new(defaults(), 1, move |batch, _| batch.len() <= most);
        run.load(300, SECOND * 20);
        run.offer(1500);
        assert_eq!(run.call(false, SECOND * 20), Some(Ok(())));
        run.assert_settled(|_| false);
        assert_eq!(run.overtakers(), 0);
    }
}

#[test]
fn a_backend_that_fails_by_chance_by_turns_or_by_rate_loses_nothing() {
    let (mut dice, mut requests, mut last) = (fastrand::Rng::new(), 0, Duration::ZERO);
    let backends: [Box<dyn FnMut(Duration) -> bool>; 3] = [
        Box::new(move |_| dice.bool()),
        Box::new(move |_| {
            requests += 1;
            requests % 2 == 0
        }),
        Box::new(move |now| (now > last + ms(400)).then(|| last = now).is_some()),
    ];
    for mut accepts in backends {
        // The outage starts the rule off.
        let mut run = Run::new(defaults(), 1, move |_, now| {
            now > SECOND * 9 && accepts(now)
        });
        run.load(2, HOUR / 6);
        run.sim.pass(HOUR);
        run.assert_settled(|_| false);
    }
}

#[test]
fn what_is_set_aside_is_bounded_by_bytes_too() {
    let queue = MpscQueue::with_options(2048, Options::new().byte_budget(4000, |_| 1000)).unwrap();
    assert_eq!(queue.capacity(), Some(2048));
    let mut run = Run::new(BatchWorker::builder(queue), 1, |_, _| false);
    run.load(10, HOUR);
    assert!(run.worker.report().held <= 8);
}

#[test]
fn a_stop_hands_over_what_was_set_aside() {
    let mut run = Run::new(defaults(), 1, |batch, now| {
        now < SECOND * 9 && !batch.contains(&3)
    });
    run.load(100, SECOND * 30);
    run.sim.stop(&run.worker);
    let handed_over = so_far(&run.failures)
        .into_iter()
        .flat_map(|(items, _)| items);
    let sent = run.log.borrow().sent.len() as u32;
    assert!(handed_over.eq([3].into_iter().chain(sent + 1..run.admitted)));
}

#[test]
fn a_stated_limit_keeps_batches_whole_and_in_order() {
    let limits: [fn(Builder) -> Builder; 2] = [|b| b.retries(u32::MAX), |b| b.retry_for(HOUR)];
    for limit in limits {
        let mut run = Run::new(limit(defaults()), 1, |batch, now| {
            assert_eq!(batch.len(), 512);
            now > SECOND * 60
        });
        run.offer(1024);
        run.sim.pass(SECOND * 70);
        run.assert_settled(|_| false);
        assert_eq!(run.overtakers(), 0);
    }
}

#[test]
fn a_shutdown_whose_caller_has_left_hurries_no_verdict() {
    let mut run = Run::new(defaults(), 1, |batch, now| {
        now > HOUR || !batch.contains(&3)
    });
    run.offer(10);
    drop(Task::waiting(run.worker.shutdown_async(pending())));
    run.sim.pass(HOUR + SECOND * 5);
    run.assert_settled(|_| false);
    assert!(run.requests_in(SECOND * 60..HOUR) < 1500);
}
