//! What is recorded is what is sent.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use dsm_backlog::{Checkpoint, DropReason, Partition, Route, pathway_hash};
use libdd_ddsketch::DDSketch;

use crate::support::*;

const DAY: Duration = Duration::from_secs(86_400);

#[test]
fn tags_go_in_javas_order_and_the_maximum_wins() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |_| {});
    let mut tags = [
        ("partition", "3"),
        ("consumer_group", "g"),
        ("kafka_cluster_id", "c"),
        ("type", "kafka_commit"),
        ("topic", "t"),
    ];
    for offset in [5, 9, 7] {
        rig.recorder
            .record_offset_at(&tags, offset, at(1_700_000_019))
            .unwrap();
        tags.rotate_left(2);
    }
    rig.sidecar.stop();

    let expected = "topic:t type:kafka_commit kafka_cluster_id:c consumer_group:g partition:3";
    assert_eq!(
        receiver.highest(),
        BTreeMap::from([(expected.to_owned(), 9)])
    );
    let bucket = &receiver.buckets()[0];
    assert_eq!(
        (bucket.start, bucket.duration),
        (1_700_000_010_000_000_000, 10_000_000_000)
    );
    assert!(bucket.stats.is_empty());
}

#[test]
fn keys_that_differ_at_all_stay_apart_by_either_route() {
    let cases: [(&[(&str, &str)], &str); 7] = [
        (&[], "type:kafka_produce"),
        (&[("topic", "0")], "topic:0 type:kafka_produce"),
        (&[("partition", "0")], "type:kafka_produce partition:0"),
        (
            &[("kafka_cluster_id", "\0")],
            "type:kafka_produce kafka_cluster_id:\0",
        ),
        (
            &[("topic", "a1"), ("partition", "2")],
            "topic:a1 type:kafka_produce partition:2",
        ),
        (
            &[("topic", "a"), ("partition", "12")],
            "topic:a type:kafka_produce partition:12",
        ),
        (
            &[("kafka_cluster_id", "É:,\n")],
            "type:kafka_produce kafka_cluster_id:É:,\n",
        ),
    ];
    for slots in [128, 1] {
        let receiver = accepting();
        let mut rig = Rig::new(&receiver, |config| config.tables.backlogs = slots);
        let mut expected = BTreeMap::new();
        for (offset, (tags, sent)) in (0..).zip(cases) {
            let tags = [tags, &[("type", "kafka_produce")]].concat();
            rig.recorder.record_offset(&tags, offset).unwrap();
            expected.insert(sent.to_owned(), offset);
        }
        rig.sidecar.stop();
        assert_eq!(receiver.highest(), expected);
    }
}

#[test]
fn one_topic_on_two_clusters_is_two_backlogs_and_offsets_are_sent_as_given() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |_| {});
    let on = |cluster_id| Partition {
        cluster_id,
        topic: "t",
        index: 12,
    };
    rig.recorder.record_produce(on("east"), 0).unwrap();
    rig.recorder.record_commit(on("east"), "g", 1).unwrap();
    rig.recorder.record_produce(on("west"), 500).unwrap();
    rig.sidecar.stop();
    let expected = [
        (
            "topic:t type:kafka_produce kafka_cluster_id:east partition:12",
            0,
        ),
        (
            "topic:t type:kafka_commit kafka_cluster_id:east consumer_group:g partition:12",
            1,
        ),
        (
            "topic:t type:kafka_produce kafka_cluster_id:west partition:12",
            500,
        ),
    ];
    assert_eq!(
        receiver.highest(),
        expected.map(|(tags, n)| (tags.to_owned(), n)).into()
    );
}

#[test]
fn bad_input_is_counted_by_reason_in_the_worker_and_the_sidecar() {
    let receiver = accepting();
    let Rig {
        sidecar,
        mut recorder,
        ..
    } = Rig::new(&receiver, |_| {});
    let long = "x".repeat(4096);
    let outcomes = [
        (
            recorder.record_offset(&produce("t"), -1001),
            DropReason::NegativeOffset,
        ),
        (
            recorder.record_offset(&[("colour", "red")], 1),
            DropReason::UnknownTag,
        ),
        (
            recorder.record_offset(&[("topic", "a"), ("topic", "a")], 1),
            DropReason::RepeatedTag,
        ),
        (
            recorder.record_offset(&[("type", "")], 1),
            DropReason::UnknownType,
        ),
        (
            recorder.record_offset(&[("topic", "t")], 1),
            DropReason::UnknownType,
        ),
        (
            recorder.record_offset(&produce(&long), 1),
            DropReason::TooLong,
        ),
        (
            recorder.record_offset_at(&produce("t"), 1, UNIX_EPOCH - DAY),
            DropReason::BadTime,
        ),
        (
            recorder.record_offset_at(&produce("t"), 1, at(1 << 35)),
            DropReason::BadTime,
        ),
    ];
    for (outcome, reason) in outcomes {
        assert_eq!(outcome.unwrap_err().reason(), reason);
    }
    assert_eq!(recorder.drops().total(), 8);
    assert_eq!(&sidecar.stop().drops, recorder.drops());
    assert!(receiver.payloads().is_empty(), "no data, no request");
}

#[test]
fn what_the_table_cannot_hold_goes_by_the_socket() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |config| {
        (config.tables.backlogs, config.bucket) = (2, DAY)
    });
    let mut route = |topic, offset| rig.recorder.record_offset(&produce(topic), offset).unwrap();
    assert_eq!(
        [route("a", 1), route("b", (1 << 47) - 2)],
        [Route::Table; 2]
    );
    assert_eq!([route("c", 3), route("a", i64::MAX)], [Route::Socket; 2]);
    assert_eq!(rig.sidecar.stop().socket_messages, 2);
    let sent = ["a", "b", "c"].map(|topic| receiver.highest_of(topic).unwrap());
    assert_eq!(sent, [i64::MAX, (1 << 47) - 2, 3]);
}

#[test]
fn a_recorder_finds_a_sidecar_that_starts_later_and_reports_what_it_dropped() {
    let (receiver, name) = (accepting(), unique_name());
    let mut recorder = patient_recorder(&name);
    let dropped = recorder.record_offset(&produce("t"), 9).unwrap_err();
    assert_eq!(dropped.reason(), DropReason::Unreachable);
    let rig = Rig::new(&receiver, |config| config.name = name);
    wait_until(|| recorder.record_offset(&produce("t"), 2).unwrap() == Route::Table);
    assert_eq!(rig.sidecar.stop().drops.get(DropReason::Unreachable), 1);
    assert_eq!(receiver.highest_of("t"), Some(2));
}

#[test]
fn sketches_are_the_same_by_table_socket_or_both() {
    let edge_tags = &[("type", "kafka"), ("group", "g"), ("direction", "in")];
    let hash = pathway_hash("svc", "prod", edge_tags, 7).unwrap();
    assert_eq!(
        hash,
        pathway_hash("svc", "prod", &[edge_tags[2], edge_tags[0]], 7).unwrap()
    );
    for sketch_bins in [8192, 20, 1] {
        let receiver = accepting();
        let mut rig = Rig::new(&receiver, |config| {
            (config.tables.sketch_bins, config.bucket) = (sketch_bins, DAY)
        });
        let mut expected = <[DDSketch; 3]>::default();
        for n in 0..100 {
            let (pathway_latency, edge_latency) =
                (Duration::from_millis(n * n), Duration::from_nanos(n));
            let checkpoint = Checkpoint {
                edge_tags,
                hash,
                parent_hash: 7,
                pathway_latency,
                edge_latency,
                payload_size: n % 7,
            };
            rig.recorder.record_checkpoint(&checkpoint).unwrap();
            let values = [
                pathway_latency.as_secs_f64(),
                edge_latency.as_secs_f64(),
                (n % 7) as f64,
            ];
            expected
                .iter_mut()
                .zip(values)
                .for_each(|(sketch, value)| sketch.add(value).unwrap());
        }
        assert_eq!(rig.sidecar.stop().checkpoints, 100);
        let bucket = receiver.buckets().remove(0);
        assert!(bucket.backlogs.is_none(), "an empty `Backlogs` is left out");
        let point = &bucket.stats[0];
        assert_eq!(point.edge_tags, ["direction:in", "type:kafka", "group:g"]);
        assert_eq!((point.hash, point.parent_hash), (hash, 7));
        let sent = [
            &point.pathway_latency,
            &point.edge_latency,
            &point.payload_size,
        ];
        assert_eq!(
            sent.map(|bytes| bytes.to_vec()),
            expected.map(DDSketch::encode_to_vec)
        );
    }
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux closes a socket without losing a datagram"
)]
fn every_record_that_succeeds_across_retirements_and_a_stop_arrives_once() {
    let receiver = accepting();
    let rig = Rig::new(&receiver, |config| {
        short_buckets(config);
        config.max_pending_checkpoints = usize::MAX;
    });
    let workers = ["a", "b"].map(|topic| {
        let mut recorder = patient_recorder(&rig.name);
        thread::spawn(move || {
            let (mut highest, mut checkpoints) = (None, 0);
            for offset in 0.. {
                if recorder.record_offset(&produce(topic), offset).is_err() {
                    break;
                }
                highest = Some(offset);
                checkpoints +=
                    u64::from(recorder.record_checkpoint(&Checkpoint::default()).is_ok());
            }
            (topic, highest, checkpoints)
        })
    });
    wait_until(|| rig.sidecar.stats().payloads >= 30);
    rig.sidecar.stop();

    let mut recorded = 0;
    for (topic, highest, checkpoints) in workers.map(|worker| worker.join().unwrap()) {
        assert_eq!(receiver.highest_of(topic), highest);
        recorded += checkpoints;
    }
    // The stop may cut each worker's last checkpoint short, after one sketch or two.
    let [first, second, last] = receiver.sketch_counts();
    assert_eq!(last, recorded);
    assert!((last..=last + 2).contains(&first) && (last..=first).contains(&second));
}

#[test]
fn a_known_key_allocates_nothing() {
    let receiver = accepting();
    let mut rig = Rig::new(&receiver, |config| config.bucket = DAY);
    let partition = Partition {
        cluster_id: "c",
        topic: "t",
        index: 3,
    };
    let mut record = |offset| {
        assert_eq!(
            rig.recorder.record_commit(partition, "g", offset).unwrap(),
            Route::Table
        );
        assert_eq!(
            rig.recorder
                .record_checkpoint(&Checkpoint::default())
                .unwrap(),
            Route::Table
        );
    };
    assert!(allocation_counter::measure(|| record(0)).count_total > 0);
    assert_eq!(
        allocation_counter::measure(|| (1..100).for_each(&mut record)).count_total,
        0
    );
}
