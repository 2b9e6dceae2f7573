//! The demo that needs no set-up: three mock brokers in three racks, and real clients.
//!
//! The mock sends every consumer of a partition to its follower, whatever the consumer's rack. So
//! each consumer has a topic of its own, and the two topics carry the same traffic.

use std::thread;
use std::time::{Duration, Instant};

use rack_traffic::{Hook, Monitor, Racks};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::Result;
use crate::reader::{LAST_READING_TIMEOUT, ReadFrom, Reader, Site};
use crate::replication::Replication;
use crate::stop::Stop;
use crate::survey::TIMEOUT;

const BROKERS: [(i32, &str); 3] = [(1, "rack-a"), (2, "rack-b"), (3, "rack-c")];
/// The clients run beside the first broker.
const HOME: (i32, &str) = BROKERS[0];
const PARTITIONS: i32 = 6;
const MESSAGES_PER_ROUND: i32 = 600;
const MESSAGE_BYTES: usize = 1000;
const ROUND_INTERVAL: Duration = Duration::from_millis(250);
const ROUND_TIMEOUT: Duration = Duration::from_secs(60);
const STATISTICS_INTERVAL: Duration = Duration::from_millis(50);

/// Runs one round of traffic, then more until `stop`.
pub fn run(monitor: &Monitor, stop: &Stop) -> Result<()> {
    let cluster = MockCluster::new(BROKERS.len() as i32)?;
    for (broker, rack) in BROKERS {
        cluster.broker_rack(broker, rack)?;
    }
    for topic in ["orders", "payments"] {
        cluster.create_topic(topic, PARTITIONS, BROKERS.len() as i32)?;
        for (partition, (leader, _)) in (0..PARTITIONS).zip(BROKERS.into_iter().cycle()) {
            cluster.partition_leader(topic, partition, Some(leader))?;
            if topic == "payments" && leader != HOME.0 {
                cluster.partition_follower(topic, partition, HOME.0)?;
            }
        }
    }

    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", cluster.bootstrap_servers())
        .set(
            "statistics.interval.ms",
            STATISTICS_INTERVAL.as_millis().to_string(),
        )
        // The mock answers an empty fetch only when this time is up.
        .set("fetch.wait.max.ms", "20");
    let site = Site {
        config: &config,
        registry: monitor.registry(),
        racks: &Racks::watch(&config, TIMEOUT)?,
        rack: HOME.1,
    };
    let mut streams = [
        Stream::new(&site, ("shop", HOME.1), "orders", ReadFrom::Leaders)?,
        // This producer's owner forgot to set its rack.
        Stream::new(&site, ("till", ""), "payments", ReadFrom::OwnRack)?,
    ];

    let started = Instant::now();
    loop {
        streams.iter_mut().try_for_each(Stream::round)?;
        if stop.is_due(started) {
            return streams.iter().try_for_each(Stream::finish);
        }
        thread::sleep(ROUND_INTERVAL);
    }
}

/// A topic with its producer and its consumer.
struct Stream {
    topic: &'static str,
    producer: BaseProducer<Hook>,
    reader: Reader,
    replication: Replication,
}

impl Stream {
    fn new(
        site: &Site<'_>,
        (producer_id, producer_rack): (&str, &str),
        topic: &'static str,
        from: ReadFrom,
    ) -> Result<Self> {
        let mut config = site.config.clone();
        config
            .set("client.id", producer_id)
            .set("client.rack", producer_rack);
        let hook = Hook::producer(site.registry, site.racks, &config)?;

        let mut reader = Reader::new(site, from, topic)?;
        let survey = reader.surveyor(site.racks).survey()?;
        reader.follow(&survey.assignment)?;
        let mut replication = Replication::new(site.registry, site.racks);
        replication.assign(survey.assignment)?;
        replication.count_from(survey.ends?);
        Ok(Self {
            topic,
            producer: config.create_with_context(hook)?,
            reader,
            replication,
        })
    }

    /// Takes both clients' last readings.
    fn finish(&self) -> Result<()> {
        self.reader.pause()?;
        let (hook, poll) = (self.producer.context(), || {
            self.producer.poll(Duration::ZERO)
        });
        hook.last_reading(self.producer.client(), LAST_READING_TIMEOUT, poll);
        self.reader.last_reading();
        Ok(())
    }

    /// Sends the same number of messages to each partition, and reads them all back.
    fn round(&mut self) -> Result<()> {
        let payload = [b'x'; MESSAGE_BYTES];
        for partition in (0..MESSAGES_PER_ROUND).map(|n| n % PARTITIONS) {
            let record = BaseRecord::<(), _>::to(self.topic).partition(partition);
            let sent = self.producer.send(record.payload(&payload));
            sent.map_err(|(error, _)| error)?;
        }
        self.producer.flush(ROUND_TIMEOUT)?;

        let started = Instant::now();
        let mut unread = MESSAGES_PER_ROUND;
        while unread > 0 {
            if started.elapsed() > ROUND_TIMEOUT {
                return Err(format!("{unread} messages of {} never arrived", self.topic).into());
            }
            if let Some(record) = self.reader.poll(ROUND_INTERVAL)? {
                self.replication.replicate(record);
                unread -= 1;
            }
        }
        Ok(())
    }
}
