//! Learns from the cluster which rack each broker is in.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use foldhash::fast::RandomState;
use permitq::{MpscQueue, Sender, Wake, WorkQueue};
use rdkafka::client::Client;
use rdkafka::{ClientConfig, ClientContext};

use super::ffi::Node;
use super::lookup::{LookupClient, look_up};
use crate::locality::named;
use crate::{Error, Locality};

/// A lookup downloads every topic's metadata, so it is as rare as librdkafka's own refresh.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// The least time between two lookups, however many messages name an unknown broker.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The pause doubles up to this while lookups bring no news: a dead broker stays unknown for ever.
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// The rack of each broker in one cluster. Clones share it, and reading it takes no lock.
///
/// [`watch`](Self::watch) keeps it current. `Racks::default()` knows nothing until you
/// [`refresh`](Self::refresh) it.
#[derive(Clone, Debug, Default)]
pub struct Racks(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// A broker that has left stays here: its messages may still be waiting to be polled.
    by_broker: papaya::HashMap<i32, Option<String>, RandomState>,
    /// Asks the watcher for a lookup. While one request is pending, another costs only a read.
    /// Dropping it ends the watcher.
    watcher: Option<Sender<()>>,
}

impl Racks {
    /// Learns the racks now, then every 5 minutes and when a message names an unknown broker.
    ///
    /// It connects with `config`, which may be your producer's or consumer's, from a thread that
    /// ends after the last clone is dropped. A later lookup that fails changes nothing. Each lookup
    /// downloads every topic's metadata, so share one `Racks` among a cluster's clients.
    ///
    /// # Errors
    ///
    /// If `config` is invalid, or no broker answers within `timeout`.
    pub fn watch(config: &ClientConfig, timeout: Duration) -> Result<Self, Error> {
        let client = LookupClient::new(config)?;
        Self::watch_with(MIN_PAUSE, move || client.look_up(timeout))
    }

    fn watch_with(
        min_pause: Duration,
        look_up: impl Fn() -> Result<Vec<Node>, String> + Send + 'static,
    ) -> Result<Self, Error> {
        let requests = MpscQueue::new(1);
        let racks = Self(Arc::new(Shared {
            by_broker: papaya::HashMap::default(),
            watcher: Some(requests.sender()),
        }));
        racks.learn(look_up().map_err(Error::Lookup)?);
        let watched = Arc::downgrade(&racks.0);
        thread::Builder::new()
            .name("rack-watcher".to_owned())
            .spawn(move || keep_current(&watched, requests, min_pause, look_up))
            .map_err(Error::Thread)?;
        Ok(racks)
    }

    /// Learns the racks now, through a client of yours: one that needs an OAuth callback, say.
    ///
    /// # Errors
    ///
    /// If no broker answers within `timeout`.
    pub fn refresh<C: ClientContext>(
        &self,
        client: &Client<C>,
        timeout: Duration,
    ) -> Result<(), Error> {
        self.learn(look_up(client, timeout).map_err(Error::Lookup)?);
        Ok(())
    }

    /// The rack of `broker`, if it is known and has one.
    pub fn rack_of(&self, broker: i32) -> Option<String> {
        self.with_rack(broker, |rack| rack.map(str::to_owned))
    }

    /// Where `broker` stands from a client in `rack`.
    pub fn locality(&self, rack: Option<&str>, broker: i32) -> Locality {
        self.with_rack(broker, |theirs| Locality::between(rack, theirs))
    }

    fn with_rack<R>(&self, broker: i32, visit: impl FnOnce(Option<&str>) -> R) -> R {
        if let Some(rack) = self.0.by_broker.pin().get(&broker) {
            return visit(named(rack.as_deref()));
        }
        if let Some(watcher) = &self.0.watcher {
            // A refusal means that a lookup is already asked for.
            let _ = watcher.try_put(|| ());
        }
        visit(None)
    }

    /// Returns whether any of it was news.
    fn learn(&self, nodes: Vec<Node>) -> bool {
        let by_broker = self.0.by_broker.pin();
        let mut news = false;
        for (broker, rack) in nodes {
            if by_broker.get(&broker) != Some(&rack) {
                by_broker.insert(broker, rack);
                news = true;
            }
        }
        news
    }
}

fn keep_current(
    watched: &Weak<Shared>,
    mut requests: MpscQueue<()>,
    min_pause: Duration,
    look_up: impl Fn() -> Result<Vec<Node>, String>,
) {
    let mut pause = min_pause;
    loop {
        let wake = requests.wait(1, REFRESH_INTERVAL);
        if wake == Wake::Finished || watched.strong_count() == 0 {
            return;
        }
        requests.clear();
        let news = match (look_up(), watched.upgrade()) {
            (Ok(nodes), Some(shared)) => Racks(shared).learn(nodes),
            _ => false,
        };
        if news || wake == Wake::TimedOut {
            pause = min_pause;
        }
        thread::sleep(pause);
        pause = MAX_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, RecvTimeoutError};
    use std::time::Instant;

    use super::*;

    /// Well short of `REFRESH_INTERVAL`, so that the periodic lookup cannot pass for a prompt one.
    const PATIENCE: Duration = Duration::from_secs(60);
    const PAUSE: Duration = Duration::from_millis(10);

    fn node(id: i32, rack: &str) -> Node {
        (id, Some(rack.to_owned()))
    }

    #[test]
    fn an_unknown_broker_prompts_lookups_until_one_succeeds() {
        let (script, answers) = mpsc::channel();
        script.send(Ok(vec![node(1, "a")])).unwrap();
        script.send(Err("down".into())).unwrap();
        script.send(Ok(vec![node(2, "b")])).unwrap();
        let racks = Racks::watch_with(PAUSE, move || {
            let answer = answers.try_recv();
            answer.unwrap_or_else(|_| Ok(Vec::new()))
        })
        .unwrap();

        assert_eq!(racks.locality(Some("b"), 2), Locality::Unknown);
        let started = Instant::now();
        while racks.locality(Some("b"), 2) != Locality::InRack {
            assert!(started.elapsed() < PATIENCE, "broker 2 was never learnt");
            thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(racks.rack_of(1).as_deref(), Some("a"));
    }

    #[test]
    fn a_broker_that_stays_unknown_prompts_ever_fewer_lookups() {
        let (note, lookups) = mpsc::channel();
        let racks = Racks::watch_with(PAUSE, move || {
            let _ = note.send(Instant::now());
            Ok(vec![node(1, "a")])
        })
        .unwrap();
        lookups.recv().unwrap();

        let prompted = [(); 5].map(|()| {
            assert_eq!(racks.rack_of(2), None);
            lookups.recv_timeout(PATIENCE).unwrap()
        });
        for (pair, pauses) in prompted.windows(2).zip([1, 2, 4, 8]) {
            assert!(pair[1] - pair[0] >= PAUSE * pauses);
        }
    }

    #[test]
    fn the_watcher_ends_with_the_last_clone() {
        let (alive, lookups) = mpsc::channel();
        let racks = Racks::watch_with(PAUSE, move || {
            alive.send(()).unwrap();
            Ok(Vec::new())
        });
        lookups.recv().unwrap();
        drop(racks);
        let after = lookups.recv_timeout(PATIENCE);
        assert_eq!(after, Err(RecvTimeoutError::Disconnected));
    }
}
