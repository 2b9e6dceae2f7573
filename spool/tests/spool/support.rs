//! Records, workers and child processes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use permitq::{BatchWorker, Delivery, MpscQueue, Producer, Receipt, Tracked, WorkerBuilder};
use permitq_spool::{Error, Spool};
use tempfile::TempDir;

pub type Record = Tracked<Vec<u8>>;
pub type Worker = BatchWorker<Record>;

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const MIB: usize = 1 << 20;
pub const NO_LIMIT: u64 = u64::MAX;
pub const STORE: &str = "records-1.redb";

pub fn folder() -> TempDir {
    TempDir::new().unwrap()
}

/// At least 8 bytes, all of which depend on `id`.
pub fn record(id: u64, bytes: usize) -> Vec<u8> {
    let mut record = id.to_le_bytes().repeat(bytes.div_ceil(8));
    record.truncate(bytes);
    record
}

/// Checks that the record is whole.
pub fn id_of(bytes: &[u8]) -> u64 {
    let id = u64::from_le_bytes(bytes[..8].try_into().unwrap());
    assert!(bytes == record(id, bytes.len()), "record {id} has changed");
    id
}

pub fn ids(records: &[Vec<u8>]) -> Vec<u64> {
    records.iter().map(|it| id_of(it)).collect()
}

pub fn builder() -> WorkerBuilder<Record, ()> {
    BatchWorker::builder(MpscQueue::new(2048)).receipts()
}

/// A worker that exports everything, and what it has exported.
pub fn collector() -> (Worker, Receiver<Vec<u8>>) {
    let (sender, sent) = mpsc::channel();
    let worker = builder().spawn(move |batch| {
        batch
            .iter()
            .try_for_each(|it| sender.send(it.to_vec()).map_err(drop))
    });
    (worker.unwrap(), sent)
}

/// A closed queue, so that every record stays on disk.
pub fn nowhere() -> Producer<Record> {
    let worker = builder().spawn(|_| Ok(())).unwrap();
    worker.shutdown(PATIENCE).unwrap();
    worker.producer()
}

pub fn open_unfed(folder: impl AsRef<Path>) -> Result<Spool, Error> {
    Spool::open(folder, NO_LIMIT, nowhere())
}

#[track_caller]
pub fn assert_saved(receipt: Receipt) {
    assert_eq!(receipt.wait(PATIENCE), Some(Delivery::Exported));
}

/// Puts them all, and waits for the last to be synced.
pub fn save(spool: &Spool, records: impl IntoIterator<Item = Vec<u8>>) {
    let mut last = None;
    for record in records {
        last = Some(spool.put_timeout(PATIENCE, || record).unwrap());
    }
    assert_saved(last.unwrap());
}

/// Sends all that is in the folder, and stops cleanly.
pub fn try_drain(folder: impl AsRef<Path>) -> Result<Vec<Vec<u8>>, Error> {
    let (worker, sent) = collector();
    let spool = Spool::open(folder, NO_LIMIT, worker.producer())?;
    wait_until_empty(&spool);
    worker.shutdown(PATIENCE).unwrap();
    Ok(sent.try_iter().collect())
}

pub fn drain(folder: impl AsRef<Path>) -> Vec<Vec<u8>> {
    try_drain(folder).unwrap()
}

#[track_caller]
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn wait_until_empty(spool: &Spool) {
    wait_until(|| spool.report().records == 0);
}

pub fn files(folder: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    paths
        .map(|it| (it.clone(), fs::read(it).unwrap()))
        .collect()
}

/// The current test, in a new process in which `child_folder` is `folder`.
pub fn child(folder: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env("SPOOL_TEST_FOLDER", folder);
    command
}

pub fn child_folder() -> Option<PathBuf> {
    env::var_os("SPOOL_TEST_FOLDER").map(PathBuf::from)
}

/// Runs `test` in a process of its own, which must print nothing to standard error.
pub fn alone(test: impl FnOnce(&Path)) {
    if let Some(folder) = child_folder() {
        return test(&folder);
    }
    let output = child(folder().path()).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(
        stdout.contains("1 passed") && stderr.is_empty(),
        "{stdout}{stderr}"
    );
    print!("{stdout}");
}
