//! Writes that fail, under a limit on the size of files.
#![allow(unsafe_code)]

use std::io::ErrorKind;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use permitq::{Delivery, Receipt, Refused};
use permitq_spool::Spool;

use crate::support::*;

/// Writes beyond `bytes` fail, even within a file. `None` lifts that.
fn limit_files(bytes: Option<usize>) {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` outlives the calls, and ignoring a signal runs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        assert_eq!(libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit), 0);
        limit.rlim_cur = bytes.map_or(limit.rlim_max, |it| it as _);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

/// Returns a receipt for each id from 0.
fn put_until_it_fails(spool: &Spool, size: usize) -> Vec<Receipt> {
    let mut receipts = Vec::new();
    wait_until(|| {
        for _ in 0..100_000 / size + 1 {
            let id = receipts.len() as u64;
            receipts.extend(spool.try_put(|| record(id, size)));
        }
        spool.report().failure.is_some()
    });
    receipts
}

#[test]
fn it_refuses_says_why_and_recovers() {
    alone(|folder| {
        for (room, size) in [(0, 200), (3 * MIB, 3000), (MIB, 2 * MIB)] {
            let spool = open_unfed(folder).unwrap();
            limit_files(Some(room));
            let receipts = put_until_it_fails(&spool, size);
            let report = spool.report();
            assert_eq!(report.failure.unwrap().kind(), ErrorKind::FileTooLarge);
            assert_eq!(spool.try_put(|| unreachable!()).unwrap_err(), Refused::Full);
            let settled = receipts
                .iter()
                .filter_map(|it| it.wait(Duration::ZERO))
                .count();
            assert!(settled as u64 <= spool.report().records && settled < receipts.len());

            limit_files(None);
            let count = receipts.len() as u64;
            save(&spool, [record(count, size)]);
            receipts.into_iter().for_each(assert_saved);
            assert!(spool.report().failure.is_none());
            drop(spool);
            assert_eq!(ids(&drain(folder)), Vec::from_iter(0..=count));
        }
    });
}

#[test]
fn a_drop_returns_and_no_receipt_is_false() {
    alone(|folder| {
        for room in [0, 3 * MIB] {
            let spool = open_unfed(folder).unwrap();
            limit_files(Some(room));
            let receipts = put_until_it_fails(&spool, 3000);
            drop(spool);
            limit_files(None);
            let kept = ids(&drain(folder));
            assert!(kept.is_sorted_by(|a, b| a < b) && kept.len() < receipts.len());
            for (id, receipt) in (0..).zip(receipts) {
                match receipt.wait(Duration::ZERO) {
                    Some(Delivery::Exported) => assert!(kept.binary_search(&id).is_ok()),
                    verdict => assert_eq!(verdict, Some(Delivery::Abandoned)),
                }
            }
        }
    });
}

fn fill_and_recover_by_sending(folder: &Path, size: usize) {
    let (gate, is_open) = mpsc::channel::<()>();
    let (sender, sent) = mpsc::channel();
    let worker = builder().spawn(move |batch| {
        let _ = is_open.recv();
        batch
            .iter()
            .try_for_each(|it| sender.send(id_of(it)).map_err(drop))
    });
    let worker = worker.unwrap();
    let spool = Spool::open(folder, NO_LIMIT, worker.producer()).unwrap();
    let reserve = || folder.join("lock").metadata().unwrap().len();
    let receipts = put_until_it_fails(&spool, size);
    wait_until(|| reserve() == 0);
    drop(gate);
    let count = receipts.len() as u64;
    receipts.into_iter().for_each(assert_saved);
    wait_until_empty(&spool);
    assert!(sent.try_iter().eq(0..count));
    save(&spool, [record(count, 8)]);
    assert_eq!(reserve(), MIB as u64);
    wait_until_empty(&spool);
}

#[test]
fn a_spool_whose_file_cannot_grow_recovers_by_sending() {
    alone(|folder| {
        limit_files(Some(9 * MIB));
        fill_and_recover_by_sending(folder, 1000);
    });
}

/// On a disk that is really full, a write to a hole within the file fails too.
#[test]
#[ignore = "needs a file system of about 12 MiB, at the folder that SPOOL_TEST_FOLDER names"]
fn a_spool_that_filled_the_disk_recovers_by_sending() {
    for size in [200, 3000, 40_000, 600_000] {
        let folder = tempfile::tempdir_in(child_folder().unwrap()).unwrap();
        fill_and_recover_by_sending(folder.path(), size);
    }
}

#[test]
fn a_deletion_that_fails_is_reported_and_sends_nothing_twice() {
    alone(|folder| {
        let (gate, is_open) = mpsc::channel::<()>();
        let worker = builder().spawn(move |_| is_open.recv().or(Ok(()))).unwrap();
        let spool = Spool::open(folder, NO_LIMIT, worker.producer()).unwrap();
        save(&spool, (0..100).map(|id| record(id, 200)));
        limit_files(Some(0));
        drop(gate);
        wait_until(|| spool.report().failure.is_some());
        assert_eq!(spool.report().records, 100);
        limit_files(None);
        wait_until(|| spool.report().records == 0 && spool.report().failure.is_none());
        assert_eq!(worker.shutdown(PATIENCE).unwrap().exported, 100);
    });
}

#[test]
fn a_first_open_with_no_room_can_be_repeated() {
    alone(|folder| {
        limit_files(Some(1000));
        assert_eq!(
            open_unfed(folder).unwrap_err().kind(),
            ErrorKind::FileTooLarge
        );
        limit_files(None);
        assert!(drain(folder).is_empty());
    });
}
