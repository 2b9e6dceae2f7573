//! Sends each batch until the agent takes it. Later batches wait in the outbox meanwhile, so buckets
//! arrive in order and an outage stops the drain.
//!
//! After a request to stop, retries go on for `stop_timeout`, and a little more time is left for
//! the last of them. At that deadline whatever has not been sent is counted, hung request or not.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use permitq::{BatchWorker, MpscQueue};

use super::agent::{Agent, Failure};
use super::payload::{Batch, Payload};
use super::{Config, Report, StopSignal};
use crate::DropReason;
use crate::service::Service;

const FIRST_BACKOFF: Duration = Duration::from_millis(25);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// The least time for the last try. It outlasts the longest pause before it.
const MIN_LAST_TRY: Duration = Duration::from_millis(1250);

pub(super) struct Delivery {
    agent: Agent,
    stop: StopSignal,
    /// Counted from the request to stop, as is `deadline`.
    stop_timeout: Duration,
    deadline: Duration,
    given_up: bool,
    report: Arc<Report>,
}

/// What to do with a batch that is not yet sent.
#[derive(PartialEq)]
enum Unsent {
    Retry,
    GiveUp,
}

impl Delivery {
    pub(super) fn new(
        config: &Config,
        agent: Agent,
        stop: StopSignal,
        report: Arc<Report>,
    ) -> Self {
        let last_try = MIN_LAST_TRY.max(config.request_timeout / 4);
        Self {
            agent,
            stop,
            stop_timeout: config.stop_timeout,
            deadline: config.stop_timeout.saturating_add(last_try),
            given_up: false,
            report,
        }
    }

    pub(super) fn spawn(mut self, outbox: MpscQueue<Batch>) -> io::Result<BatchWorker<Batch>> {
        let report = Arc::clone(&self.report);
        BatchWorker::builder(outbox)
            .thread_name("dsm-sender")
            .batch_size(1)
            .retries(u32::MAX)
            .backoff(FIRST_BACKOFF, MAX_BACKOFF)
            .retry_if(|unsent| *unsent == Unsent::Retry)
            .on_failure(move |batches, _| {
                for payload in batches.iter().flat_map(Batch::values) {
                    report.dropped(DropReason::Undelivered, payload.records());
                }
            })
            .drop_timeout(Duration::MAX)
            .spawn(move |batches| (batches.iter_mut()).try_for_each(|batch| self.send(batch)))
            .map_err(io::Error::other)
    }

    /// Leaves in the batch the payloads that are still to be sent.
    fn send(&mut self, batch: &mut Batch) -> Result<(), Unsent> {
        while let Some((service, mut payload)) = batch.pop_first() {
            if let Err(unsent) = self.send_payload(&service, &mut payload) {
                self.given_up = unsent == Unsent::GiveUp;
                batch.insert(service, payload);
                return Err(unsent);
            }
        }
        Ok(())
    }

    fn send_payload(&self, service: &Service, payload: &mut Payload) -> Result<(), Unsent> {
        if payload.is_empty() {
            return Ok(());
        } else if self.given_up || self.has_been_stopping_for(self.deadline) {
            return Err(Unsent::GiveUp);
        }
        // A request from before the stop may have hung on an agent that has since come back, so it
        // is never the last try, and leaves half of the time for another.
        let stopping = self.stop.get().is_some();
        let limit = self.deadline / if stopping { 1 } else { 2 };
        let posted = (self.agent).post(payload.encode(service), || {
            self.has_been_stopping_for(limit)
        });
        let Err(Failure { error, words }) = posted else {
            self.report.agent_accepted(payload);
            return Ok(());
        };
        self.report.agent_failed(error.clone(), words);
        if error.may_have_arrived() {
            (self.report).dropped(DropReason::InDoubt, payload.remove_checkpoints());
        }
        if !error.is_temporary() {
            self.report.dropped(DropReason::Rejected, payload.records());
            Ok(())
        } else if stopping && self.has_been_stopping_for(self.stop_timeout) {
            Err(Unsent::GiveUp)
        } else {
            Err(Unsent::Retry)
        }
    }

    fn has_been_stopping_for(&self, time: Duration) -> bool {
        (self.stop.get().map(Instant::elapsed)).is_some_and(|elapsed| elapsed >= time)
    }
}
