//! One queue's jobs, and which request it makes next.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;
use std::vec::Vec;

use super::backstop::{Backstop, SuspectId};
use super::feed::Feed;
use super::flushes::{CallId, Flushes};
use super::job::{Job, JobId, JobState};
use super::retry::Pacing;
use super::scheduler::Standing;
use super::source::{Load, Source};
use super::timers::{QueueId, Timer, Timers};

/// What a request sends.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    /// The front of a job, and the suspect that gets a strike if it succeeds.
    Job(JobId, Option<SuspectId>),
    /// A suspect, and whether the queue had no job's request for it to precede.
    Probe(SuspectId, bool),
}

pub(super) struct Queue<T, S> {
    pub(super) id: QueueId,
    pub(super) source: S,
    pub(super) feed: Feed,
    /// The marks that it has yet to reach, each with the first flush that waits for it.
    marks: VecDeque<(u64, CallId)>,
    /// Oldest first.
    pub(super) jobs: VecDeque<Job<T>>,
    pub(super) backstop: Backstop<T>,
    /// The most jobs that it may have, and the most requests in flight.
    slots: usize,
    pub(super) requests: usize,
    /// Whether collectors are filling a batch, which has a slot already.
    pub(super) is_collecting: bool,
    /// What was left of a job's backoff when its last item went, and the pauses that came before.
    pub(super) backoff: Timer,
    pub(super) backoffs: u32,
    /// With no clock, the longest of these cannot be told, so all must fire.
    pub(super) server_pauses: Vec<Timer>,
    /// Attempts that have failed since one last sent anything.
    pub(super) failing: u64,
    /// Runs from the first of those until they deserve a warning.
    pub(super) until_warning: Option<Timer>,
    pub(super) standing: Standing,
    /// Whether it is in the machine's list of queues to look at.
    pub(super) is_listed_unseen: bool,
    /// Whether it is in one of the scheduler's lines.
    pub(super) is_in_line: bool,
}

impl<T, S: Source<Item = T>> Queue<T, S> {
    pub(super) fn new(
        id: QueueId,
        source: S,
        max_delay: Duration,
        slots: usize,
        standing: Standing,
    ) -> Self {
        Self {
            id,
            feed: Feed::new(id, max_delay),
            marks: VecDeque::new(),
            jobs: VecDeque::new(),
            backstop: Backstop::new(source.byte_budget()),
            source,
            slots,
            requests: 0,
            is_collecting: false,
            backoff: Timer::default(),
            backoffs: 0,
            server_pauses: Vec::new(),
            failing: 0,
            until_warning: None,
            standing,
            is_listed_unseen: false,
            is_in_line: false,
        }
    }

    /// Makes the next flush to be marked wait for the items now in the queue.
    pub(super) fn mark(&mut self, flushes: &mut Flushes) {
        let mark = self.feed.mark(self.source.stored());
        if mark > self.marks.back().map_or(self.feed.batched, |last| last.0) {
            self.marks.push_back((mark, flushes.marked));
            flushes.unbatched.insert(flushes.marked, 1);
        }
    }

    /// The first flush that covers the queue's next item.
    pub(super) fn next_flush(&self, flushes: &Flushes) -> CallId {
        self.marks.front().map_or(flushes.marked, |first| first.1)
    }

    pub(super) fn forget_marks_reached(&mut self, flushes: &mut Flushes) {
        while let Some(&(_, flush)) = self.marks.front().filter(|m| m.0 <= self.feed.batched) {
            self.marks.pop_front();
            flushes.unbatched.remove(flush, 1);
        }
    }

    /// Whether every item that has been cut has its verdict.
    pub(super) fn is_settled(&self) -> bool {
        self.jobs.is_empty() && self.backstop.suspects.is_empty()
    }

    pub(super) fn is_paused(&self, timers: &Timers) -> bool {
        let mut pauses = self.server_pauses.iter().chain([&self.backoff]);
        !pauses.all(|pause| timers.has_fired(pause))
    }

    fn may_request(&self, timers: &Timers) -> bool {
        self.requests < self.slots && !self.is_paused(timers)
    }

    pub(super) fn has_room_for_job(&self, timers: &Timers) -> bool {
        self.jobs.len() + usize::from(self.is_collecting) < self.slots && self.may_request(timers)
    }

    pub(super) fn add_job(&mut self, id: JobId, flush: CallId, load: Load<T>) {
        // Most keys never have a second.
        self.jobs.reserve_exact(usize::from(self.jobs.is_empty()));
        self.jobs
            .push_back(Job::new(id, flush, load, self.backoffs));
    }

    pub(super) fn ready_job(&self, timers: &Timers) -> Option<&Job<T>> {
        self.jobs.iter().find(|job| job.is_ready(timers))
    }

    pub(super) fn has_request(&self, timers: &Timers) -> bool {
        let has_probe = self.jobs.is_empty() && self.backstop.has_rested(timers);
        self.may_request(timers) && (has_probe || self.ready_job(timers).is_some())
    }

    /// Its next request, and the first flush that covers it.
    pub(super) fn choose(&self, pacing: &mut Pacing, timers: &Timers) -> Option<(Subject, CallId)> {
        let job = self.has_request(timers).then(|| self.ready_job(timers))?;
        // A shutdown's search has no pauses, so probes would only double its requests.
        let is_hurried = pacing.is_shutting_down() && job.is_some_and(|it| it.failing_together > 0);
        let probe = self.backstop.choose(job.is_none(), pacing, timers);
        Some(match probe.filter(|_| !is_hurried) {
            Some(id) => (
                Subject::Probe(id, job.is_none()),
                self.backstop.suspects[&id].flush,
            ),
            None => (Subject::Job(job?.id, self.backstop.accused), job?.flush),
        })
    }

    /// Returns the request's items, the job that they came in, and whether they have failed before.
    pub(super) fn begin(
        &mut self,
        subject: Subject,
        pacing: &Pacing,
        timers: &mut Timers,
    ) -> (Vec<T>, JobId, bool) {
        self.requests += 1;
        match subject {
            Subject::Job(id, _) => {
                self.backstop.accused = None;
                let index = self.index_of(id);
                let job = &mut self.jobs[index];
                if let Some(limits) = pacing.settings.limits {
                    // `retry_for` runs from the first attempt, and the patience from the first failure.
                    job.is_overdue(limits.time, timers);
                }
                (job.take_front(), id, job.failures > 0)
            }
            Subject::Probe(id, _) => {
                let suspect = self.backstop.begin_probe(id);
                (mem::take(&mut suspect.items), suspect.job, true)
            }
        }
    }

    pub(super) fn index_of(&self, job: JobId) -> usize {
        self.jobs.partition_point(|other| other.id < job)
    }

    /// A shutdown has begun, so backoffs end, and the patience is cut short.
    pub(super) fn hurry(&mut self, pacing: &Pacing, timers: &mut Timers) {
        timers.cancel(&mut self.backoff);
        timers.cancel(&mut self.backstop.rest);
        for job in &mut self.jobs {
            if let JobState::BackingOff(backoff) = &mut job.state {
                timers.cancel(backoff);
            }
            let is_patient = job
                .deadline
                .as_ref()
                .is_some_and(|it| !timers.has_fired(it));
            if is_patient && pacing.settings.limits.is_none() {
                timers.reset(&mut job.deadline);
            }
        }
    }
}
