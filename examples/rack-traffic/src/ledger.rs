//! Turns deltas into totals and rates.

use std::collections::BTreeMap;

use permitq::{MpscQueue, WorkQueue};

use crate::collector::Delta;
use crate::meter::Meter;
use crate::rate::{SampledRate, Sampling};
use crate::readings::Readings;
use crate::series::{BrokerKey, ClientKey, Direction, Series, Subject};
use crate::{BrokerTraffic, ClientTraffic, Flow, Registry, Snapshot, TopicTraffic, WireTraffic};

/// The consuming end of a [`pipeline`](crate::pipeline). It alone holds the totals and rates.
#[derive(Debug)]
pub struct Ledger {
    queue: MpscQueue<Delta>,
    accounts: Accounts,
}

impl Ledger {
    pub(crate) fn new(registry: Registry, queue: MpscQueue<Delta>, sampling: Sampling) -> Self {
        let accounts = Accounts::new(registry, sampling);
        Self { queue, accounts }
    }

    /// Books the deltas that are in the queue, and returns how many there were.
    pub fn drain(&mut self) -> usize {
        let queued = self.queue.in_use();
        self.queue
            .process_batch(queued, |delta| self.accounts.book(&delta))
    }

    /// Drains the queue and reads every figure. Bytes still in the counters are not in it.
    pub fn snapshot(&mut self) -> Snapshot {
        let before = self.accounts.registry.readings();
        self.drain();
        self.accounts.snapshot(&before)
    }
}

/// The totals and rates of every series.
#[derive(Debug)]
pub(crate) struct Accounts {
    registry: Registry,
    sampling: Sampling,
    /// Where each series is booked, by its position in the registry.
    routes: Vec<Route>,
    clients: Vec<ClientAccount>,
    client_positions: BTreeMap<ClientKey, usize>,
    brokers: BTreeMap<BrokerKey, [Meter; Flow::ALL.len()]>,
}

#[derive(Clone, Copy, Debug)]
enum Route {
    Topic { client: usize, topic: usize },
    Wire { client: usize, direction: Direction },
    Broker { broker: BrokerKey, flow: Flow },
}

#[derive(Debug)]
struct ClientAccount {
    rack: Option<String>,
    all_topics: SampledRate,
    topics: Vec<(Option<String>, SampledRate)>,
    /// One rate for each [`Direction`].
    wire: Option<[SampledRate; 2]>,
}

impl Accounts {
    pub(crate) fn new(registry: Registry, sampling: Sampling) -> Self {
        Self {
            registry,
            sampling,
            routes: Vec::new(),
            clients: Vec::new(),
            client_positions: BTreeMap::new(),
            brokers: BTreeMap::new(),
        }
    }

    /// Books a delta under its series and under the one that contains it, in one step, so that no
    /// snapshot shows a part without its whole.
    pub(crate) fn book(&mut self, delta: &Delta) {
        let (bytes, at) = (delta.bytes, delta.collected_at);
        if delta.series >= self.routes.len() {
            self.adopt_new_series();
        }
        match self.routes[delta.series] {
            Route::Topic { client, topic } => {
                let account = &mut self.clients[client];
                account.topics[topic].1.record(bytes, at, self.sampling);
                account.all_topics.record(bytes, at, self.sampling);
            }
            Route::Wire { client, direction } => {
                let rates = self.clients[client].wire.as_mut();
                rates.expect("opened with its route")[direction as usize].record(
                    bytes,
                    at,
                    self.sampling,
                );
            }
            Route::Broker { broker, flow } => {
                let meters = self
                    .brokers
                    .get_mut(&broker)
                    .expect("opened with its route");
                for flow in [flow].into_iter().chain(flow.superset()) {
                    meters[flow as usize].mark(bytes, at);
                }
            }
        }
    }

    fn adopt_new_series(&mut self) {
        for series in self.registry.series_after(self.routes.len(), Series::clone) {
            let route = self.open(series);
            self.routes.push(route);
        }
    }

    fn open(&mut self, Series { subject, rack, .. }: Series) -> Route {
        match subject {
            Subject::Topic { client, name } => {
                let client = *self.client_positions.entry(client).or_insert_with(|| {
                    self.clients.push(ClientAccount {
                        rack,
                        all_topics: SampledRate::default(),
                        topics: Vec::new(),
                        wire: None,
                    });
                    self.clients.len() - 1
                });
                let topics = &mut self.clients[client].topics;
                topics.push((name, SampledRate::default()));
                let topic = topics.len() - 1;
                Route::Topic { client, topic }
            }
            Subject::Wire { client, direction } => {
                // A client's first series is its overflow topic, which opened the account.
                let client = self.client_positions[&client];
                self.clients[client].wire.get_or_insert_default();
                Route::Wire { client, direction }
            }
            Subject::Broker {
                broker,
                flow,
                registered_at,
            } => {
                let meters = [Meter::new(registered_at); Flow::ALL.len()];
                self.brokers.entry(broker).or_insert(meters);
                Route::Broker { broker, flow }
            }
        }
    }

    /// `before` is from before the latest booking: a reading taken since may not be booked yet.
    pub(crate) fn snapshot(&mut self, before: &BTreeMap<ClientKey, Readings>) -> Snapshot {
        let mut readings = self.registry.readings();
        for (key, now) in &mut readings {
            now.pending = now.pending.max(before.get(key).map_or(1, |r| r.pending));
        }
        self.adopt_new_series();
        let now = self.registry.clock().now_millis();
        let (series, max_series) = self.registry.usage();
        let clients = self.client_positions.iter().map(|(key, &position)| {
            // Wire series come just before their first reading is noted.
            let readings = readings.get(key).copied().unwrap_or(Readings {
                pending: 1,
                missed: 0,
            });
            self.clients[position].read(key, readings, now, self.sampling)
        });
        let brokers = self.brokers.iter().map(|(key, meters)| BrokerTraffic {
            id: key.id,
            rack: self.registry.broker_rack(key),
            source: key.source,
            meters: meters.map(|meter| meter.read(now)),
        });
        Snapshot {
            clients: clients.collect(),
            brokers: brokers.collect(),
            series,
            max_series,
        }
    }
}

impl ClientAccount {
    fn read(
        &self,
        key: &ClientKey,
        readings: Readings,
        now: u64,
        sampling: Sampling,
    ) -> ClientTraffic {
        let mut topics: Vec<_> = self
            .topics
            .iter()
            .map(|(name, rate)| TopicTraffic {
                name: name.clone(),
                traffic: rate.read(now, sampling),
            })
            .filter(|topic| topic.name.is_some() || !topic.traffic.total.is_zero())
            .collect();
        topics.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        ClientTraffic {
            role: key.role,
            id: key.id.clone(),
            rack: self.rack.clone(),
            traffic: self.all_topics.read(now, sampling),
            topics,
            wire: self.wire.as_ref().map(|[sent, received]| WireTraffic {
                sent: sent.read(now, sampling),
                received: received.read(now, sampling),
                pending_readings: readings.pending,
                missed_readings: readings.missed,
            }),
        }
    }
}
