//! Many services at once, an agent that fails some of them, and a crash during an outage.

use std::io::Write;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use dsm_backlog::{Checkpoint, DropReason, Name, Recorder};
use rustix::process::Signal;

use crate::receiver::{Receiver, read_request};
use crate::support::*;

fn recorder_for(name: &Name, service: &str) -> Recorder {
    patient_recorder(name).for_service(service, "", "").unwrap()
}

#[test]
fn a_stop_sends_for_many_services_at_once() {
    let agent = TcpListener::bind("127.0.0.1:0").unwrap();
    let rig = Rig::new(&accepting(), |config| {
        config.agent_url = format!("http://{}", agent.local_addr().unwrap());
        (config.bucket, config.stop_timeout) = (Duration::from_secs(86_400), Duration::ZERO);
        config.request_timeout = Duration::from_secs(20);
    });
    for service in 0..64 {
        let mut recorder = recorder_for(&rig.name, &service.to_string());
        recorder.record_offset(&produce("t"), 1).unwrap();
    }
    // It answers only when it holds 16 requests.
    thread::spawn(move || {
        for _ in 0..4 {
            let held = Vec::from_iter(agent.incoming().flatten().take(16));
            for mut stream in held {
                read_request(&stream).unwrap();
                let _ = stream.write_all(b"HTTP/1.1 200 -\r\nContent-Length: 0\r\n\r\n");
            }
        }
    });
    let stats = rig.sidecar.stop();
    assert_eq!((stats.payloads, stats.drops.total()), (64, 0));
}

#[test]
fn a_stop_that_leaves_anything_unsent_fails() {
    for (status, count, saved) in [(503, " saved=1", 1), (403, " rejected=1", 0)] {
        let (receiver, name) = (
            Receiver::start(move |_| Some(status)).unwrap(),
            unique_name(),
        );
        let sidecar = Process::sidecar(&name, &receiver, &[]);
        patient_recorder(&name)
            .record_offset(&produce("t"), 1)
            .unwrap();
        let (code, printed) = sidecar.end(Signal::TERM);
        assert!(
            code == Some(1) && printed.contains(count),
            "{code:?} {printed}"
        );
        assert_next_sends(&name, saved);
    }
}

#[test]
fn a_service_that_the_agent_fails_holds_up_no_other() {
    let receiver = Receiver::start(|it| Some(if it.service == "bad" { 500 } else { 200 })).unwrap();
    let rig = Rig::new(&receiver, |config| {
        short_buckets(config);
        config.stop_timeout = Duration::ZERO;
    });
    let [mut bad, mut good] = ["bad", "good"].map(|service| recorder_for(&rig.name, service));
    wait_until(|| {
        bad.record_offset(&produce("t"), 1).unwrap();
        rig.sidecar.stats().deferred_drains > 10
    });
    for offset in 1..=40 {
        good.record_offset(&produce("t"), offset).unwrap();
        wait_until(|| receiver.highest_of("t") == Some(offset));
    }
    // In one queue, those successes would make the failing payloads look bad, and cost them.
    assert_eq!(rig.sidecar.stats().drops.get(DropReason::Undelivered), 0);
    assert!(rig.sidecar.stop().saved > 0);
    Rig::new(&accepting(), |config| config.name = rig.name)
        .sidecar
        .stop();
    let problems = rig.problems.lock().unwrap().join("\n");
    assert!(!problems.contains("again"), "{problems}");
}

#[test]
fn checkpoints_outlast_a_run_of_502s_and_those_resent_are_counted() {
    let up = Arc::new(AtomicBool::new(false));
    let (is_up, refused) = (Arc::clone(&up), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&refused);
    let receiver = Receiver::start(move |payload| {
        if is_up.load(SeqCst) {
            return Some(200);
        }
        log.lock().unwrap().push(payload.clone());
        Some(502)
    })
    .unwrap();
    let mut rig = Rig::new(&receiver, short_buckets);
    let mut recorded = 0;
    wait_until(|| {
        recorded += 1;
        // A bucket each, so that the agent can tell them apart.
        (rig.recorder
            .record_checkpoint_at(&Checkpoint::default(), at(recorded)))
        .unwrap();
        refused.lock().unwrap().len() >= 30
    });
    up.store(true, SeqCst);
    let stats = rig.sidecar.stop();
    assert_eq!(
        (receiver.sketch_counts(), stats.drops.total()),
        ([recorded; 3], 0)
    );
    let refused = refused.lock().unwrap();
    let points = refused
        .iter()
        .flat_map(|it| &it.stats)
        .flat_map(|it| &it.stats);
    assert_eq!(stats.maybe_twice, points.count() as u64);
}

/// An agent that takes sketches and gives `answer`, and the number of times that it has.
fn unsure_agent(
    answer: impl Fn(usize) -> Option<u16> + Send + 'static,
) -> (Receiver, Arc<AtomicUsize>) {
    let arrivals = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&arrivals);
    let receiver = Receiver::start(move |payload| match payload.stats[0].stats[..] {
        [] => Some(200),
        _ => answer(count.fetch_add(1, SeqCst) + 1),
    });
    (receiver.unwrap(), arrivals)
}

#[test]
fn sketches_that_may_have_arrived_are_sent_again_once_and_counted() {
    for answer in [None, Some(502), Some(504)] {
        let (receiver, arrivals) = unsure_agent(move |_| answer);
        let stats = send_one_of_each(&receiver);
        assert_eq!(
            (arrivals.load(SeqCst), receiver.highest_of("t")),
            (2, Some(4))
        );
        assert_eq!(
            (stats.backlogs, stats.checkpoints, stats.drops.total()),
            (1, 0, 0)
        );
        assert_eq!((stats.unconfirmed, stats.maybe_twice), (1, 1));
    }
}

#[test]
fn a_crash_during_the_second_request_earns_the_sketches_no_third() {
    let (release, held) = mpsc::channel::<()>();
    let (receiver, arrivals) = unsure_agent(move |nth| {
        if nth == 1 {
            None
        } else {
            held.recv().ok().and(None)
        }
    });
    // Bound after the receiver, so that a failure frees its thread before joining it.
    let (release, name) = (release, unique_name());
    let sidecar = Process::sidecar(&name, &receiver, &[]);
    patient_recorder(&name)
        .record_checkpoint_at(&Checkpoint::default(), at(10))
        .unwrap();
    wait_until(|| arrivals.load(SeqCst) == 2);
    sidecar.kill();
    drop(release);
    let (code, printed) = Process::sidecar(&name, &receiver, &[]).end(Signal::TERM);
    assert_eq!((code, arrivals.load(SeqCst)), (Some(1), 2));
    assert!(
        printed.ends_with("maybe_twice=1\nno answer: unconfirmed=1\n"),
        "{printed}"
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lists shared memory")]
fn what_waits_out_an_outage_survives_two_crashes() {
    let (down, name) = (Receiver::start(|_| Some(503)).unwrap(), unique_name());
    let saved = name.socket().with_extension("saved");
    for round in 0..2 {
        let sidecar = Process::sidecar(&name, &down, &[]);
        let mut recorders = ["", "cart"].map(|service| recorder_for(&name, service));
        for n in 0..25 {
            let (recorder, time) = (&mut recorders[n as usize % 2], at(10 * n));
            (recorder.record_offset_at(&produce(&format!("{round}-{n}")), 1, time)).unwrap();
            recorder
                .record_checkpoint_at(&Checkpoint::default(), time)
                .unwrap();
            thread::sleep(Duration::from_millis(20));
        }
        // A service's first record goes by the socket, behind all the others.
        let last = format!("last-{round}");
        recorder_for(&name, &last)
            .record_offset(&produce(&last), 1)
            .unwrap();
        wait_until(|| String::from_utf8_lossy(&std::fs::read(&saved).unwrap()).contains(&last));
        sidecar.kill();
    }
    let up = accepting();
    let (_, printed) = Process::sidecar(&name, &up, &[]).end(Signal::TERM);
    assert_eq!(
        (up.highest().len(), up.sketch_counts()),
        (52, [50; 3]),
        "{printed}"
    );
    assert!(printed.contains("crashed=0"), "{printed}");
    assert_nothing_left(&name);
}
