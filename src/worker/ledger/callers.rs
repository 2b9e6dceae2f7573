//! The calls to flush and shutdown that are waiting, and what each is told.
//!
//! A loss is reported until one caller has read of it. Callers that were already waiting then still
//! hear of it too.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};
use std::vec::Vec;

use super::remember;
use crate::worker::outcome::WorkerError;

/// Numbers the calls, in the order that they were made.
pub(in crate::worker) type Ticket = u64;

#[derive(Default)]
pub(super) struct Callers {
    waiting: BTreeMap<Ticket, Caller>,
    next_ticket: Ticket,
    /// How many of the items given up a caller has been told about.
    reported: u64,
    /// What went wrong as the worker was ending.
    last_fault: Option<WorkerError>,
    last_fault_reported: bool,
}

struct Caller {
    reported_at_call: u64,
    given_up_at_call: u64,
    fault_reported_at_call: bool,
    answer: Option<Result<(), WorkerError>>,
    waker: Option<Waker>,
}

impl Callers {
    /// `given_up` is the worker's total so far.
    pub(super) fn enlist(&mut self, given_up: u64) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        let caller = Caller {
            reported_at_call: self.reported,
            given_up_at_call: given_up,
            fault_reported_at_call: self.last_fault_reported,
            answer: None,
            waker: None,
        };
        self.waiting.insert(ticket, caller);
        ticket
    }

    /// Fixes a caller's answer, unless it has one or has left. `given_up` is the total over every
    /// batch that the call covers. Returns the waker to wake.
    pub(super) fn answer(
        &mut self,
        ticket: Ticket,
        given_up: u64,
        fault: Option<WorkerError>,
    ) -> Option<Waker> {
        let caller = self.waiting.get_mut(&ticket)?;
        let unreported = |total: u64| total.saturating_sub(caller.reported_at_call);
        let answer = match (fault, unreported(given_up)) {
            (Some(fault), _) => Err(fault),
            (None, 0) => Ok(()),
            (None, items) => Err(WorkerError::Abandoned {
                items,
                earlier: unreported(caller.given_up_at_call),
            }),
        };
        caller.answer.get_or_insert(answer);
        caller.waker.take()
    }

    /// Notes a failure of the last pass or the last hooks, for the shutdown to report.
    pub(super) fn note_last_fault(&mut self, fault: WorkerError) {
        self.last_fault.get_or_insert(fault);
    }

    /// Fixes the answer of a caller who finds the worker gone, with `given_up` items in all.
    pub(super) fn answer_after_end(&mut self, ticket: Ticket, given_up: u64, stopped: bool) {
        let Some(caller) = self.waiting.get(&ticket) else {
            return;
        };
        if caller.answer.is_none() {
            let unheard = self.last_fault.filter(|_| !caller.fault_reported_at_call);
            let fault = stopped.then_some(WorkerError::Stopped).or(unheard);
            self.last_fault_reported = true;
            self.answer(ticket, given_up, fault);
        }
    }

    pub(super) fn poll_answer(
        &mut self,
        ticket: Ticket,
        waker: Option<&Waker>,
    ) -> Poll<Result<(), WorkerError>> {
        let caller = self
            .waiting
            .get_mut(&ticket)
            .expect("a ticket is held until its caller leaves");
        match (caller.answer, waker) {
            (Some(Err(WorkerError::Abandoned { items, .. })), _) => {
                self.reported = self.reported.max(caller.reported_at_call + items);
            }
            (None, Some(waker)) => remember(&mut caller.waker, waker),
            _ => {}
        }
        caller.answer.map_or(Poll::Pending, Poll::Ready)
    }

    pub(super) fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        self.waiting.remove(&ticket)?.waker
    }

    pub(super) fn wake_all(&mut self, due: &mut Vec<Waker>) {
        due.extend(
            self.waiting
                .values_mut()
                .filter_map(|caller| caller.waker.take()),
        );
    }
}
