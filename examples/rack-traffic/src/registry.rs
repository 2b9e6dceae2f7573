//! Hands out counters, up to the cap on series.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::fast::RandomState;

use crate::config::Clock;
use crate::locality::named;
use crate::readings::Readings;
use crate::series::{BrokerKey, ClientKey, Direction, Series, Subject};
use crate::{Config, Counter, Error, Flow, Locality, Role, Source};

/// Where clients and brokers get their counters. Clones share one set of series.
///
/// Registering the same name again gives the same series. A series is never removed, because
/// Kafka's totals never reset.
#[derive(Clone, Debug)]
pub struct Registry(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    clock: Clock,
    max_series: usize,
    catalogue: Mutex<Catalogue>,
}

#[derive(Debug, Default)]
struct Catalogue {
    /// Only ever appended to, so a position names a series for good.
    series: Vec<Series>,
    /// How many series count against the cap. Overflow and wire series do not.
    charged: usize,
    clients: BTreeMap<ClientKey, Arc<Topics>>,
    brokers: BTreeMap<BrokerKey, Broker>,
    readings: BTreeMap<ClientKey, Readings>,
}

impl Catalogue {
    fn charge(&mut self, series: usize, max_series: usize) -> bool {
        let fits = series <= max_series - self.charged;
        if fits {
            self.charged += series;
        }
        fits
    }
}

fn append(series: &mut Vec<Series>, subject: Subject, rack: Option<&str>) -> Counter {
    let counter = Counter::new();
    series.push(Series {
        subject,
        rack: rack.map(str::to_owned),
        counter: counter.clone(),
    });
    counter
}

fn same_rack(name: String, first: Option<&str>, second: Option<&str>) -> Result<(), Error> {
    if first == second {
        return Ok(());
    }
    Err(Error::RackConflict {
        name,
        first: first.unwrap_or_default().to_owned(),
        second: second.unwrap_or_default().to_owned(),
    })
}

impl Registry {
    pub(crate) fn new(config: &Config) -> Self {
        Self(Arc::new(Shared {
            clock: config.clock.clone(),
            max_series: config.max_series,
            catalogue: Mutex::default(),
        }))
    }

    /// Registers a producer or consumer that runs in `rack`.
    ///
    /// # Errors
    ///
    /// If a client with this role and id is already registered in another rack.
    pub fn client(&self, role: Role, id: &str, rack: Option<&str>) -> Result<Client, Error> {
        let rack = named(rack);
        let mut key = ClientKey {
            role,
            id: Some(id.to_owned()),
        };
        let catalogue = &mut *self.catalogue();
        if let Some(known) = catalogue.clients.get(&key) {
            let name = format!("{} {id:?}", role.name());
            same_rack(name, known.rack.as_deref(), rack)?;
        } else if !catalogue.charge(1, self.0.max_series) {
            key.id = None;
        }
        let topics = catalogue.clients.entry(key).or_insert_with_key(|client| {
            let rack = rack.filter(|_| client.id.is_some());
            let others = Subject::Topic {
                client: client.clone(),
                name: None,
            };
            Arc::new(Topics {
                client: client.clone(),
                rack: rack.map(str::to_owned),
                by_name: papaya::HashMap::default(),
                others: append(&mut catalogue.series, others, rack),
                capped: AtomicBool::new(client.id.is_none()),
                wire: OnceLock::new(),
            })
        });
        Ok(Client {
            registry: self.clone(),
            rack: rack.map(Arc::from),
            topics: Arc::clone(topics),
        })
    }

    /// Registers a broker that runs in `rack`, and starts its meters.
    ///
    /// # Errors
    ///
    /// If a broker with this id and source is already registered in another rack.
    pub fn broker(&self, id: i32, rack: Option<&str>, source: Source) -> Result<Broker, Error> {
        let rack = named(rack);
        let registered_at = self.0.clock.now_millis();
        let mut key = BrokerKey {
            source,
            id: Some(id),
        };
        let catalogue = &mut *self.catalogue();
        if let Some(known) = catalogue.brokers.get(&key) {
            same_rack(format!("broker {id}"), known.rack.as_deref(), rack)?;
        } else if !catalogue.charge(Flow::ALL.len(), self.0.max_series) {
            key.id = None;
        }
        let broker = catalogue.brokers.entry(key).or_insert_with(|| {
            let rack = rack.filter(|_| key.id.is_some());
            let counters = Flow::ALL.map(|flow| {
                let subject = Subject::Broker {
                    broker: key,
                    flow,
                    registered_at,
                };
                append(&mut catalogue.series, subject, rack)
            });
            Broker {
                rack: rack.map(Arc::from),
                counters,
            }
        });
        Ok(broker.clone())
    }

    /// Changes the rack that a broker is reported under: one that was down, and so had no known
    /// rack, when it was registered, say. Bytes that are already counted keep their locality.
    ///
    /// It does nothing for a broker that is not registered, or is beyond the cap.
    ///
    /// ```
    /// use rack_traffic::{Config, Monitor, Source};
    ///
    /// let monitor = Monitor::start(&Config::default())?;
    /// monitor.registry().broker(1, None, Source::Measured)?;
    /// monitor.registry().set_broker_rack(1, Some("a"), Source::Measured);
    /// assert_eq!(monitor.snapshot().brokers[0].rack.as_deref(), Some("a"));
    /// # Ok::<(), rack_traffic::Error>(())
    /// ```
    pub fn set_broker_rack(&self, id: i32, rack: Option<&str>, source: Source) {
        let key = BrokerKey {
            source,
            id: Some(id),
        };
        if let Some(broker) = self.catalogue().brokers.get_mut(&key) {
            broker.rack = named(rack).map(Arc::from);
        }
    }

    pub(crate) fn broker_rack(&self, key: &BrokerKey) -> Option<String> {
        let catalogue = self.catalogue();
        catalogue.brokers[key].rack.as_deref().map(str::to_owned)
    }

    pub(crate) fn readings(&self) -> BTreeMap<ClientKey, Readings> {
        self.catalogue().readings.clone()
    }

    /// How many series there are, counting those that are outside the cap.
    pub(crate) fn series_count(&self) -> usize {
        self.catalogue().series.len()
    }

    /// Copies what `pick` wants from each series after the first `known`.
    pub(crate) fn series_after<T>(&self, known: usize, pick: impl Fn(&Series) -> T) -> Vec<T> {
        self.catalogue().series[known..].iter().map(pick).collect()
    }

    /// How many series count against the cap, and the cap.
    pub(crate) fn usage(&self) -> (usize, usize) {
        (self.catalogue().charged, self.0.max_series)
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.0.clock
    }

    fn catalogue(&self) -> MutexGuard<'_, Catalogue> {
        // No caller's code runs under this lock, so nothing can leave it half changed.
        let catalogue = self.0.catalogue.lock();
        catalogue.unwrap_or_else(PoisonError::into_inner)
    }
}

/// A registered producer or consumer.
#[derive(Clone, Debug)]
pub struct Client {
    registry: Registry,
    /// Its own rack, which it keeps even when it shares the overflow series.
    rack: Option<Arc<str>>,
    topics: Arc<Topics>,
}

#[derive(Debug)]
struct Topics {
    client: ClientKey,
    rack: Option<String>,
    by_name: papaya::HashMap<String, Counter, RandomState>,
    /// Takes the topics beyond the cap, so that the client's own total stays right.
    others: Counter,
    /// Set once the cap has refused a topic, to keep later ones off the lock. Only a hint.
    capped: AtomicBool,
    /// One counter for each [`Direction`], made at first use.
    wire: OnceLock<[Counter; 2]>,
}

impl Client {
    /// The rack that the client runs in.
    pub fn rack(&self) -> Option<&str> {
        self.rack.as_deref()
    }

    /// The counter for a topic, to hold and add to.
    ///
    /// Beyond the cap, and for the empty name, it is the client's overflow counter.
    pub fn topic(&self, name: &str) -> Counter {
        self.with_topic(name, Counter::clone)
    }

    /// Looks a topic up and adds to it. Only a topic's first use takes a lock.
    pub fn add(&self, topic: &str, locality: Locality, bytes: u64) {
        self.with_topic(topic, |counter| counter.add(locality, bytes));
    }

    /// The counters of wire bytes, sent then received. The cap on clients also bounds these.
    pub(crate) fn wire(&self) -> &[Counter; 2] {
        let topics = &*self.topics;
        topics.wire.get_or_init(|| {
            let series = &mut self.registry.catalogue().series;
            [Direction::Sent, Direction::Received].map(|direction| {
                let client = topics.client.clone();
                append(
                    series,
                    Subject::Wire { client, direction },
                    topics.rack.as_deref(),
                )
            })
        })
    }

    /// Changes one hook's part of the readings, which the client's other hooks also add to.
    pub(crate) fn replace_readings(&self, old: Readings, new: Readings) {
        // Even with no byte counted, there must be a figure to call incomplete.
        self.wire();
        let mut catalogue = self.registry.catalogue();
        let all = catalogue.readings.entry(self.topics.client.clone());
        let all = all.or_default();
        all.pending = all.pending - old.pending + new.pending;
        all.missed = all.missed - old.missed + new.missed;
    }

    fn with_topic<R>(&self, name: &str, visit: impl FnOnce(&Counter) -> R) -> R {
        let topics = &*self.topics;
        match topics.by_name.pin().get(name) {
            Some(counter) => visit(counter),
            // Prometheus cannot tell an empty topic from none, which marks a client's own total.
            None if name.is_empty() || topics.capped.load(Relaxed) => visit(&topics.others),
            None => visit(&self.register_topic(name)),
        }
    }

    #[cold]
    fn register_topic(&self, name: &str) -> Counter {
        let topics = &*self.topics;
        let mut catalogue = self.registry.catalogue();
        let by_name = topics.by_name.pin();
        if let Some(registered_meanwhile) = by_name.get(name) {
            return registered_meanwhile.clone();
        }
        if !catalogue.charge(1, self.registry.0.max_series) {
            topics.capped.store(true, Relaxed);
            return topics.others.clone();
        }
        let subject = Subject::Topic {
            client: topics.client.clone(),
            name: Some(name.to_owned()),
        };
        let counter = append(&mut catalogue.series, subject, topics.rack.as_deref());
        by_name.insert(name.to_owned(), counter.clone());
        counter
    }
}

/// A registered broker.
#[derive(Clone, Debug)]
pub struct Broker {
    rack: Option<Arc<str>>,
    counters: [Counter; Flow::ALL.len()],
}

impl Broker {
    /// The counter for one kind of traffic.
    pub fn counter(&self, flow: Flow) -> &Counter {
        &self.counters[flow as usize]
    }
}
