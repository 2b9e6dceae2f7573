//! Works out what the brokers must have copied, since no client can see it.
//!
//! Each byte of a partition goes once from its leader to each other replica. A replica that is
//! added has to copy the bytes seen so far, and that is reassignment. A message that was there
//! before the run began was copied before it too, so it is not counted as replication.

use std::collections::BTreeMap;

use rack_traffic::{Broker, Error, Flow, Racks, Registry, Source};

/// Each partition's replicas.
pub type Assignment = BTreeMap<i32, Replicas>;

pub struct Replicas {
    pub leader: Option<i32>,
    pub all: Vec<i32>,
}

/// A message that was read.
#[derive(Clone, Copy)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub bytes: u64,
}

/// The derived broker figures for one topic.
pub struct Replication {
    registry: Registry,
    racks: Racks,
    brokers: BTreeMap<i32, Broker>,
    partitions: BTreeMap<i32, Partition>,
    /// Each partition's first offset that was written during the run.
    first_new: BTreeMap<i32, i64>,
}

struct Partition {
    leader: i32,
    replicas: Vec<i32>,
    bytes_seen: u64,
}

impl Replication {
    pub fn new(registry: &Registry, racks: &Racks) -> Self {
        Self {
            registry: registry.clone(),
            racks: racks.clone(),
            brokers: BTreeMap::new(),
            partitions: BTreeMap::new(),
            first_new: BTreeMap::new(),
        }
    }

    pub fn assign(&mut self, assignment: Assignment) -> Result<(), Error> {
        for (id, Replicas { leader, all }) in assignment {
            // Nothing is copied without a leader, so what was known stands until there is one.
            let Some(leader) = leader else { continue };
            for &broker in all.iter().chain([&leader]) {
                self.register(broker)?;
            }
            let mut bytes_seen = 0;
            if let Some(before) = self.partitions.get(&id) {
                bytes_seen = before.bytes_seen;
                for &added in all.iter().filter(|id| !before.replicas.contains(id)) {
                    // The new replica may be the leader by now, but it copied from the old one.
                    let flows = [Flow::ReassignmentOut, Flow::ReassignmentIn];
                    self.copy(before.leader, added, flows, bytes_seen);
                }
            }
            let partition = Partition {
                leader,
                replicas: all,
                bytes_seen,
            };
            self.partitions.insert(id, partition);
        }
        Ok(())
    }

    /// Starts to count replication in some partitions, each from the offset given.
    pub fn count_from(&mut self, offsets: BTreeMap<i32, i64>) {
        self.first_new.extend(offsets);
    }

    pub fn replicate(&mut self, record: Record) {
        let Record {
            partition: id,
            offset,
            bytes,
        } = record;
        let Some(partition) = self.partitions.get_mut(&id) else {
            return;
        };
        partition.bytes_seen += bytes;
        if self.first_new.get(&id).is_none_or(|&first| offset < first) {
            return;
        }
        let partition = &self.partitions[&id];
        for &follower in &partition.replicas {
            let flows = [Flow::ReplicationOut, Flow::ReplicationIn];
            self.copy(partition.leader, follower, flows, bytes);
        }
    }

    fn copy(&self, from: i32, to: i32, [sent, received]: [Flow; 2], bytes: u64) {
        if from == to {
            return;
        }
        let locality = self.racks.locality(self.racks.rack_of(from).as_deref(), to);
        self.brokers[&from].counter(sent).add(locality, bytes);
        self.brokers[&to].counter(received).add(locality, bytes);
    }

    fn register(&mut self, id: i32) -> Result<(), Error> {
        let rack = self.racks.rack_of(id);
        // It may have been down, and so of no known rack, when it was first registered.
        self.registry
            .set_broker_rack(id, rack.as_deref(), Source::Derived);
        if !self.brokers.contains_key(&id) {
            let broker = self.registry.broker(id, rack.as_deref(), Source::Derived)?;
            self.brokers.insert(id, broker);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rack_traffic::{Config, Monitor};

    use super::*;

    fn one_partition(leader: Option<i32>, all: &[i32]) -> Assignment {
        let all = all.to_vec();
        [(0, Replicas { leader, all })].into()
    }

    fn record(offset: i64, bytes: u64) -> Record {
        Record {
            partition: 0,
            offset,
            bytes,
        }
    }

    #[test]
    fn old_bytes_are_copied_only_to_an_added_replica() {
        let monitor = Monitor::start(&Config::default()).unwrap();
        let mut replication = Replication::new(monitor.registry(), &Racks::default());
        replication.assign(one_partition(Some(1), &[1, 2])).unwrap();
        replication.replicate(record(3, 4000));
        replication.count_from([(0, 5)].into());
        replication.replicate(record(4, 20));
        replication.replicate(record(5, 100));
        replication.assign(one_partition(None, &[1, 3])).unwrap();
        replication.assign(one_partition(Some(3), &[1, 3])).unwrap();
        replication.replicate(record(6, 7));

        let brokers = monitor.snapshot().brokers;
        let counts = |flow| -> Vec<u64> {
            let meters = brokers.iter().map(|broker| broker.meter(flow));
            meters.map(|meter| meter.count.full()).collect()
        };
        assert_eq!(counts(Flow::ReassignmentOut), [4120, 0, 0]);
        assert_eq!(counts(Flow::ReassignmentIn), [0, 0, 4120]);
        assert_eq!(counts(Flow::ReplicationOut), [4220, 0, 7]);
        assert_eq!(counts(Flow::ReplicationIn), [7, 100, 4120]);
    }
}
