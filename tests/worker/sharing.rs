//! How keys share a pool while some of them are down. Every retry setting is the default.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use permitq::{Keyed, LinkedQueue, MpscQueue, Producer};

use crate::rig::*;
use crate::sim::{Sim, ms};

/// An item is its key times this, plus a serial number. Key 0 is the worker's own queue.
const SPAN: u32 = 100_000;
const HEALTHY: u32 = 20_000;
const TIMEOUT: Duration = secs(5);

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[derive(Clone, Debug)]
struct Request {
    key: u32,
    items: Vec<u32>,
    time: Range<Duration>,
    succeeds: bool,
    /// The key's failures in a row, before this request.
    failures: u32,
}

#[derive(Default)]
struct Backend {
    down: HashSet<u32>,
    /// Keys whose next request fails.
    blips: HashSet<u32>,
    /// How long a success takes, where that is not 10 ms.
    latencies: HashMap<u32, Duration>,
    failures: HashMap<u32, u32>,
    /// In the order of their starts.
    requests: Vec<Request>,
}

impl Backend {
    fn receive(&mut self, items: Vec<u32>, now: Duration, timeout: Duration) -> Request {
        let key = items[0] / SPAN;
        let succeeds = !self.down.contains(&key) && !self.blips.remove(&key);
        let failures = self.failures.get(&key).copied().unwrap_or(0);
        let (time, after) = match succeeds {
            true => (self.latencies.get(&key).copied().unwrap_or(ms(10)), 0),
            false => (timeout, failures + 1),
        };
        self.failures.insert(key, after);
        let request = Request {
            key,
            items,
            time: now..now + time,
            succeeds,
            failures,
        };
        self.requests.push(request.clone());
        request
    }
}

struct Fleet {
    // The worker's drop would wait for a task that is still alive.
    sim: Sim,
    worker: Worker,
    keys: Keyed<u32, u32>,
    backend: Rc<RefCell<Backend>>,
    serials: HashMap<u32, u32>,
}

impl Fleet {
    /// Batches of one, and failures that take `TIMEOUT`.
    fn new(exporters: usize) -> Self {
        Self::with(exporters, 1, 1000, TIMEOUT)
    }

    fn with(exporters: usize, batch_size: usize, capacity: usize, timeout: Duration) -> Self {
        let backend = Rc::<RefCell<Backend>>::default();
        let shared = Rc::clone(&backend);
        let builder = Worker::builder(MpscQueue::new(capacity))
            .batch_size(batch_size)
            .max_delay(Duration::ZERO)
            .jitter_seed(exporters as u64);
        let (worker, sim) = Sim::exporting(builder, exporters, async move |clock, batch| {
            let items = batch.to_vec();
            let request = shared.borrow_mut().receive(items, clock.now(), timeout);
            clock.sleep(request.time.end - request.time.start).await;
            if request.succeeds { Ok(()) } else { Err(504) }
        });
        Self {
            keys: worker.keyed(usize::MAX, move |_| LinkedQueue::new(capacity)),
            sim,
            worker,
            backend,
            serials: HashMap::new(),
        }
    }

    fn now(&self) -> Duration {
        self.sim.clock.now()
    }

    /// Puts up to `items` items, and keeps no producer.
    fn offer(&mut self, key: u32, items: usize) {
        let producer = match key {
            0 => self.worker.producer(),
            _ => self.keys.producer(&key).unwrap(),
        };
        let serial = self.serials.entry(key).or_default();
        let serials = (*serial..).take(items);
        let admitted = serials.take_while(|serial| producer.try_push(key * SPAN + serial).is_ok());
        *serial += admitted.count() as u32;
    }

    /// Takes keys `1..=keys` down, each with items waiting.
    fn take_down(&mut self, keys: u32) {
        self.backend.borrow_mut().down.extend(1..=keys);
        (1..=keys).for_each(|key| self.offer(key, 2));
    }

    fn requests(&self, test: impl Fn(&Request) -> bool) -> Vec<Request> {
        let requests = &self.backend.borrow().requests;
        Vec::from_iter(requests.iter().filter(|request| test(request)).cloned())
    }

    fn delivered(&self, key: u32) -> Vec<u32> {
        let sent = self.requests(|request| request.key == key && request.succeeds);
        let items = sent.into_iter().flat_map(|request| request.items);
        Vec::from_iter(items.map(|item| item % SPAN))
    }

    /// Runs until all of `key`'s items have arrived. Returns how long that took.
    fn drain(&mut self, key: u32) -> Duration {
        let start = self.now();
        while self.delivered(key).len() < self.serials[&key] as usize {
            assert!(self.now() - start < secs(3600), "key {key} is starved");
            self.sim.pass(ms(100));
        }
        let last = self.requests(|request| request.key == key).pop().unwrap();
        self.sim.pass(last.time.end.saturating_sub(self.now()));
        last.time.end - start
    }

    /// Has `key` send an item a second, for ten seconds.
    fn work(&mut self, key: u32) {
        for _ in 0..10 {
            self.offer(key, 1);
            self.sim.pass(secs(1));
        }
    }

    /// The most requests that pass `test` and were in flight together.
    fn most_at_once(&self, test: impl Fn(&Request) -> bool) -> usize {
        let requests = self.requests(test);
        let at = |now| requests.iter().filter(|r| r.time.contains(&now)).count();
        let counts = requests.iter().map(|request| at(request.time.start));
        counts.max().unwrap_or(0)
    }
}

/// What the healthy key did before the others went down.
#[derive(Clone, Copy, Debug)]
enum Past {
    Nothing,
    /// It worked, and a producer keeps its queue.
    Kept,
    /// It worked, and is retired whenever it is empty.
    Retired,
}

impl Past {
    fn play(self, fleet: &mut Fleet) -> Option<Producer<u32>> {
        let kept = matches!(self, Self::Kept).then(|| fleet.keys.producer(&HEALTHY).unwrap());
        if !matches!(self, Self::Nothing) {
            fleet.work(HEALTHY);
        }
        kept
    }
}

#[test]
fn a_healthy_key_that_fails_once_does_not_wait_behind_those_that_are_down() {
    for (down, exporters, past) in [
        (200, 8, Past::Retired),
        (24, 8, Past::Nothing),
        (16, 4, Past::Kept),
        (40, 16, Past::Nothing),
        (15, 5, Past::Retired),
    ] {
        let mut fleet = Fleet::new(exporters);
        let _kept = past.play(&mut fleet);
        fleet.take_down(down);
        // Long enough for each to fail twice.
        fleet.sim.pass(TIMEOUT * down * 4 / exporters as u32);
        // A key's earlier blips must not count against it.
        for blip in 0..3 {
            fleet.backend.borrow_mut().blips.insert(HEALTHY);
            fleet.offer(HEALTHY, 1);
            let wait = fleet.drain(HEALTHY) - TIMEOUT;
            let case = format!("{down} down on {exporters}, {past:?}, blip {blip}");
            assert!(wait < secs(15), "{case}: it waited {wait:?}");
            fleet.sim.pass(ms(1700));
        }
    }
}

#[test]
fn a_key_that_has_been_working_does_not_wait_for_a_crowd_to_fail() {
    for (down, exporters) in [(200, 8), (400, 16), (60, 5), (50, 2), (50, 1)] {
        for past in [Past::Kept, Past::Retired] {
            // Its next item comes just after theirs, or while they are being tried.
            for lag in [ms(0), ms(1), secs(12)] {
                let mut fleet = Fleet::new(exporters);
                let _kept = past.play(&mut fleet);
                fleet.take_down(down);
                if !lag.is_zero() {
                    fleet.sim.pass(lag);
                }
                for item in 0..4 {
                    fleet.offer(HEALTHY, 1);
                    let wait = fleet.drain(HEALTHY);
                    let case = format!("{down} down on {exporters}, {past:?}, lag {lag:?}");
                    assert!(wait < secs(15), "{case}: item {item} waited {wait:?}");
                    fleet.sim.pass(secs(1));
                }
            }
        }
    }
}

#[test]
fn a_working_key_is_served_while_a_crowd_fails_for_the_first_second_and_third_time() {
    for (down, exporters, past) in [
        (20, 1, Past::Kept),
        (12, 1, Past::Retired),
        (20, 2, Past::Kept),
        (24, 4, Past::Retired),
    ] {
        let mut fleet = Fleet::new(exporters);
        let _kept = past.play(&mut fleet);
        fleet.take_down(down);
        while fleet.requests(|request| request.failures >= 3).is_empty() {
            fleet.offer(HEALTHY, 2);
            let wait = fleet.drain(HEALTHY);
            let case = format!("{down} down on {exporters}, {past:?}, at {:?}", fleet.now());
            assert!(wait < secs(20), "{case}: it waited {wait:?}");
            assert!(fleet.now() < secs(3600), "{case}: the crowd is starved");
            fleet.sim.pass(secs(1));
        }
    }
}

#[test]
fn a_stream_of_new_keys_does_not_starve_an_old_one() {
    let mut fleet = Fleet::new(1);
    fleet.offer(HEALTHY, 3);
    for key in 1..=400 {
        fleet.offer(key, 1);
        // Keys come a little faster than they can be served.
        fleet.sim.pass(ms(if key < 5 { 0 } else { 9 }));
    }
    assert_eq!(fleet.delivered(HEALTHY), [0, 1, 2]);
}

#[test]
fn a_second_of_healthy_work_is_not_spread_between_timeouts() {
    for (down, exporters) in [(2, 1), (1, 1), (3, 1), (4, 2)] {
        for past in [Past::Nothing, Past::Kept, Past::Retired] {
            for lag in [ms(0), secs(7), secs(60), secs(600)] {
                let mut fleet = Fleet::new(exporters);
                let _kept = past.play(&mut fleet);
                fleet.take_down(down);
                fleet.sim.pass(lag);
                fleet.offer(HEALTHY, 100);
                let time = fleet.drain(HEALTHY);
                let case = format!("{down} down on {exporters}, {past:?}, lag {lag:?}");
                assert!(time < secs(30), "{case}: it took {time:?}");
            }
        }
    }
}

#[test]
fn busy_queues_get_equal_time_whatever_their_requests_cost() {
    // Key 0 is the worker's own queue. The first has a head start, which must earn it no debt.
    for order in [[1, 2, 3], [3, 2, 1], [0, 2, 3], [3, 0, 2]] {
        let mut fleet = Fleet::with(1, 1, 5000, TIMEOUT);
        let latencies = [(2, ms(100)), (3, ms(500))];
        fleet.backend.borrow_mut().latencies.extend(latencies);
        fleet.offer(order[0], 5000);
        fleet.sim.pass(secs(20));
        let start = fleet.now();
        order.into_iter().for_each(|key| fleet.offer(key, 5000));
        fleet.sim.pass(secs(30));
        for key in order {
            let own = fleet.requests(|request| request.key == key && request.time.start >= start);
            let used: Duration = own.iter().map(|r| r.time.end - r.time.start).sum();
            let is_fair = (secs(8)..secs(12)).contains(&used);
            assert!(is_fair, "{order:?}: key {key} had {used:?} of 30 s");
        }
    }
}

#[test]
fn a_key_that_was_down_gets_back_in_beside_busy_ones() {
    for (busy, exporters) in [(1, 1), (3, 1), (12, 4)] {
        let mut fleet = Fleet::with(exporters, 1, 8, TIMEOUT);
        let slow = (0..busy).map(|key| (HEALTHY + key, ms(250)));
        fleet.backend.borrow_mut().latencies.extend(slow);
        fleet.take_down(1);
        for second in 0..50 {
            if second == 25 {
                fleet.backend.borrow_mut().down.clear();
            }
            (0..busy).for_each(|key| fleet.offer(HEALTHY + key, 8));
            fleet.sim.pass(secs(1));
        }
        assert_eq!(fleet.delivered(1), [0, 1], "{busy} busy on {exporters}");
    }
}

#[test]
fn failing_keys_get_three_quarters_of_a_pool_and_then_half() {
    for (down, exporters) in [(12, 4), (20, 8), (30, 16)] {
        let mut fleet = Fleet::new(exporters);
        fleet.take_down(down);
        fleet.sim.pass(secs(60));
        let most = [0, 1, 2].map(|least| fleet.most_at_once(|request| request.failures >= least));
        assert_eq!(most, [exporters, exporters * 3 / 4, exporters / 2]);
    }
}

#[test]
fn keys_that_are_all_down_are_tried_slowly_and_recover_promptly() {
    // The second outage outlasts the patience, so searches must be paced too.
    for (down, exporters, timeout, seconds) in [
        (10_000, 8, ms(0), 10),
        (400, 1, ms(0), 135),
        (500, 64, ms(20), 8),
    ] {
        let case = format!("{down} down on {exporters}");
        let mut fleet = Fleet::with(exporters, 2, 2, timeout);
        let quick = (1..=down).map(|key| (key, ms(1)));
        fleet.backend.borrow_mut().latencies.extend(quick);
        fleet.take_down(down);
        fleet.sim.pass(secs(seconds) - ms(1));
        let mut rates = vec![0; seconds as usize];
        for request in fleet.requests(|_| true) {
            rates[request.time.start.as_secs() as usize] += 1;
        }
        // A pool's first requests leave before any has failed.
        assert!(rates[0] <= 100 + exporters, "{case}: {rates:?}");
        let is_slow = |rate| (40..=100).contains(rate);
        assert!(rates[1..].iter().all(is_slow), "{case}: {rates:?}");

        fleet.backend.borrow_mut().down.clear();
        // The longest backoff, and time to send.
        fleet.sim.pass(secs(10));
        let all = [2 * down as usize, 0, 0, 0, 0];
        assert_eq!(tally(fleet.worker.report()), all, "{case}");
    }
}

#[test]
fn keys_that_are_down_do_not_slow_a_busy_key_to_their_pace() {
    for (down, exporters) in [(1000, 1), (1000, 8), (20, 2)] {
        let mut fleet = Fleet::with(exporters, 1, 1000, ms(0));
        fleet.backend.borrow_mut().latencies.insert(HEALTHY, ms(1));
        fleet.work(HEALTHY);
        fleet.take_down(down);
        fleet.sim.pass(secs(15));
        fleet.offer(HEALTHY, 1000);
        let time = fleet.drain(HEALTHY);
        assert!(time < secs(3), "{down} down on {exporters}: {time:?}");
    }
}

#[test]
fn a_key_that_is_down_holds_one_batch_and_an_item_for_each_patience() {
    for (down, exporters, batch) in [(20, 8, 512), (4, 1, 512), (2, 16, 4), (5, 4, 1)] {
        // Another key's successes say nothing about these keys' items.
        for has_healthy_key in [false, true] {
            let mut fleet = Fleet::with(exporters, batch, 8, ms(0));
            fleet.backend.borrow_mut().down.extend(1..=down);
            for _ in 0..80 {
                (1..=down).for_each(|key| fleet.offer(key, 8));
                if has_healthy_key {
                    fleet.offer(HEALTHY, 1);
                }
                fleet.sim.pass(secs(5));
                let each = batch.min(8) + fleet.now().as_secs() as usize / 120;
                let report = fleet.worker.report();
                let case = format!("{down} down on {exporters}, at {:?}", fleet.now());
                assert!(report.held <= down as usize * each, "{case}: {report:?}");
                assert_eq!(report.abandoned, 0, "{case}");
            }
            assert!(fleet.worker.report().held >= down as usize * batch.min(8));
        }
    }
}

#[test]
fn a_key_has_one_request_in_flight_and_keeps_its_order() {
    for (keys, exporters) in [(1, 8), (1, 2), (3, 16), (10, 4)] {
        let mut fleet = Fleet::with(exporters, 3, 1000, ms(70));
        let mut random = fastrand::Rng::with_seed(keys.into());
        for _ in 0..100 {
            let key = random.u32(1..=keys);
            fleet.offer(key, random.usize(1..20));
            let mut backend = fleet.backend.borrow_mut();
            backend.latencies.insert(key, ms(random.u64(1..50)));
            backend.blips.extend((random.u8(..4) == 0).then_some(key));
            drop(backend);
            fleet.sim.pass(ms(random.u64(..30)));
        }
        fleet.sim.pass(secs(60));
        for key in 1..=keys {
            let case = format!("key {key} of {keys}, on {exporters}");
            assert_eq!(fleet.most_at_once(|r| r.key == key), 1, "{case}");
            let in_order = Vec::from_iter(0..fleet.serials[&key]);
            assert_eq!(fleet.delivered(key), in_order, "{case}");
        }
    }
}

#[test]
fn the_workers_own_queue_uses_what_keys_leave_of_the_pool() {
    for (keys, exporters) in [(0, 8), (1, 8), (3, 4), (1, 2)] {
        let mut fleet = Fleet::new(exporters);
        (1..=keys).for_each(|key| fleet.offer(key, 5));
        fleet.offer(0, 200);
        fleet.drain(0);
        let own = fleet.most_at_once(|request| request.key == 0);
        assert_eq!(own, exporters, "beside {keys} keys");
        let early = fleet.requests(|request| request.key != 0 && request.time.end <= ms(100));
        assert_eq!(early.len(), 5 * keys as usize, "a key waited for it");
    }
}
