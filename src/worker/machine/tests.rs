//! The machine alone, under any order of events, against a plain account of every item.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;
use std::vec::Vec;

use proptest::prelude::*;

use super::*;

const LANES: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Outcome {
    Success,
    Failure(Remedy),
    ServerPause,
    SendsOne,
    LosesOne,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Put(u8),
    /// The lane asks for a duty, or finishes the one that it has.
    Step(usize, Outcome),
    Collect,
    Fire(usize),
    Flush,
    Leave(usize),
    Shutdown,
    Stop,
}

fn event() -> impl Strategy<Value = Event> {
    let outcome = prop_oneof![
        8 => Just(Outcome::Success),
        16 => Just(Outcome::Failure(Remedy::Retry)),
        2 => Just(Outcome::Failure(Remedy::Split)),
        1 => Just(Outcome::Failure(Remedy::GiveUp)),
        1 => Just(Outcome::ServerPause),
        1 => Just(Outcome::SendsOne),
        1 => Just(Outcome::LosesOne),
    ];
    prop_oneof![
        60 => (1..6_u8).prop_map(Event::Put),
        400 => (0..LANES, outcome).prop_map(|(lane, outcome)| Event::Step(lane, outcome)),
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
    (1..=LANES, 1..7_usize, delay, 0..3_u32, any::<bool>()).prop_map(
        |(lanes, items, max_delay, retries, isolates)| Settings {
            lanes,
            batch_limit: BatchLimit {
                items,
                bytes: usize::MAX,
            },
            max_delay,
            retry: RetryLimits {
                retries,
                isolates,
                time: Duration::MAX,
                first_backoff: Duration::from_millis(100),
                longest_backoff: Duration::from_secs(5),
            },
            export_timeout: Duration::MAX,
            drop_timeout: Duration::MAX,
            drain_after_timeout: false,
        },
    )
}

#[derive(Default)]
enum Work {
    #[default]
    Idle,
    Exporting(Vec<u32>),
    Advising(Advice),
    Abandoning(Vec<u32>, Abandonment),
    Flushing,
    Finished,
}

/// A driver with no threads: a queue, a collector of two items a pass, and the lanes.
struct World {
    machine: Machine<u32>,
    queue: VecDeque<u32>,
    is_closed: bool,
    next_item: u32,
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
    fn new(settings: Settings, seed: u64) -> Self {
        let mut machine = Machine::new(settings, &[Duration::MAX], seed);
        machine.handle_new_queue(OWN_QUEUE, usize::MAX);
        Self {
            machine,
            queue: VecDeque::new(),
            is_closed: false,
            next_item: 0,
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
            Event::Put(_) if self.is_closed => {}
            Event::Put(items) => (0..items).for_each(|_| {
                let item = self.new_item();
                self.queue.push_back(item);
                self.machine.handle_signal(OWN_QUEUE);
            }),
            Event::Step(lane, outcome) => self.step(lane % self.lanes.len(), outcome),
            Event::Collect => self.collect(),
            Event::Fire(nth) => {
                if let Some(&timer) = self.timers.iter().cycle().nth(nth) {
                    self.timers.remove(&timer);
                    self.machine.handle_timer(timer);
                }
            }
            Event::Flush => drop(
                self.flushes
                    .insert(self.machine.handle_flush(), self.next_item),
            ),
            Event::Leave(nth) => {
                if let Some(&call) = self.flushes.keys().nth(nth) {
                    self.flushes.remove(&call);
                    self.machine.handle_leaving(call);
                }
            }
            Event::Shutdown | Event::Stop => {
                self.is_closed = true;
                self.machine.handle_signal(OWN_QUEUE);
                self.machine.handle_shutdown(Duration::MAX);
                if matches!(event, Event::Stop) {
                    self.machine.handle_shutdown_timeout();
                }
            }
        }
        self.act_on_notices();
        self.check_totals();
    }

    fn new_item(&mut self) -> u32 {
        self.unsettled.insert(self.next_item);
        self.next_item += 1;
        self.next_item - 1
    }

    fn settle(&mut self, verdict: usize, items: &[u32]) {
        assert!(
            items.iter().all(|item| self.unsettled.remove(item)),
            "an item has two verdicts"
        );
        self.verdicts[verdict] += items.len() as u64;
    }

    fn cut(&mut self, limit: BatchLimit) -> (Load<u32>, Cut) {
        let taken = limit.items.min(self.queue.len());
        let load = Load::new(self.queue.drain(..taken).collect());
        (
            load,
            Cut {
                taken,
                left: self.queue.len(),
                carrying: false,
            },
        )
    }

    fn step(&mut self, lane: usize, outcome: Outcome) {
        self.lanes[lane] = match mem::take(&mut self.lanes[lane]) {
            Work::Idle => self.next_work(lane),
            Work::Exporting(items) => self.end_export(lane, items, outcome),
            Work::Advising(advice) => match self.machine.handle_advice(lane, advice) {
                Ruling::GiveUp(items, abandonment) => {
                    let is_default =
                        self.machine.settings.retry.isolates && advice.remedy == Remedy::Retry;
                    assert!(
                        !is_default || items.len() <= 1,
                        "a whole batch was given up"
                    );
                    Work::Abandoning(items, abandonment)
                }
                _ => Work::Idle,
            },
            Work::Abandoning(items, abandonment) => {
                self.settle(1, &items);
                self.machine.handle_abandoned(abandonment);
                Work::Idle
            }
            Work::Flushing => {
                self.buffered[lane].clear();
                self.machine.handle_flushed(lane, true);
                Work::Idle
            }
            Work::Finished => Work::Finished,
        };
    }

    fn next_work(&mut self, lane: usize) -> Work {
        let limit = self.machine.settings.batch_limit;
        for _ in 0..100 {
            match self.machine.poll_lane(lane) {
                Command::Look(queue, awaited) => {
                    let sight = match self.queue.len() {
                        0 if self.is_closed => Sight::Finished,
                        0 => Sight::Empty,
                        few if few < limit.items
                            && awaited == Awaited::FullBatch
                            && !self.is_closed =>
                        {
                            Sight::TooFew
                        }
                        _ => Sight::Found,
                    };
                    self.machine.handle_sight(queue, sight);
                }
                Command::Cut(queue, limit) => {
                    let (load, cut) = self.cut(limit);
                    self.machine.handle_cut(lane, queue, load, cut);
                }
                Command::Export(items) => {
                    assert!((1..=limit.items).contains(&items.len()) && !self.machine.is_stopped());
                    return Work::Exporting(items);
                }
                Command::Flush => return Work::Flushing,
                Command::Wait => {
                    assert!(!self.machine.has_work());
                    return Work::Idle;
                }
                Command::Finish => {
                    self.buffered[lane].clear();
                    self.machine.handle_last_hook(lane, true);
                    return Work::Finished;
                }
            }
        }
        panic!("the machine spins");
    }

    fn end_export(&mut self, lane: usize, mut left: Vec<u32>, outcome: Outcome) -> Work {
        let removed = match outcome {
            Outcome::Success => mem::take(&mut left),
            Outcome::SendsOne | Outcome::LosesOne => Vec::from([left.remove(0)]),
            _ => Vec::new(),
        };
        let sent_the_rest = matches!(outcome, Outcome::SendsOne) && !left.is_empty();
        if sent_the_rest || matches!(outcome, Outcome::Success) {
            self.settle(0, &removed);
            self.buffered[lane].extend(removed);
        } else {
            self.settle(2, &removed);
        }
        let (remedy, server_pause) = match outcome {
            Outcome::Success => {
                self.machine.handle_success(lane);
                return Work::Idle;
            }
            Outcome::Failure(remedy) => (remedy, None),
            Outcome::ServerPause => (Remedy::Retry, Some(Duration::from_secs(1))),
            _ => (Remedy::Retry, None),
        };
        let took = Duration::ZERO;
        self.machine.handle_failure(
            lane,
            Failure {
                left,
                sent_the_rest,
                took,
            },
        );
        Work::Advising(Advice {
            remedy,
            server_pause,
        })
    }

    /// The queue never has room for the collector, so its items go straight into batches.
    fn collect(&mut self) {
        let progress = match self.machine.poll_collector() {
            CollectorCommand::Begin(_) => {
                self.left_in_pass = 2;
                Progress::OutOfRoom
            }
            CollectorCommand::Read(_) if self.left_in_pass == 0 => Progress::SourceEnded,
            CollectorCommand::Read(_) => {
                self.left_in_pass -= 1;
                let item = self.new_item();
                match self.machine.handle_collected((item, 0)) {
                    true => Progress::Paused,
                    false => Progress::OutOfRoom,
                }
            }
            _ => return,
        };
        self.machine.handle_progress(0, progress, self.queue.len());
    }

    fn act_on_notices(&mut self) {
        while let Some(notice) = self.machine.poll_notice() {
            match notice {
                Notice::Timer(TimerCommand::Cancel(timer)) => assert!(self.timers.remove(&timer)),
                Notice::Timer(TimerCommand::After(timer, _)) => assert!(self.timers.insert(timer)),
                Notice::CountQueues => self.machine.handle_marks([(OWN_QUEUE, self.queue.len())]),
                Notice::Answered(call) => {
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
        } = self.machine.totals();
        assert_eq!([exported, abandoned, lost], self.verdicts);
        assert_eq!(held + self.queue.len(), self.unsettled.len());
    }

    /// Lets everything succeed, and every timer fire.
    fn run_to_rest(&mut self) {
        for _ in 0..10 * self.unsettled.len() + 50 {
            (0..self.lanes.len()).for_each(|lane| self.apply(Event::Step(lane, Outcome::Success)));
            self.apply(Event::Collect);
            self.apply(Event::Fire(0));
        }
        while let Some(leftover) = self.machine.poll_hand_over() {
            match leftover {
                Leftover::Batch(items, abandonment) => {
                    self.settle(1, &items);
                    self.machine.handle_abandoned(abandonment);
                }
                Leftover::Cut(_) => {
                    let (load, cut) = self.cut(self.machine.settings.batch_limit);
                    self.machine.handle_leftover_cut(load, cut);
                }
            }
        }
        self.check_totals();
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_item_gets_one_verdict_and_every_caller_a_true_answer(
        settings in settings(),
        seed: u64,
        events in prop::collection::vec(event(), 0..600),
    ) {
        let mut world = World::new(settings, seed);
        events.into_iter().for_each(|event| world.apply(event));

        world.apply(Event::Flush);
        world.run_to_rest();
        prop_assert!(world.flushes.is_empty() && world.unsettled.is_empty());
        prop_assert!(world.timers.is_empty(), "an idle worker has a timer");

        world.apply(Event::Shutdown);
        world.run_to_rest();
        prop_assert!(world.lanes.iter().all(|lane| matches!(lane, Work::Finished)));
        prop_assert!(world.unsettled.is_empty() && world.machine.is_handed_over());
    }
}
