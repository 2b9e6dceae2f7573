//! Many services at once, an agent that fails some of them, and a crash during an outage.

use std::io::Write;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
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
    for (status, count) in [(503, " undelivered=1"), (403, " rejected=1")] {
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
        assert_nothing_left(&name);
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
    assert!(rig.sidecar.stop().drops.get(DropReason::Undelivered) > 0);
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
        log.lock()
            .unwrap()
            .extend(payload.stats.iter().map(|bucket| bucket.start));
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
    let mut refused = refused.lock().unwrap().clone();
    refused.sort_unstable();
    refused.dedup();
    assert_eq!(stats.maybe_twice, refused.len() as u64);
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
    let printed = Process::sidecar(&name, &up, &[]).stop(Signal::TERM);
    assert_eq!(
        (up.highest().len(), up.sketch_counts()),
        (52, [50; 3]),
        "{printed}"
    );
    assert!(printed.contains("crashed=0"), "{printed}");
    assert_nothing_left(&name);
}
