//! Asks a cluster, once, which rack each broker is in.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::ffi::{self, Node};
use super::secrets::Secrets;
use crate::Error;

/// Settings that would make the lookup client do more than look things up.
const NOT_FOR_LOOKUPS: [&str; 4] = [
    "transactional.id",
    "enable.idempotence",
    "enable.gapless.guarantee",
    "statistics.interval.ms",
];

/// A connection that is used for nothing but lookups.
pub(super) struct LookupClient(BaseProducer<LastFailure>);

impl LookupClient {
    pub(super) fn new(config: &ClientConfig) -> Result<Self, Error> {
        let mut config = config.clone();
        for key in NOT_FOR_LOOKUPS {
            config.remove(key);
        }
        let producer = config.create_with_context(LastFailure {
            reason: Mutex::default(),
            secrets: Secrets::of(&config),
        });
        (producer.map(Self)).map_err(|error| Error::client(error, &config))
    }

    pub(super) fn look_up(&self, timeout: Duration) -> Result<Vec<Node>, String> {
        let nodes = look_up(self.0.client(), timeout);
        // It sends nothing, so these are log and error events, which pile up unless polled.
        for _ in 0..self.0.in_flight_count() {
            self.0.poll(Duration::ZERO);
        }
        let cause = self.0.context().reason().take();
        nodes.map_err(|failure| match cause {
            Some(cause) => format!("{failure}: {cause}"),
            None => failure,
        })
    }
}

/// Keeps why a connection failed. The request itself reports only a "transport failure", whether
/// the address, the certificate or the password was wrong.
struct LastFailure {
    reason: Mutex<Option<String>>,
    secrets: Secrets,
}

impl LastFailure {
    fn reason(&self) -> MutexGuard<'_, Option<String>> {
        self.reason.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for LastFailure {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        DefaultClientContext.log(level, facility, &self.secrets.hide(message));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // This one only sums up the failures before it.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.reason() = Some(self.secrets.hide(reason));
        }
    }
}

impl ProducerContext for LastFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

/// Asks each broker in turn, until one answers.
pub(super) fn look_up<C: ClientContext>(
    client: &Client<C>,
    timeout: Duration,
) -> Result<Vec<Node>, String> {
    let (started, timeout) = (Instant::now(), timeout.min(ffi::MAX_TIMEOUT));
    let mut failure = "the cluster lists no broker".to_owned();
    for broker in list_brokers(client, timeout)? {
        // Half of what is left, so that a dead broker leaves time for the next.
        let allowed = timeout.saturating_sub(started.elapsed()) / 2;
        match ffi::describe_cluster(client, broker, allowed) {
            Ok(nodes) => return Ok(nodes),
            Err(reason) => failure = format!("broker {broker}: {reason}"),
        }
        if started.elapsed() >= timeout {
            break;
        }
    }
    Err(failure)
}

/// The brokers' ids, led by the one that answered.
fn list_brokers<C: ClientContext>(
    client: &Client<C>,
    timeout: Duration,
) -> Result<Vec<i32>, String> {
    // This downloads every topic too: librdkafka takes an empty list of topics to mean all.
    let metadata = client.fetch_metadata(None, timeout);
    let metadata = metadata.map_err(|error| error.to_string())?;
    let mut ids: Vec<i32> = metadata.brokers().iter().map(|b| b.id()).collect();
    ids.sort_by_key(|&id| id != metadata.orig_broker_id());
    Ok(ids)
}
