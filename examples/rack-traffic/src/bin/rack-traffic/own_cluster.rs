//! The demo on the user's cluster: two consumers of one topic, and nothing written.
//!
//! A question to a cluster that is down blocks until it times out. So every question is asked on
//! another thread, and this one can stop at any moment.

use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::thread;
use std::time::{Duration, Instant};

use permitq::{MpscQueue, WorkQueue};
use rack_traffic::{Racks, Registry};
use rdkafka::ClientConfig;

use crate::Result;
use crate::cli::OwnCluster;
use crate::console::note;
use crate::reader::{ReadFrom, Reader, Site};
use crate::replication::{Assignment, Replication};
use crate::stop::Stop;
use crate::survey::{Survey, Surveyor, TIMEOUT};

const SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// How long `--duration` is put off for a reader that has yet to get its first message.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// A last reading takes up to this.
const STATISTICS_INTERVAL_MS: &str = "250";
const IDLE_PAUSE: Duration = Duration::from_millis(10);
/// Messages to read between two looks at `Stop`, each of which is a system call.
const BURST: usize = 100;

/// Reads until `stop`.
pub fn run(cluster: &OwnCluster, registry: &Registry, stop: &Stop) -> Result<()> {
    let mut config = ClientConfig::new();
    config.set("statistics.interval.ms", STATISTICS_INTERVAL_MS);
    config.extend(cluster.settings.iter().cloned());
    // The command shows no log, but at level 7 librdkafka would print some settings by itself.
    config.remove("log_level");
    config.set("bootstrap.servers", &cluster.bootstrap_servers);
    let Some(racks) = unless_interrupted(stop, {
        let config = config.clone();
        move || Racks::watch(&config, TIMEOUT)
    })?
    else {
        return Ok(());
    };
    let racks = racks.map_err(|error| format!("{}: {error}", cluster.bootstrap_servers))?;
    let site = Site {
        config: &config,
        registry,
        racks: &racks,
        rack: &cluster.rack,
    };
    // Closing a consumer can wait for its brokers, and these have no group to leave.
    let mut comparison = ManuallyDrop::new(Comparison {
        from_leaders: Reader::new(&site, ReadFrom::Leaders, &cluster.topic)?,
        from_own_rack: Reader::new(&site, ReadFrom::OwnRack, &cluster.topic)?,
        replication: Replication::new(registry, &racks),
        problems: BTreeSet::new(),
    });
    let mut surveyor = comparison.from_leaders.surveyor(&racks);
    let other = comparison.from_own_rack.surveyor(&racks);
    let Some((first, surveyor)) = unless_interrupted(stop, move || {
        (surveyor.survey().inspect(|_| other.warm_up()), surveyor)
    })?
    else {
        return Ok(());
    };
    let first = first?;
    warn_if_no_replica_is_near(&site, &first.assignment);
    let is_empty = (first.ends.as_ref()).is_ok_and(|ends| ends.values().all(|&end| end == 0));
    comparison.follow(first)?;
    let mut surveys = keep_surveying(surveyor)?;
    note(format!(
        "reading {:?} twice; Ctrl-C stops and reports",
        cluster.topic
    ));

    let assigned = Instant::now();
    // Finding offsets and being sent to a follower can outlast a short run, so the clock waits.
    let mut started = is_empty.then_some(assigned);
    while !started.map_or_else(|| stop.is_interrupted(), |at| stop.is_due(at)) {
        if (0..BURST).take_while(|_| comparison.poll()).count() == 0 {
            thread::sleep(IDLE_PAUSE);
        }
        if started.is_none() && (comparison.idle().is_empty() || assigned.elapsed() > START_TIMEOUT)
        {
            started = Some(Instant::now());
        }
        if let Some(survey) = surveys.try_take() {
            let followed = survey.and_then(|survey| comparison.follow(survey));
            comparison.tolerate(followed);
        }
    }

    let paused = comparison.readers().map(Reader::pause);
    for result in paused {
        comparison.tolerate(result);
    }
    if config.get("statistics.interval.ms") != Some("0") {
        comparison
            .readers()
            .into_iter()
            .for_each(Reader::last_reading);
    }

    let idle = comparison.idle();
    let nothing = format!("no message was read from {:?}", cluster.topic);
    if idle.len() == comparison.readers().len() && !comparison.problems.is_empty() {
        return Err(nothing.into());
    }
    for id in idle {
        note(format!(
            "warning: {nothing} by {id}, so the readers cannot be compared"
        ));
    }
    Ok(())
}

/// Waits for the answer to `ask`, or warns and leaves it behind if `stop` is interrupted first.
fn unless_interrupted<T: Send + 'static>(
    stop: &Stop,
    ask: impl FnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let asking = thread::Builder::new().spawn(ask)?;
    while !asking.is_finished() {
        if stop.is_interrupted() {
            note("warning: stopped before the cluster answered");
            return Ok(None);
        }
        thread::sleep(IDLE_PAUSE);
    }
    Ok(Some(asking.join().expect("asking does not panic")))
}

/// Surveys the topic again and again, until the queue is dropped.
fn keep_surveying(mut surveyor: Surveyor) -> Result<MpscQueue<Result<Survey>>> {
    let surveys = MpscQueue::new(1);
    let producer = surveys.producer();
    thread::Builder::new().spawn(move || {
        loop {
            thread::sleep(SURVEY_INTERVAL);
            if producer.put(|| surveyor.survey()).is_err() {
                return;
            }
        }
    })?;
    Ok(surveys)
}

/// A misspelt `--rack` would otherwise look like a cluster that sends everything across racks.
fn warn_if_no_replica_is_near(site: &Site<'_>, assignment: &Assignment) {
    let replicas = assignment.values().flat_map(|replicas| &replicas.all);
    let racks: BTreeSet<_> = replicas.filter_map(|&id| site.racks.rack_of(id)).collect();
    if !racks.is_empty() && !racks.contains(site.rack) {
        let rack = site.rack;
        note(format!(
            "warning: no replica of the topic is in rack {rack:?}, only in {racks:?}"
        ));
    }
}

struct Comparison {
    from_leaders: Reader,
    from_own_rack: Reader,
    replication: Replication,
    problems: BTreeSet<String>,
}

impl Comparison {
    fn readers(&self) -> [&Reader; 2] {
        [&self.from_leaders, &self.from_own_rack]
    }

    /// The readers that have had no message.
    fn idle(&self) -> Vec<&'static str> {
        let idle = self.readers().into_iter().filter(|r| !r.has_read());
        idle.map(Reader::id).collect()
    }

    fn follow(&mut self, Survey { assignment, ends }: Survey) -> Result<()> {
        let ends = self.tolerate(ends).unwrap_or_default();
        self.replication.count_from(ends);
        self.from_leaders.follow(&assignment)?;
        self.from_own_rack.follow(&assignment)?;
        Ok(self.replication.assign(assignment)?)
    }

    /// Returns whether either consumer had a message.
    fn poll(&mut self) -> bool {
        let polled = self.readers().map(|r| r.poll(Duration::ZERO));
        let [from_leader, from_own_rack] = polled.map(|result| self.tolerate(result).flatten());
        // Both consumers see every message, and it was replicated only once.
        if let Some(record) = from_leader {
            self.replication.replicate(record);
        }
        from_leader.or(from_own_rack).is_some()
    }

    /// librdkafka recovers from most errors, so each is reported once and the run goes on.
    fn tolerate<T>(&mut self, result: Result<T>) -> Option<T> {
        let report = |error: &_| {
            if self.problems.insert(ToString::to_string(error)) {
                note(format!("warning: {error}"));
            }
        };
        result.inspect_err(report).ok()
    }
}
