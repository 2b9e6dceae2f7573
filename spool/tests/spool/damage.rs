//! Stores that must not be trusted. Each test runs alone, to see that nothing is printed.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::support::*;

const RECORDS: u64 = 40;

/// The file of a store as a clean stop leaves it, and as a crash does. Each half of its records is one commit or more.
fn stores(folder: &Path) -> [Vec<u8>; 2] {
    let spool = open_unfed(folder).unwrap();
    save(&spool, (0..RECORDS / 2).map(marked));
    save(&spool, (RECORDS / 2..RECORDS).map(marked));
    let crashed = fs::read(folder.join(STORE)).unwrap();
    drop(spool);
    [fs::read(folder.join(STORE)).unwrap(), crashed]
}

fn marked(id: u64) -> Vec<u8> {
    record(0xfeed_face_0000_0000 + id, 1000)
}

/// Damage that misses all that matters may pass, with every record. Otherwise no file may change.
fn is_refused(folder: &Path, store: &[u8]) -> bool {
    fs::write(folder.join(STORE), store).unwrap();
    let before = files(folder);
    match try_drain(folder) {
        Ok(records) => {
            assert!(
                records == Vec::from_iter((0..RECORDS).map(marked)),
                "{} records are left",
                records.len()
            );
            false
        }
        Err(error) => {
            assert!(matches!(error.kind(), ErrorKind::InvalidData), "{error}");
            assert!(error.to_string().contains(folder.to_str().unwrap()));
            assert!(files(folder) == before, "a file changed before: {error}");
            true
        }
    }
}

fn flipped(store: &[u8], at: usize, bits: u8) -> Vec<u8> {
    let mut store = store.to_vec();
    store[at] ^= bits;
    store
}

fn position(store: &[u8], id: u64) -> usize {
    let record = marked(id);
    store
        .windows(record.len())
        .rposition(|it| it == record)
        .unwrap()
}

#[test]
fn a_store_that_is_cut_short_is_refused() {
    alone(|folder| {
        for store in stores(folder) {
            for length in [
                0,
                1,
                9,
                100,
                320,
                4095,
                4096,
                8192,
                position(&store, 0) / 4096 * 4096,
            ] {
                assert!(is_refused(folder, &store[..length]), "{length}");
            }
            for length in [store.len() / 2, store.len() - 4096, store.len() - 1] {
                is_refused(folder, &store[..length]);
            }
        }
    });
}

#[test]
fn a_changed_record_is_refused_even_in_the_last_commit() {
    alone(|folder| {
        for store in stores(folder) {
            assert!(!is_refused(folder, &store));
            for id in [0, RECORDS / 2, RECORDS - 1] {
                // Old copies of a record may lie in free pages.
                let (mut store, record) = (store.clone(), marked(id));
                while let Some(at) = store.windows(record.len()).position(|it| it == record) {
                    store[at + 500] ^= 1;
                }
                assert!(is_refused(folder, &store), "{id}");
            }
        }
    });
}

#[test]
fn a_changed_header_or_page_is_refused_or_harmless() {
    alone(|folder| {
        for store in stores(folder) {
            assert!(is_refused(folder, &flipped(&store, 0, 0xff)));
            let header = (10..32).step_by(2).chain((64..320).step_by(16));
            let pages = (4096..store.len())
                .step_by(4096)
                .filter(|&at| store[at] != 0);
            for at in header.chain(pages.take(8).flat_map(|at| [at, at + 2])) {
                is_refused(folder, &flipped(&store, at, 0xff));
            }
        }
    });
}

#[test]
fn another_kind_of_file_is_refused() {
    alone(|folder| {
        drop(open_unfed(folder).unwrap());
        assert!(is_refused(folder, &[0; 8192]));
        assert!(is_refused(folder, &b"some text\n".repeat(1000)));
        let other = folder.join("other");
        drop(redb::Database::create(&other).unwrap());
        assert!(is_refused(folder, &fs::read(other).unwrap()));
    });
}

#[test]
fn a_later_version_is_refused_with_or_without_a_store_of_ours() {
    alone(|folder| {
        stores(folder);
        for (old, new) in [
            (STORE, "records-2.redb"),
            ("records-2.redb", "records-10.redb"),
        ] {
            fs::copy(folder.join(old), folder.join(new)).unwrap();
            let before = files(folder);
            let error = open_unfed(folder).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert!(error.to_string().contains("later version"));
            assert!(files(folder) == before);
            fs::remove_file(folder.join(old)).unwrap();
        }
    });
}
