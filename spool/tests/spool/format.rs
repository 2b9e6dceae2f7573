//! Stores that earlier releases wrote must still open. Never replace one: add another.

use std::fs;

use permitq_spool::Spool;

use crate::support::*;

fn records() -> Vec<Vec<u8>> {
    let mut records = vec![vec![], b"text".to_vec(), (0..=255).collect()];
    records.extend((0..20).map(|id| record(id, 8 + 30 * id as usize)));
    records
}

#[test]
fn the_store_of_0_1_0_opens() {
    let folder = folder();
    fs::write(
        folder.path().join(STORE),
        include_bytes!("stores/0.1.0.redb"),
    )
    .unwrap();
    assert_eq!(drain(&folder), records());
}

/// Some of its records are deleted, so that its groups have gaps.
#[test]
#[ignore = "writes a store to check in, in the folder that SPOOL_TEST_FOLDER names"]
fn write_a_store() {
    let folder = child_folder().unwrap();
    let worker = builder().retries(0).spawn(|batch| {
        let gaps = (0..batch.len()).filter(|&index| *batch[index] == b"gap");
        gaps.for_each(|index| batch.mark_sent(index));
        Err(())
    });
    let worker = worker.unwrap();
    let spool = Spool::open(folder, NO_LIMIT, worker.producer()).unwrap();
    for some in records().chunks(8) {
        save(
            &spool,
            some.iter().flat_map(|it| [b"gap".to_vec(), it.clone()]),
        );
    }
    wait_until(|| spool.report().records == records().len() as u64);
    assert_eq!(spool.report().bytes, records().concat().len() as u64);
}
