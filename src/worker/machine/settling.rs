//! What follows from a request's outcome, for its job or its suspect.

use std::vec::Vec;

use super::backstop::SuspectId;
use super::job::JobState;
use super::queue::{Queue, Subject};
use super::retry::{FailureKind, Outcome, Pacing};
use super::source::Source;
use super::timers::{Owner, Timers};

/// What becomes of the items that an attempt did not send.
pub(super) enum Fate<T> {
    /// There are none, or they are kept after a failure that says nothing about the backend.
    Kept,
    /// They are kept, and the failure counts against their queue.
    Failed,
    GivenUp(Vec<T>),
}

impl<T, S: Source<Item = T>> Queue<T, S> {
    /// `marked` items have been sent or rejected.
    pub(super) fn end(
        &mut self,
        subject: Subject,
        mut outcome: Outcome<T>,
        marked: usize,
        pacing: &mut Pacing,
        timers: &mut Timers,
    ) -> Fate<T> {
        self.requests -= 1;
        if outcome.sent > 0 {
            self.backoffs = 0;
        }
        if let Some(pause) = &mut outcome.server_pause {
            *pause = pacing.server_pause(*pause);
            self.server_pauses.retain(|pause| !timers.has_fired(pause));
            self.server_pauses
                .push(timers.start(Owner::Queue(self.id), *pause));
        }
        let (id, accused) = match subject {
            Subject::Job(id, accused) => (id, accused),
            Subject::Probe(id, was_idle) => {
                return self.end_probe(id, was_idle, outcome, pacing, timers);
            }
        };
        if outcome.sent > 0 {
            self.backstop.job_succeeded(accused, pacing, timers);
        }
        let index = self.index_of(id);
        let fate = self.end_attempt(index, outcome, marked, pacing, timers);
        if self.jobs[index].items.is_empty() {
            let mut job = self.jobs.remove(index).expect("it was just used");
            timers.reset(&mut job.deadline);
            if let JobState::BackingOff(backoff) = job.state {
                timers.cancel(&mut self.backoff);
                (self.backoff, self.backoffs) = (backoff, job.backoffs);
            }
        }
        fate
    }

    fn end_attempt(
        &mut self,
        index: usize,
        outcome: Outcome<T>,
        marked: usize,
        pacing: &mut Pacing,
        timers: &mut Timers,
    ) -> Fate<T> {
        let (job, unsent) = (&mut self.jobs[index], outcome.unsent);
        let is_searching =
            job.failing_together > 0 && outcome.failure.is_none() && marked == outcome.sent;
        job.state = JobState::Ready;
        job.spent = job.spent.saturating_add(outcome.took);
        job.failing_together = job.failing_together.saturating_sub(outcome.sent);
        if marked > 0 {
            job.backoffs = 0;
            if !is_searching {
                job.renew(timers);
            }
        }
        let Some(failure) = outcome.failure else {
            return Fate::Kept;
        };
        job.failures = job.failures.saturating_add(1);
        let (limits, count) = (pacing.settings.limits, unsent.len());
        let pause = outcome
            .server_pause
            .unwrap_or_else(|| pacing.backoff(job.backoffs));
        let may_retry = match failure {
            FailureKind::Transient => limits.is_none_or(|it| job.may_retry(pause, it, timers)),
            FailureKind::Panic => limits.is_none(),
            FailureKind::Split | FailureKind::Permanent => false,
        };
        // An item is blamed only for the failure of a request that had no other.
        let is_halved = count > usize::from(marked == 0)
            && (failure == FailureKind::Split || failure == FailureKind::Panic && may_retry);
        let fate = if is_halved {
            job.renew(timers);
            job.split(unsent);
            Fate::Kept
        } else if failure == FailureKind::Transient && may_retry && count > 0 {
            job.put_back(unsent);
            let has_narrowed = limits.is_none() && self.backstop.search(job, count, pacing, timers);
            if has_narrowed && pacing.is_shutting_down() {
                // A shutdown has no time to pause within a search.
                return Fate::Failed;
            }
            Fate::Failed
        } else {
            job.renew(timers);
            Fate::GivenUp(unsent)
        };
        if may_retry {
            // Halving after a panic is progress, so its pauses stay short.
            job.backoffs = job.backoffs.saturating_add((!is_halved).into());
            if outcome.server_pause.is_none() {
                job.state = JobState::BackingOff(timers.start(Owner::Queue(self.id), pause));
            }
        } else {
            job.backoffs = 0;
        }
        fate
    }

    fn end_probe(
        &mut self,
        id: SuspectId,
        was_idle: bool,
        outcome: Outcome<T>,
        pacing: &mut Pacing,
        timers: &mut Timers,
    ) -> Fate<T> {
        let backstop = &mut self.backstop;
        if outcome.sent > 0 {
            backstop.probe_succeeded(id, pacing, timers);
            self.jobs.iter_mut().for_each(|job| job.renew(timers));
            return Fate::Kept;
        }
        let may_pass =
            outcome.failure == Some(FailureKind::Transient) && !outcome.unsent.is_empty();
        if !may_pass || backstop.is_hopeless(id, pacing, timers) {
            backstop.remove(id, timers);
            return Fate::GivenUp(outcome.unsent);
        }
        let owner = Owner::Queue(self.id);
        let was_expected =
            backstop.probe_failed(id, was_idle, outcome.unsent, owner, pacing, timers);
        // After a server's pause, one that is still first in the order goes first again.
        let yields = !was_idle && (was_expected || outcome.server_pause.is_none());
        backstop.accused = yields.then_some(id);
        if was_expected {
            Fate::Kept
        } else {
            Fate::Failed
        }
    }
}
