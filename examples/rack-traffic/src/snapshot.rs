//! Every figure at one moment.

use crate::{Flow, Role, Source, Split};

/// Every figure at one moment, sorted by name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Producers, then consumers.
    pub clients: Vec<ClientTraffic>,
    /// Measured brokers, then derived ones.
    pub brokers: Vec<BrokerTraffic>,
    /// How many series count against the cap.
    pub series: usize,
    /// The cap.
    pub max_series: usize,
}

/// A producer's or a consumer's figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClientTraffic {
    /// What the client does.
    pub role: Role,
    /// Its `client.id`, or `None` for all the clients of this role beyond the cap.
    pub id: Option<String>,
    /// The rack that it runs in.
    pub rack: Option<String>,
    /// All its topics together.
    pub traffic: Traffic,
    /// Each topic.
    pub topics: Vec<TopicTraffic>,
    /// What went over its connections, if its [`Hook`](crate::Hook) has or expects statistics.
    pub wire: Option<WireTraffic>,
}

/// The bytes of a client's requests and replies, as they were encoded and compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct WireTraffic {
    /// From the client to the brokers.
    pub sent: Traffic,
    /// From the brokers to the client.
    pub received: Traffic,
    /// How many clients have yet to take a [last reading](crate::Hook::last_reading). Their bytes
    /// since their latest statistics are still to come.
    pub pending_readings: usize,
    /// How many clients went without one, or gave up waiting for it.
    pub missed_readings: usize,
}

impl WireTraffic {
    /// Whether every client has had its last reading. If not, the totals are lower bounds.
    pub fn is_complete(&self) -> bool {
        self.pending_readings == 0 && self.missed_readings == 0
    }
}

/// A client's figures for one topic.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TopicTraffic {
    /// The topic, or `None` for all the client's topics beyond the cap.
    pub name: Option<String>,
    /// Its figures.
    pub traffic: Traffic,
}

/// A total and a rate, by the rules of Kafka's Java clients.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes since the start.
    pub total: Split<u64>,
    /// Bytes a second over the recent samples.
    pub rate: Split<f64>,
}

/// A broker's figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BrokerTraffic {
    /// Its node id, or `None` for all the brokers of this source beyond the cap.
    pub id: Option<i32>,
    /// The rack that it runs in.
    pub rack: Option<String>,
    /// Where the figures come from.
    pub source: Source,
    pub(crate) meters: [Metered; Flow::ALL.len()],
}

impl BrokerTraffic {
    /// The meter for one kind of traffic. Replication includes reassignment.
    pub fn meter(&self, flow: Flow) -> &Metered {
        &self.meters[flow as usize]
    }
}

/// A reading of a broker's meter. Rates are in bytes a second.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metered {
    /// Bytes since the broker was registered.
    pub count: Split<u64>,
    /// The mean over that time.
    pub mean_rate: Split<f64>,
    /// The moving average over one minute.
    pub one_minute_rate: Split<f64>,
    /// The moving average over five minutes.
    pub five_minute_rate: Split<f64>,
    /// The moving average over fifteen minutes.
    pub fifteen_minute_rate: Split<f64>,
}
