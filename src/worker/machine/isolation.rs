//! The default retry rule, for a queue whose batch has used up its whole retries.
//!
//! An outage and a bad item give the same error, and only other items' success tells them apart. So the
//! queue's items now go through here, one request at a time.
//!
//! 1. While nothing succeeds, single items **probe** the backend at the backoff's pace. They are taken from
//!    all over the backlog, and from the queue behind it, so that bad ones cannot pass for an outage.
//! 2. After a success the backlog is sent in order. Requests double in size with each success, and go back
//!    to one item after a failure. An item that fails alone just after a success is set aside, as a
//!    **suspect**.
//! 3. A **round** tries each suspect and one request from the backlog, in random order. If that request
//!    succeeds, each suspect gets a strike. A good item is as likely to succeed as that request is, whenever
//!    the backend chooses to be up. So it collects [`STRIKES`] strikes with a chance of at most 2^-20.
//! 4. A flush or shutdown cannot wait for the traffic that rounds need. For its sake a suspect is given up
//!    after [`RETRIALS`] more failures, if another item has gone through since its first, and nothing else is
//!    failing.

use std::collections::BTreeMap;
use std::mem;
use std::vec::Vec;

use super::batch::{Batch, BatchId, BatchLimit};
use super::flushes::CallId;
use super::retry::Pacing;
use super::timers::{Owner, QueueId, Timer, Timers};

/// Failures that may follow a success before the backend is taken to be down.
const EXCUSED: u32 = 3;
const STRIKES: u32 = 20;
const RETRIALS: u32 = 5;
/// The most suspects. A waiting caller may add as many again.
const MOST_SUSPECTS: usize = 64;

/// Orders a queue's items.
type Position = (BatchId, u64);

/// What the rule needs to know of the world.
pub(super) struct Context<'a> {
    pub(super) pacing: &'a mut Pacing,
    pub(super) timers: &'a mut Timers,
    /// A queue's attempts are numbered as they start. This is the latest.
    pub(super) latest_attempt: u64,
    pub(super) latest_success: u64,
    /// The latest flush that a caller is waiting for.
    pub(super) awaited: Option<CallId>,
}

/// What is known of an item.
#[derive(Clone, Copy)]
struct Record {
    flush: CallId,
    bytes: usize,
    /// The latest attempt to have started, when the item first failed.
    first_failure: Option<u64>,
    strikes: u32,
    /// Its failures as a suspect, after others had gone through, since any suspect last succeeded.
    retrials: u32,
    /// Whether it is a suspect that is to be tried soon.
    is_due: bool,
}

impl Record {
    fn was_overtaken(&self, context: &Context<'_>) -> bool {
        (self.first_failure).is_some_and(|failure| context.latest_success > failure)
    }

    /// Whether rule 4 applies.
    fn holds_up_caller(&self, context: &Context<'_>) -> bool {
        self.was_overtaken(context) && context.awaited >= Some(self.flush)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The front of the backlog.
    Front,
    Probe,
    Suspect,
}

/// The request in flight.
struct Trial {
    role: Role,
    is_rounds_witness: bool,
    records: Vec<(Position, Record)>,
}

pub(super) struct Isolation<T> {
    queue: QueueId,
    byte_budget: usize,
    backlog: BTreeMap<Position, (T, Record)>,
    suspects: BTreeMap<Position, (T, Record)>,
    next_position: u64,
    trial: Option<Trial>,
    /// The most items in a request from the front.
    window: usize,
    /// The largest batch that has come here. The rule ends when the window has grown back to that.
    largest: usize,
    /// Requests from the backlog that have failed since the last success.
    failures: u32,
    /// Chooses the next probe: the oldest item for zero, the newest if odd, and otherwise any.
    probes: u32,
    /// How many items to fetch from the queue for that probe.
    lookahead: usize,
    backoff: Timer,
    backoffs: u32,
    /// Whether the next round has a success to follow.
    may_begin_round: bool,
    /// Whether the round in progress has yet to make its request from the backlog.
    owes_witness: bool,
    /// With an empty backlog, the pause before suspects are tried again.
    rest: Timer,
    rests: u32,
}

impl<T> Isolation<T> {
    /// Follows the last whole attempt at a batch, which `backoff` paces, as it did the `failures` before.
    pub(super) fn new(queue: QueueId, byte_budget: usize, failures: u32, backoff: Timer) -> Self {
        Self {
            queue,
            byte_budget,
            backlog: BTreeMap::new(),
            suspects: BTreeMap::new(),
            next_position: 0,
            trial: None,
            window: 1,
            largest: 0,
            failures: EXCUSED + 1,
            probes: 0,
            lookahead: 0,
            backoff,
            backoffs: failures,
            may_begin_round: false,
            owes_witness: false,
            rest: Timer::default(),
            rests: 0,
        }
    }

    pub(super) fn admit(&mut self, batch: Batch<T>) {
        let halves = batch.halves.iter().map(Vec::len).sum::<usize>();
        let record = Record {
            flush: batch.flush,
            bytes: batch.bytes / (batch.items.len() + halves),
            first_failure: None,
            strikes: 0,
            retrials: 0,
            is_due: false,
        };
        self.largest = self.largest.max(batch.items.len());
        self.lookahead = self.lookahead.saturating_sub(batch.items.len());
        let tried = batch
            .items
            .into_iter()
            .map(|item| (item, batch.first_failure));
        let untried = batch
            .halves
            .into_iter()
            .rev()
            .flatten()
            .map(|item| (item, None));
        for (item, first_failure) in tried.chain(untried) {
            let position = self.new_position(batch.id);
            self.backlog.insert(
                position,
                (
                    item,
                    Record {
                        first_failure,
                        ..record
                    },
                ),
            );
        }
    }

    fn new_position(&mut self, batch: BatchId) -> Position {
        self.next_position += 1;
        (batch, self.next_position)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.backlog.is_empty() && self.suspects.is_empty() && self.trial.is_none()
    }

    /// Whether the queue can go back to whole batches.
    pub(super) fn is_over(&self) -> bool {
        self.is_empty() && self.window >= self.largest
    }

    /// How many items it would take from the queue now.
    pub(super) fn room(&self, limit: BatchLimit) -> Option<BatchLimit> {
        let items = match self.backlog.len() {
            0 => limit.items,
            held => (2 * limit.items.clamp(32, 512))
                .saturating_sub(held)
                .min(self.lookahead),
        };
        let items = items.min(limit.items);
        (items > 0 && self.trial.is_none()).then_some(BatchLimit { items, ..limit })
    }

    pub(super) fn has_trial_due(&self, timers: &Timers) -> bool {
        let has_rested = !self.suspects.is_empty() && timers.has_fired(&self.rest);
        let has_work =
            !self.backlog.is_empty() || has_rested || self.due_suspects().next().is_some();
        has_work && self.trial.is_none() && timers.has_fired(&self.backoff)
    }

    fn due_suspects(&self) -> impl Iterator<Item = (Position, &Record)> {
        let suspects = self.suspects.iter();
        suspects.filter_map(|(&position, (_, record))| record.is_due.then_some((position, record)))
    }

    fn has_room_for_suspect(&self) -> bool {
        self.suspects.len() < MOST_SUSPECTS && bytes_of(&self.suspects) <= self.byte_budget
    }

    fn is_probing(&self) -> bool {
        self.failures > EXCUSED || !self.has_room_for_suspect()
    }

    /// Every item, oldest first, in the batches that they came in.
    pub(super) fn into_batches(mut self) -> BTreeMap<BatchId, Vec<T>> {
        self.backlog.append(&mut self.suspects);
        let mut batches = BTreeMap::<_, Vec<T>>::new();
        for ((batch, _), (item, _)) in self.backlog {
            batches.entry(batch).or_default().push(item);
        }
        batches
    }
}

/// Choosing the next request.
impl<T> Isolation<T> {
    /// A trial must be [due](Self::has_trial_due).
    pub(super) fn begin_trial(&mut self, context: &mut Context<'_>) -> Batch<T> {
        self.owes_witness &= !self.backlog.is_empty();
        if self.due_suspects().next().is_none() && !self.owes_witness {
            self.call_suspects(context);
        }
        let (role, positions) = match self.choose_suspect(context.pacing) {
            Some(position) => (Role::Suspect, Vec::from([position])),
            None if self.is_probing() => {
                (Role::Probe, Vec::from([self.choose_probe(context.pacing)]))
            }
            None => (Role::Front, self.front()),
        };
        let source = match role {
            Role::Suspect => &mut self.suspects,
            _ => &mut self.backlog,
        };
        let take = |position| {
            let (item, record) = source.remove(&position).expect("it was chosen from there");
            (
                item,
                (
                    position,
                    Record {
                        is_due: false,
                        ..record
                    },
                ),
            )
        };
        let (items, records): (Vec<T>, Vec<_>) = positions.into_iter().map(take).unzip();
        let ((id, _), first) = records[0];
        let mut batch = Batch::new(id, self.queue, first.flush, items, 0);
        (batch.is_trial, batch.failures) = (true, first.first_failure.is_some().into());
        let is_rounds_witness = role != Role::Suspect && mem::take(&mut self.owes_witness);
        self.trial = Some(Trial {
            role,
            is_rounds_witness,
            records,
        });
        batch
    }

    /// Begins a round if one is due, or with nothing else to send, another try for some suspects.
    fn call_suspects(&mut self, context: &mut Context<'_>) {
        let records = self.suspects.values_mut().map(|(_, record)| record);
        if !self.backlog.is_empty() {
            if mem::take(&mut self.may_begin_round) {
                records.for_each(|record| (record.is_due, self.owes_witness) = (true, true));
            }
            return;
        }
        // With no caller waiting they take turns, so that requests keep to the backoff's pace.
        let turn = self.rests as usize % records.len();
        for (index, record) in records.enumerate() {
            record.is_due = index == turn || record.holds_up_caller(context);
        }
        self.rests = self.rests.wrapping_add(1);
    }

    fn choose_suspect(&self, pacing: &mut Pacing) -> Option<Position> {
        // One that the start of an outage set aside goes before later items.
        let untried = self.due_suspects().find(|(_, record)| record.retrials == 0);
        let choices = self.due_suspects().count() + usize::from(self.owes_witness);
        let chosen = untried.or_else(|| self.due_suspects().nth(pacing.below(choices.max(1))));
        chosen.map(|(position, _)| position)
    }

    fn choose_probe(&self, pacing: &mut Pacing) -> Position {
        let mut positions = self.backlog.keys();
        let chosen = match self.probes {
            0 => positions.next(),
            probes if probes % 2 == 1 => positions.next_back(),
            _ => positions.nth(pacing.below(self.backlog.len())),
        };
        *chosen.expect("a trial is due")
    }

    /// It stays within one batch, and so within the limit on bytes.
    fn front(&self) -> Vec<Position> {
        let (&(first, _), _) = self.backlog.first_key_value().expect("a trial is due");
        let positions = self.backlog.keys().copied().take(self.window);
        positions.take_while(|&(batch, _)| batch == first).collect()
    }
}

/// Learning from a request.
impl<T> Isolation<T> {
    /// The exporter sent all but `left`, and at least one item.
    pub(super) fn handle_success(&mut self, left: Vec<T>, context: &mut Context<'_>) {
        let trial = self.end_trial();
        self.may_begin_round |= trial.role == Role::Front || !self.has_room_for_suspect();
        if trial.role == Role::Front {
            self.window = self.window.saturating_mul(2);
        }
        for (_, record) in self.suspects.values_mut() {
            record.strikes += u32::from(trial.is_rounds_witness);
            if trial.role == Role::Suspect {
                record.retrials = 0;
            }
            record.is_due |= record.retrials == 0;
        }
        (self.failures, self.backoffs, self.probes) = (0, 0, 1);
        self.put_back(trial, left, Some(context.latest_attempt));
        self.plan(context);
    }

    /// The request was too large, or has a bad item somewhere.
    pub(super) fn handle_split(&mut self, left: Vec<T>, context: &mut Context<'_>) {
        let trial = self.end_trial();
        self.window = left.len() / 2;
        self.put_back(trial, left, None);
        self.plan(context);
    }

    /// Nothing is left of the request, which says nothing about the backend.
    pub(super) fn handle_loss(&mut self, context: &mut Context<'_>) {
        self.end_trial();
        self.plan(context);
    }

    /// Gives `left` back if it is to be given up. A server's pause replaces the backoff.
    pub(super) fn handle_failure(
        &mut self,
        left: Vec<T>,
        has_server_pause: bool,
        context: &mut Context<'_>,
    ) -> Option<Vec<T>> {
        let mut trial = self.end_trial();
        if trial.role == Role::Suspect {
            let record = &mut trial.records[0].1;
            record.retrials =
                (record.retrials).saturating_add(record.was_overtaken(context).into());
            let fails_alone = self.backlog.is_empty() || self.failures == 0;
            let is_hopeless =
                record.retrials >= RETRIALS && fails_alone && record.holds_up_caller(context);
            if record.strikes >= STRIKES || is_hopeless {
                self.plan(context);
                return Some(left);
            }
        } else {
            self.failures = self.failures.saturating_add(1);
            self.probes = self.probes.wrapping_add((trial.role == Role::Probe).into());
            self.window = 1;
            if self.failures > EXCUSED && !has_server_pause {
                self.backoff = self.pause(self.backoffs, context);
                self.backoffs = self.backoffs.saturating_add(1);
            } else if trial.role == Role::Front && left.len() == 1 && !self.is_probing() {
                (trial.role, self.rests) = (Role::Suspect, 0);
            }
        }
        self.put_back(trial, left, Some(context.latest_attempt));
        self.plan(context);
        None
    }

    /// A caller has begun to wait.
    pub(super) fn hurry(&mut self, context: &mut Context<'_>) {
        self.suspect_the_rest(context);
        if (self.suspects.values()).any(|(_, record)| record.holds_up_caller(context)) {
            context.timers.cancel(&mut self.rest);
            self.rests = 0;
        }
    }

    pub(super) fn end_backoff(&mut self, timers: &mut Timers) {
        timers.cancel(&mut self.backoff);
        timers.cancel(&mut self.rest);
    }

    fn end_trial(&mut self) -> Trial {
        self.trial.take().expect("a trial has begun")
    }

    /// The exporter may have removed, reordered or added items, so those that are left take the last
    /// positions, and the weakest of the evidence against them.
    fn put_back(&mut self, trial: Trial, left: Vec<T>, failure: Option<u64>) {
        let first_failures = trial
            .records
            .iter()
            .map(|(_, record)| record.first_failure.or(failure));
        let first_failure = first_failures
            .reduce(|a, b| a.zip(b).map(|(a, b)| a.max(b)))
            .flatten();
        let ((batch, _), first) = trial.records[0];
        let record = Record {
            first_failure,
            ..first
        };
        let mut positions = trial.records[trial.records.len().saturating_sub(left.len())..].iter();
        for item in left {
            let position = positions
                .next()
                .map_or_else(|| self.new_position(batch), |old| old.0);
            match trial.role {
                Role::Suspect => self.suspects.insert(position, (item, record)),
                _ => self.backlog.insert(position, (item, record)),
            };
        }
    }

    /// Follows each request.
    fn plan(&mut self, context: &mut Context<'_>) {
        self.suspect_the_rest(context);
        let wants_newest = self.is_probing() && self.probes % 2 == 1;
        self.lookahead = match wants_newest && bytes_of(&self.backlog) <= self.byte_budget {
            true => 1 << (self.probes / 2).min(10),
            false => 0,
        };
        context.timers.cancel(&mut self.rest);
        if self.backlog.is_empty()
            && !self.suspects.is_empty()
            && self.due_suspects().next().is_none()
        {
            self.rest = self.pause(self.rests, context);
        }
    }

    /// Bad items at the very end have no success to follow. A longer run is taken for an outage.
    fn suspect_the_rest(&mut self, context: &mut Context<'_>) {
        let is_short = (1..=MOST_SUSPECTS).contains(&self.backlog.len());
        let holds_up_caller = |(_, record): &(T, Record)| record.holds_up_caller(context);
        if self.failures > EXCUSED
            && is_short
            && self.suspects.len() <= MOST_SUSPECTS
            && self.backlog.values().all(holds_up_caller)
        {
            self.suspects.append(&mut self.backlog);
            self.rests = 0;
            context.timers.cancel(&mut self.backoff);
        }
    }

    fn pause(&self, earlier: u32, context: &mut Context<'_>) -> Timer {
        let time = context.pacing.backoff(earlier);
        context.timers.start(Owner::Queue(self.queue), time)
    }
}

fn bytes_of<T>(items: &BTreeMap<Position, (T, Record)>) -> usize {
    (items.values()).fold(0, |sum, (_, record)| sum.saturating_add(record.bytes))
}
