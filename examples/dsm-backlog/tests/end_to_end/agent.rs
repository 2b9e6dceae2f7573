//! An agent that is slow, down or unwilling.

use std::io::Write;
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use dsm_backlog::{Checkpoint, Config, DropReason, Sidecar, StartError, Stats};

use crate::receiver::{Receiver, read_request};
use crate::support::*;

/// Keeps raising 20 backlogs until the outage has filled the outbox, the tables and each backlog's
/// history. Then ends it, and expects every highest offset.
fn outlast(receiver: &Receiver, end_outage: impl FnOnce()) {
    let mut rig = Rig::new(receiver, short_buckets);
    let topics: Vec<_> = (0..20).map(|n| n.to_string()).collect();
    let mut offset = 0;
    wait_until(|| {
        offset += 1;
        for topic in &topics {
            rig.recorder.record_offset(&produce(topic), offset).unwrap();
        }
        let stats = rig.sidecar.stats();
        stats.deferred_drains > 0 && stats.drops.get(DropReason::Superseded) > 200
    });
    assert!(receiver.payloads().is_empty());
    end_outage();
    wait_until(|| {
        topics
            .iter()
            .all(|topic| receiver.highest_of(topic) == Some(offset))
    });
    let drops = rig.sidecar.stop().drops;
    assert_eq!(drops.total(), drops.get(DropReason::Superseded));
}

#[test]
fn the_highest_offsets_outlast_a_stalled_agent() {
    let (stall, stalled) = mpsc::channel::<()>();
    let receiver = Receiver::start(move |_| stalled.recv().err().map(|_| 200)).unwrap();
    outlast(&receiver, || drop(stall));
}

#[test]
fn the_highest_offsets_outlast_a_failing_agent() {
    let up = Arc::new(AtomicBool::new(false));
    let is_up = Arc::clone(&up);
    let receiver =
        Receiver::start(move |_| Some(if is_up.load(SeqCst) { 200 } else { 503 })).unwrap();
    outlast(&receiver, || up.store(true, SeqCst));
}

/// Sends to an agent that gives `first` once, and then accepts.
fn send_after(first: Option<u16>) -> (Receiver, Stats) {
    let answer = Mutex::new(first);
    let receiver = Receiver::start(move |_| answer.lock().unwrap().replace(200)).unwrap();
    let stats = send_one_of_each(&receiver);
    (receiver, stats)
}

#[test]
fn a_payload_that_was_turned_away_is_resent_whole() {
    for status in [429, 503] {
        let (receiver, stats) = send_after(Some(status));
        assert_eq!(
            (receiver.highest_of("t"), receiver.sketch_counts()),
            (Some(4), [1; 3])
        );
        assert_eq!((stats.maybe_twice, stats.drops.total()), (0, 0));
    }
}

#[test]
fn a_payload_that_may_have_arrived_is_resent_whole_and_counted() {
    for first in [None, Some(502), Some(504)] {
        let (receiver, stats) = send_after(first);
        assert_eq!(
            (receiver.highest_of("t"), receiver.sketch_counts()),
            (Some(4), [1; 3])
        );
        assert_eq!((stats.maybe_twice, stats.drops.total()), (1, 0));
    }
}

#[test]
fn an_agent_that_is_too_old_is_not_asked_twice() {
    let (receiver, stats) = send_after(Some(404));
    assert!(receiver.payloads().is_empty());
    assert_eq!(stats.drops.get(DropReason::Rejected), 2);
}

#[test]
fn a_stop_during_an_outage_saves_what_it_could_not_send() {
    use rustix::net::{self, AddressFamily, SocketAddrV4, SocketType};

    // Bound, so that the port is ours, but not listening.
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&socket, &SocketAddrV4::new([127, 0, 0, 1].into(), 0)).unwrap();
    let address = SocketAddrV4::try_from(net::getsockname(&socket).unwrap()).unwrap();
    let mut rig = Rig::new(&accepting(), |config| {
        short_buckets(config);
        (config.agent_url, config.stop_timeout) = (format!("http://{address}"), Duration::ZERO);
    });
    rig.recorder
        .record_checkpoint(&Checkpoint::default())
        .unwrap();
    let recorded = 1 + rig.fill_outbox();
    rig.wait_for_problem("cannot reach the agent");
    let stats = rig.sidecar.stop();
    assert_eq!((stats.saved, stats.drops.total()), (recorded, 0));
    assert_next_sends(&rig.name, recorded);
}

#[test]
fn a_request_that_hung_until_the_stop_is_not_the_last_try() {
    let name = unique_name();
    let (socket, asked) = (name.socket(), Arc::new(AtomicBool::new(false)));
    let was_asked = Arc::clone(&asked);
    let receiver = Receiver::start(move |_| {
        if was_asked.swap(true, SeqCst) {
            return Some(200);
        }
        wait_until(|| !socket.exists());
        None
    })
    .unwrap();
    let mut rig = Rig::new(&receiver, |config| {
        short_buckets(config);
        (config.name, config.stop_timeout) = (name, Duration::ZERO);
    });
    rig.recorder.record_offset(&produce("t"), 4).unwrap();
    wait_until(|| asked.load(SeqCst));
    assert_eq!(rig.sidecar.stop().drops.total(), 0);
    assert_eq!(receiver.highest_of("t"), Some(4));
}

#[test]
fn a_url_that_cannot_work_is_refused_at_the_start() {
    for url in [
        "",
        "agent:1",
        "https://agent",
        "unix://",
        "unix://relative",
        &format!("unix:///{}", "long".repeat(30)),
        "http://",
        "http://a:99999",
        "http://a?b",
    ] {
        let started = Sidecar::start(Config::new(unique_name(), url), |_| {});
        assert!(matches!(started, Err(StartError::AgentUrl(_))), "{url}");
    }
}

#[test]
fn a_changed_error_its_words_the_drops_and_the_recovery_are_told_while_running() {
    let path = std::env::temp_dir().join(unique_name().to_string());
    let agent = UnixListener::bind(&path).unwrap();
    let answer = |status: u16, body: &str| {
        let (mut stream, _) = agent.accept().unwrap();
        read_request(&stream).unwrap();
        let head = format!(
            "HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all((head + body).as_bytes()).unwrap();
    };
    let mut rig = Rig::new(&accepting(), |config| {
        short_buckets(config);
        config.agent_url = format!("unix://{}", path.display());
    });
    rig.recorder.record_offset(&produce("t"), 1).unwrap();
    (0..4).for_each(|_| answer(503, ""));
    answer(403, &format!("bad\n\x1b[2Jkey{}", "!".repeat(1000)));
    rig.wait_for_problem("dropped");
    rig.recorder.record_offset(&produce("t"), 2).unwrap();
    answer(200, "");
    rig.wait_for_problem("again");
    let words = format!(r#"the agent said "bad\n\u{{1b}}[2Jkey{}""#, "!".repeat(245));
    assert_eq!(
        rig.problems.lock().unwrap()[2..],
        [
            "the agent answered 503",
            "the agent answered 403",
            &words,
            "dropped: rejected=1",
            "the agent is accepting payloads again (failed requests: 5)"
        ]
    );
    std::fs::remove_file(path).unwrap();
}

#[test]
fn a_workers_drops_are_told_even_if_it_records_nothing_else() {
    let mut rig = Rig::new(&accepting(), short_buckets);
    rig.recorder.record_offset(&produce("t"), -1).unwrap_err();
    rig.wait_for_problem("dropped: negative_offset=1");
}

#[test]
fn a_url_may_already_end_in_the_route() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |config| {
        config.agent_url += "/v0.1/pipeline_stats"
    });
    rig.recorder.record_offset(&produce("t"), 4).unwrap();
    rig.sidecar.stop();
    assert_eq!(receiver.highest_of("t"), Some(4));
}
