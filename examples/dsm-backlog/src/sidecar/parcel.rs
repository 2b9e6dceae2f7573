//! One request's worth of one service's data, on its way to the agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};

use super::payload::Payload;
use crate::service::Service;

/// The most times that a sketch may reach Datadog, which adds up what it gets.
pub(super) const MAX_SENDS: u8 = 2;

/// The spool shares it with delivery, so that it can save it until it is settled.
// SeqCst: a stop settles and then reads `sends`, and a sender does the reverse. One sees the other.
#[derive(Debug)]
pub(super) struct Parcel {
    pub(super) service: Service,
    pub(super) payload: Payload,
    sends: AtomicU8,
    settled: AtomicBool,
}

impl Parcel {
    pub(super) fn new(service: Service, payload: Payload, sends: u8) -> Arc<Self> {
        Arc::new(Self {
            service,
            payload,
            sends: sends.into(),
            settled: false.into(),
        })
    }

    /// The requests with its sketches that may have arrived, one in flight included.
    pub(super) fn sends(&self) -> u8 {
        self.sends.load(SeqCst)
    }

    pub(super) fn set_sends(&self, sends: u8) {
        self.sends.store(sends, SeqCst);
    }

    /// True for one caller only, who counts it as sent, saved or dropped.
    pub(super) fn settle(&self) -> bool {
        !self.settled.swap(true, SeqCst)
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled.load(SeqCst)
    }
}
