//! The machine alone, under any order of events, against a plain account of every item.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;
use std::vec::Vec;

use proptest::prelude::*;

use super::*;

const LANES: usize = 3;
/// The worker's own queue, and two keys.
const QUEUES: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Reply {
    Success,
    Failure(FailureKind),
    ServerPause,
    SendsOne,
    /// And whether the attempt then succeeds.
    RejectsOne(bool),
    LosesAll,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Put(usize, u8),
    /// The lane asks for a command, or finishes the one that it has.
    Step(usize, Reply),
    /// The lane's call is still pending.
    Pend(usize),
    /// A key's producer goes, and says whether it closes the queue first.
    LetGo(usize, bool),
    Collect,
    Fire(usize),
    Flush,
    Leave(usize),
    Shutdown,
    Stop,
}

fn event() -> impl Strategy<Value = Event> {
    let reply = prop_oneof![
           8 => Just(Reply::Success),
           20 => Just(Reply::Failure(FailureKind::Transient)),
           2 => Just(Reply::Failure(FailureKind::Split)),
           1 => Just(Reply::Failure(FailureKind::Permanent)),
           1 => Just(Reply::Failure(FailureKind::Panic)),
           1 => Just(Reply::ServerPause),
           1 => Just(Reply::SendsOne),
           1 => any::<bool>().prop_map(Reply::RejectsOne),
    1 => Just(Reply::LosesAll),
       ];
    prop_oneof![
        60 => (0..QUEUES, 1..6_u8).prop_map(|(queue, items)| Event::Put(queue, items)),
        400 => (0..LANES, reply).prop_map(|(lane, reply)| Event::Step(lane, reply)),
        20 => (0..LANES).prop_map(Event::Pend),
        5 => (1..QUEUES, any::<bool>()).prop_map(|(key, closes)| Event::LetGo(key, closes)),
        40 => Just(Event::Collect),
        200 => (0..8_usize).prop_map(Event::Fire),
        20 => Just(Event::Flush),
        10 => (0..8_usize).prop_map(Event::Leave),
        2 => Just(Event::Shutdown),
        1 => Just(Event::Stop),
    ]
}

fn settings() -> impl Strategy<Value = Settings> {
    let delay = prop_oneof![
        Just(Duration::ZERO),
        Just(Duration::from_secs(1)),
        Just(Duration::MAX)
    ];
    let time = || prop_oneof![Just(Duration::from_millis(300)), Just(Duration::MAX)];
    let limits = (prop_oneof![0..3_u32, Just(u32::MAX)], time());
    let limits = prop::option::of(limits.prop_map(|(retries, time)| RetryLimits { retries, time }));
    let patience = prop_oneof![Just(Duration::ZERO), time()];
    let retry = (limits, patience).prop_map(|(limits, patience)| RetrySettings {
        limits,
        patience,
        first_backoff: Duration::from_millis(100),
        longest_backoff: Duration::from_secs(5),
    });
    let batch_limit = (1..7_usize, prop_oneof![1..12_usize, Just(usize::MAX)]);
    let batch_limit = batch_limit.prop_map(|(items, bytes)| BatchLimit { items, bytes });
    (1..=LANES, batch_limit, delay, retry, time(), any::<bool>()).prop_map(
        |(lanes, batch_limit, max_delay, retry, export_timeout, has_hooks)| Settings {
            lanes,
            batch_limit,
            max_delay,
            retry,
            is_on_threads: false,
            has_hooks,
            has_on_failure: false,
            export_timeout,
            drop_timeout: Duration::MAX,
            drain_after_timeout: false,
        },
    )
}

fn weigh(item: u32) -> usize {
    item as usize * 7 % 5
}

#[derive(Default)]
struct FakeQueue {
    items: VecDeque<u32>,
    carried: Option<Weighed<u32>>,
    has_producer: bool,
    is_closed: bool,
    must_signal: bool,
}

type Shared = Rc<RefCell<FakeQueue>>;

impl Source for Shared {
    type Item = u32;

    fn look(&mut self, wanted: BatchLimit) -> Backlog {
        self.borrow().look(wanted)
    }

    fn cut(&mut self, load: &mut Load<u32>, limit: BatchLimit) -> Cut {
        self.borrow_mut().cut(load, limit)
    }

    fn stored(&self) -> usize {
        self.borrow().items.len()
    }

    fn byte_budget(&self) -> usize {
        6
    }

    fn try_retire(&mut self) -> bool {
        let queue = self.borrow();
        !queue.has_producer && queue.items.is_empty() && queue.carried.is_none()
    }

    fn close(&mut self) {
        let mut queue = self.borrow_mut();
        queue.must_signal |= !mem::replace(&mut queue.is_closed, true);
    }
}

impl FakeQueue {
    fn look(&self, limit: BatchLimit) -> Backlog {
        let waiting = self.carried.iter().map(|it| &it.0).chain(&self.items);
        let bytes: usize = waiting.clone().copied().map(weigh).sum();
        let is_enough = self.is_closed || bytes >= limit.bytes;
        match waiting.count() {
            0 if self.is_closed => Backlog::Finished,
            0 => Backlog::Empty,
            few if few < limit.items && !is_enough => Backlog::TooFew,
            _ => Backlog::Enough,
        }
    }

    fn cut(&mut self, load: &mut Load<u32>, limit: BatchLimit) -> Cut {
        let stored = self.items.len();
        self.carried = self.carried.take().and_then(|item| load.add(item, limit));
        while self.carried.is_none() && !load.is_full(limit) && !self.items.is_empty() {
            let item = self.items.pop_front().unwrap();
            self.carried = load.add((item, weigh(item)), limit);
        }
        let (left, carrying) = (self.items.len(), self.carried.is_some());
        Cut {
            taken: stored - left,
            left,
            carrying,
        }
    }
}

#[derive(Default)]
enum Work {
    #[default]
    Idle,
    Exporting(Vec<u32>),
    Abandoning(Vec<Abandonment<u32>>),
    Flushing,
    Finished,
}

/// A driver with no threads: queues, a collector of two items a pass, and the lanes.
struct World {
    machine: Machine<u32, Shared>,
    queues: BTreeMap<QueueId, Shared>,
    /// The latest queue of each key, after the worker's own.
    latest: Vec<Option<QueueId>>,
    /// The queue of each item, unless it was collected.
    origins: Vec<Option<QueueId>>,
    left_in_pass: u32,
    lanes: Vec<Work>,
    /// What each exporter has accepted since its last `flush` hook.
    buffered: Vec<Vec<u32>>,
    unsettled: BTreeSet<u32>,
    /// Exported, abandoned and lost.
    verdicts: [u64; 3],
    timers: BTreeSet<TimerId>,
    /// Each waiting flush, and the first item that it does not cover.
    flushes: BTreeMap<CallId, u32>,
}

impl World {
    fn new(settings: Settings, queues: usize, seed: u64) -> Self {
        let mut machine = Machine::new(settings, &[Duration::MAX], seed);
        let own = Shared::default();
        machine.handle_new_queue(OWN_QUEUE, own.clone(), 0);
        Self {
            machine,
            queues: BTreeMap::from([(OWN_QUEUE, own)]),
            latest: Vec::from_iter((0..queues).map(|key| (key == 0).then_some(OWN_QUEUE))),
            origins: Vec::new(),
            left_in_pass: 0,
            lanes: Vec::from_iter((0..settings.lanes).map(|_| Work::Idle)),
            buffered: std::vec![Vec::new(); settings.lanes],
            unsettled: BTreeSet::new(),
            verdicts: [0; 3],
            timers: BTreeSet::new(),
            flushes: BTreeMap::new(),
        }
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Put(..) if self.queues[&OWN_QUEUE].borrow().is_closed => {}
            Event::Put(key, items) => (0..items).for_each(|_| self.put(key % self.latest.len())),
            Event::Step(lane, reply) => self.step(lane % self.lanes.len(), reply),
            Event::Pend(lane) => {
                let lane = lane % self.lanes.len();
                if matches!(self.lanes[lane], Work::Exporting(_))
                    && self.machine.poll_interruption::<()>(lane).is_some()
                {
                    self.step(lane, Reply::Failure(FailureKind::Transient));
                }
            }
            Event::LetGo(key, closes) => {
                if let Some(&Some(id)) = self.latest.get(key) {
                    let mut queue = self.queues[&id].borrow_mut();
                    (queue.has_producer, queue.must_signal) = (false, true);
                    queue.is_closed |= closes;
                }
            }
            Event::Collect => self.collect(),
            Event::Fire(nth) => {
                if let Some(&timer) = self.timers.iter().cycle().nth(nth) {
                    self.timers.remove(&timer);
                    self.machine.handle_timer(timer, Duration::default);
                }
            }
            Event::Flush => drop(
                self.flushes
                    .insert(self.machine.handle_flush(), self.origins.len() as u32),
            ),
            Event::Leave(nth) => {
                if let Some(&call) = self.flushes.keys().nth(nth) {
                    self.flushes.remove(&call);
                    self.machine.handle_leaving(call);
                }
            }
            Event::Shutdown | Event::Stop => {
                self.machine.handle_shutdown(Duration::MAX);
                if matches!(event, Event::Stop) {
                    self.machine.handle_shutdown_timeout();
                }
            }
        }
        self.act_on_notices();
        self.check_totals();
    }

    fn put(&mut self, key: usize) {
        self.latest[key].take_if(|id| self.queues[id].borrow().is_closed);
        let id = *self.latest[key].get_or_insert_with(|| {
            let (id, queue) = (self.queues.len() as QueueId, Shared::default());
            self.queues.insert(id, queue.clone());
            self.machine.handle_new_queue(id, queue, key as u64);
            id
        });
        let item = self.new_item(Some(id));
        let mut queue = self.queues[&id].borrow_mut();
        queue.items.push_back(item);
        (queue.has_producer, queue.must_signal) = (true, true);
    }

    fn new_item(&mut self, origin: Option<QueueId>) -> u32 {
        let item = self.origins.len() as u32;
        self.origins.push(origin);
        self.unsettled.insert(item);
        item
    }

    fn settle(&mut self, verdict: usize, items: &[u32]) {
        assert!(
            items.iter().all(|item| self.unsettled.remove(item)),
            "an item has two verdicts"
        );
        self.verdicts[verdict] += items.len() as u64;
    }

    fn abandon(&mut self, abandonment: Abandonment<u32>) {
        self.settle(1, &abandonment.items);
        self.machine.handle_abandoned(abandonment);
    }

    fn step(&mut self, lane: usize, reply: Reply) {
        self.lanes[lane] = match mem::take(&mut self.lanes[lane]) {
            Work::Idle => self.next_work(lane),
            Work::Exporting(items) => self.end_export(lane, items, reply),
            Work::Abandoning(all) => {
                all.into_iter().for_each(|it| self.abandon(it));
                Work::Idle
            }
            Work::Flushing => {
                self.buffered[lane].clear();
                self.machine.handle_hook(lane, true);
                Work::Idle
            }
            Work::Finished => Work::Finished,
        };
    }

    fn next_work(&mut self, lane: usize) -> Work {
        match self.machine.poll_lane(lane, &mut Vec::new()) {
            Some(Command::Export { items, .. }) => {
                self.check_request(&items);
                Work::Exporting(items)
            }
            Some(Command::Flush) => Work::Flushing,
            Some(Command::Finish) => {
                self.buffered[lane].clear();
                self.machine.begin_hook(lane, CallId::MAX);
                self.machine.handle_hook(lane, true);
                Work::Finished
            }
            command => {
                assert!(command.is_some() || !self.machine.has_lane_work());
                Work::Idle
            }
        }
    }

    fn check_request(&self, items: &[u32]) {
        let Settings {
            batch_limit,
            retry,
            lanes,
            ..
        } = self.machine.settings;
        assert!((1..=batch_limit.items).contains(&items.len()) && !self.machine.is_stopped());
        let bytes: usize = items.iter().copied().map(weigh).sum();
        assert!(items.len() == 1 || bytes <= batch_limit.bytes);
        let origin_of = |item: &u32| self.origins[*item as usize];
        let origin = origin_of(&items[0]);
        assert!(items.is_sorted() && items.iter().all(|item| origin_of(item) == origin));

        let is_key = origin.is_some_and(|id| id != OWN_QUEUE);
        let is_same =
            |lane: &Work| matches!(lane, Work::Exporting(it) if origin_of(&it[0]) == origin);
        assert!(
            !(is_key && self.lanes.iter().any(is_same)),
            "a key has two requests"
        );
        if (is_key || lanes == 1) && (retry.limits.is_some() || retry.patience == Duration::MAX) {
            let is_given_up = |item| {
                let has_it = |lane: &Work| matches!(lane, Work::Abandoning(all) if all.iter().any(|it| it.items.contains(item)));
                self.lanes.iter().any(has_it)
            };
            let mut earlier = self.unsettled.range(..items[0]);
            assert!(
                !earlier.any(|it| origin_of(it) == origin && !is_given_up(it)),
                "an item is overtaken"
            );
        }
    }

    fn end_export(&mut self, lane: usize, mut unsent: Vec<u32>, reply: Reply) -> Work {
        let failure = match reply {
            Reply::Success | Reply::RejectsOne(true) => None,
            Reply::Failure(kind) => Some(kind),
            _ => Some(FailureKind::Transient),
        };
        let (mut sent, mut rejected, mut lost) = (Vec::new(), Vec::new(), Vec::new());
        match reply {
            Reply::SendsOne => sent.push(unsent.remove(unsent.len() / 2)),
            Reply::RejectsOne(_) => rejected.push(unsent.remove(0)),
            Reply::LosesAll => lost.append(&mut unsent),
            _ => {}
        }
        if failure.is_none() {
            sent.append(&mut unsent);
        }
        self.settle(0, &sent);
        self.settle(2, &lost);
        if self.machine.settings.has_hooks {
            self.buffered[lane].extend(&sent);
        }
        let outcome = Outcome {
            sent: sent.len(),
            lost: lost.len(),
            rejected,
            unsent,
            failure,
            server_pause: matches!(reply, Reply::ServerPause).then_some(Duration::from_secs(1)),
            took: Duration::from_millis(50),
        };
        let (rejected, given_up) = self.machine.handle_attempt(lane, outcome);
        let is_default = self.machine.settings.retry.limits.is_none();
        let may_be_whole = !is_default || failure == Some(FailureKind::Permanent);
        let is_whole = given_up.as_ref().is_some_and(|it| it.items.len() > 1);
        assert!(may_be_whole || !is_whole, "a whole batch was given up");
        Work::Abandoning(rejected.into_iter().chain(given_up).collect())
    }

    /// The queue never has room for the collector, so its items go straight into batches.
    fn collect(&mut self) {
        let Poll::Ready(Some((_, stretch))) = self.machine.poll_collector() else {
            return;
        };
        let progress = match stretch {
            Stretch::First => {
                self.left_in_pass = 2;
                Progress::OutOfRoom
            }
            _ if self.left_in_pass == 0 => Progress::SourceEnded,
            _ => {
                self.left_in_pass -= 1;
                let item = self.new_item(None);
                match self.machine.handle_collected((item, weigh(item))) {
                    true => Progress::Paused,
                    false => Progress::OutOfRoom,
                }
            }
        };
        self.machine.handle_stretch(0, progress, false);
    }

    fn act_on_notices(&mut self) {
        for (&id, queue) in &self.queues {
            if mem::take(&mut queue.borrow_mut().must_signal) {
                self.machine.handle_signal(id);
            }
        }
        while let Some(notice) = self.machine.poll_notice() {
            match notice {
                Notice::Timer(TimerCommand::Cancel(timer)) => assert!(self.timers.remove(&timer)),
                Notice::Timer(TimerCommand::Start(timer, _)) => assert!(self.timers.insert(timer)),
                // A shutdown is told when its hand-over is done.
                Notice::Answered(call) if self.flushes.contains_key(&call) => {
                    let end = self.flushes.remove(&call).expect("it is waiting");
                    let answer = self.machine.poll_answer(call).expect("it has an answer");
                    self.machine.handle_leaving(call);
                    let mut unflushed = self.unsettled.iter().chain(self.buffered.iter().flatten());
                    assert!(
                        answer == Err(WorkerError::Stopped) || unflushed.all(|&item| item >= end)
                    );
                }
                _ => {}
            }
        }
    }

    fn check_totals(&self) {
        let WorkerReport {
            exported,
            abandoned,
            lost,
            held,
            ..
        } = self.machine.totals;
        assert_eq!([exported, abandoned, lost], self.verdicts);
        let queued: usize = self.queues.values().map(|it| it.stored()).sum();
        assert_eq!(held + queued, self.unsettled.len());
    }

    /// Lets everything succeed, and every timer fire.
    fn run_to_rest(&mut self) {
        for _ in 0..10 * self.unsettled.len() + 50 {
            (0..self.lanes.len()).for_each(|lane| self.apply(Event::Step(lane, Reply::Success)));
            self.apply(Event::Collect);
            self.apply(Event::Fire(0));
        }
        while let Poll::Ready(Some(items)) = self.machine.poll_leftover(|_| true) {
            self.abandon(items);
        }
        self.check_totals();
    }
}

#[test]
fn lateness_does_not_add_up_and_missed_periods_are_skipped() {
    let (ms, mut timers) = (Duration::from_millis, Timers::default());
    let mut passes = Passes::<u32>::new(&[ms(50)], &mut timers);
    for (now, wait) in [(53, 47), (109, 41), (275, 25), (300, 50)] {
        passes.end_period(0, ms(now), &mut timers);
        assert!(
            matches!(timers.commands.pop_back(), Some(TimerCommand::Start(_, time)) if time == ms(wait))
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_item_gets_one_verdict_and_every_caller_a_true_answer(
        settings in settings(),
        queues in 1..=QUEUES,
        seed: u64,
        events in prop::collection::vec(event(), 0..600),
    ) {
        let mut world = World::new(settings, queues, seed);
        events.into_iter().for_each(|event| world.apply(event));

        world.apply(Event::Flush);
        world.run_to_rest();
        prop_assert!(world.flushes.is_empty() && world.unsettled.is_empty());
        prop_assert!(world.timers.is_empty(), "an idle worker has a timer");

        world.apply(Event::Shutdown);
        world.run_to_rest();
        prop_assert!(world.lanes.iter().all(|lane| matches!(lane, Work::Finished)));
        prop_assert!(world.unsettled.is_empty() && world.machine.is_handed_over(true));
    }
}
