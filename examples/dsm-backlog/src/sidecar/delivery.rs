//! Posts parcels to the agent. The worker gives each service a queue, and does the retrying.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use permitq::{Batch, BatchWorker, ExportFailure, LinkedQueue, Producer};

use super::agent::{Agent, AgentError, Failure};
use super::parcel::{MAX_SENDS, Parcel};
use super::spool::Spool;
use super::{Config, Report, StopSignal};
use crate::DropReason;
use crate::service::Service;

/// The agent waits for Datadog on each request, so a stop with many services needs many at once.
const REQUESTS: usize = 32;
/// A service's parcels behind the one being sent. While these are taken, its tables are not drained.
const PLACES: usize = 3;
/// Queues for services that have no tables.
const SPARE_QUEUES: usize = 1024;
const FIRST_BACKOFF: Duration = Duration::from_millis(25);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// The least time for the last try. It outlasts the longest pause before it.
const MIN_LAST_TRY: Duration = Duration::from_millis(1250);

/// Which of a service's two queues is wanted.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Bounded,
    /// For what has nowhere else to wait: the last sidecar's parcels, and the last drain.
    Unbounded,
}

pub(super) type Outbox = Box<dyn Fn(&Service, Lane) -> Option<Producer<Arc<Parcel>>> + Send>;

#[derive(Debug)]
pub(super) struct Delivery {
    worker: BatchWorker<Arc<Parcel>>,
    deadline: Duration,
    queues: usize,
}

#[derive(Clone)]
struct Courier {
    agent: Agent,
    stop: StopSignal,
    /// Counted from the request to stop, as is `deadline`.
    stop_timeout: Duration,
    deadline: Duration,
    spool: Arc<Spool>,
    report: Arc<Report>,
}

#[derive(PartialEq)]
enum Unsent {
    Retry,
    Rejected,
    OutOfTime,
}

impl Delivery {
    pub(super) fn start(
        config: &Config,
        agent: Agent,
        stop: StopSignal,
        spool: Arc<Spool>,
        report: Arc<Report>,
    ) -> io::Result<Self> {
        let last_try = MIN_LAST_TRY.max(config.request_timeout / 4);
        let deadline = config.stop_timeout.saturating_add(last_try);
        let courier = Courier {
            agent,
            stop: Arc::clone(&stop),
            spool,
            stop_timeout: config.stop_timeout,
            deadline,
            report: Arc::clone(&report),
        };
        let worker = BatchWorker::builder(LinkedQueue::<Arc<Parcel>>::new(1))
            .thread_name("dsm-sender")
            .batch_size(1)
            .backoff(
                FIRST_BACKOFF,
                config.bucket.clamp(FIRST_BACKOFF, MAX_BACKOFF),
            )
            .retry_if(|unsent: &Unsent| *unsent == Unsent::Retry)
            .on_failure(move |parcels, why| {
                let reason = match why {
                    ExportFailure::Error(Unsent::Rejected) => DropReason::Rejected,
                    // It stays in the spool.
                    _ if stop.get().is_some() => return,
                    _ => DropReason::Undelivered,
                };
                (parcels.iter()).for_each(|parcel| report.gave_up(parcel, reason));
            })
            .spawn_pool(REQUESTS, move || {
                let courier = courier.clone();
                move |parcels: &mut Batch<Arc<Parcel>>| {
                    parcels.iter().try_for_each(|parcel| courier.send(parcel))
                }
            })
            .map_err(io::Error::other)?;
        Ok(Self {
            worker,
            deadline,
            queues: config.max_services.saturating_add(SPARE_QUEUES),
        })
    }

    pub(super) fn outbox(&self) -> Outbox {
        let worker = &self.worker;
        let bounded = worker.keyed(self.queues, |_: &Service| LinkedQueue::new(PLACES));
        let unbounded = worker.keyed(usize::MAX, |_: &Service| LinkedQueue::unbounded());
        Box::new(move |service, lane| match lane {
            Lane::Bounded => bounded.producer(service).ok(),
            Lane::Unbounded => unbounded.producer(service).ok(),
        })
    }

    pub(super) fn finish(&self, stopped: Instant) {
        // Its error says nothing new: the parcels that were not sent are saved and counted one by one.
        let _ = (self.worker).shutdown(self.deadline.saturating_sub(stopped.elapsed()));
    }
}

impl Courier {
    fn send(&self, parcel: &Parcel) -> Result<(), Unsent> {
        let Parcel {
            service, payload, ..
        } = parcel;
        let sends = parcel.sends();
        let resend = sends > 0 && payload.checkpoints > 0;
        if resend {
            // The sketches have one try left at most, which must not be spent on the same outage.
            match self.post(parcel, payload.encode_without_sketches(service)) {
                // Refusing a request with no data is an answer too.
                Err((Unsent::Rejected, _)) if payload.backlogs == 0 => {}
                posted => posted.map_err(|(unsent, _)| unsent)?,
            }
            if sends >= MAX_SENDS {
                self.report.unconfirmed(parcel);
                return Ok(());
            }
        }
        // Saved before the request, so that a crash cannot earn the sketches a third.
        let note = |sends| {
            parcel.set_sends(sends);
            if resend {
                self.spool.update();
            }
        };
        note(1 + u8::from(resend));
        if parcel.is_settled() {
            return Err(Unsent::OutOfTime);
        }
        let Err((unsent, error)) = self.post(parcel, payload.encode(service)) else {
            self.report.agent_accepted(parcel);
            return Ok(());
        };
        if !error.may_have_arrived() {
            note(sends);
        }
        Err(unsent)
    }

    fn post(&self, parcel: &Parcel, body: Vec<u8>) -> Result<(), (Unsent, AgentError)> {
        // A request from before the stop may have hung on an agent that has since come back, so it
        // is never the last try, and leaves half of the time for another.
        let stopping = self.stop.get().is_some();
        let limit = self.deadline / if stopping { 1 } else { 2 };
        let posted = self.agent.post(body, || self.has_been_stopping_for(limit));
        posted.map_err(|Failure { error, words }| {
            let unsent = if !error.is_temporary() {
                Unsent::Rejected
            } else if stopping && self.has_been_stopping_for(self.stop_timeout) {
                Unsent::OutOfTime
            } else {
                Unsent::Retry
            };
            self.report.agent_failed(parcel, error.clone(), words);
            (unsent, error)
        })
    }

    fn has_been_stopping_for(&self, time: Duration) -> bool {
        (self.stop.get().map(Instant::elapsed)).is_some_and(|elapsed| elapsed >= time)
    }
}
