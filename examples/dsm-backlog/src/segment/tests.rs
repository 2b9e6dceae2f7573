use std::fs::Permissions;
use std::io::Read;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::Checkpoint;
use crate::testing::{SECOND, seeded, topic_key, unique_name};

const BUCKET: Duration = Duration::from_secs(10);
const SMALL: TableSizes = TableSizes {
    backlogs: 4,
    backlog_string_bytes: 96,
    checkpoints: 1,
    checkpoint_string_bytes: 16,
    sketch_bins: 4,
};

fn serve(sizes: TableSizes) -> (Name, ServedSegment, Segment) {
    let name = unique_name();
    let served = ServedSegment::create(&name, &Layout::new(BUCKET, sizes).unwrap()).unwrap();
    let worker = Segment::open(&name).unwrap();
    (name, served, worker)
}

fn open_file(name: &Name, flags: shm::OFlags) -> File {
    let flags = flags | shm::OFlags::RDWR;
    shm::open(name.segment(), flags, Mode::RUSR | Mode::WUSR)
        .unwrap()
        .into()
}

fn checkpoint(payload_size: u64) -> (Vec<u8>, [Bin; 3]) {
    let edge_tags = &[("direction", "in")];
    let checkpoint = Checkpoint {
        edge_tags,
        hash: 7,
        payload_size,
        ..Checkpoint::default()
    };
    let mut key = Vec::new();
    CheckpointKey::write(&checkpoint, &mut key).unwrap();
    (key, Bin::all_of(&checkpoint))
}

/// The bytes of a small segment in use, and what they hold.
fn sample() -> (Vec<u8>, Contents) {
    let (name, served, worker) = serve(SMALL);
    for (seconds, topic, offset) in [(1, "a", 0), (1, "orders", 77), (11, "orders", 1 << 40)] {
        worker
            .raise_offset(seconds * SECOND, &topic_key(topic), offset)
            .unwrap();
    }
    let (key, bins) = checkpoint(100);
    worker.count_bins(SECOND, &key, &mut &bins[..]).unwrap();
    worker.count_drops(DropReason::TooLong, 3).unwrap();
    let mut bytes = Vec::new();
    open_file(&name, shm::OFlags::empty())
        .read_to_end(&mut bytes)
        .unwrap();
    (bytes, served.drain())
}

/// Reads `bytes` as the segment that a crashed sidecar left.
fn recover_from(bytes: &[u8]) -> Result<Contents, SegmentError> {
    let name = unique_name();
    open_file(&name, shm::OFlags::CREATE)
        .write_all_at(bytes, 0)
        .unwrap();
    let contents = recover(&name);
    assert!(matches!(Segment::open(&name), Err(SegmentError::Missing)));
    contents
}

/// If this fails, the layout has changed, and needs a new version.
#[test]
#[cfg(target_endian = "little")]
fn the_layout_is_version_1() {
    let (bytes, _) = sample();
    let digest = crate::table::key::hash(&bytes[OWNER_BYTES..]);
    assert_eq!(
        (LAYOUT_VERSION, bytes.len(), digest),
        (1, 1608, 7180029044951416104)
    );
}

#[test]
fn the_defaults_hold_128_backlogs_and_32_kib_in_each_of_three_buckets() {
    let (_, served, worker) = serve(TableSizes::default());
    let width = 256 - "kafka_produce".len();
    for time in [0, 10 * SECOND, 20 * SECOND] {
        for n in 0..128 {
            worker
                .raise_offset(time, &topic_key(&format!("{n:width$}")), n)
                .unwrap();
        }
        assert_eq!(
            worker.raise_offset(time, &topic_key("129th"), 0),
            Err(Miss::Full)
        );
    }
    assert_eq!(
        worker.raise_offset(30 * SECOND, &topic_key("a"), 0),
        Err(Miss::Full)
    );
    assert_eq!(served.drain().backlogs.len(), 3 * 128);
}

#[test]
fn a_key_too_long_for_the_pool_leaves_room_for_a_short_one() {
    let (_, _served, worker) = serve(SMALL);
    assert_eq!(
        worker.raise_offset(0, &topic_key(&"x".repeat(300)), 1),
        Err(Miss::Full)
    );
    assert_eq!(worker.raise_offset(0, &topic_key("x"), 1), Ok(()));
}

#[test]
fn bins_that_do_not_fit_are_handed_back() {
    let (_, served, worker) = serve(TableSizes {
        sketch_bins: 2,
        ..SMALL
    });
    let (key, bins) = checkpoint(9);
    let mut left = &bins[..];
    assert_eq!(worker.count_bins(0, &key, &mut left), Err(Miss::Full));
    assert_eq!(left, &bins[2..]);
    assert_eq!(served.drain().checkpoints[0].2.len(), 2);
}

/// The worker has already seen the segment served, so only the seal can stop it.
#[test]
fn no_write_succeeds_after_the_drain() {
    let (_, served, worker) = serve(SMALL);
    worker.raise_offset(0, &topic_key("known"), 5).unwrap();
    served.drain();
    assert!(!worker.is_served());
    for (time, topic, offset) in [
        (0, "known", 1),
        (0, "known", 9),
        (0, "new", 1),
        (10 * SECOND, "new", 1),
    ] {
        assert_eq!(
            worker.raise_offset(time, &topic_key(topic), offset),
            Err(Miss::Sealed)
        );
    }
    let (key, bins) = checkpoint(1);
    assert_eq!(
        worker.count_bins(0, &key, &mut &bins[..]),
        Err(Miss::Sealed)
    );
    assert_eq!(
        worker.count_drops(DropReason::TooLong, 1),
        Err(Miss::Sealed)
    );
}

#[test]
fn no_worker_gets_in_at_any_stage_of_creation() {
    let (image, _) = sample();
    let name = unique_name();
    let file = open_file(&name, shm::OFlags::CREATE);
    let refusal = || Segment::open(&name).unwrap_err();
    assert!(matches!(
        refusal(),
        SegmentError::Truncated { found: 0, .. }
    ));
    file.set_len(image.len() as u64).unwrap();
    assert!(matches!(refusal(), SegmentError::NotServed));
    file.write_all_at(&image[OWNER_BYTES..], OWNER_BYTES as u64)
        .unwrap();
    assert!(matches!(refusal(), SegmentError::NotServed));
    file.write_all_at(&image[..OWNER_BYTES], 0).unwrap();
    assert!(Segment::open(&name).is_ok());
    recover(&name).unwrap();
}

#[test]
fn without_robust_futexes_a_worker_probes_the_process() {
    let (_, _served, worker) = serve(SMALL);
    let mut sidecar = std::process::Command::new("sleep")
        .arg("600")
        .spawn()
        .unwrap();
    worker
        .mapping
        .owner()
        .store(owner::PROBE | sidecar.id(), Relaxed);
    let served_while_alive = worker.is_served();
    sidecar.kill().unwrap();
    sidecar.wait().unwrap();
    assert!(served_while_alive && !worker.is_served());
}

#[test]
fn a_segment_that_others_can_open_is_refused() {
    let (name, _served, _) = serve(SMALL);
    let file = open_file(&name, shm::OFlags::empty());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    file.set_permissions(Permissions::from_mode(0o640)).unwrap();
    assert!(matches!(
        Segment::open(&name),
        Err(SegmentError::NotPrivate)
    ));
}

#[test]
fn a_label_is_compared_whole_and_a_damaged_one_names_no_other_service() {
    let [service, other] = ["a", "b"].map(|name| Service::new([name, "", ""]).unwrap());
    let name = unique_name().for_service(&service);
    let layout = Layout::new(BUCKET, SMALL).unwrap().for_service(&service);
    let _served = ServedSegment::create(&name, &layout).unwrap();
    assert!(
        Segment::open(&name)
            .unwrap()
            .expect_service(&other)
            .is_err()
    );
    let worker = Segment::open(&name)
        .unwrap()
        .expect_service(&service)
        .unwrap();
    let label = &worker.mapping.words()[layout.checkpoint_words().end];
    label.store(u64::from_le_bytes(*b"\x01b\0\0\0\0\0\0"), Relaxed);
    assert!(matches!(
        recover(&name),
        Err(SegmentError::Corrupt("label"))
    ));
}

#[test]
fn another_version_is_named() {
    let (mut bytes, _) = sample();
    bytes[16..24].copy_from_slice(&2_u64.to_ne_bytes());
    let error = recover_from(&bytes).unwrap_err().to_string();
    assert_eq!(
        error,
        "the segment has layout version 2, and this build reads 1"
    );
}

#[test]
fn a_crash_in_mid_drain_loses_nothing() {
    let (name, _served, worker) = serve(SMALL);
    worker.raise_offset(0, &topic_key("a"), 5).unwrap();
    let first = worker.drain();
    assert_eq!(first.backlogs.len(), 1);
    assert_eq!(recover(&name).unwrap(), first);
}

#[test]
fn a_truncation_under_a_mapping_refuses_the_write_and_marks_the_drain() {
    // The second length keeps the owner word and loses the checkpoint table.
    for len in [0, 64 << 10] {
        let (name, served, worker) = serve(TableSizes::default());
        worker.raise_offset(0, &topic_key("a"), 5).unwrap();
        open_file(&name, shm::OFlags::empty()).set_len(len).unwrap();
        let (key, bins) = checkpoint(1);
        let mut left = &bins[..];
        assert_eq!(worker.count_bins(0, &key, &mut left), Err(Miss::Sealed));
        assert_eq!(left, bins);
        assert_eq!(
            worker.raise_offset(0, &topic_key("a"), 6),
            Err(Miss::Sealed)
        );
        let contents = served.drain();
        assert!(contents.cut_short);
        assert_eq!(contents.backlogs.len(), usize::from(len > 0));
    }
}

#[test]
fn recovery_turns_workers_away_from_a_segment_that_it_cannot_read() {
    let (name, _served, worker) = serve(SMALL);
    worker.mapping.words()[1].store(2, Relaxed);
    assert!(worker.is_served());
    assert!(matches!(recover(&name), Err(SegmentError::Version(2))));
    assert!(!worker.is_served());
}

#[test]
fn a_zeroed_header_is_not_taken_for_an_unused_segment() {
    let (mut bytes, _) = sample();
    bytes[..FRONT_BYTES].fill(0);
    assert!(matches!(
        recover_from(&bytes),
        Err(SegmentError::Corrupt(_))
    ));
}

/// Nothing false is reported, and a loss is counted.
fn assert_not_misled(read: &Contents, truth: &Contents, may_lose_silently: bool) {
    assert!(
        read.backlogs
            .iter()
            .all(|backlog| truth.backlogs.contains(backlog)),
        "{read:?}"
    );
    for (interval, key, bins) in &read.checkpoints {
        let (true_interval, true_key, true_bins) = &truth.checkpoints[0];
        assert_eq!((interval, key), (true_interval, true_key));
        assert!(bins.iter().all(|bin| true_bins.contains(bin)), "{read:?}");
    }
    let unresolved = read.drops.get(DropReason::Unresolved);
    assert!(
        [0, 3].contains(&(read.drops.total() - unresolved)),
        "{read:?}"
    );
    assert!(
        may_lose_silently || unresolved > 0 || read == truth,
        "{read:?}"
    );
}

#[test]
fn any_one_damaged_byte_is_harmless_or_reported() {
    let (mut bytes, truth) = sample();
    assert_eq!(recover_from(&bytes).unwrap(), truth);
    let (mut refused, mut unresolved) = (0, 0);
    for at in 0..bytes.len() {
        let flip = 1 << (at % 7);
        bytes[at] ^= flip;
        match recover_from(&bytes) {
            Ok(read) => {
                assert_not_misled(&read, &truth, false);
                unresolved += read.drops.get(DropReason::Unresolved);
            }
            Err(_) => refused += 1,
        }
        bytes[at] ^= flip;
    }
    assert_eq!(refused, 8 * HEADER_WORDS);
    assert!(unresolved > 0);
}

/// A cell's check has only 16 bits, so some other key always passes it.
#[test]
fn a_slot_that_points_to_another_key_lends_it_no_offset() {
    let hash = |key: &[u8]| crate::table::key::hash(key);
    let check = |key: &[u8]| (0..4).fold(0, |sum, n| sum ^ (hash(key) >> (16 * n)) as u16);
    let mut keys = (0..).map(|n| topic_key(&format!("{n:08}")));
    let first = keys.next().unwrap();
    let twin = keys.find(|key| check(key) == check(&first)).unwrap();

    let (_, served, worker) = serve(SMALL);
    worker.raise_offset(0, &first, 1).unwrap();
    worker.raise_offset(0, &twin, 900).unwrap();
    let page = &worker.mapping.words()[worker.layout.backlog_words()];
    let slots = &page[2..][..SMALL.backlogs];
    let twins_slot = slots
        .iter()
        .find(|slot| slot.load(Relaxed) >> 40 == hash(&twin) >> 40);
    // Place zero holds the first key.
    twins_slot.unwrap().fetch_and(!(0xff_ffff << 16), Relaxed);

    let read = served.drain();
    let offsets: Vec<_> = read.backlogs.iter().map(|backlog| backlog.2).collect();
    assert_eq!(offsets, [1]);
    assert_eq!(read.drops.get(DropReason::Unresolved), 1);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_truncated_segment_is_refused(len: Index) {
        let (bytes, _) = sample();
        let read = recover_from(&bytes[..len.index(bytes.len())]);
        prop_assert!(matches!(read, Err(SegmentError::Truncated { .. })), "{read:?}");
    }

    #[test]
    fn garbage_misleads_no_reader(runs in vec((any::<Index>(), vec(any::<u8>(), 1..48)), 1..6)) {
        let (mut bytes, truth) = sample();
        for (at, garbage) in runs {
            let at = at.index(bytes.len());
            bytes[at..].iter_mut().zip(garbage).for_each(|(byte, new)| *byte = new);
        }
        if let Ok(read) = recover_from(&bytes) {
            // A cell that is zeroed whole looks unused.
            assert_not_misled(&read, &truth, true);
        }
    }

    /// A write into damaged tables is either refused or drained.
    #[test]
    fn garbage_stops_no_writer(words in vec(any::<(Index, u64, u8)>(), 1..40)) {
        let (_, served, worker) = serve(SMALL);
        let key = topic_key("orders");
        worker.raise_offset(0, &key, 1).unwrap();
        for (at, word, shift) in words {
            at.get(&worker.mapping.words()[HEADER_WORDS..]).store(word >> (shift % 64), Relaxed);
        }
        let stored = worker.raise_offset(0, &key, 9).is_ok();
        let read = served.drain();
        prop_assert_eq!(stored, read.backlogs.iter().any(|backlog| backlog.2 == 9));
    }
}
