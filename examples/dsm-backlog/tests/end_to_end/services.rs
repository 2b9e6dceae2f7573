//! One sidecar for many services.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use dsm_backlog::{Checkpoint, Name, Recorder, Route, SegmentError};
use rustix::process::Signal;

use crate::receiver::Receiver;
use crate::support::*;

fn recorder_for(name: &Name, [service, env, version]: [&str; 3]) -> Recorder {
    let recorder = patient_recorder(name);
    recorder.for_service(service, env, version).unwrap()
}

#[track_caller]
fn wait_for_table(recorder: &mut Recorder, offset: i64) {
    wait_until(|| recorder.record_offset(&produce("t"), offset).unwrap() == Route::Table);
}

/// The highest offset of each `SERVICE/ENV/VERSION`.
fn by_service(receiver: &Receiver) -> Vec<(String, i64)> {
    let mut highest = BTreeMap::new();
    for payload in receiver.payloads() {
        let service = [payload.service, payload.env, payload.version].join("/");
        let backlogs = payload.stats.into_iter().flat_map(|b| b.backlogs).flatten();
        let held = highest.entry(service).or_insert(0);
        *held = backlogs.fold(*held, |held, backlog| backlog.value.max(held));
    }
    highest.into_iter().collect()
}

#[track_caller]
fn assert_sent(receiver: &Receiver, expected: &[(&str, i64)]) {
    let expected = expected.iter().map(|&(service, n)| (service.to_owned(), n));
    assert_eq!(by_service(receiver), Vec::from_iter(expected));
}

#[test]
fn each_service_starts_on_the_socket_and_gets_tables_and_payloads_of_its_own() {
    let receiver = accepting();
    let rig = Rig::new(&receiver, |config| {
        (config.service, config.env) = ("own".into(), "prod".into());
        config.bucket = Duration::from_secs(86_400);
    });
    let services = [
        ["a", "", ""],
        ["a", "", "2"],
        ["a", "qa", ""],
        ["", "a", ""],
        ["own", "", ""],
    ];
    for (offset, service) in (1..).zip(services) {
        let mut recorder = recorder_for(&rig.name, service);
        let first = recorder.record_offset(&produce("t"), 0).unwrap();
        assert_eq!(first, Route::Socket);
        wait_for_table(&mut recorder, 0);
        wait_for_table(&mut recorder, offset);
    }
    wait_for_table(&mut patient_recorder(&rig.name), 6);
    assert_eq!(rig.sidecar.stop().payloads, 5);
    assert_sent(
        &receiver,
        &[
            ("a/prod/", 1),
            ("a/prod/2", 2),
            ("a/qa/", 3),
            ("own/a/", 4),
            ("own/prod/", 6),
        ],
    );
    assert_nothing_left(&rig.name);
}

#[test]
fn a_service_over_the_cap_is_counted_and_still_sent() {
    let receiver = accepting();
    let rig = Rig::new(&receiver, |config| {
        (config.max_services, config.bucket) = (1, Duration::from_secs(86_400));
    });
    wait_for_table(&mut recorder_for(&rig.name, ["a", "", ""]), 1);
    let mut over = recorder_for(&rig.name, ["b", "", ""]);
    over.record_offset(&produce("t"), 1).unwrap();
    rig.wait_for_problem("(1) is reached");
    assert_eq!(over.record_offset(&produce("t"), 2).unwrap(), Route::Socket);
    assert!(matches!(over.segment_error(), Some(SegmentError::Missing)));
    let stats = rig.sidecar.stop();
    assert_eq!((stats.over_service_cap, stats.drops.total()), (2, 0));
    assert_sent(&receiver, &[("a/none/", 1), ("b/none/", 2)]);
}

#[test]
fn an_idle_pair_is_retired_and_makes_room_for_another() {
    let receiver = accepting();
    let rig = Rig::new(&receiver, |config| {
        (config.max_services, config.bucket) = (1, Duration::from_millis(100));
    });
    let mut recorders = ["a", "b"].map(|service| recorder_for(&rig.name, [service, "", ""]));
    for offset in 0..3 {
        wait_for_table(&mut recorders[offset as usize % 2], offset);
    }
    assert_eq!(rig.sidecar.stop().drops.total(), 0);
    assert_sent(&receiver, &[("a/none/", 2), ("b/none/", 1)]);
}

#[test]
fn every_checkpoint_arrives_once_while_pairs_come_and_go() {
    let receiver = accepting();
    let rig = Rig::new(&receiver, |config| config.bucket = Duration::from_millis(4));
    let workers = ["a", "b"].map(|service| {
        let mut recorder = recorder_for(&rig.name, [service, "", ""]);
        thread::spawn(move || {
            let mut recorded = 0;
            for pause in 0..25 {
                wait_until(|| {
                    recorded += 1;
                    recorder.record_checkpoint(&Checkpoint::default()).unwrap() == Route::Table
                });
                thread::sleep(Duration::from_millis(pause));
            }
            recorded
        })
    });
    let recorded: u64 = workers.map(|worker| worker.join().unwrap()).iter().sum();
    assert_eq!(rig.sidecar.stop().drops.total(), 0);
    assert_eq!(receiver.sketch_counts(), [recorded; 3]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lists shared memory")]
fn the_next_sidecar_sends_what_a_crashed_one_held_for_each_service() {
    let (receiver, name) = (accepting(), unique_name());
    let crashing = Process::sidecar(&name, &receiver, &[]);
    let long = "é".repeat(127) + "x";
    let mut recorder = recorder_for(&name, [&long; 3]);
    // Paused, so that no drain takes the offset out of shared memory first.
    wait_until(|| {
        crashing.signal(Signal::CONT);
        wait_for_table(&mut recorder, 1);
        crashing.pause();
        recorder.record_offset(&produce("t"), 7).unwrap() == Route::Table
    });
    crashing.kill();
    assert!(recorder.record_offset(&produce("t"), 8).is_err());
    // Its status depends on whether the first record, from the socket, had been saved.
    Process::sidecar(&name, &receiver, &[]).end(Signal::TERM);
    assert_sent(&receiver, &[(&[&*long; 3].join("/"), 7)]);
    assert_nothing_left(&name);
    assert!(recorder.for_service(&(long + "x"), "", "").is_err());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lists shared memory")]
fn what_a_crash_left_in_shared_memory_keeps_its_labels() {
    let (receiver, name) = (accepting(), unique_name());
    let crashing = Process::sidecar(&name, &receiver, &["--service", "shop", "--env", "staging"]);
    let mut recorders = ["", "cart"].map(|service| recorder_for(&name, [service, "", ""]));
    wait_until(|| {
        crashing.signal(Signal::CONT);
        recorders.iter_mut().for_each(|it| wait_for_table(it, 1));
        crashing.pause();
        (recorders.iter_mut()).all(|it| it.record_offset(&produce("t"), 7).unwrap() == Route::Table)
    });
    crashing.kill();
    // The labels must not depend on the spool.
    std::fs::remove_file(name.socket().with_extension("saved")).unwrap();
    let other = [
        "--service",
        "billing",
        "--env",
        "prod",
        "--service-version",
        "2",
    ];
    Process::sidecar(&name, &receiver, &other).end(Signal::TERM);
    assert_sent(&receiver, &[("cart/staging/", 7), ("shop/staging/", 7)]);
}

#[test]
fn a_workers_flags_beat_the_sidecars_one_by_one() {
    let (receiver, name) = (accepting(), unique_name());
    let own = [
        "--service",
        "own",
        "--env",
        "prod",
        "--service-version",
        "1",
    ];
    let sidecar = Process::sidecar(&name, &receiver, &own);
    for flags in ["1", "2 --service cart", "3 --env qa --service-version 9"] {
        let line =
            format!("record --name {name} type:kafka_produce topic:t partition:0 --offset {flags}");
        let status = command(BINARY).args(line.split(' ')).status();
        assert!(status.unwrap().success());
    }
    sidecar.stop(Signal::TERM);
    assert_sent(
        &receiver,
        &[("cart/prod/1", 2), ("own/prod/1", 1), ("own/qa/9", 3)],
    );
}
