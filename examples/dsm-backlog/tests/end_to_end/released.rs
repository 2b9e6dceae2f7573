//! Workers, segments and spools of earlier releases, as the bytes that their programs wrote.
//!
//! 0.1.0's `dsm-replay` recorded a produce, a commit and a checkpoint, and its `record` dropped a negative
//! offset: once into the tables of a sidecar that was then killed, and once with only a socket.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixDatagram;

use dsm_backlog::{Checkpoint, DropReason, pathway_hash};
use flate2::read::GzDecoder;
use rustix::process::Signal;
use rustix::shm::{self, Mode, OFlags};

use crate::receiver::Receiver;
use crate::support::*;

const FRAMES: [&[u8]; 4] = [
    include_bytes!("released/produce.frame"),
    include_bytes!("released/commit.frame"),
    include_bytes!("released/checkpoint.frame"),
    include_bytes!("released/drops.frame"),
];
const OWNER_BYTES: usize = 8;
/// Where the part that workers write begins.
const HEADER_END: usize = 80;

fn segment() -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut gzip = GzDecoder::new(&include_bytes!("released/segment.gz")[..]);
    gzip.read_to_end(&mut bytes).unwrap();
    bytes
}

#[track_caller]
fn assert_all_is_sent(sidecar: Process, receiver: &Receiver) {
    let printed = sidecar.stop(Signal::TERM);
    assert!(
        printed.contains(" backlogs=2 checkpoints=1\ndropped: negative_offset=1 "),
        "{printed}"
    );
    let expected = [
        (
            "topic:orders type:kafka_produce kafka_cluster_id:east partition:3",
            41,
        ),
        (
            "topic:orders type:kafka_commit kafka_cluster_id:east consumer_group:billing partition:3",
            42,
        ),
    ];
    assert_eq!(
        receiver.highest(),
        expected.map(|(tags, n)| (tags.to_owned(), n)).into()
    );
    assert_eq!(receiver.sketch_counts(), [1; 3]);
    assert!(
        receiver
            .payloads()
            .iter()
            .all(|payload| payload.service == "own")
    );
}

#[test]
fn a_segment_that_it_left_behind_is_sent() {
    let (receiver, name) = (accepting(), unique_name());
    let file = shm::open(
        name.segment(),
        OFlags::RDWR | OFlags::CREATE,
        Mode::RUSR | Mode::WUSR,
    );
    File::from(file.unwrap())
        .write_all_at(&segment(), 0)
        .unwrap();
    assert_all_is_sent(
        Process::sidecar(&name, &receiver, &["--service", "own"]),
        &receiver,
    );
}

#[test]
fn its_workers_find_the_segment_they_expect_and_what_they_write_is_sent() {
    let (receiver, name, old) = (accepting(), unique_name(), segment());
    let sidecar = Process::sidecar(&name, &receiver, &["--service", "own"]);
    sidecar.pause();
    let path = format!(
        "/dev/shm/dsm-{}-{name}",
        rustix::process::geteuid().as_raw()
    );
    let new = std::fs::read(path).unwrap();
    // Its workers ignore what follows the layout, which is the trailer of labels.
    assert!(new[old.len()..].starts_with(b"\x01\x93\xa3own"));
    assert_eq!(new[OWNER_BYTES..HEADER_END], old[OWNER_BYTES..HEADER_END]);
    let file = segment_file(&name).unwrap();
    file.write_all_at(&old[HEADER_END..], HEADER_END as u64)
        .unwrap();
    sidecar.signal(Signal::CONT);
    assert_all_is_sent(sidecar, &receiver);
}

#[test]
fn its_frames_are_sent() {
    let (receiver, name) = (accepting(), unique_name());
    let sidecar = Process::sidecar(&name, &receiver, &["--service", "own"]);
    let socket = UnixDatagram::unbound().unwrap();
    for frame in FRAMES {
        socket.send_to(frame, name.socket()).unwrap();
    }
    assert_all_is_sent(sidecar, &receiver);
}

/// So its sidecar goes on serving newer workers.
#[test]
fn a_worker_that_names_no_service_sends_the_same_frames() {
    // This creates the sockets' directory.
    let Rig {
        name,
        mut recorder,
        sidecar,
        ..
    } = Rig::new(&accepting(), |_| {});
    sidecar.stop();
    let socket = UnixDatagram::bind(name.socket()).unwrap();
    let tags = [
        ("type", "kafka_produce"),
        ("topic", "orders"),
        ("kafka_cluster_id", "east"),
        ("partition", "3"),
    ];
    let time = at(1_700_000_000);
    recorder.record_offset_at(&tags, 41, time).unwrap();
    let edge_tags = &[("direction", "out"), ("topic", "orders"), ("type", "kafka")];
    let checkpoint = Checkpoint {
        edge_tags,
        hash: pathway_hash("svc", "prod", edge_tags, 0).unwrap(),
        parent_hash: 0,
        pathway_latency: std::time::Duration::from_millis(500),
        edge_latency: std::time::Duration::from_millis(250),
        payload_size: 100,
    };
    recorder.record_checkpoint_at(&checkpoint, time).unwrap();
    recorder.record_offset(&tags, -1001).unwrap_err();
    std::fs::remove_file(name.socket()).unwrap();
    for frame in [FRAMES[0], FRAMES[2], FRAMES[3]] {
        let mut buffer = [0; 100];
        let len = socket.recv(&mut buffer).unwrap();
        assert_eq!(&buffer[..len], frame);
    }
}

/// Version 0.2.0's `record --service cart` sent offset 41 by the socket, and left 42 in a segment.
#[test]
fn a_named_services_frame_and_segment_are_sent() {
    let (receiver, name) = (accepting(), unique_name());
    let mut segment = GzDecoder::new(&include_bytes!("released/service-segment.gz")[..]);
    let flags = OFlags::RDWR | OFlags::CREATE;
    let path = name.segment() + "+ba9c9d0dc66cda34";
    let file = shm::open(path, flags, Mode::RUSR | Mode::WUSR).unwrap();
    std::io::copy(&mut segment, &mut File::from(file)).unwrap();
    Process::sidecar(&name, &receiver, &[]).stop(Signal::TERM);

    let sidecar = Process::sidecar(&name, &receiver, &[]);
    let socket = UnixDatagram::unbound().unwrap();
    (socket.send_to(include_bytes!("released/service.frame"), name.socket())).unwrap();
    sidecar.stop(Signal::TERM);
    let sent = receiver.payloads().into_iter().map(|payload| {
        let offset = payload.stats[0].backlogs.as_ref().unwrap()[0].value;
        (payload.service, offset)
    });
    assert_eq!(
        Vec::from_iter(sent),
        [("cart".into(), 42), ("cart".into(), 41)]
    );
    assert_nothing_left(&name);
}

/// Version 0.3.0 (c94bbda), as `shop` in `staging` with no agent, crashed twice. It had queued two
/// offsets and a checkpoint, held two more checkpoints, and had lost one socket message.
#[test]
fn a_spool_of_version_1_is_sent() {
    let (receiver, name) = (accepting(), unique_name());
    // This creates the spool's directory.
    Process::sidecar(&name, &receiver, &[]).stop(Signal::TERM);
    let path = |extension| name.socket().with_extension(extension);
    std::fs::write(path("saved"), include_bytes!("released/spool.saved")).unwrap();
    std::fs::write(path("taken"), include_bytes!("released/spool.taken")).unwrap();
    let stats = Rig::new(&receiver, |config| config.name = name.clone())
        .sidecar
        .stop();
    assert_eq!(
        (stats.drops.get(DropReason::Crashed), stats.drops.total()),
        (1, 1)
    );
    assert_eq!((stats.maybe_twice, receiver.sketch_counts()), (1, [3; 3]));
    assert_eq!(Vec::from_iter(receiver.highest().into_values()), [41, 7]);
    let labels = receiver
        .payloads()
        .into_iter()
        .map(|it| it.service + "/" + &it.env);
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(labels)),
        ["cart/staging", "shop/staging"]
    );
    assert_nothing_left(&name);
}
