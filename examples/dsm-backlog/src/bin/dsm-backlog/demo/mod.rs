//! `dsm-backlog demo`: the whole path, from Kafka clients to decoded payloads, with no set-up.

mod lag;
mod receiver;
pub mod worker;

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Duration;
use std::{env, process};

use clap::{ArgMatches, Command};
use dsm_backlog::{Config, Name, Sidecar};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer;
use rdkafka::mocking::MockCluster;

use self::lag::{PartitionId, Position};
use self::receiver::Receiver;
use crate::signals::stop_signals;
use crate::{Result, option, print, sidecar, warn};

const SERVICE: &str = "dsm-backlog-demo";
const ENV: &str = "demo";
const TOPIC: &str = "orders";
const GROUP: &str = "billing";
const PARTITIONS: i32 = 3;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Rounds of workers. Those of a round run at once, each as (job, cluster, records by partition).
/// Both clusters have a topic of the same name.
const ROUNDS: [&[(&str, usize, &str)]; 3] = [
    &[
        ("produce", 0, "60,40,1"),
        ("produce", 0, "40,40,0"),
        ("produce", 1, "30,20,10"),
    ],
    &[("consume", 0, "50,30,1"), ("consume", 1, "5,20,9")],
    &[("consume", 0, "50,25,0"), ("produce", 1, "0,7,0")],
];

pub fn command() -> Command {
    Command::new("demo")
        .about("Runs workers against two mock Kafka clusters and prints each partition's lag")
        .arg(option(
            "agent-url",
            "URL",
            "Send to this agent instead of a receiver on loopback",
        ))
}

pub fn run(args: &ArgMatches) -> Result {
    let (agent_url, receiver) = match args.get_one::<String>("agent-url") {
        Some(url) => (url.clone(), None),
        None => {
            let receiver = Receiver::start(|_| Some(202))?;
            (receiver.url(), Some(receiver))
        }
    };
    let name: Name = format!("demo-{}", process::id()).parse()?;
    let mut config = Config::new(name.clone(), &agent_url);
    (config.service, config.env) = (SERVICE.to_owned(), ENV.to_owned());
    // The demo's name is never used again, so nobody would remove what a sudden exit left.
    let mut signals = stop_signals()?;
    let _spool = Leftovers(name.clone());
    let sidecar = Sidecar::start(config, |problem| warn(problem))?;

    let clusters = [MockCluster::new(1)?, MockCluster::new(1)?];
    for cluster in &clusters {
        cluster.create_topic(TOPIC, PARTITIONS, 1)?;
    }
    let brokers = clusters.each_ref().map(MockCluster::bootstrap_servers);
    for round in ROUNDS {
        run_round(&name, &brokers, round)?;
        if signals.pending().next().is_some() {
            return Err("interrupted".into());
        }
    }
    let mut stats = sidecar.stop();
    // No sidecar of this name will follow.
    let unsent = std::mem::take(&mut stats.saved) + stats.unconfirmed;

    let mut in_kafka = BTreeMap::new();
    for brokers in &brokers {
        in_kafka.append(&mut ask_brokers(brokers)?);
    }
    let workers: usize = ROUNDS.iter().map(|round| round.len()).sum();
    let mut out = String::new();
    writeln!(
        out,
        "{workers} worker processes used topic {TOPIC} on two mock clusters, as group {GROUP}."
    )?;
    if let Some(receiver) = receiver {
        let payloads = receiver.payloads();
        let buckets = payloads.iter().flat_map(|payload| &payload.stats);
        let decoded = lag::positions(
            buckets.flat_map(|bucket| bucket.backlogs.iter().flatten()),
            GROUP,
        );
        writeln!(out, "Lag, from the payloads that the receiver decoded:\n")?;
        print_lag(&mut out, &decoded)?;
        if decoded != in_kafka {
            print(out)?;
            return Err(format!("the brokers disagree: {in_kafka:?}").into());
        }
        writeln!(out, "\nThe brokers' own watermarks and commits agree.")?;
    } else {
        writeln!(
            out,
            "Payloads went to {agent_url}. Lag, from the brokers:\n"
        )?;
        print_lag(&mut out, &in_kafka)?;
        writeln!(out)?;
    }
    print(out + &sidecar::summary(&stats))?;
    match stats.drops.total() + unsent {
        0 => Ok(()),
        count => Err(format!("{count} records were dropped or not confirmed").into()),
    }
}

/// Removes the spool that a stop in an outage leaves.
struct Leftovers(Name);

impl Drop for Leftovers {
    fn drop(&mut self) {
        for extension in ["saved", "taken"] {
            let _ = std::fs::remove_file(self.0.socket().with_extension(extension));
        }
    }
}

fn run_round(name: &Name, brokers: &[String], round: &[(&str, usize, &str)]) -> Result {
    let spawn = |&(job, cluster, counts): &(&str, usize, &str)| {
        process::Command::new(env::current_exe()?)
            .args([worker::COMMAND, "--name", &name.to_string()])
            .args([
                "--brokers",
                &brokers[cluster],
                "--job",
                job,
                "--counts",
                counts,
            ])
            .spawn()
    };
    let workers: Vec<_> = round.iter().map(spawn).collect();
    // Every worker is waited for before any failure is reported.
    let statuses: Vec<_> = workers.into_iter().map(|worker| worker?.wait()).collect();
    for status in statuses {
        let status = status?;
        if !status.success() {
            return Err(format!("a worker failed: {status}").into());
        }
    }
    Ok(())
}

/// What the payloads should say, from a source that shares nothing with them.
fn ask_brokers(brokers: &str) -> Result<BTreeMap<PartitionId, Position>> {
    let consumer = worker::consumer(brokers)?;
    let cluster_id = worker::cluster_id(consumer.client())?;
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(TOPIC, 0, PARTITIONS - 1);
    let mut positions = BTreeMap::new();
    for commit in consumer.committed_offsets(partitions, TIMEOUT)?.elements() {
        let (_, high_watermark) = consumer.fetch_watermarks(TOPIC, commit.partition(), TIMEOUT)?;
        let position = Position {
            produced: Some(high_watermark - 1),
            committed: commit.offset().to_raw().filter(|&offset| offset >= 0),
        };
        positions.insert(
            (cluster_id.clone(), TOPIC.to_owned(), commit.partition()),
            position,
        );
    }
    Ok(positions)
}

fn print_lag(out: &mut impl Write, positions: &BTreeMap<PartitionId, Position>) -> fmt::Result {
    writeln!(
        out,
        "{:<26}topic   partition  produced  committed  lag",
        "cluster"
    )?;
    for ((cluster, topic, index), position) in positions {
        let [produced, committed, lag] = [position.produced, position.committed, position.lag()]
            .map(|number| number.map_or("-".to_owned(), |number| number.to_string()));
        writeln!(
            out,
            "{cluster:<26}{topic:<8}{index:>9}{produced:>10}{committed:>11}{lag:>5}"
        )?;
    }
    Ok(())
}
