//! The command line.

use dsm_backlog::{Config, Sidecar, StartError};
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
        let record = format!("record --name {name} topic:a:b partition:0 --offset");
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
            receiver.highest()["topic:a:b type:kafka_produce partition:0"],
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
