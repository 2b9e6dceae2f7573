//! What the default rule does once a job has failed whole for the **patience**.
//!
//! It searches the job from the front, by halves, until one item fails alone. That **suspect** is set aside,
//! and is **probed**, or sent alone, just before other requests: before each until a later item has
//! overtaken it, and then about twice in each patience. If the probe fails and the request succeeds, that is
//! a **strike**. If any probe succeeds, the trouble was no bad item, and the patience starts afresh.

use std::collections::BTreeMap;
use std::mem;
use std::vec::Vec;

use super::flushes::CallId;
use super::job::{Job, JobId};
use super::retry::Pacing;
use super::timers::{Owner, Timer, Timers};

/// A suspect is given up when it has this many strikes, and was overtaken this many patiences ago.
const STRIKES: u32 = 20;
const PATIENCES: u32 = 10;
const MOST_SUSPECTS: usize = 1024;
/// Beyond this many overtaken suspects, age alone gives one up. The rest of the room is for those that have
/// yet to be overtaken.
const CROWD: usize = 1000;
/// So many suspects may be held whatever they weigh.
const WEIGHTLESS: usize = 8;

/// Numbers a queue's suspects, in the order that they were set aside.
pub(super) type SuspectId = u64;

pub(super) struct Suspect<T> {
    /// The one item. Empty during a probe.
    pub(super) items: Vec<T>,
    pub(super) job: JobId,
    pub(super) flush: CallId,
    bytes: usize,
    strikes: u32,
    next_probe: Timer,
    /// Starts when it is overtaken.
    old_age: Option<Timer>,
}

impl<T> Suspect<T> {
    fn is_overtaken(&self) -> bool {
        self.old_age.is_some()
    }

    fn is_old(&self, timers: &Timers) -> bool {
        self.old_age.as_ref().is_some_and(|it| timers.has_fired(it))
    }
}

pub(super) struct Backstop<T> {
    pub(super) suspects: BTreeMap<SuspectId, Suspect<T>>,
    latest: SuspectId,
    byte_budget: usize,
    /// While this holds, a failure starts a search at once.
    is_hunting: bool,
    /// Whether a job has sent anything since the latest suspect was set aside.
    has_moved: bool,
    /// Whether a job has failed since anything was sent.
    is_failing: bool,
    /// Whether the last job's request succeeded beside an old suspect.
    may_make_room: bool,
    is_probing: bool,
    /// Suspects take turns, from this one on.
    next_in_turn: SuspectId,
    /// The suspect that has just failed, and gets a strike if the next request succeeds.
    pub(super) accused: Option<SuspectId>,
    /// The pause between probes that have no request to precede, and how many have failed in a row.
    pub(super) rest: Timer,
    rests: u32,
    /// Suspects that have succeeded during a shutdown.
    false_alarms: u32,
}

impl<T> Backstop<T> {
    pub(super) fn new(byte_budget: usize) -> Self {
        Self {
            suspects: BTreeMap::new(),
            latest: 0,
            byte_budget,
            is_hunting: false,
            has_moved: false,
            is_failing: false,
            may_make_room: false,
            is_probing: false,
            next_in_turn: 0,
            accused: None,
            rest: Timer::default(),
            rests: 0,
            false_alarms: 0,
        }
    }

    /// The first `count` items of `job` have failed. Returns whether that has narrowed a search.
    pub(super) fn search(
        &mut self,
        job: &mut Job<T>,
        count: usize,
        pacing: &Pacing,
        timers: &mut Timers,
    ) -> bool {
        (self.is_failing, self.may_make_room) = (true, false);
        let is_overdue = job.is_overdue(pacing.patience(self.false_alarms), timers);
        match job.failing_together {
            0 if !(is_overdue || self.is_hunting) => return false,
            1 if !(is_overdue || self.has_moved) => job.failing_together = 0,
            1 if self.has_room(timers) => self.set_aside(job, timers),
            1 => {}
            _ => {
                job.failing_together = count;
                return true;
            }
        }
        false
    }

    fn set_aside(&mut self, job: &mut Job<T>, timers: &mut Timers) {
        let suspect = Suspect {
            items: job.items.drain(..1).collect(),
            job: job.id,
            flush: job.flush,
            bytes: job.heaviest,
            strikes: 0,
            next_probe: Timer::default(),
            old_age: None,
        };
        self.latest += 1;
        self.suspects.insert(self.latest, suspect);
        (self.is_hunting, self.has_moved) = (true, false);
        job.failing_together = 0;
        timers.reset(&mut job.deadline);
    }

    /// An old suspect lends its room, and gives it up only when the backend has been seen to be up.
    fn has_room(&self, timers: &Timers) -> bool {
        let (overtaken, first_in_order) = (self.suspects(true), self.suspects(false));
        self.suspects.len() < MOST_SUSPECTS
            && !self.is_crowd(first_in_order, MOST_SUSPECTS)
            && (!self.is_crowd(overtaken, CROWD) || self.old_suspect(timers).is_some())
    }

    fn suspects(&self, overtaken: bool) -> impl Iterator<Item = &Suspect<T>> {
        self.suspects
            .values()
            .filter(move |it| it.is_overtaken() == overtaken)
    }

    fn is_crowd<'a>(&'a self, suspects: impl Iterator<Item = &'a Suspect<T>>, most: usize) -> bool {
        let add = |(count, bytes): (usize, usize), it: &Suspect<T>| {
            (count + 1, bytes.saturating_add(it.bytes))
        };
        let (count, bytes) = suspects.fold((0, 0), add);
        count >= most || count >= WEIGHTLESS && bytes > self.byte_budget
    }

    fn old_suspect(&self, timers: &Timers) -> Option<SuspectId> {
        let (&id, oldest) = self.suspects.first_key_value()?;
        oldest.is_old(timers).then_some(id)
    }

    /// The suspect whose room another has taken.
    fn crowded_out(&self, pacing: &Pacing, timers: &Timers) -> Option<SuspectId> {
        let may_judge = self.may_make_room && !pacing.is_shutting_down();
        let is_needed = |_: &_| may_judge && self.is_crowd(self.suspects(true).skip(1), CROWD);
        self.old_suspect(timers).filter(is_needed)
    }

    /// Whether a queue with no job has a probe to make.
    pub(super) fn has_rested(&self, timers: &Timers) -> bool {
        !self.suspects.is_empty() && !self.is_probing && timers.has_fired(&self.rest)
    }

    /// The suspect to probe now, if any. `is_idle` says that no job's request would follow.
    pub(super) fn choose(
        &self,
        is_idle: bool,
        pacing: &mut Pacing,
        timers: &Timers,
    ) -> Option<SuspectId> {
        if self.suspects.is_empty() || self.is_probing {
            return None;
        }
        if let Some(id) = self.accused.filter(|_| !is_idle) {
            // A coin decides who goes next. So however a backend times its failures, a good item gets
            // every strike with a chance of at most 2^-20.
            return (self.suspects[&id].is_overtaken() && pacing.one_in(2)).then_some(id);
        }
        // Going first keeps the order when an outage ends. If it always did, its failure could use up a
        // rate limit's only request for ever.
        let is_hurried = is_idle && pacing.is_shutting_down();
        let odds = if is_hurried { 2 } else { 32 };
        let first = self.suspects.iter().find(|(_, it)| !it.is_overtaken());
        let first = first.filter(|_| !(self.is_failing && pacing.one_in(odds)));
        let later = self.suspects.range(self.next_in_turn..);
        let mut in_turn = later.chain(self.suspects.range(..self.next_in_turn));
        let is_due = |it: &Suspect<T>| it.is_overtaken() && timers.has_fired(&it.next_probe);
        let chosen = first.or_else(|| in_turn.find(|(_, it)| is_idle || is_due(it)));
        self.crowded_out(pacing, timers)
            .or(chosen.map(|(&id, _)| id))
    }

    pub(super) fn begin_probe(&mut self, id: SuspectId) -> &mut Suspect<T> {
        (self.is_probing, self.accused) = (true, None);
        self.suspects.get_mut(&id).expect("it was chosen")
    }

    /// A job has sent something, in the request that followed a failure of `accused`.
    pub(super) fn job_succeeded(
        &mut self,
        accused: Option<SuspectId>,
        pacing: &Pacing,
        timers: &mut Timers,
    ) {
        if let Some(suspect) = accused.and_then(|id| self.suspects.get_mut(&id)) {
            suspect.strikes += u32::from(!pacing.is_shutting_down());
        }
        (self.has_moved, self.may_make_room) = (true, self.old_suspect(timers).is_some());
        self.overtake(SuspectId::MAX, pacing, timers);
    }

    pub(super) fn probe_succeeded(&mut self, id: SuspectId, pacing: &Pacing, timers: &mut Timers) {
        let was_hunting = mem::take(&mut self.is_hunting);
        self.remove(id, timers);
        self.overtake(id, pacing, timers);
        self.false_alarms += u32::from(was_hunting && pacing.is_shutting_down());
    }

    fn overtake(&mut self, end: SuspectId, pacing: &Pacing, timers: &mut Timers) {
        self.is_failing = false;
        let age = pacing.settings.patience.saturating_mul(PATIENCES);
        for (_, suspect) in self.suspects.range_mut(..end) {
            suspect
                .old_age
                .get_or_insert_with(|| timers.start(Owner::Nobody, age));
        }
    }

    /// Whether a failure that may pass is nevertheless this suspect's last.
    pub(super) fn is_hopeless(&self, id: SuspectId, pacing: &Pacing, timers: &Timers) -> bool {
        let suspect = &self.suspects[&id];
        suspect.strikes >= STRIKES && suspect.is_old(timers) && !pacing.is_shutting_down()
            || self.crowded_out(pacing, timers) == Some(id)
    }

    /// Takes a suspect back. Returns whether it has been overtaken, so that its failure was expected.
    pub(super) fn probe_failed(
        &mut self,
        id: SuspectId,
        was_idle: bool,
        items: Vec<T>,
        queue: Owner,
        pacing: &mut Pacing,
        timers: &mut Timers,
    ) -> bool {
        let (patience, count) = (pacing.settings.patience, self.suspects.len() as u32);
        let suspect = self.suspects.get_mut(&id).expect("it was probed");
        suspect.items = items;
        let mut rest = pacing.backoff(self.rests);
        if suspect.is_overtaken() && !was_idle {
            let interval = patience / 2 + pacing.up_to(patience / 10);
            timers.restart(&mut suspect.next_probe, Owner::Nobody, interval);
        }
        if suspect.is_overtaken() && !pacing.is_shutting_down() {
            rest = rest.max(patience / count);
        }
        timers.restart(&mut self.rest, queue, rest);
        self.rests = self.rests.saturating_add(1);
        (self.is_probing, self.next_in_turn) = (false, id + 1);
        self.is_failing |= !suspect.is_overtaken();
        suspect.is_overtaken()
    }

    /// Ends a probe after which the item is gone.
    pub(super) fn remove(&mut self, id: SuspectId, timers: &mut Timers) {
        let mut suspect = self.suspects.remove(&id).expect("it was probed");
        timers.cancel(&mut suspect.next_probe);
        timers.reset(&mut suspect.old_age);
        timers.cancel(&mut self.rest);
        (self.is_probing, self.rests) = (false, 0);
        self.is_hunting &= !self.suspects.is_empty();
    }
}
