//! The collector, driven one tick at a time by a clock and an outbox that the test owns.

use std::time::UNIX_EPOCH;

use super::*;
use crate::backlog::BacklogKey;
use crate::testing::{SECOND, topic_key, unique_name};
use crate::{Checkpoint, DropReason, Name, Recorder, Route, segment};

fn summary(parcel: Arc<Parcel>) -> Vec<(u64, Vec<i64>, usize)> {
    parcel.payload.summary()
}

struct Rig {
    name: Name,
    collector: Collector,
    outbox: MpscQueue<Arc<Parcel>>,
    recorder: Recorder,
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.collector.spool.remove();
    }
}

impl Rig {
    fn new(configure: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::new(unique_name(), "");
        configure(&mut config);
        let layout = Layout::new(config.bucket, config.tables).unwrap();
        let outbox = MpscQueue::new(1);
        let report = Arc::new(Report::new(|_| {}));
        crate::name::create_directory().unwrap();
        let (spool, left) = Spool::open(&config.name, Arc::clone(&report)).unwrap();
        let producer = outbox.producer();
        let queues = Box::new(move |_: &_, _| Some(producer.clone()));
        let mut collector =
            Collector::new(&config, layout, queues, (Arc::new(spool), left), report);
        collector.create_segment().unwrap();
        let recorder = Recorder::new(&config.name);
        Self {
            name: config.name,
            collector,
            outbox,
            recorder,
        }
    }

    fn by_table(&mut self, seconds: u64, offset: i64) {
        let tags = [("type", "kafka_produce"), ("topic", "a")];
        let time = UNIX_EPOCH + Duration::from_secs(seconds);
        assert_eq!(
            self.recorder.record_offset_at(&tags, offset, time).unwrap(),
            Route::Table
        );
    }

    fn by_socket(&mut self, seconds: u64, topic: &str, offset: i64) {
        let (time, key) = (
            seconds * SECOND,
            BacklogKey::read(&topic_key(topic)).unwrap(),
        );
        let pending = &mut self.collector.pending;
        pending.add_message(Message::Offset { time, offset, key }, 1);
    }

    fn flush(&mut self, seconds: u64) {
        self.collector.flush(Some(seconds * SECOND));
    }

    /// What a tick at this time sends.
    fn sent_at(&mut self, seconds: u64) -> Vec<(u64, Vec<i64>, usize)> {
        self.flush(seconds);
        self.outbox.try_take().map(summary).unwrap_or_default()
    }

    fn dropped(&self, reason: DropReason) -> u64 {
        self.collector.report.stats().drops.get(reason)
    }
}

#[test]
fn a_bucket_goes_once_it_ends_with_both_tables_and_the_socket_merged() {
    let mut rig = Rig::new(|_| {});
    rig.by_table(100, 5);
    rig.by_socket(109, "a", 7);
    let time = UNIX_EPOCH + Duration::from_secs(105);
    rig.recorder
        .record_checkpoint_at(&Checkpoint::default(), time)
        .unwrap();
    assert_eq!(rig.sent_at(109), []);
    rig.by_table(110, 9);
    assert_eq!(rig.sent_at(110), [(100, vec![7], 1)]);
    rig.by_table(111, 8);
    assert_eq!(rig.sent_at(119), []);
    assert_eq!(rig.sent_at(120), [(110, vec![9], 0)]);
    assert_eq!(rig.sent_at(130), []);
}

#[test]
fn a_clock_step_neither_misdates_nor_strands_a_bucket() {
    let mut rig = Rig::new(|_| {});
    rig.by_table(5000, 1);
    rig.by_socket(5001, "b", 2);
    // Back by an hour: the bucket now lies in the future, and goes at once.
    rig.by_table(1400, 3);
    assert_eq!(rig.sent_at(1400), [(5000, vec![1, 2], 0)]);
    // Forward by a day.
    rig.by_table(87_800, 4);
    assert_eq!(rig.sent_at(87_800), [(1400, vec![3], 0)]);
    // To before 1970.
    rig.collector.flush(None);
    assert_eq!(
        summary(rig.outbox.try_take().unwrap()),
        [(87_800, vec![4], 0)]
    );
}

#[test]
fn a_full_outbox_leaves_the_offsets_in_shared_memory() {
    let mut rig = Rig::new(|_| {});
    rig.outbox
        .try_push(Parcel::new(Service::default(), Default::default(), 0))
        .unwrap();
    rig.by_table(100, 5);
    rig.flush(200);
    assert_eq!(rig.collector.report.stats().deferred_drains, 1);
    let left = segment::recover(&rig.name).unwrap();
    assert_eq!(left.backlogs[0].2, 5);
}

#[test]
fn a_long_outage_keeps_six_buckets_of_a_backlog_and_its_highest_offset() {
    let mut rig = Rig::new(|config| (config.max_pending_backlogs, config.tables.backlogs) = (1, 1));
    rig.by_socket(0, "a", 1_000_000);
    for bucket in 1..=10_000 {
        rig.by_socket(10 * bucket, "a", bucket as i64);
    }
    rig.by_socket(0, "one too many", 1);
    let sent: Vec<_> = rig
        .sent_at(1_000_000)
        .into_iter()
        .map(|b| (b.0, b.1[0]))
        .collect();
    let recent = (9996..=10_000).map(|bucket| (10 * bucket, bucket as i64));
    assert_eq!(
        sent,
        [(0, 1_000_000)]
            .into_iter()
            .chain(recent)
            .collect::<Vec<_>>()
    );
    assert_eq!(rig.dropped(DropReason::Superseded), 10_001 - 6);
    assert_eq!(rig.dropped(DropReason::Overflow), 1);
}

/// In an outage the table's pages run out, and all of its backlogs come by the socket.
#[test]
fn every_backlog_that_fits_the_table_may_wait() {
    let mut rig = Rig::new(|config| config.max_pending_backlogs = 1);
    (0..128).for_each(|n| rig.by_socket(0, &n.to_string(), n));
    assert_eq!(rig.sent_at(10)[0].1.len(), 128);
}

#[test]
fn either_table_keeps_a_pair_and_a_buckets_time_with_neither_retires_it() {
    let mut rig = Rig::new(|_| {});
    let service = Service::new(["cart", "", ""]).unwrap();
    rig.collector.pairs.create_for(&service);
    rig.recorder = Recorder::new(&rig.name)
        .for_service("cart", "", "")
        .unwrap();
    rig.by_table(100, 5);
    assert_eq!(rig.sent_at(110), [(100, vec![5], 0)]);
    let time = UNIX_EPOCH + Duration::from_secs(111);
    rig.recorder
        .record_checkpoint_at(&Checkpoint::default(), time)
        .unwrap();
    assert_eq!(rig.sent_at(120), [(110, vec![], 1)]);
    for (seconds, pairs) in [(121, 2), (130, 2), (131, 1), (500, 1)] {
        assert_eq!(
            (rig.sent_at(seconds), rig.collector.pairs.len()),
            (vec![], pairs)
        );
    }
    assert_eq!(segment::of_services(&rig.name).count(), 0);
}

#[test]
fn a_service_that_has_filled_its_room_leaves_others_theirs() {
    let mut rig = Rig::new(|config| (config.max_pending_backlogs, config.tables.backlogs) = (1, 1));
    rig.by_socket(0, "a", 1);
    rig.by_socket(0, "b", 1);
    let key = BacklogKey::read(&topic_key("a")).unwrap();
    let offset = Box::new(Message::Offset {
        time: 0,
        offset: 1,
        key,
    });
    let other = Service::new(["other", "", ""]).unwrap();
    rig.collector
        .pending
        .add_message(Message::ForService(other, offset), 1);
    assert_eq!(rig.collector.pending.copy().len(), 2);
    assert_eq!(rig.collector.pending.drops.total(), 1);
}

#[test]
fn a_successor_gets_what_was_saved_and_counts_the_rest() {
    let mut rig = Rig::new(|_| {});
    rig.by_table(100, 5);
    rig.by_socket(110, "a", 6);
    rig.flush(110);
    (0..3).for_each(|_| rig.collector.spool.note_taken(Source::Socket));
    let take_over = || {
        let report = Arc::new(Report::new(|_| {}));
        let (_, left) = Spool::open(&rig.name, Arc::clone(&report)).unwrap();
        let left = Vec::from_iter(left.into_iter().map(|it| (it.sends(), summary(it))));
        (left, report.stats().drops.above_zero())
    };
    let left = |sends| {
        vec![
            (1, vec![(100, vec![5], 0)]),
            (sends, vec![(110, vec![6], 0)]),
        ]
    };
    assert_eq!(take_over(), (left(0), "crashed=3".into()));
    // That successor saved nothing, so it may have sent anything.
    assert_eq!(take_over(), (left(1), "bad_segment=1".into()));
    std::fs::write(rig.name.lock_file().with_extension("taken"), []).unwrap();
    assert_eq!(take_over(), (left(1), "bad_segment=1".into()));
}
