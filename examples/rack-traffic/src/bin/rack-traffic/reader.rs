//! A hooked consumer of one topic. It joins no group and commits nothing.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rack_traffic::{Error, Hook, Racks, Registry, Role};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::Result;
use crate::replication::{Assignment, Record};
use crate::survey::Surveyor;

/// Starting this far back in each partition gives figures for a quiet topic too.
const BACKLOG: i64 = 1000;
/// The longest that the report waits for one client's statistics.
pub const LAST_READING_TIMEOUT: Duration = Duration::from_secs(2);
const MISSING_CODEC: &str = "its messages are most likely compressed with gzip or zstd, which need \
    a build with `--features rdkafka/libz,rdkafka/zstd`";

#[derive(Clone, Copy)]
pub enum ReadFrom {
    Leaders,
    /// Sends `client.rack`, which lets a leader point it to a follower in that rack.
    OwnRack,
}

/// What the readers of one cluster have in common.
pub struct Site<'a> {
    pub config: &'a ClientConfig,
    pub registry: &'a Registry,
    pub racks: &'a Racks,
    pub rack: &'a str,
}

pub struct Reader {
    id: &'static str,
    has_read: Cell<bool>,
    consumer: Arc<BaseConsumer<Hook>>,
    topic: String,
    partitions: BTreeSet<i32>,
}

impl Reader {
    pub fn new(site: &Site<'_>, from: ReadFrom, topic: &str) -> Result<Self> {
        let (id, announced_rack) = match from {
            ReadFrom::Leaders => ("leader-reader", ""),
            ReadFrom::OwnRack => ("follower-reader", site.rack),
        };
        let mut config = site.config.clone();
        if config.get("group.id").is_none() {
            // librdkafka wants a group's name even for partitions that are assigned by hand.
            config.set("group.id", "rack-traffic");
        }
        config
            .set("client.id", id)
            .set("client.rack", announced_rack)
            .set("enable.auto.commit", "false")
            .set("allow.auto.create.topics", "false")
            .set("auto.offset.reset", "earliest");
        let client = site.registry.client(Role::Consumer, id, Some(site.rack))?;
        let hook = Hook::new(client, site.racks);
        let consumer = config.create_with_context(hook);
        Ok(Self {
            id,
            has_read: Cell::new(false),
            consumer: Arc::new(consumer.map_err(|error| Error::client(error, &config))?),
            topic: topic.to_owned(),
            partitions: BTreeSet::new(),
        })
    }

    /// A surveyor that shares this reader's connections.
    pub fn surveyor(&self, racks: &Racks) -> Surveyor {
        Surveyor::new(Arc::clone(&self.consumer), racks, &self.topic)
    }

    /// Starts on the partitions that it does not read yet.
    pub fn follow(&mut self, assignment: &Assignment) -> KafkaResult<()> {
        let mut new = TopicPartitionList::new();
        for &partition in assignment.keys() {
            if !self.partitions.contains(&partition) {
                new.add_partition_offset(&self.topic, partition, Offset::OffsetTail(BACKLOG))?;
            }
        }
        self.consumer.incremental_assign(&new)?;
        // Only now, so that the next call tries again after a failure.
        self.partitions.extend(assignment.keys());
        Ok(())
    }

    pub fn id(&self) -> &'static str {
        self.id
    }

    pub fn has_read(&self) -> bool {
        self.has_read.get()
    }

    /// Stops fetching, so that no bytes follow the last reading.
    pub fn pause(&self) -> Result<()> {
        Ok(self.consumer.pause(&self.consumer.assignment()?)?)
    }

    /// Completes the wire bytes of a paused reader, or has the report say that they are not.
    pub fn last_reading(&self) {
        let hook = self.consumer.context();
        // An error in fetching no longer matters.
        let poll = || drop(self.poll(Duration::ZERO));
        hook.last_reading(self.consumer.client(), LAST_READING_TIMEOUT, poll);
    }

    /// Counts the next message. librdkafka's statistics arrive only during this call too.
    pub fn poll(&self, timeout: Duration) -> Result<Option<Record>> {
        let message = match self.consumer.poll(timeout).transpose() {
            Err(error) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::NotImplemented) => {
                return Err(format!("topic {:?}: {MISSING_CODEC}: {error}", self.topic).into());
            }
            polled => polled?,
        };
        Ok(message.map(|message| {
            self.has_read.set(true);
            self.consumer.context().record(&message);
            Record {
                partition: message.partition(),
                offset: message.offset(),
                bytes: (message.key_len() + message.payload_len()) as u64,
            }
        }))
    }
}
