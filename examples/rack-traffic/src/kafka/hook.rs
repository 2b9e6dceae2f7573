//! Counts each message, and each byte on the wire, under the broker at the other end.

use std::sync::{Arc, Mutex, PoisonError};

use rdkafka::consumer::ConsumerContext;
use rdkafka::message::{BorrowedMessage, DeliveryResult};
use rdkafka::producer::ProducerContext;
use rdkafka::{ClientConfig, ClientContext, Message, Statistics};

use super::ffi;
use super::wire::WireTotals;
use crate::{Client, Error, Locality, Racks, Registry, Role};

/// librdkafka's `client.id` when none is set.
const DEFAULT_CLIENT_ID: &str = "rdkafka";

/// Counts one `rdkafka` client's messages and wire bytes.
///
/// As the context of any client that sets `statistics.interval.ms`, it counts wire bytes. As that
/// of a `BaseProducer` or `ThreadedProducer`, it also counts messages. For a consumer's messages,
/// call [`record`](Self::record). A context of your own calls `record` from its `delivery`, and
/// [`record_statistics`](Self::record_statistics) from its `stats`.
#[derive(Clone, Debug)]
pub struct Hook {
    client: Client,
    racks: Racks,
    wire: Arc<Mutex<WireTotals>>,
}

impl Hook {
    /// A hook for the producer that `config` describes, by its `client.id` and `client.rack`.
    ///
    /// # Errors
    ///
    /// If `delivery.report.only.error` is on, or the id is already registered in another rack.
    pub fn producer(
        registry: &Registry,
        racks: &Racks,
        config: &ClientConfig,
    ) -> Result<Self, Error> {
        // librdkafka has several spellings of "true", so let it read the setting.
        let only_errors = config
            .create_native_config()
            .and_then(|native| native.get("delivery.report.only.error"))
            .map_err(Error::Client)?;
        if only_errors == "true" {
            return Err(Error::Setting(
                "delivery.report.only.error hides the deliveries that are to be counted",
            ));
        }
        Self::configured(Role::Producer, registry, racks, config)
    }

    /// A hook for the consumer that `config` describes, by its `client.id` and `client.rack`.
    ///
    /// # Errors
    ///
    /// If the id is already registered in another rack.
    pub fn consumer(
        registry: &Registry,
        racks: &Racks,
        config: &ClientConfig,
    ) -> Result<Self, Error> {
        Self::configured(Role::Consumer, registry, racks, config)
    }

    /// A hook for a client that you registered, such as one whose rack is not in `client.rack`.
    pub fn new(client: Client, racks: &Racks) -> Self {
        Self {
            client,
            racks: racks.clone(),
            wire: Arc::default(),
        }
    }

    fn configured(
        role: Role,
        registry: &Registry,
        racks: &Racks,
        config: &ClientConfig,
    ) -> Result<Self, Error> {
        let id = config.get("client.id").unwrap_or(DEFAULT_CLIENT_ID);
        let client = registry.client(role, id, config.get("client.rack"))?;
        Ok(Self::new(client, racks))
    }

    /// Counts the key and value of a message that was consumed or successfully delivered.
    pub fn record(&self, message: &BorrowedMessage<'_>) {
        let locality = self.locality(ffi::serving_broker(message));
        let bytes = message.key_len() as u64 + message.payload_len() as u64;
        self.client.add(message.topic(), locality, bytes);
    }

    /// Counts the wire bytes that a client has moved since its last statistics.
    ///
    /// Give all of a client's statistics, in order, to one hook or its clones.
    ///
    /// ```
    /// struct Context(rack_traffic::Hook);
    ///
    /// impl rdkafka::ClientContext for Context {
    ///     fn stats(&self, statistics: rdkafka::Statistics) {
    ///         self.0.record_statistics(&statistics);
    ///     }
    /// }
    /// ```
    pub fn record_statistics(&self, statistics: &Statistics) {
        let counters = self.client.wire();
        let mut totals = self.wire.lock().unwrap_or_else(PoisonError::into_inner);
        totals.advance(statistics, |broker, bytes| {
            let locality = self.locality(broker);
            for (counter, bytes) in counters.iter().zip(bytes) {
                counter.add(locality, bytes);
            }
        });
    }

    fn locality(&self, broker: Option<i32>) -> Locality {
        match broker {
            Some(broker) => self.racks.locality(self.client.rack(), broker),
            None => Locality::Unknown,
        }
    }
}

impl ClientContext for Hook {
    fn stats(&self, statistics: Statistics) {
        self.record_statistics(&statistics);
    }
}

impl ConsumerContext for Hook {}

impl ProducerContext for Hook {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Ok(message) = result {
            self.record(message);
        }
    }
}
