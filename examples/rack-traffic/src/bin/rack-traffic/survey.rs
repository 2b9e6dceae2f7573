//! Asks the cluster where a topic's partitions are, and where they end. Every call here may block.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rack_traffic::{Hook, Racks};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use crate::Result;
use crate::replication::{Assignment, Replicas};

/// How long to wait for the cluster to answer a question.
pub const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Survey {
    pub assignment: Assignment,
    /// The next offset of each partition whose end no earlier survey found.
    pub ends: Result<BTreeMap<i32, i64>>,
}

pub struct Surveyor {
    consumer: Arc<BaseConsumer<Hook>>,
    racks: Racks,
    topic: String,
    /// The brokers that were up when it last learnt the racks.
    brokers: Option<BTreeSet<i32>>,
    with_known_end: BTreeSet<i32>,
}

impl Surveyor {
    pub fn new(consumer: Arc<BaseConsumer<Hook>>, racks: &Racks, topic: &str) -> Self {
        Self {
            consumer,
            racks: racks.clone(),
            topic: topic.to_owned(),
            brokers: None,
            with_known_end: BTreeSet::new(),
        }
    }

    /// Has the consumer learn the leaders. Without them, librdkafka puts off its first fetch.
    pub fn warm_up(&self) {
        // The reader asks again by itself, and reports what goes wrong.
        let _ = self.consumer.fetch_metadata(Some(&self.topic), TIMEOUT);
    }

    pub fn survey(&mut self) -> Result<Survey> {
        let problem = |cause: String| format!("topic {:?}: {cause}", self.topic);
        let metadata = self.consumer.fetch_metadata(Some(&self.topic), TIMEOUT);
        let metadata = metadata.map_err(|error| problem(error.to_string()))?;
        let topic = metadata.topics().first();
        let topic = topic.ok_or_else(|| problem("not in the cluster's answer".to_owned()))?;
        if let Some(error) = topic.error() {
            return Err(problem(RDKafkaErrorCode::from(error).to_string()).into());
        }

        // The cluster lists only the brokers that are up.
        let up: BTreeSet<_> = metadata.brokers().iter().map(|b| b.id()).collect();
        let partitions = topic.partitions().iter().map(|partition| {
            let replicas = Replicas {
                leader: Some(partition.leader()).filter(|id| up.contains(id)),
                all: partition.replicas().to_vec(),
            };
            (partition.id(), replicas)
        });
        let assignment = partitions.collect();

        // Left to itself, `Racks` may take a minute to look for a broker that was long missing.
        if self
            .brokers
            .as_ref()
            .is_some_and(|before| !up.is_subset(before))
        {
            self.racks.refresh(self.consumer.client(), TIMEOUT)?;
        }
        self.brokers = Some(up);

        let ends = self.new_ends(&assignment).map_err(|error| {
            format!("replication is not counted until the partitions' ends are known: {error}")
                .into()
        });
        Ok(Survey { assignment, ends })
    }

    fn new_ends(&mut self, assignment: &Assignment) -> Result<BTreeMap<i32, i64>> {
        let mut wanted = TopicPartitionList::new();
        for (&id, replicas) in assignment {
            if replicas.leader.is_some() && !self.with_known_end.contains(&id) {
                wanted.add_partition_offset(&self.topic, id, Offset::End)?;
            }
        }
        if wanted.count() == 0 {
            return Ok(BTreeMap::new());
        }
        // With `End` for a time, this finds every end in one request to each leader.
        let answers = self.consumer.offsets_for_times(wanted, TIMEOUT)?;
        let mut ends = BTreeMap::new();
        for answer in answers.elements() {
            if let (Ok(()), Offset::Offset(end)) = (answer.error(), answer.offset()) {
                ends.insert(answer.partition(), end);
            }
        }
        self.with_known_end.extend(ends.keys());
        Ok(ends)
    }
}
