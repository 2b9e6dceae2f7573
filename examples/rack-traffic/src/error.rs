//! What can go wrong while setting up. Recording cannot fail.

use rdkafka::error::KafkaError;

/// A failure to set up counting, or to learn the brokers' racks.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot work.
    #[error("{0}")]
    Setting(&'static str),
    /// The queue could not be made.
    #[error("queue_capacity: {0}")]
    Capacity(#[from] permitq::CapacityError),
    /// One client or broker was registered in two racks.
    #[error("{name} is already registered with rack {first:?}, not {second:?}")]
    #[non_exhaustive]
    RackConflict {
        /// The client or broker.
        name: String,
        /// The rack it has, empty for none.
        first: String,
        /// The rack that was refused, empty for none.
        second: String,
    },
    /// A client could not be made. The cause holds no setting's value.
    #[error("cannot create a Kafka client: {0}")]
    Client(#[source] KafkaError),
    /// No broker described the cluster.
    #[error("cannot learn the brokers' racks: {0}")]
    Lookup(String),
    /// A background thread could not be started.
    #[error("cannot start a thread: {0}")]
    Thread(#[source] std::io::Error),
}
