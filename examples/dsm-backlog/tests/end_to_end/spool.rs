//! What one sidecar leaves for the next, when a start, a save or a read fails.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use dsm_backlog::{Checkpoint, Config, DropReason, Name, Sidecar, StartError};
use rustix::process::Signal;

use crate::receiver::Receiver;
use crate::support::*;

fn file(name: &Name, extension: &str) -> PathBuf {
    name.socket().with_extension(extension)
}

fn down() -> Receiver {
    Receiver::start(|_| Some(503)).unwrap()
}

/// Leaves five checkpoints, all from the socket, in the spool of a stopped sidecar.
fn leave_five(name: &Name) {
    let rig = Rig::new(&down(), |config| {
        (config.name, config.stop_timeout, config.max_services) = (name.clone(), Duration::ZERO, 0);
    });
    let mut recorder = rig.recorder.for_service("cart", "", "").unwrap();
    for _ in 0..5 {
        recorder.record_checkpoint(&Checkpoint::default()).unwrap();
    }
    assert_eq!(rig.sidecar.stop().saved, 5);
}

/// As on a full disk, every save fails from now on.
fn block_saves(name: &Name) {
    wait_until(|| fs::create_dir(file(name, "draft")).is_ok());
}

fn allow_saves(name: &Name) {
    fs::remove_dir(file(name, "draft")).unwrap();
}

#[test]
fn a_failed_start_keeps_the_spool_and_a_clean_stop_casts_no_doubt() {
    let (name, down) = (unique_name(), down());
    leave_five(&name);
    fs::create_dir(name.socket()).unwrap();
    let mut config = Config::new(name.clone(), down.url());
    config.stop_timeout = Duration::ZERO;
    assert!(matches!(
        Sidecar::start(config, |_| {}),
        Err(StartError::File { .. })
    ));
    fs::remove_dir(name.socket()).unwrap();
    let stats = Rig::new(&accepting(), |config| config.name = name.clone())
        .sidecar
        .stop();
    assert_eq!(
        (stats.checkpoints, stats.maybe_twice, stats.drops.total()),
        (5, 0, 0)
    );
    assert_nothing_left(&name);
}

#[test]
fn a_stale_spool_counts_its_doubles_and_no_losses() {
    let (name, up) = (unique_name(), Arc::new(AtomicBool::new(false)));
    let is_up = Arc::clone(&up);
    let receiver =
        Receiver::start(move |_| Some(if is_up.load(SeqCst) { 200 } else { 503 })).unwrap();
    leave_five(&name);
    block_saves(&name);
    let crashing = Process::sidecar(&name, &receiver, &["--max-services", "0"]);
    let mut recorder = patient_recorder(&name).for_service("cart", "", "").unwrap();
    recorder
        .record_checkpoint_at(&Checkpoint::default(), at(10))
        .unwrap();
    up.store(true, SeqCst);
    wait_until(|| receiver.sketch_counts() == [6; 3]);
    crashing.kill();
    allow_saves(&name);
    let (code, printed) = Process::sidecar(&name, &receiver, &[]).end(Signal::TERM);
    assert_eq!((code, receiver.sketch_counts()), (Some(1), [11; 3]));
    for count in [" bad_segment=1 ", " crashed=0\n", " maybe_twice=5\n"] {
        assert!(printed.contains(count), "{printed}");
    }
}

#[test]
fn each_run_of_failing_saves_is_logged_and_what_a_stop_cannot_save_is_counted() {
    let mut rig = Rig::new(&down(), |config| {
        short_buckets(config);
        config.stop_timeout = Duration::ZERO;
    });
    let saved = file(&rig.name, "saved");
    let logged = || {
        (rig.problems.lock().unwrap().iter())
            .filter(|it| it.contains("cannot save"))
            .count()
    };
    block_saves(&rig.name);
    fs::remove_file(&saved).unwrap();
    // The 64th failure. Without a new series, the 128th would be the next in the log.
    wait_until(|| logged() >= 7);
    allow_saves(&rig.name);
    wait_until(|| saved.exists());
    let before = logged();
    block_saves(&rig.name);
    rig.recorder.record_offset(&produce("t"), 1).unwrap();
    let stats = rig.sidecar.stop();
    assert!(logged() > before);
    assert_eq!(
        (stats.saved, stats.drops.get(DropReason::Undelivered)),
        (0, 1)
    );
    allow_saves(&rig.name);
    for extension in ["saved", "taken"] {
        fs::remove_file(file(&rig.name, extension)).unwrap();
    }
}

#[test]
fn an_unreadable_spool_is_kept_and_named_and_its_records_are_not_guessed() {
    let (receiver, name) = (accepting(), unique_name());
    let damages: [fn(&mut Vec<u8>); 3] = [|it| it.truncate(40), |it| it[0] += 1, Vec::clear];
    let mut kept = Vec::new();
    for (number, damage) in (1..).zip(damages) {
        leave_five(&name);
        let mut bytes = fs::read(file(&name, "saved")).unwrap();
        damage(&mut bytes);
        fs::write(file(&name, "saved"), &bytes).unwrap();
        let rig = Rig::new(&receiver, |config| config.name = name.clone());
        rig.wait_for_problem(&format!("{name}.saved-{number}"));
        let drops = rig.sidecar.stop().drops;
        assert_eq!((drops.get(DropReason::BadSegment), drops.total()), (1, 1));
        kept.push((number, bytes));
    }
    for (number, bytes) in kept {
        let path = |kind| file(&name, &format!("{kind}-{number}"));
        assert_eq!(fs::read(path("saved")).unwrap(), bytes);
        for kind in ["saved", "taken"] {
            fs::remove_file(path(kind)).unwrap();
        }
    }
    assert_nothing_left(&name);
}
