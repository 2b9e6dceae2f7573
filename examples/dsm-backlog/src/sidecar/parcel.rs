//! One request's worth of one service's data, on its way to the agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::payload::Payload;
use crate::service::Service;

/// The collector shares it with delivery, so that it can save it until it is settled.
// Relaxed: neither flag publishes anything.
#[derive(Debug)]
pub(super) struct Parcel {
    pub(super) service: Service,
    pub(super) payload: Payload,
    in_doubt: AtomicBool,
    settled: AtomicBool,
}

impl Parcel {
    pub(super) fn new(service: Service, payload: Payload) -> Arc<Self> {
        Arc::new(Self {
            service,
            payload,
            in_doubt: false.into(),
            settled: false.into(),
        })
    }

    /// Notes that a request may have arrived, though none has been accepted.
    pub(super) fn doubt(&self) {
        self.in_doubt.store(true, Relaxed);
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.in_doubt.load(Relaxed)
    }

    /// True for one caller only, who counts it as sent or dropped.
    pub(super) fn settle(&self) -> bool {
        !self.settled.swap(true, Relaxed)
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled.load(Relaxed)
    }
}
