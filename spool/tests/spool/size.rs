//! The size of the files under steady traffic.

use std::fs;

use permitq_spool::Spool;

use crate::support::*;

/// Puts `count` records with the spool as full as it will go. One in `stay` is never exported.
fn assert_bounded(limit: usize, sizes: &[usize], count: u64, stay: u64, is_lone: bool) {
    let folder = folder();
    let worker = builder().retries(0).spawn(move |batch| {
        for (index, record) in batch.iter().enumerate() {
            if record[..8] != [0; 8] {
                batch.mark_sent(index);
            }
        }
        Err(())
    });
    let worker = worker.unwrap();
    let spool = Spool::open(&folder, limit as u64, worker.producer()).unwrap();
    let length = |name| fs::metadata(folder.path().join(name)).unwrap().len() as usize;
    let mut largest = 0;
    for (id, &bytes) in (1..=count).zip(sizes.iter().cycle()) {
        let receipt = spool.put_timeout(PATIENCE, || vec![(id % stay != 0).into(); bytes]);
        if is_lone || id == count {
            assert_saved(receipt.unwrap());
        }
        if bytes > 1000 || id % 16 == 0 {
            largest = largest.max(length(STORE) + length("lock"));
        }
    }
    // The worst that is known is 5.4 times, for lone puts that take three pages for each 4 KiB, in a file that doubles.
    let bound = 6 * (limit + sizes.iter().max().unwrap()) + 4 * MIB;
    assert!(largest <= bound, "{largest} bytes, for {sizes:?}");
}

const NONE: u64 = u64::MAX;

#[test]
fn with_a_small_limit() {
    for size in [8, 2100, 33_000] {
        assert_bounded(
            MIB / 16,
            &[size],
            (2 * MIB / (size + 100)) as u64,
            NONE,
            false,
        );
    }
}

#[test]
fn with_records_just_over_a_power_of_two() {
    for sizes in [&[32_800][..], &[MIB / 2 + 1], &[4100, 65_600, 8, 131_100]] {
        let count = 24 * MIB * sizes.len() / sizes.iter().sum::<usize>();
        assert_bounded(4 * MIB, sizes, count as u64, NONE, false);
    }
}

#[test]
fn with_lone_puts_that_stay() {
    assert_bounded(1600 << 10, &[4100, 8], 780, 1, true);
}

#[test]
fn with_records_that_stay_behind() {
    assert_bounded(MIB / 4, &[8], 100_000, 1000, false);
    assert_bounded(2 * MIB, &[2100], 12_000, 30, false);
}

#[test]
fn with_records_above_the_limit() {
    assert_bounded(1000, &[MIB + 1], 12, NONE, false);
}
