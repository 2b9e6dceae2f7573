//! The command line.

use dsm_backlog::{
    Checkpoint, Config, DropReason, Dropped, Partition, Sidecar, StartError, pathway_hash,
};
use rustix::process::Signal;

use crate::support::*;

/// The exit status and what went to standard error. `~` is a space inside an argument.
fn run(line: &str) -> (i32, String) {
    let args = line.split(' ').map(|arg| arg.replace('~', " "));
    let output = command(BINARY).args(args).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[track_caller]
fn assert_fails(line: &str, status: i32, cause: &str) {
    let (code, stderr) = run(line);
    assert!(
        code == status && stderr.contains(cause),
        "{line}: {code} {stderr}"
    );
}

#[test]
fn a_signal_sends_everything_and_cleans_up() {
    // Under `nohup` the child would inherit an ignored SIGHUP. A handler is not inherited.
    signal_hook::flag::register(libc::SIGHUP, std::sync::Arc::default()).unwrap();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let (receiver, name) = (accepting(), unique_name());
        let sidecar = Process::sidecar(&name, &receiver, &["--service", "shop", "--env", "prod"]);
        let record =
            format!("record --name {name} topic:t kafka_cluster_id:a:b partition:0 --offset");
        assert_eq!(
            run(&format!("{record} 0 type:kafka_produce")),
            (0, String::new())
        );
        assert_fails(
            &format!("{record} -1001 type:kafka_produce"),
            1,
            "negative offset -1001",
        );
        assert_fails(
            &format!("{record} 1 type:kafka_produce colour:red"),
            1,
            "unknown tag \"colour\"",
        );
        assert_fails(&format!("{record} 1 type:sqs"), 1, "unknown type \"sqs\"");

        let printed = sidecar.stop(signal);
        let expected = "sent: payloads=1 backlogs=1 checkpoints=0\n\
            dropped: negative_offset=1 unknown_tag=1 repeated_tag=0 unknown_type=1 ";
        assert!(printed.starts_with(expected), "{printed}");
        assert_eq!(
            receiver.highest()["topic:t type:kafka_produce kafka_cluster_id:a:b partition:0"],
            0
        );
        let payload = &receiver.payloads()[0];
        assert_eq!((&*payload.service, &*payload.env), ("shop", "prod"));
        assert_nothing_left(&name);
        assert_fails(&format!("{record} 1 type:kafka_produce"), 1, "not running");
    }
}

#[test]
fn a_second_sidecar_leaves_the_first_alone() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |_| {});
    let second = format!("sidecar --name {} --agent-url {}", rig.name, receiver.url());
    assert_fails(&second, 1, "already running");
    assert!(segment_file(&rig.name).is_some() && rig.name.socket().exists());
    rig.recorder.record_offset(&produce("t"), 1).unwrap();
    assert_eq!(rig.sidecar.stop().backlogs, 1);
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "treats shared memory as a file, as only Linux does"
)]
fn a_deleted_lock_file_lets_no_second_sidecar_in() {
    let receiver = accepting();
    let rig = Rig::new(&receiver, |_| {});
    std::fs::remove_file(rig.name.socket().with_extension("lock")).unwrap();
    let second = Sidecar::start(Config::new(rig.name.clone(), receiver.url()), |_| {});
    assert!(matches!(second, Err(StartError::AlreadyRunning(_))));
    assert_eq!(rig.sidecar.stop().drops.total(), 0);
    assert_nothing_left(&rig.name);
}

#[test]
fn bad_arguments_name_their_cause() {
    let (receiver, name) = (accepting(), unique_name());
    let sidecar = format!("sidecar --name {name} --agent-url {}", receiver.url());
    assert_fails(
        &format!("{sidecar} --backlogs 0"),
        1,
        "backlogs must be from 1 to 65536",
    );
    assert_fails(
        &format!("{sidecar} --string-bytes 99999999"),
        1,
        "string bytes must be",
    );
    assert_fails(
        "record --name ../x --offset 1 type:kafka_produce",
        2,
        "a name is 1 to 64",
    );
    assert_fails(
        &format!("record --name {name} --offset 1 topic"),
        2,
        "needs a colon",
    );
    assert_nothing_left(&name);
}

#[test]
fn record_refuses_what_can_never_be_a_backlog_and_tidies_the_rest() {
    let receiver = accepting();
    let rig = Rig::new(&receiver, |_| {});
    let record = format!("record --name {} --offset 1 type:kafka_commit", rig.name);
    for (tags, cause) in [
        ("topic:t partition:abc", "partition \"abc\" is not a number"),
        ("topic:t partition:-1", "partition \"-1\" is not a number"),
        ("topic:t partition:2147483648", "is not a number"),
        ("topic:t,partition:0", "joins tags"),
        ("topic:t, partition:0", "joins tags"),
        ("topic:t~partition:0", "joins tags"),
        (
            "topic:t partition:0 consumer_group:g,kafka_cluster_id:c",
            "joins tags",
        ),
        ("topic:a,b partition:0", "not one topic"),
        ("topic:t", "no partition"),
        ("partition:0", "no topic"),
        ("topic: partition:0", "no topic"),
        ("topics:t partition:0", "unknown tag \"topics\""),
    ] {
        assert_fails(&format!("{record} {tags}"), 1, cause);
    }
    for tags in [
        "topic:~orders partition:7 consumer_group:a,~b",
        "topic: orders partition: 07 consumer_group: a,~b",
        "~topic~:orders~ partition:+7 consumer_group:a,~b",
    ] {
        assert_eq!(run(&format!("{record} {tags}")), (0, String::new()));
    }
    rig.sidecar.stop();
    let sent = Vec::from_iter(receiver.highest().into_keys());
    assert_eq!(
        sent,
        ["topic:orders type:kafka_commit consumer_group:a, b partition:7"]
    );
}

#[test]
fn what_kafka_cannot_have_is_refused_and_counted_and_an_empty_cluster_is_left_out() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |_| {});
    let record = format!("record --name {} --offset 1 partition:0", rig.name);
    let (longest, too_long) = ("x".repeat(249), "x".repeat(250));
    for (tags, cause) in [
        ("type:kafka_commit", "needs a consumer_group"),
        (
            "type:kafka_commit consumer_group:",
            "needs a consumer_group",
        ),
        (
            "type:kafka_produce consumer_group:g",
            "has no consumer_group",
        ),
    ] {
        assert_fails(&format!("{record} topic:t {tags}"), 1, cause);
    }
    for topic in [".", "..", "a:b", "a/b", "é", &too_long] {
        assert_fails(
            &format!("{record} type:kafka_produce topic:{topic}"),
            1,
            "not one that Kafka allows",
        );
    }
    let line =
        format!("{record} type:kafka_produce topic:a._-Z9 kafka_cluster_id: consumer_group:");
    assert_eq!(run(&line), (0, String::new()));

    let on = |topic, index| Partition {
        cluster_id: "",
        topic,
        index,
    };
    let recorder = &mut rig.recorder;
    assert!(matches!(
        recorder.record_commit(on("t", 0), "", 1),
        Err(Dropped::MissingGroup)
    ));
    assert!(matches!(
        recorder.record_produce(on("", 0), 1),
        Err(Dropped::BadTopic(_))
    ));
    assert!(matches!(
        recorder.record_produce(on("t", -1), 1),
        Err(Dropped::BadPartition(_))
    ));
    recorder.record_produce(on(&longest, 0), 1).unwrap();
    let mut checkpoint = |kind| {
        let edge_tags = &[("type", kind), ("topic", "a/b"), ("kafka_cluster_id", "")];
        let hash = pathway_hash("s", "e", edge_tags, 0).unwrap();
        assert_eq!(hash, pathway_hash("s", "e", &edge_tags[..2], 0).unwrap());
        recorder.record_checkpoint(&Checkpoint {
            edge_tags,
            hash,
            ..Checkpoint::default()
        })
    };
    assert!(matches!(checkpoint("kafka"), Err(Dropped::BadTopic(_))));
    checkpoint("google-pubsub").unwrap();

    assert_eq!(rig.sidecar.stop().drops.get(DropReason::UnknownTag), 13);
    assert_eq!(
        Vec::from_iter(receiver.highest().into_keys()),
        ["a._-Z9", &longest].map(|topic| format!("topic:{topic} type:kafka_produce partition:0"))
    );
    let points = Vec::from_iter(
        receiver
            .buckets()
            .into_iter()
            .flat_map(|bucket| bucket.stats),
    );
    assert_eq!(points[0].edge_tags, ["topic:a/b", "type:google-pubsub"]);
}

#[test]
fn an_empty_url_and_unset_labels_come_from_the_environment() {
    let (receiver, name) = (accepting(), unique_name());
    let sidecar = Process::start(
        command(BINARY)
            .args(["sidecar", "--name", &name.to_string(), "--agent-url", ""])
            .env("DD_TRACE_AGENT_URL", receiver.url())
            .env("DD_TAGS", "env:prod,service:shop,version:1")
            .env("DD_VERSION", "2"),
    );
    patient_recorder(&name)
        .record_offset(&produce("t"), 1)
        .unwrap();
    sidecar.stop(Signal::TERM);
    let payload = &receiver.payloads()[0];
    assert_eq!(
        [&payload.service, &payload.env, &payload.version],
        ["shop", "prod", "2"]
    );
}

#[test]
fn no_message_has_the_agents_password() {
    let (receiver, name) = (accepting(), unique_name());
    let url = receiver.url().replace("http://", "https://me:hunter2@");
    let sidecar = format!("sidecar --name {name} --agent-url {url}");
    for (line, status) in [
        (sidecar.clone(), 1),
        (sidecar.replace("https://", ""), 1),
        (format!("{sidecar} {url}"), 2),
        (format!("{sidecar} --backlogs={url}"), 2),
        (format!("sidecar --name {url}"), 2),
        (url.clone(), 2),
    ] {
        let (code, stderr) = run(&line);
        let hidden = stderr.contains("***@127.0.0.1") && !stderr.contains("hunter2");
        assert!(code == status && hidden, "{line}: {code} {stderr}");
    }
    let config = Config::new(name, url);
    let error = Sidecar::start(config.clone(), |_| {}).unwrap_err();
    let accepted = Rig::new(&receiver, |config| {
        config.agent_url = config.agent_url.replace("//", "//me:hunter2@");
    });
    let shown = format!("{config:?} {error:?} {error} {:?}", accepted.sidecar);
    assert!(!shown.contains("hunter2"), "{shown}");
}
