use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::Checkpoint;
use crate::testing::{seeded, topic_key};

fn bytes(frame: Frame<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    frame.write(&Service::default(), &mut out);
    out
}

fn offset_frame(offset: i64, key: &[u8]) -> Vec<u8> {
    bytes(Frame::Offset {
        time: 5,
        offset,
        key,
    })
}

fn checkpoint_frame(topic: &str, payload_size: u64) -> Vec<u8> {
    let edge_tags = &[("topic", topic)];
    let checkpoint = Checkpoint {
        edge_tags,
        payload_size,
        ..Checkpoint::default()
    };
    let mut key = Vec::new();
    CheckpointKey::write(&checkpoint, &mut key).unwrap();
    bytes(Frame::Checkpoint {
        time: 5,
        bins: &Bin::all_of(&checkpoint),
        key: &key,
    })
}

fn valid_frame() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        (".{0,20}", 0..i64::MAX).prop_map(|(topic, n)| offset_frame(n, &topic_key(&topic))),
        (".{0,20}", any::<u64>()).prop_map(|(topic, size)| checkpoint_frame(&topic, size)),
        ".{1,9}".prop_map(|name| {
            let (key, mut out) = (&topic_key("t"), Vec::new());
            let service = Service::new([&name, "", "1"]).unwrap();
            Frame::Offset {
                time: 5,
                offset: 1,
                key,
            }
            .write(&service, &mut out);
            out
        }),
        any::<u64>().prop_map(|count| bytes(Frame::Drops {
            reason: DropReason::TooLong,
            count
        })),
    ]
}

#[test]
fn each_fault_has_its_own_error() {
    let key = topic_key("orders");
    let good = offset_frame(1, &key);
    let error = |datagram: &[u8]| Message::read(datagram).unwrap_err();
    assert_eq!(error(&[]), FrameError::Truncated);
    assert_eq!(error(&[1; MAX_LEN + 1]), FrameError::Oversized);
    assert_eq!(error(&[&[2], &good[1..]].concat()), FrameError::Version(2));
    assert_eq!(error(&good[..good.len() - 1]), FrameError::Checksum);
    assert_eq!(error(&offset_frame(-1001, &key)), FrameError::Invalid);

    let invalid_keys: [&[u8]; 5] = [
        b"\0\0",                               // no type
        b"\x02\0\x03\0sqs",                    // unknown type
        b"\x22\0\x0c\0kafka_commit",           // a position that this version lacks
        b"\x03\0\x01\0\xff\x0c\0kafka_commit", // not UTF-8
        b"\x02\0\x0c\0kafka_commit!",          // trailing bytes
    ];
    assert!(Message::read(&offset_frame(1, b"\x02\0\x0c\0kafka_commit")).is_ok());
    for key in invalid_keys {
        assert_eq!(error(&offset_frame(1, key)), FrameError::Invalid, "{key:?}");
    }
}

#[test]
fn a_key_that_only_an_older_worker_would_write_is_read_whole() {
    let key = b"\x17\0\x03\0a b\x0c\0kafka_commit\0\0\x02\0-1";
    let Ok(Message::Offset { key, .. }) = Message::read(&offset_frame(1, key)) else {
        panic!("the frame was refused");
    };
    let tags = "topic:a b,type:kafka_commit,kafka_cluster_id:,partition:-1";
    assert_eq!(key.0.join(","), tags);
}

#[test]
fn the_longest_record_fits_a_frame() {
    use crate::tags::Positions;

    let long = "x".repeat(MAX_VALUE_BYTES);
    let mut tags = CheckpointKey::KEYS.map(|key| (key, ""));
    tags[0].1 = &long;
    let checkpoint = Checkpoint {
        edge_tags: &tags,
        ..Checkpoint::default()
    };
    let mut key = Vec::new();
    CheckpointKey::write(&checkpoint, &mut key).unwrap();
    let bins = &Bin::all_of(&checkpoint);
    let (service, mut frame) = (Service::new([&long[..255]; 3]).unwrap(), Vec::new());
    Frame::Checkpoint {
        time: 0,
        bins,
        key: &key,
    }
    .write(&service, &mut frame);
    assert!(matches!(Message::read(&frame), Ok(Message::ForService(read, _)) if read == service));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn an_offset_reads_back(topic in ".{0,40}", offset in 0..=i64::MAX) {
        let key = BacklogKey(vec![format!("topic:{topic}"), "type:kafka_produce".into()]);
        let read = Message::read(&offset_frame(offset, &topic_key(&topic)));
        prop_assert_eq!(read, Ok(Message::Offset { time: 5, offset, key }));
    }

    #[test]
    fn a_damaged_or_cut_frame_is_refused(mut frame in valid_frame(), at: Index, flip in 1..=u8::MAX) {
        prop_assert!(Message::read(&frame).is_ok());
        let at = at.index(frame.len());
        prop_assert!(Message::read(&frame[..at]).is_err());
        frame[at] ^= flip;
        prop_assert!(Message::read(&frame).is_err());
    }

    /// With the checksum mended, the damage reaches the parser.
    #[test]
    fn whatever_is_accepted_is_valid(mut frame in valid_frame(), edits in vec(any::<(Index, u8)>(), 1..4)) {
        frame.truncate(frame.len() - 8);
        for (at, byte) in edits {
            *at.get_mut(&mut frame) = byte;
        }
        frame.extend(hash(&frame).to_le_bytes());
        match Message::read(&frame) {
            Ok(Message::Offset { offset, key, .. }) => {
                prop_assert!(offset >= 0 && key.0.contains(&"type:kafka_produce".into()));
            }
            Ok(Message::Checkpoint { bins, .. }) => {
                let mut sketches = Default::default();
                bins.iter().for_each(|bin| bin.add_to(&mut sketches, 1));
                let counted: f64 = sketches.iter().map(|sketch| sketch.count()).sum();
                prop_assert_eq!(counted, bins.len() as f64);
            }
            Ok(Message::Drops { .. } | Message::ForService(..)) | Err(_) => {}
        }
    }
}
