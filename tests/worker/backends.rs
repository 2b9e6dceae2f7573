//! Simulated backends, and a worker that keeps a ledger of its requests to one.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::future::pending;
use std::ops::Range;
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use fastrand::Rng;
use permitq::{BatchWorker, Keyed, MpscQueue, WorkerError};

use crate::rig::{Builder, Why, Worker, with_failures};
use crate::sim::{Sim, Task, ms};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
/// How long each request takes.
pub const LATENCY: Duration = Duration::from_millis(20);
/// Divides an item to give its key. The worker's own queue is zero.
pub const KEY: u32 = 100_000_000;

/// Says whether it accepts a request that starts at the given time.
pub type Backend = Box<dyn FnMut(&[u32], Duration) -> bool>;

pub fn down(outage: Range<Duration>) -> Backend {
    Box::new(move |_, now| !outage.contains(&now))
}

pub fn rejecting(is_bad: impl Fn(u32) -> bool + 'static) -> Backend {
    Box::new(move |items, _| !items.iter().any(|&item| is_bad(item)))
}

pub fn token_bucket(per_second: f64, burst: f64) -> Backend {
    let (mut tokens, mut then) = (burst, Duration::ZERO);
    Box::new(move |_, now| {
        tokens = burst.min(tokens + (now - then).as_secs_f64() * per_second);
        then = now;
        let has_token = tokens >= 1.0;
        tokens -= f64::from(has_token);
        has_token
    })
}

/// Accepts the first `requests` of each `window`.
pub fn quota(requests: u32, window: Duration) -> Backend {
    let (mut current, mut used) = (0, 0);
    Box::new(move |_, now| {
        let index = now.as_millis() / window.as_millis();
        used = if index == current { used + 1 } else { 1 };
        current = index;
        used <= requests
    })
}

pub fn brown_out(percent_failing: u32, seed: u64) -> Backend {
    let mut dice = Rng::with_seed(seed);
    Box::new(move |_, _| dice.u32(..100) >= percent_failing)
}

pub fn flapping(up: Duration, period: Duration) -> Backend {
    Box::new(move |_, now| now.as_millis() % period.as_millis() < up.as_millis())
}

/// Decides by a request's number, counting from one.
pub fn by_turns(accepts: impl Fn(u32) -> bool + 'static) -> Backend {
    let mut requests = 0;
    Box::new(move |_, _| {
        requests += 1;
        accepts(requests)
    })
}

/// Outside `time` it accepts everything.
pub fn during(time: Range<Duration>, mut backend: Backend) -> Backend {
    Box::new(move |items, now| !time.contains(&now) || backend(items, now))
}

/// Each sees only the requests that those before it accept.
pub fn all_of(backends: impl IntoIterator<Item = Backend>) -> Backend {
    let mut backends = Vec::from_iter(backends);
    Box::new(move |items, now| backends.iter_mut().all(|accepts| accepts(items, now)))
}

pub fn defaults() -> Builder {
    BatchWorker::builder(MpscQueue::new(2048)).jitter_seed(1)
}

#[derive(Debug, PartialEq)]
pub struct Request {
    pub at: Duration,
    pub items: Vec<u32>,
    pub accepted: bool,
}

pub type Call = Task<'static, Result<(), WorkerError>>;

/// A worker, its backend, and producers of ascending items.
pub struct Run {
    pub worker: Rc<Worker>,
    pub sim: Sim,
    /// How many items each queue has admitted.
    pub admitted: BTreeMap<u32, u32>,
    pub refused: u32,
    keys: Keyed<u32, u32>,
    requests: Rc<RefCell<Vec<Request>>>,
    failures: Receiver<(Vec<u32>, Why)>,
    given_up: RefCell<Vec<(Vec<u32>, Why)>>,
}

impl Run {
    pub fn new(builder: Builder, backend: Backend) -> Self {
        Self::pool(builder, 1, backend)
    }

    pub fn pool(builder: Builder, size: usize, backend: Backend) -> Self {
        let (builder, failures) = with_failures(builder);
        let requests = Rc::new(RefCell::new(Vec::new()));
        let (ledger, backend) = (Rc::clone(&requests), Rc::new(RefCell::new(backend)));
        let (worker, sim) = Sim::exporting(builder, size, async move |clock, batch| {
            let (at, items, index) = (clock.now(), batch.to_vec(), ledger.borrow().len());
            // Entered first, since the backend may panic or the attempt be cancelled.
            ledger.borrow_mut().push(Request {
                at,
                items,
                accepted: false,
            });
            let accepted = backend.borrow_mut()(batch, at);
            clock.sleep(LATENCY).await;
            ledger.borrow_mut()[index].accepted = accepted;
            if accepted { Ok(()) } else { Err(503) }
        });
        Self {
            keys: worker.keyed(usize::MAX, |_| MpscQueue::new(256)),
            worker: Rc::new(worker),
            sim,
            admitted: BTreeMap::new(),
            refused: 0,
            requests,
            failures,
            given_up: RefCell::default(),
        }
    }

    pub fn now(&self) -> Duration {
        self.sim.clock.now()
    }

    pub fn offer(&mut self, count: u32) {
        self.offer_to(0, count);
    }

    pub fn offer_to(&mut self, key: u32, count: u32) {
        let producer = match key {
            0 => self.worker.producer(),
            _ => self.keys.producer(&key).unwrap(),
        };
        let so_far = self.admitted.entry(key).or_default();
        let first = key * KEY + *so_far;
        let admitted = producer.try_push_batch(first..first + count).admitted as u32;
        *so_far += admitted;
        self.refused += count - admitted;
    }

    /// Offers `count` items every second.
    pub fn load(&mut self, count: u32, time: Duration) {
        for _ in 0..time.as_secs() {
            self.offer(count);
            self.sim.pass(SECOND);
        }
    }

    /// Offers an item every ten seconds, which is traffic enough for strikes.
    pub fn trickle(&mut self, time: Duration) {
        for _ in 0..time.as_secs() / 10 {
            self.offer(1);
            self.sim.pass(SECOND * 10);
        }
    }

    /// With no deadline.
    pub fn flush(&self) -> Call {
        let worker = Rc::clone(&self.worker);
        Task::new(async move { worker.flush_async(pending()).await })
    }

    pub fn shutdown(&self, timeout: impl Future<Output = ()> + 'static) -> Call {
        let worker = Rc::clone(&self.worker);
        Task::new(async move { worker.shutdown_async(timeout).await.map(drop) })
    }

    /// Returns the answer, unless that takes longer than `time`.
    pub fn wait(&mut self, call: &mut Call, time: Duration) -> Option<Result<(), WorkerError>> {
        let (end, step) = (self.now() + time, (time / 100).max(ms(1)));
        loop {
            let answer = call.poll();
            if answer.is_some() || self.now() >= end {
                return answer;
            }
            self.sim.pass(step.min(end - self.now()));
        }
    }

    /// In the order that they started.
    pub fn requests(&self) -> Ref<'_, Vec<Request>> {
        self.requests.borrow()
    }

    pub fn requests_in(&self, time: Range<Duration>) -> usize {
        let requests = self.requests();
        requests.iter().filter(|r| time.contains(&r.at)).count()
    }

    pub fn sent(&self) -> Vec<u32> {
        let requests = self.requests();
        let accepted = requests.iter().filter(|request| request.accepted);
        Vec::from_iter(accepted.map(|request| &request.items[..])).concat()
    }

    /// Every call of `on_failure` so far.
    pub fn failures(&self) -> Ref<'_, Vec<(Vec<u32>, Why)>> {
        self.given_up.borrow_mut().extend(self.failures.try_iter());
        self.given_up.borrow()
    }

    pub fn given_up(&self) -> Vec<u32> {
        Vec::from_iter(self.failures().iter().flat_map(|call| &call.0).copied())
    }

    /// When the backend first took a later item of the same queue.
    pub fn overtaken_at(&self, item: u32) -> Option<Duration> {
        let is_later = |other: u32| other > item && other / KEY == item / KEY;
        let requests = self.requests();
        let first = requests.iter().find(|r| r.accepted && is_later(r.items[0]));
        first.map(|request| request.at)
    }

    /// Requires that the bad items were given up, and the others sent, each of them once.
    #[track_caller]
    pub fn assert_settled(&self, is_bad: impl Fn(u32) -> bool) {
        let (mut given_up, mut sent) = (self.given_up(), self.sent());
        given_up.sort();
        sent.sort();
        let items = self.admitted.iter();
        let items = items.flat_map(|(key, count)| key * KEY..key * KEY + count);
        let (bad, good): (Vec<_>, Vec<_>) = items.partition(|&item| is_bad(item));
        assert_eq!(given_up, bad);
        assert!(sent == good, "{} of {} sent", sent.len(), good.len());
        let report = self.worker.report();
        assert_eq!(
            (report.exported, report.abandoned, report.left()),
            (good.len() as u64, bad.len() as u64, 0)
        );
    }
}
