//! Counts each message, and each byte on the wire, under the broker at the other end.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::ConsumerContext;
use rdkafka::message::{BorrowedMessage, DeliveryResult};
use rdkafka::producer::ProducerContext;
use rdkafka::{ClientConfig, ClientContext, Message, Statistics};

use super::ffi;
use super::moment::Moment;
use super::reporters::Reporters;
use super::wire::WireTotals;
use crate::{Client, Error, Locality, Racks, Registry, Role};

/// librdkafka's `client.id` when none is set.
const DEFAULT_CLIENT_ID: &str = "rdkafka";
const POLL_PAUSE: Duration = Duration::from_millis(1);

/// Counts one `rdkafka` client's messages and wire bytes.
///
/// As the context of any client that sets `statistics.interval.ms`, it counts wire bytes. As that
/// of a `BaseProducer` or `ThreadedProducer`, it also counts messages. For a consumer's messages,
/// call [`record`](Self::record). A context of your own calls `record` from its `delivery`, and
/// [`record_statistics`](Self::record_statistics) from its `stats`.
///
/// Call [`last_reading`](Self::last_reading) before the client goes.
#[derive(Clone, Debug)]
pub struct Hook {
    client: Client,
    racks: Racks,
    wire: Arc<Wire>,
}

#[derive(Debug)]
struct Wire {
    totals: Mutex<WireTotals>,
    reporters: Mutex<Reporters>,
    /// No message has been seen since a last reading. It keeps `record` off the locks.
    is_read: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
            .map_err(|error| Error::client(error, config))?;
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
            wire: Arc::new(Wire {
                totals: Mutex::default(),
                reporters: Mutex::new(Reporters::new(client.clone())),
                is_read: AtomicBool::new(false),
            }),
            client,
            racks: racks.clone(),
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
        let hook = Self::new(client, racks);
        // A client that goes before its first report must not pass for one that has none to give.
        let interval =
            (config.create_native_config()).and_then(|native| native.get("statistics.interval.ms"));
        if interval.is_ok_and(|millis| millis != "0") {
            lock(&hook.wire.reporters).expect_one();
        }
        Ok(hook)
    }

    /// Counts the key and value of a message that was consumed or successfully delivered.
    pub fn record(&self, message: &BorrowedMessage<'_>) {
        let locality = self.locality(ffi::serving_broker(message));
        let bytes = message.key_len() as u64 + message.payload_len() as u64;
        self.client.add(message.topic(), locality, bytes);
        if self.wire.is_read.load(Relaxed) && self.wire.is_read.swap(false, Relaxed) {
            lock(&self.wire.reporters).expect_one();
        }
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
        let mut totals = lock(&self.wire.totals);
        totals.advance(statistics, |broker, bytes| {
            let locality = self.locality(broker);
            for (counter, bytes) in counters.iter().zip(bytes) {
                counter.add(locality, bytes);
            }
        });
        lock(&self.wire.reporters).note(statistics);
    }

    /// Waits for a statistics report that `client` makes after this call, so that its wire bytes
    /// are complete. Returns whether one came within `timeout`. If not, snapshots say so.
    ///
    /// First flush a producer, or pause a consumer. librdkafka reports only on its timer, so
    /// `timeout` must exceed `statistics.interval.ms`: by a second, on systems other than Linux.
    ///
    /// `poll` is called again and again, and must poll the client without blocking for long. It
    /// has nothing to do for a `ThreadedProducer` or `FutureProducer`, or while another thread polls.
    pub fn last_reading<C: ClientContext>(
        &self,
        client: &rdkafka::client::Client<C>,
        timeout: Duration,
        mut poll: impl FnMut(),
    ) -> bool {
        let (name, asked, started) = (ffi::client_name(client), Moment::now(), Instant::now());
        loop {
            poll();
            let mut reporters = lock(&self.wire.reporters);
            let is_read = reporters.has_reported_since(&name, asked);
            if is_read || started.elapsed() >= timeout {
                reporters.finish(&name, is_read);
                self.wire.is_read.store(is_read, Relaxed);
                return is_read;
            }
            drop(reporters);
            thread::sleep(POLL_PAUSE);
        }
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
