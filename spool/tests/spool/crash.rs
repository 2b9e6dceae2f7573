//! `kill -9`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{env, thread};

use permitq_spool::Spool;

use crate::support::*;

/// Logs what is acknowledged and what is sent, until it is killed.
fn relay(folder: &Path) -> ! {
    let log = |name| {
        File::options()
            .append(true)
            .create(true)
            .open(folder.join(name))
            .unwrap()
    };
    let (mut acknowledged, mut sent) = (log("acknowledged"), log("sent"));
    let worker = builder().batch_size(16).spawn(move |batch| {
        // A slow backend, so that a kill finds records in flight.
        thread::sleep(Duration::from_millis(20));
        batch
            .iter()
            .try_for_each(|it| sent.write_all(&id_of(it).to_le_bytes()).map_err(drop))
    });
    let worker = worker.unwrap();
    let run: u64 = env::var("RUN").unwrap().parse().unwrap();
    File::create(folder.join(format!("started-{run}"))).unwrap();
    let spool = Spool::open(folder.join("spool"), MIB as u64, worker.producer()).unwrap();
    let mut ids = run << 32..;
    loop {
        let sizes = [8, 200, 70_000, 200, 3000, 200].repeat(4).into_iter();
        let puts = sizes
            .zip(&mut ids)
            .map(|(size, id)| (id, spool.put(|| record(id, size)).unwrap()));
        for (id, receipt) in Vec::from_iter(puts) {
            assert_saved(receipt);
            acknowledged.write_all(&id.to_le_bytes()).unwrap();
        }
    }
}

/// A test that fails must not leave its relay running.
struct Relay(Child);

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

fn start(folder: &Path, run: u64) -> Relay {
    let child = child(folder)
        .env("RUN", run.to_string())
        .stdout(Stdio::null())
        .spawn();
    let relay = Relay(child.unwrap());
    wait_until(|| folder.join(format!("started-{run}")).exists());
    relay
}

fn kill(mut relay: Relay) {
    relay.0.kill().unwrap();
    assert_eq!(relay.0.wait().unwrap().signal(), Some(libc::SIGKILL));
}

fn logged(folder: &Path, name: &str) -> HashSet<u64> {
    fs::read(folder.join(name))
        .unwrap()
        .chunks_exact(8)
        .map(id_of)
        .collect()
}

fn assert_nothing_is_lost(folder: &Path) {
    let mut sent = logged(folder, "sent");
    sent.extend(ids(&drain(folder.join("spool"))));
    assert_eq!(logged(folder, "acknowledged").difference(&sent).count(), 0);
}

#[test]
fn every_acknowledged_record_survives_many_kills() {
    if let Some(folder) = child_folder() {
        relay(&folder);
    }
    let folder = folder();
    let folder = folder.path();
    for run in 0..24 {
        let child = start(folder, run);
        // The other runs die while they recover from the last.
        if run % 3 != 2 {
            wait_until(|| {
                logged(folder, "acknowledged")
                    .iter()
                    .any(|id| id >> 32 == run)
            });
        }
        thread::sleep(Duration::from_millis(run * run * 7 % 120));
        kill(child);
    }
    assert_nothing_is_lost(folder);
}

#[test]
fn a_kill_during_the_first_open_leaves_a_folder_that_opens() {
    if let Some(folder) = child_folder() {
        relay(&folder);
    }
    for step in 0..20 {
        let folder = folder();
        let child = start(folder.path(), 0);
        thread::sleep(Duration::from_micros(step * step * 100));
        kill(child);
        assert_nothing_is_lost(folder.path());
    }
}

#[test]
fn a_half_made_store_is_made_again() {
    let folder = folder();
    fs::write(folder.path().join("records-1.new"), [7; 5000]).unwrap();
    save(&open_unfed(&folder).unwrap(), [record(1, 8)]);
    assert_eq!(ids(&drain(&folder)), [1]);
    assert_eq!(files(&folder).len(), 2);
}
