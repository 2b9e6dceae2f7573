//! The command, run as a user runs it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::RDKafkaRespErr;
use serde_json::Value;

use crate::support::{PATIENCE, TOPIC, cluster, eventually, start, take_down};

fn demo(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rack-traffic"));
    command.arg("demo").args(arguments.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn report(arguments: &str) -> String {
    let output = start(&mut demo(arguments)).wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(arguments: &str, cause: &str) -> String {
    let output = start(&mut demo(arguments)).wait_with_output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(message.contains(cause), "{arguments}: {message}");
    message.into_owned()
}

/// A run with `--listen`, killed on drop so that a failing test leaves nothing behind.
struct Serving {
    child: Child,
    address: String,
}

impl Serving {
    fn start(arguments: &str) -> Self {
        let arguments = format!("--listen 127.0.0.1:0 {arguments}");
        let mut child = start(&mut demo(&arguments));
        let mut line = String::new();
        let mut messages = BufReader::new(child.stderr.as_mut().unwrap());
        messages.read_line(&mut line).unwrap();
        let address = line.split('/').nth(2).expect(&line).to_owned();
        Self { child, address }
    }

    fn request(&self, line: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("{line} HTTP/1.1\r\nHost: localhost\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    /// Sends Ctrl-C, and returns the report.
    fn interrupt(&mut self) -> String {
        let interrupt = format!("kill -INT {}", self.child.id());
        let sent = start(Command::new("sh").args(["-c", &interrupt])).wait();
        assert!(sent.unwrap().success());
        let report = io::read_to_string(self.child.stdout.take().unwrap()).unwrap();
        assert!(self.child.wait().unwrap().success());
        report
    }

    fn scrape_until(&self, is_ready: impl Fn(&str) -> bool) -> String {
        eventually("the metrics", || {
            thread::sleep(Duration::from_millis(50));
            Some(self.request("GET /metrics")).filter(|response| is_ready(response))
        })
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A consumer's total, for a `part` such as "_in_rack".
fn consumed(metrics: &str, client: &str, part: &str) -> Option<u64> {
    let family = format!("kafka_consumer_fetch_manager_bytes_consumed{part}_total");
    let prefix = format!("{family}{{client_id=\"{client}\",rack=");
    let line = metrics.lines().find(|line| line.starts_with(&prefix))?;
    line.rsplit(' ').next()?.parse().ok()
}

/// The flags that read [`TOPIC`] from rack "a".
fn own_cluster(config: &ClientConfig) -> String {
    let servers = config.get("bootstrap.servers").unwrap();
    format!("--bootstrap-servers {servers} --topic {TOPIC} --rack a -X fetch.wait.max.ms=20")
}

/// Writes a message of each size, to partition 0, 1 and so on.
fn produce(producer: &BaseProducer, sizes: &[usize]) {
    for (partition, &bytes) in (0..).zip(sizes) {
        let record = BaseRecord::<(), _>::to(TOPIC).partition(partition);
        producer.send(record.payload(&vec![0; bytes])).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

#[test]
fn the_table_shows_the_saving() {
    let table = report("");
    assert!(!table.contains("incomplete"), "{table}");
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "producer shop rack-a orders 600,000 200,000 400,000 0 33.3%",
        "producer till - payments 600,000 0 0 600,000 -",
        "consumer leader-reader rack-a orders 600,000 200,000 400,000 0 33.3%",
        "consumer follower-reader rack-a payments 600,000 600,000 0 0 100.0%",
        "On the wire",
        "derived from the replica assignment",
        "1 rack-a replication out 800,000 0 800,000 0 0.0%",
        "warning: producer till has no rack",
        "warning: consumer leader-reader in rack-a fetches 67% of its bytes across racks",
    ] {
        assert!(words.contains(expected), "no {expected:?} in:\n{table}");
    }
}

#[test]
fn json_is_all_that_goes_to_standard_output() {
    let document: Value = serde_json::from_str(&report("--format json")).unwrap();
    let mbeans = document["mbeans"].as_array().unwrap();
    assert_eq!(mbeans[0]["attributes"]["byte-in-rack-total"], 200_000);
    assert_eq!(mbeans.last().unwrap()["labels"]["source"], "derived");
    let wire = "kafka.consumer:type=consumer-metrics,client-id=follower-reader";
    let wire = mbeans.iter().find(|mbean| mbean["name"] == wire).unwrap();
    assert!(wire["attributes"]["incoming-byte-in-rack-total"].as_u64() > Some(500_000));
}

#[test]
fn it_serves_metrics_until_interrupted_and_then_reports() {
    let mut serving = Serving::start("--format prometheus");
    let _idle = TcpStream::connect(&serving.address).unwrap();
    let in_rack = |metrics: &str| consumed(metrics, "follower-reader", "_in_rack");
    let response = serving.scrape_until(|metrics| in_rack(metrics) > Some(600_000));
    assert!(response.contains("Content-Type: text/plain; version=0.0.4"));
    for (request, status) in [
        ("GET /metrics?x=1", "200"),
        ("GET /", "404"),
        ("POST /metrics", "405"),
        ("not http at all", "400"),
    ] {
        assert_eq!(serving.request(request).split(' ').nth(1), Some(status));
    }
    assert!(serving.request("HEAD /metrics").ends_with("\r\n\r\n"));

    let report = serving.interrupt();
    assert!(report.starts_with("# HELP") && in_rack(&report) > Some(600_000));
}

#[test]
fn it_reads_a_users_cluster_and_writes_nothing() {
    let (_cluster, config) = cluster(&["a", "a", "b"]);
    let producer: BaseProducer = config.create().unwrap();
    produce(&producer, &[1000; 3]);
    let serving = Serving::start(&own_cluster(&config));
    let readers = ["leader-reader", "follower-reader"];
    let totals = |metrics: &str| readers.map(|reader| consumed(metrics, reader, ""));

    // What it reads from before the start is not being replicated now.
    serving.scrape_until(|metrics| totals(metrics) == [Some(3000); 2]);
    let idle =
        serving.scrape_until(|metrics| metrics.contains("kafka_consumer_incoming_byte_total"));
    let brokers: Vec<_> = idle
        .lines()
        .filter(|line| line.starts_with("kafka_server"))
        .collect();
    assert!(
        !brokers.is_empty() && brokers.iter().all(|line| line.ends_with(" 0")),
        "{idle}"
    );

    produce(&producer, &[1, 20, 300]);
    // Broker 2 copies partition 0 from its own rack, and partition 2 from another.
    let copied = |part, bytes| {
        format!(r#"replicationbytesin{part}_total{{broker="2",source="derived",rack="a"}} {bytes}"#)
            + "\n"
    };
    let metrics = serving.scrape_until(|metrics| {
        totals(metrics) == [Some(3321); 2]
            && metrics.contains(&copied("", 301))
            && metrics.contains(&copied("inrack", 1))
    });
    for reader in readers {
        assert_eq!(consumed(&metrics, reader, "_in_rack"), Some(2021));
    }
    for partition in 0..3 {
        let watermarks = (producer.client()).fetch_watermarks(TOPIC, partition, PATIENCE);
        assert_eq!(watermarks.unwrap(), (0, 2));
    }
}

#[test]
fn a_broker_that_was_down_at_the_start_gets_its_rack_when_it_returns() {
    let (cluster, config) = cluster(&["a", "b"]);
    let producer: BaseProducer = config.create().unwrap();
    take_down(&cluster, 2);
    let serving = Serving::start(&own_cluster(&config));
    serving.scrape_until(|metrics| metrics.contains(r#"{broker="2",source="derived"}"#));

    cluster.broker_up(2).unwrap();
    let labels = r#"{broker="2",source="derived",rack="b"}"#;
    serving.scrape_until(|metrics| metrics.contains(labels));
    produce(&producer, &[5, 70]);
    serving.scrape_until(|metrics| {
        metrics.contains(&format!("replicationbytesincrossrack_total{labels} 5\n"))
            && metrics.contains(&format!("replicationbytesoutcrossrack_total{labels} 70\n"))
    });
}

#[test]
fn ctrl_c_does_not_wait_for_brokers_that_are_down() {
    // A question to the cluster times out after 10 s, so this cannot have waited for one.
    let interrupt = |mut serving: Serving| {
        let sent = Instant::now();
        let report = serving.interrupt();
        assert!(sent.elapsed() < Duration::from_secs(6));
        report
    };
    let (cluster, config) = cluster(&["a"]);
    produce(&config.create().unwrap(), &[77]);
    let serving = Serving::start(&own_cluster(&config));
    serving.scrape_until(|metrics| consumed(metrics, "leader-reader", "") == Some(77));
    take_down(&cluster, 1);
    // Long enough for it to have asked where the partitions are.
    thread::sleep(Duration::from_millis(2500));
    assert!(interrupt(serving).contains(" 77 "));

    let never_connected = Serving::start(&own_cluster(&config));
    assert!(interrupt(never_connected).contains("No client"));
}

/// Stores a batch that is marked as compressed with `codec`, which this build cannot produce.
fn produce_marked(broker: &str, codec: u8) {
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let batch: [&[u8]; 7] = [
        &[0, 0, 0, 0, 2], // The leader's epoch, and the format.
        &[0; 4],          // A checksum, which nobody checks by default.
        &[0, codec],
        &[0; 20],      // The last offset's delta, and two times.
        &[0xff; 14],   // No producer id, epoch or sequence.
        &[0, 0, 0, 1], // One record.
        b"never decompressed",
    ];
    let request: [&[u8]; 6] = [
        &[0, 0, 0, 3, 0, 0, 0, 1, 0xff, 0xff], // Produce, version 3, request 1, no client id.
        &[0xff, 0xff, 0, 1, 0, 0, 9, 0],       // No transaction, one acknowledgement, a time-out.
        &[0, 0, 0, 1, 0, TOPIC.len() as u8],   // One topic.
        TOPIC.as_bytes(),
        &[0, 0, 0, 1, 0, 0, 0, 0], // One partition: the first.
        &sized(&[vec![0; 8], sized(&batch.concat())].concat()),
    ];
    let mut stream = TcpStream::connect(broker).unwrap();
    stream.write_all(&sized(&request.concat())).unwrap();
    stream.read_exact(&mut [0; 4]).unwrap();
}

#[test]
fn a_codec_that_is_not_built_in_is_named_with_the_remedy() {
    let features = ClientConfig::new().create_native_config().unwrap();
    let features = features.get("builtin.features").unwrap();
    for (name, codec) in [("gzip", 1), ("zstd", 4)] {
        if features.contains(name) {
            continue;
        }
        let (cluster, config) = cluster(&["a"]);
        produce_marked(&cluster.bootstrap_servers(), codec);
        let mut serving = Serving::start(&own_cluster(&config));
        let lines = BufReader::new(serving.child.stderr.take().unwrap()).lines();
        let warning = lines
            .map(Result::unwrap)
            .find(|line| line.starts_with("warning"));
        let warning = warning.unwrap();
        assert!(warning.contains(name), "{warning}");
        assert!(warning.contains("--features rdkafka/libz,rdkafka/zstd"));
    }
}

#[test]
#[cfg(unix)]
fn closed_output_ends_it_quietly() {
    let (_cluster, config) = cluster(&["a"]);
    let endless = "--listen 127.0.0.1:0";
    let own = format!("{endless} {}", own_cluster(&config));
    let failing = format!("{own} -X oops=1");
    for (arguments, codes) in [
        ("", 0..=0),
        (endless, 0..=0),
        (&own, 0..=0),
        (&failing, 0..=1),
    ] {
        let (_, closed) = io::pipe().unwrap();
        let mut command = demo(arguments);
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        let mut run = Serving {
            child: start(&mut command),
            address: String::new(),
        };
        let status = eventually("it to end", || {
            thread::sleep(Duration::from_millis(10));
            run.child.try_wait().unwrap()
        });
        assert!(
            codes.contains(&status.code().unwrap()),
            "{arguments}: {status}"
        );
    }
}

#[test]
fn a_rack_with_no_replica_is_pointed_out() {
    let (cluster, _) = cluster(&["a", "b"]);
    let servers = cluster.bootstrap_servers();
    for (rack, is_misspelt) in [("A", true), ("b", false)] {
        let own = format!("--bootstrap-servers {servers} --topic {TOPIC} --rack {rack}");
        let output = start(demo(&own).args(["--duration", "0.01"]))
            .wait_with_output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let messages = String::from_utf8_lossy(&output.stderr);
        assert_eq!(messages.contains(r#"only in {"a", "b"}"#), is_misspelt);
    }
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() {
    let (cluster, _) = cluster(&["a"]);
    let unknown = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    cluster.topic_error("missing", unknown).unwrap();
    let own = format!("--bootstrap-servers {}", cluster.bootstrap_servers());
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken_address = taken.local_addr().unwrap();

    assert_fails("--format xml", "table, json, prometheus");
    assert_fails("--duration NaN", "positive number");
    assert_fails("--rack a", "--bootstrap-servers");
    assert_fails(&format!("--listen {taken_address}"), "cannot listen");
    assert_fails(&format!("{own} --topic t"), "--rack");
    assert_fails(&format!("{own} --topic t --rack a -X oops"), "KEY=VALUE");
    assert_fails(&format!("{own} --topic t --rack a -X oops=1"), "oops");
    assert_fails(&format!("{own} --topic missing --rack a"), "Unknown topic");
}

#[test]
fn no_mistake_shows_a_settings_value() {
    let (_cluster, config) = cluster(&["a"]);
    let sasl = "-X security.protocol=sasl_plaintext";
    for (mistake, cause) in [
        (
            "-X ssl.key.pasword=S3cret",
            "no such setting: ssl.key.pasword",
        ),
        // A build with TLS takes the first, and fails on the mechanism.
        (
            &format!("-X ssl.key.password=S3cret {sasl} -X sasl.mechanism=x"),
            "***",
        ),
        (
            "-X security.protocol=S3cret",
            "invalid value: security.protocol",
        ),
        ("-X debug=all,S3cret", "invalid value: debug"),
        (
            "-X fetch.wait.max.ms=0x7654321",
            "invalid value: fetch.wait",
        ),
        (
            "-X debug=all -X log_level=7 -X plugin.library.paths=/S3cret",
            "plugin.library",
        ),
        (
            &format!("{sasl} -X sasl.mechanism=S3cret"),
            "SASL mechanism",
        ),
        (&format!("{sasl} -X sasl.mechanism=PLAIN"), "sasl.username"),
        // Only a consumer refuses this one.
        ("-X partition.assignment.strategy=range,S3cret", "strategy"),
        ("-X sasl.password:S3cret", "KEY=VALUE"),
        ("-X sasl.password:S3cret==", "no such setting"),
        ("-X =S3cret", "KEY=VALUE"),
        ("-X sasl.password S3cret", "error"),
        ("-X sasl.password= S3cret", "unexpected argument"),
        ("-X sasl.password= --S3cret", "unexpected argument"),
        ("sasl.password=S3cret", "unexpected argument"),
        ("--format sasl.password=S3cret", "--format"),
        ("--help=sasl.password=S3cret", "--help"),
    ] {
        let message = assert_fails(&format!("{} {mistake}", own_cluster(&config)), cause);
        // The second is the number as librdkafka gives it back.
        for value in ["S3cret", "124076833"] {
            assert!(!message.contains(value), "{mistake}: {message}");
        }
    }
}

#[test]
fn the_shortest_run_has_both_readers_and_all_their_wire_bytes() {
    let (_cluster, config) = cluster(&["a"]);
    produce(&config.create().unwrap(), &[500_000]);
    let servers = format!(" {} ", config.get("bootstrap.servers").unwrap());
    let mut command = demo("--duration 0.001 --format prometheus");
    command.args([
        "--bootstrap-servers",
        &servers,
        "--topic",
        &format!("{TOPIC} "),
    ]);
    command.args(["--rack", "a ", "-X", " fetch.wait.max.ms = 20 "]);
    let output = start(&mut command).wait_with_output().unwrap();
    assert!(
        !String::from_utf8_lossy(&output.stderr).contains("warning"),
        "{output:?}"
    );
    let metrics = String::from_utf8(output.stdout).unwrap();
    for reader in ["leader-reader", "follower-reader"] {
        assert_eq!(consumed(&metrics, reader, "_in_rack"), Some(500_000));
        let name =
            format!(r#"kafka_consumer_incoming_byte_total{{client_id="{reader}",rack="a"}} "#);
        let wire = metrics.lines().find_map(|line| line.strip_prefix(&name));
        assert!(wire.unwrap().parse::<u64>().unwrap() > 500_000, "{metrics}");
    }
}

#[test]
fn an_idle_reader_and_a_missed_reading_are_pointed_out() {
    let (_cluster, config) = cluster(&["a"]);
    let arguments = format!(
        "{} --duration 0.01 -X statistics.interval.ms=600000",
        own_cluster(&config)
    );
    let output = start(&mut demo(&arguments)).wait_with_output().unwrap();
    let [table, messages] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
    for reader in ["leader-reader", "follower-reader"] {
        assert!(messages.contains(&format!("by {reader}")), "{messages}");
        assert!(
            table.contains(&format!("{reader} are incomplete")),
            "{table}"
        );
    }
}
